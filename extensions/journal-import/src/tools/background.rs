//! Finding the transcript that a background session was copied from.
//!
//! When a session is sent to the background, Claude Code copies its lines into a new file in the
//! same folder. The copies keep their `uuid` and gain `"sessionKind": "bg"`. Neither file names the other.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use journal_core::{Json, JsonBuf, SessionId};
use journal_transcript::{Fingerprint, Format, Heading};

use super::session_names;

/// A longer line is passed over, so that no file in the folder can use up the memory.
const MAX_LINE_BYTES: u64 = 64 << 20;

/// How many lines may come before a transcript's first message.
const MAX_LEADING_LINES: usize = 256;

/// One line with a message of the user's conversation.
#[derive(Clone, Debug)]
struct Message {
    /// The hash of its `uuid`.
    id: u64,
    session: Option<String>,
    is_background: bool,
}

/// Finds the originals of background copies. It remembers the first message of each file that it
/// has looked at, so a folder with many copies is read once. Clones share that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Originals(Arc<Mutex<HashMap<PathBuf, Message>>>);

impl Originals {
    /// The session that the transcript at `copy` was made from, under the name that an archive gives it.
    pub fn find(&self, copy: &Path) -> Option<SessionId> {
        let copy = std::path::absolute(copy).ok()?;
        let start = self.first_message(&copy).filter(|first| first.is_background)?;
        let paths = fs::read_dir(copy.parent()?).ok()?.flatten().map(|entry| entry.path());
        let relatives: Vec<_> = paths
            .filter(|path| *path != copy && path.extension().is_some_and(|it| it == "jsonl"))
            .filter_map(|path| Some((self.first_message(&path)?, path)))
            .filter(|(first, _)| first.id == start.id && first.session != start.session)
            .collect();
        if relatives.is_empty() {
            return None;
        }
        let copied: HashSet<u64> = ids(&copy).collect();
        let ranked = relatives.into_iter().filter_map(|(first, path)| {
            let (shared, others): (HashSet<_>, _) = ids(&path).partition(|id| copied.contains(id));
            // Of two background sessions, only one that the other has continued is known to be the older.
            let is_continued = others.is_empty() && shared.len() < copied.len();
            let rank = (Reverse(shared.len()), first.is_background, others.len());
            (!first.is_background || is_continued).then_some((rank, path, first.session))
        });
        let (_, path, id) = ranked.min()?;
        let mut heading = Heading::default();
        heading.id = id;
        session_names::for_transcript(Format::Claude, &path, &heading).ok()
    }

    fn first_message(&self, path: &Path) -> Option<Message> {
        let seen = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(first) = seen().get(path) {
            return Some(first.clone());
        }
        let first = lines(path).take(MAX_LEADING_LINES).find_map(|line| message(&line))?;
        seen().insert(path.to_owned(), first.clone());
        Some(first)
    }
}

fn ids(path: &Path) -> impl Iterator<Item = u64> {
    lines(path).filter_map(|line| Some(message(&line)?.id))
}

/// A file's lines, as far as it can be read. An archive reports such a failure when it imports the file.
fn lines(path: &Path) -> impl Iterator<Item = Vec<u8>> {
    let mut file = path.is_file().then(|| File::open(path).ok()).flatten().map(BufReader::new);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = file.as_mut()?.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        (read > 0).then_some(line)
    })
}

fn message(line: &[u8]) -> Option<Message> {
    let json: JsonBuf = serde_json::from_slice(line).ok()?;
    let keys = ["uuid", "message", "isSidechain", "sessionId", "session_id", "sessionKind"];
    let [uuid, message, is_sidechain, session, stream_session, kind] = json.as_json().pick(keys);
    if message.is_none() || is_sidechain.and_then(Json::as_bool) == Some(true) {
        return None;
    }
    let session = session.or(stream_session).and_then(Json::as_str);
    Some(Message {
        id: Fingerprint::of(&uuid?.as_str().filter(|uuid| !uuid.is_empty())?),
        session: session.filter(|id| !id.trim().is_empty()).map(String::from),
        is_background: kind.and_then(Json::as_str).is_some_and(|kind| kind == "bg"),
    })
}
