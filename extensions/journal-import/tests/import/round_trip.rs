//! What an import stores, and what an export gives back.

use std::fs;

use journal_import::{Error, Format, Importer};
use serde_json::{Value, json};

use crate::fixture::{
    CLAUDE, CODEX, EVENTS, Fixture, PI, SAMPLES, Warnings, head, imported, modes, values,
};

#[test]
fn an_import_checkpoints_and_exports_equal_to_its_source() {
    for (sample, format) in SAMPLES.into_iter().zip([Format::Claude, Format::Codex, Format::Pi]) {
        for (importer, is_chained) in modes() {
            let fixture = Fixture::new();
            let import = || importer.import(&fixture.store, "s", fixture.file(sample), &mut ());
            let outcome = import().unwrap();
            assert_eq!(outcome.format, Some(format));
            assert_eq!(outcome.new_lines, sample.lines().count() as u64);
            assert!(!outcome.open_turn);
            assert_eq!(outcome.turns, fixture.summary()["turns"]);
            assert_eq!(outcome.tool_calls, fixture.summary()["tool_calls"]);
            assert_eq!(outcome.appended, fixture.stored().lines().count() as u64);
            assert_eq!(fixture.reader().meta().unwrap().chained(), is_chained);

            fixture.checkpoint().unwrap();
            assert_eq!(fixture.exported_values(), values(sample));
            assert_eq!(import().unwrap().appended, 0);
        }
    }
}

#[test]
fn the_title_directory_and_branch_come_from_the_transcript() {
    let prompt = "Make the forecast client retry on 503.";
    for (sample, importer, expected) in [
        (
            CLAUDE,
            Importer::new(),
            json!(["Cart total off by a cent", "/home/dev/shop", "fix-rounding"]),
        ),
        (CODEX, Importer::new(), json!([prompt, "/home/dev/weather", "retries"])),
        (PI, Importer::new(), json!(["Untitled notes", "/home/dev/notes", null])),
        (PI, Importer::new().title("Mine"), json!(["Mine", "/home/dev/notes", null])),
    ] {
        let fixture = Fixture::new();
        fixture.import_with(&importer, sample, &mut ()).unwrap();
        let meta = fixture.meta();
        assert_eq!(json!([meta["title"], meta["cwd"], meta["git_branch"]]), expected);
    }
}

#[test]
fn a_title_at_the_end_of_a_long_file_is_found() {
    let padding = format!("{}\n", json!({"type": "progress", "data": "x".repeat(2 << 20)}));
    let title = json!({"type": "custom-title", "customTitle": "Late"});
    let fixture = Fixture::new();
    let file = fixture.file(&format!("{CLAUDE}{padding}{title}\n"));
    Importer::new().import(&fixture.store, "s", file, &mut ()).unwrap();
    assert_eq!(fixture.meta()["title"], "Late");
}

#[test]
fn records_have_the_times_of_their_source() {
    let source = values(CLAUDE);
    let mut last = Value::Null;
    for record in values(&imported(CLAUDE).stored()) {
        let line = &source[record["provenance"]["line"].as_u64().unwrap() as usize - 1];
        if let Some(time) = line["timestamp"].as_str() {
            last = time.parse::<jiff::Timestamp>().unwrap().as_microsecond().into();
        }
        assert_eq!(record["ts"], last, "{record}");
    }
    assert!(last.is_i64());
}

#[test]
fn exporting_what_was_not_imported_says_so() {
    let fixture = Fixture::new();
    fixture.open().append_many(EVENTS.lines()).unwrap();
    assert!(matches!(fixture.export("s", &mut ()), Err(Error::NotImported(_))));
    assert_eq!(fixture.export("other", &mut ()).unwrap_err().code(), "session_not_found");
}

#[test]
fn a_damaged_session_fails_its_export_and_takes_no_import() {
    let fixture = imported(head(CLAUDE, 23));
    let text = fs::read_to_string(fixture.segment()).unwrap();
    fs::write(fixture.segment(), text.replace("slow ones", "fast ones")).unwrap();
    assert_eq!(fixture.export("s", &mut ()).unwrap_err().code(), "damaged");
    assert_eq!(fixture.import(CLAUDE).unwrap_err().code(), "damaged");
}

#[test]
fn the_export_of_a_salvaged_session_names_the_gap() {
    let fixture = imported(CLAUDE);
    let text = fs::read_to_string(fixture.segment()).unwrap();
    let kept = text.split_inclusive('\n').filter(|line| !line.contains("turn_duration"));
    fs::write(fixture.segment(), kept.collect::<String>()).unwrap();
    journal_checkpoint::salvage(&fixture.store, "s", "saved").unwrap();
    let mut warnings = Warnings::default();
    assert_eq!(fixture.export("saved", &mut warnings).unwrap().len(), CLAUDE.lines().count() - 1);
    assert_eq!(warnings.0, "the session lacks 1 line before line 16\n");
}
