//! The steps of a redacting fork, in their order.

use journal_checkpoint::{Fork, ForkOptions, Forked};
use journal_core::Digest;
use journal_fs::Store;

use crate::blobs::{Blobs, sha256};
use crate::finder::Finder;
use crate::records::Copied;
use crate::redactor::Redactor;
use crate::vocabulary::Vocabulary;
use crate::{Redaction, Result, names, records, titles};

/// What a redacting [`fork`] made. It serializes as one flat object.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Redacted {
    /// What the new session holds. Its records include the one that lists the changes.
    #[serde(flatten)]
    pub forked: Forked,
    /// The matches that were replaced.
    pub redacted: u64,
    /// The blobs that had a match, and were stored anew.
    pub blobs_redacted: u64,
    /// The blobs that could not be read as text: binary, erased, gone or corrupt. They may hold the
    /// secret. The copy keeps their hashes, and the binary ones' files.
    pub blobs_unread: Vec<Digest>,
    /// The names that have a match and were kept, because the user's code finds its state by them.
    /// Such are the names of a LangGraph thread's nodes, channels and classes.
    pub names_kept: Vec<String>,
}

/// A plain fork, as one in which nothing was redacted.
impl From<Forked> for Redacted {
    fn from(forked: Forked) -> Self {
        Self { forked, ..Self::default() }
    }
}

/// Like [`journal_checkpoint::fork`], but each match in the records, the blobs and `meta.json` is
/// replaced with a mark such as `[REDACTED]`.
///
/// The records before the first match are copied byte for byte, with their snapshots. A checkpoint
/// whose snapshot has a match counts as a match. From there on the chain is sealed anew, and
/// checkpoints and savepoints become meta records. A last record, of type `redacted`, lists what
/// changed.
///
/// Ids that differed still do, and an id that is in several places gets the same alias in each. A
/// verbatim value stays JSON text, and changes only where it matched. A blob that is text and has a
/// match is stored anew: its references follow, and its old hash is taken out everywhere.
///
/// # Errors
///
/// Those of a plain fork, and `unredactable` if a match runs across the JSON between values.
pub fn fork(
    store: &Store,
    source: &str,
    new: &str,
    options: ForkOptions,
    redaction: Redaction<'_>,
) -> Result<Redacted> {
    let fork = Fork::open(store, source, new, options)?;
    // A plain fork notes the source's hash here, which would cover the secret.
    let meta = fork.meta(Some(("redacted", true.into())))?;
    let salt = sha256(&format!("{new} {}", fork.last_offset())).as_str()[..4].to_owned();
    let (mut finder, words) =
        (Finder::new(&*redaction.find), Vocabulary::new(redaction.formats, meta.as_json()));
    names::taint_in_meta(source, meta.as_json(), &words, &mut finder);
    let mut redactor = Redactor::new(finder, words, salt, redaction.has_rules);
    let mut blobs = Blobs::survey(&fork, &mut redactor)?;

    let meta = titles::without_cut_matches(&fork, meta.as_json(), &mut redactor)?;
    let meta = redactor.meta(meta.as_json(), fork.view().last_offset())?;
    let draft = fork.draft(meta.as_json())?;
    let Copied { snapshots, changed, .. } =
        records::copy(&fork, Some(&draft), &mut blobs, &mut redactor)?;
    let source = redactor.finder.replace(source, &redactor.finder.matches(source));
    draft.append(changed.into_event(source, fork.last_offset()))?;
    blobs.rewrite_the_rest(Some(&draft), &mut redactor)?;

    let mut forked = fork.publish(draft, snapshots.clean, blobs.to_share)?;
    forked.snapshots_missing += snapshots.missing.len() as u64;
    forked.blobs += blobs.stored;
    forked.blobs_missing += blobs.lost;
    let user_names = redactor.words.formats().flat_map(|format| format.user_names());
    let names_kept = user_names.filter(|name| !redactor.finder.matches(name).is_empty());
    Ok(Redacted {
        forked,
        redacted: redactor.replaced,
        blobs_redacted: blobs.rewritten,
        blobs_unread: blobs.unread,
        names_kept: names_kept.map(str::to_owned).collect(),
    })
}
