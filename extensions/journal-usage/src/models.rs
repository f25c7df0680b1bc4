//! Which model a branch is set to.

use std::collections::HashMap;
use std::sync::Arc;

use journal_core::{Body, Json, Line, Offset, Record, Target};

/// Follows the `state` key `model` of each branch, through rewinds.
#[derive(Default)]
pub(crate) struct Models {
    /// By branch, oldest first.
    changes: HashMap<String, Vec<Change>>,
    /// Every name so far, so that a session's responses share them.
    names: Vec<Arc<str>>,
}

/// An offset at which the model changed, and to what.
type Change = (Offset, Option<Arc<str>>);

/// How many names are looked through for one to share.
const MAX_SHARED_NAMES: usize = 64;

impl Models {
    /// Whether `record` can change a branch's model.
    pub fn is_changed_by(record: &Line<&str>) -> bool {
        matches!(record.event_type().as_deref(), Some("state" | "rewind"))
            && match record.body() {
                Body::State { key, .. } => key.as_str().is_some_and(|key| key == "model"),
                body => matches!(body, Body::Rewind { .. }),
            }
    }

    /// Takes in a record that [changes](Self::is_changed_by) the model.
    pub fn take_in(&mut self, record: &Record) {
        let branch = record.branch();
        let model = match record.body() {
            Body::State { value, .. } => value.and_then(|value| self.name(value)),
            Body::Rewind { target: Target::After(to) } => self.at(&branch, to),
            _ => return,
        };
        self.changes.entry(branch.into_owned()).or_default().push((record.offset(), model));
    }

    /// The model of `branch` just after `offset`.
    pub fn at(&self, branch: &str, offset: Offset) -> Option<Arc<str>> {
        let changes = self.changes.get(branch)?;
        let so_far = changes.partition_point(|(changed_at, _)| *changed_at <= offset);
        changes[..so_far].last()?.1.clone()
    }

    /// The name that a `model` value gives: a string, or an object's `id`, `model` or `name`.
    pub fn name(&mut self, model: Json<'_>) -> Option<Arc<str>> {
        let inside = model.pick(["id", "model", "name"]).into_iter().flatten();
        let name = [model].into_iter().chain(inside).find_map(Json::as_str)?;
        if let Some(known) = self.names.iter().find(|known| ***known == *name) {
            return Some(known.clone());
        }
        let name = Arc::<str>::from(name);
        if self.names.len() < MAX_SHARED_NAMES {
            self.names.push(name.clone());
        }
        Some(name)
    }
}
