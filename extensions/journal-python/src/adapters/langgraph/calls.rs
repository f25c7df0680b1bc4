//! Calling the caller's serializer, and the package's own Python code.

use journal_adapters::langgraph::Serialized;
use pyo3::call::PyCallArgs;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::callbacks;

pub type Object<'py> = Bound<'py, PyAny>;

/// Calls a method that is written in Python.
pub fn call<'py>(
    object: &Object<'py>,
    method: &Bound<'py, PyString>,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Object<'py>> {
    callbacks::run(|_| object.call_method1(method, arguments))
}

/// The pair of a format's name and some bytes, as a serializer's `dumps_typed` returns it.
pub struct Typed<'py>(String, Bound<'py, PyBytes>);

impl<'py> Typed<'py> {
    pub fn of(pair: &Object<'py>) -> PyResult<Self> {
        let (kind, data): (String, Object<'py>) = pair.extract()?;
        // LangGraph's serializer gives a `bytearray` back as it is.
        Ok(Self(kind, pair.py().get_type::<PyBytes>().call1((data,))?.cast_into()?))
    }

    pub fn as_serialized(&self) -> Serialized<'_> {
        Serialized::new(&*self.0, self.1.as_bytes())
    }
}

pub fn dumps<'py>(serde: &Object<'py>, value: &Object<'py>) -> PyResult<Typed<'py>> {
    Typed::of(&call(serde, intern!(serde.py(), "dumps_typed"), (value,))?)
}

pub fn loads<'py>(serde: &Object<'py>, serialized: &Serialized<'_>) -> PyResult<Object<'py>> {
    let typed = (&*serialized.kind, PyBytes::new(serde.py(), &serialized.data));
    call(serde, intern!(serde.py(), "loads_typed"), (typed,))
}
