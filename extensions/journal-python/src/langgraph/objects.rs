//! Copying, comparing and hashing a list's elements without running any Python code.
//!
//! That works for plain data, and for the models whose whole state is in their fields. For anything
//! else, each function here gives up, and the element is left to the serializer.

use std::hash::Hasher;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::encode::MIN_BLOB_BYTES;

/// It also ends the walk through a value that contains itself.
const MAX_DEPTH: usize = 64;

pub type Object<'py> = Bound<'py, PyAny>;

pub struct Objects<'py> {
    /// The pydantic classes that are known.
    models: Vec<Object<'py>>,
    new: Object<'py>,
    set_attribute: Object<'py>,
}

/// A hash that only has to tell a thread's own elements apart, quickly.
#[derive(Default)]
pub struct Mixer(u64);

impl Hasher for Mixer {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0.rotate_left(26) ^ number).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }
}

fn is_immutable(object: &Object<'_>) -> bool {
    object.is_none()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyBytes>()
}

/// Whether a cache should not hold it, as a thread's size counts no blob.
fn is_huge(object: &Object<'_>) -> bool {
    (object.is_exact_instance_of::<PyString>() || object.is_exact_instance_of::<PyBytes>())
        && object.len().is_ok_and(|len| len >= MIN_BLOB_BYTES)
}

/// A model's fields, and those that its class doesn't declare.
pub fn fields<'py>(model: &Object<'py>) -> Option<[Object<'py>; 2]> {
    let py = model.py();
    let declared = model.getattr(intern!(py, "__dict__")).ok()?;
    Some([declared, model.getattr(intern!(py, "__pydantic_extra__")).ok()?])
}

impl<'py> Objects<'py> {
    pub fn new(models: &Bound<'py, PyTuple>) -> PyResult<Self> {
        let py = models.py();
        let object = py.get_type::<PyAny>();
        let new = object.getattr(intern!(py, "__new__"))?;
        let set_attribute = object.getattr(intern!(py, "__setattr__"))?;
        Ok(Self { models: models.iter().collect(), new, set_attribute })
    }

    pub fn is_model(&self, object: &Object<'py>) -> bool {
        let class = object.get_type();
        self.models.iter().any(|model| model.is(&class))
    }

    /// A copy that shares nothing with `object` that could be changed.
    pub fn copy(&self, object: &Object<'py>) -> Option<Object<'py>> {
        self.copy_at(object, 0)
    }

    fn copy_at(&self, object: &Object<'py>, depth: usize) -> Option<Object<'py>> {
        let py = object.py();
        if is_immutable(object) {
            return Some(object.clone());
        }
        if depth > MAX_DEPTH {
            return None;
        }
        let copy = |inner: Object<'py>| self.copy_at(&inner, depth + 1);
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            let copied = dict.copy().ok()?;
            for (key, inner) in copied.iter() {
                if !is_immutable(&key) {
                    return None;
                }
                if !is_immutable(&inner) {
                    copied.set_item(key, copy(inner)?).ok()?;
                }
            }
            return Some(copied.into_any());
        }
        if let Ok(list) = object.cast_exact::<PyList>() {
            let items = list.iter().map(copy).collect::<Option<Vec<_>>>()?;
            return Some(PyList::new(py, items).ok()?.into_any());
        }
        if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            let items = tuple.iter().map(copy).collect::<Option<Vec<_>>>()?;
            return Some(PyTuple::new(py, items).ok()?.into_any());
        }
        if !self.is_model(object) {
            return None;
        }
        let [declared, extra] = fields(object)?;
        self.model_like(object, [copy(declared)?, copy(extra)?])
    }

    /// A model of the class of `example`, with these [`fields`]. It is made as `copy.copy` makes one.
    pub fn model_like(
        &self,
        example: &Object<'py>,
        fields: [Object<'py>; 2],
    ) -> Option<Object<'py>> {
        let py = example.py();
        let (private, given) =
            (intern!(py, "__pydantic_private__"), intern!(py, "__pydantic_fields_set__"));
        if !example.getattr(private).ok()?.is_none() {
            return None;
        }
        let [declared, extra] = fields;
        let model = self.new.call1((example.get_type(),)).ok()?;
        for (name, value) in [
            (intern!(py, "__dict__"), declared),
            (intern!(py, "__pydantic_extra__"), extra),
            (given, example.getattr(given).ok()?.call_method0(intern!(py, "copy")).ok()?),
            (private, py.None().into_bound(py)),
        ] {
            self.set_attribute.call1((&model, name, value)).ok()?;
        }
        Some(model)
    }

    /// Whether the two are alike in all that a serializer could see. `==` would not do, since it
    /// takes 1 for `True`, and passes over the order of a dict. `known` must be a [copy](Self::copy).
    pub fn is_same(&self, known: &Object<'py>, other: &Object<'py>) -> bool {
        if known.is(other) {
            return true;
        }
        if !known.get_type().is(other.get_type()) {
            return false;
        }
        let is_same = |(known, other): (Object<'py>, Object<'py>)| self.is_same(&known, &other);
        if let (Ok(known), Ok(other)) = (known.cast_exact::<PyDict>(), other.cast_exact::<PyDict>())
        {
            return known.len() == other.len()
                && known.iter().zip(other.iter()).all(
                    |((key, value), (other_key, other_value))| {
                        is_same((key, other_key)) && is_same((value, other_value))
                    },
                );
        }
        if let (Ok(known), Ok(other)) = (known.cast_exact::<PyList>(), other.cast_exact::<PyList>())
        {
            return known.len() == other.len() && known.iter().zip(other.iter()).all(is_same);
        }
        if let (Ok(known), Ok(other)) =
            (known.cast_exact::<PyTuple>(), other.cast_exact::<PyTuple>())
        {
            return known.len() == other.len() && known.iter().zip(other.iter()).all(is_same);
        }
        if let (Ok(known), Ok(other)) =
            (known.cast_exact::<PyFloat>(), other.cast_exact::<PyFloat>())
        {
            return known.value().to_bits() == other.value().to_bits();
        }
        if is_immutable(known) {
            return known.eq(other).unwrap_or(false);
        }
        fields(known)
            .zip(fields(other))
            .is_some_and(|(known, other)| known.into_iter().zip(other).all(is_same))
    }

    /// A hash that objects share if they are [the same](Self::is_same).
    pub fn hash(&self, object: &Object<'py>) -> Option<u64> {
        let mut mixer = Mixer::default();
        self.mix(object, 0, &mut mixer)?;
        Some(mixer.finish())
    }

    fn mix(&self, object: &Object<'py>, depth: usize, mixer: &mut Mixer) -> Option<()> {
        if depth > MAX_DEPTH || is_huge(object) {
            return None;
        }
        mixer.write_u64(object.get_type().as_ptr().addr() as u64);
        if let Ok(float) = object.cast_exact::<PyFloat>() {
            mixer.write_u64(float.value().to_bits());
            return Some(());
        }
        if is_immutable(object) {
            // A string keeps its hash, so its length costs nothing.
            mixer.write_u64(object.hash().ok()? as u64);
            return Some(());
        }
        let mut mix = |inner: Object<'py>| self.mix(&inner, depth + 1, mixer);
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            dict.iter().try_for_each(|(key, value)| mix(key).and_then(|()| mix(value)))
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            list.iter().try_for_each(mix)
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            tuple.iter().try_for_each(mix)
        } else if self.is_model(object) {
            fields(object)?.into_iter().try_for_each(mix)
        } else {
            None
        }
    }
}
