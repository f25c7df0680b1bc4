//! The `transcript` fold, with its state held as the text of its snapshot.
//!
//! A [`Conversation`] of many small items takes several times the space of its JSON, and loading or
//! saving one needs both at once. Here only what a later record can change stays typed: the open
//! turns, the last turn, and the calls that wait for a result. [`Transcript`] folds each record
//! into that small conversation, and now and then the changes are written into the text.

use std::borrow::Cow;
use std::ops::Range;

use journal_core::json::{utf8, validate};
use journal_core::{Fold, FoldId, Json, JsonBuf, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::conversation::{Item, Outcome, Turn, TurnStatus};
use super::dynamic::DynFold;
use super::splice::Splice;
use super::transcript::{Conversation, RULES, Transcript};
use crate::{Error, SnapshotFault};

type Result<T> = std::result::Result<T, SnapshotFault>;

const EMPTY: &str = r#"{"turns":[]}"#;

/// What comes before the list of turns.
const OPENING: &str = r#"{"turns":"#;

/// Changes are written into the text after this many bytes of records, or after this fraction of
/// the text's size if that is more. Writing may move most of the text, so the fraction keeps the
/// total work linear.
const MIN_BATCH_BYTES: usize = 64 << 10;
const BATCH_FRACTION: usize = 64;

pub(super) struct TranscriptJson {
    branch: String,
    /// The size of the text past which it refuses to go on.
    max_bytes: usize,
    /// A whole snapshot, as of the last write.
    text: Vec<u8>,
    /// Where the `]` that ends `turns` is.
    turns_end: usize,
    /// The turns and items that are not in the text yet, or that can still change. Of those that
    /// are in the text, the prompt and the arguments are left out here.
    live: Conversation,
    /// Where the first turns of `live` are in the text. The others are new.
    places: Vec<Place>,
    /// The bytes of the records that were folded since the last write.
    batch_bytes: usize,
}

/// Where a turn is in the text.
struct Place {
    /// From the turn's `{` to the `[` of its items.
    head: Range<usize>,
    /// The calls that may get a result, each with the outcome that the text has. They are the first
    /// items of the live turn.
    calls: Vec<(Range<usize>, Option<Outcome>)>,
    /// From the `]` of its items to the turn's `}`.
    foot: Range<usize>,
    /// The status that the text has.
    status: TurnStatus,
}

impl TranscriptJson {
    pub fn new(branch: &str, max_bytes: usize) -> Self {
        Self {
            branch: branch.to_owned(),
            max_bytes,
            text: EMPTY.into(),
            turns_end: OPENING.len() + 1,
            live: Conversation::default(),
            places: Vec::new(),
            batch_bytes: 0,
        }
    }

    /// Takes over the text of a snapshot, and finds in it what a later record can change.
    fn start_from(&mut self, snapshot: JsonBuf) -> Result<()> {
        let root = snapshot.as_json();
        let turns = list(root, "turns")?;
        let (mut live, mut places) = (Conversation::default(), Vec::new());
        if let Some(pairing) = root.get("pairing") {
            live.pairing = parse(pairing.text().as_bytes())?;
        }
        // Where a part will be once the text has been made to start with the turns.
        let range_of = |part| {
            let range = range_in(turns, part);
            range.start + OPENING.len()..range.end + OPENING.len()
        };
        let mut elements = turns.elements().peekable();
        while let Some(json) = elements.next() {
            let items = list(json, "items")?;
            let (head, foot) = head_and_foot(0..json.text().len(), range_in(json, items));
            let mut turn = parse_turn(json.text().as_bytes(), &head, &foot)?;
            let (head, foot) = head_and_foot(range_of(json), range_of(items));
            let mut place = Place { head, calls: Vec::new(), foot, status: turn.status };
            for json in items.elements() {
                let item: Item = parse(json.text().as_bytes())?;
                keep_if_awaited(&live, item, range_of(json), &mut turn, &mut place);
            }
            if elements.peek().is_none() || live.is_unfinished(&turn) {
                turn.prompt = None;
                live.turns.push(turn);
                places.push(place);
            }
        }
        drop(elements);
        let (before, turns_end) = (range_in(root, turns).start, range_of(turns).end - 1);
        let mut text = snapshot.into_text().into_bytes();
        text.splice(..before, OPENING.bytes());
        (self.text, self.turns_end, self.batch_bytes) = (text, turns_end, 0);
        (self.live, self.places) = (live.indexed(), places);
        Ok(())
    }

    /// Brings the text up to date, and drops from `live` what can no longer change.
    fn write_changes(&mut self) -> Result<()> {
        let mut splice = Splice::default();
        let mut new_turns = ListEnd::at(&self.text, self.turns_end);
        let mut old_places = std::mem::take(&mut self.places).into_iter();
        let mut turns = std::mem::take(&mut self.live.turns).into_iter().peekable();
        while let Some(mut turn) = turns.next() {
            let old = old_places.next();
            let place = self.write_turn(&mut turn, old, &mut new_turns, &mut splice)?;
            // The last turn decides where an item goes that comes outside any turn.
            if turns.peek().is_none() || self.live.is_unfinished(&turn) {
                turn.prompt = None;
                self.live.turns.push(turn);
                self.places.push(place);
            }
        }
        let closing = match self.live.pairing.is_empty() {
            true => b"]}".to_vec(),
            false => [br#"],"pairing":"#, &serialize(&self.live.pairing)?[..], b"}"].concat(),
        };
        self.turns_end = splice.replace(self.turns_end..self.text.len(), &closing).start;
        splice.apply(&mut self.text);
        self.batch_bytes = 0;
        Ok(())
    }

    /// Writes what is new in a turn that was at `old`, or all of a new turn. Afterwards `turn` has
    /// only the calls that still wait.
    fn write_turn(
        &self,
        turn: &mut Turn,
        old: Option<Place>,
        new_turns: &mut ListEnd,
        splice: &mut Splice,
    ) -> Result<Place> {
        let items = std::mem::take(&mut turn.items);
        let (old_head, old_calls, old_foot, mut new_items, has_changed) = match old {
            Some(Place { head, calls, foot, status }) => {
                if status != turn.status {
                    turn.prompt = parse_turn(&self.text, &head, &foot)?.prompt;
                }
                let new_items = ListEnd::at(&self.text, foot.start);
                (head, calls, foot, new_items, status != turn.status)
            }
            None => {
                let slot = new_turns.add(splice);
                let new_items = ListEnd { at: slot.start, is_empty: true };
                (slot.clone(), Vec::new(), slot, new_items, true)
            }
        };
        let (head, foot) = serialize_turn(turn)?;

        let head =
            if has_changed { splice.replace(old_head, &head) } else { splice.keep(old_head) };
        let mut place = Place { head, calls: Vec::new(), foot: 0..0, status: turn.status };
        let mut old_calls = old_calls.into_iter();
        for mut item in items {
            let range = match old_calls.next() {
                Some((old, outcome)) if outcome == item.outcome && item.result_offset.is_none() => {
                    splice.keep(old)
                }
                Some((old, _)) => {
                    item.arguments = parse::<Item>(&self.text[old.clone()])?.arguments;
                    splice.replace(old, &serialize(&item)?)
                }
                None => {
                    let slot = new_items.add(splice);
                    splice.replace(slot, &serialize(&item)?)
                }
            };
            keep_if_awaited(&self.live, item, range, turn, &mut place);
        }
        place.foot = splice.replace(old_foot, &foot);
        Ok(place)
    }
}

impl DynFold for TranscriptJson {
    fn id(&self) -> FoldId {
        Transcript.id()
    }

    fn branch(&self) -> &str {
        &self.branch
    }

    fn sees_undone(&self) -> bool {
        Transcript.sees_undone()
    }

    fn reset(&mut self) {
        *self = Self::new(&self.branch, self.max_bytes);
    }

    fn load(&mut self, snapshot: JsonBuf) -> Result<()> {
        self.start_from(snapshot)
    }

    fn offer(&mut self, record: &Record) -> crate::Result<()> {
        if !Transcript.accepts(record) {
            return Ok(());
        }
        Transcript.apply(&mut self.live, record);
        self.batch_bytes += record.line().len();
        // Each write also spells out all that is open, which follows the turns.
        let cost = self.text.len() / BATCH_FRACTION + (self.text.len() - self.turns_end);
        if self.batch_bytes > MIN_BATCH_BYTES.max(cost) {
            self.write_changes().map_err(Error::UnrestorableSnapshot)?;
        }
        match self.text.len() > self.max_bytes {
            true => Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge)),
            false => Ok(()),
        }
    }

    fn snapshot(&mut self) -> Result<Cow<'_, [u8]>> {
        self.write_changes()?;
        Ok(Cow::Borrowed(&self.text))
    }

    fn take_state_json(&mut self) -> Result<Vec<u8>> {
        self.write_changes()?;
        let text = std::mem::take(&mut self.text);
        self.reset();
        Ok(text)
    }
}

