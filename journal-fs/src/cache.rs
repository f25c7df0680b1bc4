//! Cache files, which keep beside a session something that was worked out from its records.
//!
//! The file `NAME.cache` starts with the line `cache CHECKSUM OFFSET HASH VERSION`, and the content
//! follows. `OFFSET` and `HASH` are those of the last record that the content covers, with `-` for the
//! hash in a plain journal. The checksum covers everything after it.

use journal_core::{Digest, Offset, SessionId};

use crate::disk::Open;
use crate::error::{Error, IoContext, Result};
use crate::head::HeadFile;
use crate::options::Options;
use crate::read::{Depth, Reader, View};
use crate::session_dir::{CACHE_SUFFIX, Contents};

/// A larger file is taken to be absent.
const MAX_BYTES: usize = 64 << 20;

const MAGIC: &str = "cache ";

/// A cache file that [`Cache::write`] wrote, not yet checked against its session.
///
/// There is one rule for staleness. **A cache is fresh while the session still has the last record
/// that the cache covers, with the same hash.** So a cache stays fresh as the session grows, and
/// [`through`](Self::through) tells where to read on. It goes stale if the session is cut back, or a
/// restore from a backup puts other records at the same offsets. A plain journal has no hashes, so
/// there only the offset is checked.
///
/// ```
/// # use journal_fs::{Cache, Offset, Options, Store};
/// # let base = tempfile::tempdir()?;
/// # let store = Store::new(&base);
/// let journal = store.open("s", Options::default())?;
/// journal.append(r#"{"words": "one two"}"#)?;
/// Cache::write(&journal.latest()?, "word-count", "1", b"2")?;
/// journal.append(r#"{"words": "three"}"#)?;
///
/// let cache = journal.read_cache("word-count").ok_or("no cache")?;
/// assert_eq!(cache.if_fresh("1"), Some(&b"2"[..]));
/// assert_eq!(cache.through(), Offset::new(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cache {
    session: Reader,
    header: Option<Header>,
    content: Vec<u8>,
}

/// What a cache was made from.
#[derive(Clone, Debug)]
struct Header {
    through: Offset,
    hash: Option<Digest>,
    version: String,
}

impl Cache {
    /// The content, if the cache is fresh and was stored with this `version`. If nothing has been
    /// appended since, and the session's writer has closed it, this reads no record.
    pub fn if_fresh(&self, version: &str) -> Option<&[u8]> {
        let header = self.header.as_ref().filter(|header| header.version == version)?;
        has_record(&self.session, header).ok()?.then_some(&self.content)
    }

    /// The offset of the last record that the cache covers.
    pub fn through(&self) -> Offset {
        self.header.as_ref().map_or(Offset::ZERO, |header| header.through)
    }

    /// Whether the last record that the cache covers has this offset and this hash.
    pub(crate) fn ends_at(&self, offset: Option<Offset>, hash: Option<Digest>) -> bool {
        self.header.as_ref().is_some_and(|it| (Some(it.through), it.hash) == (offset, hash))
    }

    /// The content, even if the cache is stale. If the file has no header, as when version 0.1.0 wrote
    /// it, this is the whole file, so it may also be whatever a crash left there.
    pub fn unchecked(&self) -> &[u8] {
        &self.content
    }
}

fn has_record(session: &Reader, &Header { through, hash, .. }: &Header) -> Result<bool> {
    let head = HeadFile::read(&session.session)?;
    if head.is_some_and(|head| head.offset() == Some(through) && head.tip_hash() == hash) {
        return Ok(true);
    }
    let then = session.survey(Depth::Glance)?.up_to(through)?;
    Ok(then.last_offset() == through && then.head().map(|head| head.hash) == hash)
}

impl Reader {
    /// Reads the cache that was [stored](Cache::write) under `name`. It is `None` if there is none,
    /// or if the file is spoiled or can't be read.
    pub fn read_cache(&self, name: &str) -> Option<Cache> {
        let path = self.session.join(&file_name(name).ok()?);
        let Ok(Contents::Bytes(file)) = self.session.read(&path, MAX_BYTES) else { return None };
        let (header, content) = match file.strip_prefix(MAGIC.as_bytes()) {
            Some(rest) => decode(rest).map(|(header, content)| (Some(header), content.to_vec()))?,
            None => (None, file),
        };
        Some(Cache { session: self.clone(), header, content })
    }
}

