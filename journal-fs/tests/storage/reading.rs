//! Reading: ranges, directions, cost, and following.

use std::thread;

use journal_core::{Event, Offset};
use journal_fs::{Depth, Options};

use crate::fixture::{Fixture, both, note, offsets};

fn sized(bytes: usize) -> Event {
    Event::from_json(&format!("{{\"text\":\"{}\"}}", "x".repeat(bytes))).unwrap()
}

/// `count` records of about 2 KiB, in segments of 1 MiB.
fn bulk(fixture: &Fixture, count: usize) {
    fixture
        .store
        .open("s", fixture.options().segment_cap(1 << 20))
        .unwrap()
        .append_each(vec![sized(2000); count])
        .unwrap();
}

#[test]
fn reading_all_of_a_view_gives_every_record_in_order_or_the_first_damage() {
    for fixture in both() {
        assert!(fixture.open().latest().unwrap().read_all().unwrap().is_empty());
        fixture.fill(2003, 1 << 20);
        let view = fixture.reader().view().unwrap();
        assert_eq!(offsets(view.read_all().unwrap().into_iter().map(Ok)), Vec::from_iter(1..=2003));
        fixture.edit(1, |lines| {
            for index in [700, 1900] {
                lines[index] = lines[index].replacen('"', "'", 1);
            }
        });
        assert_eq!(view.read_all().unwrap_err().offset(), Some(Offset::new(701)));
    }
}

#[test]
fn every_range_gives_exactly_its_records() {
    for fixture in both() {
        let journal = fixture.store.open("s", fixture.options().segment_cap(200_000)).unwrap();
        journal
            .append_each(
                (0..60).map(|index| sized([10, 3000, 150_000, 9000, 0, 40][index % 6])).collect(),
            )
            .unwrap();
        let view = fixture.reader().view().unwrap();
        for from in 0..=62 {
            for len in [0, 1, 3] {
                let expected: Vec<_> =
                    (from..from + len).filter(|offset| (1..=60).contains(offset)).collect();
                assert_eq!(
                    offsets(view.records(Offset::new(from)..Offset::new(from + len))),
                    expected
                );
            }
        }
        assert_eq!(offsets(view.backward()), Vec::from_iter((1..=60).rev()));
        journal.append("{}").unwrap();
        assert_eq!(view.records(..).count(), 60, "a view moved");
    }
}

#[test]
fn opening_and_seeking_cost_the_tail() {
    for fixture in both() {
        bulk(&fixture, 20_000);
        let cost = |work: &dyn Fn()| {
            let before = fixture.store.bytes_read();
            work();
            (fixture.store.bytes_read() - before) >> 20
        };
        let journal = fixture.open();
        assert!(cost(&|| drop(fixture.reader().status())) >= 38);
        assert_eq!(cost(&|| drop(journal.latest().unwrap().get(Offset::new(7777)))), 0);
        assert_eq!(cost(&|| drop(fixture.store.list())), 0);
        drop(journal);
        assert!((8..=11).contains(&cost(&|| drop(fixture.open()))));
        assert!((8..=11).contains(&cost(&|| drop(fixture.reader().high_watermark()))));
    }
}

#[test]
fn damage_far_back_is_left_to_whatever_reaches_it() {
    for fixture in both() {
        bulk(&fixture, 6000);
        fixture.edit(1, |lines| lines[49].truncate(20));
        fixture.edit(2, |lines| lines[5].truncate(20));
        assert_eq!(fixture.open().append("{}").unwrap(), 6001);
        let view = fixture.reader().view().unwrap();
        assert_eq!(offsets(view.records(..=Offset::new(49))), Vec::from_iter(1..=49));
        assert_eq!(view.records(Offset::new(3000)..).count(), 3002);
        let found = [view.records(Offset::new(40)..).last(), view.backward().last()];
        assert_eq!(found.map(|it| it.unwrap().unwrap_err().damage().unwrap().offset), [50, 50]);
        assert_eq!(fixture.damaged_at(), Some(50));

        // Once the tail is damaged too, it is still the first bad offset that is named.
        fixture.edit(11, |lines| lines[0].truncate(20));
        assert_eq!(
            fixture.store.open("s", Options::default()).unwrap_err().damage().unwrap().offset,
            50
        );
    }
}

#[test]
fn the_parallel_check_finds_a_line_dropped_anywhere() {
    for fixture in both() {
        fixture
            .store
            .open("s", fixture.options())
            .unwrap()
            .append_each(vec![sized(100_000); 45])
            .unwrap();
        let whole = std::fs::read(fixture.segment(1)).unwrap();
        for index in 1..45 {
            fixture.edit(1, |lines| drop(lines.remove(index)));
            assert_eq!(fixture.damaged_at(), Some(index as u64 + 1));
            std::fs::write(fixture.segment(1), &whole).unwrap();
        }
    }
}

