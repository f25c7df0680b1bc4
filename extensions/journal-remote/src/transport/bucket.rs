//! The four things that are asked of either kind of remote: read, write, list and delete.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::block_in_place;

use super::folder;
use super::location::{Location, Storage};
use super::object::{File, IfTaken, Page, ReadProblem, is_plain_name};
use super::s3::{Link, S3};
use crate::error::{Error, RequestError, Result};
use crate::outcome::Traffic;
use crate::settings::Settings;

/// How many requests a call makes at once, for all its sessions. Each takes a file descriptor.
const MAX_REQUESTS: usize = 48;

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
    shared: Arc<Shared>,
    requests: AtomicU64,
    bytes: AtomicU64,
}

/// What the threads of a call on many sessions have in common.
#[derive(Debug)]
struct Shared {
    link: Arc<Link>,
    turns: Semaphore,
    is_server_checked: AtomicBool,
}

impl Bucket {
    pub fn new(url: String, backend: Backend) -> Self {
        let (link, is_server_checked, requests, bytes) = Default::default();
        let shared = Shared { link, turns: Semaphore::new(MAX_REQUESTS), is_server_checked };
        Self { url, backend, shared: Arc::new(shared), requests, bytes }
    }

    /// The same remote over the same link, with counts of its own.
    pub fn sibling(&self) -> Self {
        let (url, backend, shared) = (self.url.clone(), self.backend.clone(), self.shared.clone());
        Self { url, backend, shared, requests: AtomicU64::new(0), bytes: AtomicU64::new(0) }
    }

    /// Whether this call has seen the server refuse to create an object twice.
    pub fn is_server_checked(&self) -> bool {
        self.shared.is_server_checked.load(Relaxed)
    }

    pub fn note_server_checked(&self) {
        self.shared.is_server_checked.store(true, Relaxed);
    }

    /// Counts a request, and waits for its turn. The semaphore is never closed.
    async fn begin(&self) -> Option<SemaphorePermit<'_>> {
        self.requests.fetch_add(1, Relaxed);
        self.shared.turns.acquire().await.ok()
    }

    pub fn traffic(&self) -> Traffic {
        Traffic { requests: self.requests.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    /// The bytes that have been sent and received, with those of unfinished and repeated requests.
    pub fn bytes_moved(&self) -> u64 {
        match self.backend {
            Backend::S3(_) => self.shared.link.bytes_moved(),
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
        let _turn = self.begin().await;
        let action = || format!("read {}/{key}", self.url);
        let body = match &self.backend {
            Backend::S3(s3) => {
                s3.read(&self.shared.link, key, limit).await.map_err(failed(action))?
            }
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
        let _turn = self.begin().await;
        let action = || format!("write {}/{key}", self.url);
        let is_stored = match &self.backend {
            Backend::S3(s3) => {
                s3.write(&self.shared.link, key, &body, if_taken).await.map_err(failed(action))?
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
        let _turn = self.begin().await;
        let action = || format!("list {}/{dir}", self.url);
        match &self.backend {
            Backend::S3(s3) => s3
                .list(&self.shared.link, (dir, ""), false, size, token)
                .await
                .map_err(failed(action)),
            Backend::Folder(root) => on_disk(action, || folder::list(&root.join(dir))),
        }
    }

    /// Shows `visit` each object at any depth of `dir` whose key, from there on, begins with `start`. A key that
    /// can't be one of ours is passed over.
    pub async fn visit_keys(
        &self,
        dir: &str,
        start: &str,
        mut visit: impl FnMut(File),
    ) -> Result<()> {
        let (action, mut token) = (|| format!("list {}/{dir}", self.url), None);
        loop {
            let _turn = self.begin().await;
            let page = match &self.backend {
                Backend::S3(s3) => {
                    let page = s3.list(&self.shared.link, (dir, start), true, 1000, token);
                    page.await.map_err(failed(action))?
                }
                Backend::Folder(root) => {
                    on_disk(action, || folder::list_deep(&root.join(dir), start, token.as_deref()))?
                }
            };
            let ours =
                page.files.into_iter().filter(|file| file.name.split('/').all(is_plain_name));
            ours.for_each(&mut visit);
            token = page.next;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    /// Deletes an object, if it is there.
    pub async fn delete(&self, key: &str) -> Result<()> {
        let _turn = self.begin().await;
        let action = || format!("delete {}/{key}", self.url);
        match &self.backend {
            Backend::S3(s3) => s3.delete(&self.shared.link, key).await.map_err(failed(action)),
            Backend::Folder(root) => on_disk(action, || folder::delete(root, key)),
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
