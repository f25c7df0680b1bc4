//! Remotes that were damaged, or made to mislead.

use std::fs;
use std::path::Path;

use journal_fs::Chain;
use serde_json::{Value, json};

use crate::fixture::{
    DAMAGED, Folder, MODES, Machine, Name, Shorthand, UNSUPPORTED, assert_identical, fails, files,
    notes, plain_text, sha, turn,
};

/// A remote, and a copy that lacks all but its first push.
struct Scene {
    source: Machine,
    remote: Folder,
    behind: Machine,
}

impl Scene {
    fn new(mode: Chain) -> Self {
        let source = Machine::with(mode, &notes(2));
        let remote = Folder::of(&source);
        Self { behind: remote.copy(), source, remote }
    }

    /// Checks that a pull into `machine` is refused, and leaves its store as it was.
    #[track_caller]
    fn refuses_pull_to(&self, machine: &Machine, case: &str, name: Name) {
        let base = machine.store.base();
        let contents = || (fs::read_dir(base).map_or(0, Iterator::count), files(base));
        let (before, pulled) = (contents(), self.remote.pull_to(machine));
        assert!(pulled.as_ref().is_err_and(|error| error.code() == name.1), "{case}: {pulled:?}");
        assert!(!format!("{0} {0:?}", fails(pulled, name)).contains("SECRET"), "{case}");
        assert!(contents() == before, "{case}");
    }

    #[track_caller]
    fn refuses_creation(&self, case: &str, name: Name) {
        self.refuses_pull_to(&Machine::new(), case, name);
    }

    #[track_caller]
    fn refuses(&self, case: &str, name: Name) {
        self.refuses_creation(case, name);
        self.refuses_pull_to(&self.behind, case, name);
    }

    fn still_works(&self) {
        self.remote.pull_to(&self.behind).unwrap();
        assert_identical(&self.source, &self.behind);
    }
}

#[test]
fn a_changed_shortened_or_missing_object_is_refused() {
    type Harm = fn(&Path, &[u8]);
    let harms: [(&str, Harm); 6] = [
        ("changed", |path, bytes| {
            let mut bytes = bytes.to_vec();
            let at = bytes.len() - 8;
            bytes[at] ^= 1;
            fs::write(path, bytes).unwrap();
        }),
        ("shortened", |path, bytes| fs::write(path, &bytes[..bytes.len() - 1]).unwrap()),
        ("huge", |path, _| fs::File::create(path).unwrap().set_len(1 << 40).unwrap()),
        ("a link", |path, _| std::os::unix::fs::symlink("/dev/zero", path).unwrap()),
        ("a folder", |path, _| fs::create_dir(path).unwrap()),
        ("missing", |_, _| {}),
    ];
    for mode in MODES {
        let scene = Scene::new(mode);
        let Scene { source, remote, .. } = &scene;
        let old = remote.files();
        // The first of these pushes is large enough to need an index page.
        source.append(&json!({"filler": "x".repeat(1 << 20)}).to_string());
        remote.push_from(source).unwrap();
        source.work("SECRET");
        remote.push_from(source).unwrap();

        let newest = remote.newest_manifest();
        let mut harmed = Vec::new();
        for (name, bytes) in remote.files() {
            let path = remote.path(name.to_str().unwrap());
            let is_meta = name.starts_with("meta");
            if !is_meta
                && (old.contains_key(&name) || name.starts_with("manifests") && path != newest)
            {
                continue;
            }
            // Without its newest manifest, a remote is the sound one of a push earlier.
            for (harm, apply) in harms.iter().filter(|it| path != newest || it.0 != "missing") {
                fs::remove_file(&path).unwrap();
                apply(&path, &bytes);
                let case = format!("{mode:?}: {} is {harm}", name.display());
                if is_meta {
                    scene.refuses_creation(&case, DAMAGED)
                } else {
                    scene.refuses(&case, DAMAGED)
                }
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
                fs::write(&path, &bytes).unwrap();
            }
            harmed.push(name.parent().unwrap().to_str().unwrap().to_owned());
        }
        assert_eq!(harmed, ["index", "manifests", "meta", "records", "records", "snapshots"]);
        scene.still_works();
    }
}

/// Stores `bytes` under their own hash, and makes `entry` name them.
fn plant(remote: &Folder, entry: &mut Value, (dir, extension): (&str, &str), bytes: &str) {
    let hash = sha(bytes.as_bytes());
    fs::create_dir_all(remote.path(dir)).unwrap();
    let stored = match extension {
        "jsonl.zst" => zstd::encode_all(bytes.as_bytes(), 1).unwrap(),
        _ => bytes.into(),
    };
    fs::write(remote.path(&format!("{dir}/{hash}.{extension}")), stored).unwrap();
    (entry["bytes"], entry["sha256"]) = (bytes.len().into(), hash.into());
}

