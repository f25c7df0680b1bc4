//! `journal verify`.

use journal_checkpoint::{Head, verify, verify_against};
use serde::Serialize;

use crate::failure::Result;
use crate::{Context, report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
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
}

#[derive(Serialize)]
struct SnapshotCounts {
    snapshots: u64,
    snapshots_missing: u64,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    let verified = context.reading("verifying", || match &args.head {
        Some(kept) => verify_against(&reader, kept),
        None => verify(&reader),
    })?;
    let (head, snapshots, snapshots_missing) =
        (verified.head, verified.snapshots, verified.snapshots_missing);
    let named = snapshots + snapshots_missing;
    if context.json {
        let counts = (named > 0).then_some(SnapshotCounts { snapshots, snapshots_missing });
        return context.out.json(&Report { head, counts });
    }
    // Standard output is the head alone, for scripts to keep.
    if snapshots_missing > 0 {
        report::warn(&format!(
            "snapshots that are absent, and so were not checked: {snapshots_missing} of {named}"
        ));
    }
    context.out.line(head)
}
