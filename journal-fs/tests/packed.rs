//! Packed segments: every read gives what it gave, appends go on, and a harmed file is damage.

#![cfg(feature = "zstd")]
#![allow(clippy::unwrap_used, missing_docs)]

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use journal_fs::{Chain, Depth, Flaw, Offset, Options, RawEntry, Reader, Record, State, Store};
use serde_json::json;
use tempfile::TempDir;

struct Session {
    store: Store,
    dir: TempDir,
}

/// Text that differs from record to record, so that frames do too.
fn event(number: usize, bytes: usize) -> serde_json::Value {
    let words = (0..).map(|word: usize| {
        format!("{:x} ", (number * 7919 + word).wrapping_mul(0x9e37_79b9) % 65_521)
    });
    let text: String = words.take(bytes / 5).collect();
    json!({"family": "loop", "type": "turn_started", "ts": number, "payload": {"prompt": "Go", "text": text}})
}

impl Session {
    /// A session with a record of about each of these sizes.
    fn new(segment_cap: u64, sizes: impl IntoIterator<Item = usize>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = journal_chain::store(&dir);
        let options =
            Options::default().segment_cap(segment_cap).durability(journal_fs::Durability::Batched);
        let journal = store.open("s", options).unwrap();
        for (number, bytes) in sizes.into_iter().enumerate() {
            journal.append(event(number, bytes)).unwrap();
        }
        journal.close().unwrap();
        Self { store, dir }
    }

    fn reader(&self) -> Reader {
        self.store.reader("s").unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("s").join(name)
    }

    fn segments(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path("journal")).unwrap().map(Result::unwrap);
        entries
            .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
            .collect()
    }

    fn lines(&self) -> Vec<String> {
        self.reader().read_all(..).unwrap().into_iter().map(Record::into_line).collect()
    }

    fn append(&self) {
        let journal = self.store.open("s", Options::default()).unwrap();
        journal.append(json!({"later": true})).unwrap();
        journal.close().unwrap();
    }

    /// The offsets of the records that a salvage would find.
    fn remains(&self) -> Vec<u64> {
        let sealed = |entry| match entry {
            RawEntry::Record { record, sealed: true } => Some(record.offset().get()),
            _ => None,
        };
        self.reader().raw_scan().unwrap().map(Result::unwrap).filter_map(sealed).collect()
    }
}

#[test]
fn a_packed_session_reads_the_same_and_unpacks_to_the_same_files() {
    let mixed = (0..300).map(|number| if number == 100 { 5 << 20 } else { number * 50 });
    for session in
        [Session::new(1, [10; 70]), Session::new(3 << 20, mixed), Session::new(1 << 20, [0])]
    {
        let (files, lines, head) =
            (session.segments(), session.lines(), fs::read(session.path("HEAD")).unwrap());
        let packing = session.store.pack("s").unwrap();
        assert_eq!(packing.bytes_after, session.reader().size().unwrap());
        assert!(!session.reader().has_plain_records().unwrap());
        for (name, plain) in files.iter().filter(|(_, plain)| !plain.is_empty()) {
            assert!(
                zstd::decode_all(&*session.segments()[&format!("{name}.zst")]).unwrap() == *plain
            );
        }

        assert!(session.lines() == lines);
        for depth in [Depth::Glance, Depth::Tail, Depth::Whole] {
            let view = session.reader().survey(depth).unwrap();
            assert_eq!((view.state(), view.len()), (State::Ok, lines.len() as u64));
        }
        let view = session.reader().view().unwrap();
        assert!(view.backward().map(|it| it.unwrap().into_line()).eq(lines.iter().rev().cloned()));
        for (line, offset) in lines.iter().zip(1..).step_by(9) {
            assert!(view.get(Offset::new(offset)).unwrap().unwrap().line() == line);
        }
        assert_eq!(session.remains(), Vec::from_iter(1..=lines.len() as u64));
        assert_eq!(session.store.pack("s").unwrap().segments, 0);

        assert_eq!(session.store.unpack("s").unwrap().bytes_after, packing.bytes_before);
        assert!(session.segments() == files && fs::read(session.path("HEAD")).unwrap() == head);
    }
}

#[test]
fn appends_go_on_in_a_plain_segment_and_a_follower_and_an_old_view_go_on_too() {
    let session = Session::new(1 << 20, [10; 3]);
    let (view, mut follower) =
        (session.reader().view().unwrap(), session.reader().follow(Offset::new(4)).unwrap());
    for (step, offset) in ["pack", "pack", "unpack", "both"].into_iter().zip(4..) {
        assert!(follower.poll().unwrap().is_none());
        if step != "unpack" {
            session.store.pack("s").unwrap();
            assert!(follower.poll().unwrap().is_none());
        }
        if step != "pack" {
            session.store.unpack("s").unwrap();
        }
        session.append();
        assert_eq!(follower.poll().unwrap().unwrap().offset(), offset);
        assert_eq!(view.records(..).map(Result::unwrap).count(), 3);
    }
    assert_eq!(
        Vec::from_iter(session.segments().into_keys()),
        ["000001.jsonl", "000002.jsonl", "000003.jsonl"]
    );
}

#[test]
fn a_look_at_the_end_reads_only_the_end() {
    let session = Session::new(4 << 20, [4000; 2000]);
    let packed = session.store.pack("s").unwrap().bytes_after;
    let before = session.store.bytes_read();
    assert_eq!(session.store.list().unwrap()[0].records, Some(2000));
    let view = session.reader().survey(Depth::Glance).unwrap();
    assert_eq!(view.backward().take(5).map(Result::unwrap).count(), 5);
    // The last segment is short, so both looks reach into the one before. They read its small frames
    // a few times over, and any large frame would add a fifth of the whole.
    assert!(session.store.bytes_read() - before < packed * 2 / 5);
}

