//! `journal blob`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use journal_core::{BlobRef, Digest};
use journal_fs::{Blob, Journal};

use super::creation::{CreationArgs, from_here};
use super::sessions::LockArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};

/// The most bytes that go to a terminal as one line.
const TERMINAL_LINE_BYTES: u64 = 1 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Store a file of up to 1 GiB, and print the value that stands for it in an event
    Put {
        /// The session's id; it is created if needed
        session: String,
        /// The content [default: standard input]
        file: Option<PathBuf>,
        /// Its media type, such as image/png
        #[arg(long, value_name = "TYPE")]
        media: Option<String>,
        #[command(flatten)]
        creation: CreationArgs,
    },
    /// Print a blob, having checked it against its hash
    Get {
        /// The session's id, a unique prefix of it, or its framework's id
        session: String,
        /// The blob's hash, or its path blobs/HASH
        #[arg(value_parser = parse_hash)]
        hash: Digest,
    },
    /// Delete a blob's file for good, and record that
    Erase {
        /// The session's id
        session: String,
        /// The blob's hash, or its path blobs/HASH
        #[arg(value_parser = parse_hash)]
        hash: Digest,
        #[command(flatten)]
        lock: LockArgs,
    },
}

fn parse_hash(text: &str) -> Result<Digest, &'static str> {
    let hash = BlobRef::hash_in(text).or_else(|| Digest::from_hex(&text.to_ascii_lowercase()));
    hash.ok_or("a blob's hash is 64 hex digits")
}

pub fn run(command: Command, context: &mut Context) -> Result<()> {
    match command {
        Command::Put { session, file, media, creation } => {
            let file = file.filter(|file| file != Path::new("-"));
            // A mistyped path must not leave a new session behind.
            if let Some(file) = &file {
                refuse_unreadable(file)?;
            }
            let mut options = creation.options(&session, &context.store)?;
            if !context.store.reader(&session)?.exists()? {
                options = from_here(options);
            }
            let journal = context.store.open(&session, options)?;
            let blob = match &file {
                Some(file) => put(&journal, file, media.as_deref())?,
                None => journal.put_blob(io::stdin().lock(), media.as_deref())?,
            };
            journal.close()?;
            context.out.json(&blob)
        }
        Command::Get { session, hash } => {
            let reader = context.find(&session)?;
            let blob = context.reading("checking", || reader.open_blob(&hash))?;
            if context.out.is_terminal() { show(blob, context) } else { print(blob) }
        }
        Command::Erase { session, hash, lock } => {
            let journal = lock.open(&session, context)?;
            let erased = journal.erase_blob(&hash)?;
            journal.close()?;
            let (path, offset) = (BlobRef::path_of(&hash), erased.offset);
            if context.json {
                let report =
                    serde_json::json!({"path": path, "offset": offset, "deleted": erased.deleted});
                return context.out.json(&report);
            }
            context.out.line(format_args!("erased {path}, as offset {offset} records"))
        }
    }
}

/// Stores the file at `path` in an open session. The result, as JSON, is what `blob put` prints.
pub fn put(journal: &Journal, path: &Path, media: Option<&str>) -> Result<BlobRef> {
    refuse_unreadable(path)?;
    Ok(journal.put_blob_file(path, media)?)
}

/// Refuses a path at which there is nothing, or a directory.
fn refuse_unreadable(path: &Path) -> Result<()> {
    let cause = match path.metadata() {
        Ok(found) if found.is_dir() => io::ErrorKind::IsADirectory.into(),
        Ok(_) => return Ok(()),
        Err(cause) => cause,
    };
    Err(Failure::io(&format!("could not read {}", path.display()), &cause))
}

fn read_failed(cause: io::Error) -> Failure {
    Failure::io("could not read the blob", &cause)
}

/// Copies the content to standard output, as it is.
fn print(blob: Blob) -> Result<()> {
    let (mut content, mut out) = (BufReader::with_capacity(128 << 10, blob), io::stdout().lock());
    loop {
        let chunk = content.fill_buf().map_err(read_failed)?;
        let count = chunk.len();
        if count == 0 {
            return out.flush().map_err(Failure::output);
        }
        out.write_all(chunk).map_err(Failure::output)?;
        content.consume(count);
    }
}

/// Prints the content line by line, with whatever could drive the terminal spelled out.
fn show(blob: Blob, context: &mut Context) -> Result<()> {
    let (mut content, mut line) = (BufReader::new(blob), Vec::new());
    loop {
        line.clear();
        let mut bounded = content.by_ref().take(TERMINAL_LINE_BYTES);
        if bounded.read_until(b'\n', &mut line).map_err(read_failed)? == 0 {
            return Ok(());
        }
        context.out.raw_line(line.strip_suffix(b"\n").unwrap_or(&line), true)?;
    }
}
