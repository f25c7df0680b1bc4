//! Storing and loading a list with LangGraph's own serializer, which sees only the elements that the memo lacks.

use journal_adapters::langgraph::{Element, NodeId, Values};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::calls::{Object, dumps, loads};
use super::frozen::Maker;
use super::memo::Memo;
use crate::adapters::host::with_gil;
use crate::error::Result;

/// One call's use of the memo.
pub struct Lists<'a, 'py> {
    serde: &'a Object<'py>,
    models: &'a Bound<'py, PyTuple>,
    memo: &'a mut Memo,
}

impl<'a, 'py> Lists<'a, 'py> {
    /// `models` are the classes whose objects may be copied and compared by their fields.
    pub fn new(
        serde: &'a Object<'py>,
        models: &'a Bound<'py, PyTuple>,
        memo: &'a mut Memo,
    ) -> Self {
        memo.use_for(serde);
        Self { serde, models, memo }
    }

    /// It stores nothing, and is `None`, if the serializer does not make MessagePack of the list.
    pub fn store(
        self,
        list: &Bound<'py, PyList>,
        values: &mut Values<'_>,
    ) -> Result<Option<NodeId>> {
        let (py, maker) = (list.py(), Maker::new(list.py())?);
        let (mut nodes, mut unknown, mut frozen_at) =
            (Vec::with_capacity(list.len()), Vec::new(), Vec::new());
        for object in list {
            match self.memo.find(&object, self.models) {
                Ok(node) => nodes.push(Some(node)),
                Err(frozen) => {
                    // The graph runs on meanwhile, and may change the object. A copy stays as it is.
                    unknown.push(frozen.as_ref().map_or(Ok(object), |it| it.thaw(&maker))?);
                    frozen_at.extend(frozen.map(|frozen| (nodes.len(), frozen)));
                    nodes.push(None);
                }
            }
        }
        let others = (!unknown.is_empty())
            .then(|| dumps(self.serde, PyList::new(py, unknown)?.as_any()))
            .transpose()?;
        let stored =
            values.store_list(&mut nodes, others.as_ref().map(|it| it.as_serialized()).as_ref())?;
        for (index, frozen) in frozen_at {
            if let Some(node) = nodes[index] {
                self.memo.insert(py, node, frozen, false);
            }
        }
        Ok(stored)
    }

    pub fn load(self, node: NodeId, values: &Values<'_>) -> Result<Object<'py>> {
        let (py, maker) = (self.serde.py(), Maker::new(self.serde.py())?);
        let known = |node| {
            self.memo.loaded(node).map(|frozen| with_gil(|_| Ok(frozen.thaw(&maker)?))).transpose()
        };
        let (elements, others) = values.load_list(node, known)?;
        let is_known = elements.iter().all(|element| matches!(element, Element::Known(_)));
        let others = if is_known { Vec::new() } else { loads(self.serde, &others)?.extract()? };
        let mut others = others.into_iter();
        let list = PyList::empty(py);
        for element in elements {
            list.append(match element {
                Element::Known(object) => object,
                Element::Serialized { node, objects } => {
                    let object = others
                        .next()
                        .ok_or_else(|| PyValueError::new_err("a list was loaded short"))?;
                    self.memo.note_loaded(node, objects, &object, self.models);
                    object
                }
            })?;
        }
        Ok(list.into_any())
    }
}
