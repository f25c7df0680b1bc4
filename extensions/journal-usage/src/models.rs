//! Which model a branch is set to.

use std::collections::HashMap;
use std::sync::Arc;

use journal_core::{Body, Json, Line, Offset, Record};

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
    /// Whether `record` sets its branch's model.
    pub fn is_set_by(record: &Line<impl AsRef<str>>) -> bool {
        record.event_type().is_some_and(|name| name == "state")
            && matches!(record.body(), Body::State { key, .. } if key.as_str().is_some_and(|key| key == "model"))
    }

    /// Follows a record that [sets](Self::is_set_by) the model.
    pub fn set(&mut self, record: &Record) {
        if let Body::State { value, .. } = record.body() {
            let model = value.and_then(|value| self.name(value));
            self.change(record, model);
        }
    }

    /// Follows a rewind, after which its branch is as it was just after `target`.
    pub fn go_back(&mut self, rewind: &Record, target: Offset) {
        self.change(rewind, self.at(&rewind.branch(), target));
    }

    fn change(&mut self, record: &Record, model: Option<Arc<str>>) {
        self.changes
            .entry(record.branch().into_owned())
            .or_default()
            .push((record.offset(), model));
    }

    /// Whether any record so far has set the model of `branch`.
    pub fn has_been_set(&self, branch: &str) -> bool {
        self.changes.contains_key(branch)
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
