//! A remote on S3.
//!
//! `object_store` finds credentials, and builds and signs the requests. They are sent by our own
//! HTTP client, since three things need the bytes on the wire: telling a slow link from a dead one,
//! an error's real cause, and a listing with keys that `object_store` would refuse.

mod client;
mod connect;
mod http;
mod link;
mod listing;
mod reply;
mod tls;

pub use client::S3;
pub use link::Link;
