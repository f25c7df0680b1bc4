//! `journal completions`.

use clap_complete::Shell;

use crate::context::Context;
use crate::failure::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

/// Prints the script that completes the arguments of `cli`.
pub fn run(args: Args, mut cli: clap::Command, context: &mut Context) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "journal", &mut script);
    context.out.line(String::from_utf8_lossy(&script).trim_end())
}
