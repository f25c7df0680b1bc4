//! One session's place in a remote: the requests for its manifests and objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use journal_core::{Offset, SessionId};

use super::index::MAX_LISTING_BYTES;
use super::manifest::{Manifest, Unreadable};
use super::object::{Kind, Object, Sha, to_json};
use super::pieces::Pieces;
use crate::error::{Error, Result};
use crate::transport::{Bucket, ReadProblem};

/// How many pages of other files may come before the first manifest.
const MAX_STRAY_PAGES: usize = 16;
/// A listing that never ends must not keep a pull going for ever.
const MAX_SUBAGENT_PAGES: usize = 1000;

/// Each request takes a clone of this, since it runs as a task of its own.
#[derive(Clone, Debug)]
pub struct RemoteSession {
    bucket: Arc<Bucket>,
    pub id: SessionId,
}

impl RemoteSession {
    pub fn new(bucket: Arc<Bucket>, id: SessionId) -> Self {
        Self { bucket, id }
    }

    /// Another session of the same remote.
    pub fn of(&self, id: SessionId) -> Self {
        Self::new(self.bucket.clone(), id)
    }

    /// The remote's URL.
    pub fn url(&self) -> String {
        self.bucket.url.clone()
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.id)
    }

    /// `flaw` completes a sentence about `subject`.
    pub fn damaged(&self, subject: &str, flaw: &str) -> Error {
        self.damaged_at(None, format!("{subject} {flaw}"))
    }

    pub fn bad_record(&self, offset: Offset, flaw: journal_fs::Flaw) -> Error {
        self.damaged_at(Some(offset), format!("record {offset} is bad: {flaw}"))
    }

    pub fn wrong_head(&self) -> Error {
        self.damaged("its head", "is not that of its records")
    }

    pub fn unnamed_snapshot(&self) -> Error {
        self.damaged("its index", "has a snapshot that no record names")
    }

    fn damaged_at(&self, offset: Option<Offset>, problem: String) -> Error {
        Error::Damaged { session: self.id.clone(), url: self.url(), problem, offset }
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Bytes> {
        self.bucket.read(&self.key(name), limit).await?.map_err(|problem| {
            let flaw = match problem {
                ReadProblem::Missing => "is missing",
                ReadProblem::TooLarge => "is larger than it should be",
                ReadProblem::NotRegular => "is not a regular file",
            };
            self.damaged(name, flaw)
        })
    }

    /// An object's bytes, once they match its size and hash.
    pub async fn get(self, kind: Kind, object: Object) -> Result<Bytes> {
        let name = kind.name(object);
        let body = self.read(&name, object.bytes).await?;
        match Object::of(&body) {
            found if found == object => Ok(body),
            found if found.bytes < object.bytes => Err(self.damaged(&name, "is cut short")),
            _ => Err(self.damaged(&name, "does not match its hash")),
        }
    }

    /// Stores an object. One of that name has the same bytes, unless it is damaged, so writing over
    /// it can only help.
    pub async fn put(self, kind: Kind, object: Object, body: Bytes) -> Result<()> {
        self.bucket.replace(&self.key(&kind.name(object)), body).await
    }

    /// A blob's list of pieces, or `None` if the remote lacks the blob.
    pub async fn pieces(self, blob: Sha) -> Result<Option<Pieces>> {
        let name = Pieces::name(blob);
        let list = match self.bucket.read(&self.key(&name), MAX_LISTING_BYTES).await? {
            Err(ReadProblem::Missing) => return Ok(None),
            body => body.ok().and_then(|body| Pieces::decode(&body)),
        };
        list.map(Some).ok_or_else(|| self.damaged(&name, "is not a list of a blob's pieces"))
    }

    /// Stores a blob's list of pieces. They must all be stored by now.
    pub async fn put_pieces(self, blob: Sha, list: Pieces) -> Result<()> {
        self.bucket.replace(&self.key(&Pieces::name(blob)), to_json(&list)?.into()).await
    }

    /// Notes that this session started `subagent`.
    pub async fn note_subagent(self, subagent: SessionId) -> Result<()> {
        let key = self.key(&format!("subagents/{subagent}"));
        self.bucket.create(&key, Bytes::new()).await.map(drop)
    }

    /// The sessions that are noted as its subagents, in order.
    pub async fn subagents(self) -> Result<BTreeSet<SessionId>> {
        let (dir, mut found, mut token) = (self.key("subagents"), BTreeSet::new(), None);
        for _ in 0..MAX_SUBAGENT_PAGES {
            let page = self.bucket.list(&dir, 1000, token).await?;
            found.extend(page.files.iter().filter_map(|name| SessionId::new(name).ok()));
            token = page.next;
            if token.is_none() {
                return Ok(found);
            }
        }
        Err(self.damaged("subagents/", "has more than a million files"))
    }

    /// Fails unless the server refuses to create an object that exists, which is all that keeps two
    /// pushes from both committing. The test is to create `meta`, the session's stored `meta.json`,
    /// again. That does no harm if it works.
    pub async fn check_server(self, meta: Bytes) -> Result<()> {
        let key = self.key(&Kind::Meta.name(Object::of(&meta)));
        if !self.bucket.create(&key, meta).await? {
            return Ok(());
        }
        Err(Error::Unsupported(format!(
            "the server of {} ignores `If-None-Match: *`, so two pushes could overwrite each \
             other; nothing was pushed. Use a server that supports conditional writes",
            self.bucket.url
        )))
    }

    fn manifest_name(&self, number: u64) -> Result<String> {
        match Manifest::file_name(number) {
            Some(name) => Ok(format!("manifests/{name}")),
            None => Err(self.damaged("its newest manifest", "has the last number")),
        }
    }

    async fn newest_number(&self) -> Result<Option<u64>> {
        let (dir, mut size, mut token) = (self.key("manifests"), 1, None);
        for _ in 0..MAX_STRAY_PAGES {
            let page = self.bucket.list(&dir, size, token).await?;
            let newest = page.files.iter().filter_map(|name| Manifest::number_of(name)).max();
            if newest.is_some() || page.next.is_none() {
                return Ok(newest);
            }
            (size, token) = (1000, page.next);
        }
        Err(self.damaged("manifests/", "is full of other files"))
    }

    /// The newest manifest, in two requests; or in one, if it is still `known`.
    pub async fn newest_manifest(self, known: Option<Manifest>) -> Result<Option<Manifest>> {
        let Some(number) = self.newest_number().await? else { return Ok(None) };
        if known.as_ref().is_some_and(|known| known.number == number) {
            return Ok(known);
        }
        let name = self.manifest_name(number)?;
        match Manifest::decode(&self.read(&name, MAX_LISTING_BYTES).await?, number) {
            Ok(manifest) => Ok(Some(manifest)),
            Err(Unreadable::Bad(flaw)) => Err(self.damaged(&name, flaw)),
            Err(Unreadable::Version(version)) => Err(Error::Unsupported(format!(
                "session {} in {} has a manifest of version {version}, which this build can't \
                 read; use a newer one",
                self.id, self.bucket.url
            ))),
        }
    }

    /// Creates a manifest. Returns false if another push has taken its number.
    pub async fn commit(self, manifest: Manifest) -> Result<bool> {
        let key = self.key(&self.manifest_name(manifest.number)?);
        let body = Bytes::from(manifest.encode()?);
        // If a reply was lost, the number is taken by this push's own first attempt.
        Ok(self.bucket.create(&key, body.clone()).await?
            || self.bucket.read(&key, MAX_LISTING_BYTES).await? == Ok(body))
    }
}
