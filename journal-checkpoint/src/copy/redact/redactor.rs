//! Taking a pattern's matches out of JSON, wherever its text has them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use journal_core::text::{self, Find, Spellings, is_picture_member, is_source_line, json_escapes};
use journal_core::{BlobRef, Body, Checkpoint, Digest, Json, JsonBuf, Offset, Record};

use super::cuts::MatchedLine;
use super::verbatim::{self, Edit, Token};
use super::words::{Context, Place, is_reference_key};
use crate::{Error, Result};

/// What stands in for a match: the first that doesn't make a match itself.
pub(super) const MARKS: [&str; 3] = ["[REDACTED]", "***", "\u{2588}"];

/// How many hex digits of a hash are enough to recognise it.
const HASH_PREFIX: usize = 16;

/// Redacts the parts of one session, in their order.
pub(in crate::copy) struct Redactor<'a> {
    find: Find<'a>,
    /// The ids that had a match, each with the number that now tells it from the others.
    ids: HashMap<String, usize>,
    /// The start of each of the source's hashes that covers a match. An agent that ran `verify`
    /// has one in its records, and it would let anyone test guesses at the secret.
    tainted_hashes: HashSet<u64>,
    /// Whether the record is a line that a salvage kept as text, with the hashes of an older chain.
    all_hashes_tainted: bool,
    /// The transcript's line that the next events came from, if it had a match.
    matched_line: Option<MatchedLine>,
    /// The hash and length in the copy of each blob whose file was there and has been dealt with.
    blobs: HashMap<Digest, (Digest, u64)>,
    context: Context,
    /// Whether a verbatim value of this document has a match that can't be taken out.
    is_stuck: bool,
    /// How many references have followed their blob to a new hash.
    pub followed: u64,
    /// How many matches have been replaced.
    pub replaced: u64,
}

