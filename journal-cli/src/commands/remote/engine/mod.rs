//! Remotes: verified copies of sessions, on S3 or in a folder.
//!
//! - Objects are named by their hash, and nothing is ever changed or deleted.
//! - A push takes effect by creating the next numbered manifest, which only one pusher can.
//! - Whatever is read from a remote is bounded in size, and checked before it is used.
//!
//! Only `bucket` and `window` know of the async runtime.

mod archive;
mod bucket;
mod durable;
mod follow;
mod history;
mod incoming;
mod list;
mod location;
mod manifest;
mod merge;
mod outgoing;
mod pull;
mod push;
mod s3;
mod staging;
mod window;

pub use list::list;
pub use pull::pull;
pub use push::push;
