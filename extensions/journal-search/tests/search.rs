//! What a search finds, in which order, and how it ends.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::fs;
use std::num::NonZero;
use std::ops::ControlFlow::{self, Break, Continue};

use journal_core::{AgentEvent, Event, IntoEvent, SessionId};
use journal_fs::{Chain, Options, Store};
use journal_search::{Error, Hit, Matcher, Period, Progress, Searcher, Sink, Summary};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A scratch store with the session `s`.
struct Fixture {
    store: Store,
    dir: TempDir,
}

/// Keeps all that it is given, and stops the search when it has as much as it wants.
#[derive(Default)]
struct Collector {
    hits: Vec<Hit>,
    unreadable: Vec<(String, &'static str)>,
    progress: Vec<Progress>,
    stop_at_hits: Option<usize>,
    stop_at_bytes: Option<u64>,
}

impl Sink for Collector {
    fn hit(&mut self, _: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.hits.push(hit);
        if self.stop_at_hits == Some(self.hits.len()) { Break(()) } else { Continue(()) }
    }

    fn unreadable(&mut self, session: &SessionId, error: Error) {
        self.unreadable.push((session.to_string(), error.code()));
    }

    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.progress.push(progress);
        let is_enough = self.stop_at_bytes.is_some_and(|bytes| progress.bytes >= bytes);
        if is_enough { Break(()) } else { Continue(()) }
    }
}

impl Fixture {
    fn new(events: impl IntoIterator<Item = impl IntoEvent>) -> Self {
        Self::with(Options::default(), events)
    }

    fn with(options: Options, events: impl IntoIterator<Item = impl IntoEvent>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = journal_chain::store(&dir);
        let events: Vec<Event> = events.into_iter().map(|it| it.into_event().unwrap()).collect();
        store.open("s", options).unwrap().append_each(events).unwrap();
        Self { store, dir }
    }

    fn search(&self, matcher: &Matcher, sink: &mut Collector) -> Summary {
        let searcher = Searcher::new().threads(NonZero::new(3).unwrap());
        searcher.search(matcher, &[self.store.reader("s").unwrap()], sink).unwrap()
    }

    fn hits(&self, matcher: &Matcher) -> Vec<Hit> {
        let mut sink = Collector::default();
        let summary = self.search(matcher, &mut sink);
        assert_eq!((summary.hits, summary.stopped), (sink.hits.len() as u64, false));
        assert_eq!(sink.unreadable, []);
        sink.hits
    }

    /// Each hit as `offset:label: text`.
    fn find(&self, pattern: &str) -> Vec<String> {
        let hits = self.hits(&Matcher::new(pattern).unwrap());
        hits.iter().map(|hit| format!("{}:{}: {}", hit.offset, hit.label, hit.text())).collect()
    }

    fn offsets(&self, matcher: &Matcher) -> Vec<u64> {
        self.hits(matcher).iter().map(|hit| hit.offset.get()).collect()
    }
}

fn result(text: &str) -> Value {
    let payload = json!({"item_type": "tool_result", "result": text});
    json!({"family": "loop", "type": "item_completed", "turn_id": "t", "payload": payload})
}

fn source_line(line: Value) -> Value {
    json!({"family": "meta", "type": "source_line", "payload": {"json": line}})
}

/// A session of 8 MB, which is several parts, with a `needle` in each of its 2,000 records.
fn haystack() -> Fixture {
    let event = result(&format!("{}\nneedle", "hay ".repeat(1000)));
    Fixture::with(Options::default().segment_cap(1 << 20), vec![event; 2000])
}

#[test]
fn a_pattern_matches_decoded_text() {
    let regex = Matcher::builder();
    let (literal, any_case) = (regex.literal(true), regex.ignore_case(true));
    for chain in [Chain::Required, Chain::Plain] {
        let events = [
            result("say \"hi\"\nC:\\temp/a\tb"),
            result("Ünïcode 設定 😀"),
            json!({"status": 404, "a.b": ["(x)"]}),
        ];
        let fixture = Fixture::with(Options::default().chain(chain), events);
        let rows: [(_, &str, &[u64]); 12] = [
            (regex, "say \"hi\"", &[1]),
            (regex, "\"\\nC:", &[1]),
            (literal, "C:\\temp/a\tb", &[1]),
            (regex, "^C.*b$", &[1]),
            (any_case, "üNÏ", &[2]),
            (regex, "\\p{Han}+ 😀", &[2]),
            (regex, "\\b[4a]", &[1, 3, 3]),
            (literal, "(x)", &[3]),
            (literal, "\\n", &[]),
            (regex, "üNÏ", &[]),
            (regex, "tool_result|loop|1\\.2\\.0", &[]),
            (regex, "[0-9a-f]{64}", &[]),
        ];
        for (settings, pattern, offsets) in rows {
            assert_eq!(fixture.offsets(&settings.build(pattern).unwrap()), offsets, "{pattern}");
        }
    }
}

