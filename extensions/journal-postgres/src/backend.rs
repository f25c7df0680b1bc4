//! The calls of a [`Backend`], each as one statement.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use journal_core::{Digest, ErrorKind, JsonBuf, Offset, SessionId};
use journal_fs::backend::{
    Backend, Change, Described, Fence, Incarnation, Lock, NewSession, Object, Page, Removing, Span,
    Stored, Upload, Verdict, Which,
};
use journal_fs::{Error, Result, Summaries, Summary, SummaryQuery};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::connection::Database;
use crate::locks::{LEASE, Locks};
use crate::tables::{Param, Tables, column};

/// Deleting takes time in proportion to what is deleted, which the caller doesn't know.
const TIME_TO_DELETE: Duration = Duration::from_secs(600);
/// The server may sort all the sessions before it sends the first.
const TIME_TO_LIST: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Postgres {
    tables: Arc<Tables>,
    locks: Arc<Locks>,
}

impl Postgres {
    pub fn new(database: Arc<Database>) -> Self {
        let tables = Arc::new(Tables::new(database));
        Self { locks: Arc::new(Locks::new(tables.clone())), tables }
    }

    /// Calls the function `remove` of `tables.sql`. `fences` is empty, or has one fence for each session.
    fn remove_rows(
        &self,
        names: &[Option<&str>],
        ids: &[Option<i64>],
        fences: &[Fence],
    ) -> Result<Verdict> {
        let lasts = Vec::from_iter(fences.iter().map(|fence| number(fence.last.get())));
        let hashes = Vec::from_iter(fences.iter().map(|it| it.hash.as_ref().map(Digest::as_str)));
        let params = |is_retry| -> Vec<Param<'_>> {
            vec![
                (&names, Type::TEXT_ARRAY),
                (&ids, Type::INT8_ARRAY),
                (&lasts, Type::INT8_ARRAY),
                (&hashes, Type::TEXT_ARRAY),
                retry_flag(is_retry),
            ]
        };
        let rows =
            self.tables.query("SELECT @.remove($1, $2, $3, $4, $5)", params, TIME_TO_DELETE)?;
        self.verdict(rows.first())
    }

    /// Commits a change that only adds one line to a session that has others.
    fn append(&self, change: &Change<'_>, line: &str) -> Result<Verdict> {
        let Change { fence, last_event_at, .. } = change;
        let last = number(fence.last.get());
        let [hash, new_hash] =
            [&fence.hash, &change.hash].map(|hash| hash.as_ref().map(Digest::as_str));
        let params = |is_retry| -> Vec<Param<'_>> {
            vec![
                (&fence.incarnation.0, Type::INT8),
                (&last, Type::INT8),
                (&hash, Type::TEXT),
                (&fence.epoch, Type::INT8),
                retry_flag(is_retry),
                (&line, Type::TEXT),
                (&new_hash, Type::TEXT),
                (last_event_at, Type::INT8),
            ]
        };
        let sql = format!("SELECT @.append($1, $2, $3, $4, {LEASE}, $5, $6, $7, $8)");
        self.verdict(self.tables.query(&sql, params, time_for(line.len() as u64))?.first())
    }

    fn verdict(&self, row: Option<&Row>) -> Result<Verdict> {
        Ok(match row.map(|row| column(row, 0)).transpose()? {
            Some("done") => Verdict::Done,
            Some("locked") => Verdict::Locked,
            Some("overtaken") => Verdict::Overtaken,
            Some("gone") | None => Verdict::Gone,
            Some(_) => {
                return Err(Error::Backend {
                    class: ErrorKind::System.named("database_connection_lost").reopen(true),
                    message: format!(
                        "the answer of {} was lost, and someone else has had the session since, so it is \
                         unknown whether the write was stored",
                        self.location()
                    ),
                });
            }
        })
    }
}

/// A session's name or else its id, as our functions take them.
fn name_and_id(session: Which<'_>) -> (Option<&str>, Option<i64>) {
    match session {
        Which::Name(name) => (Some(name.as_str()), None),
        Which::Incarnation(id) => (None, Some(id.0)),
    }
}

fn number(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

fn offset(value: i64) -> Offset {
    Offset::new(value.unsigned_abs()).min(Offset::MAX)
}

/// A hash that can't be read must not pass for the lack of a chain.
fn digest(hash: Option<&str>) -> Option<Digest> {
    hash.map(|hash| Digest::from_hex(hash).unwrap_or(Digest::GENESIS))
}

/// No id has a character beyond `z`, so all that start with a prefix sort before that prefix and a `~`.
fn can_start_an_id(prefix: &str) -> bool {
    prefix.bytes().all(|byte| (b'-'..=b'z').contains(&byte))
}

fn micros(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros().try_into().unwrap_or(i64::MAX))
}