/// Replaces the second part, which holds records 3 to 5.
fn rewrite(remote: &Folder, manifest: &mut Value, change: fn(String) -> String) {
    let part = &mut manifest["parts"][1];
    let path = remote.path(&format!("records/{}.jsonl.zst", part["sha256"].as_str().unwrap()));
    plant(remote, part, ("records", "jsonl.zst"), &change(plain_text(&fs::read(path).unwrap())));
}

/// Runs `check` while the newest manifest is changed, with a hash that fits the change.
fn forged(remote: &Folder, version: u64, forge: impl Fn(&mut Value), check: impl Fn()) {
    let path = remote.newest_manifest();
    let original = fs::read(&path).unwrap();
    remote.forge(version, forge);
    check();
    fs::write(path, original).unwrap();
}

#[test]
fn a_manifest_is_not_believed_just_because_its_hash_fits() {
    let claims = [
        ("/parts/1/sha256", json!("../../../SECRET")),
        ("/snapshots/0/sha256", json!("/SECRET")),
        ("/meta/sha256", json!("")),
        ("/parts/1/bytes", json!(u64::MAX)),
        ("/parts/1/bytes", json!(1 << 20)),
        ("/parts/1/bytes", json!(-1)),
        ("/snapshots/0/bytes", json!(1_u64 << 40)),
        ("/meta/bytes", json!(1_u64 << 40)),
        ("/parts/1/first", json!(4)),
        ("/parts/1/first", json!(0)),
        ("/parts/1/last", json!(u64::MAX)),
        ("/parts", json!([])),
        ("/snapshots/0/offset", json!(4)),
        ("/snapshots/0/offset", json!(99)),
        ("/head/offset", json!(u64::MAX)),
        ("/head/hash", json!(sha(b""))),
        ("/first", json!(0)),
        ("/number", json!(1)),
        ("/parts/1/bytes", json!(9)),
        ("/parts/1/zstd", json!(false)),
        ("/segment_cap", json!(0)),
        ("/earlier", json!({"offset": 5, "bytes": 1_u64 << 40, "sha256": sha(b"")})),
    ];
    type Change = fn(String) -> String;
    let rewrites: [(&str, Change); 6] = [
        ("a changed record", |text| text.replace("SECRET", "SECRET!")),
        ("a wrong id", |text| text.replace("\"id\":4,", "\"id\":7,")),
        ("a dropped record", |text| text.split_once('\n').unwrap().1.to_owned()),
        ("an added record", |text| text + "{\"id\":6}\n"),
        ("no last newline", |text| text.trim_end().to_owned()),
        ("no JSON", |_| "SECRET\nSECRET\nSECRET\n".to_owned()),
    ];
    for mode in MODES {
        let scene = Scene::new(mode);
        let Scene { source, remote, .. } = &scene;
        source.work("SECRET");
        remote.push_from(source).unwrap();
        forged(remote, 2, |_| {}, || assert_identical(source, &remote.copy()));

        for (pointer, value) in &claims {
            let forge =
                |manifest: &mut Value| *manifest.pointer_mut(pointer).unwrap() = value.clone();
            forged(remote, 2, forge, || {
                scene.refuses(&format!("{mode:?} {pointer} {value}"), DAMAGED)
            });
        }
        for (case, change) in rewrites {
            forged(remote, 2, |it| rewrite(remote, it, change), || scene.refuses(case, DAMAGED));
        }
        let other_kind = json!({"chain": mode == Chain::Plain}).to_string();
        for meta in ["[\"SECRET\"]", "{", &other_kind] {
            let forge = |it: &mut Value| plant(remote, &mut it["meta"], ("meta", "json"), meta);
            forged(remote, 2, forge, || scene.refuses_creation(meta, DAMAGED));
        }
        forged(
            remote,
            3,
            |_| {},
            || {
                scene.refuses("a later version", UNSUPPORTED);
                fails(remote.push_from(source), UNSUPPORTED);
            },
        );
        scene.still_works();
    }
}

#[test]
fn records_of_another_chain_do_not_link() {
    let scene = Scene::new(Chain::Required);
    scene.source.append(&notes(2));
    scene.remote.push_from(&scene.source).unwrap();
    let other = Machine::with(Chain::Required, &(turn("other") + &notes(2)));
    let forge = |manifest: &mut Value| {
        let lines = other.records().split_inclusive('\n').skip(2).collect::<String>();
        plant(&scene.remote, &mut manifest["parts"][1], ("records", "jsonl.zst"), &lines);
        let head = other.head().unwrap();
        manifest["head"] = json!({"offset": head.offset, "hash": head.hash});
    };
    forged(&scene.remote, 2, forge, || scene.refuses("a splice", DAMAGED));
}

#[test]
fn files_that_are_no_part_of_the_layout_are_ignored() {
    let scene = Scene::new(Chain::Required);
    for name in ["0.json", ".DS_Store", "+00000000001.json", "999999999997.json#1"] {
        fs::write(scene.remote.path("manifests").join(name), "stray").unwrap();
    }
    scene.source.work("more");
    scene.remote.push_from(&scene.source).unwrap();
    scene.still_works();
}
