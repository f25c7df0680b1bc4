//! Going through the keys, strings and numbers of a record.
//!
//! People search a session to see what a redaction will take out, and search the copy to see that it
//! is gone. So both get their texts from [`visit`], and from nowhere else.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::ControlFlow::{self, Continue};

use journal_core::json::{Cursor, Part, validate_value};
use journal_core::{Json, MAX_RECORD_DEPTH};

use super::pictures::is_picture_member;

/// A built-in fold's snapshot keeps what a record holds a few levels further down.
const MAX_DEPTH: usize = MAX_RECORD_DEPTH + 4;

/// From this depth on, JSON in a string is only text. The limit bounds the work on strings in strings.
const MAX_DEPTH_OF_JSON_IN_STRINGS: usize = 8;

/// Is shown each [`Text`], and says whether to go on.
pub type Visitor<'v> = &'v mut dyn FnMut(&Text<'_>) -> ControlFlow<()>;

/// Shows `visitor` each key, string and number in `json`, in stored order. It leaves out `null`, `true`,
/// `false`, and data that its object labels as a picture.
///
/// A [verbatim](journal_core::JsonBuf::verbatim) value is one text, which the visitor can
/// [go into](Text::visit_inside). If `json` [is imported](Source::Imported), so is any string that holds
/// a JSON object.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use journal_core::JsonBuf;
/// use journal_search::text::{Source, visit};
///
/// let json = JsonBuf::parse(r#"{"env": ["A=1", 2, null]}"#)?;
/// let mut texts = Vec::new();
/// let _ = visit(json.as_json(), Source::Native, &mut |text| {
///     texts.push(text.decoded().into_owned());
///     ControlFlow::Continue(())
/// });
/// assert_eq!(texts, ["env", "A=1", "2"]);
/// # Ok::<(), journal_core::json::JsonError>(())
/// ```
pub fn visit(json: Json<'_>, source: Source, visitor: Visitor<'_>) -> ControlFlow<()> {
    Walk::run(json, &[], Scope { source, in_verbatim: false }, visitor)
}

/// `text` as JSON, if it is one value that a record or a snapshot could hold.
pub fn parse(text: &str) -> Option<Json<'_>> {
    validate_value(text, MAX_DEPTH).ok()
}

/// Where some JSON came from, which decides whether its strings are looked into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Only a verbatim value holds JSON.
    Native,
    /// It came from a tool's transcript. A tool may write as a string the JSON that its event has as a
    /// value, and a pattern must find the same in both.
    Imported,
}

impl Source {
    /// [`Imported`](Self::Imported) if the condition holds, and otherwise [`Native`](Self::Native).
    pub fn imported_if(condition: bool) -> Self {
        if condition { Self::Imported } else { Self::Native }
    }
}

/// One step on the way down to a [`Text`].
#[derive(Clone, Debug)]
pub enum Step<'a> {
    /// Into a member of an object.
    Key {
        /// The member's key.
        name: Cow<'a, str>,
        /// The object. Its text runs on past its end, so use it only to look at its members.
        object: Json<'a>,
    },
    /// Into an element of an array.
    Index(usize),
}

impl Step<'_> {
    /// The key, if this is a step into an object.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Key { name, .. } => Some(name),
            Self::Index(_) => None,
        }
    }
}

/// What a [`Text`] is in its JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// The key of a member.
    Key,
    /// A string or a number.
    Value,
    /// The string inside a verbatim value's wrapper.
    Verbatim,
}

/// A key, a string or a number.
#[derive(Debug)]
pub struct Text<'a> {
    /// What it is.
    pub kind: TextKind,
    /// How it is stored. This is a part of the JSON text that is being visited.
    pub json: Json<'a>,
    /// The way to it from the top of the record. A key has the same path as its value.
    pub path: &'a [Step<'a>],
    scope: Scope,
    skips_value: Cell<bool>,
}

