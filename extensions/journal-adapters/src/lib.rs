//! What the adapters for LangGraph, the OpenAI Agents SDK and the Claude Agent SDK store.
//!
//! Each adapter keeps one session for each of its framework's ids. This crate has the stored formats and
//! all the rules. A binding, such as the Python package, adds only the framework's objects.
//!
//! | Type | Its part |
//! |---|---|
//! | [`Sessions`] | A store as an adapter uses it: cached states, catching up, and the writer's lock |
//! | [`langgraph::Saver`] | Threads of checkpoints, in which each part of a value is stored once |
//! | [`langgraph::timeline::Timeline`] | What happened in a thread: its turns, subgraphs, interrupts and tokens |
//! | [`openai::Conversation`] | The items of one session, as the events of a conversation |
//! | [`claude::Transcripts`] | Transcripts, stored as an import stores them |
//! | [`Id`] | A framework's id, which may be any text |
//! | [`FrameworkId`] | The id that a stored session has in its framework |
//! | [`Expiry`] | Which idle sessions [`expire`] removes |
//! | [`Host`] | The language that the framework's objects live in |
//!
//! These hold for all three adapters:
//!
//! - A write is durable when it returns. A read takes no file lock, and reads only what is new.
//! - No call waits for another process. If one is writing the session, the call changes nothing and fails
//!   with [`ErrorKind::Locked`](journal_core::ErrorKind). The caller decides how to wait, and calls again.
//! - Damage is an error, and never passes for an empty or an older state.
//!
//! ```
//! use journal_adapters::openai::{Conversation, JsonItems};
//! use journal_adapters::{Id, Sessions};
//!
//! # let base = tempfile::tempdir()?;
//! let sessions = Sessions::new(journal_chain::store(&base));
//! let chat = Conversation::new(sessions, Id::new("user:42"), JsonItems);
//! let item = r#"{"role":"user","content":"Hello"}"#;
//! chat.append(&[item])?;
//! assert_eq!(chat.items(None)?.items, [item]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod claude;
mod error;
pub mod exact;
mod expiry;
mod framework;
mod host;
mod id;
mod identity;
pub mod langgraph;
mod lookup;
pub mod openai;
mod salvage;
mod sessions;
mod tool;
mod words;

pub use error::{Error, Result};
pub use expiry::{Expiry, expire};
pub use framework::Framework;
pub use host::Host;
pub use id::Id;
pub use identity::FrameworkId;
pub use lookup::find;
pub use sessions::{Sessions, StateCache, finish_writes};
pub use tool::tool_of;
pub use words::{is_encrypted, words};
