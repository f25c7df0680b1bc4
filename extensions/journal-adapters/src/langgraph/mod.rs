//! The threads of LangGraph.

pub mod format;
