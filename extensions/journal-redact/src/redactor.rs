//! Taking a pattern's matches out of JSON, wherever its text has them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use journal_core::{BlobRef, Body, Checkpoint, Digest, Json, JsonBuf, Line, Offset, Record};
use journal_search::text::{self, Find, is_picture_member, json_escapes};

use crate::adapters::{UserId, is_ciphertext};
use crate::aliases::{Aliases, Marked, is_id_key};
use crate::cuts::{MatchedLine, for_each_text};
use crate::finder::{Finder, MARKS};
use crate::langgraph;
use crate::verbatim::{self, Edit, Token};
use crate::words::{Context, Place, has, is_reference_key};
use crate::{Error, Result};

/// Redacts the parts of one session, in their order.
pub(crate) struct Redactor<'a> {
    pub(crate) finder: Finder<'a>,
    aliases: Aliases,
    /// The id that an adapter named the session after, if that has a match.
    pub(crate) matched_id: Option<UserId>,
    /// The place of what verbatim values and blobs hold.
    values_place: Place,
    /// The transcript's line that the next events came from, if it had a match.
    matched_line: Option<MatchedLine>,
    /// The hash and length in the copy of each blob whose file was there and has been dealt with.
    blobs: HashMap<Digest, (Digest, u64)>,
    context: Context,
    /// Whether a verbatim value of this document has a match that can't be taken out.
    is_stuck: bool,
    /// How many references have followed their blob to a new hash, or have been dropped.
    pub followed: u64,
    /// How many matches have been replaced.
    pub replaced: u64,
}

impl<'a> Redactor<'a> {
    /// A redactor for the session `source`, which has this `meta.json`. The `salt` goes into its aliases.
    pub fn new(find: Find<'a>, source: &str, meta: Json<'_>, salt: String) -> Self {
        let user_id = UserId::of(meta);
        let is_openai = user_id.as_ref().is_some_and(|id| id.kind == "openai");
        let mut this = Self {
            finder: Finder::new(find),
            aliases: Aliases::new(salt),
            matched_id: None,
            values_place: if is_openai { Place::Item } else { Place::User },
            matched_line: None,
            blobs: HashMap::new(),
            context: Context::default(),
            is_stuck: false,
            followed: 0,
            replaced: 0,
        };
        this.matched_id =
            user_id.filter(|id| id.texts().iter().any(|it| !this.finder.matches(it).is_empty()));
        this.distrust_name(source);
        for_each_text(meta, &mut |text| this.distrust_name(text));
        this
    }

    /// Takes note of what a record says of others. It must be shown them all before any is redacted.
    pub(crate) fn learn_from(&mut self, record: &Line<&str>) {
        self.finder.links.learn_from(record);
        if record.event_type().is_some_and(|it| it == "redacted" || it == "salvaged")
            && let Some(source) = record.payload().and_then(|it| it.get("source")?.as_str())
        {
            self.distrust_name(&source);
        }
    }

    fn distrust_name(&mut self, name: &str) {
        if self.matched_id.as_ref().is_some_and(|id| id.may_be_in(name)) {
            self.finder.tainted.add_name(name);
        }
    }

    /// The names in a graph's code that have a match, and are left as they are.
    pub fn names_kept(&self) -> Vec<String> {
        let is_users =
            |name: &&String| !has(langgraph::WORDS, name) && !has(langgraph::NAME_PARTS, name);
        let names = self.finder.links.names.iter().filter(is_users);
        names.filter(|name| !self.finder.matches(name).is_empty()).cloned().collect()
    }

    /// A `meta.json` without its matches, or `None` if some can't be taken out.
    pub(crate) fn meta(&mut self, meta: Json<'_>, last_offset: Offset) -> Option<JsonBuf> {
        self.context = Context { offset: last_offset, ..Context::default() };
        self.document(meta, Place::Meta)
    }

    /// Counts the matches in a record, stamps included, without changing it.
    pub(crate) fn stored_record(&mut self, record: &Record, is_sealed: bool) -> Result<()> {
        self.redact_record(record, record.json(), is_sealed).map(drop)
    }

    /// The `event` that `record` was, without its matches.
    pub(crate) fn record(&mut self, record: &Record, event: Json<'_>) -> Result<JsonBuf> {
        self.redact_record(record, event, false)
    }

    /// Counts the matches in a snapshot.
    pub(crate) fn snapshot(&mut self, state: Json<'_>, place: Place) {
        let is_clean = self.document(state, place).is_some();
        self.replaced += u64::from(!is_clean);
    }

    /// From now on, takes out the hashes of `record` and of its snapshot too.
    pub(crate) fn distrust_hashes_of(&mut self, record: &Record) {
        let hashes = [record.hash(), Checkpoint::file_of(record).map(|file| file.hash())];
        hashes.iter().flatten().for_each(|hash| self.distrust(hash));
        self.finder.tainted.has_all_hashes =
            record.event_type().is_some_and(|it| it == "salvaged_line");
    }

