//! The sessions of the OpenAI Agents SDK. Each item is one event of a conversation.
//!
//! [`Conversation`] has the calls. It takes items as [exact JSON](crate::exact), and gives them back as the
//! objects that the caller's [`Items`] makes of that.

mod compaction;
mod conversation;
pub(crate) mod format;
mod history;
mod values;
pub(crate) mod words;

pub use conversation::{Conversation, Newest};
pub use history::{End, Items, JsonItems};
