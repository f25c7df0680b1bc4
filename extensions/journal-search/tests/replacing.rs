//! Reading a session that someone replaces at each moment in turn, as a prune or a redaction does.

#![allow(clippy::unwrap_used, clippy::panic, dead_code)]

#[path = "../../../journal-fs/tests/faults/rig.rs"]
mod rig;

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};

use journal_core::AgentEvent;
use journal_fs::Reader;
use journal_search::{Error, Finder, Hit, Matcher, Searcher, SessionId, Sink};

/// All that `work` gives, whenever the session is replaced.
fn outcomes(work: impl Fn(Reader) -> String) -> BTreeSet<String> {
    let prompt = |text| AgentEvent::turn_started("t1", text);
    rig::while_replaced(prompt("an old word"), prompt("a newer word"), work)
}

struct Lines(String);

impl Sink for Lines {
    fn hit(&mut self, _: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.0 += &hit.matched;
        Continue(())
    }

    fn unreadable(&mut self, _: &SessionId, error: Error) {
        self.0 += error.code();
    }
}

#[test]
fn a_search_reads_one_version() {
    for check_all in [false, true] {
        let found = outcomes(|reader| {
            let (searcher, mut lines) =
                (Searcher::new().check_all(check_all), Lines(String::new()));
            searcher.search(&Matcher::new("old|newer").unwrap(), &[reader], &mut lines).unwrap();
            lines.0
        });
        assert_eq!(Vec::from_iter(found), ["newer", "old"]);
    }
}

#[test]
fn a_finder_ranks_one_version() {
    for check_all in [false, true] {
        let found = outcomes(|reader| {
            let ranking = Finder::new().check_all(check_all).find("word", &[reader]).unwrap();
            format!("{} {:?}", ranking.matching, ranking.unreadable)
        });
        assert_eq!(Vec::from_iter(found), ["1 []"]);
    }
}
