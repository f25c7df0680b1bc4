//! The file `usage.cache`, which spares a packed session from being unpacked to be counted.
//!
//! It holds the session's responses, in postcard's encoding. Only a chained session has this file.

use std::sync::Arc;

use journal_core::{Offset, Tokens};
use journal_fs::{Cache, Reader, Skim, View};
use journal_transcript::READING;
use serde::{Deserialize, Serialize};

use crate::responses::{Response, hash};

const NAME: &str = "usage";

/// Raise this when this crate comes to find other responses in the same records. A change in how
/// transcripts are read needs nothing here, since [`READING`] is part of the version too.
const VERSION: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Stored {
    salvaged_at: Offset,
    models: Vec<String>,
    responses: Vec<StoredResponse>,
}

/// A [`Response`]'s fields in their order, with its model as an index.
#[derive(Serialize, Deserialize)]
struct StoredResponse(Offset, Option<i64>, Option<usize>, [Option<u64>; 2], u64, [u64; 4], bool);

/// The version has the journal's length in it, so that a cache is not used once the journal has grown.
/// It is a hash because the responses hold hashes, which another build may compute otherwise.
fn version(skim: &Skim) -> String {
    format!("{:016x}", hash((VERSION, READING, skim.bytes())))
}

/// Keeps what a scan of `skim` has found, unless `view` shows that the session has other records by now.
pub(crate) fn write(
    view: &View,
    skim: &Skim,
    salvaged_at: Offset,
    responses: &[Response],
) -> Option<()> {
    skim.head().filter(|head| view.head() == Some(*head))?;
    let mut models =
        Vec::from_iter(responses.iter().filter_map(|response| response.model.as_deref()));
    models.sort_unstable();
    models.dedup();
    let responses = responses.iter().map(|it| {
        let model = it.model.as_deref().and_then(|model| models.binary_search(&model).ok());
        StoredResponse(
            it.offset,
            it.ts,
            model,
            [it.id, it.earlier_id],
            it.fingerprint,
            it.tokens.counts(),
            it.inherited,
        )
    });
    let (responses, models) =
        (responses.collect(), models.iter().map(|&it| it.to_owned()).collect());
    let body = postcard::to_allocvec(&Stored { salvaged_at, models, responses }).ok()?;
    Cache::write(view, NAME, &version(skim), &body).ok()
}

/// The session's file, fresh or not. It is not read for a skim that must check every record.
pub(crate) fn read(reader: &Reader, skim: &Skim) -> Option<Cache> {
    skim.head().and_then(|_| reader.read_cache(NAME))
}

/// What [`write()`] was given, if the journal still has exactly the same records.
pub(crate) fn decode(cache: &Cache, skim: &Skim) -> Option<(Offset, Vec<Response>)> {
    let body = cache.if_fresh(&version(skim))?;
    let Stored { salvaged_at, models, responses } = postcard::from_bytes(body).ok()?;
    let models: Vec<Arc<str>> = models.into_iter().map(Arc::from).collect();
    let responses = responses.into_iter().map(|stored| {
        let StoredResponse(offset, ts, model, [id, earlier_id], fingerprint, counts, inherited) =
            stored;
        let model = model.and_then(|index| models.get(index).cloned());
        Response {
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
    Some((salvaged_at, responses.collect()))
}
