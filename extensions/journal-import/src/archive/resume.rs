//! Going on with a large file that has grown, without parsing again what was stored.
//!
//! The file `import.cache` holds the state of the import, as compressed JSON.

use journal_fs::{Cache, Journal};
use journal_transcript::{Format, READING};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::import::ImportState;
use crate::input::{Input, ReadPosition};

/// A smaller file is compared line by line, which is quick enough.
const MIN_BYTES: u64 = 1 << 20;

/// The state of an import is bounded, and stays far below this.
const MAX_STATE_BYTES: usize = 1 << 30;

const NAME: &str = "import";

/// The position in a file at which its stored lines end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Resume {
    #[serde(rename = "place")]
    pub position: ReadPosition,
    /// The session's last line then.
    pub last_line: u64,
}

impl Resume {
    /// The result is `None` for a file that is too small to be worth resuming.
    pub fn new(position: ReadPosition, last_line: u64) -> Option<Self> {
        (position.bytes >= MIN_BYTES).then_some(Self { position, last_line })
    }
}

/// The state's fields may differ from one version of the program to the next.
fn version() -> String {
    format!("{} {READING}", env!("CARGO_PKG_VERSION"))
}

/// Saves the state of an import, which must be at the end of `journal`. The records must be durable.
pub(super) fn save_state(journal: &Journal, state: &ImportState) -> Result<()> {
    let packed = serde_json::to_vec(state).ok().and_then(|json| zstd::encode_all(&*json, 1).ok());
    Ok(Cache::write(&journal.latest()?, NAME, &version(), &packed.unwrap_or_default())?)
}

/// The state that was saved for `journal`, if it is still valid.
fn load_state(journal: &Journal) -> Option<ImportState> {
    let cache = journal.read_cache(NAME)?;
    let input = Input::from_reader(NAME, cache.if_fresh(&version())?).unpacked().ok()?;
    serde_json::from_slice(&input.into_document(MAX_STATE_BYTES).ok()?).ok()
}

/// The saved state if it reads this `format`, or else a new state.
pub(super) fn state_for(journal: &Journal, format: Format) -> ImportState {
    let saved = load_state(journal).filter(|state| state.converter.format() == format);
    saved.unwrap_or_else(|| ImportState::new(format))
}
