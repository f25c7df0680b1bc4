//! Storing a value in parts, for a serializer whose bytes can't be taken apart.
//!
//! A long list or dict is taken apart here, and each part is serialized alone. The class `Serializer` in
//! `python/agent_journal/langgraph/_serializer.py` says where to cut.

use std::collections::{BTreeSet, HashMap, HashSet};

use journal_adapters::langgraph::{DictPart, NodeId, Parts, Values};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::calls::{Object, Typed, call, loads};
use crate::error::Result;

/// The name of the format that LangGraph's own serializer falls back on.
pub const PICKLE: &str = "pickle";

/// The parts of one thread that need not be serialized again.
///
/// A serializer may write other bytes each time, as one that encrypts does. So a part is known again by a
/// fingerprint of its object, which never leaves this process.
#[derive(Default)]
pub struct KnownParts {
    by_fingerprint: HashMap<Vec<u8>, NodeId>,
    /// The pickles that LangGraph's own serializer has loaded. Only of those is it certain that the object is
    /// all that was stored: another serializer may give plain data for a class that it does not allow.
    loaded_pickles: HashSet<NodeId>,
    /// Those of them that have no fingerprint yet. A process that only reads never needs one.
    unseen_pickles: Vec<NodeId>,
}

/// One call's work on values in parts.
pub struct InParts<'a, 'py> {
    /// An object of the Python class `Serializer`.
    pub rules: &'a Object<'py>,
    /// The caller's serializer.
    pub serde: &'a Object<'py>,
    /// Whether that is LangGraph's own, or only encrypts what LangGraph's own writes.
    pub is_stock: bool,
    pub known: &'a mut KnownParts,
}

