//! Readers beside the writer.
//!
//! A reader changes nothing, so it need not run while the writer does. It runs afterwards, on the
//! recorded states of the disk, and time moves on between its operations and in the middle of them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use journal_core::{Offset, Record};
use journal_fs::disk::Job;
use journal_fs::{Depth, Error, Reader, View};

use super::audit::process;
use super::disk::{Action, Machine, Op, Ruling, SimDisk, Steer, Tree, lock, share};
use super::ledger::Ledger;

/// What a reader that starts at `frame`, or later, is owed.
#[derive(Clone, Debug)]
pub struct Promise {
    pub frame: usize,
    pub session: String,
    /// Which version of the session there was, counting from 1.
    pub version: usize,
    /// How many records it must see, if that version is there.
    pub floor: usize,
    pub may_be_absent: bool,
}

/// How time passes for a reader.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    Frozen,
    /// A little, at any operation.
    Steady,
    /// Not at all until the middle of this read of a segment, and then by a leap.
    Straddle(usize),
}

#[derive(Debug)]
struct Time {
    frame: usize,
    pace: Pace,
    rng: Rng,
}

#[derive(Debug)]
struct Playback {
    frames: Arc<[Tree]>,
    machine: Arc<Machine>,
    time: Mutex<Time>,
}

impl Playback {
    fn advance(&self, time: &mut Time, most: usize) {
        time.frame = (time.frame + time.rng.usize(1..=most)).min(self.frames.len() - 1);
        self.machine.tree().clone_from(&self.frames[time.frame]);
    }
}

impl Steer for Playback {
    fn rule(&self, op: Op<'_>) -> Ruling {
        let time = &mut *lock(&self.time);
        match (time.pace, op.action) {
            (Pace::Straddle(reads), Action::Read(len @ 1..)) if op.is_on_segment() => {
                let Some(left) = reads.checked_sub(1) else {
                    return Ruling::Part(share(len, &mut time.rng));
                };
                time.pace = Pace::Straddle(left);
            }
            (Pace::Straddle(_), Action::Resume) => {
                time.pace = Pace::Frozen;
                self.advance(time, 12);
            }
            (Pace::Steady, Action::Resume) => self.advance(time, 12),
            (Pace::Steady, action) => match (time.rng.u8(..8), action) {
                (0 | 1, _) => self.advance(time, 4),
                (2, Action::Read(len)) => return Ruling::Part(share(len, &mut time.rng)),
                (2..5, Action::List) => return Ruling::Part(time.rng.u16(..).into()),
                _ => {}
            },
            _ => {}
        }
        Ruling::Proceed
    }

    fn defer(&self, _: Duration, _: Job) {}
}

/// Runs one reader from `frame` on. `ledger` is the session as it stood after the last frame, so a
/// record that it lacks was either never written or taken back.
pub fn read(
    frames: &Arc<[Tree]>,
    (frame, pace): (usize, Pace),
    promise: &Promise,
    ledger: &Ledger,
    rng: &mut Rng,
) -> Result<()> {
    let machine = Machine::new(frames[frame].clone());
    let time = Mutex::new(Time { frame, pace, rng: rng.fork() });
    let playback = Arc::new(Playback { frames: frames.clone(), machine: machine.clone(), time });
    let reader = process(SimDisk { machine, steer: playback.clone() }).reader(&promise.session)?;

    let kind = ["view", "status", "glance", "follower"][rng.usize(..4)];
    let seen = match kind {
        "view" => reader.view().and_then(|view| forward(&view)),
        "status" => reader.status().and_then(|status| forward(&status.view)),
        "glance" => reader.survey(Depth::Glance).and_then(|view| backward(&view)),
        _ => follow(&reader, &playback),
    };
    let later_versions = ledger.versions().count() - promise.version;
    let judge = || match seen {
        Err(Error::SessionNotFound { .. }) if promise.may_be_absent => Ok(()),
        Err(Error::Replaced { .. }) if later_versions > 0 => Ok(()),
        seen => {
            let (seen, mut versions) = (seen?, ledger.versions());
            if versions.by_ref().take(later_versions).any(|it| it.admits(&seen, 1).is_ok()) {
                return Ok(());
            }
            versions.next().unwrap_or(ledger).admits(&seen, promise.floor)
        }
    };
    judge().with_context(|| format!("for a {kind} of {} from frame {frame}, {pace:?}", reader.id()))
}

fn forward(view: &View) -> Result<Vec<Record>, Error> {
    view.records(..).collect()
}

fn backward(view: &View) -> Result<Vec<Record>, Error> {
    let mut records = view.backward().collect::<Result<Vec<_>, _>>()?;
    records.reverse();
    Ok(records)
}

fn follow(reader: &Reader, playback: &Playback) -> Result<Vec<Record>, Error> {
    let (mut follower, mut records) = (reader.follow(Offset::FIRST)?, Vec::new());
    for _ in 0..6 {
        while let Some(record) = follower.poll()? {
            records.push(record);
        }
        playback.advance(&mut lock(&playback.time), 8);
    }
    Ok(records)
}
