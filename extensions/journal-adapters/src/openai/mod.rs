//! The sessions of the OpenAI Agents SDK.

pub mod format;
