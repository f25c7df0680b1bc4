//! Verified copies of session journals, on S3, in a folder or in a database.
//!
//! A session that was pushed from one machine can be pulled on another, and go on there.
//!
//! - A push takes effect whole or not at all. Of racing pushes with different records, one wins.
//! - A pull checks everything that it takes before it changes the local session.
//! - Nothing in a remote is ever deleted or given other contents.
//!
//! | Type | Its part |
//! |---|---|
//! | [`Remote`] | A bucket, a folder or another store. It pushes, follows, pulls and lists the sessions of a [`Store`] |
//! | [`Settings`] | How to reach S3: credentials, region and endpoint, from the environment or not |
//! | [`Sink`] | Yours. It hears of progress and [`Warning`]s, and can stop a transfer |
//! | [`Pushed`], [`Pulled`], [`SessionInfo`] | What moved, and what a remote holds |
//! | [`Error`] | What went wrong, and whether [trying again](Error::is_retryable) may help |
//!
//! ```
//! use journal_remote::{Options, PullOptions, Remote, Settings};
//!
//! # let dir = tempfile::tempdir()?;
//! # let url = format!("file://{}/remote", dir.path().display());
//! let laptop = journal_remote::store(dir.path().join("laptop"));
//! let journal = laptop.open("run-42", Options::default())?;
//! journal.append(r#"{"note": "written on the laptop"}"#)?;
//! journal.close()?;
//!
//! // The URL is `s3://bucket/prefix` or `file:///path`.
//! let remote = Remote::connect(&url, &Settings::default())?;
//! assert_eq!(remote.push(&laptop, "run-42", &())?.pushed, 1);
//!
//! let server = journal_remote::store(dir.path().join("server"));
//! assert!(remote.pull(&server, "run-42", PullOptions::default(), &())?.created);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call blocks its thread, and needs no async runtime: a `Remote` has its own. It can also be
//! used and dropped inside a tokio runtime of either kind, where `spawn_blocking` keeps your other
//! tasks running meanwhile.
//!
//! The crate prints nothing and changes nothing process-wide: no signal handler, no umask, and no
//! default provider for rustls.

// For S3 and folders, from the bottom up: `transport` moves bytes, `layout` says which objects make up a
// session, `transfer` fetches them, `history` and `snapshots` compare two copies, and `push`, `pull` and
// `list` are the operations. `objects` and `other_store` are the two kinds of `other_side`, on which
// `subagents`, `follow` and `remote` are built.
mod error;
mod follow;
mod history;
mod layout;
mod list;
mod objects;
mod other_side;
mod other_store;
mod outcome;
mod pull;
mod push;
mod remote;
mod settings;
mod sink;
mod snapshots;
mod subagents;
mod transfer;
mod transport;

pub use error::{Error, RequestError, Result};
pub use journal_chain::store;
pub use journal_core::{Digest, ErrorKind, Head, Offset, SessionId};
pub use journal_fs::{BlobError, Options, Store};
pub use outcome::{Pulled, Pushed, SessionInfo, Traffic};
pub use pull::PullOptions;
pub use remote::{Remote, Sessions};
pub use settings::Settings;
pub use sink::{Sink, Warning};
