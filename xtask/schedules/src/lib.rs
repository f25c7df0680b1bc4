//! The real writer on the simulated disk, with shuttle choosing which thread runs at each lock and
//! each I/O operation. Shuttle itself reports a deadlock, which is also what a lost wake-up becomes.
#![cfg(test)]

mod commit;
#[path = "../../src/sim/disk/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the crash simulator uses the rest")]
mod disk;
mod lifecycle;
mod readers;
mod stage;
