//! The list elements that have been stored or loaded, so that each passes the serializer only once.
//!
//! The memo has them frozen. It compares a caller's objects with those, and hands out new copies.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::example::Example;
use super::frozen::{Frozen, Object};
use super::value::{NodeId, Value};

/// How many elements are loaded one by one, in the hope that they are examples for others.
const MAX_TRIALS: usize = 48;

struct Element {
    node: NodeId,
    frozen: Arc<Frozen>,
    /// Whether this is what the serializer makes of the node, and not only what it was given.
    is_loaded: bool,
    /// The index of the element that came after it in the last list.
    next: usize,
}

/// What one serializer has done. Another may allow other classes.
pub struct Memo {
    pub serde: Py<PyAny>,
    models: Py<PyTuple>,
    elements: Vec<Element>,
    /// Indexes into `elements`.
    by_node: HashMap<NodeId, usize>,
    by_hash: HashMap<u64, usize>,
    /// How many of the elements are in `by_hash`. A process that only reads never needs that.
    hashed: usize,
    /// The index of the element that was found or loaded last.
    last: usize,
    examples: Vec<Example>,
    trials: usize,
}

impl Memo {
    pub fn new(serde: Py<PyAny>, models: Py<PyTuple>) -> Self {
        let (by_node, by_hash) = (HashMap::new(), HashMap::new());
        let (elements, examples) = (Vec::new(), Vec::new());
        Self { serde, models, elements, by_node, by_hash, hashed: 0, last: 0, examples, trials: 0 }
    }

    pub fn freeze(&self, object: &Object<'_>) -> Option<Frozen> {
        Frozen::of(object, self.models.bind(object.py()))
    }

    fn visit(&mut self, index: usize) -> &Element {
        if let Some(last) = self.elements.get_mut(self.last) {
            last.next = index;
        }
        self.last = index;
        &self.elements[index]
    }

    /// The node that holds an object just like `object`. Otherwise `object` frozen, if it can be.
    pub fn find(&mut self, object: &Object<'_>) -> Result<NodeId, Option<Frozen>> {
        let matches = |elements: &[Element], index: usize| elements[index].frozen.matches(object);
        // Most lists are the last one with a little more.
        if let Some(next) = self.elements.get(self.last).map(|last| last.next)
            && matches(&self.elements, next)
        {
            return Ok(self.visit(next).node);
        }
        let (py, frozen) = (object.py(), self.freeze(object).ok_or(None)?);
        for index in std::mem::replace(&mut self.hashed, self.elements.len())..self.hashed {
            self.by_hash.insert(self.elements[index].frozen.hash(py), index);
        }
        match self.by_hash.get(&frozen.hash(py)) {
            Some(&index) if matches(&self.elements, index) => Ok(self.visit(index).node),
            _ => Err(Some(frozen)),
        }
    }

    /// Notes that `frozen` is stored as `node` or, if `is_loaded`, is what the serializer makes of it.
    pub fn insert(
        &mut self,
        py: Python<'_>,
        node: NodeId,
        frozen: Frozen,
        is_loaded: bool,
    ) -> &Arc<Frozen> {
        let (mut index, element) =
            (self.elements.len(), Element { node, frozen: frozen.into(), is_loaded, next: 0 });
        // What was loaded takes the place of what was stored, since callers have that from now on.
        match self.by_node.get(&node).copied().filter(|_| is_loaded) {
            Some(stored) => {
                self.by_hash.insert(element.frozen.hash(py), stored);
                (self.elements[stored], index) = (element, stored);
            }
            None => {
                self.by_node.entry(node).or_insert(index);
                self.elements.push(element);
            }
        }
        &self.visit(index).frozen
    }

    /// Notes what the serializer has just made of an element, if that has a node, which spells
    /// `objects` objects.
    ///
    /// A serializer gives plain data for an object whose class it may not or cannot make. That is
    /// not noted, or the same plain data would later be stored as the object.
    pub fn note_loaded(&mut self, node: Option<NodeId>, objects: usize, object: &Object<'_>) {
        if let Some(node) = node
            && let Some(frozen) = self.freeze(object)
            && frozen.count_models() == objects
        {
            self.insert(object.py(), node, frozen, true);
        }
    }

    /// What the serializer makes of a node that has been loaded before.
    pub fn loaded(&mut self, node: NodeId) -> Option<&Arc<Frozen>> {
        let index = *self.by_node.get(&node).filter(|&&index| self.elements[index].is_loaded)?;
        Some(&self.visit(index).frozen)
    }

    /// What the serializer would make of `value`, by an [`Example`].
    pub fn by_example(&self, py: Python<'_>, value: &Value<'_>) -> Option<Frozen> {
        let frozen = self.examples.iter().find_map(|example| example.follow(py, value))?;
        (frozen.count_models() == value.count_objects()).then_some(frozen)
    }

    /// Whether to load `value` alone, and then to [`learn`](Self::learn) from it.
    pub fn wants_to_try(&self, value: &Value<'_>) -> bool {
        self.trials < MAX_TRIALS && Example::may_be_one(value)
    }

    pub fn learn(&mut self, value: &Value<'_>, loaded: &Object<'_>) {
        self.trials += 1;
        let frozen = self.freeze(loaded);
        self.examples.extend(frozen.and_then(|frozen| Example::new(value, loaded, frozen)));
    }
}
