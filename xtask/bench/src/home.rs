//! A scratch home with many copies of some real transcripts in it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex::{Captures, Regex};

/// Writes each transcript so many times with other ids, where its tool would. Returns the bytes.
pub fn lay_out(transcripts: &[PathBuf], copies: usize, home: &Path) -> Result<u64> {
    let uuid = r"[0-9a-f]{4}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let ids = Regex::new(&format!(
        r"[0-9a-f]{{4}}(?<end>{uuid})|(?<start>(msg|req|toolu|call)_\w{{8,}})\w{{4}}"
    ))?;
    let session = Regex::new(r#""(?:sessionId|id)": ?"([0-9a-f-]{36})""#)?;
    let mut bytes = 0;
    for path in transcripts {
        let text = fs::read_to_string(path)?;
        // No transcript has a NUL byte, so one can stand for the copy's number.
        let template = ids.replace_all(&text, |id: &Captures<'_>| {
            let part = |name| id.name(name).map_or("", |it| it.as_str());
            format!("{}\0{}", part("start"), part("end"))
        });
        for copy in 0..copies {
            let text = template.replace('\0', &format!("{copy:04x}"));
            let id = &session.captures(&text).context("a transcript has no id")?[1];
            let first_line = text.lines().next().unwrap_or_default().replace(' ', "");
            let name = if first_line.contains(r#""session_meta""#) {
                format!(".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{id}.jsonl")
            } else if first_line.contains(r#""type":"session""#) {
                format!(".pi/agent/sessions/--p{}--/2026-01-01T00-00-00-000Z_{id}.jsonl", copy % 10)
            } else {
                format!(".claude/projects/-p{}/{id}.jsonl", copy % 10)
            };
            fs::create_dir_all(home.join(&name).parent().context("no folder")?)?;
            fs::write(home.join(name), &text)?;
            bytes += text.len() as u64;
        }
    }
    Ok(bytes)
}

/// The bytes of all the files at or below `path`.
pub fn bytes_below(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| bytes_below(&entry?.path())).sum()
}