/// The end of a JSON list in the text, where elements are added.
struct ListEnd {
    at: usize,
    is_empty: bool,
}

impl ListEnd {
    /// The list whose `]` is at `at`.
    fn at(text: &[u8], at: usize) -> Self {
        Self { at, is_empty: text[..at].trim_ascii_end().ends_with(b"[") }
    }

    /// Writes a comma if one is needed, and returns the empty range for the next element to replace.
    fn add(&mut self, splice: &mut Splice) -> Range<usize> {
        if !std::mem::take(&mut self.is_empty) {
            splice.replace(self.at..self.at, b",");
        }
        self.at..self.at
    }
}

fn keep_if_awaited(
    live: &Conversation,
    item: Item,
    range: Range<usize>,
    turn: &mut Turn,
    place: &mut Place,
) {
    if live.awaits_result(&item) {
        place.calls.push((range, item.outcome));
        turn.items.push(Item { arguments: None, ..item });
    }
}

fn list<'a>(object: Json<'a>, key: &str) -> Result<Json<'a>> {
    let list = object.get(key).filter(|value| value.is_array());
    list.ok_or_else(|| SnapshotFault::WrongType(format!("expected a list as `{key}`")))
}

/// Where `part` lies in `whole`, of which it is a slice.
fn range_in(whole: Json<'_>, part: Json<'_>) -> Range<usize> {
    let start = part.text().as_ptr().addr() - whole.text().as_ptr().addr();
    start..start + part.text().len()
}

fn head_and_foot(turn: Range<usize>, items: Range<usize>) -> (Range<usize>, Range<usize>) {
    (turn.start..items.start + 1, items.end - 1..turn.end)
}

/// A turn from the text, without its items.
fn parse_turn(text: &[u8], head: &Range<usize>, foot: &Range<usize>) -> Result<Turn> {
    parse(&[&text[head.clone()], &text[foot.clone()]].concat())
}

/// The head and the foot of a turn that has no items.
fn serialize_turn(turn: &Turn) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut head = serialize(turn)?;
    let json = validate(utf8(&head)?, RULES.max_depth)?;
    let foot = head.split_off(range_in(json, list(json, "items")?).start + 1);
    Ok((head, foot))
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(SnapshotFault::wrong_type)
}

fn serialize(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).or(Err(SnapshotFault::Unserializable))
}
