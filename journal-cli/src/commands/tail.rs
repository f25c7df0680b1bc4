//! `journal tail`.

use journal_core::Offset;
use journal_fs::{Depth, Follower};

use crate::context::Context;
use crate::failure::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id
    session: String,
    /// How many of the newest records to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    lines: u64,
    /// Go on printing records as they are appended
    #[arg(short, long)]
    follow: bool,
    /// Start at this offset instead
    #[arg(long, value_name = "N", conflicts_with = "lines")]
    from: Option<Offset>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let view = reader.survey(Depth::Glance)?.intact()?;
    let from = args
        .from
        .unwrap_or(Offset::new(view.last_offset().next().get().saturating_sub(args.lines)));
    // As in `read`, what is there is checked before any of it is printed.
    context
        .reading("checking", || view.records(from..).visit(|_| Ok::<_, journal_fs::Error>(())))?;
    if !args.follow {
        return view.records(from..).visit(|record| context.out.json_line(record.line()));
    }
    let mut follower = view.follow(from);
    // It may hold a very long record.
    drop(view);
    loop {
        while let Some(record) = follower.poll()? {
            context.out.json_line(record.line())?;
        }
        context.out.flush()?;
        std::thread::sleep(Follower::INTERVAL);
    }
}
