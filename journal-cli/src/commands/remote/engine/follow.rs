//! `journal push --follow`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use journal_fs::{Depth, Reader};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::push::Pusher;
use crate::failure::{Failure, Result};
use crate::{Context, report};

/// With the 200 ms by which `HEAD` may lag, this leaves a push 300 ms of its second.
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// How long the last push waits for a live writer's `HEAD`.
const HEAD_PATIENCE: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(25);

pub fn run(pusher: &mut Pusher, context: &mut Context) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // In this order, the first signal sets the flag and a second ends the process.
        flag::register_conditional_default(signal, stop.clone())
            .and_then(|_| flag::register(signal, stop.clone()))
            .map_err(|error| Failure::io("could not handle signals", &error))?;
    }
    let (mut pause, mut failing) = (INTERVAL, false);
    while !stop.load(Ordering::Relaxed) {
        let started = Instant::now();
        match pusher.has_news().and_then(|news| news.then(|| pusher.push()).transpose()) {
            Ok(pushed) => {
                pushed.map_or(Ok(()), |pushed| pushed.print(context))?;
                context.out.flush()?;
                (pause, failing) = (INTERVAL, false);
            }
            Err(failure) if failure.code == "io" => {
                if !std::mem::replace(&mut failing, true) {
                    report::warn(&format!("will keep trying, but {}", failure.message));
                }
                pause = LONGEST_BACKOFF.min(pause * 2);
            }
            Err(failure) => return Err(failure),
        }
        while started.elapsed() < pause && !stop.load(Ordering::Relaxed) {
            sleep(STEP);
        }
    }
    await_head(&pusher.reader)?;
    if pusher.has_news()? { pusher.push()?.print(context) } else { Ok(()) }
}

/// Gives a live writer the time to mark as durable what it has written up to now.
fn await_head(reader: &Reader) -> Result<()> {
    let (written, started) = (reader.survey(Depth::Glance)?.last_offset(), Instant::now());
    while reader.durable_offset()? < written && reader.writer_pid()?.is_some() {
        if started.elapsed() > HEAD_PATIENCE {
            report::warn("the writer's newest records are not yet durable; push again later");
            break;
        }
        sleep(STEP);
    }
    Ok(())
}
