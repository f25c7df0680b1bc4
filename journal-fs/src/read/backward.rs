//! Streaming records from the newest to the oldest.

use journal_core::{Digest, Offset, Record};

use super::lines::LinesBackward;
use super::row_survey::survey_rows;
use super::rows::Rows;
use super::survey::{Depth, survey};
use super::view::View;
use crate::stop::Stop;
use crate::{Error, Flaw, Result};

/// A stream of records, newest first. Each is checked as it is read, and an error is the last item.
#[derive(Debug)]
pub struct Backward {
    view: View,
    segment: u32,
    lines: LinesBackward,
    /// On a backend, these take the place of `lines`.
    rows: Option<Box<Rows>>,
    /// Whether the file that `lines` has open is known to be of the view's session.
    is_own_file: bool,
    /// The record that must come next.
    offset: Offset,
    hash: Option<Digest>,
    done: bool,
}

impl View {
    /// Streams the records from the newest to the oldest, reading only as far as it is asked to.
    pub fn backward(&self) -> Backward {
        Backward::new(self.clone())
    }

    /// The newest conversational record of `branch`.
    pub fn tip(&self, branch: &str) -> Result<Option<Offset>> {
        for record in self.backward() {
            let record = record?;
            if record.is_conversational(branch) {
                return Ok(Some(record.offset()));
            }
        }
        Ok(None)
    }
}

impl Backward {
    fn new(view: View) -> Self {
        let end = view.end;
        let lines = LinesBackward::new(&view.session, end.segment, end.byte);
        let offsets = view.first_offset..=end.offset;
        let rows = view.source.as_ref().map(|it| Box::new(Rows::new(&view.session, it, offsets)));
        Self {
            rows,
            view,
            segment: end.segment,
            lines,
            is_own_file: false,
            offset: end.offset,
            hash: end.hash,
            done: false,
        }
    }

    fn previous(&mut self) -> Result<Record, Stop> {
        let View { session, mode, first_segment, .. } = &self.view;
        loop {
            let line = match &mut self.rows {
                Some(rows) => rows.previous().map_err(Stop::Failed)?,
                None => self.lines.previous()?.map(|(_, line)| line),
            };
            let Some(line) = line else {
                if self.segment <= *first_segment {
                    return Err(Flaw::MissingSegment.into());
                }
                self.segment -= 1;
                let len = self.view.segment_len(self.segment).map_err(Stop::Failed)?;
                self.lines = LinesBackward::new(session, self.segment, len);
                self.is_own_file = false;
                continue;
            };
            if !std::mem::replace(&mut self.is_own_file, true) {
                self.view.require_same_session().map_err(Stop::Failed)?;
            }
            let line = line.strip_suffix(b"\n").ok_or(Flaw::Unterminated)?;
            if line.is_empty() {
                continue;
            }
            let record = mode.examine(line)?.to_record();
            if record.offset() != self.offset {
                return Err(Flaw::WrongId(record.offset()).into());
            }
            if mode.is_chained() {
                if record.hash() != self.hash {
                    return Err(Flaw::BrokenLink.into());
                }
                self.hash = record.prev_hash();
            }
            self.offset = self.offset.previous();
            return Ok(record);
        }
    }

    /// Names the first bad offset, which only a scan from the beginning can.
    fn diagnose(&self, flaw: Flaw) -> Error {
        let session = &self.view.session;
        let here = || session.damage(self.offset, session.segment(self.segment), flaw).into();
        let whole = match &session.backend {
            Some(backend) => survey_rows(session, backend, Depth::Whole).map(|(view, _)| view),
            None => survey(session, Depth::Whole).map(|survey| survey.view()),
        };
        whole.and_then(View::intact).err().unwrap_or_else(here)
    }
}

impl Iterator for Backward {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done {
            return None;
        }
        let item = match self.view.damage() {
            // The newest records are behind the damage, and older ones must not pass for them.
            Some(damage) => Err(damage.clone().into()),
            None if self.offset < self.view.first_offset => return None,
            None => self.previous().map_err(|stop| {
                self.view.unless_gone(match stop {
                    Stop::Bad(flaw) => self.diagnose(flaw),
                    Stop::Failed(error) => error,
                })
            }),
        };
        self.done = item.is_err();
        Some(item)
    }
}
