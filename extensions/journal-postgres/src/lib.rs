//! Session journals in PostgreSQL, for agents that run on many machines.

#[allow(dead_code, unused_imports, reason = "the backend is not written yet")]
mod connection;