impl Cache {
    /// Keeps `content`, which was worked out from the records of `view`, as that session's
    /// [`Cache`] called `name`. Change `version` whenever the same records would give other content.
    ///
    /// It takes no lock, so it works whether or not the session is being written. The file is replaced
    /// whole but is not synced. Anyone may delete it, and no copy of the session takes it along.
    ///
    /// # Errors
    ///
    /// `invalid_option` unless `name` could be a session's id and `version` is one line;
    /// `session_replaced` or `session_not_found` if the session of `view` is gone; and `io`.
    pub fn write(view: &View, name: &str, version: &str, content: &[u8]) -> Result<()> {
        if version.contains('\n') {
            return Err(Error::InvalidOption("a cache's version must be one line"));
        }
        // A session on a backend has no files.
        if view.source.is_some() {
            return Ok(());
        }
        let (session, bytes) = (&view.session, encode(view, version, content));
        let path = session.join(&file_name(name)?);
        let meta = Reader::new(session.clone()).meta()?;
        let temporary =
            session.write_beside(&path, Options::default().permissions(Some(&meta)), |file| {
                file.put(&bytes, 0).map_err(|(error, _)| error)
            })?;
        // A session is replaced to be rid of something, which the old version's cache may hold. If it is
        // replaced after this check, the temporary file goes away with the old directory.
        view.require_same_session()?;
        temporary.replace(&path)
    }

    /// Like [`write`](Self::write), for a small cache that changes often. It writes over the old file, which
    /// is several times cheaper. The checksum shows a reader if it has met the file half written.
    pub(crate) fn overwrite(view: &View, name: &str, version: &str, content: &[u8]) -> Result<()> {
        let path = view.session.join(&file_name(name)?);
        let Ok(file) = view.session.disk.open(&path, Open::Write) else {
            return Self::write(view, name, version, content);
        };
        view.require_same_session()?;
        let bytes = encode(view, version, content);
        file.put(&bytes, 0).map_err(|(error, _)| error).context("write", &path)?;
        file.set_len(bytes.len() as u64).context("write", &path)
    }
}

fn file_name(name: &str) -> Result<String> {
    match name.parse::<SessionId>() {
        Ok(_) => Ok(format!("{name}{CACHE_SUFFIX}")),
        Err(_) => Err(Error::InvalidOption("a cache's name must follow the rules of a session id")),
    }
}

fn encode(view: &View, version: &str, content: &[u8]) -> Vec<u8> {
    let (through, hash) = (view.last_offset(), view.head().map(|head| head.hash));
    let hash = hash.as_ref().map_or("-", Digest::as_str);
    let checked = [format!("{through} {hash} {version}\n").as_bytes(), content].concat();
    [format!("{MAGIC}{:016x} ", checksum(&checked)).as_bytes(), &checked].concat()
}

/// Splits what follows [`MAGIC`] into the header and the content, if the checksum is right.
fn decode(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let (stored, checked) = bytes.split_at_checked(17)?;
    if stored != format!("{:016x} ", checksum(checked)).as_bytes() {
        return None;
    }
    let line_end = memchr::memchr(b'\n', checked)?;
    let mut fields = str::from_utf8(&checked[..line_end]).ok()?.splitn(3, ' ');
    let header = Header {
        through: fields.next()?.parse().ok()?,
        hash: Digest::from_hex(fields.next()?),
        version: fields.next()?.to_owned(),
    };
    Some((header, &checked[line_end + 1..]))
}

/// A quick checksum against accidents, such as a crash that leaves part of a file unwritten. Unlike the
/// standard library's hasher, it is the same in every build.
fn checksum(bytes: &[u8]) -> u64 {
    const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |sum: u64, word: u64| (sum ^ word).wrapping_mul(ODD_MULTIPLIER).rotate_left(29);
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(bytes.len() as u64, mix)
}
