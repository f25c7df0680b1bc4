//! `journal verify`.

use journal_chain::{Head, Verdict, verify, verify_against};
use journal_core::ErrorKind;
use journal_fs::Error;

use crate::Context;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id
    session: String,
    /// A head that this command printed earlier, which the journal must still contain
    #[arg(long, value_name = "OFFSET:HASH")]
    head: Option<Head>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    let verdict = context.reading("verifying", || match &args.head {
        Some(kept) => verify_against(&reader, kept),
        None => verify(&reader),
    });
    match verdict? {
        Verdict::Ok(head) if context.json => context.out.json(&head),
        Verdict::Ok(head) => context.out.line(head),
        Verdict::Broken(damage) => Err(Error::from(damage).into()),
        Verdict::Unchained => Err(Error::Unchained(reader.id().clone()).into()),
        Verdict::HeadMismatch { found, head } => {
            let offset = args.head.map(|kept| kept.offset);
            let finding = match found {
                Some(hash) => {
                    format!("its record {} has the hash {hash}", offset.unwrap_or_default())
                }
                None => format!("it ends at offset {}", head.offset),
            };
            let message = format!(
                "the chain is whole but does not contain that head: {finding}. Either the head is \
                 another session's, or this one was rewritten or cut; compare it with a backup"
            );
            Err(Failure { offset, ..Failure::new(ErrorKind::Corrupt, "head_mismatch", message) })
        }
    }
}
