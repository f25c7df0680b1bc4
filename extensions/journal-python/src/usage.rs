//! Token totals.

use journal_usage::{Counter, GroupBy};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::json::to_python;
use crate::store::{Store, select};
use crate::waiting::interruptibly;

/// With no `sessions`, it counts all. A session that can't be read is an error, since the totals
/// would be too low.
#[pyfunction]
pub fn usage<'py>(
    store: &Bound<'py, Store>,
    sessions: Option<Vec<String>>,
    by: &str,
) -> Result<Bound<'py, PyAny>> {
    let group_by = match by {
        "day" => GroupBy::Day,
        "month" => GroupBy::Month,
        "model" => GroupBy::Model,
        "session" => GroupBy::Session,
        "directory" => GroupBy::Directory,
        "tool" => GroupBy::Tool,
        _ => {
            return Err(Error::invalid_option(
                "`by` must be 'day', 'month', 'model', 'session', 'directory' or 'tool'",
            ));
        }
    };
    let (py, store) = (store.py(), store.get().0.clone());
    let rows = interruptibly(py, move |_| {
        let totals = Counter::new(group_by).count(&select(&store, sessions.as_deref())?);
        for (_, error) in totals.unreadable {
            match error {
                // It was removed meanwhile.
                journal_usage::Error::SessionNotFound { .. } => {}
                error => return Err(error.into()),
            }
        }
        Ok(totals.rows)
    })?;
    to_python(py, &rows)
}
