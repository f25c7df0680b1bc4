//! One push or pull's view of the remote session, through calls that block.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use journal_core::{Offset, SessionId};

use crate::error::Result;
use crate::inventory::{Inventory, Mark};
use crate::layout::{
    Commit, Kind, Listing, Manifest, Newest, NewestField, Object, ObjectAt, Prefix, RemoteSession,
    Sha, is_unbroken,
};
use crate::transport::Call;

/// How many entries the index may have. That is a terabyte of records, and bounds a pull's memory.
const MAX_ENTRIES: usize = 1 << 20;

/// Snapshots that a remote has, by the offset of their record and their hash.
pub type Stored = HashMap<(Offset, Sha), Object>;

/// What a call knows of the remote without asking again.
#[derive(Default)]
pub struct Known<'a> {
    /// A listing from the start of a call on many sessions.
    pub inventory: Option<&'a Inventory>,
    /// The newest commit that was seen of each session that was asked for.
    pub seen: RefCell<BTreeMap<SessionId, Option<Mark>>>,
}

#[derive(Clone)]
pub struct Transfer<'a> {
    pub call: Rc<Call<'a>>,
    pub known: Rc<Known<'a>>,
    pub session: RemoteSession,
}

impl Transfer<'_> {
    /// The same for another session.
    pub fn of(&self, id: &SessionId) -> Self {
        Self { session: self.session.of(id.clone()), ..self.clone() }
    }

    /// The same for the version whose objects are under `prefix`.
    pub fn under(&self, prefix: Option<Prefix>) -> Self {
        Self { session: self.session.under(prefix), ..self.clone() }
    }

    /// The newest commit, if there is one. It is not fetched again if it is still `known`. An inventory is
    /// believed the first time: a push that it misleads loses its commit, and then asks again.
    pub fn latest(&self, known: Option<&Manifest>) -> Result<Option<Commit>> {
        let (session, id) = (self.session.clone(), &self.session.id);
        let inventory = self.known.inventory.filter(|_| !self.known.seen.borrow().contains_key(id));
        let latest = match inventory.map(|inventory| inventory.newest_number(id)) {
            Some(None) => None,
            listed => self.call.run(session.latest(known.cloned(), listed.flatten()))?,
        };
        self.note_seen(latest.as_ref());
        Ok(latest)
    }

    /// Creates the next manifest. Returns false if another has taken its number.
    pub fn commit(&self, commit: &Commit) -> Result<bool> {
        let is_committed = self.call.run(self.session.clone().commit(commit.clone()))?;
        if is_committed {
            self.note_seen(Some(commit));
        }
        Ok(is_committed)
    }

    fn note_seen(&self, commit: Option<&Commit>) {
        let id = &self.session.id;
        self.known.seen.borrow_mut().insert(id.clone(), commit.map(|it| Mark::of(id, it)));
    }

    /// Whether the version that `manifest` belongs to has been replaced or removed since. That explains why
    /// its objects are missing.
    pub fn has_superseded(&self, manifest: &Manifest) -> bool {
        let latest = self.call.run(self.session.clone().latest(Some(manifest.clone()), None));
        latest.is_ok_and(|latest| latest.is_some_and(|it| it.has_superseded(manifest.prefix)))
    }

    /// Whether there is an inventory, and it lacks the object `name` of this version.
    pub fn is_unlisted(&self, name: &str) -> bool {
        let (id, key) = (&self.session.id, self.session.object_key(name));
        self.known.inventory.is_some_and(|inventory| !inventory.has_object(id, &key))
    }

    /// Fails if the inventory has shown that an object which `manifest` names is gone.
    pub fn require_listed_objects(&self, manifest: &Manifest) -> Result<()> {
        let mut unlisted =
            manifest.objects().filter(|(kind, it)| self.is_unlisted(&kind.name(*it)));
        unlisted.try_for_each(|(kind, object)| self.get(kind, object).map(drop))
    }

    /// An object's checked bytes.
    pub fn get(&self, kind: Kind, object: Object) -> Result<Bytes> {
        self.call.run(self.session.clone().get(kind, object))
    }

    pub fn index_page(&self, link: ObjectAt) -> Result<Listing> {
        let damaged = |flaw| self.session.damaged(&Kind::Index.name(link.object), flaw);
        let page = Listing::decode(&self.get(Kind::Index, link.object)?).map_err(damaged)?;
        if page.entries() == 0 || page.highest_offset() != link.offset {
            return Err(damaged("does not end where it is said to"));
        }
        Ok(page)
    }

    /// The entries after `offset` in a listing and in its earlier pages. The parts are in order.
    fn entries_after(&self, listing: &Listing, offset: Offset) -> Result<Listing> {
        let (mut found, mut page) = (Listing::default(), listing.clone());
        let mut entries = 0;
        loop {
            entries += page.entries();
            if entries > MAX_ENTRIES {
                return Err(self.session.damaged("its index", "is longer than any can be"));
            }
            found.parts.extend(page.parts.iter().rev().filter(|part| part.last > offset));
            found.snapshots.extend(page.snapshots.iter().filter(|it| it.offset > offset));
            let Some(link) = page.earlier.filter(|link| link.offset > offset) else { break };
            page = self.index_page(link)?;
        }
        found.parts.reverse();
        Ok(found)
    }

    /// The snapshots that the remote has for the records after `offset`, by record and hash.
    pub fn snapshots_after(&self, manifest: &Manifest, offset: Offset) -> Result<Stored> {
        let mut stored = Stored::new();
        for listing in [&manifest.listing, &manifest.savepoints] {
            for ObjectAt { offset, object } in self.entries_after(listing, offset)?.snapshots {
                stored.insert((offset, object.sha256), object);
            }
        }
        Ok(stored)
    }

    /// The parts that hold every record after `offset`, in order, and those records' snapshots.
    pub fn objects_after(&self, manifest: &Manifest, offset: Offset) -> Result<Listing> {
        let mut found = self.entries_after(&manifest.listing, offset)?;
        found.snapshots.extend(self.entries_after(&manifest.savepoints, offset)?.snapshots);
        let starts = manifest.first..=manifest.first.max(offset.next());
        let is_covered = match (found.parts.first(), found.parts.last()) {
            (Some(first), Some(last)) => {
                starts.contains(&first.first) && last.last == manifest.head.offset
            }
            _ => offset >= manifest.head.offset,
        };
        if !is_covered || !is_unbroken(&found.parts) {
            return Err(self.session.damaged("its index", "leaves records out, or has them twice"));
        }
        Ok(found)
    }

    /// The table of the newest snapshots, if the manifest has one.
    pub fn newest_snapshots(&self, manifest: &Manifest) -> Result<Option<Newest>> {
        let rows = match &manifest.newest {
            None => return Ok(None),
            Some(NewestField::Rows(rows)) => Some(rows.clone()),
            Some(NewestField::Object(object)) => {
                serde_json::from_slice(&self.get(Kind::Index, *object)?).ok()
            }
        };
        match rows.and_then(|rows| Newest::from_rows(rows, manifest.head.offset)) {
            None => Err(self.session.damaged("its table of the newest snapshots", "is not valid")),
            newest => Ok(newest),
        }
    }
}
