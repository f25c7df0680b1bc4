//! Stands in for `std::fs` in tests that damage a session behind the store's back.
//!
//! A session's rows are its one segment, and its objects are the files in `snapshots/` and `blobs/`.

pub use std::fs::*;
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use crate::server::sql;

const SEGMENT: &str = "journal/000001.jsonl";

/// A file of a session in the database.
struct Stored {
    schema: String,
    session: i64,
    name: String,
}

impl Stored {
    fn at(path: impl AsRef<Path>) -> Result<Self> {
        let (_, rest) =
            path.as_ref().to_str().unwrap().split_once("schema=").ok_or(ErrorKind::NotFound)?;
        let (schema, rest) = rest.split_once('/').ok_or(ErrorKind::NotFound)?;
        let (id, name) = rest.split_once('/').unwrap_or((rest, ""));
        let rows = sql(&format!("SELECT id FROM {schema}.sessions WHERE name = $1"), &[&id]);
        let session = rows.first().ok_or(ErrorKind::NotFound)?.get(0);
        Ok(Self { schema: schema.to_owned(), session, name: name.trim_end_matches('/').to_owned() })
    }

    fn delete_object(&self) -> bool {
        let Self { schema, session, name } = self;
        let delete = format!(
            "DELETE FROM {schema}.objects WHERE session = $1 AND name = $2 RETURNING upload"
        );
        !sql(&delete, &[session, name]).is_empty()
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let Stored { schema, session, name } = Stored::at(path)?;
    if name == SEGMENT {
        let rows = sql(
            &format!("SELECT line FROM {schema}.records WHERE session = $1 ORDER BY id"),
            &[&session],
        );
        return Ok(rows.iter().flat_map(|row| [row.get(0), "\n"]).collect::<String>().into());
    }
    let content = format!(
        "SELECT (SELECT string_agg(content, '' ORDER BY part) FROM {schema}.parts AS p WHERE p.upload = o.upload)
        FROM {schema}.objects AS o WHERE session = $1 AND name = $2"
    );
    let rows = sql(&content, &[&session, &name]);
    Ok(rows.first().ok_or(ErrorKind::NotFound)?.get::<_, Option<_>>(0).unwrap_or_default())
}

pub fn read_to_string(path: impl AsRef<Path>) -> Result<String> {
    Ok(String::from_utf8(read(path)?).unwrap())
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    let (stored, content) = (Stored::at(path)?, content.as_ref());
    let Stored { schema, session, name } = &stored;
    if name != SEGMENT {
        assert!(name.contains('/'), "a session in a database has no {name}");
        stored.delete_object();
        let (upload, bytes) = (fastrand::i64(..), content.len() as i64);
        sql(
            &format!("INSERT INTO {schema}.objects VALUES ($1, $2, $3, $4)"),
            &[session, &upload, &bytes, name],
        );
        let part = format!(
            "INSERT INTO {schema}.parts (session, upload, part, content) VALUES ($1, $2, 0, $3)"
        );
        sql(&part, &[session, &upload, &content]);
        return Ok(());
    }
    // A line that is unchanged keeps its row, so one that is left out is a row that was deleted.
    let old = sql(
        &format!("DELETE FROM {schema}.records WHERE session = $1 RETURNING id, line"),
        &[session],
    );
    let (text, mut ids) = (String::from_utf8_lossy(content).replace('\0', "#"), Vec::<i64>::new());
    let lines = Vec::from_iter(text.lines());
    for line in &lines {
        let next = ids.last().unwrap_or(&0) + 1;
        let kept =
            old.iter().find(|row| row.get::<_, i64>(0) >= next && row.get::<_, &str>(1) == *line);
        ids.push(kept.map_or(next, |row| row.get(0)));
    }
    let insert = format!(
        "INSERT INTO {schema}.records SELECT $1, id, true, line FROM unnest($2::bigint[], $3::text[]) AS given (id, line)"
    );
    sql(&insert, &[session, &ids, &lines]);
    Ok(())
}

pub fn remove_file(path: impl AsRef<Path>) -> Result<()> {
    Ok(Stored::at(path)?.delete_object().then_some(()).ok_or(ErrorKind::NotFound)?)
}

pub struct Entry(PathBuf);

impl Entry {
    pub fn path(&self) -> PathBuf {
        self.0.clone()
    }
}

/// All the files below a session or one of its folders.
pub fn read_dir(path: impl AsRef<Path>) -> Result<std::vec::IntoIter<Result<Entry>>> {
    let Stored { schema, session, name: folder } = Stored::at(&path)?;
    if folder.contains('/') {
        return Err(ErrorKind::NotADirectory.into());
    }
    let objects =
        sql(&format!("SELECT name FROM {schema}.objects WHERE session = $1"), &[&session]);
    let names = objects.iter().map(|row| row.get(0)).chain([SEGMENT]);
    let below = names.filter_map(|name: &str| Path::new(name).strip_prefix(&folder).ok());
    Ok(Vec::from_iter(below.map(|name| Ok(Entry(path.as_ref().join(name))))).into_iter())
}
