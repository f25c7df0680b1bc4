//! Telling a session from whatever else has a name in the base, such as `.git`.
//!
//! | A directory with | Is |
//! |---|---|
//! | `writer.flock`, beside `meta.json`, `HEAD` or a segment, whatever state those are in | A session |
//! | A `meta.json`, a `HEAD` or a first segment that reads as a journal's | A session |
//! | `journal/000001.jsonl`, and only the names that a session has | A session |
//! | Nothing, or only what a creation leaves before it writes `meta.json` | Vacant |
//! | Anything else | Someone else's: it is never listed, written into or deleted |

use std::time::SystemTime;

use crate::disk::{Kind, Open, if_present};
use crate::error::{Error, IoContext, Result, unless_damaged};
use crate::head::HeadFile;
use crate::meta::Meta;
use crate::replacement::FIRST_CREATED_AT;
use crate::session_dir::{BLOBS, FLOCK, HEAD, HOLDER, META, SEGMENTS, SNAPSHOTS, SessionDir, TORN};

/// How much of a segment is searched for the key that every record has.
const SAMPLE_BYTES: usize = 64 << 10;

impl SessionDir {
    /// Whether this is a session: sound, damaged, or made just far enough to have a `meta.json`.
    pub fn exists(&self) -> Result<bool> {
        if self.backend.is_some() {
            return Ok(self.stored()?.is_some());
        }
        let has = |name| Ok::<_, Error>(self.stat(&self.join(name))?.is_some());
        let first_segment =
            || Ok::<_, Error>(unless_damaged(self.segment_numbers())?.first().copied());
        if !has(META)? && !has(HEAD)? && first_segment()?.is_none() {
            return Ok(false);
        }
        if has(FLOCK)?
            || unless_damaged(Meta::read(self))?.is_some_and(|meta| meta.is_recognisable())
            || unless_damaged(HeadFile::read(self))?.is_some_and(|head| head.is_recognisable())
        {
            return Ok(true);
        }
        let Some(first) = first_segment()? else { return Ok(false) };
        let own = [META, HEAD, HOLDER, SEGMENTS, SNAPSHOTS, BLOBS, TORN];
        let is_own = |name: &String| own.contains(&name.as_str());
        Ok((first == 1 && self.names()?.iter().all(is_own)) || self.holds_records(first)?)
    }

    fn holds_records(&self, segment: u32) -> Result<bool> {
        let path = self.segment(segment);
        if self.stat(&path)?.is_none_or(|stat| stat.kind != Kind::File) {
            return Ok(false);
        }
        let mut sample = vec![0; SAMPLE_BYTES];
        let read =
            self.disk.open(&path, Open::Read).and_then(|file| self.fill(&*file, &mut sample, 0));
        if_present(read).context("read", &path)?;
        Ok(memchr::memmem::find(&sample, b"\"schema_version\":").is_some())
    }

    /// `session_not_found` unless the session exists.
    pub fn require(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { Err(self.not_found()) }
    }

    /// For a path that is no session: whether one may be created there.
    pub fn is_vacant(&self) -> Result<bool> {
        let target = self.link_target()?;
        match self.stat(target.as_ref().unwrap_or(&self.path))? {
            None => return Ok(true),
            Some(stat) if stat.kind != Kind::Dir => return Ok(false),
            Some(_) => {}
        }
        // Raxol Journal makes its folders first, and has other names for temporary files.
        let is_temporary = |name: &str| name.starts_with(META) && name.contains(".tmp");
        for name in self.names()? {
            let is_leftover = match name.as_str() {
                SEGMENTS | SNAPSHOTS => {
                    self.disk.list(&self.join(&name)).is_ok_and(|it| it.is_empty())
                }
                name => name == FLOCK || name.starts_with(HOLDER) || is_temporary(name),
            };
            if !is_leftover {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether it is a session, or what a creation left that died before it became one.
    pub fn is_removable(&self) -> Result<bool> {
        if self.backend.is_some() {
            return self.exists();
        }
        Ok(!self.is_alias()?
            && (self.exists()? || (self.stat(&self.path)?.is_some() && self.is_vacant()?)))
    }

    /// Whether this path leads to an entry that is spelled in another case, as `RUN` leads to `run`
    /// on a volume that ignores case.
    pub fn is_alias(&self) -> Result<bool> {
        let name = self.path.file_name().and_then(|name| name.to_str());
        let (Some(parent), Some(name)) = (self.path.parent(), name) else { return Ok(false) };
        let respelled = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let Some(other) = respelled.iter().find(|other| *other != name) else { return Ok(false) };
        // Listing the base is slow, so it is left to the volumes on which both spellings are one entry.
        let identity = |name| Ok::<_, Error>(self.stat(&parent.join(name))?.map(|it| it.identity));
        let Some(found) = identity(other.as_str())? else { return Ok(false) };
        if identity(name)? != Some(found) {
            return Ok(false);
        }
        let names = self.disk.list(parent).context("list", parent)?;
        let is_listed = |same: &dyn Fn(&str) -> bool| names.iter().any(|listed| same(listed));
        Ok(!is_listed(&|it| it == name) && is_listed(&|it| it.eq_ignore_ascii_case(name)))
    }

    /// Fails if the name now belongs to another session than the one that was `created` then: with
    /// `session_replaced` for a replacement, and `session_not_found` for one that was made anew. An
    /// inode number could not tell, since those are used again.
    pub fn require_same(&self, created: Option<SystemTime>) -> Result<()> {
        let Some(meta) = unless_damaged(Meta::read(self))? else { return Ok(()) };
        if created.zip(meta.created_at()).is_none_or(|(then, now)| then == now) {
            return Ok(());
        }
        Err(match meta.json().get(FIRST_CREATED_AT) {
            Some(_) => Error::Replaced { path: self.path.clone() },
            None => self.not_found(),
        })
    }

    /// The error for the session that was `created` then, once that is known to be gone.
    pub fn why_gone(&self, created: Option<SystemTime>) -> Error {
        self.require_same(created).err().unwrap_or_else(|| self.not_found())
    }

    /// Fails if the session that was `created` then is known to have been removed or replaced.
    pub fn refuse_gone(&self, created: Option<SystemTime>) -> Result<()> {
        match self.require_same(created).and_then(|()| self.require()) {
            Err(gone @ (Error::Replaced { .. } | Error::SessionNotFound { .. })) => Err(gone),
            _ => Ok(()),
        }
    }

    /// `error`, unless the real cause is that the session [is gone](Self::refuse_gone).
    pub fn unless_gone(&self, created: Option<SystemTime>, error: Error) -> Error {
        match error {
            Error::Io { .. } | Error::Damaged(_) => {
                self.refuse_gone(created).err().unwrap_or(error)
            }
            error => error,
        }
    }
}
