//! Turning records back into events, for a journal with another chain and other offsets.

use std::collections::{BTreeMap, HashMap};

use journal_core::{Body, Json, JsonBuf, Line, Offset, Target};

const STAMPS: [&str; 4] = ["id", "hash", "prev_hash", "batch_size"];

/// The payload fields in which an agent event names an earlier record.
const REFERENCES: [&str; 2] = ["request_ref", "call_ref"];

/// Where some records have gone, as runs that stayed together. The key is the first one's old offset,
/// and the value is its new offset and the run's length.
#[derive(Debug, Default)]
struct Moves(BTreeMap<Offset, (Offset, u64)>);

impl Moves {
    fn insert(&mut self, old: Offset, new: Offset) {
        match self.0.range_mut(..old).next_back() {
            Some((first, (moved, len))) if (first.plus(*len), moved.plus(*len)) == (old, new) => {
                *len += 1
            }
            _ => drop(self.0.insert(old, (new, 1))),
        }
    }

    /// Where the record at `old` is, if it is among these.
    fn exactly(&self, old: Offset) -> Option<Offset> {
        let (first, (moved, len)) = self.0.range(..=old).next_back()?;
        Some(old.get() - first.get()).filter(|index| index < len).map(|index| moved.plus(index))
    }

    fn at_or_before(&self, old: Offset) -> Offset {
        match self.0.range(..=old).next_back() {
            Some((first, (moved, len))) => moved.plus((old.get() - first.get()).min(len - 1)),
            None => Offset::ZERO,
        }
    }

    fn at_or_after(&self, old: Offset) -> Option<Offset> {
        self.exactly(old).or_else(|| self.0.range(old..).next().map(|(_, (moved, _))| *moved))
    }
}

/// Turns records back into events, for a copy with another chain and perhaps other offsets. Ask it for
/// each record's [`event`](Self::event) in order, and tell it where that was [`copied`](Self::copied) to.
///
/// A field that holds an offset follows its record. If that record is not in the copy:
///
/// | Field | Becomes |
/// |---|---|
/// | `request_ref`, `call_ref` | Null. Left alone, it could make a decision answer some other request |
/// | A rewind's `to` | The last record of its branch before it, or 0 |
/// | A pointer's `through` and `tip_offset`, and a reply's `seen_through` | The last record before it, or 0 |
/// | A compaction's `keep_from` | The first record after it |
#[derive(Debug, Default)]
pub struct Restamper {
    /// Whether every record keeps its offset, so that none needs to be noted.
    is_in_place: bool,
    /// A `request_ref` or `call_ref` below this offset is left as it is.
    start: Offset,
    all: Moves,
    by_branch: HashMap<String, Moves>,
    /// The copy's last offset so far.
    last: Offset,
}

impl Restamper {
    /// For a copy in which every record keeps its offset.
    pub fn in_place() -> Self {
        Self { is_in_place: true, ..Self::default() }
    }

    /// For a copy that was asked to begin at `start`. What comes before that is not lost, so no
    /// reference to it becomes null.
    pub(super) fn starting_at(start: Offset) -> Self {
        Self { start, ..Self::default() }
    }

    /// Notes that `record` is at `new` in the copy.
    pub fn copied(&mut self, record: &Line<impl AsRef<str>>, new: Offset) {
        if self.is_in_place {
            return;
        }
        let (old, branch) = (record.offset(), record.branch());
        self.last = new;
        self.all.insert(old, new);
        match self.by_branch.get_mut(&*branch) {
            Some(moves) => moves.insert(old, new),
            None => self.by_branch.entry(branch.into_owned()).or_default().insert(old, new),
        }
    }

    /// The event that the next record was. A checkpoint or savepoint gives a meta event, since its
    /// snapshot would not be true of the copy.
    pub fn event(&self, record: &Line<impl AsRef<str>>) -> JsonBuf {
        if record.is_pointer() {
            return self.former_pointer(record);
        }
        without_keys(record, &STAMPS, self.moved_payload(record))
    }