#[test]
fn a_bad_pattern_is_refused_without_being_quoted() {
    let error = Matcher::new("hunter2(").unwrap_err();
    assert_eq!(error.code(), "invalid_pattern");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}

#[test]
fn text_that_another_writer_escaped_is_found() {
    let fixture = Fixture::with(Options::default().chain(Chain::Plain), [result("needle a/b")]);
    fs::write(
        fixture.dir.path().join("s/journal/000001.jsonl"),
        "{\"id\":1,\"text\":\"n\\u0065edle\"}\n{\"id\":2,\"text\":\"a\\/b\"}\n",
    )
    .unwrap();
    assert_eq!(fixture.find("needle|a/b"), ["1:record: needle", "2:record: a/b"]);
}

#[test]
fn terminal_codes_hide_no_text() {
    let fixture = Fixture::new(include_str!("cases/ansi-split.jsonl").lines());
    assert_eq!(fixture.find("error: linker"), ["3:tool_result: error: linker failed"]);
    let key = "3:tool_result: TOKEN=fakekey_0123456789abcdef0123";
    assert_eq!(fixture.find(r"fakekey_\w{20}"), [key]);
    // A line is one hit, though it matches both with and without its codes.
    assert_eq!(fixture.find("error").len(), 1);
    assert_eq!(fixture.find("0;title").len(), 1, "what is inside a code is still found");

    let in_json = |text: &str| json!({"out": text}).to_string();
    for code in [
        "\x1b[38;2;1;2;3m",
        "\x1b[?25l\x1b[2K",
        "\x1b(B\x1b[m\x0f",
        "\x1b7",
        "\x1b]8;;file:///a\x1b\\\x1b[4m",
        "\x1b]0;título\x07",
        "\x1bP1$r\x1b\\",
        "\u{9b}0m",
    ] {
        let text = format!("C:\\{code}nee{code}dle");
        let fixture =
            Fixture::new([&text, &in_json(&text), &in_json(&in_json(&text))].map(|it| result(it)));
        assert_eq!(fixture.offsets(&Matcher::new(r"C:\\+needle").unwrap()), [1, 2, 3], "{code:?}");
    }
}

#[test]
fn an_accent_is_found_in_either_spelling() {
    let fixture = Fixture::new(include_str!("cases/nfd-search.jsonl").lines());
    assert_eq!(fixture.find("r\u{e9}sum\u{e9}"), ["3:tool_result: docs/re\u{301}sume\u{301}.pdf"]);

    let spellings = ["r\u{e9}sum\u{e9}", "re\u{301}sume\u{301}", "r\u{e9}sume\u{301}"];
    let texts = spellings.into_iter().chain(["re\x1b[m\u{301}sum\u{e9}", "resume"]);
    let fixture = Fixture::new(texts.map(result));
    for pattern in spellings.into_iter().chain(["^r[e\u{301}]sum.$", "RE\u{301}SUM\u{c9}"]) {
        let matcher = Matcher::builder().ignore_case(true).build(pattern).unwrap();
        assert_eq!(fixture.offsets(&matcher)[..4], [1, 2, 3, 4], "{pattern}");
    }
    assert_eq!(fixture.find("resume"), ["5:tool_result: resume"]);
}

#[test]
fn a_picture_is_not_text_and_text_cannot_pass_for_one() {
    let any_case = |pattern| Matcher::builder().ignore_case(true).build(pattern).unwrap();
    let lines = include_str!("cases/claude-picture.jsonl").lines();
    let fixture = Fixture::new(lines.map(|line| source_line(serde_json::from_str(line).unwrap())));
    assert_eq!(fixture.offsets(&any_case("jwt|grey")), [1]);

    let (png, unsigned) = ("iVBORw0KGgoAAAANSUhEUgAAq7JWTh3eX6SIfMzQ", "q7JWTh3e".repeat(600));
    let fixture = Fixture::new([
        result(&format!("![a](data:image/png;base64,{png})")),
        result(&format!("data:image/bmp;base64,{unsigned}")),
        result(&json!({"data": png}).to_string()),
        json!({"mimeType": "image/bmp", "data": unsigned}),
        result(&format!("data:image/png;base64,{png} and a jwt")),
        result("data:image/png;base64,eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9jwt0"),
        result(&format!("{png}_token")),
        json!({"mimeType": "image/png", "data": "jwt0"}),
        json!({"mimeType": "text/plain", "data": unsigned}),
    ]);
    assert_eq!(fixture.offsets(&any_case("jwt")), [5, 6, 7, 8, 9]);
}

