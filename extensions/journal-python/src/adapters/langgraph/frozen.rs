//! An object's content at one moment, to compare other objects with and to make copies from.
//!
//! That works for plain data, and for the models whose whole state is in their fields. It runs no
//! Python code. Anything else can't be frozen, and is left to the serializer.

use journal_adapters::langgraph::format::MIN_BLOB_BYTES;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use super::calls::Object;

/// It also ends the walk through a value that contains itself.
const MAX_DEPTH: usize = 64;

pub enum Frozen {
    /// Something that can't be changed, and so is shared.
    Atom(Py<PyAny>),
    List(Vec<Self>),
    Tuple(Vec<Self>),
    Dict(Vec<(Py<PyAny>, Self)>),
    Model(Box<Model>),
}

/// An object of a pydantic class.
pub struct Model {
    class: Py<PyType>,
    fields: Frozen,
    /// The fields that its class doesn't declare.
    extra: Frozen,
    /// The set of the names of the fields that it was given. No caller has this set.
    given: Py<PyAny>,
}

/// The methods of `object` by which `copy.copy` makes a model.
pub struct Maker<'py> {
    new: Object<'py>,
    set_attribute: Object<'py>,
}

impl<'py> Maker<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        let object = py.get_type::<PyAny>();
        let new = object.getattr(intern!(py, "__new__"))?;
        Ok(Self { new, set_attribute: object.getattr(intern!(py, "__setattr__"))? })
    }
}

fn is_atom(object: &Object<'_>) -> bool {
    if object.is_exact_instance_of::<PyString>() || object.is_exact_instance_of::<PyBytes>() {
        // A blob may be erased, and would crowd whole threads out of the cache.
        return object.len().is_ok_and(|len| len < MIN_BLOB_BYTES);
    }
    object.is_none()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyFloat>()
}

/// The bytes of an object, without those of the objects that it refers to.
fn size_of_object(object: &Py<PyAny>, py: Python<'_>) -> usize {
    let size = object.bind(py).call_method0(intern!(py, "__sizeof__"));
    size.and_then(|size| size.extract()).unwrap_or_default()
}

/// `==` would take 1 for `True`, and 0.0 for -0.0.
fn is_same_atom(atom: &Py<PyAny>, other: &Object<'_>) -> bool {
    if atom.is(other) {
        return true;
    }
    let atom = atom.bind(other.py());
    match (atom.cast_exact::<PyFloat>(), other.cast_exact::<PyFloat>()) {
        (Ok(float), Ok(other)) => float.value().to_bits() == other.value().to_bits(),
        _ => atom.get_type().is(other.get_type()) && atom.eq(other).unwrap_or(false),
    }
}

impl Frozen {
    /// `models` are the pydantic classes that can be frozen.
    pub fn of(object: &Object<'_>, models: &Bound<'_, PyTuple>) -> Option<Self> {
        Self::at_depth(object, models, 0)
    }

