//! Python objects as JSON text.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use journal_adapters::exact::{BYTES_TAG, DICT_TAG, FLOAT_TAG, TAGS, TUPLE_TAG};
use journal_core::ErrorKind;
use journal_core::json::quote;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::dialect::{Dialect, MAX_DEPTH};
use crate::error::{Error, Result};

/// An error shows this many steps of a path, and this many characters of each key.
const MAX_STEPS_SHOWN: usize = 32;
const MAX_KEY_CHARS: usize = 64;

/// What an error calls the whole value, at the start of a path.
#[derive(Clone, Copy)]
pub enum Place {
    Named(&'static str),
    /// One of a batch, counting from 0.
    Event(usize),
}

/// A value's JSON text, with its keys in their order. A value that `dialect` can't hold is refused
/// with its path.
pub fn to_text(value: &Bound<'_, PyAny>, dialect: Dialect, place: Place) -> Result<String> {
    let mut encoder = Encoder { out: String::with_capacity(512), dialect };
    let (why, steps) = match encoder.value(value, 0) {
        Ok(()) => return Ok(encoder.out),
        Err(Stop::Python(error)) => return Err(error.into()),
        Err(Stop::Refused { why, steps }) => (why, steps),
    };
    let mut path = match place {
        Place::Named(name) => name.to_owned(),
        Place::Event(index) => format!("events[{index}]"),
    };
    path.extend(steps.iter().rev().take(MAX_STEPS_SHOWN).map(String::as_str));
    let code = if steps.len() > MAX_DEPTH { "too_deep" } else { "invalid_event" };
    Err(Error::new(ErrorKind::Invalid, code, format!("{path} can't be stored as JSON: {why}")))
}

enum Stop {
    Python(PyErr),
    /// `steps` is the path to the value, from the inside out.
    Refused {
        why: String,
        steps: Vec<String>,
    },
}

impl Stop {
    fn refused(why: impl Into<String>) -> Self {
        Self::Refused { why: why.into(), steps: Vec::new() }
    }

    /// The same, as the container sees it in which the value is at `step`.
    fn at(mut self, step: impl std::fmt::Debug) -> Self {
        if let Self::Refused { steps, .. } = &mut self {
            steps.push(format!("[{step:?}]"));
        }
        self
    }
}

impl From<PyErr> for Stop {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

type Member<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

struct Encoder {
    out: String,
    dialect: Dialect,
}

impl Encoder {
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> Result<(), Stop> {
        let is_exact = self.dialect == Dialect::Exact;
        if depth > MAX_DEPTH {
            return Err(Stop::refused("it is nested too deep, or contains itself"));
        } else if let Ok(text) = value.cast::<PyString>() {
            self.string(text)?;
        } else if let Ok(dict) = value.cast::<PyDict>() {
            self.dict(dict, depth)?;
        } else if value.is_none() {
            self.out.push_str("null");
        } else if let Ok(flag) = value.cast::<PyBool>() {
            self.out.push_str(if flag.is_true() { "true" } else { "false" });
        } else if let Ok(integer) = value.cast::<PyInt>() {
            self.integer(integer)?;
        } else if let Ok(list) = value.cast::<PyList>() {
            self.list(list.iter(), depth)?;
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.float(float.value())?;
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            match is_exact {
                true => self.tagged(TUPLE_TAG, |this| this.list(tuple.iter(), depth))?,
                false => self.list(tuple.iter(), depth)?,
            }
        } else if let (Ok(bytes), true) = (value.cast::<PyBytes>(), is_exact) {
            self.tagged_text(BYTES_TAG, &BASE64_STANDARD.encode(bytes.as_bytes()))?;
        } else {
            return Err(Stop::refused(format!("its type is {}", value.get_type().name()?)));
        }
        Ok(())
    }

    fn tagged(
        &mut self,
        tag: &str,
        write: impl FnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.out.extend(["{\"", tag, "\":"]);
        write(self)?;
        self.out.push('}');
        Ok(())
    }

