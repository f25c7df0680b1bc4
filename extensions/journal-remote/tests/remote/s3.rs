//! S3: settings, and servers that refuse, mislead, stall or hold other people's keys.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::Duration;

use journal_remote::{ErrorKind::Invalid, Remote, Settings};
use serde_json::json;

use crate::fixture::{
    DAMAGED, IO, MODES, Machine, Name, STOPPED, Shorthand, StopIf, UNSUPPORTED, assert_identical,
    fails, notes,
};
use crate::mock_s3::{Answer, MockS3, connect, error};

const USAGE: Name = (Invalid, "usage");
const DENIED: Name = (Invalid, "access_denied");
const REFUSED: Name = (Invalid, "request_refused");
const WRONG_REGION: Name = (Invalid, "wrong_region");

fn machine() -> Machine {
    Machine::with(MODES[0], &notes(1))
}

/// A hook that answers the first `count` requests for a part with `answer`.
fn first_parts(server: &MockS3, count: usize, answer: impl Fn() -> Answer + Send + Sync + 'static) {
    let seen = AtomicUsize::new(0);
    server.answer(move |request| {
        let is_hit = request.key.contains("/records/") && seen.fetch_add(1, SeqCst) < count;
        if is_hit { answer() } else { Answer::Honestly }
    });
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let urls = [
        "s3://id:hunter2@bucket/prefix",
        "s3://hunter2@bucket",
        "s3://id:a/hunter2@bucket",
        "s3://id:/hunter2@bucket",
        "s3://id:12/hunter2@bucket",
        "s3://bucket/prefix?token=hunter2",
        "s3://bucket/prefix#hunter2",
        "s3://bucket//hunter2",
        "s3:///hunter2",
        "file://hunter2/path",
        "file:hunter2",
        "gopher://bucket/hunter2",
        "hunter2",
    ];
    let server = MockS3::start();
    for url in urls {
        let error = fails(Remote::connect(url, &server.settings()), USAGE);
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    assert!(server.take_log().is_empty());
}

#[test]
fn a_bad_setting_is_named_without_its_value() {
    let server = MockS3::start();
    let with_login = server.endpoint().replace("//", "//id:hunter2@");
    let settings = [
        ("AWS_ENDPOINT_URL", with_login.as_str()),
        ("AWS_ENDPOINT_URL", "hunter2"),
        ("AWS_ACCESS_KEY_ID", "hunter2\n"),
        ("AWS_SESSION_TOKEN", "hunter2\r"),
        ("AWS_UNSIGNED_PAYLOAD", "hunter2-flag"),
        ("AWS_REGION", "\"hunter2\""),
        ("AWS_CONNECT_TIMEOUT", "hunter2"),
        ("AWS_ALLOW_INVALID_CERTIFICATES", "hunter2"),
        ("AWS_PROXY_URL", "http://id:hunter2@["),
        ("AWS_MISSPELT", "hunter2"),
    ];
    for (name, value) in settings {
        let error =
            fails(Remote::connect("s3://bucket", &server.settings().set(name, value)), USAGE);
        let message = error.to_string();
        assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
    }
    assert!(server.take_log().is_empty());
    assert!(!format!("{:?}", server.remote()).contains("hunter2"));
}

#[test]
fn instance_credentials_are_fetched_only_if_asked_for_and_a_refusal_is_final() {
    let (server, cloud) = (MockS3::start(), MockS3::start());
    let settings = Settings::default()
        .set("AWS_ENDPOINT_URL", &server.endpoint())
        .set("AWS_METADATA_ENDPOINT", &cloud.endpoint())
        .set("AWS_DISABLE_SYSTEM_CERTIFICATES", "true");
    fails(Remote::connect("s3://bucket", &settings), (Invalid, "no_credentials"));
    assert!(cloud.take_log().is_empty());

    let remote = connect(&settings.instance_credentials(true));
    cloud.answer(|_| error(403, "hunter2"));
    fails(remote.push_from(&machine()), DENIED);
    cloud.answer(|request| {
        let keys = json!({
            "AccessKeyId": "id", "SecretAccessKey": "key", "Token": "token",
            "Expiration": "2999-01-01T00:00:00Z",
        });
        let body = if request.key.ends_with("/role") { keys.to_string() } else { "role".into() };
        Answer::With(200, "", body)
    });
    assert_eq!(remote.push_from(&machine()).unwrap().pushed, 1);
}

#[test]
fn a_lasting_refusal_is_named_and_never_tried_again() {
    const REGION: &str = "x-amz-bucket-region: eu-west-1\r\n";
    let code = |code: &str| format!("<Error><Code>{code}</Code><Message>hunter2</Message></Error>");
    let malformed =
        |region| format!("{}<Region>{region}</Region>", code("AuthorizationHeaderMalformed"));
    let table = [
        (301, REGION, code("PermanentRedirect"), WRONG_REGION, "in eu-west-1"),
        (301, "", String::new(), WRONG_REGION, "AWS_REGION"),
        (302, "location: /hunter2\r\n", String::new(), WRONG_REGION, "status 302"),
        (307, "location: /hunter2\r\n", code("TemporaryRedirect"), WRONG_REGION, "status 307"),
        (400, "", malformed("us-gov-east-1"), WRONG_REGION, "in us-gov-east-1"),
        (400, "", malformed("hunter2-key-1"), WRONG_REGION, "AWS_REGION"),
        (400, "", code("IllegalLocationConstraintException"), WRONG_REGION, "AWS_REGION"),
        (400, "", code("IncorrectEndpoint"), WRONG_REGION, "AWS_ENDPOINT_URL"),
        (403, REGION, code("SignatureDoesNotMatch"), DENIED, "AWS_SECRET_ACCESS_KEY"),
        (403, "", code("hunter2-key"), DENIED, "status 403"),
        (404, "", code("NoSuchBucket"), (Invalid, "no_such_bucket"), "s3://bucket"),
        (400, "", code("hunter2-token"), REFUSED, "status 400"),
        (404, "", String::new(), REFUSED, "status 404"),
        (405, "", code("MethodNotAllowed"), REFUSED, "status 405"),
        (409, "", code("InvalidBucketState"), REFUSED, "status 409"),
        (413, "", "<html>hunter2".to_owned(), REFUSED, "status 413"),
        (501, "", code("NotImplemented"), UNSUPPORTED, "If-None-Match"),
    ];
    let (here, server) = (machine(), MockS3::start());
    let remote = server.remote();
    for (status, headers, body, name, mention) in table {
        // The first request of any call is refused, and then only a push's first upload.
        // A 409 may mean that the key is taken, so the push looks for the object, and then writes over it.
        for (method, requests) in [("GET", 1), ("PUT", if status == 409 { 4 } else { 2 })] {
            let body = body.clone();
            server.answer(move |request| match request.method == method {
                true => Answer::With(status, headers, body.clone()),
                false => Answer::Honestly,
            });
            let looks = Cell::new(0);
            let is_done = || looks.replace(looks.get() + 1) > 0;
            let error = fails(remote.follow(&here.store, "s", drop, is_done, &()), name);
            let said = format!("{error} {error:?}");
            assert!(said.contains(mention) && !said.contains("hunter2"), "{said}");
            assert!(!error.is_retryable() && std::error::Error::source(&error).is_some());
            assert_eq!(server.take_log().len(), requests, "{said}");
        }
    }
}

#[test]
fn a_passing_failure_is_tried_again() {
    let table = [
        (400, "RequestTimeout"),
        (408, ""),
        (409, "ConditionalRequestConflict"),
        (429, ""),
        (500, "InternalError"),
        (503, "SlowDown"),
    ];
    let (here, server) = (machine(), MockS3::start());
    let remote = server.remote();
    for (status, code) in table {
        here.append(&notes(1));
        first_parts(&server, 2, move || error(status, code));
        remote.push_from(&here).unwrap();
    }
    first_parts(&server, usize::MAX, || error(503, "SlowDown"));
    assert!(fails(remote.pull_to(&Machine::new()), IO).is_retryable());
    first_parts(&server, usize::MAX, || error(404, "NoSuchKey"));
    fails(remote.pull_to(&Machine::new()), DAMAGED);
}

#[test]
fn a_page_that_is_no_listing_is_not_taken_for_an_empty_one() {
    let server = MockS3::start();
    for body in ["<html><body>hunter2</body></html>", "hunter2", ""] {
        server.answer(move |_| Answer::With(200, "", body.to_owned()));
        let message = fails(server.remote().pull_to(&Machine::new()), IO).to_string();
        assert!(message.contains("something unexpected") && !message.contains("hunter2"));
    }
}

#[test]
fn a_server_that_ignores_the_condition_is_refused_before_any_record_is_sent() {
    let (here, honest, careless) = (machine(), MockS3::start(), MockS3::start());
    careless.answer(|_| Answer::Unconditionally);
    fails(careless.remote().push_from(&here), UNSUPPORTED);
    assert!(careless.objects().keys().all(|key| key.contains("/meta/")));

    // A session that has moved there can be pulled, but not pushed to.
    honest.remote().push_from(&here).unwrap();
    honest.objects().iter().for_each(|(key, body)| careless.put(key, body));
    assert_identical(&here, &careless.remote().copy());
    here.append(&notes(1));
    fails(careless.remote().push_from(&here), UNSUPPORTED);
    assert!(careless.objects() == honest.objects());
}

#[test]
fn a_server_is_checked_once_for_each_session() {
    let (here, first, second) = (machine(), MockS3::start(), MockS3::start());
    let requests = |server: &MockS3| {
        here.append(&notes(1));
        let counted = server.remote().push_from(&here).unwrap().traffic.requests;
        assert_eq!(counted, server.take_log().len() as u64);
        counted
    };
    assert_eq!([requests(&first), requests(&first), requests(&first)], [5, 4, 4]);
    first.objects().iter().for_each(|(key, body)| second.put(key, body));
    assert_eq!([requests(&second), requests(&second)], [6, 4]);
}

#[test]
fn a_server_that_refuses_every_commit_as_a_repeat_is_unsupported() {
    let server = MockS3::start();
    server.answer(|it| if it.puts("manifests") { error(412, "") } else { Answer::Honestly });
    fails(server.remote().push_from(&machine()), UNSUPPORTED);
}

#[test]
fn stray_keys_of_any_name_are_passed_over() {
    let strays = [
        "",
        "/x",
        "./x",
        "../x",
        "\u{1}/x",
        "\0",
        "a\nb",
        "<&>/x",
        " s/x",
        "s /x",
        "s",
        "000000000001.json/x",
    ];
    let (here, server) = (machine(), MockS3::start());
    for stray in strays {
        server.put(&format!("team/{stray}"), b"");
        server.put(&format!("team/s/manifests/{stray}"), b"");
    }
    for page_size in [1, 1000] {
        let remote = connect(&server.settings().page_size(page_size));
        here.append(&notes(1));
        let pushed = remote.push_from(&here).unwrap();
        assert_identical(&here, &remote.copy());
        let listed: Vec<_> = remote.sessions().into_iter().map(|it| it.last_offset).collect();
        assert_eq!(listed, [pushed.last_offset]);
    }
}

#[test]
fn a_download_may_take_far_longer_than_the_timeout_while_it_moves() {
    let here = Machine::with(MODES[0], &json!({"filler": "x".repeat(300 << 10)}).to_string());
    let server = MockS3::start();
    server.remote().push_from(&here).unwrap();
    server.answer(|_| Answer::Slowly(Duration::from_millis(10)));
    assert_identical(&here, &connect(&server.settings().timeout(Duration::from_secs(1))).copy());
}

#[test]
fn a_request_that_meets_silence_is_made_again_but_not_for_ever() {
    let (here, server) = (machine(), MockS3::start());
    let remote = connect(&server.settings().timeout(Duration::from_millis(500)));
    first_parts(&server, 1, || Answer::Never);
    remote.push_from(&here).unwrap();
    first_parts(&server, 1, || Answer::Never);
    assert_identical(&here, &remote.copy());
    first_parts(&server, usize::MAX, || Answer::Never);
    assert!(fails(remote.pull_to(&Machine::new()), IO).to_string().contains("did not answer"));
}

#[test]
fn large_requests_that_crowd_each_other_out_are_repeated_one_at_a_time() {
    let here = Machine::with(MODES[0], "");
    (0..4).for_each(|_| drop(here.work(&"x".repeat(150_000))));
    let (server, started, running) = (MockS3::start(), AtomicUsize::new(0), AtomicUsize::new(0));
    let (first_tries, (arrive, arrivals)) = (Barrier::new(4), mpsc::channel());
    let arrivals = Mutex::new(arrivals);
    // S3 answers RequestTimeout to an upload that gets too little of the link.
    server.answer(move |request| {
        if !request.puts("snapshots") {
            return Answer::Honestly;
        }
        let number = started.fetch_add(1, SeqCst);
        if number < 4 {
            first_tries.wait();
            return error(400, "RequestTimeout");
        }
        let others = running.fetch_add(1, SeqCst);
        if number == 4 {
            // That no other retry comes meanwhile can only be shown by leaving one the time to.
            let _ = arrivals.lock().unwrap().recv_timeout(Duration::from_millis(300));
        } else {
            arrive.send(()).unwrap();
        }
        let is_crowded = others + running.fetch_sub(1, SeqCst) > 1;
        if is_crowded { error(400, "RequestTimeout") } else { Answer::Honestly }
    });
    assert_eq!(server.remote().push_from(&here).unwrap().snapshots, 4);
    assert_eq!(server.take_log().iter().filter(|request| request.puts("snapshots")).count(), 8);
}

#[test]
fn the_sink_can_stop_a_request_that_hangs() {
    let (here, server) = (machine(), MockS3::start());
    let remote = connect(&server.settings().timeout(Duration::MAX));
    first_parts(&server, 1, || Answer::Never);
    let sink = StopIf(|| server.take_log().iter().any(|request| request.puts("records")));
    assert!(!fails(remote.push(&here.store, "s", &sink), STOPPED).is_retryable());
    assert_eq!(remote.sessions(), []);
    assert_eq!(remote.push_from(&here).unwrap().pushed, 1);
}
