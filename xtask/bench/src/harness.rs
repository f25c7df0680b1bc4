//! What a harness's long turns, undos and pictures cost.

use anyhow::Result;
use journal_checkpoint::folds::Context;
use journal_checkpoint::{AgentEvent, Durability, Journal, Options, Projection, Store, json};

use crate::bench::Bench;
use crate::report::{Report, Target, interleave, time};
use crate::workload::Workload;

/// How many bytes of records come between two compactions: a context of about 200,000 tokens.
const CONTEXT_BYTES: usize = 800_000;

/// One turn of this many bytes that is still open, compacted and saved as a harness would.
fn long_turn(store: &Store, session: &str, workload: &Workload, bytes: usize) -> Result<()> {
    let journal = store.open(session, Options::default().durability(Durability::Batched))?;
    journal.append(AgentEvent::turn_started("t", "Port the code base"))?;
    let mut view = Projection::resume(&journal, Context)?;
    let (mut written, mut compacted_at) = (0, 0);
    for output in workload.cycle() {
        journal.append_many([
            AgentEvent::tool_use("t", "c", "read", json!({})),
            AgentEvent::tool_result("t", "c", "read", output),
        ])?;
        // The call, the escapes and the stamps add about this much.
        written += output.len() + 750;
        if written >= bytes {
            break;
        }
        if written > compacted_at + CONTEXT_BYTES {
            journal.append(AgentEvent::compaction("The story so far.", None))?;
            drop(view.save_if_due()?);
            compacted_at = written;
        }
    }
    Ok(journal.close()?)
}

pub fn resume_mid_turn(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let dir = bench.scratch()?;
    let sessions = [("1GB", 1_000_000_000), ("100MB", 100_000_000)];
    for (session, bytes) in sessions {
        // Both end half way to the next compaction.
        long_turn(&journal_chain::store(&dir), session, workload, bytes + CONTEXT_BYTES / 2)?;
    }
    bench.settle()?;
    let [large, small] = interleave(bench.repeats * 3, |side| {
        bench.time_command(dir.path(), &format!("resume {} --fold context", sessions[side].0))
    })?;
    let work = ("`resume` with `context`, in one turn of 1 GB", workload.name, "ms");
    report.compare(work, &large, "the same, 100 MB", &small, Target::AtMost(1.5));
    Ok(())
}

fn turn(
    journal: &Journal,
    view: &mut Projection<Context>,
    start: AgentEvent,
    text: &str,
) -> Result<()> {
    journal.append_many([
        start,
        AgentEvent::message("t", text),
        AgentEvent::turn_completed("t", json!({})),
    ])?;
    Ok(view.save_if_due().map(drop)?)
}

pub fn undos(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let [many, few] = interleave(bench.repeats, |side| {
        let dir = bench.scratch()?;
        let journal = journal_chain::store(&dir).open("s", Options::default())?;
        let (mut view, text) = (Projection::resume(&journal, Context)?, workload.take(8).concat());
        let start = || AgentEvent::turn_started("t", "Try it another way");
        (0..10).try_for_each(|_| turn(&journal, &mut view, start(), &text))?;
        let turn_and_undo = |_| {
            turn(&journal, &mut view, start(), &text)?;
            time(|| Ok(view.undo_turn()?))
        };
        (0..[1000, 100][side]).map(turn_and_undo).sum()
    })?;
    let work = ("1,000 undos, each after a new turn", workload.name, "ms");
    report.compare(work, &many, "100 undos", &few, Target::AtMost(12.0));
    Ok(())
}

pub fn undos_in_a_row(bench: &Bench, workload: &Workload, report: &mut Report) -> Result<()> {
    let [many, few] = interleave(bench.repeats.min(3), |side| {
        let (dir, count) = (bench.scratch()?, [1000, 100][side]);
        let journal = journal_chain::store(&dir).open("s", Options::default())?;
        let mut view = Projection::resume(&journal, Context)?;
        for text in workload.take(count) {
            journal.append(AgentEvent::compaction("The story so far.", None))?;
            turn(&journal, &mut view, AgentEvent::turn_started("t", "Go on"), text)?;
        }
        time(|| (0..count).try_for_each(|_| Ok(view.undo_turn().map(drop)?)))
    })?;
    let work = ("1,000 undos in a row", workload.name, "ms");
    report.compare(work, &many, "100 undos", &few, Target::AtMost(12.0));
    Ok(())
}

pub fn one_picture(bench: &Bench, report: &mut Report) -> Result<()> {
    let dir = bench.scratch()?;
    let journal = journal_chain::store(&dir).open("s", Options::default())?;
    let mut view = Projection::resume(&journal, Context)?;
    let picture: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(1_000_000).collect();
    for _ in 0..16 {
        let blob = journal.put_blob(&picture[..], Some("image/png"))?;
        let start = AgentEvent::turn_started("t", "And now?").with("picture", blob);
        turn(&journal, &mut view, start, "Better.")?;
        view.checkpoint(journal_checkpoint::Reason::Auto)?;
    }
    let megabytes = bytes_below(dir.path())? as f64 / 1e6;
    let what = "A picture of 1 MB in 16 turns, with a checkpoint after each";
    report.fact(what, format!("{megabytes:.2} MB in all files"));
    Ok(())
}

fn bytes_below(path: &std::path::Path) -> Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| bytes_below(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
