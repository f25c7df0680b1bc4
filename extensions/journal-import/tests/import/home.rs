//! A scratch folder laid out as the tools do, and an archive of it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use journal_checkpoint::fold_all;
use journal_checkpoint::folds::Transcript;
use journal_import::{Archive, Error, Export, Options, Sink, Store, Warning};
use serde_json::json;
use tempfile::TempDir;

pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");

pub fn case(name: &str) -> String {
    fs::read_to_string(format!("{CASES}/{name}.jsonl")).unwrap()
}

/// The lines of a Claude Code session in which turn N has the Nth of `prompts`.
pub fn chat(id: &str, prompts: &[&str]) -> String {
    let mut lines = String::new();
    for (n, prompt) in prompts.iter().enumerate() {
        let parent = n.checked_sub(1).map(|before| format!("a{before}"));
        let (asked, answered) = (format!("u{n}"), format!("a{n}"));
        let answer = json!({"id": format!("m{n}"), "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"});
        for line in [
            json!({"type": "user", "sessionId": id, "uuid": asked, "parentUuid": parent, "message": {"content": prompt}}),
            json!({"type": "assistant", "sessionId": id, "uuid": answered, "parentUuid": asked, "message": answer}),
        ] {
            lines += &format!("{line}\n");
        }
    }
    lines
}

/// A prompt of Claude Code that has a picture. It is always the same picture.
pub fn picture_line(id: &str, number: u32) -> String {
    let data = format!("iVBORw0KGgoA{}", "cGl4".repeat(400));
    let source = json!({"type": "base64", "media_type": "image/png", "data": data});
    let line = json!({
        "type": "user",
        "sessionId": id,
        "uuid": format!("p{number}"),
        "timestamp": "2026-01-01T00:00:00.000Z",
        "message": {"content": [{"type": "image", "source": source}]},
    });
    format!("{line}\n")
}

/// What a sink was told.
#[derive(Default)]
pub struct Heard {
    pub warnings: String,
    /// The file's name and the error's.
    pub failures: Vec<(String, &'static str)>,
}

impl Sink for Heard {
    fn warning(&mut self, warning: Warning) {
        self.warnings += &format!("{warning}\n");
    }

    fn failure(&mut self, path: &Path, error: Error) {
        self.failures.push((path.file_name().unwrap().to_string_lossy().into(), error.code()));
    }
}

pub struct Home {
    pub store: Store,
    dir: TempDir,
}

impl Home {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("tool")).unwrap();
        Self { store: journal_import::store(dir.path().join("store")), dir }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    /// A path in the tool's folder, whose own folder exists.
    pub fn source(&self, name: &str) -> PathBuf {
        let path = self.path("tool").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.source(name), content).unwrap();
    }

    pub fn grow(&self, name: &str, content: &str) {
        let mut file = fs::OpenOptions::new().append(true).open(self.source(name)).unwrap();
        file.write_all(content.as_bytes()).unwrap();
    }

    /// Puts the transcript `S1`, its subagent and its large result into a project's folder.
    pub fn put_side_case(&self, project: &str) {
        for (name, content) in files(Path::new(&format!("{CASES}/claude-side"))) {
            self.put(&format!("{project}/{name}"), content);
        }
    }

    /// Archives the tool's folder. Returns the counts: imported, unchanged, skipped and failed.
    pub fn archive_with(&self, sink: &mut dyn Sink) -> [u64; 4] {
        let archive = Archive::new(&self.store, Options::default()).unwrap();
        let counts =
            archive.before_packing(journal_usage::cache).run(&[self.path("tool")], sink).unwrap();
        [counts.imported, counts.unchanged, counts.skipped, counts.failed]
    }

    /// Archives some other path.
    pub fn archive_at(&self, path: &str) {
        let counts =
            Archive::new(&self.store, Options::default()).unwrap().run(&[self.path(path)], &mut ());
        assert_eq!(counts.unwrap().failed, 0);
    }

    pub fn archive(&self) -> [u64; 4] {
        self.archive_with(&mut ())
    }

    pub fn sessions(&self) -> Vec<String> {
        self.store.sessions().unwrap().iter().map(ToString::to_string).collect()
    }

    pub fn delete_caches(&self) {
        for name in files(&self.path("store")).keys().filter(|name| name.ends_with(".cache")) {
            fs::remove_file(self.path("store").join(name)).unwrap();
        }
    }

    pub fn title(&self, session: &str) -> String {
        self.store.read_meta(session).unwrap().title().unwrap().into_owned()
    }

    /// The prompts of the turns that have not been undone.
    pub fn prompts(&self, session: &str) -> Vec<String> {
        let state = fold_all(&self.store.reader(session).unwrap(), &Transcript).unwrap().state;
        let turns = json!(state.turns());
        let prompts = turns.as_array().unwrap().iter().filter_map(|turn| turn["prompt"].as_str());
        prompts.map(str::to_owned).collect()
    }

    pub fn stored(&self, session: &str) -> String {
        let records = self.store.reader(session).unwrap().read_all(..).unwrap();
        records.into_iter().map(|record| record.into_line() + "\n").collect()
    }

    pub fn export_to(&self, session: &str, dir: &str) -> Result<Vec<PathBuf>, Error> {
        Export::new(&self.store.reader(session)?)?.write_to(&self.store, self.path(dir), &mut ())
    }

    /// Asserts that exporting every session gives the files that the tool's folder has now.
    #[track_caller]
    pub fn assert_restores(&self) {
        let _ = fs::remove_dir_all(self.path("restored"));
        for session in self.sessions() {
            self.export_to(&session, "restored").unwrap();
        }
        let [restored, sources] = ["restored", "tool"].map(|dir| files(&self.path(dir)));
        assert_eq!(Vec::from_iter(restored.keys()), Vec::from_iter(sources.keys()));
        for (name, content) in sources {
            assert!(restored[&name] == content, "{name} differs");
        }
    }
}

/// Every file below `dir`, by its path from there.
pub fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let paths = walkdir::WalkDir::new(dir).into_iter().flatten().map(|entry| entry.into_path());
    let name = |path: &Path| path.strip_prefix(dir).unwrap().to_string_lossy().into_owned();
    paths.filter(|path| path.is_file()).map(|path| (name(&path), fs::read(path).unwrap())).collect()
}
