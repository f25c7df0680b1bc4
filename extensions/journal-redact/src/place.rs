//! Where in a session a text stands, and whether a format needs it there.
//!
//! A word is kept only if a format lists it, and it stands where that format puts it. Whatever is not
//! listed is redacted like any other text.

use std::ops::Range;

use journal_core::words::{Role, SectionText};
use journal_core::{Body, Digest, Json, Offset, Record, SnapshotRef};
use journal_search::text::{Step, Text, TextKind};

use crate::aliases::is_id_key;
use crate::vocabulary::Vocabulary;

/// No format's word or notice is longer than this.
const MAX_WORD_BYTES: usize = 48;

/// A kind of JSON in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The top level of a record.
    Envelope,
    /// A record's payload, or one of the format's own objects in a record.
    Payload,
    /// `meta.json`, or one of the format's own objects in it.
    Meta,
    /// The snapshot of a fold that only repeats records, none of which had a match.
    Snapshot,
    /// A line of an imported transcript.
    Line,
    /// A line of an imported transcript that is kept as a string.
    LineText,
    /// A prompt, message, call or result. An import may have cut it out of a longer text.
    Content,
    /// A part of a record that has its format's own rules.
    Section,
    /// What a blob or a verbatim value holds, unless that is a transcript's line.
    Value,
    /// Anything else. Nothing in it is a format's.
    User,
}

/// What is known of the record that a text is in.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context {
    pub offset: Offset,
    pub is_source_line: bool,
    /// Whether the record is a checkpoint or a savepoint.
    pub is_pointer: bool,
    /// Whether the record gives a setting a value.
    pub is_setting: bool,
    /// Whether the record is the erasure of a blob.
    pub is_erasure: bool,
    /// Whether the record's `hash` and `prev_hash` have been checked to be the chain's.
    pub is_sealed: bool,
}

impl Context {
    pub fn of(record: &Record, is_sealed: bool) -> Self {
        Self {
            offset: record.offset(),
            is_source_line: record.is_source_line(),
            is_pointer: record.is_pointer(),
            is_setting: matches!(record.body(), Body::State { .. }),
            is_erasure: record.erased_blob().is_some(),
            is_sealed,
        }
    }
}

/// The top of the JSON that is being redacted: a whole document, or the inside of a verbatim value.
#[derive(Clone, Copy)]
pub(crate) struct Root {
    pub place: Place,
    /// How many steps of each text's path lead to this top.
    pub depth: usize,
}

/// Where one text stands.
#[derive(Clone, Copy)]
pub(crate) struct Site<'t> {
    /// The place of the text itself.
    pub place: Place,
    /// The nearest key above the text, or the text itself if it is a key. It is empty if there is none.
    pub key: &'t str,
    /// The place of the object that has that key.
    pub key_place: Place,
    /// Whether the text is an id, or a name that must stay as plain as one.
    pub is_id: bool,
}

/// The formats' rules, as they apply in one record.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'r> {
    pub words: &'r Vocabulary<'r>,
    pub context: Context,
}

