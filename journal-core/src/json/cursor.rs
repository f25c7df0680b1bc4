//! Going through a whole value in one pass.

use std::borrow::Cow;

use super::Json;
use super::value::value_end;

pub(super) const VERBATIM_KEY: &str = "$json";

/// Gives the parts of a value in the order of its text. Going down by [`Json::members`] reads a string
/// once for each level above it; this reads it once.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    rest: &'a str,
}

/// What a [`Cursor`] has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    /// The start of an array. Its elements come next.
    Array,
    /// The start of an object. Its keys and values come next. The object's end is not known yet, so the
    /// text of this [`Json`] runs on past it. Use it only to look at the object's members.
    Object(Json<'a>),
    /// A key, or any other value.
    Scalar(Json<'a>),
}

impl<'a> Cursor<'a> {
    /// A cursor before `json`.
    pub fn new(json: Json<'a>) -> Self {
        Self { rest: json.text() }
    }

    /// The next part, or `None` as it leaves an array or object.
    #[inline]
    pub fn step(&mut self) -> Option<Part<'a>> {
        let is_between = |byte| matches!(byte, b',' | b':' | b' ' | b'\t' | b'\r' | b'\n');
        let rest = self.rest.get(self.rest.bytes().position(|byte| !is_between(byte))?..)?;
        let (len, part) = match rest.as_bytes().first()? {
            b'[' => (1, Some(Part::Array)),
            b'{' => (1, Some(Part::Object(Json::new(rest)))),
            b']' | b'}' => (1, None),
            _ => {
                let len = value_end(rest.as_bytes(), 0).unwrap_or(rest.len());
                (len, Some(Part::Scalar(Json::new(rest.get(..len)?))))
            }
        };
        self.rest = rest.get(len..)?;
        part
    }

    /// Inside an object, its next key and the start of that key's value.
    #[inline]
    pub fn member(&mut self) -> Option<(Cow<'a, str>, Part<'a>)> {
        let Part::Scalar(key) = self.step()? else { return None };
        Some((key.as_str()?, self.step()?))
    }

    /// If the object that it has just entered is a [verbatim](super::JsonBuf::verbatim) value, moves past
    /// it and returns the string inside.
    pub fn take_verbatim(&mut self) -> Option<Json<'a>> {
        let mut ahead = self.clone();
        let mut scalar = || match ahead.step()? {
            Part::Scalar(scalar) => Some(scalar),
            _ => None,
        };
        // Nearly every object is ruled out by its first key, before the end of any value is looked for.
        scalar()?.as_str().filter(|key| key == VERBATIM_KEY)?;
        let string = scalar().filter(|value| value.text().starts_with('"'))?;
        ahead.step().is_none().then(|| {
            *self = ahead;
            string
        })
    }

    /// Moves past the rest of `part`, which it has just given.
    pub fn skip(&mut self, part: Part<'a>) {
        if !matches!(part, Part::Scalar(_)) {
            while let Some(inner) = self.step() {
                self.skip(inner);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes what starts with `part` again, with a space after each part.
    fn respell<'a>(cursor: &mut Cursor<'a>, part: Part<'a>) -> String {
        let (open, close) = match part {
            Part::Scalar(scalar) => return format!("{scalar} "),
            Part::Array => ("[ ", "] "),
            Part::Object(_) => ("{ ", "} "),
        };
        let mut text = open.to_owned();
        while let Some(inner) = cursor.step() {
            text += &respell(cursor, inner);
        }
        text + close
    }

    #[test]
    fn every_part_comes_once_and_in_order() {
        for (text, parts) in [
            ("-1.5e3", "-1.5e3 "),
            (r#""a,\"]""#, r#""a,\"]" "#),
            ("{ \"a\" :\n[1 , {},[]], \"}\":null}", r#"{ "a" [ 1 { } [ ] ] "}" null } "#),
        ] {
            let mut cursor = Cursor::new(Json::new(text));
            let first = cursor.step().unwrap();
            assert_eq!(respell(&mut cursor, first), parts);
            assert_eq!(cursor.step(), None);
        }
    }

    #[test]
    fn an_object_has_only_its_own_members() {
        let mut cursor = Cursor::new(Json::new(r#"{"a":{"b":[{"c":1}]} ,"d":2}"#));
        cursor.step();
        let (_, part) = cursor.member().unwrap();
        let Part::Object(object) = part else { panic!("{part:?}") };
        assert_eq!(Vec::from_iter(object.members().map(|(key, _)| key)), ["b"]);
        cursor.skip(part);
        assert_eq!(cursor.member(), Some(("d".into(), Part::Scalar(Json::new("2")))));
    }
}
