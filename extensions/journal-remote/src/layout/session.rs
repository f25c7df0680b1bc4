//! One session's place in a remote: the requests for its manifests and objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use journal_core::{Offset, SessionId};

use super::index::MAX_LISTING_BYTES;
use super::key::{Key, Prefix};
use super::manifest::{Commit, Manifest, Unreadable};
use super::object::{Kind, Object, Sha, to_json};
use super::pieces::Pieces;
use crate::error::{Error, Result};
use crate::transport::{Bucket, File, ReadProblem};

/// How many pages of other files may come before the first manifest.
const MAX_STRAY_PAGES: usize = 16;
/// An upload of this size has left before the server can refuse it.
const MAX_BUFFERED_BYTES: usize = 64 << 10;
/// A listing that never ends must not keep a pull going for ever.
const MAX_SUBAGENT_PAGES: usize = 1000;

/// Each request takes a clone of this, since it runs as a task of its own.
#[derive(Clone, Debug)]
pub struct RemoteSession {
    bucket: Arc<Bucket>,
    pub id: SessionId,
    /// Where the objects of the version at hand are.
    prefix: Option<Prefix>,
}

impl RemoteSession {
    pub fn new(bucket: Arc<Bucket>, id: SessionId) -> Self {
        Self { bucket, id, prefix: None }
    }

    /// The version of this session whose objects are under `prefix`.
    pub fn under(&self, prefix: Option<Prefix>) -> Self {
        Self { prefix, ..self.clone() }
    }

    /// The key, below the session's, of the object `name` of this version.
    pub fn object_key(&self, name: &str) -> String {
        Prefix::key(self.prefix, name)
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

    /// An object's content, once it matches its size and hash.
    pub async fn get(self, kind: Kind, object: Object) -> Result<Bytes> {
        let name = self.object_key(&kind.name(object));
        let stored = self.read(&name, kind.stored_limit(object)).await?;
        kind.decode(stored, object).map_err(|flaw| self.damaged(&name, flaw))
    }

    /// Stores an object, as [`Kind::encode`] gave it. It writes over one of that name only if that is damaged,
    /// so credentials that can only create are enough.
    pub async fn put(self, kind: Kind, object: Object, stored: Bytes) -> Result<()> {
        let key = self.key(&self.object_key(&kind.name(object)));
        match self.bucket.create(&key, stored.clone()).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            // A server that has the object may hang up without reading the rest, and its refusal is then lost.
            Err(error) if error.is_retryable() && stored.len() > MAX_BUFFERED_BYTES => {
                return self.get(kind, object).await.map(drop).or(Err(error));
            }
            Err(error) => return Err(error),
        }
        match self.clone().get(kind, object).await {
            Err(Error::Damaged { .. }) => self.bucket.replace(&key, stored).await,
            found => found.map(drop),
        }
    }

    /// A blob's list of pieces, or `None` if the remote lacks the blob.
    pub async fn pieces(self, blob: Sha) -> Result<Option<Pieces>> {
        let name = self.object_key(&Pieces::name(blob));
        let list = match self.bucket.read(&self.key(&name), MAX_LISTING_BYTES).await? {
            Err(ReadProblem::Missing) => return Ok(None),
            body => body.ok().and_then(|body| Pieces::decode(&body)),
        };
        list.map(Some).ok_or_else(|| self.damaged(&name, "is not a list of a blob's pieces"))
    }

    /// Stores a blob's list of pieces. They must all be stored by now.
    pub async fn put_pieces(self, blob: Sha, list: Pieces) -> Result<()> {
        let key = self.key(&self.object_key(&Pieces::name(blob)));
        let body = Bytes::from(to_json(&list)?);
        if self.create_or_find(&key, body.clone()).await? {
            return Ok(());
        }
        self.bucket.replace(&key, body).await
    }