fn retry_flag(is_retry: bool) -> Param<'static> {
    (if is_retry { &true } else { &false }, Type::BOOL)
}

/// A second for each MiB that has to travel or be read.
fn time_for(bytes: u64) -> Duration {
    Duration::from_secs(bytes >> 20)
}

impl Backend for Postgres {
    fn location(&self) -> &str {
        self.tables.location()
    }

    fn new_id(&self) -> Result<i64> {
        let id = getrandom::u64().map_err(|error| Error::Backend {
            class: ErrorKind::System.named("io"),
            message: format!("the system gave no random number: {error}"),
        });
        id.map(|id| number(id >> 1))
    }

    fn list(&self, prefix: &str) -> Result<Vec<SessionId>> {
        if !can_start_an_id(prefix) {
            return Ok(Vec::new());
        }
        let sql = "SELECT name FROM @.sessions WHERE name >= $1 AND name < $1 || '~' ORDER BY name";
        let rows = self.tables.query(sql, |_| vec![(&prefix, Type::TEXT)], Duration::ZERO)?;
        Ok(rows.iter().filter_map(|row| column::<&str>(row, 0).ok()?.parse().ok()).collect())
    }

    fn describe_all(&self) -> Result<Vec<Described>> {
        let sql = "SELECT name, meta, last_event_at, written_at, id, last_offset, last_hash,
            coalesce(locked_until > clock_timestamp(), false) FROM @.sessions WHERE name IS NOT NULL ORDER BY name";
        let mut all = Vec::new();
        for row in self.tables.query(sql, |_| Vec::new(), TIME_TO_LIST)? {
            let Ok(id) = column::<&str>(&row, 0)?.parse() else { continue };
            let fence = Fence {
                incarnation: Incarnation(column(&row, 4)?),
                last: offset(column(&row, 5)?),
                hash: digest(column(&row, 6)?),
                epoch: None,
            };
            all.push(Described {
                id,
                meta: column(&row, 1)?,
                last_event_at: column(&row, 2)?,
                written_at: micros(column(&row, 3)?),
                fence,
                is_locked: column(&row, 7)?,
            });
        }
        Ok(all)
    }

