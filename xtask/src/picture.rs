//! `docs/terminal.svg`: what the command really prints to a terminal, for the samples.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::binary::{self, Cli, root};

const COLUMNS: u32 = 104;
const COMMANDS: [&str; 3] = ["ls", "show cart | head -n 18", "find cart cent"];

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let cli = Cli::new(&binary::build(&[])?, scratch.path());
    for (session, format) in [("cart", "claude"), ("codex-demo", "codex"), ("pi-demo", "pi")] {
        cli.json(
            &["import", session],
            &std::fs::read(root().join(format!("journal-cli/samples/{format}.jsonl")))?,
        )?;
    }
    let mut screen = String::new();
    for args in COMMANDS {
        // util-linux's `script` lends the command a terminal.
        let mut script = Command::new("script");
        script
            .args([
                "-qec",
                &format!("stty cols {COLUMNS} rows 50; \"$JOURNAL\" {args}"),
                "/dev/null",
            ])
            .stdin(Stdio::null());
        script.envs([("TZ", "UTC"), ("CLICOLOR_FORCE", "1")]).env_remove("NO_COLOR");
        let output =
            script.env("JOURNAL", &cli.binary).env("RAXOL_SESSIONS_DIR", &cli.base).output()?;
        ensure!(output.status.success(), "`journal {args}` failed");
        screen += &format!(
            "\x1b[1m$ journal {args}\x1b[0m\n{}\n",
            String::from_utf8(output.stdout)?.replace('\r', "")
        );
    }
    let picture =
        anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(screen.trim_end());
    Ok(std::fs::write(root().join("docs/terminal.svg"), picture)?)
}
