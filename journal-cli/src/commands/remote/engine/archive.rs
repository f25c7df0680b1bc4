//! One session's place in a remote: its manifests, and the objects that they name.

use std::sync::Arc;

use bytes::Bytes;
use journal_core::{ErrorKind, Offset, SessionId};
use object_store::PutMode;

use super::bucket::{Bucket, Unfit};
use super::manifest::{
    Listing, MAX_LISTING_BYTES, Manifest, Object, Placed, Unreadable, is_unbroken,
};
use crate::failure::{Failure, Result};

/// How many pages of other files may come before the first manifest.
const MAX_STRAY_PAGES: usize = 16;
/// How many entries the index may have. That is a terabyte of records, and bounds a pull's memory.
const MAX_ENTRIES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Records,
    Snapshot,
    Index,
    Meta,
}

impl Kind {
    pub fn name(self, object: Object) -> String {
        let hash = object.sha256.0;
        match self {
            Self::Records => format!("records/{hash}.jsonl"),
            Self::Snapshot => format!("snapshots/{hash}.json"),
            Self::Index => format!("index/{hash}.json"),
            Self::Meta => format!("meta/{hash}.json"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Archive {
    pub bucket: Arc<Bucket>,
    pub id: SessionId,
}

impl Archive {
    pub fn new(bucket: &Arc<Bucket>, session: &str) -> Result<Self> {
        let id = SessionId::new(session).map_err(journal_fs::Error::from)?;
        Ok(Self { bucket: bucket.clone(), id })
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.id)
    }

    /// `flaw` completes a sentence about `subject`.
    pub fn damaged(&self, subject: &str, flaw: &str) -> Failure {
        let message = format!(
            "session {} is damaged in {}: {subject} {flaw}. Nothing was taken from it. Restore the \
             remote from a backup, or push a good copy to another URL",
            self.id, self.bucket.location
        );
        Failure::new(ErrorKind::Corrupt, "damaged", message)
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Bytes> {
        self.bucket.read(&self.key(name), limit).await?.map_err(|unfit| {
            let flaw = match unfit {
                Unfit::Missing => "is missing",
                Unfit::TooLarge => "is larger than it should be",
                Unfit::NotRegular => "is not a regular file",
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
        self.bucket.write(&self.key(&kind.name(object)), body, PutMode::Overwrite).await.map(drop)
    }

    fn manifest_name(&self, number: u64) -> Result<String> {
        let name = Manifest::file_name(number);
        let name =
            name.ok_or_else(|| self.damaged("its newest manifest", "has the last number"))?;
        Ok(format!("manifests/{name}"))
    }

    async fn newest_number(&self) -> Result<Option<u64>> {
        let (dir, mut size, mut token) = (self.key("manifests"), 1, None);
        for _ in 0..MAX_STRAY_PAGES {
            let page = self.bucket.list(&dir, size, token).await?;
            let newest = page.names.iter().filter_map(|name| Manifest::number_of(name)).max();
            if newest.is_some() || page.next.is_none() {
                return Ok(newest);
            }
            (size, token) = (1000, page.next);
        }
        Err(self.damaged("manifests/", "is full of other files"))
    }

    /// The newest manifest, in two requests; or in one, if it is still `known`.
    pub async fn newest(&self, known: Option<&Manifest>) -> Result<Option<Manifest>> {
        let Some(number) = self.newest_number().await? else { return Ok(None) };
        if let Some(known) = known.filter(|known| known.number == number) {
            return Ok(Some(known.clone()));
        }
        let name = self.manifest_name(number)?;
        match Manifest::decode(&self.read(&name, MAX_LISTING_BYTES).await?, number) {
            Ok(manifest) => Ok(Some(manifest)),
            Err(Unreadable::Bad(flaw)) => Err(self.damaged(&name, flaw)),
            Err(Unreadable::Version(version)) => Err(Failure::new(
                ErrorKind::Invalid,
                "unsupported_remote",
                format!(
                    "session {} in {} has a manifest of version {version}, which this build can't \
                     read; use a newer `journal`",
                    self.id, self.bucket.location
                ),
            )),
        }
    }

    /// Creates a manifest. Returns false if another push has taken its number.
    pub async fn commit(&self, manifest: &Manifest) -> Result<bool> {
        let key = self.key(&self.manifest_name(manifest.number)?);
        let body = Bytes::from(manifest.encode()?);
        // If a reply was lost, the number is taken by this push's own first attempt.
        Ok(self.bucket.write(&key, body.clone(), PutMode::Create).await?
            || self.bucket.read(&key, MAX_LISTING_BYTES).await? == Ok(body))
    }

    pub async fn page(&self, link: Placed) -> Result<Listing> {
        let body = self.clone().get(Kind::Index, link.object).await?;
        let page = Listing::decode(&body).and_then(|page| {
            let is_as_linked = page.entries() > 0 && page.reach() == link.offset;
            is_as_linked.then_some(page).ok_or("does not end where it is said to")
        });
        page.map_err(|flaw| self.damaged(&Kind::Index.name(link.object), flaw))
    }

    /// The parts that hold every record after `offset`, in order, and those records' snapshots.
    pub async fn after(&self, manifest: &Manifest, offset: Offset) -> Result<Listing> {
        let (mut found, mut page) = (Listing::default(), manifest.listing.clone());
        let mut entries = 0;
        loop {
            entries += page.entries();
            if entries > MAX_ENTRIES {
                return Err(self.damaged("its index", "is longer than any can be"));
            }
            found.parts.extend(page.parts.iter().rev().filter(|part| part.last > offset));
            found.snapshots.extend(page.snapshots.iter().filter(|it| it.offset > offset));
            let Some(link) = page.earlier.filter(|link| link.offset > offset) else { break };
            page = self.page(link).await?;
        }
        found.parts.reverse();
        let starts = manifest.first..=manifest.first.max(offset.next());
        let is_covered = match (found.parts.first(), found.parts.last()) {
            (Some(first), Some(last)) => {
                starts.contains(&first.first) && last.last == manifest.head.offset
            }
            _ => offset >= manifest.head.offset,
        };
        if !is_covered || !is_unbroken(&found.parts) {
            return Err(self.damaged("its index", "leaves records out, or has them twice"));
        }
        Ok(found)
    }
}