impl<'a> Text<'a> {
    /// What it says, with its quotes and escapes undone.
    pub fn decoded(&self) -> Cow<'a, str> {
        match self.path.last() {
            Some(Step::Key { name, .. }) if self.kind == TextKind::Key => Cow::Borrowed(name),
            _ => self.json.to_text(),
        }
    }

    /// If this is a key, the visit passes over its value.
    pub fn skip_value(&self) {
        self.skips_value.set(true);
    }

    /// If this text holds JSON, shows `visitor` the texts in that. `decoded` is what
    /// [`decoded`](Self::decoded) gave, or a changed copy of it.
    ///
    /// The result is `None` if there is no JSON to go into. That can be so for a verbatim value too,
    /// since anyone can append the wrapper.
    pub fn visit_inside(&self, decoded: &str, visitor: Visitor<'_>) -> Option<ControlFlow<()>> {
        let is_verbatim = self.kind == TextKind::Verbatim;
        let may_hold_json = is_verbatim
            || (self.kind == TextKind::Value
                && self.scope.source == Source::Imported
                && self.path.len() < MAX_DEPTH_OF_JSON_IN_STRINGS
                && decoded.starts_with('{'));
        let json = may_hold_json.then(|| parse(decoded))??;
        let scope = Scope { in_verbatim: self.scope.in_verbatim || is_verbatim, ..self.scope };
        Some(Walk::run(json, self.path, scope, visitor))
    }
}

#[derive(Clone, Copy, Debug)]
struct Scope {
    source: Source,
    /// No marker counts inside a verbatim value, not even that of another.
    in_verbatim: bool,
}

struct Walk<'a, 'v> {
    cursor: Cursor<'a>,
    path: Vec<Step<'a>>,
    scope: Scope,
    visitor: Visitor<'v>,
}

impl<'a, 'v> Walk<'a, 'v> {
    fn run(
        json: Json<'a>,
        above: &[Step<'a>],
        scope: Scope,
        visitor: Visitor<'v>,
    ) -> ControlFlow<()> {
        let mut path = Vec::with_capacity(above.len() + 8);
        path.extend_from_slice(above);
        let mut walk = Self { cursor: Cursor::new(json), path, scope, visitor };
        walk.cursor.step().map_or(Continue(()), |part| walk.value(part))
    }

    /// Visits the value that starts with `part`, and moves the cursor past it.
    fn value(&mut self, part: Part<'a>) -> ControlFlow<()> {
        match part {
            Part::Scalar(json) if json.is_null() || json.as_bool().is_some() => Continue(()),
            Part::Scalar(json) => self.show(TextKind::Value, json).map_continue(drop),
            Part::Array => self.elements(),
            Part::Object(object) => {
                if !self.scope.in_verbatim
                    && let Some(json) = self.cursor.take_verbatim()
                {
                    return self.show(TextKind::Verbatim, json).map_continue(drop);
                }
                self.members(object)
            }
        }
    }

    fn elements(&mut self) -> ControlFlow<()> {
        for index in 0.. {
            let Some(element) = self.cursor.step() else { break };
            self.path.push(Step::Index(index));
            self.value(element)?;
            self.path.pop();
        }
        Continue(())
    }

    fn members(&mut self, object: Json<'a>) -> ControlFlow<()> {
        while let Some(Part::Scalar(key)) = self.cursor.step()
            && let Some(value) = self.cursor.step()
        {
            let name = key.as_str().unwrap_or_default();
            let is_picture =
                matches!(value, Part::Scalar(value) if is_picture_member(object, &name, value));
            self.path.push(Step::Key { name, object });
            if self.show(TextKind::Key, key)? || is_picture {
                self.cursor.skip(value);
            } else {
                self.value(value)?;
            }
            self.path.pop();
        }
        Continue(())
    }

    /// Shows the visitor one text, and gives whether it asked to skip the value.
    #[inline]
    fn show(&mut self, kind: TextKind, json: Json<'a>) -> ControlFlow<(), bool> {
        let text =
            Text { kind, json, path: &self.path, scope: self.scope, skips_value: false.into() };
        (self.visitor)(&text)?;
        Continue(text.skips_value.get())
    }
}
