//! Finding a pattern in the decoded text of one record.

use std::borrow::Cow;
use std::fmt::Write;

use journal_core::json::validate;
use journal_core::{ErrorKind, Json, Line, MAX_RECORD_DEPTH, Offset};
use regex::{Regex, RegexBuilder};

use super::sieve::Sieve;
use crate::failure::{Failure, Result};

/// How many characters of its line are kept on either side of a match, and of the match itself.
const BEFORE_CHARS: usize = 32;
const AFTER_CHARS: usize = 48;
const MATCH_CHARS: usize = 200;

/// The type of the records in which an import keeps each line of its source.
const SOURCE_LINE: &str = "source_line";

/// One matching line of text.
#[derive(Debug)]
pub struct Hit {
    pub offset: Offset,
    /// The item's type, else the record's.
    pub label: String,
    /// The path to the value, such as `payload.result`.
    pub field: String,
    /// The match and some of its line. `…` marks a cut.
    pub before: String,
    pub matched: String,
    pub after: String,
    /// Whether it is in an import's copy of a source line, and so may be in an event too.
    pub in_source: bool,
}

pub fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    RegexBuilder::new(pattern).case_insensitive(ignore_case).multi_line(true).crlf(true).build().map_err(|error| {
        // The last line says what is wrong. Those before it quote the pattern, which may be a secret.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Failure::new(ErrorKind::Invalid, "invalid_pattern", format!("the pattern is not a regular expression: {cause}; escape special characters with `\\`"))
    })
}

#[derive(Clone, Debug)]
pub struct Matcher {
    pattern: Regex,
    sieve: Option<Sieve>,
}

impl Matcher {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        Ok(Self {
            pattern: compile(pattern, ignore_case)?,
            sieve: Sieve::new(pattern, ignore_case),
        })
    }

    pub fn record(
        &self,
        record: &Line<&str>,
        emit: &mut dyn FnMut(Hit) -> Result<()>,
    ) -> Result<()> {
        if self.sieve.as_ref().is_some_and(|sieve| !sieve.passes(record.line())) {
            return Ok(());
        }
        let is_agent_event =
            record.family().is_some_and(|family| family == "loop" || family == "meta");
        let in_source = is_agent_event && record.event_type().is_some_and(|it| it == SOURCE_LINE);
        let label = || {
            let item_type = record.payload().and_then(|payload| payload.get("item_type")?.as_str());
            match item_type.or(record.event_type()).as_deref() {
                Some("turn_started") => "prompt".to_owned(),
                label => label.unwrap_or("record").chars().take(MATCH_CHARS).collect(),
            }
        };
        let mut search = Search {
            pattern: &self.pattern,
            offset: record.offset(),
            label: &label,
            in_source,
            path: Vec::new(),
            emit,
        };
        for (key, value) in record.json().members() {
            let is_bookkeeping = match &*key {
                "id" | "hash" | "prev_hash" | "batch_size" | "schema_version" => true,
                "v" | "ts" | "family" | "type" | "session_id" | "turn_id" | "branch_id"
                | "tier" | "provenance" => is_agent_event,
                _ => false,
            };
            if is_agent_event && key == "payload" && value.is_object() {
                search.path.push(Step::Key(key));
                let mut fields = value.members().filter(|(field, _)| field != "item_type");
                fields.try_for_each(|(field, value)| search.inside(Step::Key(field), value))?;
                search.path.pop();
            } else if !is_bookkeeping {
                if !is_agent_event {
                    search.text(&key)?;
                }
                search.inside(Step::Key(key), value)?;
            }
        }
        Ok(())
    }

    /// Searches something that is not a record.
    pub fn other(
        &self,
        label: &str,
        offset: Offset,
        json: Json<'_>,
        emit: &mut dyn FnMut(Hit) -> Result<()>,
    ) -> Result<()> {
        let label = || label.to_owned();
        Search {
            pattern: &self.pattern,
            offset,
            label: &label,
            in_source: false,
            path: Vec::new(),
            emit,
        }
        .value(json)
    }
}

enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

struct Search<'a, 'b> {
    pattern: &'b Regex,
    offset: Offset,
    label: &'b dyn Fn() -> String,
    in_source: bool,
    path: Vec<Step<'a>>,
    emit: &'b mut dyn FnMut(Hit) -> Result<()>,
}

impl<'a> Search<'a, '_> {
    fn inside(&mut self, step: Step<'a>, value: Json<'a>) -> Result<()> {
        self.path.push(step);
        self.value(value)?;
        self.path.pop();
        Ok(())
    }

    fn value(&mut self, json: Json<'a>) -> Result<()> {
        if json.is_array() {
            return json
                .elements()
                .enumerate()
                .try_for_each(|(index, element)| self.inside(Step::Index(index), element));
        }
        if json.is_object() {
            return json.members().try_for_each(|(key, value)| {
                self.text(&key)?;
                self.inside(Step::Key(key), value)
            });
        }
        match json.as_str() {
            // A source may hold as a string the JSON that its event holds as a value.
            Some(text) if self.in_source && self.path.len() < 8 && text.starts_with('{') => {
                let Ok(inner) = validate(&text, MAX_RECORD_DEPTH) else { return self.text(&text) };
                let Self { pattern, offset, label, in_source, .. } = *self;
                let path = self.path.iter().map(Step::borrowed).collect();
                Search { pattern, offset, label, in_source, path, emit: &mut *self.emit }
                    .value(inner)
            }
            Some(text) => self.text(&text),
            None if !json.text().ends_with(|last: char| last.is_ascii_digit()) => Ok(()),
            None => self.text(json.text()),
        }
    }

    /// Emits the first match of each line.
    fn text(&mut self, text: &str) -> Result<()> {
        let mut from = 0;
        while from < text.len()
            && let Some(found) = self.pattern.find_at(text, from)
        {
            let before =
                text[from..found.start()].rsplit('\n').next().unwrap_or_default().trim_start();
            let rest = if found.as_str().ends_with('\n') { "" } else { &text[found.end()..] };
            let after = rest.split('\n').next().unwrap_or_default();
            from = found.end() + after.len() + usize::from(!rest.is_empty() || found.is_empty());
            let cut_start = before.char_indices().rev().nth(BEFORE_CHARS).map(|_| {
                format!(
                    "…{}",
                    &before[before
                        .char_indices()
                        .rev()
                        .nth(BEFORE_CHARS - 1)
                        .map_or(0, |(at, _)| at)..]
                )
            });
            let mut field = String::new();
            for step in &self.path {
                let _ = match step {
                    Step::Key(key) => write!(
                        field,
                        "{}{}",
                        if field.is_empty() { "" } else { "." },
                        cut_end(key, MATCH_CHARS)
                    ),
                    Step::Index(index) => write!(field, "[{index}]"),
                };
            }
            (self.emit)(Hit {
                offset: self.offset,
                label: (self.label)(),
                field,
                before: cut_start.unwrap_or_else(|| before.to_owned()),
                matched: cut_end(found.as_str(), MATCH_CHARS),
                after: cut_end(after.trim_end(), AFTER_CHARS),
                in_source: self.in_source,
            })?;
        }
        Ok(())
    }
}

impl Step<'_> {
    fn borrowed(&self) -> Step<'_> {
        match self {
            Self::Key(key) => Step::Key(Cow::Borrowed(key)),
            Self::Index(index) => Step::Index(*index),
        }
    }
}

fn cut_end(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