impl Rules<'_> {
    /// Follows the path of `text` down from `root`.
    pub fn site<'t>(self, text: &Text<'t>, root: Root) -> Site<'t> {
        let (mut place, mut key, mut key_place) = (root.place, "", Place::User);
        for (index, step) in text.path.iter().enumerate().skip(root.depth) {
            let Some(name) = step.key() else { continue };
            let holds_object = match text.path.get(index + 1) {
                Some(next) => next.key().is_some(),
                None => text.kind == TextKind::Verbatim,
            };
            (key, key_place) = (name, place);
            place = self.place_under(place, name, holds_object);
        }
        if text.kind == TextKind::Key {
            let has_text_in_keys = matches!(key_place, Place::Content | Place::Value);
            let place = if has_text_in_keys { key_place } else { Place::User };
            return Site { place, key, key_place, is_id: false };
        }
        let is_name = key == "name" || (self.context.is_setting && key == "key");
        let is_id = is_id_key(key)
            || self.words.has(Role::IdKey, key)
            || (key_place == Place::Payload && is_name);
        Site { place, key, key_place, is_id }
    }

    /// The place of the value under `key`, in an object that stands at `place`.
    fn place_under(self, place: Place, key: &str, holds_object: bool) -> Place {
        let is = |role| self.words.has(role, key);
        match place {
            Place::Envelope if key == "payload" || key == "provenance" => Place::Payload,
            Place::Envelope if key == "open" && self.context.is_pointer => Place::Payload,
            Place::Envelope if is(Role::SectionKey) => Place::Section,
            Place::Payload if self.context.is_source_line && is(Role::LineHolderKey) => {
                if holds_object {
                    Place::Line
                } else {
                    Place::LineText
                }
            }
            Place::Payload if is(Role::CutPayloadKey) => Place::Content,
            Place::Payload if is(Role::PayloadObjectKey) => place,
            Place::Meta if is(Role::MetaObjectKey) => place,
            Place::Line if holds_object && is(Role::LineArgumentsKey) => Place::User,
            Place::Line | Place::Snapshot | Place::Content | Place::Section | Place::Value => place,
            Place::Envelope | Place::Payload | Place::Meta | Place::LineText | Place::User => {
                Place::User
            }
        }
    }

    /// Whether a format needs all of `text` as it is.
    pub fn owns(self, text: &Text<'_>, site: Site<'_>) -> bool {
        let is_member = text.path.last().is_some_and(|step| step.key().is_some());
        let is_listed = match text.kind {
            TextKind::Key => self.owns_key(site.key_place, site.key),
            _ if is_member || site.is_id => self.owns_value(site.key_place, site.key, text.json),
            _ => false,
        };
        let is_needed =
            |text: &SectionText<'_>| self.words.formats().any(|it| it.owns_in_section(text));
        is_listed || ask_about_section(text, site, is_needed) == Some(true)
    }

    fn owns_key(self, place: Place, key: &str) -> bool {
        match place {
            Place::Envelope => self.words.has(Role::EnvelopeKey, key),
            Place::Payload => self.words.has(Role::PayloadKey, key),
            Place::Meta => self.words.has(Role::MetaKey, key),
            Place::Snapshot => self.is_snapshot_word(key),
            Place::Line => self.words.has(Role::LineKey, key),
            Place::LineText | Place::Content | Place::Section | Place::Value | Place::User => false,
        }
    }

    /// Whether a format needs the string or number under `key`, in an object that stands at `place`.
    pub fn owns_value(self, place: Place, key: &str, value: Json<'_>) -> bool {
        let (Self { words, context }, text) = (self, &*value.to_text());
        match (place, key) {
            _ if words.is_ciphertext(key, text) => true,
            (Place::Envelope, "ts") => value.as_f64().is_some(),
            (Place::Envelope, "v") => value.as_u64().is_some_and(|version| version < 10),
            (Place::Envelope, "hash" | "prev_hash") => context.is_sealed,
            (Place::Envelope, "snapshot_ref") => {
                context.is_pointer && SnapshotRef::parse(text).is_some()
            }
            (Place::Envelope, "snapshot_hash") => {
                context.is_pointer && Digest::from_hex(text).is_some()
            }
            (Place::Envelope | Place::Meta, "schema_version") => {
                text.split('.').count() <= 3 && text.split('.').all(|it| it.parse::<u8>().is_ok())
            }
            // Unlike a record's `id`, this is no offset.
            (Place::Payload | Place::Meta, "id") => false,
            (Place::Envelope | Place::Payload | Place::Meta, _) if self.owns_key(place, key) => {
                // After a salvage, a line number or a reported offset may be above the record's own.
                let highest = context.offset.get().max(999_999);
                match value.as_u64() {
                    Some(number) => words.has(Role::PositionKey, key) && number <= highest,
                    None => words.has(Role::NameKey, key) && self.is_name(text),
                }
            }
            (Place::Snapshot, _) => value.as_str().is_none() || self.is_snapshot_word(text),
            (Place::Line, _) if words.has(Role::LineTimeKey, key) => {
                value.as_u64().is_some_and(|millis| millis < 10_u64.pow(13)) || is_time(text)
            }
            (Place::Line, _) => {
                (words.has(Role::LineNameKey, key) && words.has(Role::LineName, text))
                    || words.has(Role::Notice, text)
                    || self.is_picture_marker(text)
            }
            _ => false,
        }
    }

    /// Whether `found` lies within a format's word, in a `text` that stands at `place`.
    pub fn owns_match(self, place: Place, text: &str, found: &Range<usize>) -> bool {
        match place {
            Place::Line => self.is_in_tag(text, found),
            Place::LineText => {
                let roles = [Role::LineKey, Role::LineName, Role::Notice];
                let is_listed = |word| self.words.has_in_any(&roles, word) || is_time(word);
                self.is_in_tag(text, found) || quoted_word(text, found).is_some_and(is_listed)
            }
            Place::Value => {
                let word = quoted_word(text, found).unwrap_or(text);
                self.words.formats().any(|format| format.owns_in_value(word))
            }
            _ => false,
        }
    }

    /// Whether `found` lies within the name of a tool's element or attribute, as in `<name attribute="`.
    fn is_in_tag(self, text: &str, found: &Range<usize>) -> bool {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let (before, after) = (text[..found.start].bytes().rev(), text[found.end..].bytes());
        let start = found.start - before.take(MAX_WORD_BYTES).take_while(is_in_name).count();
        let end = found.end + after.take(MAX_WORD_BYTES).take_while(is_in_name).count();
        let (before, name, after) = (&text[..start], &text[start..end], &text[end..]);
        let is_element =
            (before.ends_with('<') || before.ends_with("</")) && after.starts_with(['>', ' ']);
        let is_attribute =
            before.ends_with(' ') && (after.starts_with("=\"") || after.starts_with("=\\\""));
        (is_element && self.words.has(Role::Element, name))
            || (is_attribute && self.words.has(Role::Attribute, name))
    }

    fn is_name(self, text: &str) -> bool {
        self.words.has_in_any(&[Role::Name, Role::Element], text)
            || self.words.has(Role::Name, &text.to_ascii_lowercase())
    }

    fn is_snapshot_word(self, word: &str) -> bool {
        let roles = [Role::SnapshotWord, Role::EnvelopeKey, Role::PayloadKey];
        self.words.has_in_any(&roles, word) || self.is_name(word)
    }

    /// Whether `text` stands for a picture that an import took out, alone or as a `data:` URL.
    fn is_picture_marker(self, text: &str) -> bool {
        let url = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
        let url = url.filter(|(media, _)| self.words.has(Role::LineName, media));
        let marked = url.map_or(text, |(_, marked)| marked);
        let number = |marker| marked.strip_prefix(marker)?.strip_suffix(';')?.parse::<u8>().ok();
        self.words.all(Role::PictureMarker).any(|marker| number(marker).is_some())
    }
}

