//! How a LangGraph thread is stored. `python/agent_journal/langgraph/` has the saver that uses it.
//!
//! | Module | Its part |
//! |---|---|
//! | `thread` | What Python calls |
//! | `value`, `nodes` | A value as the serializer gives it; the pieces that it is stored as |
//! | `encode`, `decode` | From one to the other |
//! | `records`, `conversation` | The records; the events that make messages readable |
//! | `memo`, `frozen`, `example` | Sparing the serializer the elements of a list that it has seen |
//! | `access` | Blobs and the cipher |
//!
//! An object is only ever made by the caller's serializer, or in the likeness of one that it made.

mod access;
mod conversation;
mod decode;
mod encode;
mod example;
mod frozen;
mod memo;
mod nodes;
mod records;
mod thread;
mod value;

pub use thread::Thread;
