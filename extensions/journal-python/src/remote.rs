//! Push and pull.
//!
//! Each call connects anew and leaves no thread behind, so a `fork()` inherits none.

use std::collections::BTreeMap;

use journal_remote::{PullOptions, Remote, Settings, Sink, Warning};
use pyo3::prelude::*;

use crate::error::Result;
use crate::json::to_python;
use crate::reader::parse_head;
use crate::store::Store;
use crate::waiting::{Caller, interruptibly, seconds};

impl Sink for Caller {
    fn warning(&self, warning: Warning) {
        self.warn(warning);
    }

    fn should_stop(&self) -> bool {
        self.has_left()
    }
}

/// The settings of the environment, and `overrides` on top.
fn settings(overrides: &BTreeMap<String, String>, instance_credentials: bool) -> Settings {
    let mut settings = Settings::from_env().instance_credentials(instance_credentials);
    for (name, value) in overrides {
        settings = settings.set(name, value);
    }
    settings
}

#[pyfunction]
pub fn push<'py>(
    store: &Bound<'py, Store>,
    id: String,
    url: String,
    overrides: BTreeMap<String, String>,
    instance_credentials: bool,
) -> Result<Bound<'py, PyAny>> {
    let (py, store) = (store.py(), store.get().0.clone());
    let settings = settings(&overrides, instance_credentials);
    let pushed = interruptibly(py, move |caller| {
        Ok(Remote::connect(&url, &settings)?.push(&store, &id, caller)?)
    })?;
    to_python(py, &pushed)
}

#[pyfunction]
pub fn pull<'py>(
    store: &Bound<'py, Store>,
    id: String,
    url: String,
    overrides: BTreeMap<String, String>,
    instance_credentials: bool,
    head: Option<&str>,
    wait: f64,
) -> Result<Bound<'py, PyAny>> {
    let mut options = PullOptions::default();
    if let Some(head) = parse_head(head)? {
        options = options.head(head);
    }
    let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
    let settings = settings(&overrides, instance_credentials);
    let pulled = interruptibly(py, move |caller| {
        Ok(Remote::connect(&url, &settings)?.pull(&store, &id, options, caller)?)
    })?;
    to_python(py, &pulled)
}
