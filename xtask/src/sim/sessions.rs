//! The steps that make a whole session appear, change or disappear.

use std::path::Path;

use anyhow::{Result, ensure};
use journal_checkpoint::{ForkOptions, fork, salvage};
use journal_core::Record;
use journal_fs::Journal;
use journal_fs::disk::{Disk, Open};
use journal_redact::Redaction;

use super::audit::{Since, audit, process};
use super::contents::{SECRET, event};
use super::disk::SimDisk;
use super::ledger::{CHECKPOINT, ExpectedRecord, Ledger, Presence, Replaced, SAVEPOINT};
use super::workload::{BASE, FIRST_SESSION};
use super::world::World;

impl World<'_> {
    pub fn fork(&mut self, source: &Journal, inside_batch: bool, redact: bool) -> Result<()> {
        let mut entries = self.ledger().entries.clone();
        let mut options = ForkOptions::default();
        if let Some(at) = entries.iter().rposition(|it| !it.ends_unit).filter(|_| inside_batch) {
            entries.truncate(at + 1);
            entries[at].ends_unit = true;
            options = options.at((at as u64 + 1).into());
        }
        if redact {
            // What comes before the first match is copied as it is.
            for entry in entries.iter_mut().skip_while(|it| !it.label.contains(SECRET)) {
                *entry = resealed(entry);
                entry.label = entry.label.replace(SECRET, "[REDACTED]");
            }
            entries.push(added("redacted"));
        }
        let name = self.expect_session(entries);
        let (store, id) = (&self.store, source.id().as_str());
        let forked = if redact {
            let find =
                |text: &str| Vec::from_iter(text.find(SECRET).map(|at| at..at + SECRET.len()));
            match journal_redact::fork(store, id, &name, options, Redaction::new(find)) {
                Ok(copy) => Ok(copy.forked),
                Err(journal_redact::Error::Fork(error)) => Err(error),
                Err(error) => return Err(error.into()),
            }
        } else {
            fork(store, id, &name, options)
        };
        let Some(copy) = self.confirm(forked)?.filter(|_| !redact) else { return Ok(()) };
        let calm = process(SimDisk::calm(self.machine.clone()));
        let original = calm.reader(source.id())?.read_all(..)?;
        let is_same =
            copy.iter().zip(&original).all(|(copy, original)| copy.line() == original.line());
        ensure!(is_same, "the fork's lines are not the source's");
        Ok(())
    }

    /// Salvages a copy of the session that has lost its first record and its last.
    pub fn salvage(&mut self) -> Result<()> {
        let count = self.ledger().entries.len();
        if count < 3 {
            return Ok(());
        }
        let (calm, wreck) =
            (SimDisk::calm(self.machine.clone()), format!("wreck{}", self.ledgers.len()));
        fork(&process(calm.clone()), &self.session, &wreck, ForkOptions::default())?;
        let dir = Path::new(BASE).join(&wreck);
        let segment = calm.open(&dir.join("journal/000001.jsonl"), Open::Write)?;
        segment.write_at(b"#", 0)?;
        let tree = self.machine.tree().clone();
        let segments = tree.contents(&dir.join("journal"));
        if let Some((number, bytes)) = (1..).zip(segments).filter(|(_, it)| !it.is_empty()).last() {
            let last = calm.open(&dir.join(format!("journal/{number:06}.jsonl")), Open::Write)?;
            let newline = bytes[..bytes.len() - 1].iter().rposition(|&byte| byte == b'\n');
            last.set_len(newline.map_or(0, |at| at as u64 + 1))?;
        }

        let kept = self.ledger().entries[1..count - 1].iter().map(resealed);
        let entries = kept.chain([added("salvaged")]).collect();
        let (name, before) = (self.expect_session(entries), self.machine.tree().clone());
        let salvaged = salvage(&self.store, &wreck, &name);
        let is_untouched = before.contents(&dir) == self.machine.tree().contents(&dir);
        ensure!(is_untouched, "salvage changed its source");
        if let Ok(report) = &salvaged {
            let gaps: Vec<_> =
                report.gaps.iter().map(|gap| (gap.from.get(), gap.to.get())).collect();
            let lost = [1, count as u64].map(|offset| (offset, offset));
            ensure!(gaps == lost, "salvage reports the gaps {gaps:?}, but {lost:?} were lost");
        }
        self.confirm(salvaged).map(drop)
    }

    pub fn draft(&mut self) -> Result<()> {
        let (name, event) = (self.expect_session(vec![added("drafted")]), event("drafted", false)?);
        let draft = self.store.draft(name, self.workload.options(self.workload.batched));
        let made = draft.and_then(|draft| {
            draft.append(event)?;
            // As in an archive, a draft that can't be packed is published as it is.
            let packed = if self.workload.chained { draft.pack() } else { Ok(()) };
            draft.publish().and(packed)
        });
        self.confirm(made.map_err(Into::into)).map(drop)
    }

    /// Appends a record that no other session has, and replaces the session by one without it.
    pub fn replace(&mut self, journal: &Journal) -> Result<()> {
        self.append()?;
        if self.is_troubled() {
            return Ok(());
        }
        let labels = ["first", "second"].map(|it| format!("{it} of version {}", self.serial));
        let events = vec![event(&labels[0], false)?, event(&labels[1], false)?];
        let old = Replaced { ledger: self.ledger().clone(), may_remain: true, is_deleted: false };
        let (written, durable, presence) = (labels.len(), labels.len(), Presence::Sure);
        let replaces = Some(Box::new(old));
        *self.ledger() = Ledger { written, durable, presence, replaces, ..Ledger::default() };
        self.ledger().submit(&labels);

        let draft = self.store.replacement(journal);
        let made = draft.and_then(|draft| draft.append_many(events).and_then(|_| draft.publish()));
        if self.excuse(made)?.is_some()
            && let Some(old) = &mut self.ledger().replaces
        {
            (old.may_remain, old.is_deleted) = (false, true);
        }
        let (machine, name) = (self.machine.clone(), self.session.clone());
        audit(&machine, &name, self.ledger(), Since::Running)?;
        if self.ledger().entries[0].label == labels[0] {
            ensure!(journal.latest().is_err(), "the writer of a replaced session goes on");
            self.journal = None;
        }
        Ok(())
    }

    /// Packs or unpacks the session, which must keep its records.
    pub fn pack(&mut self, is_packing: bool) -> Result<()> {
        self.close(true)?;
        let (machine, name) = (self.machine.clone(), self.session.clone());
        if !self.workload.chained
            || !self.is_alive()
            || audit(&machine, &name, self.ledger(), Since::Running)?.is_none()
        {
            return Ok(());
        }
        let changed = if is_packing { self.store.pack(&name) } else { self.store.unpack(&name) };
        if self.excuse(changed)?.is_some() {
            let calm = SimDisk::calm(machine.clone());
            let is_as_asked = match is_packing {
                true => !process(calm).reader(&name)?.has_plain_records()?,
                false => {
                    let names = calm.list(&Path::new(BASE).join(&name).join("journal"));
                    names.unwrap_or_default().iter().all(|name| name.ends_with(".jsonl"))
                }
            };
            ensure!(is_as_asked, "a segment is left in the other form");
        }
        audit(&machine, &name, self.ledger(), Since::Running).map(drop)
    }

    /// Names a new session, which must hold all of `entries` if it is there at all.
    fn expect_session(&mut self, entries: Vec<ExpectedRecord>) -> String {
        self.newest = format!("copy{}", self.ledgers.len());
        let (written, durable) = (entries.len(), entries.len());
        let ledger = Ledger { entries, written, durable, ..Ledger::default() };
        self.ledgers.insert(self.newest.clone(), ledger);
        self.promise(self.newest.clone());
        self.newest.clone()
    }

    /// Takes the answer to the call that made the newest session, and returns its records.
    fn confirm<T>(&mut self, made: journal_checkpoint::Result<T>) -> Result<Option<Vec<Record>>> {
        if self.excuse(made)?.is_none() {
            return Ok(None);
        }
        let ledger = self.ledgers.entry(self.newest.clone()).or_default();
        ledger.presence = Presence::Sure;
        audit(&self.machine, &self.newest, ledger, Since::Running)
    }

    pub fn remove(&mut self) -> Result<()> {
        self.close(true)?;
        let (machine, name) = (self.machine.clone(), self.session.clone());
        if name == FIRST_SESSION || audit(&machine, &name, self.ledger(), Since::Running)?.is_none()
        {
            return Ok(());
        }
        let noted = self.store.set_removed(&name.parse()?, true);
        if self.excuse(noted)?.is_none() {
            return Ok(());
        }
        self.noted_as_removed.push(name.parse()?);
        self.ledger().presence = Presence::Doubtful;
        if self.excuse(self.store.remove(&name))?.is_some() {
            self.ledger().presence = Presence::Removed;
        }
        // The name is not used again, so that its readers have one history to agree with.
        self.newest = FIRST_SESSION.to_owned();
        Ok(())
    }
}

/// What a record becomes in a journal with a chain of its own.
fn resealed(entry: &ExpectedRecord) -> ExpectedRecord {
    let label = match entry.label.as_str() {
        CHECKPOINT => "former_checkpoint",
        SAVEPOINT => "former_savepoint",
        label => label,
    };
    ExpectedRecord { blob: entry.blob, collectable: entry.collectable, ..added(label) }
}

/// A record that stands alone.
fn added(label: &str) -> ExpectedRecord {
    let label = label.to_owned();
    ExpectedRecord { label, ends_unit: true, has_snapshot: false, blob: None, collectable: false }
}
