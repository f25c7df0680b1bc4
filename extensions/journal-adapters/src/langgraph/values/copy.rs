//! Copying values from one thread into another, without making objects of them.

use std::collections::HashMap;

use super::Values;
use super::conversation::Message;
use super::decode::{KEEP_ALL, KEEP_NONE};
use super::value::{MAX_NESTING, Value};
use crate::error::{Error, Result};
use crate::langgraph::entries::NodeId;

/// For each node of the source that was copied, its number in the target.
pub type Copies = HashMap<NodeId, NodeId>;

impl Values<'_> {
    /// Stores a value of another thread. A long list keeps its runs, so that each of its versions costs only
    /// the runs that are new in it.
    pub(crate) fn copy(
        &mut self,
        source: &Values<'_>,
        node: NodeId,
        copies: &mut Copies,
    ) -> Result<NodeId> {
        self.copy_part(source, &Value::Stored(node), copies, 0)
    }

    /// Whether a value here equals one of `source`, whose copy here has the number `copy`. The numbers differ
    /// for a list that was cut into other runs.
    pub(crate) fn equals(
        &self,
        node: NodeId,
        source: &Values<'_>,
        original: NodeId,
        copy: NodeId,
    ) -> Result<bool> {
        Ok(node == copy
            || self.decoder(KEEP_NONE).decode(node)?
                == source.decoder(KEEP_NONE).decode(original)?)
    }

    /// Copies the node that a [`Value::Stored`] or a [`Value::Run`] names.
    fn copy_part(
        &mut self,
        source: &Values<'_>,
        part: &Value<'_>,
        copies: &mut Copies,
        depth: usize,
    ) -> Result<NodeId> {
        let (&Value::Stored(node) | &Value::Run(node)) = part else { return Err(source.foreign()) };
        if let Some(&copy) = copies.get(&node) {
            return Ok(copy);
        }
        if depth > 4 * MAX_NESTING {
            return Err(source.access.damaged("has a value that is nested too deeply"));
        }
        let is_run = matches!(part, Value::Run(_));
        let mut value = source.decoder(KEEP_ALL).decode_but_runs(node)?;
        // A message is looked at whole, so that it gets its events.
        if !is_run && Message::may_be(&value) {
            value = source.decoder(KEEP_NONE).decode(node)?;
        }
        value.visit_stored(&mut |inner| {
            let copy = self.copy_part(source, inner, copies, depth + 1)?;
            *inner = if let Value::Run(_) = inner { Value::Run(copy) } else { Value::Stored(copy) };
            Ok::<_, Error>(())
        })?;
        let copy = if is_run {
            self.encoder().store_run(value.items())?
        } else {
            self.encoder().store(&value)?
        };
        copies.insert(node, copy);
        Ok(copy)
    }
}