    fn summaries(&self, query: &SummaryQuery) -> Result<Summaries> {
        let (SummaryQuery { prefix, containing, before, limit }, mut summaries) =
            (query, Summaries::default());
        if !can_start_an_id(prefix) {
            return Ok(summaries);
        }
        let sql = "WITH fitting AS MATERIALIZED (
                SELECT name, summary_time, summary FROM @.sessions WHERE name >= $1 AND name < $1 || '~'
                AND (summary IS NULL OR summary LIKE ALL ($2) AND ($3 IS NULL OR (summary_time, name) < ($3, $4)))
            )
            SELECT * FROM fitting WHERE summary IS NULL UNION ALL
            (SELECT * FROM fitting WHERE summary IS NOT NULL ORDER BY summary_time DESC, name DESC LIMIT $5)
            ORDER BY summary_time DESC, name DESC";
        // JSON text has no NUL, and a parameter can't have one either.
        let escaped = |piece: &str| {
            piece.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_").replace('\0', "\n")
        };
        let patterns =
            Vec::from_iter(containing.iter().map(|piece| format!("%{}%", escaped(piece))));
        let (time, name) = before.as_ref().map(|(time, id)| (*time, id.as_str())).unzip();
        let limit = limit.map(|limit| number(limit as u64));
        let params = |_| -> Vec<Param<'_>> {
            vec![
                (prefix, Type::TEXT),
                (&patterns, Type::TEXT_ARRAY),
                (&time, Type::INT8),
                (&name, Type::TEXT),
                (&limit, Type::INT8),
            ]
        };
        for row in self.tables.query(sql, params, Duration::ZERO)? {
            let Ok(id) = column::<&str>(&row, 0)?.parse() else { continue };
            let json = column::<Option<&str>>(&row, 2)?.and_then(|text| JsonBuf::parse(text).ok());
            match column::<Option<i64>>(&row, 1)?.zip(json) {
                Some((time, json)) => summaries.found.push((id, Summary { time, json })),
                None => summaries.unknown.push(id),
            }
        }
        Ok(summaries)
    }

    fn read(&self, session: Which<'_>, span: Option<Span>) -> Result<Option<Page>> {
        let none = Span { offsets: Offset::FIRST..=Offset::ZERO, from_end: false, max_bytes: 0 };
        let ((name, id), Span { offsets, from_end, max_bytes }) =
            (name_and_id(session), span.unwrap_or(none));
        let (first, last) = offsets.into_inner();
        let [low, high, max_bytes] = [first.get(), last.get(), max_bytes].map(number);
        let params = |_| -> Vec<Param<'_>> {
            vec![
                (&name, Type::TEXT),
                (&id, Type::INT8),
                (&low, Type::INT8),
                (&high, Type::INT8),
                (&from_end, Type::BOOL),
                (&max_bytes, Type::INT8),
            ]
        };
        let rows = self.tables.query(
            "SELECT * FROM @.read($1, $2, $3, $4, $5, $6)",
            params,
            Duration::ZERO,
        )?;
        let Some(row) = rows.first() else { return Ok(None) };
        let session = Stored {
            incarnation: Incarnation(column(row, 0)?),
            meta: column(row, 1)?,
            first: offset(column(row, 2)?),
            last: offset(column(row, 3)?),
            hash: digest(column(row, 4)?),
            bytes: column::<i64>(row, 5)?.unsigned_abs(),
            written_at: micros(column(row, 9)?),
            writer_pid: column::<Option<i32>>(row, 6)?.map(i32::unsigned_abs),
        };
        let offsets = match column::<Option<i64>>(row, 7)?.map(offset) {
            Some(cut) if from_end => cut..=last,
            cut => first..=cut.unwrap_or(last),
        };
        let text = column::<Option<&str>>(row, 8)?.map(|lines| [lines.as_bytes(), b"\n"].concat());
        Ok(Some(Page { session, offsets, text: text.unwrap_or_default() }))
    }

    fn start_of_window(
        &self,
        session: Incarnation,
        last: Offset,
        records: u64,
        bytes: u64,
    ) -> Result<Offset> {
        let values = [session.0, number(last.get()), number(records), number(bytes)];
        let params = |_| values.iter().map(|value| (value as _, Type::INT8)).collect();
        let rows = self.tables.query(
            "SELECT @.start_of_window($1, $2, $3, $4)",
            params,
            Duration::ZERO,
        )?;
        rows.first().map_or(Ok(Offset::ZERO), |row| column(row, 0).map(offset))
    }

    fn lock(&self, name: &SessionId, new: Option<&NewSession>) -> Result<Option<Box<dyn Lock>>> {
        let (text, epoch, pid) = (name.as_str(), self.new_id()?, std::process::id().cast_signed());
        let (id, meta) = (new.map(|new| new.incarnation.0), new.map(|new| new.meta.as_str()));
        let hash = new.and_then(|new| new.hash.as_ref()).map(Digest::as_str);
        let params = |_| -> Vec<Param<'_>> {
            vec![
                (&text, Type::TEXT),
                (&epoch, Type::INT8),
                (&pid, Type::INT4),
                (&id, Type::INT8),
                (&meta, Type::TEXT),
                (&hash, Type::TEXT),
            ]
        };
        let sql = format!("SELECT * FROM @.lock($1, $2, $3, {LEASE}, $4, $5, $6)");
        let row = match new {
            Some(_) => Some(self.tables.query_creating(&sql, params, Duration::ZERO)?),
            None => self.tables.query(&sql, params, Duration::ZERO)?.pop(),
        };
        match (self.verdict(row.as_ref())?, row) {
            (Verdict::Done, Some(row)) => {
                Ok(Some(self.locks.keep(Incarnation(column(&row, 1)?), epoch)))
            }
            (Verdict::Locked, _) => Err(Error::Locked { session: name.clone(), pid: None }),
            _ => Ok(None),
        }
    }

    fn commit(&self, change: &Change<'_>) -> Result<Verdict> {
        let Change { fence, create, lines, meta, summary, deleted, added, .. } = change;
        let [last, new_last] = [fence.last, change.last].map(|offset| number(offset.get()));
        let [hash, new_hash] =
            [&fence.hash, &change.hash].map(|hash| hash.as_ref().map(Digest::as_str));
        let (name, created_meta) =
            create.map(|(name, new)| (name.as_str(), new.meta.as_str())).unzip();
        let (summary, summary_time) = summary.map(|it| (it.json.text(), it.time)).unzip();
        let is_draft = create.is_some_and(|(_, new)| new.is_draft);
        let names = Vec::from_iter(added.iter().map(|it| it.name.as_str()));
        let uploads = Vec::from_iter(added.iter().map(|it| it.upload.0));
        let staged = Vec::from_iter(added.iter().map(|it| it.staged_parts.cast_signed()));
        let last_parts = Vec::from_iter(added.iter().map(|it| it.last_part.as_slice()));
        let sizes = Vec::from_iter(added.iter().map(|it| number(it.bytes)));

        // Most changes only append, and the server is quicker without the other arguments.
        let is_plain = create.is_none() && meta.is_none() && deleted.is_empty() && added.is_empty();
        if let [line] = lines.as_slice()
            && is_plain
            && summary.is_none()
            && last > 0
            && new_last == last + 1
        {
            return self.append(change, line);
        }
        let others =
            if is_plain { "" } else { ", $12, $13, $14, $15, $16, $17, $18, $19, $20, $21" };
        let sql = format!(
            "SELECT @.commit($1, $2, $3, $4, {LEASE}, $5, $6, $7, $8, $9, $10, $11{others})"
        );
        let params = |is_retry| {
            let mut params: Vec<Param<'_>> = vec![
                (&fence.incarnation.0, Type::INT8),
                (&last, Type::INT8),
                (&hash, Type::TEXT),
                (&fence.epoch, Type::INT8),
                retry_flag(is_retry),
                (lines, Type::TEXT_ARRAY),
                (&new_last, Type::INT8),
                (&new_hash, Type::TEXT),
                (&change.last_event_at, Type::INT8),
                (&summary, Type::TEXT),
                (&summary_time, Type::INT8),
                (meta, Type::TEXT),
                (&name, Type::TEXT),
                (&created_meta, Type::TEXT),
                (&is_draft, Type::BOOL),
                (deleted, Type::TEXT_ARRAY),
                (&names, Type::TEXT_ARRAY),
                (&uploads, Type::INT8_ARRAY),
                (&staged, Type::INT4_ARRAY),
                (&last_parts, Type::BYTEA_ARRAY),
                (&sizes, Type::INT8_ARRAY),
            ];
            params.truncate(if is_plain { 11 } else { params.len() });
            params
        };
        let bytes =
            lines.iter().map(|line| line.len() as u64).chain(added.iter().map(|it| it.bytes)).sum();
        let time = if deleted.is_empty() { time_for(bytes) } else { TIME_TO_DELETE };
        let row = match create {
            Some(_) => Some(self.tables.query_creating(&sql, params, time)?),
            None => self.tables.query(&sql, params, time)?.pop(),
        };
        self.verdict(row.as_ref())
    }

    fn stage(&self, session: Incarnation, upload: Upload, part: u32, bytes: &[u8]) -> Result<()> {
        // The commit that names the upload checks that the parts are there, and makes them durable.
        let sql = "WITH staged AS (
                INSERT INTO @.parts (session, upload, part, content) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING
            ) SELECT set_config('synchronous_commit', 'off', true)";
        let part = part.cast_signed();
        let params = |_| -> Vec<Param<'_>> {
            vec![
                (&session.0, Type::INT8),
                (&upload.0, Type::INT8),
                (&part, Type::INT4),
                (&bytes, Type::BYTEA),
            ]
        };
        self.tables.query_creating(sql, params, time_for(bytes.len() as u64)).map(drop)
    }

    fn discard(&self, session: Incarnation, uploads: &[Upload]) -> Result<()> {
        let sql = "DELETE FROM @.parts WHERE session = $1 AND upload = ANY ($2)
            AND upload NOT IN (SELECT upload FROM @.objects WHERE session = $1)";
        let uploads = Vec::from_iter(uploads.iter().map(|upload| upload.0));
        let params =
            |_| -> Vec<Param<'_>> { vec![(&session.0, Type::INT8), (&uploads, Type::INT8_ARRAY)] };
        self.tables.query(sql, params, TIME_TO_DELETE).map(drop)
    }

    fn objects(&self, session: Which<'_>, name: Option<&str>) -> Result<Vec<Object>> {
        let sql = "SELECT session, name, upload, bytes FROM @.objects
            WHERE session = coalesce($2, (SELECT id FROM @.sessions WHERE name = $1)) AND ($3 IS NULL OR name = $3)
            ORDER BY name";
        let (session_name, id) = name_and_id(session);
        let params = |_| -> Vec<Param<'_>> {
            vec![(&session_name, Type::TEXT), (&id, Type::INT8), (&name, Type::TEXT)]
        };
        let object = |row: &Row| {
            let (session, upload) = (Incarnation(column(row, 0)?), Upload(column(row, 2)?));
            Ok(Object {
                session,
                name: column(row, 1)?,
                upload,
                bytes: column::<i64>(row, 3)?.unsigned_abs(),
            })
        };
        self.tables.query(sql, params, Duration::ZERO)?.iter().map(object).collect()
    }

    fn read_part(&self, object: &Object, part: u32) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT content FROM @.parts WHERE session = $1 AND upload = $2 AND part = $3";
        let part = part.cast_signed();
        let params = |_| -> Vec<Param<'_>> {
            vec![
                (&object.session.0, Type::INT8),
                (&object.upload.0, Type::INT8),
                (&part, Type::INT4),
            ]
        };
        self.tables
            .query(sql, params, Duration::ZERO)?
            .first()
            .map(|row| column(row, 0))
            .transpose()
    }

    fn publish(&self, draft: Incarnation, replaces: Option<&Fence>) -> Result<Verdict> {
        let (old, last) = replaces.map(|old| (old.incarnation.0, number(old.last.get()))).unzip();
        let hash = replaces.and_then(|old| old.hash.as_ref()).map(Digest::as_str);
        let epoch = replaces.and_then(|old| old.epoch);
        let params = |is_retry| -> Vec<Param<'_>> {
            vec![
                (&draft.0, Type::INT8),
                retry_flag(is_retry),
                (&old, Type::INT8),
                (&last, Type::INT8),
                (&hash, Type::TEXT),
                (&epoch, Type::INT8),
            ]
        };
        let rows = self.tables.query(
            "SELECT @.publish($1, $2, $3, $4, $5, $6)",
            params,
            TIME_TO_DELETE,
        )?;
        self.verdict(rows.first())
    }

    fn remove(&self, sessions: Removing<'_>) -> Result<Verdict> {
        match sessions {
            Removing::Draft(draft) => self.remove_rows(&[None], &[Some(draft.0)], &[]),
            Removing::Unchanged(sessions) => {
                let names = Vec::from_iter(sessions.iter().map(|(name, _)| Some(name.as_str())));
                let fences = Vec::from_iter(sessions.iter().map(|(_, fence)| *fence));
                let ids = Vec::from_iter(fences.iter().map(|fence| Some(fence.incarnation.0)));
                self.remove_rows(&names, &ids, &fences)
            }
            Removing::Name(name) => loop {
                let (sql, name) = ("SELECT id FROM @.sessions WHERE name = $1", name.as_str());
                let rows = self.tables.query(sql, |_| vec![(&name, Type::TEXT)], Duration::ZERO)?;
                let id = rows.first().map(|row| column(row, 0)).transpose()?;
                match self.remove_rows(&[Some(name)], &[id], &[])? {
                    // Another session has taken the name since its id was read.
                    Verdict::Overtaken => {}
                    verdict => return Ok(verdict),
                }
            },
        }
    }

    fn removed_names(&self, name: Option<&SessionId>) -> Result<Vec<SessionId>> {
        let (sql, name) = (
            "SELECT name FROM @.removed WHERE $1 IS NULL OR name = $1",
            name.map(SessionId::as_str),
        );
        let rows = self.tables.query(sql, |_| vec![(&name, Type::TEXT)], Duration::ZERO)?;
        Ok(rows.iter().filter_map(|row| column::<&str>(row, 0).ok()?.parse().ok()).collect())
    }

    fn set_removed(&self, name: &SessionId, is_removed: bool) -> Result<()> {
        let name = name.as_str();
        let params = |_| -> Vec<Param<'_>> { vec![(&name, Type::TEXT)] };
        if is_removed {
            let sql = "WITH noted AS (INSERT INTO @.removed VALUES ($1) ON CONFLICT DO NOTHING)
                SELECT @.commit_durably()";
            return self.tables.query_creating(sql, params, Duration::ZERO).map(drop);
        }
        self.tables.query("DELETE FROM @.removed WHERE name = $1", params, Duration::ZERO).map(drop)
    }

    fn sweep(&self, dry_run: bool) -> Result<u64> {
        let rows = self.tables.query(
            "SELECT @.sweep($1)",
            |_| vec![(&dry_run, Type::BOOL)],
            TIME_TO_DELETE,
        )?;
        rows.first().map_or(Ok(0), |row| column(row, 0).map(i64::unsigned_abs))
    }
}
