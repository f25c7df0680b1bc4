//! The commands that the README and the guide show.
//!
//! In a `console` block, each line that starts with `$ ` is run, and the lines under it must appear
//! in what it prints, in order. `…` stands for any text.

use std::fs;
use std::path::Path;

use crate::sandbox::Sandbox;

/// Whether `line` is `pattern`, with any text for each `…`.
fn fits(pattern: &str, line: &str) -> bool {
    let pattern = format!("^{}$", regex::escape(pattern).replace('…', ".*"));
    regex::Regex::new(&pattern).unwrap().is_match(line)
}

fn try_out(page: &str) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(package.join("..").join(page)).unwrap();
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(package, sandbox.path("journal-cli")).unwrap();
    let blocks = text.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() >= 3, "{page} shows no commands");
    for step in steps {
        let mut lines = step.lines();
        let command = lines.next().unwrap();
        let run = sandbox.shell(&format!("exec 2>&1; {command}"));
        assert_eq!(run.code != 0, step.contains("\nerror["), "{command}: {run:?}");
        let mut printed = run.stdout.lines();
        for shown in lines.filter(|line| !matches!(line.trim(), "" | "…")) {
            assert!(
                printed.any(|line| fits(shown, line)),
                "`{command}` did not print\n{shown}\nbut\n{}",
                run.stdout
            );
        }
    }
}

#[test]
fn the_readme_and_the_guide_work_as_shown() {
    ["README.md", "docs/guide.md", "docs/finding.md", "docs/audits.md"]
        .into_iter()
        .for_each(try_out);
}
