//! Moving bytes to and from a bucket or a folder. Nothing here knows what a session is.

mod bucket;
mod call;
mod folder;
mod location;
mod object;
mod s3;
mod window;

pub use bucket::Bucket;
pub use call::{Call, Connection};
pub use object::{File, ReadProblem};
pub use window::Window;
