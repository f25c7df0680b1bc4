//! Redacting many sessions in place: counting first, so that a person can be asked.

use std::collections::BTreeSet;

use journal_core::SessionId;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Options, Store};
use journal_search::Matcher;
use journal_transcript::Protection;

use crate::in_place::{Cleaned, count, redact};
use crate::mask::secrets_in;
use crate::redaction::matcher;
use crate::{Error, Redaction, Result};

/// What to take out of some sessions and their subagents.
#[derive(Debug)]
pub struct Cleanup {
    has_rules: bool,
    matchers: Vec<Matcher>,
}

/// What a [`Cleanup`] found, or did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each session that could be read, whether or not it has a match.
    pub sessions: Vec<Cleaned>,
    /// The sessions that could not be read or replaced, and why. Each is as it was.
    pub failures: Vec<(SessionId, Error)>,
}

impl Report {
    /// The sessions that have a match.
    pub fn matched(&self) -> impl Iterator<Item = &Cleaned> {
        self.sessions.iter().filter(|session| session.redacted > 0)
    }

    fn add(&mut self, session: &SessionId, result: Result<Cleaned>) {
        match result {
            Ok(cleaned) => self.sessions.push(cleaned),
            Err(error) => self.failures.push((session.clone(), error)),
        }
    }
}

impl Cleanup {
    /// Takes out the matches of each of `patterns` and, with `secrets`, of the [built-in rules](crate::RULES).
    ///
    /// # Errors
    ///
    /// `invalid_pattern`, as for [`Redaction::of_pattern`], and if there is nothing to take out.
    pub fn new(secrets: bool, patterns: &[impl AsRef<str>]) -> Result<Self> {
        if !secrets && patterns.is_empty() {
            return Err(Error::NoPattern);
        }
        let matchers = patterns.iter().map(|pattern| matcher(pattern.as_ref()));
        Ok(Self { has_rules: secrets, matchers: matchers.collect::<Result<_>>()? })
    }

    fn redaction(&self) -> Redaction<'_> {
        // Threads that shared a compiled pattern would contend for its scratch space.
        let (has_rules, matchers) = (self.has_rules, self.matchers.clone());
        let find = move |text: &str| {
            let mut matches = if has_rules { secrets_in(text) } else { Vec::new() };
            matches.extend(matchers.iter().flat_map(|matcher| matcher.find_all(text)));
            matches
        };
        Redaction { has_rules, ..Redaction::new(find) }
    }

    /// [Counts](count) the matches in `sessions` and in their subagents, on all cores. It changes nothing.
    ///
    /// # Errors
    ///
    /// If the store can't be listed. A session that can't be read is among the report's failures.
    pub fn plan(&self, store: &Store, sessions: &[SessionId]) -> Result<Report> {
        let subagents = store.subagents()?.only_of(sessions);
        let sessions = Vec::from_iter(BTreeSet::from_iter(sessions.iter().chain(&subagents)));
        let counts =
            map_on_all_cores(&sessions, 1, |id| count(store, id.as_str(), self.redaction()));
        let mut report = Report::default();
        sessions.into_iter().zip(counts).for_each(|(id, count)| report.add(id, count));
        Ok(report)
    }

    /// [Redacts](redact) each session in which the [`plan`](Self::plan) has found a match. Each is replaced in one
    /// step, and one that fails stops no other. A run that was killed is finished by another plan and run.
    ///
    /// With the built-in rules, an import masks from now on what it adds to those sessions, and to the sessions of
    /// the plan that started them. A subagent may well repeat a secret to its parent.
    ///
    /// # Errors
    ///
    /// If what an earlier run left behind can't be deleted.
    pub fn run(&self, store: &Store, plan: Report) -> Result<Report> {
        // A run that was killed may have left an old version, though its session has no match any more.
        store.sweep(false)?;
        let mut report = Report { sessions: Vec::new(), failures: plan.failures };
        let ancestors = ancestors(store, plan.sessions.iter().filter(|it| it.redacted > 0));
        let (matched, others): (Vec<_>, Vec<_>) =
            plan.sessions.into_iter().partition(|session| session.redacted > 0);
        // This comes first, since a later plan would no longer find the match that calls for it.
        for other in others {
            let id = other.session.clone();
            let is_masked = self.has_rules && other.is_import && ancestors.contains(&id);
            let noted = if is_masked { mask_from_now_on(store, &id) } else { Ok(()) };
            report.add(&id, noted.map(|()| other));
        }
        let results = map_on_all_cores(&matched, 1, |it| {
            redact(store, it.session.as_str(), self.redaction())
        });
        matched.iter().zip(results).for_each(|(it, result)| report.add(&it.session, result));
        report.sessions.sort_by(|one, other| one.session.cmp(&other.session));
        Ok(report)
    }
}

/// The sessions that started any of `sessions`, and those that started them.
fn ancestors<'a>(
    store: &Store,
    sessions: impl Iterator<Item = &'a Cleaned>,
) -> BTreeSet<SessionId> {
    let (mut found, mut next) =
        (BTreeSet::new(), Vec::from_iter(sessions.map(|it| it.session.clone())));
    while let Some(session) = next.pop() {
        let parents = store.read_meta(&session).map(|meta| meta.spawned_by()).unwrap_or_default();
        next.extend(parents.into_iter().filter(|parent| found.insert(parent.clone())));
    }
    found
}

fn mask_from_now_on(store: &Store, session: &SessionId) -> Result<()> {
    let journal = store.open(session, Options::default().create(false))?;
    journal.update_meta(Protection::MASKED.members())?;
    Ok(journal.close()?)
}
