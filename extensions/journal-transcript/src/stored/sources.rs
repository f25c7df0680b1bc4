//! Which files a session's source lines came from.
//!
//! Most sessions hold one file. When a file is rewritten, or its conversation goes on in another file, a
//! `source_file` record starts the next one. The new file *keeps* the first lines of an earlier file's
//! conversation. Those lines are not stored again, and the new file's own lines follow the record.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use journal_core::{BlobRef, Body, Digest, Line, Offset, Record};
use journal_fs::{Result, View};
use serde::{Deserialize, Serialize};

use super::protection::Protection;
use super::records::{FileLink, FileRole, SourceEvent};
use super::source_line::{Provenance, is_imported_line};

/// Somewhere to read a session's records from: a [`View`], or what is left of a damaged session.
pub trait Records {
    /// The records that have these offsets, in order.
    fn between(&self, offsets: Range<Offset>) -> Box<dyn Iterator<Item = Result<Record>> + '_>;
}

impl Records for View {
    fn between(&self, offsets: Range<Offset>) -> Box<dyn Iterator<Item = Result<Record>> + '_> {
        Box::new(self.records(offsets))
    }
}

/// One file, or one version of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceFile {
    /// What it has in common with an earlier file.
    pub link: FileLink,
    /// The offset of its `source_file` record. The session's first file has none, and starts at zero.
    pub start: Offset,
    /// How many lines of its conversation lie in other files, before its own first line.
    pub lines_before: u64,
    /// How many lines are stored after its start.
    pub stored_lines: u64,
    /// The number of its last line among the session's lines.
    pub last_line: u64,
    /// Its path in the tool's folder, if that is known.
    pub name: Option<String>,
    /// The half-written line that it ends in.
    pub half_line: Option<BlobRef>,
    is_replaced: bool,
}

impl SourceFile {
    /// How many lines the file has.
    pub fn lines(&self) -> u64 {
        self.link.keeps.saturating_add(self.stored_lines).saturating_sub(self.lines_before)
    }
}

/// What a session's records say about its sources. It is built by [observing](Self::observe) each
/// record in order. A file is named by its number, which is its index in [`files`](Self::files).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    /// The files, in the order in which they began. There is always at least one.
    pub files: Vec<SourceFile>,
    /// The newest content of each side file, by its path in the side folder.
    pub side_files: BTreeMap<String, BlobRef>,
    /// The side files that were redacted, by their paths in the side folder.
    #[serde(default)]
    pub redacted_side_files: BTreeSet<String>,
    /// Whether any line or side file was redacted or masked.
    #[serde(default)]
    pub protection: Protection,
    /// The half-written lines that have been stored, and not erased since.
    pub half_lines: Vec<BlobRef>,
    /// The hashes of the blobs that a person has erased. No import stores those blobs again.
    pub erased: BTreeSet<String>,
    /// What the last side file held before it grew. The import itself erases that blob.
    outgrown: Option<BlobRef>,
    /// The name of the first line's format.
    pub format: Option<String>,
    /// Whether any line has the first reading, which knew no undone turns or compactions.
    pub has_first_reading: bool,
    /// Each run of missing lines, as after a salvage: its length, and the number of the line after it.
    pub gaps: Vec<(u64, u64)>,
    /// The number of the newest line.
    pub last_line: u64,
    /// The start of the first turn that another program wrote.
    pub other_turn: Option<Offset>,
    /// The last record that has been observed.
    pub last_offset: Offset,
}

impl Default for Sources {
    fn default() -> Self {
        Self {
            files: vec![SourceFile::default()],
            side_files: BTreeMap::new(),
            redacted_side_files: BTreeSet::new(),
            protection: Protection::default(),
            half_lines: Vec::new(),
            erased: BTreeSet::new(),
            outgrown: None,
            format: None,
            has_first_reading: false,
            gaps: Vec::new(),
            last_line: 0,
            other_turn: None,
            last_offset: Offset::ZERO,
        }
    }
}

impl Sources {
    /// Gives the first file the name that it was imported under, unless a record has renamed it.
    pub fn name_first_file(&mut self, name: Option<String>) {
        let first = &mut self.files[0];
        first.name = first.name.take().or(name);
    }