#[test]
fn hits_keep_their_order_over_a_session_that_is_split_between_threads() {
    assert_eq!(haystack().offsets(&Matcher::new("needle").unwrap()), Vec::from_iter(1..=2000));
}

#[test]
fn every_match_in_one_record_is_a_hit_with_its_path() {
    let lines = format!("{}{}needle{}", "needle\n".repeat(999), "a".repeat(33), "b".repeat(49));
    let fixture = Fixture::new([json!({"lines": lines, "list": [{"in": vec!["needle"; 1000]}]})]);
    let hits = fixture.hits(&Matcher::new("needle").unwrap());
    assert_eq!(
        (hits.len(), &*hits[0].field, &*hits[1999].field),
        (2000, "lines", "list[0].in[999]")
    );
    assert_eq!(hits[999].text(), format!("…{}needle{}…", "a".repeat(32), "b".repeat(48)));
}

#[test]
fn imported_text_is_reported_once_and_what_only_the_source_has_is_still_found() {
    let again = "{\"cmd\":\"one needle\"}";
    let fixture = Fixture::new([
        source_line(json!({"output": "one needle", "again": again, "extra": "a pin"})),
        result("one needle"),
        source_line(json!({"echo": "1→one needle", "extra": "a pin", "new": "no needle"})),
        result("one needle"),
    ]);
    assert_eq!(
        fixture.find("needle|pin"),
        [
            "1:source_line: a pin",
            "2:tool_result: one needle",
            "3:source_line: no needle",
            "4:tool_result: one needle"
        ]
    );
}

#[test]
fn what_only_a_title_or_a_source_lines_key_or_number_has_is_found() {
    let options = Options::default().title("a_title");
    let fixture = Fixture::with(options, [source_line(json!({"a_key": 4111}))]);
    assert_eq!(
        ["a_key", "4111", "a_title", "a_"].map(|pattern| fixture.find(pattern).concat()),
        ["1:source_line: a_key", "1:source_line: 4111", "0:title: a_title", "1:source_line: a_key"]
    );
}

#[test]
fn a_session_that_cannot_be_read_is_named_and_the_next_is_searched() {
    let fixture = Fixture::new([result("needle")]);
    let other = fixture.store.open("other", Options::default()).unwrap();
    other.append(AgentEvent::message("t", "needle")).unwrap();
    fs::write(fixture.dir.path().join("s/journal/000001.jsonl"), "garbage\n").unwrap();

    let sessions = ["s", "absent", "other"].map(|id| fixture.store.reader(id).unwrap());
    let mut sink = Collector::default();
    Searcher::new().search(&Matcher::new("needle").unwrap(), &sessions, &mut sink).unwrap();
    assert_eq!(sink.unreadable, [("s".into(), "damaged"), ("absent".into(), "session_not_found")]);
    assert_eq!(Vec::from_iter(sink.hits.iter().map(|hit| &hit.label)), ["message"]);
}

#[test]
fn the_sink_sees_progress_and_can_stop_the_search_with_or_without_hits() {
    let (fixture, absent) = (haystack(), Matcher::new("absent").unwrap());
    let mut sink = Collector::default();
    assert!(!fixture.search(&absent, &mut sink).stopped);
    let (last, size) = (sink.progress.last().unwrap(), fixture.store.reader("s").unwrap().size());
    assert_eq!([last.bytes, last.total.unwrap()], [size.unwrap(); 2]);
    assert!(sink.progress.len() > 3 && sink.progress.is_sorted_by_key(|it| it.bytes));

    let mut sink = Collector { stop_at_bytes: Some(1), ..Collector::default() };
    assert!(fixture.search(&absent, &mut sink).stopped);
    assert!(sink.progress.iter().all(|it| it.bytes < it.total.unwrap() / 2));

    let mut sink = Collector { stop_at_hits: Some(3), ..Collector::default() };
    let summary = fixture.search(&Matcher::new("needle").unwrap(), &mut sink);
    assert_eq!((summary.hits, summary.stopped, sink.hits.len()), (3, true, 3));
}

