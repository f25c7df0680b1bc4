//! Copies that have gone different ways.

use journal_remote::Error;

use crate::fixture::{
    CONFLICT, Folder, MODES, Machine, Shorthand, assert_identical, at, fails, turn,
};

/// One record for each letter.
fn letters(text: &str) -> String {
    text.chars().map(|letter| format!("{{\"letter\":\"{letter}\"}}\n")).collect()
}

/// The errors of a push and of a pull.
fn conflicts(remote: &Folder, here: &Machine) -> [Error; 2] {
    [fails(remote.push_from(here), CONFLICT), fails(remote.pull_to(here), CONFLICT)]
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
            let (source, remote) = (Machine::with(mode, ""), Folder::new());
            for push in pushes {
                source.append(&letters(push));
                remote.push_from(&source).unwrap();
            }
            let here = Machine::with(mode, &letters(local));
            let before = (here.files(), remote.files());
            for error in conflicts(&remote, &here) {
                assert_eq!(error.offset(), at(offset), "{mode:?} {local}");
                assert!(matches!(error, Error::Diverged { .. }) && !error.is_retryable());
                assert!(!error.to_string().contains("letter"));
            }
            assert!(before == (here.files(), remote.files()));
        }
    }
}

#[test]
fn a_plain_and_a_chained_copy_differ_from_the_start() {
    for [theirs, ours] in [MODES, [MODES[1], MODES[0]]] {
        let remote = Folder::of(&Machine::with(theirs, &letters("ab")));
        for local in ["", "a", "abc"] {
            for error in conflicts(&remote, &Machine::with(ours, &letters(local))) {
                assert_eq!(error.offset(), at(1));
            }
        }
    }
}

#[test]
fn a_copy_that_is_behind_must_pull_before_it_pushes() {
    for mode in MODES {
        let remote = Folder::of(&Machine::with(mode, &letters("abcd")));
        let here = Machine::with(mode, &letters("ab"));
        let error = fails(remote.push_from(&here), CONFLICT);
        assert!(matches!(error, Error::Behind { offset, .. } if offset == 3));
        assert_eq!(remote.pull_to(&here).unwrap().pulled, 2);
        assert_eq!(remote.push_from(&here).unwrap().pushed, 0);
    }
}

fn race<T: Send>(racers: &[&Machine], run: impl Fn(&Machine) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = racers.iter().map(|racer| scope.spawn(|| run(racer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn of_eight_different_continuations_exactly_one_is_pushed() {
    for mode in MODES {
        let remote = Folder::of(&Machine::with(mode, &letters("ab")));
        let racers: Vec<_> = (0..8).map(|_| remote.copy()).collect();
        for (number, racer) in racers.iter().enumerate() {
            racer.append(&turn(&number.to_string()));
        }
        let pushes = race(&racers.iter().collect::<Vec<_>>(), |racer| remote.push_from(racer));
        let (won, lost): (Vec<_>, Vec<_>) =
            pushes.into_iter().zip(&racers).partition(|(push, _)| push.is_ok());
        assert_eq!(won.len(), 1);
        for (push, _) in lost {
            assert_eq!(fails(push, CONFLICT).offset(), at(3));
        }
        assert_identical(won[0].1, &remote.copy());
    }
}

#[test]
fn transfers_of_the_same_records_do_not_conflict() {
    for mode in MODES {
        let (here, there) = (Machine::with(mode, &letters("abc")), Machine::new());
        let remote = Folder::new();
        let pushed = race(&[&here; 6], |racer| remote.push_from(racer).unwrap().pushed);
        assert_eq!(pushed.into_iter().max(), Some(3));
        assert_eq!(remote.sessions()[0].pushes, 1);

        let created = race(&[&there; 6], |racer| remote.pull_to(racer).unwrap().created);
        assert_eq!(created.into_iter().filter(|&created| created).count(), 1);
        assert_eq!(there.records(), here.records());
    }
}