    /// Observes the records of `view` that are new.
    ///
    /// # Errors
    ///
    /// If those records can't be read.
    pub fn catch_up(&mut self, view: &View) -> Result<()> {
        view.records(self.last_offset.next()..).visit(|record| {
            self.observe(record);
            Ok(())
        })
    }

    /// Observes the session's next record.
    pub fn observe(&mut self, record: &Line<impl AsRef<str>>) {
        self.last_offset = record.offset();
        if record.family().is_none_or(|family| family != "meta") {
            if matches!(record.body(), Body::TurnStarted { .. }) && Provenance::of(record).is_none()
            {
                self.other_turn.get_or_insert(record.offset());
            }
        } else if record.is_source_line() {
            if let Some(provenance) = Provenance::of(record).filter(|_| record.payload().is_some())
            {
                self.observe_line(&provenance);
                self.protection = self.protection | Protection::of_record(record);
            }
        } else if let Some(event) = SourceEvent::of(record) {
            if let SourceEvent::SideFile { name, .. } = &event {
                let protection = Protection::of_record(record);
                self.redacted_side_files.extend(protection.is_redacted.then(|| name.clone()));
                self.protection = self.protection | protection;
            }
            self.observe_event(event, record.offset());
        } else if let Some(hash) = record.erased_blob() {
            self.observe_erasure(hash);
        } else if let Some(blob) = record.stored_blob() {
            self.erased.remove(blob.hash.as_str());
        }
    }

    /// Observes a source line by its provenance alone. A caller who has just appended the line uses
    /// this, and sets [`last_offset`](Self::last_offset) itself, so that it need not read the line back.
    pub fn observe_line(&mut self, &Provenance { ref format, line, reading }: &Provenance<'_>) {
        self.format.get_or_insert_with(|| format.to_string());
        self.has_first_reading |= reading.is_none();
        let missing = line.saturating_sub(self.last_line).saturating_sub(1);
        self.gaps.extend((missing > 0).then_some((missing, line)));
        self.last_line = line;
        let newest = self.newest_file();
        let file = &mut self.files[newest];
        (file.stored_lines, file.last_line, file.half_line) = (file.stored_lines + 1, line, None);
    }

    fn observe_event(&mut self, event: SourceEvent, offset: Offset) {
        match event {
            SourceEvent::File(link) => self.begin_file(link, offset),
            SourceEvent::Name { file, name } => {
                if let Some(file) = self.files.get_mut(file) {
                    file.name = name;
                }
            }
            SourceEvent::HalfLine(content) => {
                let newest = self.newest_file();
                self.half_lines.extend(content.clone());
                self.files[newest].half_line = content;
            }
            SourceEvent::SideFile { name, content } => {
                let earlier = self.side_files.insert(name, content.clone());
                self.outgrown = earlier.filter(|earlier| earlier.bytes < content.bytes);
            }
        }
    }

    fn begin_file(&mut self, mut link: FileLink, start: Offset) {
        link.file = link.file.min(self.newest_file());
        let earlier = &mut self.files[link.file];
        let mut file = SourceFile { link, start, lines_before: link.keeps, ..Default::default() };
        if link.role == FileRole::Replaces {
            earlier.is_replaced = true;
            (file.lines_before, file.last_line) = (earlier.lines_before, earlier.last_line);
        }
        self.files.push(file);
    }

    /// An import erases a blob once it has stored a longer content that starts with it. Any other
    /// erasure is a person's.
    fn observe_erasure(&mut self, hash: Digest) {
        let start = self.half_lines.iter().chain(&self.outgrown).find(|start| start.hash == hash);
        if start.is_none_or(|start| self.uses_blob(start)) {
            self.erased.insert(hash.to_string());
        }
        self.half_lines.retain(|half_line| half_line.hash != hash);
    }

    /// Whether a person has erased this blob, and has not put it again.
    pub fn is_erased(&self, hash: &Digest) -> bool {
        self.erased.contains(hash.as_str())
    }

    /// Whether this blob holds a side file, or the half-written line of a current file.
    pub fn uses_blob(&self, blob: &BlobRef) -> bool {
        let half_lines =
            self.current_files().filter_map(|file| self.files[file].half_line.as_ref());
        half_lines.chain(self.side_files.values()).any(|used| used.hash == blob.hash)
    }

