//! Which files a session's source lines came from.
//!
//! Most sessions hold one file. When a file is rewritten, or its conversation goes on in another, a
//! `source_file` record starts the next. That *keeps* the first lines of an earlier file's
//! conversation, which are not stored again, and its own lines follow.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use journal_core::{AgentEvent, BlobRef, Body, Digest, Json, Line, Offset, Record};
use journal_fs::{Reader, View};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::notes::Notes;
use crate::source_line::{Provenance, StoredLine};

const SOURCE_FILE: &str = "source_file";
const SOURCE_NAME: &str = "source_name";
const SOURCE_REST: &str = "source_rest";
const SIDE_FILE: &str = "side_file";

/// Somewhere to read a session's records from.
pub(crate) trait Records {
    /// The records that have these offsets, in order.
    fn between(&self, offsets: Range<Offset>) -> Box<dyn Iterator<Item = Result<Record>> + '_>;
}

impl Records for View {
    fn between(&self, offsets: Range<Offset>) -> Box<dyn Iterator<Item = Result<Record>> + '_> {
        Box::new(self.records(offsets).map(|record| Ok(record?)))
    }
}

/// How a file follows the earlier one whose lines it keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// The kept lines come before this file's first.
    #[default]
    Continues,
    /// It is a new version of the earlier file, and starts as that does.
    Replaces,
    /// It is the start of another session's file, which this session's own goes on from.
    Inherited,
}

/// The payload of a `source_file`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Link {
    pub role: Role,
    /// The number of the earlier file, from 0.
    pub file: usize,
    /// How many lines of its conversation are kept.
    pub keeps: u64,
}

/// One file, or one version of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    pub link: Link,
    /// Its `source_file`, or zero for the session's first file, which has none.
    pub start: Offset,
    /// How many lines of its conversation lie in other files.
    pub before: u64,
    /// How many lines are stored after its start.
    pub stored: u64,
    /// The number of its last line among the session's.
    pub last_line: u64,
    /// Its path in the tool's folder, if a record has given one.
    pub name: Option<String>,
    /// The half-written line that it ends in.
    pub rest: Option<BlobRef>,
    is_replaced: bool,
}

impl SourceFile {
    /// How many lines the file has.
    pub fn lines(&self) -> u64 {
        self.link.keeps.saturating_add(self.stored).saturating_sub(self.before)
    }
}

/// What a session's records say about its sources.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sources {
    /// In the order in which they began. There is always one.
    pub files: Vec<SourceFile>,
    /// The newest content of each side file, by its path in the side folder.
    pub side_files: BTreeMap<String, BlobRef>,
    /// The half-written lines that have been stored, and not erased since.
    pub rests: Vec<BlobRef>,
    /// The hashes of the blobs that a person has erased. No import stores those again.
    pub erased: BTreeSet<String>,
    /// What the last side file held before it grew. The import itself erases that blob.
    outgrown: Option<BlobRef>,
    /// The format of the first line.
    pub format: Option<String>,
    /// Whether any line has the first reading, which knew no undone turns or compactions.
    pub has_earlier_reading: bool,
    /// How many lines are missing before which, as after a salvage.
    pub gaps: Vec<(u64, u64)>,
    /// The number of the newest line.
    pub last_line: u64,
    /// The start of the first turn that another program wrote.
    pub other_turn: Option<Offset>,
    /// The last record that has been taken in.
    pub seen: Offset,
}

impl Sources {
    pub fn new() -> Self {
        Self {
            files: vec![SourceFile::default()],
            side_files: BTreeMap::new(),
            rests: Vec::new(),
            erased: BTreeSet::new(),
            outgrown: None,
            format: None,
            has_earlier_reading: false,
            gaps: Vec::new(),
            last_line: 0,
            other_turn: None,
            seen: Offset::ZERO,
        }
    }

    /// Reads a whole session, and its notes.
    pub fn with_notes(session: &Reader, view: &View) -> Result<(Self, Notes)> {
        let (mut sources, notes) = (Self::new(), Notes::of(session));
        sources.name_first_file(&notes);
        sources.scan(view)?;
        Ok((sources, notes))
    }

    /// Gives the first file the name that it was imported under, unless a record has renamed it.
    pub fn name_first_file(&mut self, notes: &Notes) {
        let first = &mut self.files[0];
        first.name = first.name.take().or(notes.name.clone());
    }

