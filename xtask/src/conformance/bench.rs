//! What every check works with.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::binary::Cli;

/// One check's scratch store, and the independent reader.
pub struct Bench<'a> {
    pub cli: Cli,
    pub checker: &'a Path,
}

impl Bench<'_> {
    /// Has the independent reader confirm that a session has this many records.
    pub fn check_format(&self, session: &str, records: u64) -> Result<()> {
        let mut checker = Command::new("python3");
        let output = checker.arg(self.checker).arg(self.cli.base.join(session)).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            said.trim() == format!("ok {records}"),
            "check-format said {said:?} of {records} records"
        );
        Ok(())
    }
}

/// The value on each line.
pub fn values(lines: &[u8]) -> Result<Vec<Value>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?)
}