impl<'a> Redactor<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self {
            find,
            ids: HashMap::new(),
            tainted_hashes: HashSet::new(),
            all_hashes_tainted: false,
            matched_line: None,
            blobs: HashMap::new(),
            context: Context::default(),
            is_stuck: false,
            followed: 0,
            replaced: 0,
        }
    }

    /// A `meta.json` without its matches, or `None` if some can't be taken out.
    pub(super) fn meta(&mut self, meta: Json<'_>, last_offset: Offset) -> Option<JsonBuf> {
        self.context = Context { offset: last_offset, ..Context::default() };
        self.document(meta, Place::Meta)
    }

    /// Counts the matches in a record, stamps included, without changing it.
    pub(super) fn stored_record(&mut self, record: &Record, is_sealed: bool) -> Result<()> {
        self.redact_record(record, record.json(), is_sealed).map(drop)
    }

    /// The `event` that `record` was, without its matches.
    pub(super) fn record(&mut self, record: &Record, event: Json<'_>) -> Result<JsonBuf> {
        self.redact_record(record, event, false)
    }

    /// Counts the matches in a snapshot.
    pub(super) fn snapshot(&mut self, state: Json<'_>, place: Place) {
        let is_clean = self.document(state, place).is_some();
        self.replaced += u64::from(!is_clean);
    }

    /// From now on, takes out the hashes of `record` and of its snapshot too.
    pub(super) fn distrust_hashes_of(&mut self, record: &Record) {
        let hashes = [record.hash(), Checkpoint::file_of(record).map(|file| file.hash())];
        hashes.iter().flatten().for_each(|hash| self.distrust(hash));
        self.all_hashes_tainted = record.event_type().is_some_and(|it| it == "salvaged_line");
    }

    /// From now on, takes out this hash too.
    pub(super) fn distrust(&mut self, hash: &Digest) {
        self.tainted_hashes.extend(hash_prefix(hash.as_str()));
    }

    /// From now on, references to the blob `old` get this hash and length.
    pub(super) fn blob_becomes(&mut self, old: Digest, hash: Digest, bytes: u64) {
        self.blobs.insert(old, (hash, bytes));
    }

    /// A blob's text without its matches, if it has any.
    pub(super) fn blob_text(&mut self, text: &str) -> Option<String> {
        self.all_hashes_tainted = false;
        self.text(text, Place::User, |_| false)
    }

    /// `text` without its matches, and without these `pieces` of matches.
    pub(super) fn text_with_pieces(&mut self, text: &str, mut pieces: Vec<Range<usize>>) -> String {
        pieces.extend(self.matches(text));
        text::merge(&mut pieces);
        self.replaced += pieces.len() as u64;
        self.replace(text, &pieces, Place::User)
    }

    /// `text` without its matches, which are not counted as replaced.
    pub(super) fn uncounted(&self, text: &str) -> String {
        self.replace(text, &self.matches(text), Place::User)
    }

    /// The matches in any spelling of `text`, in order.
    pub(super) fn matches(&self, text: &str) -> Vec<Range<usize>> {
        text::find(text, Spellings::All, &|spelling| {
            let mut matches = self.callers_matches(spelling);
            matches.extend(self.tainted_hashes_in(spelling));
            matches
        })
    }

    fn redact_record(
        &mut self,
        record: &Record,
        json: Json<'_>,
        is_sealed: bool,
    ) -> Result<JsonBuf> {
        let (offset, is_source_line) = (record.offset(), is_source_line(record));
        self.context = Context {
            offset,
            is_source_line,
            is_pointer: record.is_pointer(),
            is_erasure: record.erased_blob().is_some(),
            is_setting: matches!(record.body(), Body::State { .. }),
            is_usage: record.event_type().is_some_and(|it| it == "usage"),
            is_sealed,
        };
        if is_source_line || (self.matched_line.is_some() && json.get("provenance").is_none()) {
            self.matched_line = None;
        }
        let before = self.replaced;
        let clean = self.document(json, Place::Envelope);
        if let Some(line) = record.payload().filter(|_| is_source_line && self.replaced > before) {
            let exact = line.get("line").and_then(Json::unwrap_verbatim);
            let line = exact.as_ref().map_or(line, JsonBuf::as_json);
            self.matched_line = Some(MatchedLine::new(line, |text| self.matches(text)));
        }
        clean.ok_or(Error::Unredactable { offset: Some(offset) })
    }

    /// A whole record, `meta.json` or snapshot without its matches. It is `None` if the JSON text
    /// would still match, as it does for a pattern that spans a key and its value.
    fn document(&mut self, json: Json<'_>, place: Place) -> Option<JsonBuf> {
        let clean = self.value(json, place);
        if std::mem::take(&mut self.is_stuck) {
            return None;
        }
        if !self.has_match_across_values(clean.text()) {
            return Some(clean);
        }
        // The colon before a `ts` makes it look like a port number, for one.
        let is_ours = |(key, value): &(std::borrow::Cow<'_, str>, Json<'_>)| {
            let is_ours =
                |place: Place, key: &str, value| place.owns_value(key, value, self.context);
            is_ours(place, key, *value)
                || (key == "provenance"
                    && value.is_object()
                    && value.members().all(|(key, value)| is_ours(Place::Payload, &key, value)))
        };
        let rest = JsonBuf::object(clean.as_json().members().filter(|member| !is_ours(member)));
        (!self.has_match_across_values(rest.text())).then_some(clean)
    }

    /// Whether JSON text has a match that takes in a quote, an escape or the punctuation between
    /// values. Any other match was seen in its own key or value, and left there on purpose.
    fn has_match_across_values(&self, json: &str) -> bool {
        let mut matches = self.callers_matches(json);
        text::merge(&mut matches);
        let mut escapes = json_escapes(json).map(|(escape, _)| escape).peekable();
        let (mut at, mut in_string) = (0, false);
        for found in matches {
            while at < found.start {
                match escapes.next_if(|escape| escape.start == at) {
                    Some(escape) => at = escape.end,
                    None => {
                        in_string ^= json.as_bytes()[at] == b'"';
                        at += 1;
                    }
                }
            }
            let syntax: &[char] =
                if in_string { &['"', '\\'] } else { &['"', ':', ',', '[', ']', '{', '}'] };
            // In `\nabc`, no reader sees `nabc`.
            let starts_in_escape = at > found.start;
            if !starts_in_escape && json[found].contains(syntax) {
                return true;
            }
        }
        false
    }

    fn value(&mut self, json: Json<'_>, place: Place) -> JsonBuf {
        if json.is_array() {
            return json.elements().map(|element| self.value(element, place)).collect();
        }
        if !json.is_object() {
            return self.scalar(json, place, |_| false).unwrap_or_else(|| json.into());
        }
        if let Some(text) = json.as_verbatim().filter(|text| JsonBuf::verbatim(text).is_ok()) {
            let clean = match place {
                Place::ExactSource => self.exact_source(&text, json),
                _ => self.verbatim(&text),
            };
            return clean.unwrap_or_else(|| json.into());
        }
        let blob =
            BlobRef::from_json(json).and_then(|it| Some((it.hash, *self.blobs.get(&it.hash)?)));
        let mut members = BTreeMap::new();
        for (index, (key, value)) in json.members().enumerate() {
            let is_erased_path =
                self.context.is_erasure && place == Place::Payload && key == "path";
            let own_value = match blob {
                _ if is_erased_path || (blob.is_some() && key == "$blob") => self.blob_path(value),
                Some((old, (new, bytes))) if key == "bytes" => {
                    (old != new || value.as_u64() == Some(bytes)).then(|| bytes.into())
                }
                _ => is_picture_member(json, &key, value).then(|| value.into()),
            };
            let clean = own_value.unwrap_or_else(|| self.member(&key, value, place));
            let is_own_key = |_| place.owns_key(&key) || (blob.is_some() && is_reference_key(&key));
            let key_place = if place == Place::Content { place } else { Place::User };
            let redacted_key = self.text(&key, key_place, is_own_key);
            let mut key = redacted_key.unwrap_or_else(|| key.into_owned());
            while members.contains_key(&key) {
                key = format!("{key}#{index}");
            }
            members.insert(key, clean);
        }
        JsonBuf::object(members)
    }

    /// The path in the copy of the blob at `path`. It is `None` if there was no such file, since
    /// any text could then pass for a hash.
    fn blob_path(&mut self, path: Json<'_>) -> Option<JsonBuf> {
        let old = BlobRef::hash_in(&path.as_str()?)?;
        let (new, _) = self.blobs.get(&old)?;
        self.followed += u64::from(*new != old);
        Some(BlobRef::path_of(new).into())
    }

    /// An imported line without its matches, if it has any. `wrapped` is its verbatim value, and
    /// `text` what that holds. Unlike in other such values, the tool's own words are spared.
    fn exact_source(&mut self, text: &str, wrapped: Json<'_>) -> Option<JsonBuf> {
        let before = self.replaced;
        let clean = self.value(wrapped.unwrap_verbatim()?.as_json(), Place::Source);
        let is_changed = self.replaced > before;
        self.is_stuck |= self.has_match_across_values(clean.text())
            || (!is_changed && self.has_match_across_values(text));
        let wrapped = JsonBuf::verbatim(clean.text());
        self.is_stuck |= wrapped.is_err();
        wrapped.ok().filter(|_| is_changed)
    }

    /// The verbatim value of `json` without its matches, if it has any. The text stays JSON.
    fn verbatim(&mut self, json: &str) -> Option<JsonBuf> {
        let edited = self.edit_tokens(json, |this, token| this.matches(&token.text));
        // What still matches runs across values, and loses the part that lies in each.
        let rest = edited.as_deref().unwrap_or(json);
        let across = self.matches_across_tokens(rest);
        let edited = self
            .edit_tokens(rest, |_, token| {
                let later = &across[across.partition_point(|it| it.end <= token.at.start)..];
                let touching = later.iter().take_while(|it| it.start < token.at.end);
                touching.filter_map(|found| token.part_in(found)).collect()
            })
            .or(edited);
        let clean = edited.as_deref().unwrap_or(json);
        self.is_stuck |= !across.is_empty() && !self.matches_across_tokens(clean).is_empty();
        let wrapped = JsonBuf::verbatim(&edited?);
        self.is_stuck |= wrapped.is_err();
        wrapped.ok()
    }

    /// `json` with a mark for each of the parts that `find` gives of its tokens, if there are any.
    fn edit_tokens(
        &mut self,
        json: &str,
        find: impl Fn(&Self, &Token) -> Vec<Range<usize>>,
    ) -> Option<String> {
        let mut edits = Vec::new();
        for token in verbatim::tokens(json) {
            let mut parts = find(self, &token);
            if parts.is_empty() {
                continue;
            }
            text::merge(&mut parts);
            self.replaced += parts.len() as u64;
            let mark = self.harmless_mark(&token.text, &parts, Place::User);
            if mark.is_none() {
                parts = Vec::from_iter(Some(0..token.text.len()));
            }
            edits.push(Edit { token, parts, mark: mark.unwrap_or_default() });
        }
        if edits.is_empty() {
            return None;
        }
        let edited = verbatim::apply(json, &edits, false);
        let has_equal_keys = JsonBuf::verbatim(&edited).is_err();
        Some(if has_equal_keys { verbatim::apply(json, &edits, true) } else { edited })
    }

    /// The matches in JSON text that take in a quote or the punctuation between values.
    fn matches_across_tokens(&self, json: &str) -> Vec<Range<usize>> {
        let mut matches = self.matches(json);
        let mut tokens = verbatim::tokens(json).peekable();
        matches.retain(|found| {
            while tokens.next_if(|token| token.at.end < found.end).is_some() {}
            tokens.peek().is_none_or(|token| found.start < token.at.start)
                && json[found.clone()].contains(['"', ':', ',', '[', ']', '{', '}'])
        });
        matches
    }

    /// The value under `key`, in an object that stands at `place`.
    fn member(&mut self, key: &str, value: Json<'_>, place: Place) -> JsonBuf {
        if value.is_array() && place.is_id(key, self.context) {
            return value.elements().map(|id| self.member(key, id, place)).collect();
        }
        let (inside, before) = (place.inside(key, value, self.context), self.replaced);
        let clean = if value.is_object() || value.is_array() {
            self.value(value, inside)
        } else {
            let is_spared = |context| place.owns_value(key, value, context);
            self.scalar(value, inside, is_spared).unwrap_or_else(|| value.into())
        };
        if self.replaced == before || !place.is_id(key, self.context) {
            return clean;
        }
        let next = self.ids.len() + 1;
        let number = *self.ids.entry(value.to_text().into_owned()).or_insert(next);
        format!("{}#{number}", clean.as_json().to_text()).into()
    }

    /// A string or number without its matches, if it has any and is not spared.
    fn scalar(
        &mut self,
        json: Json<'_>,
        place: Place,
        is_spared: impl FnOnce(Context) -> bool,
    ) -> Option<JsonBuf> {
        if json.is_null() || json.as_bool().is_some() {
            return None;
        }
        let clean = self.text(&json.to_text(), place, is_spared)?;
        // A tool would refuse a line that has a string in place of a count.
        let stays_a_number = place == Place::Source && json.as_str().is_none();
        Some(if stays_a_number && self.matches("0").is_empty() { 0.into() } else { clean.into() })
    }

    /// `text` without its matches, if it has any and is not spared.
    fn text(
        &mut self,
        text: &str,
        place: Place,
        is_spared: impl FnOnce(Context) -> bool,
    ) -> Option<String> {
        let mut matches = self.matches_at(text, place);
        if let Some(line) = self.matched_line.as_mut().filter(|_| place == Place::Content) {
            matches.extend(line.pieces_in(text));
            text::merge(&mut matches);
        }
        if matches.is_empty() || is_spared(self.context) {
            return None;
        }
        if text.starts_with('{') {
            widen_to_whole_escapes(text, &mut matches);
        }
        self.replaced += matches.len() as u64;
        Some(self.replace(text, &matches, place))
    }

    fn matches_at(&self, text: &str, place: Place) -> Vec<Range<usize>> {
        let mut matches = self.matches(text);
        matches.retain(|found| !place.owns_match(text, found));
        matches
    }

    /// `text` with a mark for each of `matches`. It is empty if every mark would make a new match.
    fn replace(&self, text: &str, matches: &[Range<usize>], place: Place) -> String {
        let mark = self.harmless_mark(text, matches, place);
        mark.map(|mark| with_marks(text, matches, mark)).unwrap_or_default()
    }

    /// The first mark that can stand for each of `matches` without making a new match.
    fn harmless_mark(
        &self,
        text: &str,
        matches: &[Range<usize>],
        place: Place,
    ) -> Option<&'static str> {
        let is_harmless =
            |mark| self.matches_at(&with_marks(text, matches, mark), place).is_empty();
        MARKS.into_iter().find(|mark| is_harmless(*mark))
    }

    /// What the caller's function finds, made safe to slice `text` with.
    fn callers_matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = (self.find)(text);
        matches.retain_mut(|found| {
            found.end = found.end.min(text.len());
            if found.start >= found.end {
                return false;
            }
            while !text.is_char_boundary(found.start) {
                found.start -= 1;
            }
            while !text.is_char_boundary(found.end) {
                found.end += 1;
            }
            true
        });
        matches
    }

    /// The runs of hex digits in `text` that start as a tainted hash does.
    fn tainted_hashes_in(&self, text: &str) -> Vec<Range<usize>> {
        let (mut found, mut start) = (Vec::new(), 0);
        if self.tainted_hashes.is_empty() && !self.all_hashes_tainted {
            return found;
        }
        // Looking at a window from its end skips ordinary text a window at a time.
        while let Some(window) = text.as_bytes().get(start..start + HASH_PREFIX) {
            if let Some(last_other) = window.iter().rposition(|byte| !byte.is_ascii_hexdigit()) {
                start += last_other + 1;
                continue;
            }
            let len = text[start..].bytes().take_while(u8::is_ascii_hexdigit).count();
            let is_known =
                hash_prefix(&text[start..]).is_some_and(|it| self.tainted_hashes.contains(&it));
            if is_known || (self.all_hashes_tainted && len == 64) {
                found.push(start..start + len);
            }
            start += len;
        }
        found
    }
}

fn with_marks(text: &str, matches: &[Range<usize>], mark: &str) -> String {
    let (mut marked, mut from) = (String::new(), 0);
    for found in matches {
        marked.extend([&text[from..found.start], mark]);
        from = found.end;
    }
    marked + &text[from..]
}

fn hash_prefix(hex: &str) -> Option<u64> {
    u64::from_str_radix(hex.get(..HASH_PREFIX)?, 16).ok()
}

/// Widens `matches` so that none leaves half an escape, which would break the JSON in `text`.
fn widen_to_whole_escapes(text: &str, matches: &mut Vec<Range<usize>>) {
    let mut escapes = json_escapes(text).map(|(escape, _)| escape).peekable();
    let mut escape_around = |edge: usize| {
        while escapes.next_if(|escape| escape.end <= edge).is_some() {}
        escapes.peek().filter(|escape| escape.start < edge).cloned()
    };
    for found in matches.iter_mut() {
        let start = escape_around(found.start).map_or(found.start, |escape| escape.start);
        let end = escape_around(found.end).map_or(found.end, |escape| escape.end);
        *found = start..end;
    }
    text::merge(matches);
}
