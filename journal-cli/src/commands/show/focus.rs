//! `show --at`: finding the turn that a record belongs to.

use std::ops::ControlFlow::{self, Break, Continue};

use journal_core::{ErrorKind, Json, Offset, Record};
use journal_fs::Reader;
use journal_search::text::{Source, Step, Text, TextKind, visit};

use super::parts::{Item, Kind, Part};
use super::source::{Conversation, Session};
use crate::failure::{Failure, Result};
use crate::text::uncoloured;

/// A larger blob is only named.
const MAX_BLOB_BYTES: u64 = 16 << 20;

/// The part of a conversation in which a record lies.
pub struct Focus {
    /// How many parts come before it, unless the record comes before them all.
    pub index: Option<usize>,
    /// It shows the record, even if that is no part of the conversation.
    pub part: Part,
}

pub fn record_at(session: &Session, offset: Offset) -> Result<Record> {
    let Session { view, reader, .. } = session;
    view.records(offset..=offset).next().transpose()?.ok_or_else(|| {
        let (id, first, last) = (reader.id(), view.first_offset(), view.last_offset());
        let has = if view.is_empty() { "none".to_owned() } else { format!("{first} to {last}") };
        let message = format!("session {id} has no record at offset {offset}; it has {has}");
        Failure::new(ErrorKind::Invalid, "invalid_offset", message)
    })
}

impl Focus {
    /// The part that shows `record`, or else the last turn that began before it.
    pub fn find(conversation: &Conversation<'_>, record: &Record, reader: &Reader) -> Result<Self> {
        let (offset, mut found, mut seen) = (record.offset(), None::<(usize, Part)>, 0);
        conversation.visit(|number, stored| {
            let (index, part) = (seen, stored.to_part(number));
            seen += 1;
            let holds_it = part.holds(offset);
            let is_nearer = matches!(part, Part::Turn(_))
                && part.offset() <= offset
                && found.as_ref().is_none_or(|(_, nearest)| nearest.offset() < part.offset());
            if holds_it || is_nearer {
                found = Some((index, part));
            }
            Ok(if holds_it { Break(()) } else { Continue(()) })
        })?;
        let Some((index, mut part)) = found else {
            return Ok(Self { index: None, part: Part::Item(as_item(record, reader)) });
        };
        if !part.holds(offset)
            && let Part::Turn(turn) = &mut part
        {
            turn.insert(as_item(record, reader));
        }
        Ok(Self { index: Some(index), part })
    }
}

/// Any record, such as a transcript's own line or a side file: each of its values, and the blobs that are text.
fn as_item(record: &Record, reader: &Reader) -> Item {
    let (mut text, offset) = (String::new(), record.offset());
    let content: Json<'_> = record.payload().unwrap_or(record.json());
    let _ = visit(content, Source::Native, &mut |value| list(value, &mut text));
    for blob in record.blobs() {
        let is_small = matches!(reader.blob_len(&blob.hash), Ok(Some(..=MAX_BLOB_BYTES)));
        match is_small.then(|| reader.read_blob_text(&blob.hash)) {
            Some(Ok(Some(content))) => text += &content,
            _ => {
                text += &format!("`journal blob get {} {}` prints its file", reader.id(), blob.hash)
            }
        }
        text.push('\n');
    }
    let heading = format!("a record of type {}", record.event_type().unwrap_or(record.kind()));
    let text = uncoloured(text.trim_end().into(), false);
    Item { text, ..Item::new(offset, Kind::Notice('·', heading), None) }
}

/// Adds a value to `text`, after its key.
fn list(value: &Text<'_>, text: &mut String) -> ControlFlow<()> {
    let decoded = value.decoded();
    if value.kind != TextKind::Key
        && value.visit_inside(&decoded, &mut |it| list(it, text)).is_none()
    {
        let keys = Vec::from_iter(value.path.iter().filter_map(Step::key));
        text.extend([&keys.join("."), ": ", &decoded, "\n"]);
    }
    Continue(())
}