    fn tagged_text(&mut self, tag: &str, text: &str) -> Result<(), Stop> {
        self.tagged(tag, |this| {
            quote(text, &mut this.out);
            Ok(())
        })
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> Result<(), Stop> {
        if let Ok(text) = text.to_str() {
            quote(text, &mut self.out);
            return Ok(());
        }
        if self.dialect == Dialect::Plain {
            return Err(Stop::refused("it has a lone surrogate, which is not Unicode"));
        }
        let units = text.call_method1("encode", ("utf-32-le", "surrogatepass"))?;
        let mut piece = String::new();
        self.out.push('"');
        for unit in units.extract::<&[u8]>().map_err(PyErr::from)?.as_chunks().0 {
            let unit = u32::from_le_bytes(*unit);
            if let Some(character) = char::from_u32(unit) {
                piece.clear();
                quote(character.encode_utf8(&mut [0; 4]), &mut piece);
                self.out.push_str(&piece[1..piece.len() - 1]);
            } else {
                let _ = write!(self.out, "\\u{unit:04x}");
            }
        }
        self.out.push('"');
        Ok(())
    }

    fn integer(&mut self, integer: &Bound<'_, PyInt>) -> Result<(), Stop> {
        if let Ok(small) = integer.extract::<i64>() {
            let _ = write!(self.out, "{small}");
            return Ok(());
        }
        // A subclass, such as an enum, may print itself otherwise.
        let digits = integer.py().get_type::<PyInt>().call_method1("__repr__", (integer,));
        let digits = digits.map_err(|_| Stop::refused("it has too many digits"))?;
        self.out.push_str(&digits.to_string());
        Ok(())
    }

    fn float(&mut self, float: f64) -> Result<(), Stop> {
        if float.is_finite() {
            self.out.push_str(ryu::Buffer::new().format_finite(float));
            return Ok(());
        }
        let name = float.to_string().to_lowercase();
        match self.dialect {
            Dialect::Plain => Err(Stop::refused(format!("it is {name}"))),
            Dialect::Exact => self.tagged_text(FLOAT_TAG, &name),
        }
    }

    fn list<'py>(
        &mut self,
        elements: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> Result<(), Stop> {
        self.out.push('[');
        for (index, element) in elements.enumerate() {
            self.separate(index);
            self.value(&element, depth + 1).map_err(|stop| stop.at(index))?;
        }
        self.out.push(']');
        Ok(())
    }

    fn dict(&mut self, dict: &Bound<'_, PyDict>, depth: usize) -> Result<(), Stop> {
        // The members are taken first: Python code that runs meanwhile lets other threads change them.
        let members: Vec<Member<'_>> = match dict.is_exact_instance_of::<PyDict>() {
            true => dict.iter().collect(),
            // A subclass, such as `OrderedDict`, may keep an order of its own.
            false => dict.as_mapping().items()?.extract()?,
        };
        if self.dialect == Dialect::Exact && needs_pairs(&members) {
            return self.tagged(DICT_TAG, |this| this.pairs(&members, depth));
        }
        self.out.push('{');
        for (index, (key, value)) in members.iter().enumerate() {
            let Ok(key) = key.cast::<PyString>() else {
                return Err(Stop::refused(format!(
                    "it has a key of type {}",
                    key.get_type().name()?
                )));
            };
            let at_key = |stop: Stop| {
                stop.at(key.to_string_lossy().chars().take(MAX_KEY_CHARS).collect::<String>())
            };
            self.separate(index);
            self.string(key).map_err(at_key)?;
            self.out.push(':');
            self.value(value, depth + 1).map_err(at_key)?;
        }
        self.out.push('}');
        Ok(())
    }

    fn pairs(&mut self, members: &[Member<'_>], depth: usize) -> Result<(), Stop> {
        self.out.push('[');
        for (index, (key, value)) in members.iter().enumerate() {
            self.separate(index);
            let pair = [key.clone(), value.clone()];
            self.list(pair.into_iter(), depth + 1).map_err(|stop| stop.at(index))?;
        }
        self.out.push(']');
        Ok(())
    }

    /// Writes the comma that goes before every element but the first.
    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.out.push(',');
        }
    }
}

/// Whether a dict would not come back from a JSON object with the same members.
fn needs_pairs(members: &[Member<'_>]) -> bool {
    match members {
        [(key, _)] if key.extract::<&str>().is_ok_and(|key| TAGS.contains(&key)) => true,
        _ => members.iter().any(|(key, _)| !key.is_instance_of::<PyString>()),
    }
}