#[test]
fn every_depth_agrees_on_the_end_when_head_lags_far_behind() {
    for fixture in both() {
        bulk(&fixture, 1000);
        fixture.above_head(|journal| {
            journal.append_each(vec![sized(2000); 5000]).unwrap();
            journal.append_many(vec![sized(2000); 100]).unwrap();
        });
        let newest =
            fixture.files("journal").values().rposition(|bytes| !bytes.is_empty()).unwrap();
        fixture.edit(newest as u32 + 1, |lines| drop(lines.pop()));
        let ends = [Depth::Glance, Depth::Tail, Depth::Whole]
            .map(|depth| fixture.reader().survey(depth).unwrap());
        assert_eq!(
            ends.map(|view| (view.state().as_str(), view.last_offset().get())),
            [("torn", 6000); 3]
        );
    }
}

#[test]
fn a_follower_gets_each_record_once_across_segments_and_restarts() {
    for fixture in both() {
        fixture.fill(3, 500);
        let follower = fixture.reader().follow(Offset::new(2)).unwrap();
        let followed = thread::spawn(move || offsets(follower.take(100)));
        for _ in 0..7 {
            let journal = fixture.open();
            (0..7).for_each(|_| {
                assert_eq!(journal.append_many([note(0), note(0)]).unwrap().len(), 2)
            });
        }
        assert_eq!(followed.join().unwrap(), Vec::from_iter(2..=101));
    }
}

#[test]
fn a_follower_waits_out_a_torn_tail_and_reads_nothing_while_idle() {
    for fixture in both() {
        drop(fixture.open());
        let mut follower = fixture.reader().follow(Offset::FIRST).unwrap();
        let mut next = || follower.poll().unwrap().map(|record| record.offset().get());
        assert_eq!(next(), None);
        fixture.fill(1, 1 << 20);
        fixture.edit(1, |lines| lines.push("{\"half".to_owned()));
        assert_eq!([next(), next()], [Some(1), None]);
        fixture.fill(1, 1 << 20);
        assert_eq!([next(), next()], [Some(2), None]);
        let before = fixture.store.bytes_read();
        (0..200).for_each(|_| assert_eq!(next(), None));
        assert_eq!(fixture.store.bytes_read(), before);

        fixture.store.remove("s").unwrap();
        assert_eq!(follower.poll().unwrap_err().code(), "session_not_found");
    }
}

#[test]
fn a_look_at_the_end_reads_a_very_long_record_only_a_few_times() {
    const LONG: usize = 12 << 20;
    // Small records before it and after it, and whether those after share its segment.
    for (before, after, cap) in [(0, 0, 1 << 20), (9, 0, 1 << 20), (9, 3, 1 << 20), (9, 3, 1 << 30)]
    {
        for fixture in both() {
            fixture.fill(before, cap);
            fixture.open().append(sized(LONG)).unwrap();
            fixture.fill(after, cap);
            let assert_reads_little = |work: &dyn Fn()| {
                let start = fixture.store.bytes_read();
                work();
                let read = fixture.store.bytes_read() - start;
                assert!(read < LONG as u64 * 7, "{read} bytes with {before}, {after}, {cap}");
            };
            let last = before + 1 + after;
            assert_reads_little(&|| {
                assert_eq!(fixture.store.list().unwrap()[0].records, Some(last))
            });
            for from in [last, before + 1, 1] {
                // As `journal tail` does: once to check the records, and again to print them.
                assert_reads_little(&|| {
                    let view = fixture.reader().survey(Depth::Glance).unwrap();
                    for _ in 0..2 {
                        assert_eq!(
                            offsets(view.records(Offset::new(from)..)),
                            Vec::from_iter(from..=last)
                        );
                    }
                });
            }
        }
    }
}

#[test]
fn opening_checks_the_tail_once_even_if_another_program_wrote_the_session() {
    for fixture in both() {
        bulk(&fixture, 1000);
        std::fs::remove_file(fixture.path("writer.flock")).unwrap();
        let (size, start) = (fixture.reader().size().unwrap(), fixture.store.bytes_read());
        let _both = (fixture.open(), fixture.open());
        let read = fixture.store.bytes_read() - start;
        assert!((size..size * 5 / 4).contains(&read), "{read} of {size} bytes");
    }
}
