//! Pushing again and again as a session grows.

use std::thread::sleep;
use std::time::{Duration, Instant};

use journal_fs::{Depth, Store};

use crate::error::Result;
use crate::outcome::Pushed;
use crate::push::Pusher;
use crate::sink::Warning;
use crate::transfer::Transfer;

/// How often the journal is looked at. With the 200 ms by which `HEAD` may lag, this leaves a push
/// 300 ms to have a record in the remote within a second.
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// How long the last push waits for a live writer to mark its records durable.
const WRITER_WAIT: Duration = Duration::from_secs(1);
/// How often a pause looks whether it should end.
const STEP: Duration = Duration::from_millis(25);

pub fn follow(
    transfer: &Transfer<'_>,
    store: &Store,
    on_push: &mut dyn FnMut(Pushed),
    is_done: &dyn Fn() -> bool,
) -> Result<()> {
    let call = &transfer.call;
    // Checking 8 MiB twice a second would keep a core busy. Each record is checked as it is sent.
    let mut pusher = Pusher::new(transfer, store)?.checking(Depth::Glance);
    let mut push_news = |pusher: &mut Pusher<'_>| -> Result<()> {
        if pusher.has_news()? {
            on_push(pusher.push()?);
        }
        Ok(())
    };
    let (mut pause, mut is_failing) = (INTERVAL, false);
    while !is_done() {
        let started = Instant::now();
        match push_news(&mut pusher) {
            Ok(()) => (pause, is_failing) = (INTERVAL, false),
            Err(error) if error.is_retryable() => {
                if !is_failing {
                    call.sink.warning(Warning::Retrying(error));
                }
                (pause, is_failing) = (LONGEST_BACKOFF.min(pause * 2), true);
            }
            Err(error) => return Err(error),
        }
        while started.elapsed() < pause && !is_done() {
            call.check_stop()?;
            sleep(STEP);
        }
    }
    let (view, started) = (pusher.view()?, Instant::now());
    while pusher.durable_end(&view)? < view.last_offset() {
        if started.elapsed() > WRITER_WAIT {
            call.sink.warning(Warning::NotYetDurable);
            break;
        }
        call.check_stop()?;
        sleep(STEP);
    }
    push_news(&mut pusher)
}
