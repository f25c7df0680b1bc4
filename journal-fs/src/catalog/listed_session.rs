//! A session as a listing finds it. A backend gives every session's `meta.json` and dates in one call, and
//! in a directory each is read when it is asked for.

use std::path::PathBuf;

use crate::backend::{Described, Fence};
use crate::{Meta, Reader, Result, Store};

pub(super) struct ListedSession {
    pub reader: Reader,
    described: Option<Box<Described>>,
}

/// What changes whenever a session is appended to, replaced or made anew.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stamp {
    Head(Fence),
    Files {
        meta: Option<Meta>,
        /// The last segment, and its length.
        end: Option<(PathBuf, u64)>,
        written_at: Option<i64>,
    },
}

impl Stamp {
    pub fn of_files(reader: &Reader) -> Result<Self> {
        let end = match reader.last_segment()? {
            Some(path) => reader.session.stat(&path)?.map(|stat| (path, stat.len)),
            None => None,
        };
        Ok(Self::Files { meta: reader.meta().ok(), end, written_at: reader.last_write()? })
    }
}

impl ListedSession {
    pub fn of(reader: Reader) -> Self {
        Self { reader, described: None }
    }

    pub fn meta(&self) -> Option<Meta> {
        self.described.as_ref().map_or_else(|| self.reader.meta().ok(), |it| Meta::parse(&it.meta))
    }

    pub fn last_activity(&self) -> Option<i64> {
        match &self.described {
            Some(described) => described.last_event_at.or_else(|| self.meta()?.created_micros()),
            None => self.reader.last_activity(),
        }
    }

    /// The time of the last event that has one, if that is quickly found.
    pub fn last_event_at(&self) -> Option<i64> {
        let described = self.described.as_ref();
        described.map_or_else(|| self.reader.date_of_last_lines(), |it| it.last_event_at)
    }

    /// When the session was last appended to or, if it has no records, when it was created.
    pub fn last_write(&self) -> Option<i64> {
        match &self.described {
            Some(described) => Some(described.written_at),
            None => self.reader.last_write().ok()?.or_else(|| self.meta()?.created_micros()),
        }
    }

    pub fn is_locked(&self) -> Result<bool> {
        match &self.described {
            Some(described) => Ok(described.is_locked),
            None => Ok(self.reader.writer_pid()?.is_some()),
        }
    }

    /// On a backend it is the stamp that the listing found, and in a directory the stamp of this moment.
    pub fn stamp(&self) -> Result<Stamp> {
        let described = self.described.as_ref();
        described.map_or_else(|| Stamp::of_files(&self.reader), |it| Ok(Stamp::Head(it.fence)))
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
            let reader = self.reader(&session.id)?;
            Ok(ListedSession { reader, described: Some(Box::new(session)) })
        });
        all.collect()
    }
}
