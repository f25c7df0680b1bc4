//! `journal verify`.

use std::collections::BTreeMap;
use std::path::Path;

use journal_checkpoint::audit::{
    Evidence, Finding, Verdict, compare_session, compare_store, verify_store,
};
use journal_checkpoint::{Error, ErrorKind, Head, verify, verify_against};
use serde::Serialize;

use super::remote::{self, CredentialArgs};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::text::{BAD, GOOD, SESSION};
use crate::{input, report};

/// That is some eight million sessions.
const MAX_LIST_BYTES: usize = 1 << 30;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id [default: every session]
    session: Option<String>,
    /// A head that this command printed earlier, which the journal must still contain
    #[arg(long, value_name = "OFFSET:HASH", requires = "session", conflicts_with = "against")]
    head: Option<Head>,
    /// Compare with a list that this command printed earlier, or with every push to a remote
    #[arg(long, value_name = "FILE|URL")]
    against: Option<String>,
    #[command(flatten)]
    credentials: CredentialArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    head: Head,
    /// Left out for a session whose checkpoints name no snapshot.
    #[serde(flatten)]
    counts: Option<SnapshotCounts>,
    /// Left out for a session that should have no blob.
    #[serde(flatten)]
    blob_counts: Option<BlobCounts>,
}

#[derive(Serialize)]
struct BlobCounts {
    blobs: u64,
    blobs_missing: u64,
}

#[derive(Serialize)]
struct SnapshotCounts {
    snapshots: u64,
    snapshots_missing: u64,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    match (&args.session, &args.against) {
        (session, Some(against)) => {
            compare(session.as_deref(), &evidence(against, &args.credentials)?, context)
        }
        (Some(session), None) => verify_one(session, args.head, context),
        (None, None) => list_heads(context),
    }
}

/// It is read before the store, so that a push in the meantime can't make a session seem cut.
fn evidence(against: &str, credentials: &CredentialArgs) -> Result<Evidence> {
    if against.contains("://") {
        return remote::evidence(against, credentials);
    } else if Path::new(against).is_dir() {
        return remote::evidence(&Path::new(".").join(against).to_string_lossy(), credentials);
    }
    let list = input::document(Path::new(against), MAX_LIST_BYTES)?;
    if list.len() > MAX_LIST_BYTES {
        return Err(Failure::usage(format!("{against} is too large to be a list of heads")));
    }
    Ok(Evidence::from_list(&list)?)
}

fn list_heads(context: &mut Context) -> Result<()> {
    let findings: Vec<_> =
        context.reading("verifying", || verify_store(&context.store).map(Iterator::collect))?;
    if findings.is_empty() {
        report::warn(&format!("there are no sessions in {}", context.store.base().display()));
    }
    let printed = findings.iter().try_for_each(|finding| match context.json {
        true => context.out.json(finding),
        false => finding.list_line().map_or(Ok(()), |line| context.out.line(line)),
    });
    conclude(findings, printed.and_then(|()| context.out.flush()))
}

fn compare(session: Option<&str>, evidence: &Evidence, context: &mut Context) -> Result<()> {
    let reader = match session {
        // A session that only the evidence has is missing, and not mistyped.
        Some(id) if id.parse().is_ok_and(|id| evidence.knows(&id)) => {
            Some(context.store.reader(id)?)
        }
        name => name.map(|name| context.find(name)).transpose()?,
    };
    let findings = context.reading("verifying", || match &reader {
        Some(reader) => compare_session(reader, evidence).map(|finding| vec![finding]),
        None => compare_store(&context.store, evidence).map(Iterator::collect),
    })?;
    let printed = match context.json {
        true => findings.iter().try_for_each(|finding| context.out.json(finding)),
        false => print_verdicts(&findings, context),
    };
    conclude(findings, printed.and_then(|()| context.out.flush()))
}

/// Fails if any finding is bad, even if the reader of the output has gone and `printed` says so.
fn conclude(findings: Vec<Finding>, printed: Result<()>) -> Result<()> {
    let tampered = findings.iter().filter(|it| it.verdict.is_some_and(Verdict::is_tampering));
    let tampered = tampered.count() as u64;
    let mut failures = failures(findings);
    if tampered > 0 {
        let verb = if tampered == 1 { "is" } else { "are" };
        let message = format!("{} {verb} cut, rewritten or missing", count(tampered, "session"));
        failures.push(Failure::new(ErrorKind::Corrupt, "head_mismatch", message));
    }
    report::fail_with_last(failures).and(printed)
}

/// Prints each session that is not unchanged, and then how many have each verdict.
fn print_verdicts(findings: &[Finding], context: &mut Context) -> Result<()> {
    let (out, mut counts) = (&mut context.out, BTreeMap::<Verdict, u64>::new());
    for Finding { session, verdict, reason, .. } in findings {
        let Some(verdict) = *verdict else { continue };
        *counts.entry(verdict).or_default() += 1;
        if verdict != Verdict::Unchanged {
            let style = if verdict.is_tampering() { BAD } else { GOOD };
            let verdict = out.paint(style, format_args!("{verdict:9}"));
            let reason = reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            out.line(format_args!("{verdict}  {}{reason}", out.paint(SESSION, session)))?;
        }
    }
    let counts = counts.iter().map(|(verdict, number)| format!(", {number} {verdict}"));
    out.line(
        format!("checked {}", count(findings.len() as u64, "session")) + &String::from_iter(counts),
    )
}

/// What is wrong with the sessions in themselves. Bad data comes last, so that it decides the exit code.
fn failures(findings: Vec<Finding>) -> Vec<Failure> {
    let failures = findings.into_iter().filter_map(|Finding { session, error, .. }| {
        let failure = match error? {
            Error::BlobGone { hash, offset, others } => {
                let advice = format!(
                    "`journal pull` or `journal archive --verify` may bring it back, and \
                     `journal blob erase {session} {hash}` records that it is gone for good"
                );
                Failure::from(Error::BlobGone { hash, offset, others }).advise(advice)
            }
            error => error.into(),
        };
        Some(Failure { message: format!("{session}: {}", failure.message), ..failure })
    });
    let mut failures = Vec::from_iter(failures);
    failures.sort_by_key(|failure| failure.kind == ErrorKind::Corrupt);
    failures
}

fn verify_one(session: &str, kept: Option<Head>, context: &mut Context) -> Result<()> {
    let reader = context.find(session)?;
    let verified = context.reading("verifying", || match &kept {
        Some(kept) => verify_against(&reader, kept),
        None => verify(&reader),
    })?;
    let (head, snapshots, snapshots_missing) =
        (verified.head, verified.snapshots, verified.snapshots_missing);
    let named = snapshots + snapshots_missing;
    let (blobs, blobs_missing) = (verified.blobs, verified.blobs_missing);
    let named_blobs = blobs + blobs_missing;
    if context.json {
        let counts = (named > 0).then_some(SnapshotCounts { snapshots, snapshots_missing });
        let blob_counts = (named_blobs > 0).then_some(BlobCounts { blobs, blobs_missing });
        return context.out.json(&Report { head, counts, blob_counts });
    }
    // Standard output is the head alone, for scripts to keep.
    let absent = [("snapshots", snapshots_missing, named), ("blobs", blobs_missing, named_blobs)];
    for (files, missing, named) in absent {
        if missing > 0 {
            report::warn(&format!(
                "{files} that are absent, and so were not checked: {missing} of {named}"
            ));
        }
    }
    context.out.line(head)
}
