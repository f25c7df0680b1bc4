use std::net::TcpListener;

use journal_core::Classify;

use super::*;

/// The test server, through a pool of one connection that is this test's own.
fn database(test: &str, options: &str) -> Arc<Database> {
    let url = std::env::var("JOURNAL_TEST_DB").expect("run through `cargo xtask postgres run`");
    Database::for_url(&format!("{url}&application_name={test}&pool_size=1&{options}")).unwrap()
}

fn ask(database: &Database, sql: &str) -> Result<Vec<Row>, Failure> {
    database.query(sql, |_| Vec::new(), Duration::ZERO)
}

#[test]
fn equal_urls_give_one_database_that_shows_no_password() {
    let [first, second] = [(); 2].map(|()| Database::for_url("postgres://u:secret@h:1/d").unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    assert_eq!(format!("{first:?}"), r#"Database("postgresql://u@h:1/d")"#);
}

#[test]
fn a_server_that_never_greets_times_out_and_an_absent_one_is_unreachable() {
    let dir = tempfile::tempdir().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (url, code) in [
        (
            format!("postgres://u@{}?timeout=0.05", listener.local_addr().unwrap()),
            "database_timeout",
        ),
        (format!("postgres://u@/?host={}", dir.path().display()), "database_unreachable"),
    ] {
        let failure = ask(&Database::for_url(&url).unwrap(), "SELECT").unwrap_err();
        assert_eq!((failure.class().code, failure.may_have_happened()), (code, false));
    }
}

#[test]
#[ignore = "needs a server"]
fn a_large_value_goes_there_and_back() {
    let bytes: Vec<u8> = (0..=250).cycle().take(20 << 20).collect();
    let params = |_| vec![(&bytes as _, Type::BYTEA)];
    let rows = database("large", "").query("SELECT $1", params, Duration::ZERO).unwrap();
    assert!(rows[0].get::<_, &[u8]>(0) == bytes);
}

#[test]
#[ignore = "needs a server"]
fn calls_work_inside_a_task_that_never_yields() {
    let database = database("task", "timeout=5");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        for _ in 0..300 {
            assert_eq!(ask(&database, "SELECT 1").unwrap().len(), 1);
        }
    });
}

#[test]
#[ignore = "needs a server"]
fn a_statement_whose_connection_ends_is_sent_again_and_told_so() {
    let sql = "SELECT $1, CASE WHEN NOT $1 THEN pg_terminate_backend(pg_backend_pid()) END";
    let params = |again| vec![(if again { &true } else { &false } as _, Type::BOOL)];
    let rows = database("again", "").query(sql, params, Duration::ZERO).unwrap();
    assert!(rows[0].get::<_, bool>(0));
}

#[test]
#[ignore = "needs a server"]
fn a_refused_statement_keeps_its_connection_and_hides_its_parameters() {
    let database = database("refused", "");
    let backend = || ask(&database, "SELECT pg_backend_pid()").unwrap()[0].get::<_, i32>(0);
    let before = backend();
    let params = |_| vec![(&"secret" as _, Type::TEXT)];
    let failure = database.query("SELECT $1::int", params, Duration::ZERO).unwrap_err();
    assert_eq!(failure.sql_state().unwrap().code(), "22P02");
    assert!(!failure.may_have_happened() && !format!("{failure:?}").contains("secret"));
    assert_eq!(backend(), before);
}

#[test]
#[ignore = "needs a server"]
fn a_failed_script_leaves_no_transaction_behind() {
    let database = database("script", "");
    database.script("BEGIN; SELECT 1 / 0; COMMIT").unwrap_err();
    ask(&database, "SELECT").unwrap();
}

#[test]
#[ignore = "needs a server"]
fn a_statement_that_times_out_is_in_doubt_and_its_answer_reaches_nobody() {
    let database = database("slow", "timeout=0.5&connect_timeout=30");
    let failure = ask(&database, "SELECT 1, pg_sleep(600)").unwrap_err();
    assert_eq!((failure.class().code, failure.may_have_happened()), ("database_timeout", true));
    let rows = database.query("SELECT 2", |_| Vec::new(), Duration::from_secs(30)).unwrap();
    assert_eq!(rows[0].get::<_, i32>(0), 2);
}

#[test]
#[ignore = "needs a server"]
fn a_full_pool_is_named() {
    let database = database("full", "timeout=0.05&connect_timeout=30");
    let _held = database.open_link(Instant::now(), &mut Tries::default()).unwrap();
    let failure = ask(&database, "SELECT").unwrap_err();
    assert_eq!((failure.class().code, failure.may_have_happened()), ("database_pool_full", false));
}
