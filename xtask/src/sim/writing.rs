//! The steps that write to one session, and what each answer means for its ledger.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use journal_chain::ChainSeal;
use journal_checkpoint::{Projection, Reason, checkpoint_tip_only};
use journal_core::{Event, JsonBuf, MAIN_BRANCH, Offset, SCHEMA_VERSION, Stamp};
use journal_fs::{Appended, Error, Journal, Pending, Seal, View};

use super::audit::{Since, audit};
use super::contents::{SECRET, event};
use super::ledger::{CHECKPOINT, Labels, SAVEPOINT};
use super::workload::{Await, Ending, Step};
use super::world::World;

impl World<'_> {
    /// Makes the events of one unit, and enters them in the ledger.
    fn unit(&mut self, size: usize, immediate: bool) -> Result<Vec<Event>> {
        let serials = self.serial..self.serial + size as u64;
        self.serial = serials.end;
        let label = |serial: u64| {
            let letter = char::from(b'a' + (serial % 26) as u8).to_string();
            format!("{serial:04}{SECRET}{}", letter.repeat(self.workload.filling(serial)))
        };
        let labels: Vec<_> = serials.map(label).collect();
        self.ledger().submit(&labels);
        labels.iter().map(|label| event(label, immediate)).collect()
    }

    /// Takes the answer to an append whose records are the ledger's up to `end`.
    fn answer(&mut self, result: Result<Appended, Error>, end: usize, synced: bool) -> Result<()> {
        // What a poisoned writer did not acknowledge may or may not be stored.
        let is_final = self.is_alive() && !matches!(result, Err(Error::Poisoned(_)));
        let Some(appended) = self.excuse(result)? else {
            let ledger = self.ledger();
            if is_final {
                ledger.entries.truncate(ledger.written);
            }
            return Ok(());
        };
        ensure!(appended.last() == end as u64, "offset {end} was due, not {}", appended.last());
        self.ledger().acknowledge(end, synced);
        Ok(())
    }

    /// Takes the answer to a call that makes all that was written durable.
    pub fn synced<T>(
        &mut self,
        result: Result<T, impl Into<journal_checkpoint::Error>>,
    ) -> Result<()> {
        if self.excuse(result)?.is_some() {
            let ledger = self.ledger();
            ledger.durable = ledger.written;
        }
        Ok(())
    }

    fn end(&mut self) -> usize {
        self.ledger().entries.len()
    }

    pub fn append(&mut self) -> Result<()> {
        let synced = !self.workload.batched;
        self.opened(|world, it| world.batch(it, 1, synced, false))
    }

    pub fn batch(&mut self, journal: &Journal, size: usize, synced: bool, now: bool) -> Result<()> {
        let (events, end) = (self.unit(size, now)?, self.end());
        self.answer(journal.append_many(events), end, synced)
    }

    pub fn each(&mut self, journal: &Journal, count: usize) -> Result<()> {
        let units = (0..count).map(|_| self.unit(1, false)).collect::<Result<Vec<_>>>()?;
        let (result, end) = (journal.append_each(units.concat()), self.end());
        let synced = !self.workload.batched;
        if let Err(partial) = &result
            && self.is_alive()
            && !partial.appended.is_empty()
        {
            self.ledger().acknowledge(partial.appended.last().get() as usize, synced);
        }
        self.answer(result.map_err(Error::from), end, synced)
    }

    pub fn checked(&mut self, journal: &Journal) -> Result<()> {
        let (before, events, end) = (self.end() as u64, self.unit(2, false)?, self.end());
        let check = |view: &View| {
            view.backward().next().transpose()?;
            view.expect_end(before.into()).map(|()| events)
        };
        self.answer(journal.append_checked(check), end, !self.workload.batched)
    }

    pub fn submit(&mut self, journal: &Journal, count: usize, how: Await) -> Result<()> {
        let mut pendings = Vec::new();
        for size in 1..=count {
            pendings.push((journal.submit(self.unit(size, false)?), self.end()));
        }
        let mut synced = !self.workload.batched;
        match how {
            Await::Wait => {}
            Await::Poll => self.run_jobs(Duration::ZERO),
            Await::Sync => synced |= self.excuse(sync(journal))?.is_some(),
        }
        for (pending, end) in pendings {
            let result = match how {
                Await::Wait => Some(pending.wait()),
                Await::Poll => poll(pending),
                Await::Sync => pending.wait_timeout(Duration::ZERO),
            };
            self.answer(result.context("a submitted append has no outcome")?, end, synced)?;
        }
        Ok(())
    }

    /// Copies a record and a batch, as another journal with the same history would have them.
    pub fn copy(&mut self, journal: &Journal, ending: Ending) -> Result<()> {
        let Some(view) = self.excuse(journal.latest())? else { return Ok(()) };
        let events = [self.unit(1, false)?, self.unit(4, false)?].concat();
        let (mut hash, version) =
            (view.head().map(|head| head.hash), JsonBuf::from(SCHEMA_VERSION));
        let mut lines = Vec::new();
        for (index, event) in (1..).zip(&events) {
            let stamp = Stamp {
                offset: view.last_offset().plus(index),
                schema_version: version.as_json(),
                batch_size: (index == 2).then_some(if ending == Ending::Whole { 4 } else { 6 }),
                prev_hash: hash.as_ref(),
            };
            let mut line = Vec::new();
            match hash {
                Some(_) => hash = Some(ChainSeal.seal(event, &stamp, &mut line)?),
                None => drop(event.write_record(&stamp, &mut line)),
            }
            lines.push(Ok(line));
        }
        lines.extend((ending == Ending::Broken).then_some(Err(Error::NoBase)));
        let (result, end) = (journal.copy_lines(lines), self.end());
        if result.is_err() && self.is_alive() && journal.latest().is_ok() {
            // Some whole units may have stayed, and the journal says how many.
            let (stored, ledger) = (journal.last_offset().get() as usize, self.ledger());
            ledger.admits_end(stored, ledger.written)?;
            ledger.acknowledge(stored, false);
            ledger.entries.truncate(stored);
        }
        match result {
            Err(Error::NoBase) => Ok(()),
            result => self.answer(result, end, true),
        }
    }

    pub fn join(&mut self, first: &Journal) -> Result<()> {
        let batched = self.workload.batched;
        let opened = self.store.open(&self.session, self.workload.options(!batched));
        let Some(second) = self.excuse(opened)? else { return Ok(()) };
        for (journal, synced) in [(&second, batched), (first, !batched)] {
            if self.is_alive() && first.latest().is_ok() {
                self.batch(journal, 1, synced, false)?;
            }
        }
        self.synced(second.close())
    }

    pub fn brief(&mut self) -> Result<()> {
        self.close(true)?;
        if !self.is_alive() {
            return Ok(());
        }
        let (paused, options) = (self.paused.clone(), self.workload.options(self.workload.batched));
        let opened = self.open_by(|store, name| {
            let resumed = paused.and_then(|paused| store.resume(&paused).transpose());
            resumed.unwrap_or_else(|| store.open(name, options.briefly()))
        });
        let Some(journal) = opened? else { return Ok(()) };
        self.batch(&journal, 2, !self.workload.batched, false)?;
        self.journal = None;
        let paused = journal.pause();
        self.paused = paused.as_ref().ok().cloned();
        self.synced(paused)
    }

    pub fn finish(&mut self) -> Result<()> {
        let Some(paused) = self.paused.clone() else { return Ok(()) };
        self.excuse(paused.finish()).map(drop)
    }

    pub fn pointer(&mut self, journal: &Journal, step: Step) -> Result<()> {
        // A checkpoint needs a tip, which the record of a blob is not.
        if self.ledger().entries.iter().all(|entry| entry.blob.is_some()) {
            return Ok(());
        }
        let label = if matches!(step, Step::Savepoint) { SAVEPOINT } else { CHECKPOINT };
        self.ledger().submit(&[label.to_owned()]);
        let end = self.end();
        self.ledger().entries[end - 1].has_snapshot = !matches!(step, Step::TipOnly);
        let projection = || Projection::resume(journal, Labels);
        let result = match step {
            Step::TipOnly => checkpoint_tip_only(journal, MAIN_BRANCH, None, Reason::Manual),
            Step::Savepoint => projection().and_then(|mut it| it.savepoint(Reason::Manual)),
            _ => projection().and_then(|mut it| it.checkpoint(Reason::Manual)),
        };
        let is_stored = self.excuse(result)?.is_some();
        self.settle_last_entry(journal, is_stored, true)
    }

    /// Takes the answer to a call that appends one record of its own, the ledger's last.
    pub fn settle_last_entry(
        &mut self,
        journal: &Journal,
        is_stored: bool,
        synced: bool,
    ) -> Result<()> {
        let end = self.end();
        if is_stored {
            ensure!(journal.last_offset() == end as u64, "the record is not at offset {end}");
            self.ledger().acknowledge(end, synced);
        } else if self.is_alive() && journal.latest().is_ok() {
            self.ledger().entries.pop();
        }
        Ok(())
    }

    /// Whatever is said to be durable must outlive the next power cut.
    pub fn ask_durable(&mut self) -> Result<()> {
        let (machine, name) = (self.machine.clone(), self.session.clone());
        if audit(&machine, &name, self.ledger(), Since::Running)?.is_none() {
            return Ok(());
        }
        let reader = self.store.reader(&name)?;
        let end = reader.view().and_then(|view| reader.durable_end(&view, Offset::ZERO));
        let Some(end) = self.excuse(end)? else { return Ok(()) };
        let has_writer = self.journal.is_some();
        let ledger = self.ledger();
        ledger.admits_end(end.get() as usize, if has_writer { 0 } else { ledger.written })?;
        ledger.acknowledge(end.get() as usize, true);
        Ok(())
    }

    fn run_jobs(&mut self, within: Duration) {
        let jobs = &mut self.injector.state().jobs.split_off(0);
        let due: Vec<_> = jobs.extract_if(.., |(delay, _)| *delay <= within).collect();
        self.injector.state().jobs.append(jobs);
        due.into_iter().for_each(|(_, job)| job());
    }

    /// Within 200 ms, what was written is durable and `HEAD` says so.
    pub fn tick(&mut self) -> Result<()> {
        self.run_jobs(Duration::from_millis(200));
        let Some(journal) = self.journal.clone().filter(|_| !self.is_troubled()) else {
            return Ok(());
        };
        self.synced(Ok::<_, Error>(()))?;
        // After a failure, HEAD may wait for the next write.
        if self.injector.state().struck == 0
            && let Some(head) = self.excuse(journal.durable_offset())?
        {
            ensure!(head == journal.last_offset(), "HEAD is still at {head}");
        }
        Ok(())
    }

    pub fn close(&mut self, explicitly: bool) -> Result<()> {
        let Some(journal) = self.journal.take() else { return Ok(()) };
        if explicitly {
            return self.synced(journal.close());
        }
        drop(journal);
        if self.is_troubled() { Ok(()) } else { self.synced(Ok::<_, Error>(())) }
    }

    pub fn switch_to(&mut self, session: String) -> Result<()> {
        self.close(true)?;
        self.session = session;
        Ok(())
    }
}

/// A caller's own `Journal::sync`, which is one sync site however many steps use it.
pub fn sync(journal: &Journal) -> Result<(), Error> {
    journal.sync()
}

fn poll(mut pending: Pending) -> Option<Result<Appended, Error>> {
    match Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
