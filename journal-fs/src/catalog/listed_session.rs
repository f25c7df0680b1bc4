//! A session as a listing finds it. A backend gives every session's `meta.json` and date in one call, and
//! in a directory each is read when it is asked for.

use crate::{Meta, Reader, Result, Store};

pub(super) struct ListedSession {
    pub reader: Reader,
    described: Option<(Option<Meta>, Option<i64>)>,
}

impl ListedSession {
    pub fn of(reader: Reader) -> Self {
        Self { reader, described: None }
    }

    pub fn meta(&self) -> Option<Meta> {
        self.described.as_ref().map_or_else(|| self.reader.meta().ok(), |(meta, _)| meta.clone())
    }

    pub fn last_activity(&self) -> Option<i64> {
        match &self.described {
            Some((meta, last_event_at)) => {
                last_event_at.or_else(|| meta.as_ref()?.created_micros())
            }
            None => self.reader.last_activity(),
        }
    }
}

impl Store {
    /// Every session, in the order of the ids.
    pub(super) fn all_sessions(&self) -> Result<Vec<ListedSession>> {
        let Some(backend) = self.backend() else {
            return self
                .sessions()?
                .iter()
                .map(|id| self.reader(id).map(ListedSession::of))
                .collect();
        };
        let all = backend.describe_all()?.into_iter().map(|session| {
            let described = Some((Meta::parse(&session.meta), session.last_event_at));
            Ok(ListedSession { reader: self.reader(&session.id)?, described })
        });
        all.collect()
    }
}