    /// From now on, takes out this hash too.
    pub(crate) fn distrust(&mut self, hash: &Digest) {
        self.finder.tainted.add_hash(hash.as_str());
    }

    /// From now on, references to the blob `old` get this hash and length.
    pub(crate) fn blob_becomes(&mut self, old: Digest, hash: Digest, bytes: u64) {
        self.blobs.insert(old, (hash, bytes));
    }

    /// A blob's text without its matches, if it has any.
    pub(crate) fn blob_text(&mut self, text: &str) -> Option<String> {
        self.finder.tainted.has_all_hashes = false;
        self.text(text, self.values_place, false, |_| false)
    }

    /// Whether [`blob_text`](Self::blob_text) would change `text`.
    pub(crate) fn has_match_in_blob(&self, text: &str) -> bool {
        !self.finder.matches_at(text, self.values_place).is_empty()
    }

    /// `text` without its matches, and without these `pieces` of matches.
    pub(crate) fn text_with_pieces(&mut self, text: &str, mut pieces: Vec<Range<usize>>) -> String {
        pieces.extend(self.finder.matches(text));
        text::merge(&mut pieces);
        self.replaced += pieces.len() as u64;
        self.finder.replace(text, &pieces, Place::User)
    }

    /// `text` without its matches, which are not counted as replaced.
    pub(crate) fn uncounted(&self, text: &str) -> String {
        self.finder.replace(text, &self.finder.matches(text), Place::User)
    }

