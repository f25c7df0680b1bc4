//! Taking the matches out of a session's JSON, wherever its texts have them.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow::Continue;
use std::ops::Range;

use journal_core::words::{Role, SectionText};
use journal_core::{BlobRef, Digest, Json, JsonBuf, Offset, Record};
use journal_search::text::{self, Source, Step, Text, TextKind, json_escapes, visit};

use crate::aliases::Aliases;
use crate::cuts::MatchedLine;
use crate::edits::{Edits, Token, with, with_sorted_keys};
use crate::finder::Finder;
use crate::marks::Marked;
use crate::mask::mask_across_strings;
use crate::place::{Context, Place, Root, Rules, Site, ask_about_section, object_around};
use crate::vocabulary::Vocabulary;
use crate::{Error, Result};

/// The keys of a blob's reference.
const REFERENCE_KEYS: [&str; 3] = ["$blob", "bytes", "media"];

/// Redacts the parts of one session, in their order.
pub(crate) struct Redactor<'a> {
    pub finder: Finder<'a>,
    pub words: Vocabulary<'a>,
    /// If the session is redacted in place, these are the names by which it and its files are found, as far as
    /// they have a match. They stay wherever a text is just such a name.
    pub names_in_place: Option<BTreeSet<String>>,
    /// Whether the finder has the built-in rules.
    has_rules: bool,
    aliases: Aliases,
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
    /// The `salt` goes into the aliases of ids.
    pub fn new(finder: Finder<'a>, words: Vocabulary<'a>, salt: String, has_rules: bool) -> Self {
        Self {
            aliases: Aliases::new(salt, words.all(Role::IdPrefix).collect()),
            finder,
            words,
            names_in_place: None,
            has_rules,
            matched_line: None,
            blobs: HashMap::new(),
            context: Context::default(),
            is_stuck: false,
            followed: 0,
            replaced: 0,
        }
    }

    /// Whether the new version takes the place of the session, and is no fork of it.
    pub fn is_in_place(&self) -> bool {
        self.names_in_place.is_some()
    }

    /// A `meta.json` without its matches.
    pub fn meta(&mut self, meta: Json<'_>, last_offset: Offset) -> Result<JsonBuf> {
        self.context = Context { offset: last_offset, ..Context::default() };
        Ok(self.document(meta, Place::Meta, None)?.unwrap_or_else(|| meta.into()))
    }

    /// `json` without its matches, or `None` if it needs no change. It is `record` itself, or the event
    /// that `record` was. `is_sealed` says whether its hashes have been checked to be the chain's.
    pub fn record(
        &mut self,
        record: &Record,
        json: Json<'_>,
        is_sealed: bool,
    ) -> Result<Option<JsonBuf>> {
        self.context = Context::of(record, is_sealed);
        let is_source_line = self.context.is_source_line;
        if is_source_line || (self.matched_line.is_some() && json.get("provenance").is_none()) {
            self.matched_line = None;
        }
        let emptied = self.words.is_fragment(record).then(|| without_content(json)).flatten();
        self.followed += u64::from(emptied.is_some());
        let (json, before) = (emptied.as_ref().map_or(json, JsonBuf::as_json), self.replaced);
        let clean = self.document(json, Place::Envelope, Some(record.offset()))?;
        if let Some(payload) = record.payload().filter(|_| is_source_line && self.replaced > before)
        {
            self.matched_line = Some(MatchedLine::new(payload, |text| self.finder.matches(text)));
        }
        Ok(clean.or(emptied))
    }

    /// Counts the matches in a snapshot.
    pub fn snapshot(&mut self, state: Json<'_>, place: Place) {
        let is_unredactable = self.document(state, place, None).is_err();
        self.replaced += u64::from(is_unredactable);
    }

    /// The text of another program's snapshot without its matches, or `None` if it needs no change. Its keys keep
    /// their order, since a state may depend on that. The record at `offset` points at it.
    pub fn saved_state(&mut self, state: Json<'_>, offset: Offset) -> Result<Option<String>> {
        let masked = self.without_split_secrets(state);
        let state = masked.as_deref().and_then(text::parse).unwrap_or(state);
        let clean = self.edits(state, Place::User).apply_with_distinct_keys();
        let is_stuck = std::mem::take(&mut self.is_stuck);
        if is_stuck || self.finder.has_match_across_values(clean.as_deref().unwrap_or(state.text()))
        {
            return Err(Error::Unredactable { offset: Some(offset) });
        }
        Ok(clean.or(masked))
    }

    /// From now on, references to the blob `old` get this hash and length.
    pub fn blob_becomes(&mut self, old: Digest, hash: Digest, bytes: u64) {
        self.blobs.insert(old, (hash, bytes));
    }

    /// A blob's text without its matches, if it has any.
    pub fn blob_text(&mut self, text: &str) -> Option<String> {
        self.finder.tainted.has_all_hashes = false;
        let mut matches = self.matches_at(Place::Value, text);
        (!matches.is_empty()).then(|| self.without(text, &mut matches, Place::Value, false))
    }

    /// Whether [`blob_text`](Self::blob_text) would change `text`.
    pub fn has_match_in_blob(&self, text: &str) -> bool {
        !self.matches_at(Place::Value, text).is_empty()
    }

    fn rules(&self) -> Rules<'_> {
        Rules { words: &self.words, context: self.context }
    }

    /// The matches in `text`, without those in the words that a format needs at `place`.
    fn matches_at(&self, place: Place, text: &str) -> Vec<Range<usize>> {
        let mut matches = self.finder.matches(text);
        matches.retain(|found| !self.rules().owns_match(place, text, found));
        matches
    }

    /// A whole record, `meta.json` or snapshot without its matches, or `None` if it needs no change. It
    /// fails if the JSON text would still match, as it does for a pattern that spans a key and its value.
    fn document(
        &mut self,
        json: Json<'_>,
        place: Place,
        offset: Option<Offset>,
    ) -> Result<Option<JsonBuf>> {
        let masked = self.without_split_secrets(json);
        let json = masked.as_deref().and_then(text::parse).unwrap_or(json);
        let edited = self.edits(json, place).apply().or_else(|| masked.clone());
        let clean = edited.as_deref().and_then(text::parse).map(with_sorted_keys);
        let is_stuck = std::mem::take(&mut self.is_stuck) || clean.is_some() != edited.is_some();
        if is_stuck || self.still_matches(clean.as_ref().map_or(json, JsonBuf::as_json), place) {
            return Err(Error::Unredactable { offset });
        }
        Ok(clean)
    }

    /// The changes that the texts of a whole document need.
    fn edits<'j>(&mut self, json: Json<'j>, place: Place) -> Edits<'j> {
        let source =
            Source::imported_if(self.context.is_source_line || self.matched_line.is_some());
        let (mut edits, root) = (Edits::new(json.text()), Root { place, depth: 0 });
        let _ = visit(json, source, &mut |text| {
            self.text(text, root, &mut edits);
            Continue(())
        });
        edits
    }

    /// `json` without the secrets of the built-in rules that run across its strings, if it has any.
    fn without_split_secrets(&mut self, json: Json<'_>) -> Option<String> {
        let masked = self.has_rules.then(|| mask_across_strings(json.text()))?;
        self.replaced += masked.count;
        (masked.count > 0).then(|| masked.text.into_owned())
    }

    /// Whether a match runs across the values of a document, and not only across the format's own. The
    /// colon before a `ts` makes that look like a port number, for one.
    fn still_matches(&self, document: Json<'_>, place: Place) -> bool {
        let rules = self.rules();
        let is_own = |key: &str, value: Json<'_>| {
            rules.owns_value(place, key, value)
                || (key == "provenance"
                    && value.is_object()
                    && value.members().all(|(key, it)| rules.owns_value(Place::Payload, &key, it)))
        };
        let rest =
            || JsonBuf::object(document.members().filter(|(key, value)| !is_own(key, *value)));
        self.finder.has_match_across_values(document.text())
            && self.finder.has_match_across_values(rest().text())
    }

    /// Adds to `edits` what must change in one key, string or number.
    fn text(&mut self, text: &Text<'_>, root: Root, edits: &mut Edits<'_>) {
        let decoded = &*text.decoded();
        if text.kind == TextKind::Verbatim {
            let is_line = self.rules().site(text, root).place == Place::Line;
            let place = if is_line { Place::Line } else { Place::Value };
            if let Some(inside) = self.edits_inside(text, decoded, place) {
                let clean = match is_line {
                    true => self.finish_line(decoded, &inside),
                    false => self.finish_value(text, decoded, &inside),
                };
                return clean.into_iter().for_each(|clean| edits.replace(text, clean));
            }
        }
        // No marker counts inside a verbatim value.
        if root.depth == 0 && self.follow_blob(text, root, edits) {
            return;
        }
        let mut matches = self.finder.matches_in(text, decoded);
        if matches.is_empty() && self.matched_line.is_none() {
            return;
        }
        let site = self.rules().site(text, root);
        matches.retain(|found| !self.rules().owns_match(site.place, decoded, found));
        if let Some(line) = self.matched_line.as_mut().filter(|_| site.place == Place::Content) {
            matches.extend(line.pieces_in(decoded));
        }
        self.replace(text, decoded, matches, site, edits);
    }

    /// Adds to `edits` the change that takes these `matches` out of `text`, unless a format needs it.
    fn replace(
        &mut self,
        text: &Text<'_>,
        decoded: &str,
        mut matches: Vec<Range<usize>>,
        site: Site<'_>,
        edits: &mut Edits<'_>,
    ) {
        if matches.is_empty() || self.rules().owns(text, site) || self.stays_in_place(text, decoded)
        {
            return;
        }
        let stand_in = |text: &SectionText<'_>| {
            let number = &mut || self.aliases.number(decoded);
            self.words.formats().find_map(|format| format.stand_in(text, number))
        };
        if let Some(stand_in) = ask_about_section(text, site, stand_in).flatten() {
            self.replaced += 1;
            return edits.replace(text, stand_in);
        }
        let clean = self.without(decoded, &mut matches, site.place, site.is_id);
        // A tool would refuse a line that has a string in place of a count.
        let is_count = site.place == Place::Line && text.json.as_str().is_none() && !site.is_id;
        if is_count && self.finder.matches("0").is_empty() {
            edits.replace(text, 0);
        } else {
            edits.mark(text, decoded, &matches, clean);
        }
    }

    /// Whether `text` is a name or a count of tokens, which a redaction in place leaves as they are.
    fn stays_in_place(&self, text: &Text<'_>, decoded: &str) -> bool {
        let is_usage = |key: &str| key == "usage" || key.ends_with("_usage");
        let is_count =
            || text.json.as_f64().is_some() && text.path.iter().filter_map(Step::key).any(is_usage);
        self.names_in_place.as_ref().is_some_and(|names| names.contains(decoded) || is_count())
    }

    /// Counts `matches`, and gives `text` without them. Words that differed still do. It leaves `matches`
    /// in order, and widened to what was replaced.
    fn without(
        &mut self,
        text: &str,
        matches: &mut Vec<Range<usize>>,
        place: Place,
        is_id: bool,
    ) -> String {
        text::merge(matches);
        if text.starts_with('{') {
            widen_to_whole_escapes(text, matches);
        }
        self.replaced += matches.len() as u64;
        let all = Vec::from_iter(Some(0..text.len()));
        let marked = Marked::harmlessly(text, matches, |it| self.matches_at(place, it).is_empty());
        let marked = marked.unwrap_or(Marked { text, matches: &all, mark: "" });
        self.aliases.replace(marked, is_id, &|alias| self.finder.matches(alias).is_empty())
    }

    /// If `text` is a part of a reference to one of the session's blobs, makes it follow that blob.
    /// Returns whether it is. A path with no such file is not, since any text could then pass for a hash.
    fn follow_blob(&mut self, text: &Text<'_>, root: Root, edits: &mut Edits<'_>) -> bool {
        let key = text.path.last().and_then(|step| step.key()).unwrap_or_default();
        let is_erased_path = self.context.is_erasure
            && (key, text.kind) == ("path", TextKind::Value)
            && self.rules().site(text, root).key_place == Place::Payload;
        let old = match is_erased_path {
            true => BlobRef::hash_in(&text.decoded()),
            false if !REFERENCE_KEYS.contains(&key) => None,
            false => object_around(text).and_then(BlobRef::from_json).map(|blob| blob.hash),
        };
        let Some((old, &(new, bytes))) = old.and_then(|old| Some((old, self.blobs.get(&old)?)))
        else {
            return false;
        };
        match (text.kind, key) {
            (TextKind::Key, _) => {}
            (TextKind::Verbatim, _) | (_, "media") => return false,
            (_, "bytes") if old == new => return text.json.as_u64() == Some(bytes),
            (_, "bytes") => edits.replace(text, bytes),
            _ if old == new => {}
            _ => {
                self.followed += 1;
                edits.replace(text, BlobRef::path_of(&new));
            }
        }
        true
    }

    /// The changes to the `json` that the verbatim value `text` holds, or `None` if that is not JSON.
    fn edits_inside<'j>(
        &mut self,
        text: &Text<'_>,
        json: &'j str,
        place: Place,
    ) -> Option<Edits<'j>> {
        let (mut edits, root) = (Edits::new(json), Root { place, depth: text.path.len() });
        let _ = text.visit_inside(json, &mut |inner| {
            self.text(inner, root, &mut edits);
            Continue(())
        })?;
        Some(edits)
    }

    /// A transcript's `line` with these `edits`, if there are any. A changed line is in normal form.
    fn finish_line(&mut self, line: &str, edits: &Edits<'_>) -> Option<String> {
        let clean = edits.apply().map(|edited| {
            let sorted = text::parse(&edited).map(with_sorted_keys);
            sorted.and_then(|it| JsonBuf::parse(it.text()).ok()).map_or(edited, JsonBuf::into_text)
        });
        self.is_stuck |= self.finder.has_match_across_values(clean.as_deref().unwrap_or(line));
        clean
    }

    /// The `json` of the verbatim value `text` with these `edits`, if it changes. A match that is left
    /// runs across values, and loses the part that lies in each.
    fn finish_value(&mut self, text: &Text<'_>, json: &str, edits: &Edits<'_>) -> Option<String> {
        let edited = edits.apply_with_distinct_keys();
        let json = edited.as_deref().unwrap_or(json);
        let across = self.finder.matches_across_texts(text, json);
        if across.is_empty() {
            return edited;
        }
        let (mut edits, root) =
            (Edits::new(json), Root { place: Place::Value, depth: text.path.len() });
        let _ = text.visit_inside(json, &mut |inner| {
            let (decoded, site) = (inner.decoded(), self.rules().site(inner, root));
            let parts = Token::of(inner, json).parts_in(&decoded, &across);
            self.replace(inner, &decoded, parts, site, &mut edits);
            Continue(())
        });
        let clean = edits.apply_with_distinct_keys();
        let rest = self.finder.matches_across_texts(text, clean.as_deref().unwrap_or(json));
        self.is_stuck |= !rest.is_empty();
        clean.or(edited)
    }
}

/// `event` with null as its payload's `content`, unless it has none.
fn without_content(event: Json<'_>) -> Option<JsonBuf> {
    let payload = event.get("payload").filter(|payload| payload.get("content").is_some())?;
    Some(with(event, [("payload", with(payload, [("content", None::<bool>.into())]))]))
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
