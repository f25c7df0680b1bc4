//! The help: the commands in groups, and the examples of each.

use std::fmt::Write;

use clap::Command;

/// A command's name and its examples. Each example is a `#` line that says what it does, and then a line for
/// a shell.
type Entry = (&'static str, &'static [[&'static str; 2]]);

/// Every command, under what people come to do.
#[rustfmt::skip]
const GROUPS: &[(&str, &[Entry])] = &[
    ("Keep your coding agents' sessions", &[
        ("archive", &[
            ["Save all that is new, from every tool", "journal archive"],
            ["Go on saving as you work", "journal archive --watch"],
            ["Save a transcript again that you removed", "journal archive --again run-42"],
        ]),
        ("import", &[
            ["Save a transcript that someone sent you", "journal import review transcript.jsonl"],
        ]),
        ("export", &[
            ["Put a deleted Claude Code session back", "journal export 3f2a --to ~/.claude"],
            ["Go on with it where the project has another path", "journal export 3f2a --to ~/.claude --cwd ~/code/shop"],
            ["Print the transcript as the tool wrote it", "journal export 3f2a > transcript.jsonl"],
        ]),
    ]),
    ("Find and read", &[
        ("ls", &[
            ["The ten newest sessions of this project", "journal ls -n 10 --cwd ."],
        ]),
        ("find", &[
            ["The session in which you worked on something", "journal find stripe webhook duplicate"],
            ["Only in this project, and in the last month", "journal find flaky test --cwd . --since 30d"],
        ]),
        ("search", &[
            ["Each line with this text, in any case", "journal search -i 'connection refused'"],
            ["Your prompts of the last week that name a ticket", "journal search -t prompt --since 7d 'PAY-[0-9]+'"],
        ]),
        ("show", &[
            ["Read a session, by the start of its id", "journal show 3f2a"],
            ["Its last two turns, with all tool output", "journal show 3f2a -n 2 --full"],
            ["Open it at a hit of `find` or `search`", "journal show 3f2a --at 120"],
            ["A page for a colleague, with secrets masked", "journal show 3f2a --format html > session.html"],
        ]),
        ("usage", &[
            ["Tokens for each day of the last week", "journal usage --since 7d"],
            ["Tokens for each model", "journal usage --by model"],
            ["Tokens for each month", "journal usage --by month"],
        ]),
    ]),
    ("Back up and check", &[
        ("push", &[
            ["Back up every session to a folder", "journal push --all /mnt/backup"],
            ["Keep a backup on S3 up to date", "journal push --all --follow s3://my-bucket/sessions"],
            ["After `redact`, delete the old versions there", "journal push --all --replace /mnt/backup"],
            ["Copy a session to S3", "journal push 3f2a s3://my-bucket/sessions"],
        ]),
        ("pull", &[
            ["Get every session back", "journal pull --all s3://my-bucket/sessions"],
            ["Get one session back from a folder", "journal pull run-42 /mnt/backup"],
        ]),
        ("verify", &[
            ["Check one session", "journal verify 3f2a"],
            ["Check them all, and keep their heads", "journal verify > heads.txt"],
            ["Prove that nothing has changed since", "journal verify --against heads.txt"],
        ]),
        ("status", &[
            ["See whether a session is whole, and who is writing it", "journal status run-42"],
        ]),
        ("salvage", &[
            ["Rescue what is left of a damaged session", "journal salvage run-42 run-42-rescued"],
        ]),
    ]),
    ("Clean up", &[
        ("secrets", &[
            ["Look for keys in every session", "journal secrets"],
        ]),
        ("redact", &[
            ["Take out all that `secrets` finds", "journal redact --all --secrets"],
            ["Take a password out of one session", "journal redact run-42 -e 'hunter[0-9]+'"],
        ]),
        ("rm", &[
            ["Delete a session and its subagents", "journal rm -r run-42"],
            ["Delete them from a backup", "journal rm -r run-42 --remote /mnt/backup"],
            ["See which sessions have been idle for 90 days", "journal rm --idle 90d --dry-run"],
        ]),
        ("pack", &[
            ["Compress the sessions that have been idle for a week", "journal pack --idle 7d"],
        ]),
        ("unpack", &[
            ["Make a session's files readable by other programs", "journal unpack run-42"],
        ]),
        ("gc", &[
            ["See what keeping only the newest 3 checkpoints would free", "journal gc --keep 3 --dry-run"],
        ]),
    ]),
    ("Record an agent of your own", &[
        ("append", &[
            ["Store one event", r#"echo '{"note":"deployed"}' | journal append run-42"#],
            ["Store all of a file's events, or none", "journal append run-42 events.jsonl --atomic"],
        ]),
        ("read", &[
            ["Print records 10 to 20", "journal read run-42 --from 10 --to 20"],
        ]),
        ("tail", &[
            ["Watch a running agent", "journal tail -f run-42"],
        ]),
        ("checkpoint", &[
            ["Save the conversation so far", "journal checkpoint run-42"],
            ["Save a state that your program has built", "journal checkpoint run-42 --state state.json --through 120"],
        ]),
        ("restore", &[
            ["Print the conversation as it was at record 120", "journal restore run-42 --to 120"],
        ]),
        ("resume", &[
            ["After a crash, end what was left open and print the state", "journal resume run-42 --close"],
        ]),
        ("rewind", &[
            ["Undo the last turn", "journal rewind run-42 --last-turn"],
        ]),
        ("fork", &[
            ["Try another way from record 120 on", "journal fork run-42 run-42-retry --at 120"],
        ]),
        ("blob", &[
            ["Store a picture", "journal blob put run-42 screen.png --media image/png"],
        ]),
    ]),
    ("Set up", &[
        ("completions", &[
            ["Complete commands and flags in fish", "journal completions fish > ~/.config/fish/completions/journal.fish"],
        ]),
    ]),
];

const FIRST_STEPS: &[[&str; 2]] = &[
    ["Save your coding agents' sessions", "journal archive"],
    ["List the newest", "journal ls -n 10"],
    ["See a command's options and examples", "journal export --help"],
];

/// Lists the commands of `cli` in their groups, and gives each its examples.
pub fn add_to(mut cli: Command) -> Command {
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let examples = |examples: &[[&str; 2]]| {
        let each = examples.iter().map(|[what, line]| format!("  # {what}\n  {line}"));
        format!("{header}Examples:{header:#}\n{}", Vec::from_iter(each).join("\n\n"))
    };
    let width = cli.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut list = String::new();
    for (heading, entries) in GROUPS {
        _ = writeln!(list, "{header}{heading}:{header:#}");
        for (name, its_examples) in *entries {
            cli = cli.mut_subcommand(name, |command| {
                let about = command.get_about().map(ToString::to_string).unwrap_or_default();
                _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {about}");
                command.after_help(examples(its_examples))
            });
        }
        list.push('\n');
    }
    // clap has one heading for all commands, so the template has the list in place of `{subcommands}`.
    cli.after_help(examples(FIRST_STEPS)).help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}\
         {header}Options:{header:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    fn entries() -> impl Iterator<Item = &'static Entry> {
        GROUPS.iter().flat_map(|(_, entries)| *entries)
    }

    /// The words that a shell would give to `journal` in `line`, for each time that it runs.
    fn invocations(line: &str) -> Vec<Vec<String>> {
        let words = shlex::split(line).unwrap();
        let commands = words.split(|word| ["|", ">", "<", "&&"].contains(&word.as_str()));
        commands.filter(|words| words[0] == "journal").map(<[_]>::to_vec).collect()
    }

    #[test]
    fn every_command_is_in_one_group() {
        let cli = crate::grammar();
        let mut commands = Vec::from_iter(cli.get_subcommands().map(Command::get_name));
        let mut listed = Vec::from_iter(entries().map(|(name, _)| *name));
        commands.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, commands, "give each command an entry in GROUPS");
    }

    #[test]
    fn every_command_has_examples_of_itself_that_parse() {
        for (name, examples) in entries() {
            assert!(!examples.is_empty(), "{name} has no example");
            for [_, line] in *examples {
                let parse = |words| crate::grammar().try_get_matches_from(words).expect(line);
                let parsed = Vec::from_iter(invocations(line).into_iter().map(parse));
                assert!(parsed.iter().any(|it| it.subcommand_name() == Some(name)), "{line}");
            }
        }
        for words in FIRST_STEPS.iter().flat_map(|[_, line]| invocations(line)) {
            let error = crate::grammar().try_get_matches_from(&words).err();
            assert!(error.is_none_or(|it| it.kind() == ErrorKind::DisplayHelp), "{words:?}");
        }
    }

    /// clap wraps a longer line, and a wrapped example can't be pasted.
    #[test]
    fn the_list_and_the_examples_fit_80_columns() {
        let help = crate::grammar().term_width(80).render_help().to_string();
        let examples = entries().flat_map(|(_, examples)| examples.iter());
        let examples =
            examples.flat_map(|[what, line]| [format!("  # {what}"), format!("  {line}")]);
        for line in help.lines().map(str::to_owned).chain(examples) {
            assert!(line.chars().count() <= 80, "{line}");
        }
    }
}