    fn redact_record(
        &mut self,
        record: &Record,
        json: Json<'_>,
        is_sealed: bool,
    ) -> Result<JsonBuf> {
        let (offset, is_source_line) = (record.offset(), record.is_source_line());
        self.context = Context {
            offset,
            is_source_line,
            is_pointer: record.is_pointer(),
            is_erasure: record.erased_blob().is_some(),
            is_setting: matches!(record.body(), Body::State { .. }),
            is_half_line: is_half_line(record),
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
            self.matched_line = Some(MatchedLine::new(line, |text| self.finder.matches(text)));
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
        if !self.finder.has_match_across_values(clean.text()) {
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
        (!self.finder.has_match_across_values(rest.text())).then_some(clean)
    }

    fn value(&mut self, json: Json<'_>, place: Place) -> JsonBuf {
        if json.is_array() {
            return json.elements().map(|element| self.value(element, place)).collect();
        }
        if !json.is_object() {
            return self.scalar(json, place, false, |_| false).unwrap_or_else(|| json.into());
        }
        if let Some(text) = json.as_verbatim().filter(|text| JsonBuf::verbatim(text).is_ok()) {
            let clean = match place {
                Place::ExactSource => self.exact_source(&text, json),
                _ => self.verbatim(&text),
            };
            return clean.unwrap_or_else(|| json.into());
        }
        if let Some(clean) = self.python_uuid(json, place) {
            return clean;
        }
        let blob =
            BlobRef::from_json(json).and_then(|it| Some((it.hash, *self.blobs.get(&it.hash)?)));
        let mut members = BTreeMap::new();
        for (index, (key, value)) in json.members().enumerate() {
            let is_erased_path =
                self.context.is_erasure && place == Place::Payload && key == "path";
            let own_value = match blob {
                _ if self.context.is_half_line && place == Place::Payload && key == "content" => {
                    self.followed += u64::from(!value.is_null());
                    Some(None::<bool>.into())
                }
                _ if is_erased_path || (blob.is_some() && key == "$blob") => self.blob_path(value),
                Some((old, (new, bytes))) if key == "bytes" => {
                    (old != new || value.as_u64() == Some(bytes)).then(|| bytes.into())
                }
                _ => is_picture_member(json, &key, value).then(|| value.into()),
            };
            let clean = own_value.unwrap_or_else(|| self.member(&key, value, place));
            let is_own_key = |_| place.owns_key(&key) || (blob.is_some() && is_reference_key(&key));
            let key_place = if place == Place::Content { place } else { Place::User };
            let redacted_key = self.text(&key, key_place, false, is_own_key);
            let mut key = redacted_key.unwrap_or_else(|| key.into_owned());
            while members.contains_key(&key) {
                key = format!("{key}#{index}");
            }
            members.insert(key, clean);
        }
        JsonBuf::object(members)
    }

    /// Another `UUID` in place of a thread's that has a match. One with a mark would load as `None`.
    fn python_uuid(&mut self, json: Json<'_>, place: Place) -> Option<JsonBuf> {
        let digits = (place == Place::Graph).then(|| langgraph::uuid_in(json))??;
        if self.finder.matches(&digits).is_empty() {
            return None;
        }
        self.replaced += 1;
        let (code, number) = (json.get("ext")?.as_u64()?, self.aliases.number(&digits));
        JsonBuf::parse(&format!(r#"{{"ext":{code},"of":["uuid","UUID",{{"padded":{number}}}]}}"#))
            .ok()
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
        self.is_stuck |= self.finder.has_match_across_values(clean.text())
            || (!is_changed && self.finder.has_match_across_values(text));
        let wrapped = JsonBuf::verbatim(clean.text());
        self.is_stuck |= wrapped.is_err();
        wrapped.ok().filter(|_| is_changed)
    }

    /// The verbatim value of `json` without its matches, if it has any. The text stays JSON.
    fn verbatim(&mut self, json: &str) -> Option<JsonBuf> {
        let edited = self.edit_tokens(json, |this, token| {
            this.finder.matches_at(&token.text, this.values_place)
        });
        // What still matches runs across values, and loses the part that lies in each.
        let rest = edited.as_deref().unwrap_or(json);
        let across = self.finder.matches_across_tokens(rest);
        let edited = self
            .edit_tokens(rest, |_, token| {
                let later = &across[across.partition_point(|it| it.end <= token.at.start)..];
                let touching = later.iter().take_while(|it| it.start < token.at.end);
                touching.filter_map(|found| token.part_in(found)).collect()
            })
            .or(edited);
        let clean = edited.as_deref().unwrap_or(json);
        self.is_stuck |= !across.is_empty() && !self.finder.matches_across_tokens(clean).is_empty();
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
        let (mut edits, mut key) = (Vec::new(), String::new());
        for token in verbatim::tokens(json) {
            let mut parts = find(self, &token);
            let is_id = !token.is_key && is_id_key(&key);
            let is_spared = parts.is_empty() || (!token.is_key && is_ciphertext(&key, &token.text));
            if token.is_key {
                key.clone_from(&token.text);
            }
            if is_spared {
                continue;
            }
            text::merge(&mut parts);
            self.replaced += parts.len() as u64;
            let clean = self.with_aliases(&token.text, &parts, self.values_place, is_id);
            // Plain marks leave the rest of the token spelled as it was.
            let marked = |mark| Marked { text: &token.text, matches: &parts, mark };
            edits.push(match MARKS.into_iter().find(|mark| marked(mark).plain() == clean) {
                Some(mark) => Edit { token, parts, mark: mark.to_owned() },
                None => {
                    let quoted = JsonBuf::from(clean).into_text();
                    let parts = Vec::from_iter(Some(0..token.text.len()));
                    Edit { token, parts, mark: quoted[1..quoted.len() - 1].to_owned() }
                }
            });
        }
        if edits.is_empty() {
            return None;
        }
        let edited = verbatim::apply(json, &edits, false);
        let has_equal_keys = JsonBuf::verbatim(&edited).is_err();
        Some(if has_equal_keys { verbatim::apply(json, &edits, true) } else { edited })
    }

    /// The value under `key`, in an object that stands at `place`.
    fn member(&mut self, key: &str, value: Json<'_>, place: Place) -> JsonBuf {
        let (inside, is_id) =
            (place.inside(key, value, self.context), place.is_id(key, self.context));
        if value.is_array() && is_id {
            return value.elements().map(|id| self.member(key, id, place)).collect();
        }
        if value.is_object() || value.is_array() {
            return self.value(value, inside);
        }
        let is_spared = |context| place.owns_value(key, value, context);
        self.scalar(value, inside, is_id, is_spared).unwrap_or_else(|| value.into())
    }

    /// A string or number without its matches, if it has any and is not spared.
    fn scalar(
        &mut self,
        json: Json<'_>,
        place: Place,
        is_id: bool,
        is_spared: impl FnOnce(Context) -> bool,
    ) -> Option<JsonBuf> {
        if json.is_null() || json.as_bool().is_some() {
            return None;
        }
        let clean = self.text(&json.to_text(), place, is_id, is_spared)?;
        // A tool would refuse a line that has a string in place of a count.
        let stays_a_number = place == Place::Source && json.as_str().is_none() && !is_id;
        Some(if stays_a_number && self.finder.matches("0").is_empty() {
            0.into()
        } else {
            clean.into()
        })
    }

    /// `text` without its matches, if it has any and is not spared.
    fn text(
        &mut self,
        text: &str,
        place: Place,
        is_id: bool,
        is_spared: impl FnOnce(Context) -> bool,
    ) -> Option<String> {
        let mut matches = self.finder.matches_at(text, place);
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
        Some(self.with_aliases(text, &matches, place, is_id))
    }

    /// Like [`Finder::replace`], but words that differed still do.
    fn with_aliases(
        &mut self,
        text: &str,
        matches: &[Range<usize>],
        place: Place,
        is_id: bool,
    ) -> String {
        let all = Vec::from_iter(Some(0..text.len()));
        let marked = match self.finder.harmless_mark(text, matches, place) {
            Some(mark) => Marked { text, matches, mark },
            None => Marked { text, matches: &all, mark: "" },
        };
        self.aliases.replace(marked, is_id, &|alias| self.finder.matches(alias).is_empty())
    }
}

/// Whether `record` names the blob in which an archive keeps a transcript's half-written last line.
pub(crate) fn is_half_line(record: &Line<impl AsRef<str>>) -> bool {
    record.event_type().is_some_and(|it| it == "source_rest")
        && record.family().is_some_and(|it| it == "meta")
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
