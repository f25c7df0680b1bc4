//! The commands that the manual shows, and its links.
//!
//! In a `console` block, each line that starts with `$ ` is run, and the lines under it must appear
//! in what it prints, in order. `…` stands for any text.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::sandbox::Sandbox;

/// Whether `line` is `pattern`, with any text for each `…`.
fn fits(pattern: &str, line: &str) -> bool {
    let pattern = format!("^{}$", regex::escape(pattern).replace('…', ".*"));
    Regex::new(&pattern).unwrap().is_match(line)
}

/// The README, the changelog and every page of `docs`.
fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let files =
        [root, &root.join("docs")].map(|dir| fs::read_dir(dir).unwrap()).into_iter().flatten();
    files
        .map(|file| file.unwrap().path())
        .filter(|it| it.extension() == Some("md".as_ref()))
        .collect()
}

/// Runs a page's commands in one new store, and returns how many there were.
fn try_out(page: &Path) -> usize {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(page).unwrap();
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(package, sandbox.path("journal-cli")).unwrap();
    let blocks = text.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    for step in &steps {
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
    steps.len()
}

#[test]
fn the_manuals_commands_work_as_shown() {
    let commands: usize = pages().iter().map(|page| try_out(page)).sum();
    assert!(commands >= 20, "only {commands} commands were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, unwanted) = (Regex::new(r"\]\(([^)#:]*)(#[^)]+)?\)"), Regex::new(r"[^\w -]"));
    let (link, unwanted) = (link.unwrap(), unwanted.unwrap());
    let has_heading = |page: &Path, anchor: &str| {
        let text = fs::read_to_string(page).unwrap().to_lowercase();
        let mut headings = text.lines().filter(|line| line.starts_with('#'));
        headings.any(|it| unwanted.replace_all(it, "").trim().replace(' ', "-") == anchor[1..])
    };
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            if !target.exists() || found.get(2).is_some_and(|it| !has_heading(&target, it.as_str()))
            {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
