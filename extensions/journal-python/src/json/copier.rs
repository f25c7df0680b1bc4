//! Copying a value, so that a caller can't change what a cache holds.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use super::dialect::MAX_DEPTH;

/// Like `copy.deepcopy`, and many times as fast on dicts and lists. Two references to one dict or
/// list become two copies.
#[pyfunction]
pub fn copy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    match copy_tree(value, 0)? {
        Some(copied) => Ok(copied),
        None => deepcopy(value),
    }
}

/// It is `None` if the value is too deep, as one that contains itself is.
fn copy_tree<'py>(value: &Bound<'py, PyAny>, depth: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
    if depth > MAX_DEPTH {
        return Ok(None);
    }
    if let Ok(dict) = value.cast_exact::<PyDict>() {
        let copied = dict.copy()?;
        // Replacing the value of a key is the one change that a dict allows while it is iterated.
        for (key, inner) in copied.iter().filter(|(_, inner)| !is_immutable(inner)) {
            let Some(inner) = copy_tree(&inner, depth + 1)? else { return Ok(None) };
            copied.set_item(key, inner)?;
        }
        return Ok(Some(copied.into_any()));
    }
    if let Ok(list) = value.cast_exact::<PyList>() {
        let copied = list.get_slice(0, list.len());
        for (index, inner) in copied.iter().enumerate().filter(|(_, inner)| !is_immutable(inner)) {
            let Some(inner) = copy_tree(&inner, depth + 1)? else { return Ok(None) };
            copied.set_item(index, inner)?;
        }
        return Ok(Some(copied.into_any()));
    }
    Ok(Some(if is_immutable(value) { value.clone() } else { deepcopy(value)? }))
}

fn is_immutable(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyString>()
        || value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBytes>()
}

fn deepcopy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    crate::callbacks::run(|_| value.py().import("copy")?.call_method1("deepcopy", (value,)))
}
