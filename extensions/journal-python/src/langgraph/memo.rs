//! The list elements that have been stored or loaded, so that each passes the serializer only once.
//!
//! The memo has private copies. It compares a caller's objects with them, and hands out new copies.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::objects::{Object, Objects};
use super::value::NodeId;

#[derive(Default)]
pub struct Memo {
    /// By their hash, the objects that are known to be stored as a node.
    stored: HashMap<u64, (Py<PyAny>, NodeId)>,
    /// What the serializer makes of a node.
    loaded: HashMap<NodeId, Py<PyAny>>,
    /// Those of `loaded` that `stored` lacks. A process that only reads never needs them there.
    unhashed: Vec<NodeId>,
}

impl Memo {
    /// The node that holds an object just like `object`.
    pub fn node_of<'py>(&mut self, objects: &Objects<'py>, object: &Object<'py>) -> Option<NodeId> {
        let py = object.py();
        while let Some(node) = self.unhashed.pop() {
            if let Some(known) = self.loaded.get(&node).map(|known| known.bind(py).clone()) {
                self.note_stored(objects, known, node);
            }
        }
        let (known, node) = self.stored.get(&objects.hash(object)?)?;
        objects.is_same(known.bind(py), object).then_some(*node)
    }

    /// Nobody else may have `copy`.
    pub fn note_stored<'py>(&mut self, objects: &Objects<'py>, copy: Object<'py>, node: NodeId) {
        if let Some(hash) = objects.hash(&copy) {
            self.stored.insert(hash, (copy.unbind(), node));
        }
    }

    /// A new object for a node that has been loaded before.
    pub fn object_for<'py>(
        &self,
        objects: &Objects<'py>,
        py: Python<'py>,
        node: NodeId,
    ) -> Option<Object<'py>> {
        objects.copy(self.loaded.get(&node)?.bind(py))
    }

    /// Keeps a copy of what the serializer has just made of `node`.
    pub fn note_loaded<'py>(&mut self, objects: &Objects<'py>, object: &Object<'py>, node: NodeId) {
        if let Some(copy) = objects.copy(object) {
            self.loaded.insert(node, copy.unbind());
            self.unhashed.push(node);
        }
    }
}