    /// Takes in the records of `view` that are new.
    pub fn scan(&mut self, view: &View) -> Result<()> {
        view.records(self.seen.next()..).visit(|record| {
            self.take_in(record);
            Ok(())
        })
    }

    /// Takes in the next record.
    pub fn take_in(&mut self, record: &Line<impl AsRef<str>>) {
        self.seen = record.offset();
        if record.family().is_none_or(|family| family != "meta") {
            if matches!(record.body(), Body::TurnStarted { .. }) && Provenance::of(record).is_none()
            {
                self.other_turn.get_or_insert(record.offset());
            }
            return;
        }
        let Some(payload) = record.payload() else { return };
        let name = || payload.get("name").and_then(Json::as_str).map(String::from);
        let content = || payload.get("content").and_then(BlobRef::from_json);
        match &*record.event_type().unwrap_or_default() {
            _ if record.is_source_line() => {
                if let Some(Provenance { format, line, reading }) = Provenance::of(record) {
                    self.format.get_or_insert_with(|| format.into());
                    self.has_earlier_reading |= reading.is_none();
                    self.note_line(line);
                }
            }
            SOURCE_FILE => self.begin_file(payload.parse().unwrap_or_default(), record.offset()),
            SOURCE_NAME => {
                let number = payload.get("file").and_then(Json::as_u64);
                if let Some(file) = number.and_then(|number| self.files.get_mut(number as usize)) {
                    file.name = name();
                }
            }
            SOURCE_REST => {
                self.newest_mut().rest = content();
                self.rests.extend(content());
            }
            SIDE_FILE => {
                if let Some((name, blob)) = name().zip(content()) {
                    let earlier = self.side_files.insert(name, blob.clone());
                    self.outgrown = earlier.filter(|earlier| earlier.bytes < blob.bytes);
                }
            }
            _ => {
                if let Some(hash) = record.erased_blob() {
                    self.note_erasure(hash);
                } else if let Some(blob) = record.stored_blob() {
                    self.erased.remove(blob.hash.as_str());
                }
            }
        }
    }

    /// Tells a person's erasure from the one with which an import drops the start of a longer content.
    fn note_erasure(&mut self, hash: Digest) {
        let start = self.rests.iter().chain(&self.outgrown).find(|start| start.hash == hash);
        if start.is_none_or(|start| self.needs(start)) {
            self.erased.insert(hash.to_string());
        }
        self.rests.retain(|rest| rest.hash != hash);
    }

    /// Whether a person has erased this blob, and has not put it again.
    pub fn is_erased(&self, hash: &Digest) -> bool {
        self.erased.contains(hash.as_str())
    }

    fn begin_file(&mut self, mut link: Link, start: Offset) {
        link.file = link.file.min(self.newest());
        let earlier = &mut self.files[link.file];
        let mut file = SourceFile { link, start, before: link.keeps, ..SourceFile::default() };
        if link.role == Role::Replaces {
            earlier.is_replaced = true;
            (file.before, file.last_line) = (earlier.before, earlier.last_line);
        }
        self.files.push(file);
    }

    /// Notes that the line with this number was stored.
    pub fn note_line(&mut self, number: u64) {
        let missing = number.saturating_sub(self.last_line).saturating_sub(1);
        self.gaps.extend((missing > 0).then_some((missing, number)));
        self.last_line = number;
        let file = self.newest_mut();
        (file.stored, file.last_line, file.rest) = (file.stored + 1, number, None);
    }

    /// The number of the file that the conversation is in.
    pub fn newest(&self) -> usize {
        self.files.len() - 1
    }

    fn newest_mut(&mut self) -> &mut SourceFile {
        let newest = self.newest();
        &mut self.files[newest]
    }

    /// The numbers of the files that the tool had last, the newest first.
    pub fn current(&self) -> impl Iterator<Item = usize> {
        let is_current = |file: &SourceFile| {
            !file.is_replaced && file.link.role != Role::Inherited && file.lines() > 0
        };
        (0..self.files.len()).rev().filter(move |number| is_current(&self.files[*number]))
    }

    /// Whether the record at `offset` starts a file whose header follows the lines of another.
    pub fn begins_with_header(&self, offset: Offset) -> bool {
        let found = self.files.binary_search_by_key(&offset, |file| file.start);
        found.is_ok_and(|at| {
            self.files[at].before > 0 && self.files[at].before == self.files[at].link.keeps
        })
    }

