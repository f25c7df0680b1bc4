//! What the store knows of one transcript. Each entry is a line of a live import.

use std::collections::HashSet;

use journal_core::{JsonBuf, Record};
use journal_fs::{Journal, Reader};
use journal_import::{Feed, Format, stored_line};

use crate::error::{Error, Result};
use crate::host::Host;
use crate::sessions::State;
use crate::{exact, salvage};

/// The SDK's own rule for a transcript's summary, which a listing shows.
pub trait Summarizer: Host {
    /// The summary after `entries`, given the one before them. Each is an object in
    /// [exact JSON](crate::exact), and the first summary is `{}`.
    fn summarize(&self, before: &str, entries: &[String]) -> Result<String>;
}

/// What an append must know of the entries before it.
pub(super) struct Mirror<S> {
    feed: Feed,
    uuids: HashSet<String>,
    pub summary: JsonBuf,
    host: std::marker::PhantomData<fn(&S)>,
}

impl<S> Default for Mirror<S> {
    fn default() -> Self {
        let (feed, summary) = (Feed::new(Format::Claude), JsonBuf::object::<&str, bool>([]));
        Self { feed, uuids: HashSet::new(), summary, host: std::marker::PhantomData }
    }
}

impl<S: Summarizer> State for Mirror<S> {
    type Host = S;

    fn apply(&mut self, records: Vec<Record>, reader: &Reader, host: &S) -> Result<()> {
        salvage::refuse_losses(&records)?;
        let entries = entries_in(reader, &records)?;
        if !entries.is_empty() {
            self.uuids.extend(entries.iter().filter_map(|entry| uuid_of(&exact::parse(entry)?)));
            let summary = exact::parse(&host.summarize(self.summary.text(), &entries)?);
            self.summary = summary.ok_or(Error::InvalidValue("a summary must be JSON"))?;
        }
        Ok(())
    }

    /// The feed has read the entries, and can't go back.
    fn drop_staged(&mut self) -> bool {
        false
    }
}

impl<S> Mirror<S> {
    /// Appends the entries whose `uuid` is new or absent. They are durable on return.
    pub fn append(&mut self, journal: &Journal, entries: &[JsonBuf]) -> Result<()> {
        let is_new = |entry: &&JsonBuf| uuid_of(entry).is_none_or(|uuid| self.uuids.insert(uuid));
        Ok(self.feed.append(journal, entries.iter().filter(is_new).map(JsonBuf::text))?)
    }
}

/// An entry's `uuid`, in one spelling.
fn uuid_of(entry: &JsonBuf) -> Option<String> {
    let uuid = entry
        .as_json()
        .get("uuid")
        .filter(|uuid| uuid.as_str().is_some_and(|it| !it.is_empty()))?;
    Some(
        exact::unicode_text(uuid)
            .map_or_else(|| uuid.into(), |text| JsonBuf::from(&*text))
            .into_text(),
    )
}

/// A transcript's records, for one load.
#[derive(Default)]
pub(super) struct Records(pub Vec<Record>);

impl State for Records {
    type Host = ();

    fn apply(&mut self, records: Vec<Record>, _: &Reader, (): &()) -> Result<()> {
        salvage::refuse_losses(&records)?;
        self.0.extend(records);
        Ok(())
    }
}

/// The entries that `records` keep. A picture that was erased is empty, and one that was lost is an error.
pub(super) fn entries_in(reader: &Reader, records: &[Record]) -> Result<Vec<String>> {
    let lines =
        records.iter().filter_map(|record| stored_line(reader, record, &mut ()).transpose());
    let not_text = |_| Error::damaged(reader.id(), "has an entry that is not text");
    let entry = |line| match line {
        Ok(line) => String::from_utf8(line).map_err(not_text),
        Err(journal_import::Error::Blob(error)) => Err(Error::of_needed_blob(error)),
        Err(error) => Err(error.into()),
    };
    lines.map(entry).collect()
}
