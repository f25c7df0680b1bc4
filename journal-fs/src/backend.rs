//! The seam below [`Store`](crate::Store), for keeping sessions in a database instead of a directory.
//!
//! A [`Backend`] stores lines of text and named objects, and checks nothing about them. Checking events,
//! stamping, sealing, append keys, group commit and the checks on stored lines all stay in this crate.
//! `journal-postgres` has the one that we ship.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use journal_core::{Digest, Offset, SessionId};

use crate::error::Result;
use crate::summary::{Summaries, Summary, SummaryQuery};

/// The most bytes in one part of an object.
pub const PART_BYTES: usize = 1 << 20;

/// Where sessions are kept, when many machines share them.
///
/// Every call is atomic, and sees every call that returned before it began, from whichever machine. A call
/// that changes something is durable on return. Names and contents are the users' own, so treat them as data.
pub trait Backend: Debug + Send + Sync {
    /// What to call the store in messages, such as its URL. It must have no password.
    fn location(&self) -> &str;

    /// A random number that nobody has used, for a new [`Incarnation`] or [`Upload`].
    fn new_id(&self) -> Result<i64>;

    /// The names of the sessions that start with `prefix`, in the order of their bytes.
    fn list(&self, prefix: &str) -> Result<Vec<SessionId>>;

    /// Every session, in the order of the names.
    fn describe_all(&self) -> Result<Vec<Described>>;

    /// The summaries that fit `query`, and the sessions with its prefix that have none.
    fn summaries(&self, query: &SummaryQuery) -> Result<Summaries>;

    /// A session as it is now, with the lines in `span` if one is given.
    fn read(&self, session: Which<'_>, span: Option<Span>) -> Result<Option<Page>>;

    /// The first offset of the newest [commit](Self::commit) from which on there are more than `records` lines
    /// and more than `bytes` bytes, up to `last`. If there is none, it is zero.
    fn start_of_window(
        &self,
        session: Incarnation,
        last: Offset,
        records: u64,
        bytes: u64,
    ) -> Result<Offset>;

    /// Takes the lock of the session `name`, having first created it from `new` if it is absent. It is `None`
    /// if there is no such session, and [`Locked`](crate::Error::Locked) while someone else's lock is live.
    fn lock(&self, name: &SessionId, new: Option<&NewSession>) -> Result<Option<Box<dyn Lock>>>;

    /// Makes all of a change, if the session is still as its fence says. It fails if it can't tell
    /// whether the change was made, and never makes one twice.
    fn commit(&self, change: &Change<'_>) -> Result<Verdict>;

    /// Stores one part of an object. Nobody can see it until a commit names its upload.
    fn stage(&self, session: Incarnation, upload: Upload, part: u32, bytes: &[u8]) -> Result<()>;

    /// Deletes the parts of these uploads, unless a commit has named them.
    fn discard(&self, session: Incarnation, uploads: &[Upload]) -> Result<()>;

    /// The session's objects, or only the one that has `name`.
    fn objects(&self, session: Which<'_>, name: Option<&str>) -> Result<Vec<Object>>;

    /// One part of an object, unless that is gone.
    fn read_part(&self, object: &Object, part: u32) -> Result<Option<Vec<u8>>>;

    /// Gives a draft the name that it was made for. With `replaces`, it deletes the session that has the name,
    /// provided that session is as the fence says, and the other drafts for the name. Without, the name must be free.
    fn publish(&self, draft: Incarnation, replaces: Option<&Fence>) -> Result<Verdict>;

    /// Deletes sessions with all that they have, and with the drafts for their names: all of them, or none.
    /// The verdict is `Locked` while the lock of one is live, and `Gone` if one is absent.
    fn remove(&self, sessions: Removing<'_>) -> Result<Verdict>;

    /// The names that are [noted as removed](crate::Store::set_removed), or only `name` if it is one of those.
    fn removed_names(&self, name: Option<&SessionId>) -> Result<Vec<SessionId>>;

    /// Adds a name to those, or takes it off.
    fn set_removed(&self, name: &SessionId, is_removed: bool) -> Result<()>;

    /// Deletes the drafts and uploads that nobody has touched for an hour, and returns their bytes.
    fn sweep(&self, dry_run: bool) -> Result<u64>;
}

/// A session's lock. It stays live until it is dropped, or until shortly after its process has died or stalled.
pub trait Lock: Debug + Send + Sync {
    /// The session that was locked.
    fn session(&self) -> Incarnation;

    /// What tells this lock from every other that the session has had or will have.
    fn epoch(&self) -> i64;
}

/// One life of a session. A session that is replaced, or removed and made anew, has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation(pub i64);

/// One storing of an object's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Upload(pub i64);

/// The session that a call is about.
#[derive(Clone, Copy, Debug)]
pub enum Which<'a> {
    /// Whichever has this name now.
    Name(&'a SessionId),
    /// This very one, which may be a draft.
    Incarnation(Incarnation),
}

/// What to [remove](Backend::remove).
#[derive(Clone, Copy, Debug)]
pub enum Removing<'a> {
    /// The session that has this name now. The name's drafts go even if there is no such session.
    Name(&'a SessionId),
    /// This draft, unless it has been published.
    Draft(Incarnation),
    /// These sessions, provided that each is as its fence says.
    Unchanged(&'a [(&'a SessionId, Fence)]),
}

/// Which lines to read.
#[derive(Clone, Debug)]
pub struct Span {
    /// Their offsets.
    pub offsets: RangeInclusive<Offset>,
    /// Whether to take the newest of those, if not all are taken.
    pub from_end: bool,
    /// Reading stops after the line that reaches this size.
    pub max_bytes: u64,
}

/// A session, and some of its lines.
#[derive(Clone, Debug)]
pub struct Page {
    /// The session.
    pub session: Stored,
    /// The offsets that were looked at. A line that is missing among them is left out.
    pub offsets: RangeInclusive<Offset>,
    /// The lines, oldest first, each with a newline.
    pub text: Vec<u8>,
}

/// What is kept about a session, beside its lines and objects.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Which life of its name it is.
    pub incarnation: Incarnation,
    /// The text of its `meta.json`.
    pub meta: String,
    /// The offset of its first line, or 1.
    pub first: Offset,
    /// The offset of its last line, or zero.
    pub last: Offset,
    /// In a chain, the hash of that line.
    pub hash: Option<Digest>,
    /// The bytes in its lines.
    pub bytes: u64,
    /// When it was created or last appended to, by the backend's clock, in microseconds since the Unix epoch.
    pub written_at: i64,
    /// The process that has a live lock on it, on whichever machine.
    pub writer_pid: Option<u32>,
}

/// What decides a session's place in a listing, and whether it is idle.
#[derive(Clone, Debug)]
pub struct Described {
    /// Its name.
    pub id: SessionId,
    /// The text of its `meta.json`.
    pub meta: String,
    /// The last [time of an event](Change::last_event_at) that a commit gave it.
    pub last_event_at: Option<i64>,
    /// As [`Stored::written_at`].
    pub written_at: i64,
    /// Its head, with no epoch.
    pub fence: Fence,
    /// Whether its lock is live.
    pub is_locked: bool,
}

/// A session to create.
#[derive(Clone, Debug)]
pub struct NewSession {
    /// Its id.
    pub incarnation: Incarnation,
    /// The text of its `meta.json`.
    pub meta: String,
    /// In a chain, the hash that its first line links to.
    pub hash: Option<Digest>,
    /// Whether it has no name until it is [published](Backend::publish).
    pub is_draft: bool,
}

/// What a writer knows of a session. A change is made only if all of it is still so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    /// The session.
    pub incarnation: Incarnation,
    /// The offset of its last line.
    pub last: Offset,
    /// In a chain, the hash of that line.
    pub hash: Option<Digest>,
    /// The [epoch](Lock::epoch) of the writer's lock. For a writer that has none, no lock may be live.
    pub epoch: Option<i64>,
}

