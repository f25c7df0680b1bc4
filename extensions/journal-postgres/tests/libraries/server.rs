//! The server that `JOURNAL_TEST_DB` names: a schema for each test, and SQL behind the store's back.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::LazyLock;

use journal_fs::Store;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, NoTls, Row};

fn server_url() -> String {
    std::env::var("JOURNAL_TEST_DB").expect("run this through `cargo xtask postgres`")
}

/// The schema that stands for a test's scratch folder.
pub fn schema(dir: impl AsRef<Path>) -> String {
    let mut hasher = DefaultHasher::new();
    dir.as_ref().hash(&mut hasher);
    format!("test_{:x}", hasher.finish())
}

pub fn url(dir: impl AsRef<Path>) -> String {
    format!("{}&schema={}", server_url(), schema(dir))
}

pub fn store(dir: impl AsRef<Path>) -> Store {
    journal_postgres::store(&url(dir)).unwrap()
}

pub fn sql(statement: &str, params: &[&(dyn ToSql + Sync)]) -> Vec<Row> {
    static CONNECTION: LazyLock<(Runtime, Client)> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&server_url(), NoTls)).unwrap();
        runtime.spawn(connection);
        (runtime, client)
    });
    let (runtime, client) = &*CONNECTION;
    runtime.block_on(client.query(statement, params)).unwrap()
}
