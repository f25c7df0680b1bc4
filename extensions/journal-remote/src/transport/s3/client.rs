//! Reading, writing and listing on S3.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use super::connect::connect;
use super::http::{ListingXml, Watched};
use super::link::{Attempt, Link};
use super::listing;
use super::reply::{Rejection, explain, unexpected};
use crate::error::{RequestError, Result};
use crate::settings::Settings;
use crate::transport::object::{IfTaken, Page, ReadProblem};

/// An upload is handed to the network in pieces of this size, so that its progress can be seen.
const PIECE_BYTES: usize = 64 << 10;

pub struct S3 {
    store: AmazonS3,
    /// What every key starts with.
    prefix: Key,
    settings: Settings,
    /// The endpoint and the bucket.
    pub server: String,
}

/// The store's own `Debug` would show the access key's id, and a proxy's password.
impl std::fmt::Debug for S3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("S3").field("server", &self.server).finish_non_exhaustive()
    }
}

impl S3 {
    pub fn new(bucket: &str, prefix: &Key, settings: &Settings) -> Result<Self> {
        let (store, server) = connect(bucket, settings)?;
        Ok(Self { store, prefix: prefix.clone(), settings: settings.clone(), server })
    }

    fn key(&self, key: &str) -> Key {
        self.prefix.parts().chain(Key::from(key).parts()).collect()
    }

    /// Makes a request that moves up to `bytes`, with retries.
    async fn request<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        link: &Arc<Link>,
        bytes: u64,
        send: impl Fn(Arc<Attempt>) -> F,
    ) -> Result<T, RequestError> {
        let attempt = |attempt| {
            let reply = send(attempt);
            async { reply.await.map_err(|error| explain(&error, &self.settings)) }
        };
        link.request(bytes, self.settings.timeout, attempt).await
    }

    pub async fn read(
        &self,
        link: &Arc<Link>,
        key: &str,
        limit: u64,
    ) -> Result<Result<Bytes, ReadProblem>, RequestError> {
        let key = &self.key(key);
        self.request(link, limit, |attempt| async move {
            let options =
                GetOptions { extensions: Watched::object(&attempt), ..Default::default() };
            let reply = match self.store.get_opts(key, options).await {
                Err(error) if Rejection::behind(&error).is_some_and(Rejection::is_no_such_key) => {
                    return Ok(Err(ReadProblem::Missing));
                }
                reply => reply?,
            };
            if reply.meta.size > limit {
                return Ok(Err(ReadProblem::TooLarge));
            }
            let mut body = Vec::with_capacity(reply.meta.size as usize);
            let mut chunks = reply.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                if (body.len() + chunk.len()) as u64 > limit {
                    return Ok(Err(ReadProblem::TooLarge));
                }
                attempt.received(chunk.len());
                body.extend_from_slice(&chunk);
            }
            Ok(Ok(Bytes::from(body)))
        })
        .await
    }

    /// Returns false if it was refused because the key is taken.
    pub async fn write(
        &self,
        link: &Arc<Link>,
        key: &str,
        body: &Bytes,
        if_taken: IfTaken,
    ) -> Result<bool, RequestError> {
        let key = &self.key(key);
        self.request(link, body.len() as u64, |attempt| async move {
            let pieces = body.chunks(PIECE_BYTES).map(|piece| body.slice_ref(piece));
            let mode = match if_taken {
                IfTaken::Replace => PutMode::Overwrite,
                IfTaken::Refuse => PutMode::Create,
            };
            let options =
                PutOptions { mode, extensions: Watched::object(&attempt), ..Default::default() };
            match self.store.put_opts(key, PutPayload::from_iter(pieces), options).await {
                Err(error)
                    if if_taken == IfTaken::Refuse
                        && Rejection::behind(&error).is_some_and(Rejection::is_key_taken) =>
                {
                    Ok(false)
                }
                reply => reply.map(|_| true),
            }
        })
        .await
    }

    /// Deletes an object, if it is there.
    pub async fn delete(&self, link: &Arc<Link>, key: &str) -> Result<(), RequestError> {
        let key = &self.key(key);
        self.request(link, 0, |_| async move {
            match self.store.delete(key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                reply => reply,
            }
        })
        .await
    }

    /// Lists the names in `dir` that begin with `start`. With `is_deep`, those are the keys at every depth.
    pub async fn list(
        &self,
        link: &Arc<Link>,
        (dir, start): (&str, &str),
        is_deep: bool,
        size: usize,
        token: Option<String>,
    ) -> Result<Page, RequestError> {
        let key = self.key(dir);
        let dir = if key.as_ref().is_empty() { String::new() } else { format!("{key}/") };
        let prefix = Some(format!("{dir}{start}")).filter(|prefix| !prefix.is_empty());
        let send = |attempt| {
            let options = PaginatedListOptions {
                delimiter: (!is_deep).then(|| "/".into()),
                max_keys: Some(size),
                page_token: token.clone(),
                extensions: Watched::listing(&attempt),
                ..Default::default()
            };
            self.store.list_paginated(prefix.as_deref(), options)
        };
        let reply = self.request(link, 0, send).await?;
        let ListingXml(xml) = reply.result.extensions.get().ok_or_else(unexpected)?;
        let page = listing::parse(xml, &dir).ok_or_else(unexpected)?;
        if page.next.is_some() && page.next == token {
            let message = "the server gives the same page again and again";
            return Err(RequestError::Unavailable(message.to_owned()));
        }
        Ok(page)
    }
}
