//! Reading the end of a journal once, for callers who need it both backward and forward.

use std::borrow::Cow;
use std::collections::HashMap;

use journal_core::{Checkpoint, Offset, Record};
use journal_fs::{Backward, Result, View};

use super::path::{Cursor, LivePath};

/// How much memory the records that are kept may take, give or take one record.
const KEPT_BYTES: usize = 4 << 20;

/// A record that is further back than this is found by searching the segments.
const NEARBY_RECORDS: u64 = 16;

/// Undone records are skipped only if there are this many. As many again are read after the rewind's
/// target, since a pointer that follows it closely is likely to be live.
const FEW_RECORDS: u64 = 8;

/// The offset from which on the records before a pointer are all of its branch, with no permanent one
/// among them. If a rewind has undone those, they matter to no fold of live records.
pub(crate) fn run_from(pointer: &Record) -> Offset {
    let stated = pointer.json().get("run_from").and_then(|it| it.as_u64()).map(Offset::new);
    stated.unwrap_or(Offset::MAX).min(pointer.offset())
}

/// The checkpoints and savepoints whose state no rewind has undone, on all branches and newest first. It
/// reads `view` backward only as far as the caller goes, and leaves out a pointer that is malformed.
pub fn live_pointers(view: &View) -> impl Iterator<Item = Result<Record>> + use<> {
    let (mut tail, mut newer) = (Tail::new(view.clone()), 0);
    let mut next = move || {
        while let Some(record) = tail.pointer(newer, Offset::FIRST)? {
            newer += 1;
            if let Ok(pointer) = Checkpoint::parse(&record)
                && tail.state_is_live(&pointer.branch, pointer.reaches())?
            {
                return Ok(Some(record));
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next().transpose())
}

/// The end of a journal. It reads backward on demand and keeps the newest records, so that going
/// forward over them afterwards reads nothing. Older records are streamed from the disk again.
#[derive(Debug)]
pub(crate) struct Tail {
    view: View,
    backward: Backward,
    /// The newest records, newest first and with none missing.
    kept: Vec<Record>,
    kept_bytes: usize,
    /// The record that was read last, if there was no room to keep it.
    unkept: Option<Record>,
    /// The oldest record that has been read, and the bytes from there on.
    read_from: Offset,
    read_bytes: u64,
    /// The checkpoints and savepoints that have been read, newest first, each with the bytes after it.
    pointers: Vec<(Record, u64)>,
    /// An offset before which no record of each branch has been read or skipped.
    branch_starts: HashMap<String, Offset>,
    /// Rewinds after this offset don't count.
    as_of: Offset,
    /// The branches on which a rewind has been read.
    rewound: HashMap<String, Rewound>,
    may_skip: bool,
    /// The undone records that were not read, newest first, each run as its first and last offset.
    skipped: Vec<(Offset, Offset)>,
    /// The record to read next, if the last one allows a skip to it.
    skip_to: Option<Offset>,
}

#[derive(Debug)]
struct Rewound {
    path: LivePath,
    /// The oldest rewind that has been read, on the path or not.
    oldest: Offset,
}

impl Tail {
    pub fn new(view: View) -> Self {
        Self::as_of(view, Offset::MAX)
    }

    /// A tail in which the records are live that were live just after the one at `offset`.
    pub fn as_of(view: View, offset: Offset) -> Self {
        Self {
            backward: view.backward(),
            kept: Vec::new(),
            kept_bytes: 0,
            unkept: None,
            read_from: view.last_offset().next(),
            read_bytes: 0,
            pointers: Vec::new(),
            branch_starts: HashMap::new(),
            as_of: offset.min(view.last_offset()),
            rewound: HashMap::new(),
            may_skip: false,
            skipped: Vec::new(),
            skip_to: None,
            view,
        }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// The last record that counts.
    pub fn end(&self) -> Offset {
        self.as_of
    }

    /// Moves the end on to that of a later view of the same journal, and keeps the new records too.
    /// Returns `false`, and changes nothing, if one of them is a rewind.
    pub fn extend_to(&mut self, later: View) -> Result<bool> {
        let new = later.len().saturating_sub(self.view.len()) as usize;
        let mut kept = later.backward().take(new).collect::<Result<Vec<_>, _>>()?;
        if kept.iter().any(|record| record.rewind().is_some()) {
            return Ok(false);
        }
        kept.append(&mut self.kept);
        (self.as_of, self.view, self.kept) = (later.last_offset(), later, kept);
        Ok(true)
    }

    /// Reads one record further back. Returns `false` at the start of the journal.
    fn step_back(&mut self) -> Result<bool> {
        if let Some(next) = self.skip_to.take() {
            self.backward = self.view.up_to(next)?.backward();
            self.skipped.push((next.next(), self.read_from.previous()));
            self.rewound.values_mut().for_each(|it| it.path.pass_over_to(next));
            if let Some((pointer, _)) = self.pointers.last() {
                self.branch_starts.insert(pointer.branch().into_owned(), next.next());
            }
            // The records that are kept must have none missing.
            (self.read_from, self.kept_bytes) = (next.next(), KEPT_BYTES);
        }
        let Some(record) = self.backward.next().transpose()? else { return Ok(false) };
        if record.offset() < self.read_from {
            self.note(&record);
        }
        if self.kept_bytes < KEPT_BYTES {
            self.kept_bytes += record.line().len() + size_of::<Record>();
            self.kept.push(record);
        } else {
            self.unkept = Some(record);
        }
        Ok(true)
    }

    /// Notes the record before [`read_from`](Self::read_from).
    fn note(&mut self, record: &Record) {
        let offset = record.offset();
        self.read_from = offset;
        let bytes_after = self.read_bytes;
        self.read_bytes += record.line().len() as u64 + 1;
        match self.branch_starts.get_mut(&*record.branch()) {
            Some(start) => *start = offset,
            None => _ = self.branch_starts.insert(record.branch().into_owned(), offset),
        }
        if record.is_pointer() {
            self.pointers.push((record.clone(), bytes_after));
            if self.may_skip
                && offset <= self.as_of
                && let Some(Rewound { path, .. }) = self.rewound.get(&*record.branch())
            {
                let next = path.wants().plus(FEW_RECORDS).max(run_from(record).previous());
                self.skip_to = Some(next).filter(|next| next.plus(FEW_RECORDS) < offset);
            }
        } else if record.rewind().is_some() && offset <= self.as_of {
            let branch = record.branch();
            let newest = || Rewound { path: LivePath::from(&branch, offset), oldest: offset };
            self.rewound.entry(branch.to_string()).or_insert_with(newest).oldest = offset;
        }
        // A walk may want any branch's record next, so each is shown to all.
        self.rewound.values_mut().for_each(|it| it.path.take(record));
    }

    /// Lets it leave long runs of undone records unread. Only [`unskipped`](Self::unskipped) shows that.
    pub fn skip_undone(&mut self) {
        self.may_skip = true;
    }

    /// Reads back until it knows every rewind after `offset`.
    pub fn find_rewinds_after(&mut self, offset: Offset) -> Result<()> {
        while offset.next() < self.read_from && self.step_back()? {}
        Ok(())
    }

    /// Whether a rewind has been read.
    pub fn has_rewinds(&self) -> bool {
        !self.rewound.is_empty()
    }

    /// The oldest record that has been read. Of those before it, it is not known which are live.
    pub fn read_from(&self) -> Offset {
        self.read_from
    }

    /// The bytes of the records that it has read backward.
    pub fn read_bytes(&self) -> u64 {
        self.read_bytes
    }

    /// The bytes that it has read after the pointer at `offset`, or all of them if it has read no such one.
    pub fn bytes_after(&self, offset: Offset) -> u64 {
        let pointer = self.pointers.iter().find(|(pointer, _)| pointer.offset() == offset);
        pointer.map_or(self.read_bytes, |(_, bytes)| *bytes)
    }

    /// Where each branch starts, if it has read back to the start of a journal that was never pruned.
    pub fn branch_starts(&self) -> Option<HashMap<String, Offset>> {
        (self.read_from == Offset::FIRST).then(|| self.branch_starts.clone())
    }

    /// The newest record that `is_wanted` picks, live or not.
    pub fn newest(&mut self, is_wanted: impl Fn(&Record) -> bool) -> Result<Option<Offset>> {
        self.read_back_to(self.as_of)?;
        if let Some(record) = self.kept.iter().find(|record| is_wanted(record)) {
            return Ok(Some(record.offset()));
        }
        let mut older = self.view.up_to(self.kept_from().previous())?.backward();
        let found = older.find(|record| record.as_ref().map_or(true, &is_wanted));
        Ok(found.transpose()?.map(|record| record.offset()))
    }

    /// Whether no rewind that has been read undoes `record`.
    pub fn is_live(&self, record: &Record) -> bool {
        !self.has_rewinds()
            || self.rewound.get(&*record.branch()).is_none_or(|it| it.path.is_live(record))
    }

    /// Whether a state of `branch` as of `offset` can be gone on from: no later rewind has undone any
    /// of it, or brought anything back that it lacks.
    pub fn state_is_live(&mut self, branch: &str, offset: Offset) -> Result<bool> {
        self.find_rewinds_after(offset)?;
        let walk = self.rewound.get(branch).and_then(|it| it.path.walk_past(branch, offset));
        let Some(walk) = walk else { return Ok(true) };
        let (mut cursor, mut furthest) = (Cursor::new(self.view.clone()), None);
        let is_live = walk.extends(offset, |next| {
            // This is the usual case, and going on backward costs far less than a search.
            if next.next() == self.read_from {
                self.find_rewinds_after(next.previous())?;
            }
            if next >= self.kept_from() {
                return self.get(next);
            }
            if let Some(record) = self.unkept.as_ref().filter(|it| it.offset() == next) {
                return Ok(Some(record.clone()));
            }
            furthest = Some(next);
            cursor.get(next)
        })?;
        // The caller goes on to older pointers, which will lead to the records near that one too.
        if let (false, Some(offset)) = (is_live, furthest) {
            self.read_back_to(offset)?;
        }
        Ok(is_live)
    }

    /// Like [`state_is_live`](Self::state_is_live), for all branches at once.
    pub fn all_states_are_live(&mut self, offset: Offset) -> Result<bool> {
        self.find_rewinds_after(offset)?;
        for branch in Vec::from_iter(self.rewound.keys().cloned()) {
            if !self.state_is_live(&branch, offset)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether `branch` has a rewind at or before `offset`. It reads the whole journal.
    pub fn is_rewound_by(&mut self, branch: &str, offset: Offset) -> Result<bool> {
        self.find_rewinds_after(Offset::ZERO)?;
        Ok(self.rewound.get(branch).is_some_and(|it| it.oldest <= offset))
    }

    /// Fails if the path of `branch` has a rewind after `offset` whose target is not valid.
    pub fn require_valid_rewinds(&self, branch: &str, offset: Offset) -> crate::Result<()> {
        self.rewound
            .get(branch)
            .map_or(Ok(()), |it| it.path.require_valid_after(offset, &self.view))
    }

    /// The checkpoint or savepoint that has `newer` others after it. It looks no further back than
    /// `not_before`.
    pub fn pointer(&mut self, newer: usize, not_before: Offset) -> Result<Option<Record>> {
        while self.pointers.len() <= newer && not_before < self.read_from && self.step_back()? {}
        Ok(self.pointers.get(newer).map(|(pointer, _)| pointer.clone()))
    }

    /// The offset from which on all records are kept.
    fn kept_from(&self) -> Offset {
        self.kept.last().map_or(self.view.last_offset().next(), Record::offset)
    }

    /// Reads back to the record at `offset`, or as far as records can be kept. For a few new
    /// records, that costs much less than searching the segments for the first of them.
    pub fn read_back_to(&mut self, offset: Offset) -> Result<()> {
        while offset < self.kept_from() && self.kept_bytes < KEPT_BYTES && self.step_back()? {}
        Ok(())
    }

    /// The record at `offset`, if there is one.
    pub fn get(&mut self, offset: Offset) -> Result<Option<Record>> {
        if self.kept_from() <= offset.plus(NEARBY_RECORDS) {
            self.read_back_to(offset)?;
        }
        Ok(self.records(offset, offset).next().transpose()?.map(Cow::into_owned))
    }

    /// Streams the records from `first` to `last`, reading only those that are not kept.
    pub fn records(
        &self,
        first: Offset,
        last: Offset,
    ) -> impl Iterator<Item = Result<Cow<'_, Record>>> {
        let older = self.view.records(first..=last.min(self.kept_from().previous()));
        let in_range = self.kept.partition_point(|record| record.offset() > last)
            ..self.kept.partition_point(|record| record.offset() >= first);
        let kept = self.kept.get(in_range).unwrap_or_default().iter().rev();
        let older = older.map(|record| Ok(Cow::Owned(record?)));
        older.chain(kept.map(|record| Ok(Cow::Borrowed(record))))
    }

    /// Streams the records from `first` to the [end](Self::end), but for those that it has skipped.
    pub fn unskipped(&self, first: Offset) -> impl Iterator<Item = Result<Cow<'_, Record>>> {
        let gaps = self.skipped.iter().rev();
        let firsts =
            [first].into_iter().chain(gaps.clone().map(move |(_, last)| first.max(last.next())));
        let lasts = gaps.map(|(first, _)| first.previous()).chain([self.as_of]);
        firsts.zip(lasts).flat_map(|(first, last)| self.records(first, last))
    }

    /// Shows `visit` each record after `offset`, oldest first, live or not.
    pub fn visit_after(&mut self, offset: Offset, mut visit: impl FnMut(&Record)) -> Result<()> {
        self.read_back_to(offset.next())?;
        self.records(offset.next(), Offset::MAX).try_for_each(|record| record.map(|it| visit(&it)))
    }
}