/// Puts `question` to the formats, if `text` is in a section.
pub(crate) fn ask_about_section<T>(
    text: &Text<'_>,
    site: Site<'_>,
    question: impl FnOnce(&SectionText<'_>) -> T,
) -> Option<T> {
    let object = object_around(text).filter(|_| site.key_place == Place::Section)?;
    let keys = &Vec::from_iter(text.path.iter().filter_map(Step::key));
    Some(question(&SectionText {
        keys,
        object,
        json: text.json,
        is_key: text.kind == TextKind::Key,
    }))
}

/// The nearest object that has `text` in it.
pub(crate) fn object_around<'t>(text: &Text<'t>) -> Option<Json<'t>> {
    text.path.iter().rev().find_map(|step| match step {
        Step::Key { object, .. } => Some(*object),
        Step::Index(_) => None,
    })
}

/// The text between the quotes before and after `found`, if both are near.
fn quoted_word<'a>(text: &'a str, found: &Range<usize>) -> Option<&'a str> {
    let (before, after) = (text[..found.start].bytes().rev(), text[found.end..].bytes());
    let start = found.start - before.take(MAX_WORD_BYTES).position(|byte| byte == b'"')?;
    let end = found.end + after.take(MAX_WORD_BYTES).position(|byte| byte == b'"')?;
    Some(&text[start..end])
}

/// Whether `text` has the shape of `2026-03-02T10:00:01.000Z`, with or without the fraction.
fn is_time(text: &str) -> bool {
    let shape = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
    ["0000-00-00T00:00:00Z", "0000-00-00T00:00:00.000Z", "0000-00-00T00:00:00.000000Z"]
        .into_iter()
        .any(|time| text.bytes().map(shape).eq(time.bytes()))
}
