//! Loading messages by the example of one that the serializer has loaded.
//!
//! Most of what the serializer spends on a message goes on validating it. If it has given one back
//! with exactly the fields that were stored, then it does the same for another of that class and
//! shape, which differs only in its texts and numbers. So the other can be put together directly.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use super::encode::MIN_BLOB_BYTES;
use super::frozen::{Frozen, Model, Object};
use super::value::Value;

pub struct Example {
    /// How the serializer names the class: an extension's code, and the strings beside the fields.
    code: i8,
    names: [String; 3],
    model: Model,
}

/// The parts of a pydantic object, as the serializer spells it.
fn model_parts<'a>(value: &'a Value<'a>) -> Option<(i8, [&'a str; 3], &'a Value<'a>)> {
    let Value::Ext(code, inner) = value else { return None };
    let [module, class, fields, method] = inner.items() else { return None };
    Some((*code, [module.as_str()?, class.as_str()?, method.as_str()?], fields))
}

impl Example {
    pub fn may_be_one(value: &Value<'_>) -> bool {
        model_parts(value).is_some()
    }

    /// `loaded` is what the serializer made of `value`. It is `None` if that changed anything.
    pub fn new(value: &Value<'_>, loaded: &Object<'_>, frozen: Frozen) -> Option<Self> {
        let (code, names, _) = model_parts(value)?;
        let Frozen::Model(model) = frozen else { return None };
        let example = Self { code, names: names.map(str::to_owned), model: *model };
        example.follow(loaded.py(), value)?.matches(loaded).then_some(example)
    }

    /// What the serializer would make of `value`, if that is of this class and shape.
    pub fn follow(&self, py: Python<'_>, value: &Value<'_>) -> Option<Frozen> {
        let (code, names, fields) = model_parts(value)?;
        if code != self.code || names != self.names {
            return None;
        }
        Some(Frozen::Model(Box::new(Model {
            fields: fill(py, &self.model.fields, fields)?,
            extra: Frozen::Dict(Vec::new()),
            class: self.model.class.clone_ref(py),
            given: self.model.given.clone_ref(py),
        })))
    }
}

/// `value`, if it has the shape of `example`: the same keys, lengths and types.
fn fill(py: Python<'_>, example: &Frozen, value: &Value<'_>) -> Option<Frozen> {
    match (example, value) {
        (Frozen::Atom(atom), value) => fill_atom(atom.bind(py), value).map(Frozen::Atom),
        (Frozen::List(examples), Value::Array(items)) if examples.len() == items.len() => {
            let items = examples.iter().zip(items).map(|(example, item)| fill(py, example, item));
            items.collect::<Option<_>>().map(Frozen::List)
        }
        (Frozen::Dict(examples), Value::Map(items)) if 2 * examples.len() == items.len() => {
            let mut entries = Vec::with_capacity(examples.len());
            for ((key, example), pair) in examples.iter().zip(items.chunks_exact(2)) {
                let name = text_of(key.bind(py)).filter(|name| pair[0].as_str() == Some(name))?;
                // A validator chooses by a `type`, and may set it.
                if let ("type", Frozen::Atom(tag)) = (name, example)
                    && text_of(tag.bind(py)) != pair[1].as_str()
                {
                    return None;
                }
                entries.push((key.clone_ref(py), fill(py, example, &pair[1])?));
            }
            Some(Frozen::Dict(entries))
        }
        _ => None,
    }
}

fn fill_atom(example: &Object<'_>, value: &Value<'_>) -> Option<Py<PyAny>> {
    let py = example.py();
    match value {
        Value::Nil if example.is_none() => Some(py.None()),
        Value::Bool(it) if example.is_exact_instance_of::<PyBool>() => it.into_py_any(py).ok(),
        Value::Int(it) if example.is_exact_instance_of::<PyInt>() => it.into_py_any(py).ok(),
        Value::Float(it) if example.is_exact_instance_of::<PyFloat>() => it.into_py_any(py).ok(),
        Value::Str(text) if text.len() < MIN_BLOB_BYTES => {
            text_of(example)?;
            text.into_py_any(py).ok()
        }
        _ => None,
    }
}

fn text_of<'a>(object: &'a Object<'_>) -> Option<&'a str> {
    object.cast_exact::<PyString>().ok()?.to_str().ok()
}