#[test]
fn only_a_sound_chained_session_that_nobody_writes_is_packed() {
    let session = Session::new(1 << 20, [10; 3]);
    let journal = session.store.open("s", Options::default()).unwrap();
    assert_eq!(session.store.pack("s").unwrap_err().code(), "journal_locked");
    assert_eq!(session.store.unpack("s").unwrap_err().code(), "journal_locked");
    drop(journal);
    session
        .store
        .open("plain", Options::default().chain(Chain::Plain))
        .unwrap()
        .append(json!({}))
        .unwrap();
    assert_eq!(session.store.pack("plain").unwrap_err().code(), "unchained_journal");
    assert_eq!(session.store.pack("absent").unwrap_err().code(), "session_not_found");

    let (path, sound) =
        (session.path("journal/000001.jsonl"), session.segments()["000001.jsonl"].clone());
    fs::write(&path, String::from_utf8_lossy(&sound).replacen("text", "next", 1)).unwrap();
    let damaged = session.segments();
    assert_eq!(session.store.pack("s").unwrap_err().code(), "damaged");
    assert_eq!(session.segments(), damaged);

    fs::write(&path, [&*sound, b"{\"torn"].concat()).unwrap();
    session.store.pack("s").unwrap();
    assert_eq!((session.lines().len(), session.reader().view().unwrap().state()), (3, State::Ok));
}

#[test]
fn any_changed_byte_or_cut_is_damage_unless_the_lines_are_the_same() {
    let session = Session::new(1 << 20, [10; 3]);
    let lines = session.lines();
    session.store.pack("s").unwrap();
    let (path, whole) =
        (session.path("journal/000001.jsonl.zst"), session.segments()["000001.jsonl.zst"].clone());
    let flips = (0..whole.len())
        .map(|at| [&whole[..at], &[whole[at] ^ (1 << (at % 8))], &whole[at + 1..]].concat());
    let cuts = (0..whole.len()).map(|len| whole[..len].to_vec());
    let mut harmless = 0;
    for harmed in flips.chain(cuts).chain([[&*whole, b"\n"].concat()]) {
        fs::write(&path, &harmed).unwrap();
        let Some(damage) = session.reader().status().unwrap().view.damage().cloned() else {
            // zstd doesn't use every bit.
            assert!(session.lines() == lines && harmed.len() == whole.len());
            harmless += 1;
            continue;
        };
        assert_eq!(
            (damage.offset, damage.file, damage.flaw),
            (Offset::FIRST, path.clone(), Flaw::BadPacking)
        );
    }
    assert!(harmless < 5);
    assert_eq!(session.store.open("s", Options::default()).unwrap_err().code(), "damaged");
    assert_eq!(session.store.unpack("s").unwrap_err().code(), "damaged");
    assert_eq!(Vec::from_iter(session.segments().into_keys()), ["000001.jsonl.zst"]);
}

#[test]
fn the_frames_that_are_whole_outlive_the_others_and_the_table() {
    let session = Session::new(8 << 20, [40_000; 130]);
    session.store.pack("s").unwrap();
    let (path, whole) =
        (session.path("journal/000001.jsonl.zst"), session.segments()["000001.jsonl.zst"].clone());
    let (mut frames, mut rest) = (Vec::new(), &*whole);
    while let Ok(len) = zstd::zstd_safe::find_frame_compressed_size(rest) {
        let lines =
            zstd::decode_all(&rest[..len]).unwrap().iter().filter(|byte| **byte == b'\n').count();
        frames.push((whole.len() - rest.len(), lines as u64));
        rest = &rest[len..];
    }
    let [(_, first), (second_start, second), (third_start, _), ..] = frames[..] else {
        unreachable!()
    };

    let mut changed = whole.clone();
    changed[second_start + 1000] ^= 1;
    fs::write(&path, changed).unwrap();
    assert_eq!(session.remains(), Vec::from_iter((1..=first).chain(first + second + 1..=130)));
    fs::write(&path, &whole[..third_start + 1000]).unwrap();
    assert_eq!(session.remains(), Vec::from_iter(1..=first + second));
}

#[test]
fn a_file_that_unpacks_to_more_than_it_says_or_may_is_refused() {
    let frame = |bytes: usize| zstd::bulk::compress(&vec![b'\n'; bytes], 1).unwrap();
    let (large, allowed) = (frame(5 << 20), frame(4 << 20));
    for (frame, stated, count) in
        [(&large, 5 << 20, 1), (&large, 1000, 1), (&allowed, 1000, 1), (&allowed, 4 << 20, 257)]
    {
        let mut words = vec![0x184d_2a5e, count * 8 + 9];
        words.extend([frame.len() as u32, stated].repeat(count as usize));
        let table = words
            .into_iter()
            .chain([count])
            .flat_map(u32::to_le_bytes)
            .chain([0, 0xb1, 0xea, 0x92, 0x8f]);
        let session = Session::new(1 << 20, [10]);
        session.store.pack("s").unwrap();
        fs::write(
            session.path("journal/000001.jsonl.zst"),
            [frame.repeat(count as usize), table.collect()].concat(),
        )
        .unwrap();
        assert_eq!(
            session.reader().status().unwrap().view.damage().unwrap().flaw,
            Flaw::BadPacking
        );
    }
}
