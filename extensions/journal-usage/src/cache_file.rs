//! The file `usage.cache`, which spares a packed session from being unpacked to be counted.
//!
//! Its first 8 bytes are the hash of the journal's label and of the rest, which is the entries in
//! postcard's encoding. So a file that is stale, cut or changed is passed over.

use std::sync::Arc;

use journal_core::{Offset, Tokens};
use journal_fs::Reader;
use journal_transcript::READING;
use serde::{Deserialize, Serialize};

use crate::entries::{Entry, hash};

const NAME: &str = "usage";

/// Raise this when the same records would give other entries, unless the importers' reading has changed too.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Stored {
    salvaged_at: Offset,
    models: Vec<String>,
    entries: Vec<StoredEntry>,
}

/// An [`Entry`]'s fields in their order, with its model as an index.
#[derive(Serialize, Deserialize)]
struct StoredEntry(Offset, Option<i64>, Option<usize>, [Option<u64>; 2], u64, [u64; 4], bool);

/// The entries have hashes in them, which another build may compute otherwise. Then this one differs too.
fn seal(label: &str, body: &[u8]) -> [u8; 8] {
    hash((VERSION, READING, label, body)).to_le_bytes()
}

pub(crate) fn store(
    reader: &Reader,
    label: &str,
    salvaged_at: Offset,
    entries: &[Entry],
) -> Option<()> {
    let mut models = Vec::from_iter(entries.iter().filter_map(|entry| entry.model.as_deref()));
    models.sort_unstable();
    models.dedup();
    let entries = entries.iter().map(|it| {
        let model = it.model.as_deref().and_then(|model| models.binary_search(&model).ok());
        StoredEntry(
            it.offset,
            it.ts,
            model,
            [it.id, it.earlier_id],
            it.fingerprint,
            it.tokens.counts(),
            it.inherited,
        )
    });
    let (entries, models) = (entries.collect(), models.iter().map(|&it| it.to_owned()).collect());
    let body = postcard::to_allocvec(&Stored { salvaged_at, models, entries }).ok()?;
    reader.put_cache_unlocked(NAME, &[&seal(label, &body), &*body].concat()).ok()
}

/// Whether the session has the file, whatever is in it.
pub(crate) fn exists(reader: &Reader) -> bool {
    reader.cache(NAME).is_some()
}

/// What [`store`] was given, if the journal still has that label.
pub(crate) fn load(reader: &Reader, label: &str) -> Option<(Offset, Vec<Entry>)> {
    let bytes = reader.cache(NAME)?;
    let (_, body) =
        bytes.split_first_chunk().filter(|(first, body)| **first == seal(label, body))?;
    let Stored { salvaged_at, models, entries } = postcard::from_bytes(body).ok()?;
    let models: Vec<Arc<str>> = models.into_iter().map(Arc::from).collect();
    let entries = entries.into_iter().map(|stored| {
        let StoredEntry(offset, ts, model, [id, earlier_id], fingerprint, counts, inherited) =
            stored;
        let model = model.and_then(|index| models.get(index).cloned());
        Entry {
            offset,
            ts,
            model,
            id,
            earlier_id,
            fingerprint,
            tokens: Tokens::from(counts),
            inherited,
        }
    });
    Some((salvaged_at, entries.collect()))
}
