//! A skim gives what an ordinary read would, and notices the damage that is cheap to notice.

use std::num::NonZero;
use std::ops::ControlFlow::{self, Break, Continue};

use journal_core::Line;
use journal_fs::threads::Emit;
use journal_fs::{Finding, Reader, Sieve, Skim, skim_all};

use crate::fixture::{Fixture, both, note};
use crate::fs;

const RECORDS: u64 = 12;

/// Finds the records that have one of some texts, and gives the offset of each so many times.
#[derive(Clone)]
struct Containing {
    texts: Vec<String>,
    repeats: usize,
}

impl Sieve for Containing {
    type Session = Skim;
    type Found = u64;

    fn pick(&mut self, _: &Skim, lines: &[u8], picked: &mut Vec<usize>) {
        for text in &self.texts {
            picked.extend(memchr::memmem::find_iter(lines, text));
        }
    }

    fn read(&mut self, _: &Skim, record: &Line<&str>, emit: Emit<'_, u64>) -> ControlFlow<()> {
        (0..self.repeats).try_for_each(|_| emit(record.offset().get()))
    }
}

fn every_record(repeats: usize) -> Containing {
    Containing { texts: vec!["schema_version".to_owned()], repeats }
}

fn found(finding: journal_fs::Result<Finding<u64>>) -> Option<u64> {
    match finding.unwrap() {
        Finding::Found(offset) => Some(offset),
        Finding::Progress(_) => None,
    }
}

/// The offsets of the records with one of the notes 2, 7 and 11, and the error that ended the skim. It
/// checks that threads find the same as the caller's thread alone.
fn skim(reader: &Reader, check_all: bool) -> (Vec<u64>, Option<String>) {
    let texts =
        [2, 7, 11].map(|number| note(number).json().text().trim_matches(['{', '}']).to_owned());
    let [alone, on_threads] = [None, NonZero::new(3)].map(|threads| {
        let (mut offsets, mut error) = (Vec::new(), None);
        let sieve = Containing { texts: texts.to_vec(), repeats: 1 };
        let _ = skim_all(&[reader.skim(check_all)], sieve, threads, |_, findings| {
            for finding in findings {
                assert_eq!(error, None);
                match finding {
                    Err(cause) => error = Some(cause.to_string()),
                    finding => offsets.extend(found(finding)),
                }
            }
            Continue::<()>(())
        });
        (offsets, error)
    });
    assert_eq!(alone, on_threads);
    alone
}

#[test]
fn each_session_gets_its_own_findings_in_order_however_early_the_one_before_was_left() {
    // Each part then has more findings than a thread may get ahead of the caller.
    const REPEATS: usize = 3000;
    let all = Vec::from_iter((1..=RECORDS).flat_map(|offset| [offset; REPEATS]));
    for fixture in both() {
        segments(&fixture);
        for threads in [None, NonZero::new(1), NonZero::new(4)] {
            let wanted = [1, usize::MAX, 0, 5 * REPEATS, usize::MAX];
            let (skims, mut taken) = (wanted.map(|_| fixture.reader().skim(false)), Vec::new());
            let flow = skim_all(&skims, every_record(REPEATS), threads, |_, findings| {
                taken.push(Vec::from_iter(findings.filter_map(found).take(wanted[taken.len()])));
                Continue::<()>(())
            });
            assert_eq!(flow, Continue(()));
            assert!(taken == wanted.map(|count| &all[..count.min(all.len())]));
        }
    }
}

#[test]
fn breaking_stops_threads_that_have_endless_findings() {
    for fixture in both() {
        segments(&fixture);
        let skims = [(); 3].map(|()| fixture.reader().skim(false));
        let first =
            skim_all(&skims, every_record(usize::MAX), NonZero::new(4), |_, mut findings| {
                Break(findings.find_map(found))
            });
        assert_eq!(first, Break(Some(1)));
    }
}

#[test]
fn progress_rises_to_the_size_of_the_session() {
    for fixture in both() {
        let size = segments(&fixture).concat().len() as u64;
        let steps =
            skim_all(&[fixture.reader().skim(false)], every_record(0), None, |_, findings| {
                Break(Vec::from_iter(findings.map(|finding| match finding.unwrap() {
                    Finding::Progress(bytes) => bytes,
                    Finding::Found(offset) => panic!("found {offset}"),
                })))
            });
        let steps = steps.break_value().unwrap();
        assert!(steps.len() >= 3 && steps.is_sorted() && steps.ends_with(&[size]), "{steps:?}");
    }
}

/// Fills the fixture with three segments or more, and returns their contents.
fn segments(fixture: &Fixture) -> Vec<String> {
    fixture.fill(RECORDS, if fixture.chained { 700 } else { 150 });
    let segments: Vec<_> =
        (1..).map_while(|number| fs::read_to_string(fixture.segment(number)).ok()).collect();
    assert!(
        (segments.len() >= 3 || !fixture.store.is_directory()) && segments[0].lines().count() >= 3
    );
    segments
}

#[test]
fn it_agrees_with_a_full_check_whichever_line_is_lost_doubled_zeroed_cut_or_spaced_out() {
    let changes: [fn(&str, &str, &str) -> String; 8] = [
        |before, _, after| [before, after].concat(),
        |before, line, after| [before, line, line, after].concat(),
        |before, line, after| [before, &line.replacen('"', "\0", 1), after].concat(),
        |before, line, after| [before, line.trim_end(), after].concat(),
        |before, line, _| [before, &line[..9]].concat(),
        |before, line, after| [before, &line[..9], "\n", after].concat(),
        |before, _, _| before.to_owned(),
        |before, line, after| [before, "\n", line, "\n", after].concat(),
    ];
    for fixture in both() {
        let (segments, mut damaged) = (segments(&fixture), 0);
        let sound = skim(&fixture.reader(), false);
        assert!(sound.0.len() >= 3 && sound.1.is_none());
        for (number, whole) in (1..).zip(&segments) {
            let mut start = 0;
            for line in whole.split_inclusive('\n') {
                for change in changes {
                    let changed = change(&whole[..start], line, &whole[start + line.len()..]);
                    fs::write(fixture.segment(number), &changed).unwrap();
                    let quick = skim(&fixture.reader(), false);
                    assert_eq!(quick, skim(&fixture.reader(), true), "{changed}");
                    damaged += u64::from(quick.1.is_some());
                }
                start += line.len();
            }
            fs::remove_file(fixture.segment(number)).unwrap();
            assert_eq!(skim(&fixture.reader(), false), skim(&fixture.reader(), true));
            fs::write(fixture.segment(number), whole).unwrap();
        }
        assert!(damaged >= 5 * RECORDS, "{damaged}");
    }
}

#[test]
fn it_reads_on_above_head_and_leaves_out_a_torn_tail() {
    for fixture in both() {
        let before = skim_after_filling(&fixture);
        fixture.above_head(|journal| _ = journal.append_many([note(7), note(1)]).unwrap());
        assert_eq!(skim(&fixture.reader(), false), ([&before[..], &[RECORDS + 1]].concat(), None));

        let last = (1..)
            .map(|number| fixture.segment(number))
            .take_while(|it| it.exists())
            .last()
            .unwrap();
        let whole = fs::read(&last).unwrap();
        fs::write(last, &whole[..whole.len() - 5]).unwrap();
        assert_eq!(skim(&fixture.reader(), false), (before, None));
    }
}

fn skim_after_filling(fixture: &Fixture) -> Vec<u64> {
    segments(fixture);
    skim(&fixture.reader(), false).0
}
