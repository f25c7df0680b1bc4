//! The recovery table, row by row. Each journal has records 1 to 6 at or below `HEAD`, then a
//! single record 7 and a batch of 8 to 10 above it.

use std::fs;

use journal_fs::{Options, State};

use crate::fixture::{Fixture, both, note, offsets};

type Change = fn(&mut Vec<String>);

fn journals() -> [Fixture; 2] {
    both().map(|fixture| {
        fixture.fill(6, 1 << 20);
        fixture.above_head(|journal| {
            journal.append(note(7)).unwrap();
            journal.append_many([note(8), note(9), note(10)]).unwrap();
        });
        fixture
    })
}

fn halve(line: &mut String) {
    line.truncate(line.len() / 2);
}

#[test]
fn a_torn_tail_is_withheld_by_readers_and_set_aside_by_the_next_writer() {
    let rows: [(&str, Change, u64); 8] = [
        ("half a line", |lines| lines.push("{\"half".to_owned()), 10),
        ("NUL bytes at the end", |lines| lines.push("\0".repeat(1200)), 10),
        ("a whole line with no newline", |lines| lines[9] = lines[9].trim_end().to_owned(), 7),
        ("a batch that lacks its last line", |lines| drop(lines.pop()), 7),
        ("a hole in a batch", |lines| lines[8].replace_range(3..9, "\0\0\0\0\0\0"), 7),
        ("a hole before whole lines", |lines| lines[6].insert(0, '\0'), 6),
        ("half the first line above HEAD", |lines| (lines.truncate(7), halve(&mut lines[6])).0, 6),
        ("more NUL bytes than a record has", |lines| lines.push("\0".repeat(65 << 20)), 10),
    ];
    for (name, change, last) in rows {
        for fixture in journals() {
            fixture.edit(1, change);
            let (before, segment) = (fixture.files(""), fs::read(fixture.segment(1)).unwrap());
            let view = fixture.reader().status().unwrap().view;
            assert_eq!((view.state(), view.last_offset().get()), (State::Torn, last), "{name}");
            assert_eq!(offsets(view.records(..)), Vec::from_iter(1..=last), "{name}");
            assert!(fixture.files("") == before, "{name}: reading changed a file");

            let journal = fixture.open();
            let kept = [fs::read(fixture.segment(1)).unwrap()]
                .into_iter()
                .chain(fixture.files("torn").into_values());
            assert!(kept.collect::<Vec<_>>().concat() == segment, "{name}: bytes were lost");
            assert_eq!(journal.append("{}").unwrap(), last + 1, "{name}");
            assert_eq!(journal.status().unwrap().view.state(), State::Ok, "{name}");
        }
    }
}

#[track_caller]
fn assert_damaged_at(fixture: &Fixture, offset: u64, name: &str) {
    let _ = fs::remove_file(fixture.path("writer.flock"));
    let (reader, before) = (fixture.reader(), fixture.files(""));
    assert_eq!(fixture.damaged_at(), Some(offset), "{name}");
    let mut streamed: Vec<_> = reader.records(..).unwrap().collect();
    let errors = [
        streamed.pop().unwrap().err(),
        reader.read_all(..).err(),
        reader.high_watermark().err(),
        fixture.store.open("s", Options::default()).err(),
    ];
    assert_eq!(
        errors.map(|error| error?.damage().map(|it| it.offset.get())),
        [Some(offset); 4],
        "{name}"
    );
    assert!(offsets(streamed).iter().all(|&returned| returned < offset), "{name}");
    assert!(fixture.files("") == before, "{name}: a damaged journal was changed");
}

#[test]
fn any_other_bad_line_is_damage_and_nothing_is_changed() {
    let rows: [(&str, Change, u64); 11] = [
        ("a line cut in half", |lines| halve(&mut lines[2]), 3),
        ("NUL bytes at or below HEAD", |lines| lines[5].insert_str(0, &"\0".repeat(512)), 6),
        ("a line that is not an object", |lines| lines[0] = "[1]\n".to_owned(), 1),
        ("a line of spaces", |lines| lines.insert(1, " \n".to_owned()), 2),
        ("a dropped line", |lines| drop(lines.remove(3)), 4),
        ("a repeated line", |lines| lines.insert(4, lines[3].clone()), 5),
        ("swapped lines", |lines| lines.swap(1, 2), 2),
        ("whole garbage above HEAD", |lines| lines.push("garbage\n".to_owned()), 11),
        ("an end below HEAD", |lines| lines.truncate(4), 5),
        ("no newline at HEAD", |lines| (lines.truncate(6), lines[5].pop()).0, 6),
        ("nothing left", Vec::clear, 1),
    ];
    for (name, change, offset) in rows {
        for fixture in journals() {
            fixture.edit(1, change);
            assert_damaged_at(&fixture, offset, name);
        }
    }
}