    /// The file that the conversation is in.
    pub fn newest_file(&self) -> usize {
        self.files.len() - 1
    }

    /// The files that the tool had last, newest first. That leaves out replaced versions and inherited
    /// copies.
    pub fn current_files(&self) -> impl Iterator<Item = usize> {
        let is_current = |file: &SourceFile| {
            !file.is_replaced && file.link.role != FileRole::Inherited && file.lines() > 0
        };
        (0..self.files.len()).rev().filter(move |number| is_current(&self.files[*number]))
    }

    /// Whether the record at `offset` starts a file whose header follows the lines of another file.
    pub(crate) fn begins_with_header(&self, offset: Offset) -> bool {
        let found = self.files.binary_search_by_key(&offset, |file| file.start);
        let file = found.ok().map(|number| &self.files[number]);
        file.is_some_and(|file| file.lines_before > 0 && file.lines_before == file.link.keeps)
    }

    /// If `file` has replaced a longer version of itself, gives the number of lines and the last record
    /// of the longest such version.
    pub fn longer_version(&self, file: usize) -> Option<(u64, Offset)> {
        let replaced_by = |file: &usize| {
            let link = self.files[*file].link;
            (link.role == FileRole::Replaces).then_some(link.file)
        };
        let versions = std::iter::successors(replaced_by(&file), replaced_by);
        let longest = versions.max_by_key(|version| self.files[*version].lines())?;
        let lines = self.files[longest].lines();
        (lines > self.files[file].lines()).then_some((lines, self.end(longest)?.previous()))
    }

    /// If `file` has taken the place of a version whose lines it doesn't all keep, gives the number of its first
    /// line that differs.
    pub(super) fn rewritten_from(&self, file: usize) -> Option<u64> {
        let SourceFile { link, lines_before, .. } = self.files[file];
        let earlier = &self.files[link.file];
        let drops_lines = link.keeps < earlier.link.keeps.saturating_add(earlier.stored_lines);
        (link.role == FileRole::Replaces && drops_lines)
            .then(|| link.keeps.saturating_sub(lines_before) + 1)
    }

    /// How often a file was [rewritten](crate::Rewrite).
    pub fn rewrites(&self) -> usize {
        (0..self.files.len()).filter_map(|file| self.rewritten_from(file)).count()
    }

    /// The start of the file after `file`, if there is one. The records of `file` end there.
    pub fn end(&self, file: usize) -> Option<Offset> {
        self.files.get(file + 1).map(|next| next.start)
    }

    /// The records of a file's conversation, in order: its source lines, and all that lies between them.
    pub fn conversation<'a>(
        &self,
        records: &'a dyn Records,
        mut file: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        // Each run is the records of one file, and how many of its lines belong to the conversation.
        let (mut runs, mut lines_left) = (Vec::new(), u64::MAX);
        while lines_left > 0 {
            let SourceFile { link, start, .. } = self.files[file];
            if lines_left > link.keeps {
                runs.push((start..self.end(file).unwrap_or(Offset::MAX), lines_left - link.keeps));
            }
            (file, lines_left) = (link.file, lines_left.min(link.keeps));
        }
        runs.into_iter().rev().flat_map(|(offsets, lines)| {
            let mut met = 0;
            records.between(offsets).take_while(move |record| {
                met += u64::from(record.as_ref().is_ok_and(is_imported_line));
                met <= lines
            })
        })
    }

    /// The source lines of a file's conversation, including those that lie in earlier files.
    pub fn conversation_lines<'a>(
        &self,
        records: &'a dyn Records,
        file: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let is_line = |record: &Result<Record>| record.as_ref().map_or(true, is_imported_line);
        self.conversation(records, file).filter(is_line)
    }

    /// The source lines of the file itself.
    pub fn lines<'a>(
        &self,
        records: &'a dyn Records,
        file: usize,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let before = self.files[file].lines_before;
        let lines = self.conversation_lines(records, file).zip(0..);
        lines.filter(move |(line, index)| *index >= before || line.is_err()).map(|(line, _)| line)
    }
}
