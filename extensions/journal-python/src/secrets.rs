//! Finding secrets, and taking them out.

use std::ops::ControlFlow::{Break, Continue};

use journal_redact::{Cleaned, Cleanup};
use pyo3::prelude::*;

use crate::error::Result;
use crate::many::Failures;
use crate::store::{Store, select};
use crate::waiting::{interruptibly, seconds};

/// With no `sessions`, it scans all.
#[pyfunction]
pub fn secrets<'py>(
    store: &Bound<'py, Store>,
    sessions: Option<Vec<String>>,
) -> Result<Bound<'py, PyAny>> {
    let (py, store) = (store.py(), store.get().0.clone());
    let (secrets, failures) = interruptibly(py, move |caller| {
        let (mut secrets, mut failures) = (Vec::new(), Failures::default());
        journal_redact::scan(&select(&store, sessions.as_deref())?, |found| {
            match found {
                Ok(secret) => secrets.push(secret),
                Err(error) => failures.add(error),
            }
            if caller.has_left() { Break(()) } else { Continue(()) }
        })?;
        Ok((secrets, failures))
    })?;
    failures.finish(py, &secrets)
}

/// With no `sessions`, it redacts all.
#[pyfunction]
pub fn redact<'py>(
    store: &Bound<'py, Store>,
    sessions: Option<Vec<String>>,
    secrets: bool,
    patterns: Vec<String>,
    dry_run: bool,
    wait: f64,
) -> Result<Bound<'py, PyAny>> {
    let cleanup = Cleanup::new(secrets, &patterns)?;
    let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
    let mut report = interruptibly(py, move |caller| {
        let sessions = select(&store, sessions.as_deref())?;
        let plan =
            cleanup.plan(&store, &Vec::from_iter(sessions.iter().map(|it| it.id().clone())))?;
        Ok(if dry_run || caller.has_left() { plan } else { cleanup.run(&store, plan)? })
    })?;
    let mut failures = Failures::default();
    report.sessions.iter().filter_map(Cleaned::encryption_error).for_each(|it| failures.add(it));
    for (session, error) in report.failures {
        failures.add_for(&session, error);
    }
    report.sessions.retain(|it| {
        it.redacted > 0 || it.encrypted.len() + it.blobs_unread.len() + it.names_kept.len() > 0
    });
    failures.finish(py, &report.sessions)
}

/// The same JSON text, with a mark in place of each secret.
#[pyfunction]
pub fn mask(py: Python<'_>, json: String) -> String {
    let masked = py.detach(|| journal_redact::mask_bytes(json.as_bytes()));
    masked.map_or(json, |masked| String::from_utf8_lossy(&masked).into_owned())
}