impl<'py> InParts<'_, 'py> {
    pub fn store(&mut self, value: &Object<'py>, values: &mut Values<'_>) -> Result<NodeId> {
        while let Some(part) = self.known.unseen_pickles.pop() {
            // The object that was handed out may have been changed since, so the part is loaded again.
            if let Some(fingerprint) = self.fingerprint(&loads(self.serde, &values.load(part)?)?)? {
                self.known.by_fingerprint.entry(fingerprint).or_insert(part);
            }
        }
        let parts = self.split(value, 0, values)?;
        Ok(values.store_parts(&parts)?)
    }

    /// A new object for a value.
    pub fn load(&mut self, parts: &Parts, values: &Values<'_>) -> Result<Object<'py>> {
        let py = self.rules.py();
        Ok(match parts {
            Parts::One(part) => self.load_part(*part, values)?,
            Parts::List { items, shared } => {
                let (list, mut shared) = (PyList::empty(py), self.load_shared(*shared, values)?);
                for item in items {
                    list.append(
                        item.as_ref().map_or_else(&mut shared, |item| self.load(item, values))?,
                    )?;
                }
                list.into_any()
            }
            Parts::Dict { entries, shared } => {
                let (dict, mut shared) = (PyDict::new(py), self.load_shared(*shared, values)?);
                for entry in entries {
                    let (key, value) = match entry {
                        None => shared()?.extract()?,
                        Some(DictPart::Whole(part)) => {
                            call(&dict, intern!(py, "update"), (self.load_part(*part, values)?,))?;
                            continue;
                        }
                        Some(DictPart::Split { key, value }) => {
                            let only = self
                                .load_part(*key, values)?
                                .cast_into::<PyDict>()
                                .map_err(PyErr::from)?;
                            (only.keys().get_item(0)?, self.load(value, values)?)
                        }
                    };
                    call(&dict, intern!(py, "__setitem__"), (key, value))?;
                }
                dict.into_any()
            }
            Parts::Snapshot(value) => {
                call(self.rules, intern!(py, "snapshot"), (self.load(value, values)?,))?
            }
            Parts::Send { empty, argument } => {
                let arguments = (self.load_part(*empty, values)?, self.load(argument, values)?);
                call(self.rules, intern!(py, "send_with"), arguments)?
            }
        })
    }

    fn split(
        &mut self,
        value: &Object<'py>,
        depth: usize,
        values: &mut Values<'_>,
    ) -> Result<Parts> {
        let py = value.py();
        let cut: Option<(Vec<Object<'py>>, BTreeSet<usize>)> =
            call(self.rules, intern!(py, "cut"), (value, depth))?.extract()?;
        let Some((items, shared)) = cut else {
            return Ok(Parts::One(self.store_part(value, values)?));
        };
        let alone = items
            .iter()
            .enumerate()
            .map(|(index, item)| Some(item).filter(|_| !shared.contains(&index)));
        Ok(if value.is_exact_instance_of::<PyList>() {
            let parts =
                alone.map(|item| item.map(|it| self.split(it, depth + 1, values)).transpose());
            Parts::List {
                items: parts.collect::<Result<_>>()?,
                shared: self.store_shared(&items, &shared, values)?,
            }
        } else if value.is_exact_instance_of::<PyDict>() {
            let parts = alone
                .map(|pair| pair.map(|it| self.split_entry(it, depth + 1, values)).transpose());
            Parts::Dict {
                entries: parts.collect::<Result<_>>()?,
                shared: self.store_shared(&items, &shared, values)?,
            }
        } else if value.get_type().is(self.rules.getattr(intern!(py, "snapshot"))?) {
            Parts::Snapshot(Box::new(self.split(&value.get_item(0)?, depth + 1, values)?))
        } else {
            let empty = self.store_part(
                &call(self.rules, intern!(py, "send_with"), (value, py.None()))?,
                values,
            )?;
            Parts::Send {
                empty,
                argument: Box::new(self.split(
                    &value.getattr(intern!(py, "arg"))?,
                    depth + 1,
                    values,
                )?),
            }
        })
    }

    fn split_entry(
        &mut self,
        pair: &Object<'py>,
        depth: usize,
        values: &mut Values<'_>,
    ) -> Result<DictPart> {
        let (py, (key, value)) = (pair.py(), pair.extract::<(Object<'py>, Object<'py>)>()?);
        let is_long = call(self.rules, intern!(py, "is_long"), (&value, depth))?.is_truthy()?;
        let entry = PyDict::new(py).into_any();
        let stored = if is_long { PyList::empty(py).into_any() } else { value.clone() };
        call(&entry, intern!(py, "__setitem__"), (key, stored))?;
        let part = self.store_part(&entry, values)?;
        Ok(match is_long {
            true => DictPart::Split { key: part, value: self.split(&value, depth, values)? },
            false => DictPart::Whole(part),
        })
    }

    /// Stores the items with these indexes as one part, if there are any.
    fn store_shared(
        &mut self,
        items: &[Object<'py>],
        indexes: &BTreeSet<usize>,
        values: &mut Values<'_>,
    ) -> Result<Option<NodeId>> {
        let shared = PyList::new(self.rules.py(), indexes.iter().map(|&index| &items[index]))?;
        (!shared.is_empty()).then(|| self.store_part(&shared, values)).transpose()
    }

    /// A function that gives the next of the items that were stored together.
    fn load_shared(
        &mut self,
        part: Option<NodeId>,
        values: &Values<'_>,
    ) -> Result<impl FnMut() -> Result<Object<'py>> + use<'py>> {
        let py = self.rules.py();
        let items =
            part.map_or(Ok(PyList::empty(py).into_any()), |part| self.load_part(part, values))?;
        let mut indexes = 0..;
        Ok(move || Ok(items.get_item(indexes.next())?))
    }

    fn store_part(&mut self, value: &Object<'py>, values: &mut Values<'_>) -> Result<NodeId> {
        let fingerprint = self.fingerprint(value)?;
        if let Some(&part) = fingerprint.as_ref().and_then(|it| self.known.by_fingerprint.get(it)) {
            return Ok(part);
        }
        let typed = Typed::of(&call(self.rules, intern!(value.py(), "dump_part"), (value,))?)?;
        let part = values.store_part(&typed.as_serialized())?;
        // The graph runs on meanwhile, and may have changed the object.
        if fingerprint == self.fingerprint(value)? {
            self.known.by_fingerprint.extend(fingerprint.map(|fingerprint| (fingerprint, part)));
        }
        Ok(part)
    }

    fn load_part(&mut self, part: NodeId, values: &Values<'_>) -> Result<Object<'py>> {
        let serialized = values.load(part)?;
        let object = loads(self.serde, &serialized)?;
        if self.is_stock && serialized.kind == PICKLE && self.known.loaded_pickles.insert(part) {
            self.known.unseen_pickles.push(part);
        }
        Ok(object)
    }

    fn fingerprint(&self, value: &Object<'py>) -> PyResult<Option<Vec<u8>>> {
        call(self.rules, intern!(value.py(), "fingerprint"), (value,))?.extract()
    }
}
