//! Settings from the environment, and what a message may say. The only S3 here is a socket of the test's own.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};

use crate::sandbox::{BINARY, Run, Sandbox, finish, notes};

const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "hunter2-id"),
    ("AWS_SECRET_ACCESS_KEY", "hunter2-key"),
    ("AWS_SESSION_TOKEN", "hunter2-token"),
];

/// Runs the binary with no variables but these, and with every endpoint at `server`.
fn run(sandbox: &Sandbox, server: &TcpListener, args: &str, variables: &[(&str, &str)]) -> Run {
    let endpoint = format!("http://{}", server.local_addr().unwrap());
    let mut command = sandbox.program(BINARY);
    command.env_clear().env("AWS_ENDPOINT_URL", &endpoint).env("AWS_METADATA_ENDPOINT", endpoint);
    command.envs(variables.iter().copied()).args(["--json", "--dir", "sessions"]);
    let run = finish(command.args(args.split(' ')), b"");
    assert!(!(run.stdout.clone() + &run.stderr).contains("hunter2"), "{run:?}");
    run
}

fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

#[track_caller]
fn assert_never_called(server: &TcpListener) {
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn without_credentials_no_request_is_made() {
    let (here, server) = (Sandbox::with("--chain", &notes(1)), listen());
    let empty = [(KEYS[0].0, ""), (KEYS[1].0, "")];
    for variables in [&[][..], &KEYS[..1], &KEYS[1..], &empty] {
        for command in ["push s", "push --follow s", "pull s", "ls"] {
            let run = run(&here, &server, &format!("{command} s3://bucket/prefix"), variables);
            run.fails(2, "no_credentials");
            assert!(run.stderr.contains("AWS_ACCESS_KEY_ID"));
            assert!(run.stderr.contains("--instance-credentials"));
        }
    }
    assert_never_called(&server);
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let (here, server) = (Sandbox::with("--chain", &notes(1)), listen());
    let urls = ["s3://id:hunter2@bucket/prefix", "file:hunter2", "gopher://bucket/hunter2"];
    for url in urls {
        for command in ["push s", "pull s", "ls"] {
            run(&here, &server, &format!("{command} {url}"), &KEYS).fails(2, "usage");
        }
    }
    assert_never_called(&server);
}

#[test]
fn a_bad_variable_is_named_without_its_value() {
    let (here, server) = (Sandbox::new(), listen());
    let settings = [("AWS_ENDPOINT_URL", "hunter2"), ("AWS_UNSIGNED_PAYLOAD", "hunter2-flag")];
    for setting in settings {
        // A variable that is meant for another tool is no error.
        let variables = [&KEYS[..], &[("AWS_PAGER", "less"), setting]].concat();
        let run = run(&here, &server, "ls s3://bucket", &variables);
        run.fails(2, "usage");
        assert!(run.stderr.contains(setting.0), "{run:?}");
    }
    assert_never_called(&server);
}

/// Answers each request with an error that echoes it, until a caller sends nothing.
fn echo(server: &TcpListener, status: u16, code: &str) {
    for mut stream in server.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: String = lines.take_while(|line| !line.is_empty()).collect();
        if request.is_empty() {
            return;
        }
        let body = format!("<Error><Code>{code}</Code><Message>{request}</Message></Error>");
        let headers = format!("content-length: {}\r\nconnection: close", body.len());
        write!(stream, "HTTP/1.1 {status} hunter2\r\n{headers}\r\n\r\n{body}").unwrap();
    }
}

#[test]
fn what_a_server_echoes_is_not_repeated() {
    let table = [
        (403, "SignatureDoesNotMatch", 2, "access_denied", "AWS_SECRET_ACCESS_KEY"),
        (403, "hunter2-key", 2, "access_denied", "status 403"),
        (404, "NoSuchBucket", 2, "no_such_bucket", "s3://bucket"),
        (301, "PermanentRedirect", 2, "wrong_region", "AWS_REGION"),
        (400, "hunter2-token", 2, "request_refused", "status 400"),
        (503, "hunter2-token", 1, "io", "status 503"),
        (200, "hunter2-id", 1, "io", "something unexpected"),
    ];
    for (status, code, exit_code, name, mention) in table {
        let server = listen();
        let run = std::thread::scope(|scope| {
            scope.spawn(|| echo(&server, status, code));
            let pull = scope.spawn(|| run(&Sandbox::new(), &server, "pull s s3://bucket", &KEYS));
            let run = pull.join();
            TcpStream::connect(server.local_addr().unwrap()).unwrap();
            run.unwrap()
        });
        run.fails(exit_code, name);
        assert!(run.stderr.contains(mention), "{run:?}");
    }
}
