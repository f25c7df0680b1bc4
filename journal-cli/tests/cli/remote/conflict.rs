//! Copies that have gone different ways.

use super::{Remote, assert_identical, records, session, turn};
use crate::sandbox::{MODES, Run, Sandbox};

/// One record for each letter.
fn letters(text: &str) -> String {
    text.chars().map(|letter| format!("{{\"letter\":\"{letter}\"}}\n")).collect()
}

#[test]
fn diverged_copies_are_a_conflict_at_the_first_difference_and_neither_changes() {
    // The remote's pushes, the local records, and the first offset that differs.
    let table: [(&[&str], &str, u64); 7] = [
        (&["abc"], "abX", 3),
        (&["abc"], "Xbc", 1),
        (&["ab", "cd", "ef"], "abcX", 4),
        (&["ab", "cd", "ef"], "abX", 3),
        (&["ab", "cd"], "abXdefg", 3),
        // In a plain journal, every record after the second is the same line in both.
        (&["ab", "cd", "ef"], "aXcd", 2),
        (&["ab", "cd"], "aXcdef", 2),
    ];
    for mode in MODES {
        for (pushes, local, offset) in table {
            let (source, remote) = (Sandbox::with(mode, ""), Remote::new());
            for push in pushes {
                source.feed("append s", letters(push)).ok();
                remote.push(&source).ok();
            }
            let here = Sandbox::with(mode, &letters(local));
            let before = (session(&here), remote.files());
            for run in [remote.push(&here), remote.pull(&here)] {
                let error = run.fails(6, "conflict");
                assert_eq!(error["offset"], offset, "{mode} {local}");
                assert!(
                    run.stderr.contains("journal fork s NEW") && !run.stderr.contains("letter")
                );
            }
            assert!(before == (session(&here), remote.files()));
        }
    }
}

#[test]
fn a_plain_and_a_chained_copy_differ_from_the_start() {
    for [theirs, ours] in [MODES, [MODES[1], MODES[0]]] {
        let remote = Remote::of(&Sandbox::with(theirs, &letters("ab")));
        for local in ["", "a", "abc"] {
            let here = Sandbox::with(ours, &letters(local));
            assert_eq!(remote.push(&here).fails(6, "conflict")["offset"], 1);
            assert_eq!(remote.pull(&here).fails(6, "conflict")["offset"], 1);
        }
    }
}

#[test]
fn a_copy_that_is_behind_is_told_to_pull() {
    for mode in MODES {
        let remote = Remote::of(&Sandbox::with(mode, &letters("abcd")));
        let here = Sandbox::with(mode, &letters("ab"));
        let run = remote.push(&here);
        assert_eq!(run.fails(6, "conflict")["offset"], 3);
        assert!(run.stderr.contains("journal pull s"));
        assert_eq!(remote.pull(&here).json()["pulled"], 2);
        assert_eq!(remote.push(&here).json()["pushed"], 0);
    }
}

fn race(racers: &[&Sandbox], run: impl Fn(&Sandbox) -> Run + Sync) -> Vec<Run> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = racers.iter().map(|racer| scope.spawn(|| run(racer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn of_eight_different_continuations_exactly_one_is_pushed() {
    for mode in MODES {
        let remote = Remote::of(&Sandbox::with(mode, &letters("ab")));
        let racers: Vec<_> = (0..8).map(|_| remote.copy()).collect();
        for (number, racer) in racers.iter().enumerate() {
            racer.feed("append s", turn(&number.to_string())).ok();
        }
        let runs = race(&racers.iter().collect::<Vec<_>>(), |racer| remote.push(racer));
        let (won, lost): (Vec<_>, Vec<_>) = runs.iter().zip(&racers).partition(|it| it.0.code == 0);
        assert_eq!(won.len(), 1);
        lost.iter().for_each(|(run, _)| assert_eq!(run.fails(6, "conflict")["offset"], 3));
        assert_identical(won[0].1, &remote.copy());
    }
}

#[test]
fn transfers_of_the_same_records_do_not_conflict() {
    for mode in MODES {
        let (here, there, remote) =
            (Sandbox::with(mode, &letters("abc")), Sandbox::new(), Remote::new());
        let pushes = race(&[&here; 6], |racer| remote.push(racer));
        let pushed = pushes.into_iter().map(|run| run.json()["pushed"].as_u64().unwrap());
        assert_eq!(pushed.max(), Some(3));
        assert_eq!(remote.list().json()["pushes"], 1);

        let pulls = race(&[&there; 6], |racer| remote.pull(racer));
        let created = pulls.into_iter().filter_map(|run| run.json()["created"].as_bool());
        assert_eq!(created.filter(|&created| created).count(), 1);
        assert_eq!(records(&there), records(&here));
    }
}
