//! Checking a whole store, and comparing it with heads that were kept.

use journal_checkpoint::audit::{self, Finding, compare_store, verify_store};
use journal_core::ErrorKind;
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::many::Failures;
use crate::store::Store;
use crate::waiting::interruptibly;

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Evidence(pub audit::Evidence);

#[pymethods]
impl Evidence {
    #[new]
    fn from_list(list: &[u8]) -> Result<Self> {
        Ok(Self(audit::Evidence::from_list(list)?))
    }
}

#[pyfunction]
pub fn verify<'py>(
    store: &Bound<'py, Store>,
    against: Option<&Bound<'py, Evidence>>,
) -> Result<Bound<'py, PyAny>> {
    let (py, store) = (store.py(), store.get().0.clone());
    let evidence = against.map(|evidence| evidence.get().0.clone());
    let findings: Vec<Finding> = interruptibly(py, move |caller| {
        let is_wanted = |_: &Finding| !caller.has_left();
        Ok(match &evidence {
            Some(evidence) => compare_store(&store, evidence)?.take_while(is_wanted).collect(),
            None => verify_store(&store)?.take_while(is_wanted).collect(),
        })
    })?;
    let (rows, mut failures) = (serde_json::json!(findings), Failures::default());
    let tampered = findings.iter().filter_map(|finding| {
        let verdict = finding.verdict.filter(|verdict| verdict.is_tampering())?;
        let reason = finding.reason.as_deref().unwrap_or_default();
        let message = format!("{} is {verdict}: {reason}", finding.session);
        Some(Error::new(ErrorKind::Corrupt, "head_mismatch", message))
    });
    let tampered = Vec::from_iter(tampered);
    // As in the command, the worst comes last, and so is the one that is raised.
    let mut errors =
        Vec::from_iter(findings.into_iter().flat_map(|it| Some((it.session, it.error?))));
    errors.sort_by_key(|(_, error)| error.kind() == ErrorKind::Corrupt);
    errors.into_iter().for_each(|(session, error)| failures.add_for(&session, error));
    tampered.into_iter().for_each(|error| failures.add(error));
    failures.finish(py, &rows)
}
