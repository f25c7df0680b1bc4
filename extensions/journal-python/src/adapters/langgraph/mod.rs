//! LangGraph's objects, on their way into a thread and out of it.
//!
//! | Module | Its part |
//! |---|---|
//! | `calls` | Calling the caller's serializer |
//! | `frozen`, `memo`, `lists` | Sparing LangGraph's own serializer the elements of a list that it has seen |
//! | `parts` | Taking a value apart for any other serializer |
//! | `serializer` | Choosing among those |
//! | `saver` | What Python calls |
//!
//! A loaded object is made by the caller's serializer, or is a copy of what that made of the same value.

mod calls;
mod frozen;
mod lists;
mod memo;
mod parts;
mod saver;
mod serializer;

pub use saver::Saver;
