//! A skim gives what an ordinary read would, and notices the damage that is cheap to notice.

use std::fs;

use journal_fs::{Error, Left, Reader};

use crate::fixture::{Fixture, both, note};

const RECORDS: u64 = 12;

/// The offsets of the records with one of the notes 2, 7 and 11, and the error that ended the way.
fn skim(reader: &Reader, check_all: bool) -> (Vec<u64>, Option<String>) {
    let wanted =
        [2, 7, 11].map(|number| note(number).json().text().trim_matches(['{', '}']).to_owned());
    let sieve = |lines: &[u8], picked: &mut Vec<usize>| {
        for text in &wanted {
            picked.extend(memchr::memmem::find_iter(lines, text));
        }
    };
    let (skim, mut offsets) = (reader.skim(check_all), Vec::new());
    for part in 0..skim.parts() {
        match skim.visit::<Error>(part, &sieve, |record| {
            offsets.push(record.offset().get());
            Ok(())
        }) {
            Ok(Left::LaterParts) => {}
            Ok(Left::Nothing) => break,
            Err(error) => return (offsets, Some(error.to_string())),
        }
    }
    (offsets, None)
}

/// Fills the fixture with three segments or more, and returns their contents.
fn segments(fixture: &Fixture) -> Vec<String> {
    fixture.fill(RECORDS, if fixture.chained { 700 } else { 150 });
    let segments: Vec<_> =
        (1..).map_while(|number| fs::read_to_string(fixture.segment(number)).ok()).collect();
    assert!(segments.len() >= 3 && segments[0].lines().count() >= 3);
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
