//! Skimming many sessions on several threads, with the findings in order.

use std::num::NonZero;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::skim::{LaterParts, PartSkim, Sieve, Skim};
use crate::threads::{Emit, reading_threads, stream_in_order};
use crate::{Error, Result};

/// Fewer bytes than this are skimmed on the caller's thread.
const WORTHWHILE_BYTES: u64 = 1 << 20;

/// One step of a session's skim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding<T> {
    /// The sieve found this.
    Found(T),
    /// About this many of the session's [bytes](Skim::bytes) have been skimmed so far.
    Progress(u64),
}

/// Skims `sessions` on several threads, and calls `take` on the caller's thread for each session in
/// turn. `take` gets the session's findings in the order of its records. If the session is damaged or
/// can't be read, the error follows what was found before it, and is the last item.
///
/// When `take` returns, the rest of that session is skipped. If it returns `Break`, so are all later
/// sessions. `threads` is by default one for each core, up to eight.
///
/// ```
/// use std::ops::ControlFlow::{self, Continue};
///
/// use journal_fs::journal_core::Line;
/// use journal_fs::threads::Emit;
/// use journal_fs::{Finding, Offset, Sieve, Skim, skim_all};
///
/// #[derive(Clone)]
/// struct Questions;
///
/// impl Sieve for Questions {
///     type Session = Skim;
///     type Found = Offset;
///
///     fn pick(&mut self, _: &Skim, lines: &[u8], picked: &mut Vec<usize>) {
///         picked.extend((0..lines.len()).filter(|&at| lines[at] == b'?'));
///     }
///
///     fn read(&mut self, _: &Skim, record: &Line<&str>, emit: Emit<'_, Offset>) -> ControlFlow<()> {
///         emit(record.offset())
///     }
/// }
///
/// # let base = tempfile::tempdir()?;
/// # let journal = journal_fs::Store::new(&base).open("s", Default::default())?;
/// journal.append_many([r#"{"text": "Hello"}"#, r#"{"text": "Who is there?"}"#])?;
/// let mut questions = Vec::new();
/// let _ = skim_all(&[journal.skim(false)], Questions, None, |_, findings| {
///     for finding in findings {
///         match finding {
///             Ok(Finding::Found(offset)) => questions.push(offset),
///             Ok(Finding::Progress(_)) => {}
///             Err(error) => eprintln!("{error}"),
///         }
///     }
///     Continue::<()>(())
/// });
/// assert_eq!(questions, [Offset::new(2)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn skim_all<S: Sieve, B>(
    sessions: &[S::Session],
    mut sieve: S,
    threads: Option<NonZero<usize>>,
    mut take: impl FnMut(&S::Session, Findings<'_, S::Found>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let jobs = Vec::from_iter(sessions.iter().map(|session| (session, AtomicBool::new(false))));
    let parts = || {
        jobs.iter().flat_map(|(session, is_over)| {
            (0..session.as_ref().parts()).map(move |part| (*session, part, is_over))
        })
    };
    let bytes = sessions.iter().map(|it| it.as_ref().bytes()).fold(0, u64::saturating_add);
    let threads = match threads {
        Some(threads) => threads.get(),
        None if bytes < WORTHWHILE_BYTES => 0,
        None => reading_threads(),
    };
    let work = move |job: (&S::Session, usize, &AtomicBool), send: Emit<'_, Message<S::Found>>| {
        let (session, part, is_over) = job;
        let mut emit =
            |found| if is_over.load(Relaxed) { Break(()) } else { send(Message::Found(found)) };
        let end = match is_over.load(Relaxed) {
            true => Ok(LaterParts::Discard),
            false => PartSkim { sieve: &mut sieve, session, emit: &mut emit }.run(part),
        };
        let _ = send(Message::EndOfPart(end.map_err(Box::new)));
    };
    stream_in_order(parts(), parts().take(threads).count(), work, |messages| {
        for (session, is_over) in &jobs {
            let (skim, mut parts_ended) = (session.as_ref(), 0);
            let flow =
                take(session, Findings { skim, messages, parts_ended: &mut parts_ended, is_over });
            is_over.store(true, Relaxed);
            flow?;
            let ends = (&mut *messages).filter(|it| matches!(it, Message::EndOfPart(_)));
            ends.take(skim.parts() - parts_ended).for_each(drop);
        }
        Continue(())
    })
}

/// What a thread sends about one part of a session.
enum Message<T> {
    Found(T),
    EndOfPart(Result<LaterParts, Box<Error>>),
}

/// The findings in one session, in the order of its records. An error is the last item.
pub struct Findings<'a, T> {
    skim: &'a Skim,
    messages: &'a mut dyn Iterator<Item = Message<T>>,
    parts_ended: &'a mut usize,
    /// Tells the threads that whatever else they find in the session will be ignored.
    is_over: &'a AtomicBool,
}

impl<T> Iterator for Findings<'_, T> {
    type Item = Result<Finding<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_over.load(Relaxed) {
            return None;
        }
        let end = match self.messages.next()? {
            Message::Found(found) => return Some(Ok(Finding::Found(found))),
            Message::EndOfPart(end) => end,
        };
        *self.parts_ended += 1;
        let (ended, parts, bytes) = (*self.parts_ended, self.skim.parts(), self.skim.bytes());
        if matches!(end, Ok(LaterParts::Follow)) && ended < parts {
            return Some(Ok(Finding::Progress(bytes / parts as u64 * ended as u64)));
        }
        self.is_over.store(true, Relaxed);
        Some(end.map(|_| Finding::Progress(bytes)).map_err(|error| *error))
    }
}

impl<T> std::fmt::Debug for Findings<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Findings").field("skim", self.skim).finish_non_exhaustive()
    }
}
