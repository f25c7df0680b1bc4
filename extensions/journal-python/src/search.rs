//! Finding text in sessions.

use std::ops::ControlFlow;

use journal_search::{Hit, Matcher, Progress, Searcher, SessionId, Sink};
use pyo3::prelude::*;
use serde_json::json;

use crate::error::Result;
use crate::json::to_python;
use crate::store::{Store, select};
use crate::waiting::{Caller, interruptibly};

/// With no `sessions`, it searches all, and only warns of one that can't be read.
#[pyfunction]
pub fn search<'py>(
    store: &Bound<'py, Store>,
    pattern: &str,
    sessions: Option<Vec<String>>,
    ignore_case: bool,
    literal: bool,
    limit: Option<usize>,
) -> Result<Bound<'py, PyAny>> {
    let matcher = Matcher::builder().ignore_case(ignore_case).literal(literal).build(pattern)?;
    let (py, store) = (store.py(), store.get().0.clone());
    let hits = interruptibly(py, move |caller| {
        let readers = select(&store, sessions.as_deref())?;
        let limit = limit.unwrap_or(usize::MAX);
        let mut found = Found { caller, limit, hits: Vec::new(), unreadable: Vec::new() };
        Searcher::new().search(&matcher, &readers, &mut found)?;
        for (session, error) in found.unreadable {
            match error {
                _ if sessions.is_some() => return Err(error.into()),
                journal_search::Error::Journal(journal_fs::Error::SessionNotFound { .. }) => {}
                _ => caller.warn(format_args!("{session} was not searched to its end: {error}")),
            }
        }
        Ok(found.hits)
    })?;
    to_python(py, &hits)
}

struct Found<'a> {
    caller: &'a Caller,
    limit: usize,
    hits: Vec<serde_json::Value>,
    unreadable: Vec<(SessionId, journal_search::Error)>,
}

impl Found<'_> {
    fn goes_on(&self) -> ControlFlow<()> {
        match self.hits.len() >= self.limit || self.caller.has_left() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}

impl Sink for Found<'_> {
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.goes_on()?;
        self.hits.push(json!({
            "session": session,
            "offset": hit.offset,
            "type": hit.label,
            "field": hit.field,
            "text": hit.text(),
            "match": hit.matched,
        }));
        self.goes_on()
    }

    fn unreadable(&mut self, session: &SessionId, error: journal_search::Error) {
        self.unreadable.push((session.clone(), error));
    }

    fn progress(&mut self, _: Progress) -> ControlFlow<()> {
        self.goes_on()
    }
}
