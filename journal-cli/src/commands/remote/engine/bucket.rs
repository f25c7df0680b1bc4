//! The three things that are asked of a remote: read, write and list.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use futures_util::TryStreamExt;
use journal_core::ErrorKind;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use rustix::fs::Mode;
use serde::Serialize;
use tokio::runtime::Runtime;

use super::location::{Location, Place};
use super::s3;
use super::window::Window;
use crate::failure::{Failure, Result};

/// A request to S3 has this long, and a second more for each `SLOWEST_RATE` bytes.
const PATIENCE: Duration = Duration::from_secs(15);
const SLOWEST_RATE: u64 = 32 << 10;

/// A remote, and the runtime that its requests run on.
#[derive(Debug)]
pub struct Remote {
    runtime: Runtime,
    pub bucket: Arc<Bucket>,
}

impl Remote {
    /// Checks the URL and the settings. It makes no request and creates nothing.
    pub fn connect(url: &str, ask_the_cloud: bool) -> Result<Self> {
        let location = Location::parse(url)?;
        let backend = match &location.place {
            Place::S3 { bucket } => Backend::S3(s3::connect(bucket, ask_the_cloud)?),
            Place::Folder(path) => {
                Backend::Folder(LocalFileSystem::new().with_fsync(true), path.clone())
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .map_err(|error| Failure::io("could not start threads", &error))?;
        let (requests, bytes) = Default::default();
        Ok(Self { runtime, bucket: Arc::new(Bucket { location, backend, requests, bytes }) })
    }

    pub fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        self.runtime.block_on(request)
    }

    pub fn window<T: Send + 'static>(&self) -> Window<'_, T> {
        Window::new(&self.runtime)
    }

    /// Runs `work`, showing how much has been transferred.
    pub fn transferring<T>(&self, label: &str, work: impl FnOnce() -> T) -> T {
        let before = self.bucket.traffic();
        crate::progress::during(label, || self.bucket.traffic().since(before).bytes, work)
    }
}

#[derive(Debug)]
enum Backend {
    S3(AmazonS3),
    Folder(LocalFileSystem, PathBuf),
}

/// Keys are relative to the URL, and are made of checked names only.
#[derive(Debug)]
pub struct Bucket {
    pub location: Location,
    backend: Backend,
    requests: AtomicU64,
    bytes: AtomicU64,
}

/// The requests made, and the bytes of objects sent and received. Retries are not counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
}

impl Traffic {
    pub fn since(self, before: Self) -> Self {
        Self { requests: self.requests - before.requests, bytes: self.bytes - before.bytes }
    }
}

/// Why an object that was asked for did not come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    Missing,
    TooLarge,
    NotRegular,
}

/// One page of a directory.
#[derive(Debug)]
pub struct Page {
    /// The files and directories in it. They are in order of their keys.
    pub names: Vec<String>,
    pub next: Option<String>,
}

/// Keeps others from reading the files that this process creates, until it is dropped.
/// `object_store` takes no modes, and the umask is the one way to set them before the first byte.
#[derive(Debug)]
pub struct OwnerOnly(Mode);

impl OwnerOnly {
    pub fn begin() -> Self {
        Self(rustix::process::umask(Mode::RWXG | Mode::RWXO))
    }
}

impl Drop for OwnerOnly {
    fn drop(&mut self) {
        rustix::process::umask(self.0);
    }
}

impl Bucket {
    pub fn traffic(&self) -> Traffic {
        let [requests, bytes] = [&self.requests, &self.bytes].map(|it| it.load(Ordering::Relaxed));
        Traffic { requests, bytes }
    }

    fn store(&self) -> &dyn ObjectStore {
        match &self.backend {
            Backend::S3(store) => store,
            Backend::Folder(store, _) => store,
        }
    }

    fn key(&self, key: &str) -> Key {
        self.location.prefix.parts().chain(Key::from(key).parts()).collect()
    }

    fn failed(&self, action: &str, key: &str, cause: Failure) -> Failure {
        let message = format!("could not {action} {}/{key}: {}", self.location, cause.message);
        Failure { message, ..cause }
    }

