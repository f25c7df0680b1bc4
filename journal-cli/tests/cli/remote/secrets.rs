//! Getting keys out of two machines and the remote that they share, with the commands of `docs/secrets.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::sandbox::Sandbox;
use crate::secrets::key;

const GUIDE: &str = include_str!("../../../../docs/secrets.md");
const GUIDES_REMOTE: &str = "s3://my-bucket/sessions";

/// The sessions that only the laptop has, that only the desktop has, and that both have.
const IDS: [&str; 3] = [
    "aaaaaaaa-0000-4000-8000-000000000001",
    "bbbbbbbb-0000-4000-8000-000000000002",
    "cccccccc-0000-4000-8000-000000000003",
];

struct Machine {
    sandbox: Sandbox,
    remote: PathBuf,
}

impl Machine {
    /// Runs a command, which must succeed with no warning, and returns its output.
    #[track_caller]
    fn run(&self, command: &str) -> String {
        let command = command.replace(GUIDES_REMOTE, self.remote.to_str().unwrap());
        let run = self.sandbox.shell(&command).ok();
        assert!(!run.stderr.contains("warning"), "{command}: {run:?}");
        run.stdout
    }

    /// The same, for a command that the guide must show. Any question is answered with yes.
    #[track_caller]
    fn follow_guide(&self, command: &str) -> String {
        assert!(GUIDE.lines().any(|line| line == command), "the guide lacks `{command}`");
        self.run(&format!("echo y | {command}"))
    }

    fn append(&self, name: &str, content: &str) {
        let path = self.sandbox.path("home/.claude/projects/-shop").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + content).unwrap();
    }

    /// Has Claude Code do one more turn in session number `session`. It puts a key in each of five places.
    fn work(&self, session: u32, turn: u32) {
        let id = IDS[session as usize];
        let key = |place: u32| key(session * 1000 + turn * 10 + place);
        let line = |step: u32, role: &str, content| {
            let number = turn * 3 + step;
            let line = json!({
                "type": role,
                "sessionId": id,
                "uuid": format!("u{number}"),
                "parentUuid": number.checked_sub(1).map(|before| format!("u{before}")),
                "timestamp": format!("2026-01-01T00:00:{number:02}.000Z"),
                "message": {"role": role, "content": content},
            });
            format!("{line}\n")
        };
        let call = format!("toolu_{turn}");
        let turn_with = |prompt: String, result: String| {
            line(0, "user", json!(prompt))
                + &line(
                    1,
                    "assistant",
                    json!([{"type": "tool_use", "id": call, "name": "Bash", "input": {}}]),
                )
                + &line(
                    2,
                    "user",
                    json!([{"type": "tool_result", "tool_use_id": call, "content": result}]),
                )
        };
        let main = turn_with(format!("Deploy with {}", key(0)), format!("A=1\nTOKEN={}\n", key(1)));
        self.append(&format!("{id}.jsonl"), &main);
        let agent = turn_with(format!("Check {}", key(2)), format!("{} is valid", key(3)));
        self.append(&format!("{id}/subagents/agent-a.jsonl"), &agent);
        self.append(&format!("{id}/tool-results/{turn}.txt"), &format!("log\n{}\nend\n", key(4)));
    }

    fn back_up(&self) {
        self.run("journal archive");
        self.run(&format!("journal push --all {GUIDES_REMOTE}"));
    }

    fn fetch(&self) {
        self.run(&format!("journal pull --all {GUIDES_REMOTE}"));
    }

    /// The tool's own files, with a mark for each key.
    fn sources_without_keys(&self) -> BTreeMap<PathBuf, String> {
        let keys = regex::Regex::new(&format!(r"{}\d{{4}}", stem())).unwrap();
        let masked =
            |bytes| keys.replace_all(&String::from_utf8(bytes).unwrap(), "[REDACTED]").into();
        self.sandbox
            .files("home/.claude")
            .into_iter()
            .map(|(path, it)| (path, masked(it)))
            .collect()
    }

    /// The files that an export of all three sessions gives.
    fn exported(&self) -> BTreeMap<PathBuf, String> {
        IDS.iter().for_each(|id| drop(self.run(&format!("journal export {id} --to restored"))));
        let files = self.sandbox.files("restored").into_iter();
        files.map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
    }
}

/// What all the keys start with.
fn stem() -> String {
    key(0).trim_end_matches('0').to_owned()
}

/// The files below `dir` that have a key, as they are or once they are decompressed.
fn files_with_keys(sandbox: &Sandbox, dir: &str) -> Vec<PathBuf> {
    let has_key = |bytes: &Vec<u8>| {
        let unpacked = zstd::decode_all(&**bytes).unwrap_or_default();
        [bytes, &unpacked].iter().any(|it| String::from_utf8_lossy(it).contains(&stem()))
    };
    sandbox.files(dir).into_iter().filter(|(_, it)| has_key(it)).map(|(path, _)| path).collect()
}

fn clean_two_machines(does_desktop_redact: bool) {
    let server = Sandbox::new();
    let [laptop, desktop] =
        [(); 2].map(|()| Machine { sandbox: Sandbox::new(), remote: server.path("remote") });
    let work_and_sync = |turn| {
        for (machine, own) in [(&laptop, 0), (&desktop, 1)] {
            machine.work(own, turn);
            machine.work(2, turn);
            machine.back_up();
        }
        laptop.fetch();
        desktop.fetch();
    };
    work_and_sync(0);
    let places =
        [(&laptop.sandbox, "sessions"), (&desktop.sandbox, "sessions"), (&server, "remote")];
    for (sandbox, dir) in places {
        assert!(files_with_keys(sandbox, dir).len() >= 9, "{dir}");
    }

    let found = laptop.follow_guide("journal secrets");
    let previews = BTreeSet::from_iter(found.lines().map(|line| line.rsplit(' ').next()));
    assert_eq!((previews.len(), found.contains(&stem())), (15, false), "{found}");
    laptop.follow_guide("journal redact --all --secrets");
    // Until the user says so, neither version takes the place of the other.
    for command in ["push", "pull"] {
        let run = laptop.sandbox.run(&format!("{command} --all {}", laptop.remote.display()));
        run.fails(5, "session_replaced");
    }
    laptop.follow_guide(&format!("journal push --all --replace {GUIDES_REMOTE}"));
    if does_desktop_redact {
        desktop.follow_guide("journal redact --all --secrets");
        desktop.follow_guide(&format!("journal push --all --replace {GUIDES_REMOTE}"));
    }
    desktop.follow_guide(&format!("journal pull --all --replace {GUIDES_REMOTE}"));

    (1..3).for_each(work_and_sync);
    for (sandbox, dir) in places {
        assert_eq!(files_with_keys(sandbox, dir), [] as [PathBuf; 0]);
    }
    let mut wanted = laptop.sources_without_keys();
    wanted.extend(desktop.sources_without_keys());
    let newcomer = Machine { sandbox: Sandbox::new(), remote: laptop.remote.clone() };
    newcomer.fetch();
    for machine in [&laptop, &desktop, &newcomer] {
        assert_eq!(machine.follow_guide("journal secrets"), "");
        assert_eq!(machine.run("journal verify").lines().count(), 6);
        assert_eq!(machine.exported(), wanted);
    }
}

#[test]
fn keys_that_one_machine_redacts_leave_both_and_the_remote_and_nothing_else_is_lost() {
    clean_two_machines(false);
}

#[test]
fn so_do_keys_that_both_machines_redact() {
    clean_two_machines(true);
}
