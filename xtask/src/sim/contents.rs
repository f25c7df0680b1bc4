//! The events and blobs that the workloads store.

use anyhow::Result;
use journal_core::{Digest, Event};

/// What a redacting fork takes out of every label.
pub const SECRET: &str = "hunter2";

/// How many different blobs a workload may put.
pub const BLOBS: u8 = 2;

/// Long enough for a write of it to be split.
pub fn blob_content(number: u8) -> Vec<u8> {
    vec![b'p' + number; 100]
}

/// What `sha256sum` prints for the content.
pub fn blob_hash(number: u8) -> Digest {
    let hashes = [
        "abd3b172acc3c31e07e73599fee36843f0e3f7c1abe023e3225f9a46161a28d4",
        "8fd9856b4b5b1b9f8ef8304723fb2de950dd8b663144cc190437a6063703ad95",
    ];
    Digest::from_hex(hashes[usize::from(number)]).unwrap_or(Digest::GENESIS)
}

/// A conversational event that opens no turn, so that a checkpoint may follow it.
pub fn event(label: &str, immediate: bool) -> Result<Event> {
    let item_type = if immediate { "tool_result" } else { "message" };
    Ok(Event::from_json(&format!(
        r#"{{"family":"loop","payload":{{"item_type":"{item_type}"}},"text":"{label}","type":"item_completed"}}"#
    ))?)
}
