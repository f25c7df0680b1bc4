//! One file: what reads see, what is on the medium, and the changes in between.

use fastrand::Rng;

#[derive(Clone, Debug)]
enum Change {
    Write {
        at: usize,
        bytes: Vec<u8>,
    },
    /// A write that a failed sync gave up on. The file grows to `end`, but the bytes never arrive.
    Lost {
        end: usize,
    },
    Resize(usize),
}

/// How a power cut treats what was not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Luck {
    DropAll,
    KeepAll,
    /// Each change has a fate of its own.
    Mixed,
}

impl Luck {
    pub fn keeps(self, rng: &mut Rng) -> bool {
        self == Self::KeepAll || (self == Self::Mixed && rng.bool())
    }
}

#[derive(Clone, Debug, Default)]
pub struct File {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    /// How often it was changed, which stands in for the time.
    pub changes: i64,
}

impl File {
    pub fn bytes(&self) -> &[u8] {
        &self.cached
    }

    /// Whether a power cut would leave the file as reads see it.
    pub fn is_settled(&self) -> bool {
        self.unsynced.is_empty() && self.cached == self.durable
    }

    pub fn write(&mut self, bytes: &[u8], at: usize) {
        self.changes += 1;
        overwrite(&mut self.cached, bytes, at);
        self.unsynced.push(Change::Write { at, bytes: bytes.to_vec() });
    }

    pub fn resize(&mut self, len: usize) {
        self.changes += 1;
        self.cached.resize(len, 0);
        self.unsynced.push(Change::Resize(len));
    }

    pub fn sync(&mut self) {
        for change in std::mem::take(&mut self.unsynced) {
            self.persist(&change);
        }
    }

    /// As on Linux, the pages stay readable but count as clean, so no later sync writes them.
    pub fn fail_sync(&mut self) {
        for change in &mut self.unsynced {
            if let Change::Write { at, bytes } = change {
                *change = Change::Lost { end: *at + bytes.len() };
            }
        }
    }

    pub fn cut_power(&mut self, luck: Luck, rng: &mut Rng) {
        for change in std::mem::take(&mut self.unsynced) {
            match &change {
                Change::Write { at, bytes } if luck == Luck::Mixed && rng.bool() => {
                    self.tear(bytes, *at, rng);
                }
                _ if luck.keeps(rng) => self.persist(&change),
                _ => {}
            }
        }
        self.cached.clone_from(&self.durable);
    }

    /// Keeps some of a write. Where it is missing, the file holds what it held before, or zeros.
    fn tear(&mut self, bytes: &[u8], at: usize, rng: &mut Rng) {
        let (one, other) = (share(bytes.len(), rng), share(bytes.len(), rng));
        let (kept, full_length) = match rng.u8(..5) {
            0 => (0..0, true),
            1 => (one.min(other)..one.max(other), true),
            2 => (one..bytes.len(), true),
            // Ending between two lines is the hard case for a batch, and chance seldom finds it.
            3 => {
                (0..bytes[..one].iter().rposition(|&it| it == b'\n').map_or(0, |it| it + 1), false)
            }
            _ => (0..one, false),
        };
        overwrite(&mut self.durable, &bytes[kept.clone()], at + kept.start);
        if full_length {
            overwrite(&mut self.durable, &[], at + bytes.len());
        }
    }

    fn persist(&mut self, change: &Change) {
        match change {
            Change::Write { at, bytes } => overwrite(&mut self.durable, bytes, *at),
            Change::Lost { end } => overwrite(&mut self.durable, &[], *end),
            Change::Resize(len) => self.durable.resize(*len, 0),
        }
    }
}

/// A number below `len`, or zero. It takes one draw whatever `len` is: `writer.lock` has a length
/// that differs from run to run, and a seed must replay all the same.
pub fn share(len: usize, rng: &mut Rng) -> usize {
    (rng.f64() * len as f64) as usize
}

fn overwrite(file: &mut Vec<u8>, bytes: &[u8], at: usize) {
    let end = at + bytes.len();
    file.resize(file.len().max(end), 0);
    file[at..end].copy_from_slice(bytes);
}
