//! A session that appears whole or not at all: a new one, or the replacement of another.

use std::io;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use journal_core::{JsonBuf, Offset, SessionId};

use super::backend_start::start_draft;
use super::journal::Journal;
use super::open::open;
use super::postponed::PostponingDisk;
use super::registry::Registry;
use super::staging::StagingDir;
use crate::backend::{Removing, Verdict};
use crate::base::Base;
use crate::error::{Error, IoContext, Result};
use crate::lock::Lock;
use crate::options::{Access, Durability, Options};
use crate::read::View;
use crate::replacement::{FIRST_CREATED_AT, MAX_REPLACEMENTS, REPLACED, Replacement};
use crate::session_dir::{Permissions, ensure_dir};
use crate::trust;

/// A session that nobody else can see yet. Write to it as to a [`Journal`], then
/// [`publish`](Self::publish) it. If it is dropped, or the process dies, it never existed. So
/// nothing in it is durable before that, and no append waits for the disk.
#[derive(Debug)]
pub struct Draft {
    journal: Journal,
    /// On a backend there is none, and the journal has no name instead.
    files: Option<Files>,
    /// The journal that this replaces, and where that ended when the draft began.
    replaces: Option<(Journal, Offset)>,
    is_published: bool,
}

#[derive(Debug)]
struct Files {
    disk: Arc<PostponingDisk>,
    staging: StagingDir,
    /// The directory that holds both `staging` and `target`.
    base: Base,
    target: PathBuf,
}

impl Draft {
    pub(crate) fn start(
        base: &Base,
        registry: &Registry,
        id: &str,
        options: Options,
    ) -> Result<Self> {
        let target = base.session(id)?;
        if let Some(backend) = &base.backend {
            return match target.exists()? {
                true => Err(Error::SessionExists { path: target.path.clone() }),
                false => Ok(Self {
                    journal: start_draft(&target, backend, &options)?,
                    files: None,
                    replaces: None,
                    is_published: false,
                }),
            };
        }
        if options.access == Access::Private {
            trust::vet(&*base.disk, &base.path)?;
        }
        if target.stat(&target.path)?.is_some() {
            return Err(Error::SessionExists { path: target.path.clone() });
        }
        ensure_dir(&*base.disk, &base.path, Some(options.permissions(None)))?;
        Self::stage(base.clone(), registry, &target.id, target.path.clone(), options)
    }

    pub(crate) fn start_replacement(
        base: &Base,
        registry: &Registry,
        old: &Journal,
        options: Option<Options>,
    ) -> Result<Self> {
        let view = old.latest()?;
        let options = options.map_or_else(|| successor_options(old, &view), Ok)?;
        let replaces = Some((old.dependent(), view.last_offset()));
        if let Some(backend) = &old.session.backend {
            let journal = start_draft(&old.session, backend, &options)?;
            return Ok(Self { journal, files: None, replaces, is_published: false });
        }
        // Replacing a link would leave the old records on the disk.
        let target = old.link_target()?.unwrap_or_else(|| old.dir().to_owned());
        let base = Base { path: target.parent().unwrap_or(&target).to_owned(), ..base.clone() };
        let mut draft = Self::stage(base, registry, old.id(), target, options)?;
        draft.replaces = replaces;
        Ok(draft)
    }

    /// Creates a session in a new staging directory.
    fn stage(
        base: Base,
        registry: &Registry,
        id: &SessionId,
        target: PathBuf,
        options: Options,
    ) -> Result<Self> {
        // The target of a link may have another name than the link, and is removed by that name.
        let name = target.file_name().and_then(|name| name.to_str()?.parse().ok());
        let staging = StagingDir::create(&base, name.as_ref().unwrap_or(id))?;
        let disk = Arc::new(PostponingDisk::over(&base));
        let session = Base { disk: disk.clone(), ..base.clone() }
            .session_at(staging.session_path(), id.clone());
        let journal = open(&base, registry, &session, &options.create(true))?;
        Ok(Self {
            journal,
            files: Some(Files { disk, staging, base, target }),
            replaces: None,
            is_published: false,
        })
    }

    /// Closes the journal and every clone of it. The draft can then be read as it will be published.
    pub fn close(&self) -> Result<()> {
        self.journal.close_all()
    }