    /// The next record's payload with its offsets as they are in the copy, if that changes any.
    pub(super) fn moved_payload(&self, record: &Line<impl AsRef<str>>) -> Option<JsonBuf> {
        let payload = record.payload().filter(|it| it.is_object() && !self.is_in_place)?;
        let body = record.body();
        let moved = |field: &str, value: Json<'_>| {
            let old = Offset::new(value.as_u64()?);
            let new = match (&body, field) {
                (Body::Other | Body::Usage { .. }, _) => return None,
                (Body::Rewind { target: Target::After(_) }, "to") => Some(self.target(record, old)),
                (Body::Compaction { .. }, "keep_from") => Some(self.first_kept(record, old)),
                (_, "seen_through") if old >= self.start => Some(self.all.at_or_before(old)),
                _ if REFERENCES.contains(&field) && old >= self.start => self.all.exactly(old),
                _ => return None,
            };
            (new != Some(old)).then(|| JsonBuf::from(new))
        };
        if body == Body::Other || payload.members().all(|(key, it)| moved(&key, it).is_none()) {
            return None;
        }
        Some(JsonBuf::object(payload.members().map(|(field, value)| {
            let value = moved(&field, value).unwrap_or_else(|| value.into());
            (field, value)
        })))
    }

    /// For an offset that is not before `record`: the one that is as far beyond it in the copy.
    fn ahead(&self, record: &Line<impl AsRef<str>>, old: Offset) -> Option<Offset> {
        Some(self.last.next().plus(old.get().checked_sub(record.offset().get())?))
    }

    /// Where `rewind` goes to in the copy. A target that was not valid does not become so.
    fn target(&self, rewind: &Line<impl AsRef<str>>, to: Offset) -> Offset {
        let on_branch = self.by_branch.get(&*rewind.branch());
        let before = || on_branch.map_or(Offset::ZERO, |moves| moves.at_or_before(to));
        self.ahead(rewind, to).or_else(|| self.all.exactly(to)).unwrap_or_else(before)
    }

    fn first_kept(&self, compaction: &Line<impl AsRef<str>>, from: Offset) -> Offset {
        let kept = self.ahead(compaction, from).or_else(|| self.all.at_or_after(from));
        kept.unwrap_or(self.last.next())
    }

    /// A pointer's snapshot and its list of what is open would not be true of the copy. So it becomes
    /// a meta record that says it was one, and that nothing starts from.
    fn former_pointer(&self, record: &Line<impl AsRef<str>>) -> JsonBuf {
        let (mut event, mut payload) = (Vec::new(), Vec::new());
        for (key, value) in record.json().members() {
            match (&*key, value.as_u64()) {
                ("ts" | "session_id" | "branch_id", _) => event.push((key, JsonBuf::from(value))),
                ("tip_offset" | "through", Some(old)) if !self.is_in_place => {
                    payload.push((key, self.all.at_or_before(old.into()).into()));
                }
                ("tip_offset" | "through" | "reason" | "fold", _) => {
                    payload.push((key, JsonBuf::from(value)));
                }
                _ => {}
            }
        }
        event.extend([
            ("family".into(), "meta".into()),
            ("type".into(), format!("former_{}", record.kind()).into()),
            ("payload".into(), JsonBuf::object(payload)),
        ]);
        JsonBuf::object(event)
    }
}

/// `record` without the top-level `keys` and, if one is given, with another payload.
pub(super) fn without_keys(
    record: &Line<impl AsRef<str>>,
    keys: &[&str],
    mut payload: Option<JsonBuf>,
) -> JsonBuf {
    let members = record.json().members().filter(|(key, _)| !keys.contains(&&**key));
    JsonBuf::object(members.map(|(key, value)| {
        let value = payload.take_if(|_| key == "payload").unwrap_or_else(|| value.into());
        (key, value)
    }))
}
