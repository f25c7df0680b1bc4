//! `journal completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::failure::Result;
use crate::{Cli, Context};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "journal", &mut script);
    context.out.line(String::from_utf8_lossy(&script).trim_end())
}
