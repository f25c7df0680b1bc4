//! What the adapters for LangGraph, the OpenAI Agents SDK and the Claude Agent SDK store.

pub mod exact;
mod framework;
pub mod langgraph;
pub mod openai;

pub use framework::{Framework, HASH_SEPARATOR};
