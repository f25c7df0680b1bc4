//! How a LangGraph thread is stored. `python/agent_journal/langgraph/` has the saver that uses it.
//!
//! | Module | Its part |
//! |---|---|
//! | `thread` | What Python calls |
//! | `value`, `nodes` | A value as the serializer gives it; the pieces that it is stored as |
//! | `encode`, `decode` | From one to the other |
//! | `records`, `conversation` | The records; the events that make messages readable |
//! | `memo`, `frozen` | Sparing the serializer the elements of a list that it has seen |
//! | `losses` | Where a salvaged thread lacks records |
//! | `access` | Blobs and the cipher |
//!
//! A loaded object is made by the caller's serializer, or is a copy of what that made of the same node.

mod access;
mod conversation;
mod decode;
mod encode;
mod frozen;
mod losses;
mod memo;
mod nodes;
mod records;
mod thread;
mod value;

pub use thread::Thread;