/// All that one commit does.
#[derive(Debug)]
pub struct Change<'a> {
    /// What must hold.
    pub fence: Fence,
    /// The session to create first, and its name.
    pub create: Option<(&'a SessionId, &'a NewSession)>,
    /// The lines to append, oldest first and without newlines.
    pub lines: Vec<&'a str>,
    /// The offset of the session's last line afterwards.
    pub last: Offset,
    /// In a chain, the hash of that line.
    pub hash: Option<Digest>,
    /// The time of the last event among the lines that has one, in microseconds since the Unix epoch.
    pub last_event_at: Option<i64>,
    /// A new text for `meta.json`.
    pub meta: Option<&'a str>,
    /// The session's summary afterwards. Without one, a change that has lines leaves the session with none.
    pub summary: Option<&'a Summary>,
    /// The names of the objects to delete.
    pub deleted: &'a [String],
    /// The objects to add then. Each replaces any other of its name.
    pub added: &'a [NewObject],
}

impl Change<'_> {
    /// The change that only checks `fence`.
    pub fn none(fence: Fence) -> Self {
        Self {
            fence,
            create: None,
            lines: Vec::new(),
            last: fence.last,
            hash: fence.hash,
            last_event_at: None,
            meta: None,
            summary: None,
            deleted: &[],
            added: &[],
        }
    }
}

/// A snapshot or a blob that is about to become visible.
#[derive(Clone, Debug)]
pub struct NewObject {
    /// Its path within a session, such as `blobs/HASH`.
    pub name: String,
    /// Where its parts are.
    pub upload: Upload,
    /// How many parts have been [staged](Backend::stage), counting from zero.
    pub staged_parts: u32,
    /// The part after those, unless it is empty.
    pub last_part: Vec<u8>,
    /// The bytes in all its parts.
    pub bytes: u64,
}

/// A snapshot or a blob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// The session that has it.
    pub session: Incarnation,
    /// Its path within that session.
    pub name: String,
    /// Where its parts are.
    pub upload: Upload,
    /// Its size.
    pub bytes: u64,
}

/// What became of a change. Unless it is `Done`, nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// It was made.
    Done,
    /// Someone else's lock is live.
    Locked,
    /// Someone else has appended, has taken the lock, or has taken the name.
    Overtaken,
    /// The session is no longer there.
    Gone,
}
