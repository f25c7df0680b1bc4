//! `journal verify`.

use journal_checkpoint::{Head, verify, verify_against};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id
    session: String,
    /// A head that this command printed earlier, which the journal must still contain
    #[arg(long, value_name = "OFFSET:HASH")]
    head: Option<Head>,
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
    let reader = context.find(&args.session)?;
    let verified = context.reading("verifying", || match &args.head {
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
