//! The three things that are asked of either kind of remote: read, write and list.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::task::block_in_place;

use super::folder;
use super::location::{Location, Storage};
use super::object::{IfTaken, Page, ReadProblem};
use super::s3::{Link, S3};
use crate::error::{Error, RequestError, Result};
use crate::outcome::Traffic;
use crate::settings::Settings;

/// Where the objects are.
#[derive(Clone, Debug)]
pub enum Backend {
    S3(Arc<S3>),
    Folder(PathBuf),
}

impl Backend {
    pub fn new(location: &Location, settings: &Settings) -> Result<Self> {
        Ok(match &location.storage {
            Storage::S3 { bucket, prefix } => {
                Self::S3(Arc::new(S3::new(bucket, prefix, settings)?))
            }
            Storage::Folder(path) => Self::Folder(path.clone()),
        })
    }
}

/// A remote's objects, and the count of one call's requests for them. Keys are relative to the URL,
/// and are made of checked names only.
#[derive(Debug)]
pub struct Bucket {
    pub url: String,
    backend: Backend,
    link: Arc<Link>,
    requests: AtomicU64,
    bytes: AtomicU64,
}

impl Bucket {
    pub fn new(url: String, backend: Backend) -> Self {
        let (link, requests, bytes) = Default::default();
        Self { url, backend, link, requests, bytes }
    }

    pub fn traffic(&self) -> Traffic {
        Traffic { requests: self.requests.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    /// The bytes that have been sent and received, with those of unfinished and repeated requests.
    pub fn bytes_moved(&self) -> u64 {
        match self.backend {
            Backend::S3(_) => self.link.bytes_moved(),
            Backend::Folder(_) => self.bytes.load(Relaxed),
        }
    }

    /// Text that tells this S3 server and bucket from others. A folder has none.
    pub fn server(&self) -> Option<&str> {
        match &self.backend {
            Backend::S3(s3) => Some(&s3.server),
            Backend::Folder(_) => None,
        }
    }

    /// Reads an object of at most `limit` bytes, whatever size the remote claims for it.
    pub async fn read(&self, key: &str, limit: u64) -> Result<Result<Bytes, ReadProblem>> {
        self.requests.fetch_add(1, Relaxed);
        let action = || format!("read {}/{key}", self.url);
        let body = match &self.backend {
            Backend::S3(s3) => s3.read(&self.link, key, limit).await.map_err(failed(action))?,
            Backend::Folder(root) => on_disk(action, || folder::read(&root.join(key), limit))?,
        };
        self.bytes.fetch_add(body.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
        Ok(body)
    }

    /// Stores an object whole and durably, in place of any that has its key.
    pub async fn replace(&self, key: &str, body: Bytes) -> Result<()> {
        self.write(key, body, IfTaken::Replace).await.map(drop)
    }

    /// Stores an object whole and durably, or returns false if its key is taken.
    pub async fn create(&self, key: &str, body: Bytes) -> Result<bool> {
        self.write(key, body, IfTaken::Refuse).await
    }

    async fn write(&self, key: &str, body: Bytes, if_taken: IfTaken) -> Result<bool> {
        self.requests.fetch_add(1, Relaxed);
        let action = || format!("write {}/{key}", self.url);
        let is_stored = match &self.backend {
            Backend::S3(s3) => {
                s3.write(&self.link, key, &body, if_taken).await.map_err(failed(action))?
            }
            Backend::Folder(root) => {
                on_disk(action, || folder::write(&root.join(key), &body, if_taken))?
            }
        };
        self.bytes.fetch_add(body.len() as u64, Relaxed);
        Ok(is_stored)
    }

    /// Lists up to `size` names of `dir`, from where the page that gave `token` left off. A folder
    /// gives all of them.
    pub async fn list(&self, dir: &str, size: usize, token: Option<String>) -> Result<Page> {
        self.requests.fetch_add(1, Relaxed);
        let action = || format!("list {}/{dir}", self.url);
        match &self.backend {
            Backend::S3(s3) => s3.list(&self.link, dir, size, token).await.map_err(failed(action)),
            Backend::Folder(root) => on_disk(action, || folder::list(&root.join(dir))),
        }
    }
}

fn failed(action: impl FnOnce() -> String) -> impl FnOnce(RequestError) -> Error {
    |source| Error::Request { action: action(), source }
}

/// Runs blocking `work` within the task, so that whoever waits for the task has waited for it too.
fn on_disk<T>(
    action: impl FnOnce() -> String,
    work: impl FnOnce() -> std::io::Result<T>,
) -> Result<T> {
    block_in_place(work).map_err(|error| Error::io(action(), error))
}