    /// [Closes](Self::close) the journal and [packs](crate::Store::pack) it, so that its plain segments
    /// need never reach the disk. The draft can be published even if this fails.
    #[cfg(feature = "zstd")]
    pub fn pack(&self) -> Result<()> {
        self.close()?;
        super::Packer::lock(&self.journal.session)?.pack(crate::Depth::Glance).map(drop)
    }

    /// Closes the journal and gives the session its name, durably. Any clone of the journal is closed
    /// too: to go on writing, open the session under its name.
    ///
    /// A new session is `session_exists` if the name has been taken meanwhile. For the errors of a
    /// replacement, see [`Store::replacement`](crate::Store::replacement).
    pub fn publish(mut self) -> Result<()> {
        self.close()?;
        let Self { journal, files, replaces, .. } = &mut self;
        let Some(Files { disk, staging, base, target }) = files else {
            return self.publish_on_backend();
        };
        let staged = staging.session_path();
        disk.settle(staging.path()).context("sync", &staged)?;
        staging.require_in_place()?;
        if let Some((old, end)) = replaces {
            // This lock goes along with the new version. It keeps a removal from returning while
            // the old version is still on the disk.
            let _lock = Lock::acquire(&journal.session, Permissions::OWNER, true)?;
            old.retire(*end, || base.disk.exchange(&staged, target).context("replace", target))?;
            return staging.discard(base);
        }
        match base.disk.rename_new(&staged, target) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::SessionExists { path: target.clone() });
            }
            renamed => renamed.context("create", target)?,
        }
        base.disk.sync_dir(&base.path).context("sync", &base.path)
    }

    fn publish_on_backend(&mut self) -> Result<()> {
        let session = &self.journal.session;
        let (Some(backend), Some(draft)) = (&session.backend, session.draft) else { return Ok(()) };
        match &self.replaces {
            Some((old, end)) => {
                old.retire(*end, || old.outbox().map_or(Ok(()), |it| it.replace_by(draft)))?
            }
            None => match backend.publish(draft, None)? {
                Verdict::Done => {}
                Verdict::Gone => return Err(session.not_found()),
                Verdict::Locked | Verdict::Overtaken => {
                    return Err(Error::SessionExists { path: session.path.clone() });
                }
            },
        }
        self.is_published = true;
        Ok(())
    }
}

/// The options for a session that is like `old`, but for a later `created_at` and a note of where
/// `view` of it ends.
fn successor_options(old: &Journal, view: &View) -> Result<Options> {
    let meta = old.meta()?;
    // Readers tell the two apart by this, so it must rise even if the clock has gone back.
    let earliest = meta.created_at().unwrap_or(UNIX_EPOCH) + Duration::from_micros(1);
    let created = humantime::format_rfc3339_micros(SystemTime::now().max(earliest));
    let mut options = Options::default().like(&meta).meta("created_at", created.to_string());
    if let Some(first) = meta.json().get(FIRST_CREATED_AT).or(meta.json().get("created_at")) {
        options = options.meta(FIRST_CREATED_AT, first);
    }
    let mut replacements = meta.replacements();
    replacements.push(Replacement {
        generation: meta.generation().saturating_add(1),
        created_at: meta.created_at(),
        offset: view.last_offset(),
        ts: view.get(view.last_offset())?.and_then(|record| record.ts()),
    });
    let newest = &replacements[replacements.len().saturating_sub(MAX_REPLACEMENTS)..];
    options = options.meta(REPLACED, JsonBuf::from_iter(newest));
    if let Some(cap) = old.segment_cap()? {
        options = options.segment_cap(cap);
    }
    // It may carry over a rewind that was invalid, and nobody depends on it before it is published.
    let options =
        options.unchecked_rewinds().durability(Durability::Batched).immediate_types::<&str>([]);
    Ok(options.access(if meta.shared() { Access::Shared } else { Access::Owner }))
}

impl Deref for Draft {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}

impl Drop for Draft {
    /// The writer must be gone before its directory is, whatever clones are left.
    fn drop(&mut self) {
        let session = &self.journal.session;
        let (Some(backend), Some(draft)) = (&session.backend, session.draft) else {
            let _ = self.journal.close_all();
            return;
        };
        // If this fails, a sweep takes the draft. A forked child leaves it to its parent.
        if !self.is_published && self.journal.writer().is_ok() {
            self.journal.abandon();
            let _ = backend.remove(Removing::Draft(draft));
        }
    }
}
