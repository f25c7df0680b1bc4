//! The short run that `cargo test` makes, and checks on the simulator itself.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use journal_fs::disk::{Disk, Open};

use super::disk::{Luck, Machine, SimDisk, Tree};
use super::explore::{Counts, Explorer};
use super::injector::Rules;
use super::run::Setting;
use super::seed::{Fault, Seed};
use super::workload::Workload;

#[test]
fn a_power_cut_at_any_operation_breaks_no_invariant() {
    let mut counts = Counts::default();
    // One of each quick theme, and between them plain and chained, synced and batched.
    for workload in [0, 19, 8, 15] {
        let mut explorer = Explorer::new(workload, None, &mut counts).unwrap();
        explorer.every_point(&[Fault::Cut]).unwrap();
        explorer.every_point_of_a_recovery().unwrap();
    }
    println!("{counts}");
    assert!(counts.crashes() >= 2000 && counts.in_recovery >= 200, "{counts}");
}

#[test]
fn one_fault_after_another_breaks_no_invariant() {
    let mut counts = Counts::default();
    for workload in 0..Workload::ROUND {
        let piles = if Workload::new(workload).is_parallel() { 1 } else { 20 };
        let mut explorer = Explorer::new(workload, None, &mut counts).unwrap();
        (0..piles).for_each(|_| explorer.pile_up().unwrap());
    }
    println!("{counts}");
    assert!(counts.faults.iter().all(|&count| count >= 50), "{counts}");
}

#[test]
fn a_printed_seed_replays_the_same_run() {
    for text in ["1,kill@57,full@108,cut@144", "9,eio@190,cut@300", "10,kill@20"] {
        let seed: Seed = text.parse().unwrap();
        assert_eq!(seed.to_string(), text);
        let run = || Setting::new(seed.workload).unwrap().run(&seed, Rules::default()).unwrap();
        assert_eq!(run(), run());
    }
}

/// All that can be at `paths` after a power cut.
fn fates(tree: &Tree, paths: &[&str]) -> BTreeSet<String> {
    let fate = |seed| {
        let mut tree = tree.clone();
        tree.cut_power(Luck::Mixed, &mut Rng::with_seed(seed));
        let files = paths.iter().map(|path| tree.contents(Path::new(path)).concat());
        String::from_utf8(files.collect::<Vec<_>>().join(&b'|')).unwrap()
    };
    (0..500).map(fate).collect()
}

/// A disk on which `/f` durably holds `old`.
fn disk_with_a_file() -> SimDisk {
    let disk = SimDisk::calm(Machine::new(Tree::default()));
    let file = disk.open(Path::new("/f"), Open::Create(0)).unwrap();
    file.write_at(b"old", 0).unwrap();
    file.sync().unwrap();
    disk.sync_dir(Path::new("/")).unwrap();
    disk
}

#[test]
fn an_unsynced_write_is_dropped_kept_zeroed_or_torn() {
    let disk = disk_with_a_file();
    disk.open(Path::new("/f"), Open::Write).unwrap().write_at(b"ab", 3).unwrap();
    let expected = ["old", "old\0\0", "old\0b", "olda", "olda\0", "oldab"];
    assert_eq!(Vec::from_iter(fates(&disk.machine.tree(), &["/f"])), expected);
}

#[test]
fn an_unsynced_rename_happens_whole_or_not_at_all() {
    let disk = disk_with_a_file();
    disk.rename(Path::new("/f"), Path::new("/g")).unwrap();
    assert_eq!(Vec::from_iter(fates(&disk.machine.tree(), &["/f", "/g"])), ["old|", "|old"]);
}

#[test]
fn after_a_failed_sync_only_writing_again_makes_the_bytes_durable() {
    let mut tree = disk_with_a_file().machine.tree().clone();
    let node = tree.find(Path::new("/f")).unwrap();
    let file = tree.file_mut(node).unwrap();
    file.write(b"ab", 3);
    file.fail_sync();
    file.write(b"b", 4);
    file.sync();
    assert_eq!(file.bytes(), b"oldab");
    assert_eq!(Vec::from_iter(fates(&tree, &["/f"])), ["old\0b"]);
}
