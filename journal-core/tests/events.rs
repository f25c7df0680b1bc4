//! What an append accepts, and what a record says.

#![allow(clippy::unwrap_used)]

use journal_core::serde_json::json;
use journal_core::{
    AgentEvent, Body, Event, Head, IntoEvent, JsonBuf, Offset, Record, SessionId, Stamp, tip,
};

fn stored(event: impl IntoEvent, offset: u64) -> Record {
    let version = JsonBuf::from("1.2.0");
    let stamp = Stamp {
        offset: offset.into(),
        schema_version: version.as_json(),
        batch_size: None,
        prev_hash: None,
    };
    let mut line = Vec::new();
    event.into_event().unwrap().write_record(&stamp, &mut line);
    Record::parse(str::from_utf8(&line).unwrap()).unwrap()
}

fn nested(depth: usize) -> String {
    format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
}

#[test]
fn an_accepted_object_keeps_every_value() {
    let long = "9".repeat(1000);
    let rows = [
        ("{}", r#"{"id":7,"schema_version":"1.2.0"}"#),
        (" { \"z\" : 1 ,\t\"a\" : [ ] }\r", r#"{"a":[],"id":7,"schema_version":"1.2.0","z":1}"#),
        (r#"{"schema_version":"0.9"}"#, r#"{"id":7,"schema_version":"0.9"}"#),
        (
            r#"{"a":{"id":1,"hash":2,"kind":"checkpoint"}}"#,
            r#"{"a":{"hash":2,"id":1,"kind":"checkpoint"},"id":7,"schema_version":"1.2.0"}"#,
        ),
        (
            r#"{"a":0.12345678901234567890123,"b":-0,"c":-0.0}"#,
            r#"{"a":0.12345678901234567890123,"b":0,"c":-0.0,"id":7,"schema_version":"1.2.0"}"#,
        ),
        (
            r#"{"a":"\ud83d\ude00\u00e9\/\u001b\u000a"}"#,
            r#"{"a":"😀é/\u001B\n","id":7,"schema_version":"1.2.0"}"#,
        ),
        (
            r#"{"a ":1,"a\n":2,"a":3,"a\"":4}"#,
            r#"{"a":3,"a\n":2,"a ":1,"a\"":4,"id":7,"schema_version":"1.2.0"}"#,
        ),
        (
            r#"{"id":3,"schema_version":"1.0.0","hash":"x","prev_hash":"y","batch_size":2,"k":1}"#,
            r#"{"id":7,"k":1,"schema_version":"1.0.0"}"#,
        ),
        (
            &format!("{{\"a\":-{long}}}"),
            &format!(r#"{{"a":-{long},"id":7,"schema_version":"1.2.0"}}"#),
        ),
    ];
    for (input, line) in rows {
        assert_eq!(stored(input, 7).line(), line);
    }
    assert_eq!(stored(nested(127), 1).offset(), 1);
}

#[test]
fn a_refusal_names_its_cause_and_quotes_no_value() {
    let rows: [(&[u8], &str, &str); 23] = [
        (br#"{"a":-Infinity}"#, "invalid_event", "NaN or Infinity"),
        (br#"{"a":[1, ]}"#, "invalid_event", "a trailing comma"),
        (b"{'a': 'SECRET'}", "invalid_event", "single quotes"),
        (b"// SECRET", "invalid_event", "a comment"),
        (br#"{"id":"SECRET"}"#, "invalid_event", "`id`"),
        (br#"{"id":1}"#, "invalid_event", "`id`"),
        (br#"{"\u0069d":1.5,"schema_version":"1"}"#, "invalid_event", "`id`"),
        (br#"{"hash":"SECRET"}"#, "invalid_event", "`hash`"),
        (br#"{"prev_hash":null}"#, "invalid_event", "`prev_hash`"),
        (br#"{"batch_size":32}"#, "invalid_event", "under `payload`"),
        (br#"{"kind":"checkpoint"}"#, "invalid_event", "can't be appended"),
        (br#"{"id":1,"schema_version":"1","kind":"check\u0070oint"}"#, "invalid_event", "appended"),
        (br#"["SECRET"]"#, "invalid_event", "not a JSON object"),
        (br#"{"a":SECRET}"#, "invalid_event", "byte 6"),
        (br#"{"a":"SECRET"} x"#, "invalid_event", "byte 16"),
        (br#"{"a":"SECRET"#, "invalid_event", "ends inside"),
        (b"{\"a\":\"SECRET\xff\"}", "invalid_event", "not UTF-8 (at byte 13)"),
        (b"{\"a\":\"SECRET\t\"}", "invalid_event", "control character"),
        (
            br#"{"p":{"SECRET":1,"b":2,"SECRET":3}}"#,
            "invalid_event",
            "twice in one object (at byte 24)",
        ),
        (br#"{"a":1,"\u0061":2}"#, "invalid_event", "twice"),
        (br#"{"p":{"xs":[0,1e999]}}"#, "invalid_event", "`p.xs[1]`"),
        (br#"{"tiny":1e-999}"#, "invalid_event", "`tiny`"),
        (br#"{"a":01}"#, "invalid_event", "byte 7"),
    ];
    let (deep, deeper) = (nested(128), nested(100_000));
    let long = format!("{{\"n\":{}}}", "9".repeat(1001));
    let large = format!("{{\"a\":\"{}\"}}", "x".repeat(64 << 20));
    let limits = [
        (&deep, "too_deep", "127"),
        (&deeper, "too_deep", "127"),
        (&long, "too_large", "`n`"),
        (&large, "too_large", "64 MiB"),
    ];
    for (input, code, mention) in rows
        .into_iter()
        .chain(limits.map(|(input, code, mention)| (input.as_bytes(), code, mention)))
    {
        let error = Event::from_bytes(input).unwrap_err();
        let message = error.to_string();
        assert!(
            error.code() == code && message.contains(mention) && !message.contains("SECRET"),
            "{message}"
        );
    }
}

#[test]
fn a_lone_surrogate_becomes_the_replacement_character_and_is_reported() {
    for (escapes, text) in [
        (r"cut \ud83d", "cut \u{fffd}"),
        (r"\ude00\ud83d!", "\u{fffd}\u{fffd}!"),
        (r"\ud83d\ud83d\ude00", "\u{fffd}😀"),
    ] {
        let event = Event::from_json(&format!("{{\"text\":\"{escapes}\"}}")).unwrap();
        assert!(event.replaced_surrogates());
        assert_eq!(event.json().get("text").unwrap().as_str().unwrap(), text);
    }
    assert!(!Event::from_json(r#"{"text":"\\ud83d"}"#).unwrap().replaced_surrogates());
}

#[test]
fn only_loop_events_of_the_branch_are_conversational() {
    let rows = [
        (r#""family":"loop","type":"turn_started""#, true),
        (r#""family":"loop","type":"approval_requested","kind":"event","branch_id":"main""#, true),
        (r#""family":"l\u006fop","type":"error","branch_id":null"#, true),
        (r#""family":"loop","type":"error","family":"meta""#, true),
        (r#""family":"loop","type":"idle""#, false),
        (r#""family":"meta","type":"turn_started""#, false),
        (r#""type":"turn_started""#, false),
        (r#""family":"loop","type":"turn_started","branch_id":"alt""#, false),
        (r#""family":"loop","type":"turn_started","kind":"checkpoint""#, false),
    ];
    let records: Vec<_> = (1..)
        .zip(rows)
        .map(|(id, (keys, _))| Record::parse(&format!("{{\"id\":{id},{keys}}}")).unwrap())
        .collect();
    for (record, (_, conversational)) in records.iter().zip(rows) {
        assert_eq!(record.is_conversational("main"), conversational, "{record:?}");
    }
    assert_eq!(
        [tip(&records, "main"), tip(&records, "alt"), tip(&records, "x")],
        [Some(4.into()), Some(8.into()), None]
    );
}

#[test]
fn typed_events_read_back_as_what_they_are() {
    let call =
        stored(AgentEvent::tool_use("t", "c", "ls", json!({"b": 1, "a": 2})).at(5).session("s"), 1);
    assert_eq!(
        call.line(),
        r#"{"family":"loop","id":1,"payload":{"arguments":{"a":2,"b":1},"call_id":"c","item_type":"tool_use","name":"ls"},"schema_version":"1.2.0","session_id":"s","ts":5,"turn_id":"t","type":"item_completed","v":0}"#
    );
    let rows = [
        (
            AgentEvent::turn_started("t", "a \"b\"\n"),
            r#"TurnStarted { prompt: Some("a \"b\"\n") }"#,
        ),
        (
            AgentEvent::item_started("t", "i", "message"),
            r#"ItemStarted { item_id: Some("i"), item_type: Some("message") }"#,
        ),
        (AgentEvent::message("t", "m"), r#"Message { content: Some("m") }"#),
        (AgentEvent::reasoning("t", "r"), r#"Reasoning { content: Some("r") }"#),
        (
            AgentEvent::turn_completed("t", json!({"n": 1})),
            r#"TurnCompleted { usage: Some({"n":1}) }"#,
        ),
        (AgentEvent::turn_canceled("t", "why"), r#"TurnCanceled { reason: Some("why") }"#),
        (AgentEvent::error("t", "why"), r#"Error { reason: Some("why") }"#),
        (
            AgentEvent::approval_requested("t", "c", "rm"),
            r#"ApprovalRequested { call_id: Some("c") }"#,
        ),
        (AgentEvent::reserve("r"), r#"Reserve { cost_ref: Some("r") }"#),
        (AgentEvent::settle("r"), r#"Settle { cost_ref: Some("r") }"#),
        (AgentEvent::release("r"), r#"Release { cost_ref: Some("r") }"#),
        (AgentEvent::meta("turn_started"), "Other"),
    ];
    for (event, body) in rows {
        assert_eq!(format!("{:?}", stored(event, 1).body()), body);
    }
    assert_eq!(stored(r#"{"ts":1.790000000000001e15}"#, 1).ts(), Some(1_790_000_000_000_001));
    let decided = stored(AgentEvent::approval_decided(Offset::new(3), "allow"), 4);
    assert!(
        matches!(decided.body(), Body::ApprovalDecided { request_ref: Some(at), .. } if at == 3)
    );
    assert_eq!(
        AgentEvent::meta("x").key("id", 1).into_event().unwrap_err().code(),
        "invalid_event"
    );
}

#[test]
fn a_line_that_is_no_record_is_refused() {
    let rows = [
        "",
        "{}",
        r#"{"id":0}"#,
        r#"{"id":-1}"#,
        r#"{"id":1.0}"#,
        r#"{"id":"1"}"#,
        r#"{"id":18446744073709551615}"#,
    ];
    for line in rows.into_iter().chain([
        r#"{"id":1,"a":"\ud800"}"#,
        r#"{"id":1,"a":1e999}"#,
        r#"{"id":1}{"id":2}"#,
    ]) {
        assert!(Record::parse(line).is_err(), "{line}");
    }
}

#[test]
fn a_session_id_is_one_safe_directory_name() {
    for good in ["run-42", "a.b_c", "...", ".hidden", &"x".repeat(255)] {
        assert_eq!(SessionId::new(good).unwrap().as_str(), good);
    }
    for bad in
        ["", ".", "..", "../x", "a/b", "/a", "a b", "é", "a\n", "a\0", "a~1", &"x".repeat(256)]
    {
        assert!(SessionId::new(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn a_time_is_read_in_whichever_unit_it_was_stored() {
    let ts = |ts: &str| stored(format!(r#"{{"ts":{ts}}}"#).as_str(), 1).ts();
    for spelling in [
        "1790000000.25",
        "1790000000250",
        "1790000000250000",
        "1790000000250000000",
        r#""1790000000.25""#,
        r#""2026-09-21T14:13:20.250Z""#,
        r#""2026-09-21T16:13:20.25+02:00""#,
        r#""2026-09-21 14:13:20.250000""#,
    ] {
        assert_eq!(ts(spelling), Some(1_790_000_000_250_000), "{spelling}");
    }
    assert_eq!(ts("1790000000"), Some(1_790_000_000_000_000));
    assert_eq!(ts("7"), Some(7));
    for no_time in [r#""soon""#, r#""inf""#, "true", "{}"] {
        assert_eq!(ts(no_time), None, "{no_time}");
    }
}

#[test]
fn a_head_reads_back_as_it_prints() {
    let text = format!("12:{}", "ab".repeat(32));
    assert_eq!(format!(" {}\n", text.to_uppercase()).parse::<Head>().unwrap().to_string(), text);
    for bad in ["12", "12:ab", &text[2..], &format!("-{text}")] {
        assert!(bad.parse::<Head>().is_err(), "{bad}");
    }
}

#[test]
fn content_reads_as_its_text_and_never_its_data() {
    let image = r#"{"type":"image","source":{"type":"base64","data":"iVBOR"}}"#;
    let cases = [
        (r#""two\nlines""#.to_owned(), "two\nlines"),
        (format!(r#"[{{"type":"text","text":"Look"}},{image}]"#), "Look\n[image]"),
        (format!(r#"["Look",{image},7]"#), "Look\n[image]\n7"),
        (image.to_owned(), "[image]"),
        (r#"{"type":"input_text","text":"Hi"}"#.to_owned(), "Hi"),
        (r#"{"role":"user","content":"Hi"}"#.to_owned(), "Hi"),
        (format!(r#"{{"type":"message","role":"user","content":[{image}]}}"#), "[image]"),
        (format!(r#"[{{"role":"user","content":[{image}]}}]"#), "[image]"),
        (
            r#"{"role":"user","parts":[{"text":"Hi"},{"inlineData":{"data":"iVBOR"}}]}"#.to_owned(),
            "Hi\n[file]",
        ),
        (r#"{"size":3,"type":"directory"}"#.to_owned(), r#"{"size":3,"type":"directory"}"#),
        (r#"{"line":3,"text":"x"}"#.to_owned(), r#"{"line":3,"text":"x"}"#),
        (r#"["a",1]"#.to_owned(), r#"["a",1]"#),
    ];
    for (json, text) in cases {
        let value = journal_core::JsonBuf::parse(&json).unwrap();
        assert_eq!(value.as_json().to_plain_text(), text, "{json}");
    }
}
