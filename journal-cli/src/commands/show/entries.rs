//! A conversation as `show` goes through it: turns, rewinds and injected text, by offset.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use journal_checkpoint::LivePath;
use journal_checkpoint::folds::{Conversation, ItemType, Transcript, Turn, TurnStatus};
use journal_core::{Fold, JsonBuf, Offset, Record, Target, Tokens, UsageLedger, UsageReport};
use journal_fs::View;

use crate::failure::Result;

pub enum Entry {
    Turn {
        turn: Box<Turn>,
        is_undone: bool,
        tokens: Tokens,
        injected: Vec<Injected>,
    },
    /// Text that came outside any turn.
    Injected(Injected),
    /// With no `to`, it undoes the turn before it.
    Rewind {
        offset: Offset,
        to: Option<Offset>,
    },
}

/// Text that the model was sent and nobody typed, from a meta event of type `injected`.
pub struct Injected {
    pub offset: Offset,
    pub payload: JsonBuf,
}

impl Injected {
    fn of(record: &Record) -> Option<Self> {
        let is_it = record.event_type()? == "injected" && record.family()? == "meta";
        let payload =
            record.payload().filter(|payload| is_it && payload.get("origin").is_some())?;
        Some(Self { offset: record.offset(), payload: payload.into() })
    }
}

impl Entry {
    /// Whether it has a number of its own.
    fn is_live_turn(&self) -> bool {
        matches!(self, Self::Turn { turn, is_undone: false, .. } if !is_only_compaction(turn))
    }
}

/// Whether `turn` is no more than the holder of a compaction that came between two turns.
pub fn is_only_compaction(turn: &Turn) -> bool {
    turn.status == TurnStatus::Implicit
        && !turn.items.is_empty()
        && turn.items.iter().all(|item| item.item_type == ItemType::Compaction)
}

pub struct Entries<'a> {
    pub view: &'a View,
    pub branch: &'a str,
    /// `None` if the session has no rewind.
    pub path: Option<&'a LivePath>,
}

impl Entries<'_> {
    /// Shows `visit` each entry until it breaks, and returns how many live turns were reached. With each
    /// goes a number: that of a live turn, counting from 1, or else that of the next one.
    pub fn visit(
        &self,
        mut visit: impl FnMut(u64, &Entry) -> Result<ControlFlow<()>>,
    ) -> Result<u64> {
        let (mut live, mut undone) = (Track::new(false), Track::new(true));
        let (mut finished, mut turns) = (BTreeMap::new(), 0);
        let mut records = self.view.records(..);
        loop {
            let record = records.next().transpose()?;
            match &record {
                Some(record) if record.branch() != self.branch => continue,
                Some(record) => match record.rewind() {
                    Some(target) => {
                        undone.end(&mut finished);
                        let to = if let Target::After(to) = target { Some(to) } else { None };
                        finished
                            .insert(record.offset(), Entry::Rewind { offset: record.offset(), to });
                    }
                    None if self.is_live(record) => live.take_in(record, &mut finished),
                    None => undone.take_in(record, &mut finished),
                },
                None => {
                    live.end(&mut finished);
                    undone.end(&mut finished);
                }
            }
            // What began after a turn that may still change waits for it.
            let waiting = live.first_unfinished().min(undone.first_unfinished());
            while let Some(next) = finished.first_entry().filter(|next| *next.key() < waiting) {
                let (number, entry) = (turns + 1, next.remove());
                turns += u64::from(entry.is_live_turn());
                if visit(number, &entry)?.is_break() {
                    return Ok(turns);
                }
            }
            if record.is_none() {
                return Ok(turns);
            }
        }
    }

    fn is_live(&self, record: &Record) -> bool {
        self.path.is_none_or(|path| path.is_live(record))
    }
}

/// Folds either the live records or the undone ones into turns.
struct Track {
    is_undone: bool,
    conversation: Conversation,
    ledger: UsageLedger,
    /// By the text of a `turn_id`, for the turns that are not finished.
    tokens: HashMap<String, Tokens>,
    /// By the offset of the open turn that it came in.
    injected: HashMap<Offset, Vec<Injected>>,
}

impl Track {
    fn new(is_undone: bool) -> Self {
        let (conversation, ledger) = (Transcript.init(), UsageLedger::default());
        Self { is_undone, conversation, ledger, tokens: HashMap::new(), injected: HashMap::new() }
    }

    fn take_in(&mut self, record: &Record, finished: &mut BTreeMap<Offset, Entry>) {
        if let Some(report) = UsageReport::of(record) {
            let turn_id = report.turn_id.map(|id| id.text()).unwrap_or_default();
            *self.tokens.entry(turn_id.to_owned()).or_default() += self.ledger.new_tokens(&report);
        }
        if let Some(injected) = Injected::of(record) {
            match self.conversation.turns().last().filter(|turn| turn.status == TurnStatus::Open) {
                Some(turn) => self.injected.entry(turn.offset).or_default().push(injected),
                None => drop(finished.insert(record.offset(), Entry::Injected(injected))),
            }
        } else if Transcript.accepts(record) {
            Transcript.apply(&mut self.conversation, record);
            for turn in self.conversation.take_settled() {
                self.finish(turn, finished);
            }
        }
    }

    /// Finishes every turn as it stands.
    fn end(&mut self, finished: &mut BTreeMap<Offset, Entry>) {
        for turn in std::mem::take(&mut self.conversation).turns() {
            self.finish(turn.clone(), finished);
        }
    }

    fn finish(&mut self, turn: Turn, finished: &mut BTreeMap<Offset, Entry>) {
        let turn_id = turn.turn_id.as_ref().map(JsonBuf::text).unwrap_or_default();
        let tokens = self.tokens.remove(turn_id).unwrap_or_default();
        let (offset, is_undone) = (turn.offset, self.is_undone);
        let injected = self.injected.remove(&offset).unwrap_or_default();
        finished.insert(offset, Entry::Turn { turn: Box::new(turn), is_undone, tokens, injected });
    }

    /// Where the oldest turn that may still change began; past any record if there is none.
    fn first_unfinished(&self) -> Offset {
        self.conversation.turns().first().map_or(Offset::MAX.next(), |turn| turn.offset)
    }
}
