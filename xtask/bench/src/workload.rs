//! The events, as JSON text with keys in the order in which a harness would write them.

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub struct Workload {
    pub name: &'static str,
    events: Vec<String>,
}

fn event(index: usize, result: &str) -> String {
    let (turn, ts) = (index / 20, 1_790_000_000_000_000 + index * 1_000_003);
    format!(
        r#"{{"v":0,"session_id":"bench","turn_id":"turn-{turn}","ts":{ts},"family":"loop","type":"item_completed","payload":{{"item_id":"i{index}","item_type":"tool_result","name":"shell","call_id":"call_{index}","result":{result}}}}}"#
    )
}

impl Workload {
    /// About 400 bytes each.
    pub fn small() -> Self {
        let words = [
            "the",
            "test",
            "parser",
            "passed",
            "in",
            "src/lib.rs",
            "error",
            "line",
            "42",
            "cache",
            "of",
            "\\n",
            "and",
            "build",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || {
            (0..rng.usize(25..43))
                .map(|_| words[rng.usize(..words.len())])
                .collect::<Vec<_>>()
                .join(" ")
        };
        Self {
            name: "small",
            events: (0..10_000).map(|index| event(index, &format!("\"{}\"", text()))).collect(),
        }
    }

    /// Each line of the transcripts as one event's result, shuffled so that any run of them has the
    /// same mix of sizes.
    pub fn real(transcripts: &[PathBuf]) -> Result<Self> {
        let mut events = Vec::new();
        for path in transcripts {
            let text = std::fs::read_to_string(path)?;
            let lines =
                text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
            events.extend(lines.enumerate().map(|(index, line)| event(index, line)));
        }
        ensure!(!events.is_empty(), "the transcripts have no lines");
        fastrand::Rng::with_seed(1).shuffle(&mut events);
        Ok(Self { name: "real", events })
    }

    pub fn describe(&self) -> String {
        let mut sizes: Vec<_> = self.events.iter().map(String::len).collect();
        sizes.sort_unstable();
        let (median, largest) = (sizes[sizes.len() / 2], sizes[sizes.len() - 1]);
        format!(
            "{}: {} events; mean {} bytes, median {median}, largest {largest}",
            self.name,
            sizes.len(),
            self.mean()
        )
    }

    fn mean(&self) -> usize {
        self.events.iter().map(String::len).sum::<usize>() / self.events.len()
    }

    /// The events, round and round.
    pub fn cycle(&self) -> impl Iterator<Item = &str> {
        self.events.iter().map(String::as_str).cycle()
    }

    pub fn take(&self, count: usize) -> Vec<&str> {
        self.cycle().take(count).collect()
    }

    /// About this many bytes of events, in whole thousands.
    pub fn take_bytes(&self, bytes: usize) -> Vec<&str> {
        self.take((bytes / self.mean()).next_multiple_of(1000))
    }
}
