//! One copy of a session, as the rules for replacements and for names see it, wherever it is kept.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use journal_core::json::validate;
use journal_core::{Digest, JsonBuf, Line, MAX_RECORD_DEPTH, Offset, SessionId};
use journal_fs::{Depth, Journal, Meta, Reader, Store, View};

use crate::agreement::{line_checker, lines_of};
use crate::error::{Error, Result};
use crate::layout::{Kind, Manifest};
use crate::transfer::Transfer;

/// The key of `meta.json` with the name that a session had where it was first made, if it now has another.
pub const COPY_OF: &str = "copy_of";

pub trait SessionCopy {
    fn id(&self) -> &SessionId;

    fn meta(&self) -> Result<&Meta>;

    fn last_offset(&self) -> Offset;

    /// The last record's hash, if the journal is chained.
    fn hash(&self) -> Option<Digest>;

    /// Shows `visit` the checked records that it has among `offsets`.
    fn visit(
        &self,
        offsets: RangeInclusive<Offset>,
        visit: &mut dyn FnMut(&Line<&str>),
    ) -> Result<()>;

    fn generation(&self) -> Result<u64> {
        Ok(self.meta()?.generation())
    }

    fn copy_of(&self) -> Result<Option<SessionId>> {
        Ok(copy_of(self.meta()?))
    }

    /// The time of the record at `offset`, if there is such a record and it has one.
    fn ts_at(&self, offset: Offset) -> Result<Option<i64>> {
        let mut ts = None;
        self.visit(offset..=offset, &mut |line| ts = line.ts())?;
        Ok(ts)
    }
}

pub fn copy_of(meta: &Meta) -> Option<SessionId> {
    meta.json().get(COPY_OF)?.as_str()?.parse().ok()
}

/// What one side has under a name.
pub enum Slot<T> {
    Free,
    /// A session was removed on purpose, and is not to come back by itself.
    Removed,
    Taken(T),
}

impl<T> Slot<T> {
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Slot<U> {
        match self {
            Self::Free => Slot::Free,
            Self::Removed => Slot::Removed,
            Self::Taken(copy) => Slot::Taken(map(copy)),
        }
    }
}

/// A session in a store, at one moment.
pub struct StoredCopy {
    pub reader: Reader,
    pub view: View,
    /// It is empty if `meta.json` can't be read. A plain journal is whole without one.
    pub meta: Meta,
    pub has_meta: bool,
}

impl StoredCopy {
    /// Checks the session to `depth`, and fails if it is damaged.
    pub fn read(reader: &Reader, depth: Depth) -> Result<Self> {
        loop {
            let before = read_meta(reader)?.and_then(|meta| meta.created_at());
            let copy = Self::of(reader, reader.survey(depth)?.intact()?)?;
            // Otherwise it was replaced meanwhile, and the records may be the other version's.
            if copy.meta.created_at() == before {
                return Ok(copy);
            }
        }
    }

    /// The session that `journal` holds the lock of.
    pub fn of_journal(journal: &Journal) -> Result<Self> {
        Self::of(journal, journal.latest()?)
    }

    fn of(reader: &Reader, view: View) -> Result<Self> {
        let meta = read_meta(reader)?;
        let has_meta = meta.is_some();
        let meta = meta.map_or_else(|| meta_of(&JsonBuf::object::<&str, JsonBuf>([])), Ok)?;
        Ok(Self { reader: reader.clone(), view, meta, has_meta })
    }

    pub fn slot(store: &Store, id: &SessionId, depth: Depth) -> Result<Slot<Self>> {
        match Self::read(&store.reader(id)?, depth) {
            Err(Error::Local(journal_fs::Error::SessionNotFound { .. })) => {
                Ok(if store.is_removed(id)? { Slot::Removed } else { Slot::Free })
            }
            copy => copy.map(Slot::Taken),
        }
    }

    /// Whether it has records, and all of them are packed.
    pub fn is_packed(&self) -> Result<bool> {
        Ok(!self.view.is_on_backend()
            && !self.view.is_empty()
            && !self.reader.has_plain_records()?)
    }
}

