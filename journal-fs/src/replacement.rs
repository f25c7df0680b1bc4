//! What a session remembers of the versions that it has replaced: `replaced` in its `meta.json`.

use std::time::SystemTime;

use journal_core::{Json, JsonBuf, Offset};

/// The key of `meta.json` that lists the replacements, oldest first.
pub(crate) const REPLACED: &str = "replaced";
/// The key of `meta.json` under which a session that was replaced keeps its first `created_at`.
pub(crate) const FIRST_CREATED_AT: &str = "first_created_at";
/// How many replacements a session remembers. A thread may be pruned after every turn.
pub(crate) const MAX_REPLACEMENTS: usize = 64;

/// One [replacement](crate::Store::replacement) of a session, and where the old version ended.
///
/// It has no hash of the old version, since that would cover the text that was to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// The [generation](crate::Meta::generation) of the version that it made, from 1.
    pub generation: u64,
    /// The old version's `created_at`.
    pub created_at: Option<SystemTime>,
    /// The old version's last record, or zero if it had none.
    pub offset: Offset,
    /// That record's `ts`, in microseconds since the epoch.
    pub ts: Option<i64>,
}

impl Replacement {
    pub(crate) fn from_json(json: Json<'_>) -> Option<Self> {
        let [created_at, generation, offset, ts] =
            json.pick(["created_at", "generation", "offset", "ts"]);
        Some(Self {
            generation: generation?.as_u64()?,
            created_at: created_at.and_then(|it| humantime::parse_rfc3339(&it.as_str()?).ok()),
            offset: Offset::new(offset?.as_u64()?),
            ts: ts.and_then(Json::as_i64),
        })
    }
}

/// The entry as `replaced` holds it.
impl From<&Replacement> for JsonBuf {
    fn from(replacement: &Replacement) -> Self {
        let created_at = replacement.created_at.map(humantime::format_rfc3339_micros);
        Self::object([
            ("created_at", Self::from(created_at.map(|time| time.to_string()))),
            ("generation", replacement.generation.into()),
            ("offset", replacement.offset.into()),
            ("ts", replacement.ts.into()),
        ])
    }
}
