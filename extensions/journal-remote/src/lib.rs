//! Verified copies of session journals, on S3, in a folder or in a database.
//!
//! A session that was pushed from one machine can be pulled on another, and go on there.
//!
//! - A push takes effect whole or not at all. Of racing pushes with different records, one wins.
//! - A pull checks everything that it takes before it changes the local session.
//! - Nothing in a remote is deleted or given other contents, unless you ask to [replace](PushOptions::replace)
//!   or [remove](Remote::remove) a session. All else works with credentials that can only list, read and create.
//!
//! | Type | Its part |
//! |---|---|
//! | [`Remote`] | A bucket, a folder or another store. It pushes, follows, pulls and lists the sessions of a [`Store`], one or all |
//! | [`Settings`] | How to reach S3: credentials, region and endpoint, from the environment or not |
//! | [`Sink`] | Yours. It hears of progress and [`Warning`]s, and can stop a transfer |
//! | [`Pushed`], [`Pulled`], [`Tally`], [`SessionInfo`] | What moved, and what a remote holds |
//! | [`History`] | The head of every push of a session, to check a store against |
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
// session, `transfer` fetches them, `agreement` and `snapshots` compare two copies, and `push`, `pull`, `list`,
// `clearing` and `histories` are the operations. `objects` and `other_store` are the two kinds of `other_side`.
// For both, `generations` has the rule for replacements, and `placement` the rule for names. `one_session` applies
// those, and `subagents`, `follow` and `whole_store` repeat it.
mod agreement;
mod clearing;
mod error;
mod follow;
mod generations;
mod histories;
mod inventory;
mod layout;
mod list;
mod objects;
mod one_session;
mod other_side;
mod other_store;
mod outcome;
mod placement;
mod pull;
mod push;
mod remote;
mod session_copy;
mod settings;
mod short_ids;
mod sink;
mod snapshots;
mod storage;
mod subagents;
mod target;
mod transfer;
mod transport;
mod whole_store;

pub use error::{Error, RequestError, Result, Side};
pub use histories::{Break, History, PushedHead};
pub use journal_chain::store;
pub use journal_core::{Digest, ErrorKind, Head, Offset, SessionId};
pub use journal_fs::{BlobError, Options, Store};
pub use one_session::PushOptions;
pub use outcome::{Pulled, Pushed, SessionInfo, Tally, Traffic};
pub use pull::PullOptions;
pub use remote::{Remote, Sessions};
pub use settings::Settings;
pub use sink::{Sink, Warning};
