//! The `journal` command.

fn main() -> std::process::ExitCode {
    journal_cli::run(std::env::args_os()).into()
}
