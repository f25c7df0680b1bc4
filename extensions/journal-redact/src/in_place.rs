//! The steps of redacting one session in place, in their order.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};
use std::path::PathBuf;

use journal_checkpoint::{Fork, ForkOptions};
use journal_core::words::Role;
use journal_core::{Digest, Json, JsonBuf, Offset, SessionId};
use journal_fs::{Draft, Options, Store};
use journal_search::text::{Source, Text, TextKind, visit};
use journal_transcript::Protection;

use crate::blobs::{Blobs, sha256};
use crate::finder::Finder;
use crate::records::Copied;
use crate::redactor::Redactor;
use crate::vocabulary::Vocabulary;
use crate::{Error, Redaction, Result, names, records, titles};

/// What a session has of some matches, or what was taken out of it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// The session.
    pub session: SessionId,
    /// The matches. An import keeps most texts twice, and each copy counts.
    pub redacted: u64,
    /// The records that a framework has encrypted. They may hold the secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub encrypted: Vec<Offset>,
    /// The blobs that are neither text nor pictures. They may hold the secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blobs_unread: Vec<Digest>,
    /// The names that have a match, and stay because something is found by them. Such are the names of the
    /// session, of its parents and its files, and of a LangGraph thread's nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names_kept: Vec<String>,
    /// Whether the session holds an imported transcript, whose source has the matches too.
    #[serde(skip)]
    pub is_import: bool,
    /// The tool's own files, if an archive has read the session from some.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "paths_as_text")]
    pub sources: Vec<PathBuf>,
}

fn paths_as_text<S: serde::Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

impl Cleaned {
    /// The error that tells of the [encrypted](Self::encrypted) records, if there are any.
    pub fn encryption_error(&self) -> Option<Error> {
        let (session, records) = (self.session.clone(), self.encrypted.len() as u64);
        Some(Error::Encrypted { session, records, first: *self.encrypted.first()? })
    }
}

/// Counts what [`redact`] would take out of a session. It takes no lock, and writes nothing.
///
/// # Errors
///
/// `session_not_found`, `damaged` and `unredactable`.
pub fn count(store: &Store, session: &str, redaction: Redaction<'_>) -> Result<Cleaned> {
    rewrite(store, session, None, redaction)
}

/// Replaces a session with a version that has a mark, such as `[REDACTED]`, for each match in its records, blobs,
/// snapshots and `meta.json`. After a crash it is the old version or the new one. If nothing matches, nothing changes.
///
/// Every record keeps its offset and its time, and names, parents and counts of tokens stay. The chain is sealed anew
/// from the first match on. Another program's saved states are redacted, and the built-in folds' are dropped from there on.
///
/// An import never reads the redacted lines and side files again. After [`Redaction::of_secrets`], it masks all
/// that it adds. This call leaves the session's subagents alone; a [`Cleanup`](crate::Cleanup) takes them along.
///
/// # Errors
///
/// Those of [`count`], and `journal_locked` while the session is open for writing. It is then unchanged.
pub fn redact(store: &Store, session: &str, redaction: Redaction<'_>) -> Result<Cleaned> {
    let journal = store.open(session, Options::default().create(false).exclusive(true))?;
    let was_packed = store.is_directory() && !journal.has_plain_records()?;
    let cleaned = rewrite(store, session, Some(store.replacement(&journal)?), redaction)?;
    drop(journal);
    if was_packed && cleaned.redacted > 0 {
        // If this fails, the session only takes more room.
        let _ = store.pack(session);
    }
    Ok(cleaned)
}

/// Writes the new version to `draft`, if there is one, and publishes that unless nothing has matched.
fn rewrite(
    store: &Store,
    session: &str,
    draft: Option<Draft>,
    redaction: Redaction<'_>,
) -> Result<Cleaned> {
    let fork = Fork::open(store, session, session, ForkOptions::default())?;
    let meta = fork.source().meta()?;
    // Two machines that redact the same session must get the same records.
    let salt = sha256(&format!("{session} {}", meta.generation())).as_str()[..4].to_owned();
    let words = Vocabulary::new(redaction.formats, meta.json());
    let mut redactor =
        Redactor::new(Finder::new(&*redaction.find), words, salt, redaction.has_rules);
    redactor.names_in_place = Some(BTreeSet::new());
    names::keep(session, &mut redactor);
    let texts = split_off_texts(meta.json(), &mut redactor);

    let mut blobs = Blobs::survey(&fork, &mut redactor)?;
    let Copied { snapshots, encrypted, is_import, .. } =
        records::copy(&fork, draft.as_ref(), &mut blobs, &mut redactor)?;
    blobs.rewrite_the_rest(draft.as_ref(), &mut redactor)?;
    // This comes last, since a fork's `meta.json` has the hash of a record.
    let texts = titles::without_cut_matches(&fork, texts.as_json(), &mut redactor)?;
    let clean = redactor.meta(texts.as_json(), fork.last_offset())?;
    // A key can be set in `meta.json`, but not taken out.
    let keys = BTreeSet::from_iter(meta.json().members().map(|(key, _)| key));
    if clean.as_json().members().any(|(key, _)| !keys.contains(&key)) {
        return Err(Error::Unredactable { offset: None });
    }

    if let Some(draft) = draft.filter(|_| redactor.replaced > 0) {
        let protection = Protection { is_redacted: true, is_masked: redaction.has_rules };
        let members = Vec::from_iter(clean.as_json().members());
        let members = members.iter().map(|(key, value)| (&**key, JsonBuf::from(*value)));
        let flags = Vec::from_iter(protection.members().filter(|_| is_import));
        draft.update_meta(members.chain(flags))?;
        fork.publish(draft, snapshots.clean, blobs.to_share)?;
    }
    let mut names_kept = redactor.names_in_place.take().unwrap_or_default();
    let user_names = redactor.words.formats().flat_map(|format| format.user_names());
    let user_names = user_names.filter(|name| !redactor.finder.matches(name).is_empty());
    names_kept.extend(user_names.map(str::to_owned));
    Ok(Cleaned {
        session: fork.source().id().clone(),
        redacted: redactor.replaced,
        encrypted,
        blobs_unread: blobs.binary,
        names_kept: names_kept.into_iter().collect(),
        is_import,
        sources: journal_import::archived_from(fork.source()),
    })
}

/// The members of `meta.json` that may hold a session's text. The others are the formats' own, and say what the
/// session is and where it came from. `redactor` is told to keep the names in those.
fn split_off_texts(meta: Json<'_>, redactor: &mut Redactor<'_>) -> JsonBuf {
    fn keep_names(text: &Text<'_>, redactor: &mut Redactor<'_>) -> ControlFlow<()> {
        let (decoded, key) = (text.decoded(), text.path.last().and_then(|step| step.key()));
        let is_name = text.kind != TextKind::Key
            && text.json.as_str().is_some()
            && !key.is_some_and(|key| key.ends_with("created_at") || key == "schema_version");
        if text.visit_inside(&decoded, &mut |it| keep_names(it, redactor)).is_none() && is_name {
            names::keep(&decoded, redactor);
        }
        Continue(())
    }
    let (texts, own): (Vec<_>, Vec<_>) = meta.members().partition(|(key, value)| {
        !redactor.words.has(Role::MetaKey, key)
            || redactor.words.has_in_any(&[Role::CutMetaKey, Role::ShortenedMetaKey], key)
            || value.get("hash").is_some()
    });
    let own = JsonBuf::object(own);
    let _ = visit(own.as_json(), Source::Native, &mut |text| keep_names(text, redactor));
    JsonBuf::object(texts)
}
