//! Writing a session's files into a folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use journal_checkpoint::AgentEvent;
use journal_import::{Error, Export, Importer, Input, Options};

use crate::fixture::{CLAUDE, CODEX, PI, head};
use crate::home::{Home, case, files};

fn with_side_case() -> Home {
    let home = Home::new();
    home.put_side_case("projects/-app");
    home.archive();
    home
}

#[test]
fn any_level_of_the_tools_folder_can_be_given() {
    for dir in ["out", "out/projects", "out/projects/-app"] {
        let home = with_side_case();
        let written = home.export_to("S1", dir).unwrap();
        assert!(files(&home.path("out")) == files(&home.path("tool")), "{dir}");
        assert_eq!(written[0], home.path("out/projects/-app/S1.jsonl"));
        assert_eq!(written[0].metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(home.export_to("S1", dir).unwrap(), written);
    }
}

#[test]
fn a_different_file_is_never_overwritten_and_then_nothing_is_written() {
    let whole = "line one\nNEEDLE at the end\n";
    for other in ["", &whole[1..], &whole.to_uppercase(), &format!("{whole}more")] {
        let (home, name) = (with_side_case(), "out/projects/-app/S1/tool-results/big.txt");
        fs::create_dir_all(home.path(name).parent().unwrap()).unwrap();
        fs::write(home.path(name), other).unwrap();
        assert_eq!(home.export_to("S1", "out").unwrap_err().code(), "conflict");
        assert_eq!(Vec::from_iter(files(&home.path("out")).into_values()), [other.as_bytes()]);
    }
}

#[test]
fn no_stored_name_and_no_link_leads_out_of_the_folder() {
    let outside = Home::new();
    let absolute = outside.path("tool/x").display().to_string();
    for name in ["../x", "a/../../x", &absolute, ""] {
        let home = with_side_case();
        let rename = AgentEvent::meta("source_name").with("file", 0_u64).with("name", name);
        home.store.open("S1", Options::default()).unwrap().append(rename).unwrap();
        assert_eq!(home.export_to("S1", "out/in").unwrap_err().code(), "conflict", "{name}");
        assert!(!home.path("out").exists());
    }
    let home = with_side_case();
    fs::create_dir(home.path("out")).unwrap();
    symlink(outside.path("tool"), home.path("out/projects")).unwrap();
    assert_eq!(home.export_to("S1", "out").unwrap_err().code(), "conflict");
    assert!(files(&outside.path("tool")).is_empty());
}

#[test]
fn a_transcript_that_had_no_name_gets_the_one_that_its_tool_would_give() {
    let home = Home::new();
    for (session, text) in [("a", CLAUDE), ("b", CODEX), ("c", PI)] {
        Importer::new()
            .import(&home.store, session, Input::from_reader("t", text.as_bytes()), &mut ())
            .unwrap();
        let written = home.export_to(session, "out").unwrap();
        assert_eq!(fs::read_to_string(&written[0]).unwrap(), text);
    }
    assert_eq!(
        Vec::from_iter(files(&home.path("out")).into_keys()),
        [
            "2026-03-14T09-20-30-110Z_8f2b6c1e-3d57-4a09-b7c4-95e0d1a2f36b.jsonl",
            "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984.jsonl",
            "rollout-2026-03-14T09-20-01-0199a3c4-71be-7d20-b5e8-64c09f2a7e13.jsonl"
        ]
    );
}

#[test]
fn an_erased_picture_leaves_the_rest_of_its_transcript() {
    let (home, text) = (Home::new(), case("claude-picture"));
    home.put("t.jsonl", &text);
    home.archive();
    let journal = home.store.open(&home.sessions()[0], Options::default()).unwrap();
    journal.erase_blob(&journal.blob_files().unwrap()[0]).unwrap();
    let written = home.export_to(journal.id().as_str(), "out").unwrap();
    let picture = text.split('"').find(|piece| piece.starts_with("iVBOR")).unwrap();
    assert_eq!(fs::read_to_string(&written[0]).unwrap(), text.replace(picture, ""));
}

#[test]
fn a_subagent_follows_its_parent_and_of_two_with_one_file_the_newer_is_written() {
    let (home, agent) = (with_side_case(), "projects/-app/S1/subagents/agent-z9.jsonl");
    // A session with another program's turn takes no more imports.
    let turn = AgentEvent::turn_started("t", "mine");
    home.store.open("S1.agent-z9", Options::default()).unwrap().append(turn).unwrap();
    let newer = case("claude-side/S1/subagents/agent-z9").replace("SUBTASK", "NEWER");
    home.put(agent, &newer);
    home.archive();
    fs::remove_file(home.source(agent)).unwrap();
    fs::rename(home.source("projects/-app"), home.source("projects/-moved")).unwrap();
    home.archive();
    assert_eq!(home.sessions(), ["S1", "S1.agent-z9", "S1.agent-z9.2"]);
    assert_eq!(home.export_to("S1", "out").unwrap().len(), 3);
    assert_eq!(
        fs::read_to_string(home.path("out").join(agent.replace("-app", "-moved"))).unwrap(),
        newer
    );
}

#[test]
fn a_subagent_of_which_nothing_is_left_is_an_error_once_the_rest_is_written() {
    let home = with_side_case();
    fs::write(home.path("store/S1.agent-z9/journal/000001.jsonl"), "oops\n").unwrap();
    assert_eq!(home.export_to("S1", "out").unwrap_err().code(), "damaged");
    assert_eq!(files(&home.path("out")).len(), 2);
}

const PARENT: &str = "sessions/2026/09/01/rollout-2026-09-01T10-00-22-T1.jsonl";

#[test]
fn a_rollout_that_codex_has_compressed_or_moved_is_never_hidden_by_an_older_one() {
    let archived = PARENT.replace("sessions/2026/09/01", "archived_sessions");
    for place in [format!("{PARENT}.zst"), archived.clone(), format!("{archived}.zst")] {
        let (home, text) = (Home::new(), case("codex-revert-old"));
        home.put(PARENT, &text);
        home.archive();
        fs::remove_file(home.source(PARENT)).unwrap();
        let put = |text: &str| match place.ends_with(".zst") {
            true => home.put(&place, zstd::encode_all(text.as_bytes(), 3).unwrap()),
            false => home.put(&place, text),
        };
        put(&text);
        assert_eq!(home.export_to("T1", "tool").unwrap(), [home.source(&place)]);
        put(&format!("{text}{{}}\n"));
        assert_eq!(home.export_to("T1", "tool").unwrap_err().code(), "conflict");
        assert_eq!(files(&home.path("tool")).len(), 1);
    }
}

#[test]
fn a_fork_comes_with_the_rollout_that_it_points_at() {
    let (home, parent) = (Home::new(), case("codex-revert-old"));
    let fork =
        case("codex-revert-new").replace(r#""id": "T1""#, r#""id": "A0", "forked_from_id": "T1""#);
    home.put(PARENT, &parent);
    home.put("sessions/2026/09/01/rollout-2026-09-01T10-00-35-A0.jsonl", fork);
    home.archive();
    home.export_to("A0", "out").unwrap();
    assert!(files(&home.path("out")) == files(&home.path("tool")));

    // The parent may have gone on since.
    home.grow(PARENT, "{}\n");
    assert_eq!(home.export_to("A0", "tool").unwrap().len(), 2);

    // Without the parent's session, the fork still has the lines that it needs.
    home.store.remove("T1").unwrap();
    let written = home.export_to("A0", "alone").unwrap();
    assert!(written[1].starts_with(home.path("alone/sessions/2026/09/01")));
    assert_eq!(fs::read_to_string(&written[1]).unwrap(), head(&parent, 7));
}

fn export_for(home: &Home, dir: &str, cwd: &str) -> Result<Vec<PathBuf>, Error> {
    Export::new(&home.store.reader("S1")?)?.cwd(cwd).write_to(&home.store, home.path(dir), &mut ())
}

#[test]
fn all_files_go_into_the_folder_of_the_projects_new_path() {
    let (home, moved) = (with_side_case(), Home::new());
    moved.put_side_case("projects/-srv-my-app");
    for dir in ["a", "b/projects", "c/projects/-srv-my-app"] {
        export_for(&home, dir, "/srv/other/../my_app/").unwrap();
    }
    home.export_to("S1", "d/projects/-srv-my-app").unwrap();
    for dir in ["a", "b", "c", "d"] {
        assert!(files(&home.path(dir)) == files(&moved.path("tool")), "{dir}");
    }
    assert_eq!(
        export_for(&home, "e/projects/-srv-other", "/srv/app").unwrap_err().code(),
        "conflict"
    );
    // A person's own folder of that name is no tool's.
    let written = home.export_to("S1", "projects/backup").unwrap();
    assert_eq!(written[0], home.path("projects/backup/projects/-app/S1.jsonl"));
}

#[test]
fn claude_codes_folder_has_a_hyphen_for_each_utf16_unit_and_a_hash_if_it_is_long() {
    let (home, long) = (with_side_case(), "x".repeat(250));
    for (cwd, folder) in [
        ("/cafe\u{301}/😀1".to_owned(), "-caf----1".to_owned()),
        (format!("/{long}"), format!("-{}-v734pd", &long[..199])),
    ] {
        let written = export_for(&home, "out", &cwd).unwrap();
        assert_eq!(written[0], home.path(&format!("out/projects/{folder}/S1.jsonl")));
    }
}

#[test]
fn a_file_that_has_only_the_start_of_a_transcript_gets_the_rest() {
    let (home, name) = (with_side_case(), "projects/-app/S1.jsonl");
    let whole = fs::read_to_string(home.source(name)).unwrap();
    for start in [&head(&whole, 2), &whole[..400]] {
        home.put(name, start);
        home.export_to("S1", "tool").unwrap();
        assert_eq!(fs::read_to_string(home.source(name)).unwrap(), whole);
    }
    // Both machines have gone on.
    let other = head(&whole, 2) + "{}\n";
    home.put(name, &other);
    assert_eq!(home.export_to("S1", "tool").unwrap_err().code(), "conflict");
    assert_eq!(fs::read_to_string(home.source(name)).unwrap(), other);
}

#[test]
fn a_project_that_moved_on_one_machine_keeps_its_session() {
    let home = with_side_case();
    export_for(&home, "tool", "/new").unwrap();
    home.archive();
    home.grow("projects/-new/S1.jsonl", "{\"type\":\"note\"}\n");
    home.archive();
    export_for(&home, "tool", "/app").unwrap();
    home.grow("projects/-app/S1.jsonl", "{\"type\":\"back\"}\n");
    home.archive();
    assert_eq!(home.sessions(), ["S1", "S1.agent-z9"]);
    let written = home.export_to("S1", "out").unwrap();
    assert!(
        fs::read_to_string(&written[0])
            .unwrap()
            .ends_with("{\"type\":\"note\"}\n{\"type\":\"back\"}\n")
    );
}
