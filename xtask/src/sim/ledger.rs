//! What one session must hold, by what its writer was told. It knows nothing of files.

use anyhow::{Result, bail, ensure};
use journal_core::{Fold, LoadError, Record};
use serde_json::{Value, json};

/// What tells a record from every other.
pub fn label(record: &Record) -> String {
    match record.json().get("text") {
        Some(text) => text.to_text().into_owned(),
        None => record.event_type().unwrap_or(record.kind()).into_owned(),
    }
}

/// The label of a checkpoint record.
pub const CHECKPOINT: &str = "checkpoint";
/// The label of a savepoint record.
pub const SAVEPOINT: &str = "savepoint";

#[derive(Clone, Debug)]
pub struct ExpectedRecord {
    pub label: String,
    /// Whether the journal may end here, as it may not inside a batch.
    pub ends_unit: bool,
    pub has_snapshot: bool,
    pub blob: Option<BlobChange>,
    /// Whether a later call was free to undo what it says of a file: a `gc` to delete its snapshot,
    /// an erasure to delete its blob, or a put to bring that back.
    pub collectable: bool,
}

/// What a record says of the blob with this number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlobChange {
    Put(u8),
    Erase(u8),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// No call has vouched for the session, or one that removes it did not return.
    #[default]
    Doubtful,
    Sure,
    Removed,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// All that was submitted and not turned down, in order.
    pub entries: Vec<ExpectedRecord>,
    /// How many of them must outlive their process.
    pub written: usize,
    /// How many of them must outlive a power cut.
    pub durable: usize,
    pub presence: Presence,
    /// The bytes that recovery has cut, which must be in `torn/`.
    pub cut_off: Vec<Vec<u8>>,
    /// The version of the session that this one replaces.
    pub replaces: Option<Box<Replaced>>,
}

#[derive(Clone, Debug)]
pub struct Replaced {
    pub ledger: Ledger,
    /// Whether it may be what the disk holds, since no call has vouched for its replacement.
    pub may_remain: bool,
    /// Whether the replacing call returned, so that no file may hold its last record.
    pub is_deleted: bool,
}

impl Ledger {
    /// This version of the session and those that it replaces, newest first.
    pub fn versions(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| Some(&it.replaces.as_ref()?.ledger))
    }

    /// Notes that the session, in this version, has a durable name.
    pub fn confirm(&mut self) {
        self.presence = Presence::Sure;
        if let Some(old) = &mut self.replaces {
            old.may_remain = false;
        }
    }

    /// Notes one record, or one batch, before the call that writes it.
    pub fn submit(&mut self, unit: &[String]) {
        self.entries.extend(unit.iter().enumerate().map(|(index, label)| ExpectedRecord {
            label: label.clone(),
            ends_unit: index + 1 == unit.len(),
            has_snapshot: false,
            blob: None,
            collectable: false,
        }));
    }

    /// Notes a put or an erasure, before the call.
    pub fn change_blob(&mut self, change: BlobChange) {
        let (label, opposite) = match change {
            BlobChange::Put(number) => ("blob_stored", BlobChange::Erase(number)),
            BlobChange::Erase(number) => ("blob_erased", BlobChange::Put(number)),
        };
        for entry in self.entries.iter_mut().filter(|entry| entry.blob == Some(opposite)) {
            entry.collectable = true;
        }
        self.submit(&[label.to_owned()]);
        let last = self.entries.len() - 1;
        self.entries[last].blob = Some(change);
    }

    /// The newest entry that puts or erases the blob with this number.
    pub fn last_change(&self, number: u8) -> Option<&ExpectedRecord> {
        let changes = [BlobChange::Put(number), BlobChange::Erase(number)];
        self.entries.iter().rfind(|entry| entry.blob.is_some_and(|it| changes.contains(&it)))
    }

    pub fn acknowledge(&mut self, count: usize, synced: bool) {
        self.written = self.written.max(count);
        self.durable = self.durable.max(if synced { count } else { 0 });
    }

    /// Checks that `records` are a prefix of the entries, of at least `floor`, in whole batches.
    pub fn admits(&self, records: &[Record], floor: usize) -> Result<()> {
        for (index, record) in records.iter().enumerate() {
            let (offset, found) = (index as u64 + 1, label(record));
            let Some(entry) = self.entries.get(index) else {
                bail!("record {offset} was never submitted, was turned down or was taken back")
            };
            ensure!(
                record.offset() == offset && found == entry.label,
                "record {offset} is {found:.80}, but {:.80} was written there",
                entry.label
            );
        }
        self.admits_end(records.len(), floor)
    }

    pub fn admits_end(&self, end: usize, floor: usize) -> Result<()> {
        ensure!(end >= floor, "the journal ends at {end}, but {floor} was acknowledged");
        let is_boundary = end == 0 || self.entries.get(end - 1).is_some_and(|it| it.ends_unit);
        ensure!(is_boundary, "the journal ends at {end}, which is not the end of an append");
        Ok(())
    }

    /// Notes a `gc` that keeps the snapshots of the newest `keep` pointers of each kind.
    pub fn collect(&mut self, keep: usize) {
        for kind in [CHECKPOINT, SAVEPOINT] {
            let newest_first = self.entries.iter_mut().rev();
            let pointers = newest_first.filter(|entry| entry.has_snapshot && entry.label == kind);
            pointers.skip(keep).for_each(|entry| entry.collectable = true);
        }
    }
}

/// A fold whose state shows a record that was missed, repeated or changed.
#[derive(Clone, Copy, Debug)]
pub struct Labels;

impl Fold for Labels {
    type State = Vec<Value>;
    type Snapshot = Value;

    fn name(&self) -> &str {
        "labels"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Vec<Value> {
        Vec::new()
    }

    fn apply(&self, state: &mut Vec<Value>, record: &Record) {
        state.push(format!("{:.12}", label(record)).into());
    }

    fn save(&self, state: &Vec<Value>) -> Value {
        json!({ "labels": state })
    }

    fn load(&self, snapshot: Value) -> Result<Vec<Value>, LoadError> {
        Ok(snapshot["labels"].as_array().ok_or("there are no labels")?.clone())
    }
}