#[test]
fn a_missing_or_torn_sealed_segment_is_damage() {
    for fixture in both() {
        fixture.fill(0, 1);
        fixture.above_head(|journal| {
            assert_eq!(journal.append_each((1..=4).map(note).collect()).unwrap().len(), 4)
        });
        fixture.edit(3, |lines| halve(&mut lines[0]));
        assert_damaged_at(&fixture, 3, "torn, but not the newest");
        fs::remove_file(fixture.segment(4)).unwrap();
        fs::remove_file(fixture.segment(3)).unwrap();
        assert_damaged_at(&fixture, 3, "missing before the empty last one");
        fs::remove_file(fixture.segment(2)).unwrap();
        assert_damaged_at(&fixture, 2, "missing");
    }
}

#[test]
fn a_torn_segment_before_an_empty_one_is_still_the_newest() {
    for fixture in journals() {
        fixture.edit(1, |lines| lines.push("{".to_owned()));
        fs::write(fixture.segment(2), "").unwrap();
        assert_eq!(fixture.open().append("{}").unwrap(), 11);
        assert_eq!(offsets(fixture.reader().records(..).unwrap()), Vec::from_iter(1..=11));
    }
}

#[test]
fn empty_lines_unknown_files_and_missing_empty_folders_are_fine() {
    for fixture in journals() {
        fixture.edit(1, |lines| lines.iter_mut().for_each(|line| *line = format!("\n{line}\n")));
        for name in ["journal/notes.txt", "journal/2.jsonl", ".DS_Store"] {
            fs::write(fixture.path(name), "junk").unwrap();
        }
        assert_eq!(fixture.open().append("{}").unwrap(), 11);
        assert_eq!(
            offsets(fixture.reader().view().unwrap().backward()),
            Vec::from_iter((1..=11).rev())
        );
    }
    for fixture in both() {
        drop(fixture.open());
        fs::remove_dir_all(fixture.path("journal")).unwrap();
        assert_eq!(fixture.reader().high_watermark().unwrap(), 0);
        assert_eq!(fixture.open().append("{}").unwrap(), 1);
    }
}

#[test]
fn a_batch_that_starts_at_or_below_head_is_never_withheld() {
    for (fixture, shorter) in both().into_iter().zip(both()) {
        fixture.open().append_many((1..=5).map(note)).unwrap();
        let first = fixture.reader().records(..).unwrap().take(1);
        shorter.open().copy_lines(first.map(|record| record.map(|it| it.into_line()))).unwrap();
        fs::copy(shorter.path("HEAD"), fixture.path("HEAD")).unwrap();
        fixture.edit(1, |lines| lines.truncate(3));
        assert_eq!(fixture.open().append("{}").unwrap(), 4);
    }
}

#[test]
fn without_head_a_plain_journal_is_fine_and_a_chained_one_is_damaged() {
    for head in [None, Some("{\"offset\":"), Some("{\"offset\":6}")] {
        let [chained, plain] = journals();
        for fixture in [&chained, &plain] {
            head.map_or_else(
                || fs::remove_file(fixture.path("HEAD")),
                |head| fs::write(fixture.path("HEAD"), head),
            )
            .unwrap();
        }
        assert_damaged_at(&chained, 11, "no anchor");
        assert_eq!(plain.open().append("{}").unwrap(), 11);
    }
}

#[test]
fn a_chain_whose_head_names_another_record_is_damaged_there() {
    let [fixture, _] = journals();
    let hash = fixture.reader().read_all(..).unwrap()[5].hash().unwrap();
    let head = fs::read_to_string(fixture.path("HEAD")).unwrap();
    for other in ["1".repeat(64), "not a hash".to_owned()] {
        fs::write(fixture.path("HEAD"), head.replace(hash.as_str(), &other)).unwrap();
        assert_damaged_at(&fixture, 6, "another tip_hash");
    }
}

#[test]
fn a_removed_flag_is_damage_from_the_start_whichever_marker_is_left() {
    for keeps_head in [true, false] {
        let [fixture, _] = journals();
        let meta = fs::read_to_string(fixture.path("meta.json")).unwrap();
        fs::write(fixture.path("meta.json"), meta.replace("\"chain\":true,", "")).unwrap();
        fs::remove_file(if keeps_head { fixture.segment(1) } else { fixture.path("HEAD") })
            .unwrap();
        assert_damaged_at(&fixture, 1, "no flag");
    }
}

#[test]
fn damage_that_an_open_journal_finds_stops_its_appends() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    journal.append("{}").unwrap();
    fs::write(fixture.path("meta.json"), "{}").unwrap();
    assert_eq!(fixture.store.open("s", Options::default()).unwrap_err().code(), "damaged");
    assert_eq!(journal.append("{}").unwrap_err().code(), "damaged");
}
