//! `journal ls URL`.

use journal_core::{Digest, ErrorKind, Offset, SessionId};
use serde::Serialize;

use super::super::AccessArgs;
use super::archive::Archive;
use super::bucket::Remote;
use super::manifest::Manifest;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::text::{self, DIM, SESSION};
use crate::{Context, report};

#[derive(Debug, Serialize)]
struct Row {
    session: SessionId,
    last_offset: Offset,
    hash: Option<Digest>,
    chained: bool,
    records: u64,
    bytes: u64,
    pushes: u64,
    pushed_at: i64,
}

/// Prints each page of the listing as it comes, so that memory does not grow with the remote.
pub fn list(url: &str, args: &AccessArgs, context: &mut Context) -> Result<()> {
    let remote = Remote::connect(url, args.credentials.instance_credentials)?;
    let (mut token, mut listed, mut unreadable) = (None, 0, 0);
    loop {
        let page = remote.wait(remote.bucket.list("", args.page_size.into(), token.clone()))?;
        let width = page.names.iter().map(String::len).max().unwrap_or(0).clamp(7, 40);
        let archives = page.names.iter().filter_map(|name| Archive::new(&remote.bucket, name).ok());
        let requests = archives.map(|archive| {
            (0, async move { Ok(archive.newest(None).await?.map(|found| (archive.id, found))) })
        });
        for session in remote.window().results(requests) {
            match session {
                Ok(Some((id, manifest))) => {
                    if listed == 0 && !context.json {
                        let header = columns(["LAST PUSH", "SIZE", "HEAD"]);
                        let header = format!("{}  {header}", text::pad("SESSION", width));
                        context.out.line(context.out.paint(DIM, header))?;
                    }
                    print(id, &manifest, width, context)?;
                    listed += 1;
                }
                // Some other folder, or a first push that has not committed.
                Ok(None) => {}
                Err(failure) if matches!(failure.code, "damaged" | "unsupported_remote") => {
                    report::warn(&failure.message);
                    unreadable += 1;
                }
                Err(failure) => return Err(failure),
            }
        }
        context.out.flush()?;
        match page.next {
            None => break,
            next if next == token => {
                return Err(Failure::new(
                    ErrorKind::System,
                    "io",
                    "the server gives the same page again and again",
                ));
            }
            next => token = next,
        }
    }
    if unreadable > 0 {
        let message = format!("{} could not be read; see above", count(unreadable, "session"));
        return Err(Failure::new(ErrorKind::Corrupt, "damaged", message));
    }
    if listed == 0 && !context.json {
        report::warn(&format!("there are no sessions in {}", remote.bucket.location));
    }
    Ok(())
}

fn print(id: SessionId, manifest: &Manifest, width: usize, context: &mut Context) -> Result<()> {
    let (offset, hash) = (manifest.head.offset, manifest.chain_hash());
    if context.json {
        return context.out.json(&Row {
            session: id,
            last_offset: offset,
            hash,
            chained: manifest.chained,
            records: manifest.records(),
            bytes: manifest.size,
            pushes: manifest.number,
            pushed_at: manifest.pushed_at,
        });
    }
    let time = text::local_time(manifest.pushed_at).unwrap_or_default();
    let head = hash.map_or(format!("{offset} (plain)"), |hash| format!("{offset}:{hash}"));
    let session = context.out.paint(SESSION, text::pad(id.as_str(), width));
    context.out.line(format!("{session}  {}", columns([&time, &text::size(manifest.size), &head])))
}

fn columns([time, size, head]: [&str; 3]) -> String {
    format!("{time:16}  {size:>10}  {head}")
}
