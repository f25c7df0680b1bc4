//! Push, pull, and the other calls on a remote.
//!
//! Each call connects anew and leaves no thread behind, so a `fork()` inherits none.

use std::collections::BTreeMap;

use journal_core::SessionId;
use journal_remote::{PullOptions, PushOptions, Settings, Sink, Tally, Warning};
use pyo3::prelude::*;
use serde::Serialize;

use crate::audit::Evidence;
use crate::error::Result;
use crate::json::to_python;
use crate::many::Failures;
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

/// A remote's URL, and how to reach it.
#[pyclass(frozen, module = "agent_journal._native")]
pub struct Remote {
    url: String,
    settings: Settings,
}

/// What a transfer of a whole store did.
#[derive(Serialize)]
struct Transferred<T> {
    #[serde(flatten)]
    tally: Tally,
    sessions: Vec<T>,
}

type OnSession<'a, T> = &'a mut dyn FnMut(&SessionId, journal_remote::Result<T>);

impl Remote {
    fn call<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&journal_remote::Remote, &Caller) -> journal_remote::Result<T>
        + Send
        + 'static,
    ) -> Result<T> {
        let (url, settings) = (self.url.clone(), self.settings.clone());
        interruptibly(py, move |caller| {
            Ok(work(&journal_remote::Remote::connect(&url, &settings)?, caller)?)
        })
    }

    fn transfer_all<'py, T: Serialize + Send + 'static>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(
            &journal_remote::Remote,
            OnSession<'_, T>,
            &Caller,
        ) -> journal_remote::Result<Tally>
        + Send
        + 'static,
    ) -> Result<Bound<'py, PyAny>> {
        let (transferred, failures) = self.call(py, move |remote, caller| {
            let (mut sessions, mut failures) = (BTreeMap::new(), Failures::default());
            let mut note = |session: &SessionId, result| match result {
                Ok(done) => drop(sessions.insert(session.clone(), done)),
                Err(error) => failures.add_for(session, error),
            };
            let tally = work(remote, &mut note, caller)?;
            Ok((Transferred { tally, sessions: sessions.into_values().collect() }, failures))
        })?;
        failures.finish(py, &transferred)
    }
}

#[pymethods]
impl Remote {
    /// It has the settings of the environment, and `overrides` on top.
    #[new]
    fn new(url: String, overrides: BTreeMap<String, String>, instance_credentials: bool) -> Self {
        let mut settings = Settings::from_env().instance_credentials(instance_credentials);
        for (name, value) in &overrides {
            settings = settings.set(name, value);
        }
        Self { url, settings }
    }

    fn push<'py>(
        &self,
        store: &Bound<'py, Store>,
        id: String,
        replace: bool,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, store) = (store.py(), store.get().0.clone());
        let options = PushOptions::default().replace(replace);
        to_python(py, &self.call(py, move |it, caller| it.push_with(&store, &id, options, caller))?)
    }

    fn push_all<'py>(&self, store: &Bound<'py, Store>, replace: bool) -> Result<Bound<'py, PyAny>> {
        let (py, store) = (store.py(), store.get().0.clone());
        let options = PushOptions::default().replace(replace);
        self.transfer_all(py, move |it, note, caller| it.push_all(&store, options, note, caller))
    }

    fn pull<'py>(
        &self,
        store: &Bound<'py, Store>,
        id: String,
        head: Option<&str>,
        replace: bool,
        wait: f64,
    ) -> Result<Bound<'py, PyAny>> {
        let mut options = PullOptions::default().replace(replace);
        if let Some(head) = parse_head(head)? {
            options = options.head(head);
        }
        let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
        to_python(py, &self.call(py, move |it, caller| it.pull(&store, &id, options, caller))?)
    }

    fn pull_all<'py>(
        &self,
        store: &Bound<'py, Store>,
        replace: bool,
        wait: f64,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
        let options = PullOptions::default().replace(replace);
        self.transfer_all(py, move |it, note, caller| it.pull_all(&store, options, note, caller))
    }

    /// Returns the names of the sessions that it has removed.
    fn remove(&self, py: Python<'_>, id: String, subagents: bool) -> Result<Vec<String>> {
        self.call(py, move |remote, caller| {
            let subagents = if subagents { remote.subagents(&id, caller)? } else { Vec::new() };
            // A parent goes last, so that a second call still finds the subagents that a killed one left.
            let names = subagents.iter().rev().map(SessionId::to_string).chain([id]);
            names.map(|name| remote.remove(&name, caller).map(|()| name)).collect()
        })
    }

    fn evidence(&self, py: Python<'_>) -> Result<Evidence> {
        self.call(py, |remote, caller| remote.evidence(caller)).map(Evidence)
    }
}