    /// Creates a small object. Returns false if one with other bytes has its key.
    async fn create_or_find(&self, key: &str, body: Bytes) -> Result<bool> {
        Ok(self.bucket.create(key, body.clone()).await?
            || self.bucket.read(key, MAX_LISTING_BYTES).await? == Ok(body))
    }

    /// Every key below the session's.
    pub async fn keys(self) -> Result<Vec<File>> {
        let mut keys = Vec::new();
        self.bucket.visit_keys(self.id.as_str(), "", |file| keys.push(file)).await?;
        Ok(keys)
    }

    /// Empties one of its [`keys`](Self::keys).
    pub async fn blank(self, name: String) -> Result<()> {
        self.bucket.replace(&self.key(&name), Bytes::new()).await
    }

    /// Deletes one of its [`keys`](Self::keys).
    pub async fn delete(self, name: String) -> Result<()> {
        self.bucket.delete(&self.key(&name)).await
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
            found.extend(page.files.iter().filter_map(|file| SessionId::new(&file.name).ok()));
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
        let key = self.key(&self.object_key(&Kind::Meta.name(Object::of(&meta))));
        if !self.bucket.create(&key, meta).await? {
            self.bucket.note_server_checked();
            return Ok(());
        }
        Err(Error::Unsupported(format!(
            "the server of {} ignores `If-None-Match: *`, so two pushes could overwrite each \
             other; nothing was pushed. Use a server that supports conditional writes",
            self.bucket.url
        )))
    }

    fn manifest_name(&self, number: u64) -> Result<String> {
        match Key::manifest_name(number) {
            Some(name) => Ok(format!("manifests/{name}")),
            None => Err(self.damaged("its newest manifest", "has the last number")),
        }
    }

    pub async fn newest_number(self) -> Result<Option<u64>> {
        let (dir, mut size, mut token) = (self.key("manifests"), 1, None);
        for _ in 0..MAX_STRAY_PAGES {
            let page = self.bucket.list(&dir, size, token).await?;
            let newest = page.files.iter().filter_map(|file| Key::number_of(&file.name)).max();
            if newest.is_some() || page.next.is_none() {
                return Ok(newest);
            }
            (size, token) = (1000, page.next);
        }
        Err(self.damaged("manifests/", "is full of other files"))
    }

    /// The newest commit, in two requests; or in one, if it is still `known` or has the number `listed`.
    pub async fn latest(
        self,
        known: Option<Manifest>,
        listed: Option<u64>,
    ) -> Result<Option<Commit>> {
        let mut number = match listed {
            None => self.clone().newest_number().await?,
            listed => listed,
        };
        loop {
            let Some(newest) = number else { return Ok(None) };
            if known.as_ref().is_some_and(|known| known.number == newest) {
                return Ok(known.map(|known| Commit::Push(known.into())));
            }
            let error = match self.clone().commit_at(newest).await {
                Err(error @ Error::Damaged { .. }) => error,
                commit => return commit.map(Some),
            };
            // A replacement may have emptied it since it was listed.
            number = self.clone().newest_number().await?;
            if number == Some(newest) {
                return Err(error);
            }
        }
    }

    /// The commit that has this number.
    pub async fn commit_at(self, number: u64) -> Result<Commit> {
        let name = self.manifest_name(number)?;
        match Commit::decode(&self.read(&name, MAX_LISTING_BYTES).await?, number) {
            Ok(commit) => Ok(commit),
            Err(Unreadable::Bad(flaw)) => Err(self.damaged(&name, flaw)),
            Err(Unreadable::Version(version)) => Err(Error::Unsupported(format!(
                "session {} in {} has a manifest of version {version}, which this build can't \
                 read; use a newer one",
                self.id, self.bucket.url
            ))),
        }
    }

    /// Creates a manifest. Returns false if another push has taken its number.
    pub async fn commit(self, commit: Commit) -> Result<bool> {
        let key = self.key(&self.manifest_name(commit.number())?);
        // If a reply was lost, the number is taken by this push's own first attempt.
        self.create_or_find(&key, commit.encode()?.into()).await
    }
}
