//! Listing the secrets that sessions hold.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;

use journal_core::{Offset, SessionId};
use journal_fs::Reader;
use journal_search::{Hit, Matcher, Searcher, Sink};

use crate::rules::{self, RULES, Rule};
use crate::{Error, Result};

/// A place where a session has what looks like a secret.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Secret {
    /// The session.
    pub session: SessionId,
    /// The record, as a [search](journal_search::Hit::offset) gives it. It is 0 for the title.
    pub offset: Offset,
    /// The [name](Rule::name) of the rule that found it.
    pub rule: &'static str,
    /// A few of its characters, which tell it from other secrets. Of a password it has only the host.
    pub preview: String,
}

/// Shows `found` each place in `sessions` where a [built-in rule](RULES) matches, in order. It reads all that a
/// [search](Searcher) does, on all cores, and changes nothing.
///
/// A session that can't be read to its end gives `found` an error, and stops no other.
///
/// # Errors
///
/// Only those of a search.
pub fn scan(
    sessions: &[Reader],
    found: impl FnMut(Result<Secret>) -> ControlFlow<()>,
) -> Result<()> {
    let any_rule = Vec::from_iter(RULES.iter().map(Rule::pattern)).join("|");
    let matcher = Matcher::new(&any_rule)?.narrowed(whole_matches);
    let mut sink = Findings { found, session: None, reported: HashSet::new() };
    Ok(Searcher::new().search(&matcher, sessions, &mut sink).map(drop)?)
}

fn whole_matches(text: &str) -> Vec<Range<usize>> {
    rules::find(text).into_iter().map(|found| found.whole).collect()
}

struct Findings<F> {
    found: F,
    session: Option<SessionId>,
    /// The secrets of that session so far: each with the records that have it, and once with `None`.
    reported: HashSet<(String, Option<Offset>)>,
}

impl<F: FnMut(Result<Secret>) -> ControlFlow<()>> Sink for Findings<F> {
    fn hit(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        if self.session.as_ref() != Some(session) {
            (self.session, self.reported) = (Some(session.clone()), HashSet::new());
        }
        // Titles and snapshots mostly repeat the records.
        let is_copy = matches!(&*hit.label, "title" | "snapshot");
        for found in rules::find(&hit.matched) {
            let secret = &hit.matched[found.secret.clone()];
            let is_first = self.reported.insert((secret.to_owned(), None));
            if is_first | (self.reported.insert((secret.to_owned(), Some(hit.offset))) && !is_copy)
            {
                let (rule, preview) = (found.rule.name(), found.preview(&hit.matched));
                let (session, offset) = (session.clone(), hit.offset);
                (self.found)(Ok(Secret { session, offset, rule, preview }))?;
            }
        }
        Continue(())
    }

    fn unreadable(&mut self, _: &SessionId, error: journal_search::Error) {
        // A session that was removed meanwhile holds no secret any more.
        if error.code() != "session_not_found" {
            let _ = (self.found)(Err(Error::Search(error)));
        }
    }
}
