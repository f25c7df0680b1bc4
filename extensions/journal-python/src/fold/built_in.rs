//! The built-in folds. Python gets their states as their snapshots.

use journal_checkpoint::folds::{Applied, BUILT_IN, Context, Summary, Transcript};
use journal_core::{Fold, LoadError, Record};
use pyo3::prelude::*;
use serde_json::value::{RawValue, to_raw_value};

use super::any::{AnyFold, Raised, Rules, State};
use crate::error::Result;
use crate::json::to_python;

/// It fails with `unknown_fold` if no built-in fold has this name.
pub fn named(name: &str, branch: &str) -> Result<AnyFold> {
    let all =
        [any(Transcript, branch), any(Context, branch), any(Summary, branch), any(Applied, branch)];
    let unknown =
        || journal_checkpoint::Error::UnknownFold { name: name.to_owned(), built_in: BUILT_IN };
    Ok(all.into_iter().find(|fold| fold.name() == name).ok_or_else(unknown)?)
}

trait BuiltIn: Fold<State: Send + Sync> + Copy + Send + Sync + 'static {}

impl<F: Fold<State: Send + Sync> + Copy + Send + Sync + 'static> BuiltIn for F {}

fn any(fold: impl BuiltIn, branch: &str) -> AnyFold {
    AnyFold::new(fold.id(), branch, fold.sees_undone(), Typed(fold), Raised::default())
}

struct Typed<F>(F);

impl<F: BuiltIn> Rules for Typed<F> {
    fn accepts(&self, record: &Record) -> bool {
        self.0.accepts(record)
    }

    fn init(&self) -> Box<dyn State> {
        Box::new(TypedState { fold: self.0, state: self.0.init() })
    }

    fn load(&self, snapshot: &str) -> Result<Box<dyn State>, LoadError> {
        // The serde error is dropped, since its message would quote the snapshot.
        let snapshot = serde_json::from_str(snapshot).or(Err("it is not of the fold's type"))?;
        Ok(Box::new(TypedState { fold: self.0, state: self.0.load(snapshot)? }))
    }
}

struct TypedState<F: Fold> {
    fold: F,
    state: F::State,
}

impl<F: BuiltIn> State for TypedState<F> {
    fn apply(&mut self, record: &Record) -> Result<(), LoadError> {
        self.fold.try_apply(&mut self.state, record)
    }

    fn save(&self) -> Option<Box<RawValue>> {
        to_raw_value(&self.fold.save(&self.state)).ok()
    }

    fn to_python<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.fold.save(&self.state))
    }
}
