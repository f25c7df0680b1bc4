//! The name of one run, from which all of it follows.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The power fails.
    Cut,
    /// The process dies, and the page cache survives it.
    Kill,
    /// The operation fails with `EIO`.
    Eio,
    /// The disk fills up, and is freed when the step has ended.
    Full,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Cut, Self::Kill, Self::Eio, Self::Full];

    fn name(self) -> &'static str {
        match self {
            Self::Cut => "cut",
            Self::Kill => "kill",
            Self::Eio => "eio",
            Self::Full => "full",
        }
    }
}

/// A workload, and the operations at which faults strike. It is written `7,full@120,kill@123`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub workload: u64,
    /// In the order of their operations.
    pub faults: Vec<(Fault, usize)>,
}

impl Seed {
    pub fn then(&self, fault: Fault, op: usize) -> Self {
        Self { workload: self.workload, faults: [&self.faults[..], &[(fault, op)]].concat() }
    }

    /// The source of chance once `struck` faults have struck. Later faults have no part in it, so
    /// a run and its [continuation](Self::then) are the same until they part.
    pub fn rng(&self, struck: usize) -> Rng {
        let mix = |mut rng: Rng, &(fault, op): &(Fault, usize)| {
            Rng::with_seed(rng.u64(..) ^ ((op as u64) << 2) ^ fault as u64)
        };
        self.faults.iter().take(struck).fold(Rng::with_seed(!self.workload), mix)
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.workload)?;
        self.faults.iter().try_for_each(|(fault, op)| write!(f, ",{}@{op}", fault.name()))
    }
}

impl FromStr for Seed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fault = |part: &str| {
            let (name, op) = part.split_once('@')?;
            Some((Fault::ALL.into_iter().find(|it| it.name() == name)?, op.parse().ok()?))
        };
        let mut parts = text.split(',');
        let workload = parts.next().and_then(|number| number.parse().ok());
        let (workload, faults) = workload.zip(parts.map(fault).collect()).context(
            "a seed looks like 7,full@120,kill@123; the faults are cut, kill, eio, full",
        )?;
        Ok(Self { workload, faults })
    }
}