#[test]
fn it_looks_inside_verbatim_values() {
    let text = r#" {"path": "caf\u00e9/a\/b", "say": ["one\n\"two\""], "n": 1.50} "#;
    let fixture = Fixture::new([
        json!({"family": "loop", "type": "x", "payload": {"arguments": {"$json": text}}}),
        json!({"family": "loop", "type": "y", "payload": {"$json": text}}),
        json!({"broken": {"$json": "not json"}}),
    ]);
    assert_eq!(fixture.find("café/a/b"), ["1:x: café/a/b", "2:y: café/a/b"]);
    assert_eq!(fixture.find(r"^1\.50$"), ["1:x: 1.50", "2:y: 1.50"]);
    assert_eq!(fixture.find("json"), ["3:record: not json"]);
    let hits = fixture.hits(&Matcher::new("^\"two\"$").unwrap());
    let fields: Vec<_> = hits.iter().map(|hit| &hit.field).collect();
    assert_eq!(fields, ["payload.arguments.say[0]", "payload.say[0]"]);
}

#[test]
fn a_verbatim_value_of_any_type_is_searched_as_its_decoded_texts() {
    let texts = [r#"["a\ncaf\u00e9"]"#, r#""caf\u00e9""#, r#"{"cut":"\ud83d","k":"caf\u00e9"}"#];
    let fixture = Fixture::new(texts.map(|text| json!({"value": {"$json": text}})));
    assert_eq!(fixture.find("^café$"), ["1:record: café", "2:record: café", "3:record: café"]);
}

#[test]
fn it_reads_each_blob_that_is_text_once() {
    let fixture = Fixture::new([result("needle before")]);
    let journal = fixture.store.open("s", Options::default()).unwrap();
    let put = |content: &[u8]| journal.put_blob(content, None).unwrap();
    let log = put(b"one\nneedle in a log\n");
    journal.append(AgentEvent::tool_result("t", "c", "build", &log)).unwrap();
    put(b"one\nneedle in a log\n");
    put(b"\0\nneedle after a NUL");
    put(b"needle\xff");
    journal.erase_blob(&put(b"needle erased").hash).unwrap();
    journal.append(result("needle after")).unwrap();
    assert_eq!(
        fixture.find("needle"),
        [
            "1:tool_result: needle before",
            "2:blob: needle in a log",
            "5:blob: needle after a NUL",
            "9:tool_result: needle after"
        ]
    );

    fs::write(journal.dir().join(format!("blobs/{}", log.hash)), "needle forged").unwrap();
    let mut sink = Collector::default();
    assert_eq!(fixture.search(&Matcher::new("needle").unwrap(), &mut sink).hits, 3);
    assert_eq!(sink.unreadable, [("s".to_owned(), "blob_corrupt")]);
}

#[test]
fn a_long_blob_gives_each_line_s_hit_once_wherever_its_windows_meet() {
    let fixture = Fixture::new([result("")]);
    let journal = fixture.store.open("s", Options::default()).unwrap();
    let put = |content: String| journal.put_blob(content.as_bytes(), None).unwrap();
    let lines = 2500;
    put((0..lines).map(|it| format!("{} needle {it}\n", "€".repeat(300 + it % 7))).collect());
    // One line each: with a match across a read's end, with one in every window, and not text.
    put("x".repeat((1 << 20) - 3) + "needle across");
    put(("x".repeat(1000) + "needle often ").repeat(2200));
    journal.put_blob(&[&b"needle\n".repeat(200_000)[..], b"\xff"].concat()[..], None).unwrap();

    let hits = fixture.hits(&Matcher::new(r"needle \w+").unwrap());
    let found: Vec<_> = hits.iter().map(|hit| &hit.matched["needle ".len()..]).collect();
    let expected = (0..lines).map(|it| it.to_string()).chain(["across".into(), "often".into()]);
    assert!(found == Vec::from_iter(expected));
    assert_eq!(fixture.offsets(&Matcher::new("^x|^needle").unwrap()), [3, 4]);
}

#[test]
fn a_savepoint_is_searched_as_a_checkpoint_is() {
    let fixture = Fixture::with(Options::default().chain(Chain::Plain), [result("")]);
    let (dir, file) = (fixture.dir.path().join("s"), format!("snapshots/{}.json", "a".repeat(64)));
    let record =
        json!({"id": 2, "kind": "savepoint", "through": 1, "snapshot_ref": file, "fold": "own@1"});
    let segment = dir.join("journal/000001.jsonl");
    fs::write(&segment, format!("{}{record}\n", fs::read_to_string(&segment).unwrap())).unwrap();
    fs::create_dir_all(dir.join("snapshots")).unwrap();
    fs::write(dir.join(file), r#"{"plan": "needle"}"#).unwrap();
    assert_eq!(fixture.find("needle|savepoint"), ["2:snapshot: needle"]);
}

#[test]
fn a_built_in_snapshot_is_searched_once_the_records_that_it_repeats_are_pruned() {
    let options = Options::default().chain(Chain::Plain).segment_cap(1);
    let fixture = Fixture::with(options, [result("needle, then pin")]);
    let (dir, file) = (fixture.dir.path().join("s"), format!("snapshots/{}.json", "a".repeat(64)));
    let journal = fixture.store.open("s", Options::default()).unwrap();
    let line = json!({"id": 2, "kind": "checkpoint", "snapshot_ref": file, "fold": "transcript@2"});
    journal.copy_lines([Ok::<_, journal_fs::Error>(line.to_string())]).unwrap();
    journal.append(result("a later needle")).unwrap();
    journal.close().unwrap();
    fs::create_dir_all(dir.join("snapshots")).unwrap();
    fs::write(dir.join(file), r#"{"turns": ["needle, then pin"]}"#).unwrap();
    assert_eq!(fixture.find("turns"), [""; 0]);

    fs::remove_file(dir.join("journal/000001.jsonl")).unwrap();
    assert_eq!(fixture.find("pin"), ["2:snapshot: needle, then pin"]);
    let both = ["3:tool_result: a later needle", "2:snapshot: needle, then pin"];
    assert_eq!(fixture.find("needle"), both);
}

#[test]
fn a_match_may_run_from_a_key_into_its_value_in_a_call_s_arguments() {
    let arguments = r#"{"cmd": "ls\nice"}"#;
    let line = json!({"payload": {"type": "function_call", "arguments": arguments}}).to_string();
    let payload = json!({"item_type": "tool_use", "arguments": {"$json": arguments}});
    let call = json!({"family": "loop", "type": "item_completed", "payload": payload});
    for (events, label) in
        [(vec![exact_line(&line)], "1:source_line"), (vec![exact_line(&line), call], "2:tool_use")]
    {
        let fixture = Fixture::new(events);
        for pattern in [r#""cmd": "ls"#, r"cmd\W+ls"] {
            assert_eq!(fixture.find(pattern), [format!("{label}: {arguments}")], "{pattern}");
        }
        assert_eq!(fixture.find("ls"), [format!("{label}: ls")]);
        assert_eq!(fixture.find("nice"), [""; 0]);
    }
}

/// The hits of `searcher` in the session `s`, each as `offset:label: above|line|below`.
fn found(fixture: &Fixture, searcher: Searcher, pattern: &str) -> Vec<String> {
    let (mut sink, sessions) = (Collector::default(), [fixture.store.reader("s").unwrap()]);
    searcher.search(&Matcher::new(pattern).unwrap(), &sessions, &mut sink).unwrap();
    assert_eq!(sink.unreadable, []);
    let shown = sink.hits.iter().map(|hit| {
        let lines = [&hit.lines_before[..], &[hit.text()], &hit.lines_after].concat();
        format!("{}:{}: {}", hit.offset, hit.label, lines.join("|"))
    });
    shown.collect()
}

/// A source line that holds `text` as it was.
fn exact_line(text: &str) -> Value {
    json!({"family": "meta", "type": "source_line", "payload": {"line": {"$json": text}}})
}

#[test]
fn context_gives_each_line_of_a_text_once() {
    let fixture =
        Fixture::new([result("a\r\n  hit 1\nb\nhit 2\nc\n\x1b[1md\x1b[m\ne\nf\n\nhit 3\nhit 4\n")]);
    assert_eq!(
        found(&fixture, Searcher::new().context(2, 2), "hit"),
        [
            "1:tool_result: a|  hit 1|b",
            "1:tool_result: hit 2|c|d",
            "1:tool_result: f||hit 3",
            "1:tool_result: hit 4"
        ]
    );
    assert_eq!(
        found(&fixture, Searcher::new().context(0, 1), "2\\nc"),
        ["1:tool_result: hit 2\nc|d"]
    );
    let lines = fixture.hits(&Matcher::new("1|2\\nc|4").unwrap()).into_iter().map(|hit| hit.lines);
    assert_eq!(Vec::from_iter(lines), [2..=2, 4..=5, 6..=6, 11..=11]);
}

#[test]
fn a_long_blob_has_the_right_lines_around_a_hit_wherever_its_windows_meet() {
    let fixture = Fixture::new([result("hay")]);
    let text: String = (1..=20_000).map(|number| format!("{number:>99}\n")).collect();
    fixture.store.open("s", Options::default()).unwrap().put_blob(text.as_bytes(), None).unwrap();
    let (mut sink, sessions) = (Collector::default(), [fixture.store.reader("s").unwrap()]);
    let matcher = Matcher::new("[05]$").unwrap();
    Searcher::new().context(2, 2).search(&matcher, &sessions, &mut sink).unwrap();
    sink.hits.retain(|hit| hit.label == "blob");
    let mut shown = Vec::new();
    for hit in &sink.hits {
        assert_eq!(hit.text().trim(), hit.lines.start().to_string());
        shown.extend([&hit.lines_before[..], &[hit.text()], &hit.lines_after].concat());
    }
    assert!(shown == Vec::from_iter(text.lines().skip(2)));
}

#[test]
fn a_filter_by_kind_never_brings_back_a_repeat() {
    let fixture = Fixture::new([
        exact_line(r#"{"z": "caf\u00e9 needle", "only": "needle here"}"#),
        result("café needle"),
        json!({"family": "loop", "type": "turn_started", "payload": {"prompt": "a needle"}}),
    ]);
    let [source, result, prompt] =
        ["1:source_line: needle here", "2:tool_result: café needle", "3:prompt: a needle"];
    let find = |searcher| found(&fixture, searcher, "needle");
    assert_eq!(find(Searcher::new()), [source, result, prompt]);
    assert_eq!(find(Searcher::new().kind("prompt").kind("tool_result")), [result, prompt]);
    assert_eq!(find(Searcher::new().without_kind("tool_result")), [source, prompt]);
    assert_eq!(find(Searcher::new().kind("source_line")), [source]);
    assert_eq!(find(Searcher::new().kind("prompt").first_hit_only(true)), [prompt]);
}

#[test]
fn a_period_goes_by_each_record_s_time_or_else_its_session_s() {
    let at = |time: i64| json!({"ts": time, "text": "needle"});
    let events = [at(10), json!({"text": "needle"}), at(20), at(30)];
    let fixture = Fixture::with(Options::default().title("needle"), events);
    let find = |since, until| {
        let hits = found(&fixture, Searcher::new().period(Period { since, until }), "needle");
        String::from_iter(hits.iter().map(|hit| &hit[..1]))
    };
    assert_eq!(find(None, Some(20)), "13");
    assert_eq!(find(Some(20), None), "234");
    assert_eq!(find(Some(31), None), "");
}

#[test]
fn the_first_hit_is_enough_and_the_rest_is_not_read() {
    let fixture = haystack();
    let before = fixture.store.bytes_read();
    assert_eq!(
        found(&fixture, Searcher::new().first_hit_only(true), "needle"),
        ["1:tool_result: needle"]
    );
    assert!(fixture.store.bytes_read() - before < 2 << 20);
}

#[test]
fn an_import_s_side_file_is_searched_and_its_references_and_counts_are_not() {
    let usage = json!({"model": "needle-1", "usage": {}});
    let fixture = Fixture::new([
        exact_line(r#"{"preview": "first needle", "model": "needle-1"}"#),
        result("first needle"),
        json!({"family": "meta", "type": "usage", "payload": usage, "provenance": {}}),
    ]);
    let journal = fixture.store.open("s", Options::default()).unwrap();
    let blob = journal.put_blob(&b"first needle\nlast needle"[..], None).unwrap();
    journal
        .append(AgentEvent::meta("side_file").with("name", "a.txt").with("content", &blob))
        .unwrap();
    journal.append(AgentEvent::meta("source_line").with("pictures", json!([blob]))).unwrap();
    assert_eq!(
        fixture.find("needle"),
        ["1:source_line: needle-1", "2:tool_result: first needle", "4:blob: last needle"]
    );
    assert_eq!(fixture.offsets(&Matcher::new(blob.hash.as_str()).unwrap()), [4]);
}