    /// Whether a side file, or the end of a file that the tool had last, is this blob.
    pub fn needs(&self, blob: &BlobRef) -> bool {
        let rests = self.current().filter_map(|file| self.files[file].rest.as_ref());
        rests.chain(self.side_files.values()).any(|needed| needed.hash == blob.hash)
    }

    /// The lines of the longest version that this file has replaced, and its last record, if that had
    /// more lines than this.
    pub fn longer_version(&self, number: usize) -> Option<(u64, Offset)> {
        let earlier = |number: &usize| {
            let Link { role, file, .. } = self.files[*number].link;
            (role == Role::Replaces).then_some(file)
        };
        let versions = std::iter::successors(earlier(&number), earlier);
        let longest = versions.max_by_key(|version| self.files[*version].lines())?;
        let lines = self.files[longest].lines();
        (lines > self.files[number].lines()).then_some((lines, self.end(longest)?.previous()))
    }

    /// Where the records of the file with this number end: at the start of the next, if any.
    pub fn end(&self, number: usize) -> Option<Offset> {
        self.files.get(number + 1).map(|next| next.start)
    }

    /// The records of a file's conversation, in order: its source lines, and all between them.
    pub fn conversation<'a>(
        &self,
        view: &'a dyn Records,
        mut number: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let (mut runs, mut wanted) = (Vec::new(), u64::MAX);
        loop {
            let file = &self.files[number];
            if wanted > file.link.keeps {
                let end = self.end(number).unwrap_or(Offset::MAX);
                runs.push((file.start..end, wanted - file.link.keeps));
            }
            wanted = wanted.min(file.link.keeps);
            if wanted == 0 {
                break;
            }
            number = file.link.file;
        }
        runs.into_iter().rev().flat_map(|(offsets, lines)| {
            let mut met = 0;
            view.between(offsets).take_while(move |record| {
                met += u64::from(record.as_ref().is_ok_and(is_imported_line));
                met <= lines
            })
        })
    }

    /// The source lines of a file's conversation.
    pub fn conversation_lines<'a>(
        &self,
        view: &'a dyn Records,
        number: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let is_wanted = |record: &Result<Record>| record.as_ref().map_or(true, is_imported_line);
        self.conversation(view, number).filter(is_wanted)
    }

    /// The source lines of the file itself.
    pub fn lines<'a>(
        &self,
        view: &'a dyn Records,
        number: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let before = self.files[number].before;
        let lines = self.conversation_lines(view, number).zip(0..);
        lines.filter(move |(line, index)| *index >= before || line.is_err()).map(|(line, _)| line)
    }
}

/// Whether an import wrote this record to keep a line.
pub(crate) fn is_imported_line(record: &Record) -> bool {
    record.is_source_line() && Provenance::of(record).is_some()
}

/// The blobs that an import stored for this record. A reference elsewhere, as in a call's
/// arguments, is only something that the transcript says.
pub(crate) fn stored_blobs(record: &Line<impl AsRef<str>>) -> Vec<BlobRef> {
    match record.event_type().as_deref() {
        _ if record.blobs().is_empty() => Vec::new(),
        Some(SOURCE_REST | SIDE_FILE) => record.blobs(),
        _ if record.is_source_line() => match StoredLine::of(record) {
            Some(StoredLine::Exact(_, pictures)) => pictures,
            Some(StoredLine::Large(blob, _)) => vec![blob],
            _ => Vec::new(),
        },
        _ => Vec::from_iter(record.stored_blob()),
    }
}

/// The record that starts a file.
pub(crate) fn file_event(link: Link) -> AgentEvent {
    let role = match link.role {
        Role::Continues => "continues",
        Role::Replaces => "replaces",
        Role::Inherited => "inherited",
    };
    let event = AgentEvent::meta(SOURCE_FILE).with("role", role);
    event.with("file", link.file as u64).with("keeps", link.keeps)
}

/// The record that gives the file with this number its path in the tool's folder.
pub(crate) fn name_event(file: usize, name: &str) -> AgentEvent {
    AgentEvent::meta(SOURCE_NAME).with("file", file as u64).with("name", name)
}

/// The record that says which half-written line the newest file ends in, if any.
pub(crate) fn rest_event(content: Option<&BlobRef>) -> AgentEvent {
    AgentEvent::meta(SOURCE_REST).with("content", content)
}

/// The record that gives a side file its content.
pub(crate) fn side_file_event(name: &str, content: &BlobRef) -> AgentEvent {
    AgentEvent::meta(SIDE_FILE).with("name", name).with("content", content)
}