    fn at_depth(object: &Object<'_>, models: &Bound<'_, PyTuple>, depth: usize) -> Option<Self> {
        if is_atom(object) {
            return Some(Self::Atom(object.clone().unbind()));
        }
        if depth > MAX_DEPTH {
            return None;
        }
        let freeze = |inner: Object<'_>| Self::at_depth(&inner, models, depth + 1);
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            let entry = |(key, value): (Object<'_>, _)| {
                is_atom(&key).then_some(())?;
                Some((key.unbind(), freeze(value)?))
            };
            // An allocation below may let another thread run, and change the dict itself.
            return dict.copy().ok()?.iter().map(entry).collect::<Option<_>>().map(Self::Dict);
        }
        if let Ok(list) = object.cast_exact::<PyList>() {
            return list.iter().map(freeze).collect::<Option<_>>().map(Self::List);
        }
        if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            return tuple.iter().map(freeze).collect::<Option<_>>().map(Self::Tuple);
        }
        let (py, class) = (object.py(), object.get_type());
        let get = |name| object.getattr(name).ok();
        if !models.iter().any(|model| model.is(&class))
            || !get(intern!(py, "__pydantic_private__"))?.is_none()
        {
            return None;
        }
        let given = get(intern!(py, "__pydantic_fields_set__"))?;
        Some(Self::Model(Box::new(Model {
            class: class.unbind(),
            fields: freeze(get(intern!(py, "__dict__"))?)?,
            extra: freeze(get(intern!(py, "__pydantic_extra__"))?)?,
            given: given.call_method0(intern!(py, "copy")).ok()?.unbind(),
        })))
    }

    /// How many models are in it, at any depth.
    pub fn count_models(&self) -> usize {
        match self {
            Self::Atom(_) => 0,
            Self::List(items) | Self::Tuple(items) => items.iter().map(Self::count_models).sum(),
            Self::Dict(entries) => entries.iter().map(|(_, value)| value.count_models()).sum(),
            Self::Model(model) => 1 + model.fields.count_models() + model.extra.count_models(),
        }
    }

    /// The bytes that it keeps alive, if it shares none of its atoms with anything else.
    pub fn size(&self, py: Python<'_>) -> usize {
        let entry = |(key, value): &(Py<PyAny>, Self)| {
            size_of_val(key) + size_of_object(key, py) + value.size(py)
        };
        size_of::<Self>()
            + match self {
                Self::Atom(atom) => size_of_object(atom, py),
                Self::List(items) | Self::Tuple(items) => items.iter().map(|it| it.size(py)).sum(),
                Self::Dict(entries) => entries.iter().map(entry).sum(),
                Self::Model(model) => {
                    model.fields.size(py) + model.extra.size(py) + size_of_object(&model.given, py)
                }
            }
    }

    /// A new object, which shares nothing with any other that could be changed.
    pub fn thaw<'py>(&self, maker: &Maker<'py>) -> PyResult<Object<'py>> {
        let py = maker.new.py();
        let thaw_all = |items: &[Self]| -> PyResult<Vec<_>> {
            items.iter().map(|item| item.thaw(maker)).collect()
        };
        Ok(match self {
            Self::Atom(atom) => atom.bind(py).clone(),
            Self::List(items) => PyList::new(py, thaw_all(items)?)?.into_any(),
            Self::Tuple(items) => PyTuple::new(py, thaw_all(items)?)?.into_any(),
            Self::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, value) in entries {
                    dict.set_item(key, value.thaw(maker)?)?;
                }
                dict.into_any()
            }
            Self::Model(model) => {
                let object = maker.new.call1((&model.class,))?;
                let given = model.given.bind(py).call_method0(intern!(py, "copy"))?;
                for (name, value) in [
                    (intern!(py, "__dict__"), model.fields.thaw(maker)?),
                    (intern!(py, "__pydantic_extra__"), model.extra.thaw(maker)?),
                    (intern!(py, "__pydantic_fields_set__"), given),
                    (intern!(py, "__pydantic_private__"), py.None().into_bound(py)),
                ] {
                    maker.set_attribute.call1((&object, name, value))?;
                }
                object
            }
        })
    }

    /// Whether `object` is like this in all that a serializer could see, a dict's order included.
    pub fn matches(&self, object: &Object<'_>) -> bool {
        let matches = |(frozen, inner): (&Self, Object<'_>)| frozen.matches(&inner);
        match self {
            Self::Atom(atom) => is_same_atom(atom, object),
            Self::List(items) => object.cast_exact::<PyList>().is_ok_and(|list| {
                list.len() == items.len() && items.iter().zip(list.iter()).all(matches)
            }),
            Self::Tuple(items) => object.cast_exact::<PyTuple>().is_ok_and(|tuple| {
                tuple.len() == items.len() && items.iter().zip(tuple.iter()).all(matches)
            }),
            Self::Dict(entries) => object.cast_exact::<PyDict>().is_ok_and(|dict| {
                dict.len() == entries.len()
                    && entries.iter().zip(dict.iter()).all(|((key, value), (other_key, other))| {
                        is_same_atom(key, &other_key) && value.matches(&other)
                    })
            }),
            Self::Model(model) => {
                let py = object.py();
                let has =
                    |name, frozen: &Self| object.getattr(name).is_ok_and(|it| frozen.matches(&it));
                model.class.is(object.get_type())
                    && has(intern!(py, "__dict__"), &model.fields)
                    && has(intern!(py, "__pydantic_extra__"), &model.extra)
            }
        }
    }

    /// A hash that two share if one [matches](Self::matches) the other's object. It only has to tell
    /// a thread's own elements apart, quickly.
    pub fn hash(&self, py: Python<'_>) -> u64 {
        let mix = |hash: u64, more: u64| {
            (hash.rotate_left(26) ^ more).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        // A string keeps its hash, so its length costs nothing.
        let of_atom = |atom: &Py<PyAny>| match atom.bind(py).cast_exact::<PyFloat>() {
            Ok(float) => float.value().to_bits(),
            Err(_) => atom.bind(py).hash().unwrap_or_default() as u64,
        };
        match self {
            Self::Atom(atom) => mix(atom.bind(py).get_type().as_ptr().addr() as u64, of_atom(atom)),
            Self::List(items) => items.iter().fold(1, |hash, item| mix(hash, item.hash(py))),
            Self::Tuple(items) => items.iter().fold(2, |hash, item| mix(hash, item.hash(py))),
            Self::Dict(entries) => entries
                .iter()
                .fold(3, |hash, (key, value)| mix(mix(hash, of_atom(key)), value.hash(py))),
            Self::Model(model) => mix(model.fields.hash(py), model.extra.hash(py)),
        }
    }
}
