//! Not built yet.

use crate::Context;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct PushArgs {}

pub fn push(_: PushArgs, _: &mut Context) -> Result<()> {
    Err(Failure::usage("not built yet"))
}

#[derive(Debug, clap::Args)]
pub struct PullArgs {}

pub fn pull(_: PullArgs, _: &mut Context) -> Result<()> {
    Err(Failure::usage("not built yet"))
}

/// The flags of `ls` that concern a remote.
#[derive(Debug, clap::Args)]
pub struct AccessArgs {}

pub fn list(_url: &str, _: &AccessArgs, _: &mut Context) -> Result<()> {
    Err(Failure::usage("not built yet"))
}