fn read_meta(reader: &Reader) -> Result<Option<Meta>> {
    match reader.meta() {
        Err(journal_fs::Error::BadMeta { .. }) => Ok(None),
        meta => Ok(Some(meta?)),
    }
}

/// Takes a JSON object for a `meta.json`.
pub fn meta_of(object: &JsonBuf) -> Result<Meta> {
    let invalid = journal_fs::Error::InvalidOption("meta.json must be an object");
    Ok(Meta::from_json(object.as_json()).ok_or(invalid)?)
}

impl SessionCopy for StoredCopy {
    fn id(&self) -> &SessionId {
        self.reader.id()
    }

    fn meta(&self) -> Result<&Meta> {
        Ok(&self.meta)
    }

    fn last_offset(&self) -> Offset {
        self.view.last_offset()
    }

    fn hash(&self) -> Option<Digest> {
        self.view.head().map(|head| head.hash)
    }

    fn visit(
        &self,
        offsets: RangeInclusive<Offset>,
        visit: &mut dyn FnMut(&Line<&str>),
    ) -> Result<()> {
        self.view.records(offsets).visit(|line| {
            visit(line);
            Ok(())
        })
    }
}

/// A session in a bucket or a folder, as one manifest has it.
pub struct RemoteCopy<'a> {
    pub transfer: Transfer<'a>,
    pub manifest: Manifest,
    meta: OnceCell<Meta>,
}

impl<'a> RemoteCopy<'a> {
    pub fn new(transfer: &Transfer<'a>, manifest: Manifest) -> Self {
        Self { transfer: transfer.under(manifest.prefix), manifest, meta: OnceCell::new() }
    }
}

/// Checks that `body` is the `meta.json` of the session that `manifest` describes.
pub fn parse_meta(body: &[u8], manifest: &Manifest) -> Option<Meta> {
    let meta = Meta::from_json(validate(str::from_utf8(body).ok()?, MAX_RECORD_DEPTH).ok()?)?;
    let fits = meta.chained() == manifest.chained
        && manifest.generation.is_none_or(|generation| generation == meta.generation());
    fits.then_some(meta)
}

impl SessionCopy for RemoteCopy<'_> {
    fn id(&self) -> &SessionId {
        &self.transfer.session.id
    }

    fn meta(&self) -> Result<&Meta> {
        let Self { transfer, manifest, meta } = self;
        if let Some(meta) = meta.get() {
            return Ok(meta);
        }
        let name = Kind::Meta.name(manifest.meta);
        let parsed = parse_meta(&transfer.get(Kind::Meta, manifest.meta)?, manifest);
        let parsed = parsed
            .ok_or_else(|| transfer.session.damaged(&name, "is not this session's meta.json"))?;
        Ok(meta.get_or_init(|| parsed))
    }

    fn last_offset(&self) -> Offset {
        self.manifest.head.offset
    }

    fn hash(&self) -> Option<Digest> {
        self.manifest.chain_hash()
    }

    fn visit(
        &self,
        offsets: RangeInclusive<Offset>,
        visit: &mut dyn FnMut(&Line<&str>),
    ) -> Result<()> {
        let Self { transfer, manifest, .. } = self;
        let parts = transfer.objects_after(manifest, offsets.start().previous())?.parts;
        for part in parts.into_iter().take_while(|part| part.first <= *offsets.end()) {
            let lines = lines_of(&transfer.session, part, transfer.get(part.kind(), part.object)?)?;
            let mut checker = line_checker(manifest, part.first.previous(), None);
            for (offset, bytes) in lines.take_while(|(offset, _)| offset <= offsets.end()) {
                let line = checker
                    .check(&bytes)
                    .map_err(|flaw| transfer.session.bad_record(offset, flaw))?;
                if offsets.contains(&offset) {
                    visit(&line);
                }
            }
        }
        Ok(())
    }

    fn generation(&self) -> Result<u64> {
        self.manifest.generation.map_or_else(|| Ok(self.meta()?.generation()), Ok)
    }

    fn copy_of(&self) -> Result<Option<SessionId>> {
        Ok(self.manifest.copy_of())
    }
}
