//! The list elements that have been stored or loaded, so that each passes the serializer only once.
//!
//! The memo has them frozen. It compares a caller's objects with those, and hands out new copies.

use std::collections::HashMap;

use journal_adapters::langgraph::NodeId;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::calls::Object;
use super::frozen::Frozen;

/// About what an element takes in the memo's own tables.
const ELEMENT_BYTES: usize = 128;

struct Element {
    node: NodeId,
    frozen: Frozen,
    size: usize,
    /// Whether this is what the serializer makes of the node, and not only what it was given.
    is_loaded: bool,
    /// The index of the element that came after it in the last list.
    next: usize,
}

/// What one serializer has done. Another may allow other classes.
#[derive(Default)]
pub struct Memo {
    serde: Option<Py<PyAny>>,
    elements: Vec<Element>,
    /// Indexes into `elements`.
    by_node: HashMap<NodeId, usize>,
    by_hash: HashMap<u64, usize>,
    /// How many of the elements are in `by_hash`. A process that only reads never needs that.
    hashed: usize,
    /// The index of the element that was found or loaded last.
    last: usize,
    /// The bytes that the elements take.
    pub size: usize,
    /// The bytes of the elements that the saver's current call has used, and the most that any has.
    used: usize,
    most_used: usize,
}

impl Memo {
    /// From now on it notes what `serde` does. It forgets what any other serializer has done.
    pub fn use_for(&mut self, serde: &Object<'_>) {
        if !self.serde.as_ref().is_some_and(|known| known.is(serde)) {
            *self = Self { serde: Some(serde.clone().unbind()), ..Self::default() };
        }
    }

    /// Begins a call of the saver, on a thread whose records have `record_bytes`.
    ///
    /// The versions of an element that grows share their parts on the disk, but not here. So all is
    /// forgotten once there is far more than one call uses. What is in use comes back with the next list.
    pub fn begin_call(&mut self, record_bytes: usize) {
        self.most_used = self.most_used.max(std::mem::take(&mut self.used));
        if self.size > record_bytes + 2 * self.most_used {
            *self = Self::default();
        }
    }

    fn visit(&mut self, index: usize) -> &Element {
        if let Some(last) = self.elements.get_mut(self.last) {
            last.next = index;
        }
        self.last = index;
        self.used += self.elements[index].size;
        &self.elements[index]
    }

    /// The node that holds an object just like `object`. Otherwise `object` frozen, if it can be.
    pub fn find(
        &mut self,
        object: &Object<'_>,
        models: &Bound<'_, PyTuple>,
    ) -> Result<NodeId, Option<Frozen>> {
        let matches = |elements: &[Element], index: usize| elements[index].frozen.matches(object);
        // Most lists are the last one with a little more.
        if let Some(next) = self.elements.get(self.last).map(|last| last.next)
            && matches(&self.elements, next)
        {
            return Ok(self.visit(next).node);
        }
        let (py, frozen) = (object.py(), Frozen::of(object, models).ok_or(None)?);
        for index in std::mem::replace(&mut self.hashed, self.elements.len())..self.hashed {
            self.by_hash.insert(self.elements[index].frozen.hash(py), index);
        }
        match self.by_hash.get(&frozen.hash(py)) {
            Some(&index) if matches(&self.elements, index) => Ok(self.visit(index).node),
            _ => Err(Some(frozen)),
        }
    }

    /// Notes that `frozen` is stored as `node` or, if `is_loaded`, is what the serializer makes of it.
    pub fn insert(&mut self, py: Python<'_>, node: NodeId, frozen: Frozen, is_loaded: bool) {
        let size = ELEMENT_BYTES + frozen.size(py);
        let element = Element { node, frozen, size, is_loaded, next: 0 };
        let mut index = self.elements.len();
        self.size += size;
        // What was loaded takes the place of what was stored, since callers have that from now on.
        match self.by_node.get(&node).copied().filter(|_| is_loaded) {
            Some(stored) => {
                self.by_hash.insert(element.frozen.hash(py), stored);
                self.size -= std::mem::replace(&mut self.elements[stored], element).size;
                index = stored;
            }
            None => {
                self.by_node.entry(node).or_insert(index);
                self.elements.push(element);
            }
        }
        self.visit(index);
    }

    /// Notes what the serializer has just made of an element, if that has a node, which spells
    /// `objects` objects.
    ///
    /// A serializer gives plain data for an object whose class it may not or cannot make. That is
    /// not noted, or the same plain data would later be stored as the object.
    pub fn note_loaded(
        &mut self,
        node: Option<NodeId>,
        objects: usize,
        object: &Object<'_>,
        models: &Bound<'_, PyTuple>,
    ) {
        if let Some(node) = node
            && let Some(frozen) = Frozen::of(object, models)
            && frozen.count_models() == objects
        {
            self.insert(object.py(), node, frozen, true);
        }
    }

    /// What the serializer makes of a node that has been loaded before.
    pub fn loaded(&mut self, node: NodeId) -> Option<&Frozen> {
        let index = *self.by_node.get(&node).filter(|&&index| self.elements[index].is_loaded)?;
        Some(&self.visit(index).frozen)
    }
}
