//! Finding text in sessions.

use std::ops::ControlFlow;

use journal_search::{Finder, Hit, Matcher, Progress, Searcher, SessionId, Sink};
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
        report(found.unreadable, sessions.is_some(), caller).map(|()| found.hits)
    })?;
    to_python(py, &hits)
}

/// Like [`search`], for the best sessions that have all the `words`.
#[pyfunction]
pub fn find<'py>(
    store: &Bound<'py, Store>,
    words: String,
    sessions: Option<Vec<String>>,
    limit: usize,
) -> Result<Bound<'py, PyAny>> {
    let (py, store) = (store.py(), store.get().0.clone());
    let best = interruptibly(py, move |caller| {
        let readers = select(&store, sessions.as_deref())?;
        let ranking = Finder::new().limit(limit).find(&words, &readers)?;
        report(ranking.unreadable, sessions.is_some(), caller).map(|()| ranking.best)
    })?;
    let rows = best.iter().map(|found| {
        json!({
            "session": found.session,
            "title": found.title,
            "last_activity": found.last_activity,
            "cwd": found.cwd,
            "offset": found.hit.offset,
            "type": found.hit.label,
            "text": found.hit.text(),
        })
    });
    to_python(py, &Vec::from_iter(rows))
}

/// Fails for a session that can't be read if the sessions were named, and otherwise warns of it.
fn report(
    unreadable: Vec<(SessionId, journal_search::Error)>,
    were_named: bool,
    caller: &Caller,
) -> Result<()> {
    for (session, error) in unreadable {
        match error {
            _ if were_named => return Err(error.into()),
            journal_search::Error::Journal(journal_fs::Error::SessionNotFound { .. }) => {}
            _ => caller.warn(format_args!("{session} was not searched to its end: {error}")),
        }
    }
    Ok(())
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
