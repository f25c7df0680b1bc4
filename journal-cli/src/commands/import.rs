//! Not built yet.

use crate::Context;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct ImportArgs {}

pub fn import(_: ImportArgs, _: &mut Context) -> Result<()> {
    Err(Failure::usage("not built yet"))
}

#[derive(Debug, clap::Args)]
pub struct ExportArgs {}

pub fn export(_: ExportArgs, _: &mut Context) -> Result<()> {
    Err(Failure::usage("not built yet"))
}
