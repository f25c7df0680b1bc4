//! Checking one session, and judging it by the heads that were kept.

use std::collections::BTreeMap;

use journal_chain::running_hash;
use journal_core::{Digest, Head, Offset};
use journal_fs::{Flaw, Reader, Status, View};

use super::evidence::Kept;
use super::finding::{Finding, Verdict};
use crate::verify::lookup::visit_each;
use crate::verify::session::check_files;
use crate::{Error, ErrorKind, JournalError, Result};

/// Checks every byte of a session. With `kept`, it also gives a verdict. The result is `None` if there is
/// no such session.
pub(super) fn check(reader: &Reader, kept: Option<&Kept>) -> Option<Finding> {
    loop {
        match try_check(reader, kept) {
            Ok(finding) => return Some(finding),
            Err(Error::Journal(JournalError::Replaced { .. })) => {}
            Err(Error::Journal(JournalError::SessionNotFound { .. })) => return None,
            Err(error) => return Some(Finding { error: Some(error), ..Finding::of(reader.id()) }),
        }
    }
}

fn try_check(reader: &Reader, kept: Option<&Kept>) -> Result<Finding> {
    let status = reader.status()?;
    let hashes = hashes_at(&status.view, kept.map_or(&[], |kept| &kept.heads))?;
    let mut finding = Finding::of(reader.id());
    if let Some(damage) = status.view.damage() {
        finding.error = Some(Error::Journal(damage.clone().into()));
    } else {
        let offset = status.view.last_offset();
        finding.head = hashes.get(&offset).map(|&hash| Head { offset, hash });
        finding.error = file_error(reader, &status)?;
    }
    if let Some(kept) = kept {
        let (verdict, reasons) = judge(&status, &hashes, finding.error.as_ref(), kept);
        finding.verdict = Some(verdict);
        finding.reason = (!reasons.is_empty()).then(|| reasons.join("; "));
    }
    Ok(finding)
}

/// The hashes that the session has at its end, and at the offsets of `heads`.
fn hashes_at(view: &View, heads: &[Head]) -> Result<BTreeMap<Offset, Digest>> {
    let mut offsets = Vec::from_iter(heads.iter().map(|head| head.offset));
    offsets.retain(|offset| (view.first_offset()..view.last_offset()).contains(offset));
    offsets.sort_unstable();
    offsets.dedup();
    let mut hashes = BTreeMap::from([(Offset::ZERO, Digest::GENESIS)]);
    let mut last = Digest::GENESIS;
    if let Some(head) = view.head() {
        last = head.hash;
        visit_each(view, &offsets, |record| {
            hashes.extend(record.hash().map(|hash| (record.offset(), hash)));
            Ok(())
        })?;
    } else {
        view.records(..=view.last_offset()).visit::<Error>(|line| {
            last = running_hash(&last, line.line());
            if offsets.binary_search(&line.offset()).is_ok() {
                hashes.insert(line.offset(), last);
            }
            Ok(())
        })?;
    }
    hashes.insert(view.last_offset(), last);
    Ok(hashes)
}

/// What is wrong with the session's snapshots and blobs, if anything is.
fn file_error(reader: &Reader, status: &Status) -> Result<Option<Error>> {
    let mut gone = match check_files(reader, status) {
        Ok(files) => files.blobs_gone,
        Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(Some(error)),
        Err(error) => return Err(error),
    };
    if !gone.is_empty() {
        // A writer may have erased a blob, or replaced the session, since the records were read.
        let now = reader.status()?.blobs;
        gone.retain(|(_, hash)| now.is_wanted(hash));
    }
    Ok(gone.iter().min().map(|&(offset, hash)| Error::BlobGone {
        hash: Box::new(hash),
        offset,
        others: gone.len() as u64 - 1,
    }))
}

/// The verdict on a session that is there, and the reasons for it.
fn judge(
    status: &Status,
    hashes: &BTreeMap<Offset, Digest>,
    error: Option<&Error>,
    kept: &Kept,
) -> (Verdict, Vec<String>) {
    let (verdict, reason) = judge_by_heads(status, hashes, error, &kept.heads);
    let reasons = reason.into_iter().chain(kept.faults.iter().cloned()).collect();
    let is_vouched_for = kept.faults.is_empty();
    (if is_vouched_for || verdict.is_tampering() { verdict } else { Verdict::Rewritten }, reasons)
}

fn judge_by_heads(
    status: &Status,
    hashes: &BTreeMap<Offset, Digest>,
    error: Option<&Error>,
    heads: &[Head],
) -> (Verdict, Option<String>) {
    let Some(reached) = heads.iter().map(|head| head.offset).max() else {
        return (Verdict::New, None);
    };
    let (last, damage) = (status.view.last_offset(), status.view.damage());
    let rewritten = |reason: String| (Verdict::Rewritten, Some(reason));
    let differs =
        |head: &&Head| head.offset <= last && hashes.get(&head.offset) != Some(&head.hash);
    let first_difference = heads.iter().filter(differs).map(|head| head.offset).min();
    let is_short = last < reached;

    if (first_difference.is_some() || is_short)
        && status.meta.as_ref().is_some_and(|meta| meta.generation() > 0)
    {
        return rewritten("it says that it was replaced, as by a redaction or a pruning".into());
    } else if let Some(offset) = first_difference {
        return rewritten(format!("its records up to offset {offset} are not those that it had"));
    } else if is_short && damage.is_none_or(|it| matches!(it.flaw, Flaw::Shortened(_))) {
        let reason = format!("it ends at offset {last}, but it had reached offset {reached}");
        return (Verdict::Cut, Some(reason));
    } else if error.is_some_and(|error| error.offset().is_none_or(|offset| offset <= reached)) {
        return rewritten(format!("what it held up to offset {reached} is no longer whole"));
    }
    let ledger = &status.blobs;
    let is_erased_since = |hash: &Digest| {
        ledger.named_at(hash).is_some_and(|offset| offset <= reached)
            && ledger.erased_at(hash) > Some(reached)
    };
    match ledger.erased().filter(is_erased_since).count() {
        _ if last == reached => (Verdict::Unchanged, None),
        0 => (Verdict::Grown, None),
        erased => (Verdict::Grown, Some(format!("the new records erase {erased} of its blobs"))),
    }
}