    /// Makes a request that moves up to `bytes`. Every request here is safe to repeat, but the S3
    /// client repeats none that may have taken effect, so that is done here.
    async fn request<T, F: Future<Output = Result<T, Error>>>(
        &self,
        bytes: u64,
        send: impl Fn() -> F,
    ) -> Result<T> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        if let Backend::Folder(..) = self.backend {
            return send()
                .await
                .map_err(|error| Failure::new(ErrorKind::System, "io", error.to_string()));
        }
        let limit = PATIENCE + Duration::from_secs(bytes / SLOWEST_RATE);
        let attempt = || async {
            let late = |_| {
                Failure::new(
                    ErrorKind::System,
                    "io",
                    "the server did not answer in time; try again",
                )
            };
            let reply = tokio::time::timeout(limit, send()).await.map_err(late)?;
            reply.map_err(|error| s3::explain(&error))
        };
        match attempt().await {
            Err(failure) if failure.code == "io" => attempt().await,
            outcome => outcome,
        }
    }

    /// Reads an object of at most `limit` bytes, whatever size the remote claims for it.
    pub async fn read(&self, key: &str, limit: u64) -> Result<Result<Bytes, Unfit>> {
        // Opening a FIFO would wait for ever.
        if let Backend::Folder(_, root) = &self.backend
            && fs::symlink_metadata(root.join(key)).is_ok_and(|found| !found.is_file())
        {
            return Ok(Err(Unfit::NotRegular));
        }
        let full_key = self.key(key);
        let get = || async {
            let reply = match self.store().get(&full_key).await {
                Err(Error::NotFound { .. }) => return Ok(Err(Unfit::Missing)),
                reply => reply?,
            };
            if reply.meta.size > limit {
                return Ok(Err(Unfit::TooLarge));
            }
            if let Backend::Folder(..) = self.backend {
                // One read of the size that was just checked.
                return reply.bytes().await.map(Ok);
            }
            let mut body = Vec::with_capacity(reply.meta.size as usize);
            let mut chunks = reply.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                if (body.len() + chunk.len()) as u64 > limit {
                    return Ok(Err(Unfit::TooLarge));
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Ok(Bytes::from(body)))
        };
        let body = self.request(limit, get).await.map_err(|it| self.failed("read", key, it))?;
        self.bytes.fetch_add(body.as_ref().map_or(0, Bytes::len) as u64, Ordering::Relaxed);
        Ok(body)
    }

    /// Stores an object whole and durably. Returns false if `mode` is `Create` and the key is taken.
    pub async fn write(&self, key: &str, body: Bytes, mode: PutMode) -> Result<bool> {
        let (full_key, len) = (self.key(key), body.len() as u64);
        let put = || async {
            match self.store().put_opts(&full_key, body.clone().into(), mode.clone().into()).await {
                Err(Error::AlreadyExists { .. }) if mode == PutMode::Create => Ok(false),
                reply => reply.map(|_| true),
            }
        };
        let stored = self.request(len, put).await.map_err(|it| self.failed("write", key, it))?;
        self.bytes.fetch_add(len, Ordering::Relaxed);
        Ok(stored)
    }

    /// Lists `dir`, from where the page before left off. A folder gives one page, of any size.
    pub async fn list(&self, dir: &str, size: usize, token: Option<String>) -> Result<Page> {
        let page = match &self.backend {
            Backend::S3(store) => {
                let key = self.key(dir);
                let prefix = (!key.as_ref().is_empty()).then(|| format!("{key}/"));
                let options = PaginatedListOptions {
                    delimiter: Some("/".into()),
                    max_keys: Some(size),
                    page_token: token,
                    ..Default::default()
                };
                let list = || store.list_paginated(prefix.as_deref(), options.clone());
                self.request(0, list).await.map(|page| {
                    let files = page.result.objects.iter().map(|object| &object.location);
                    let keys = page.result.common_prefixes.iter().chain(files);
                    let names = keys.filter_map(|key| Some(key.filename()?.to_owned())).collect();
                    Page { names, next: page.page_token }
                })
            }
            // `object_store` would examine each of a long session's manifests. Names are enough.
            Backend::Folder(_, root) => {
                self.requests.fetch_add(1, Ordering::Relaxed);
                let names = names_in(root.join(dir));
                let names =
                    names.map_err(|error| Failure::new(ErrorKind::System, "io", error.to_string()));
                names.map(|names| Page { names, next: None })
            }
        };
        page.map_err(|cause| self.failed("list", dir, cause))
    }
}

fn names_in(dir: PathBuf) -> io::Result<Vec<String>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let entries = match fs::read_dir(dir) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}
