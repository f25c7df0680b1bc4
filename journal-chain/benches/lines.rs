//! The inner loops, on one line at a time: `cargo bench -p journal-chain`.

#![allow(missing_docs, clippy::unwrap_used)]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use journal_chain::ChainSeal;
use journal_core::{Digest, Event, JsonBuf, Line, Offset, Stamp};
use journal_fs::Seal;
use sha2::{Digest as _, Sha256};

fn event(result: &str) -> String {
    let payload = format!(
        r#"{{"item_type":"tool_result","call_id":"call_12","name":"shell","result":{}}}"#,
        JsonBuf::from(result)
    );
    format!(
        r#"{{"v":0,"type":"item_completed","family":"loop","turn_id":"t7","ts":1790000000000000,"payload":{payload}}}"#
    )
}

fn lines(criterion: &mut Criterion) {
    let version = JsonBuf::from("1.2.0");
    let stamp = Stamp {
        offset: Offset::new(12345),
        schema_version: version.as_json(),
        batch_size: None,
        prev_hash: Some(&Digest::GENESIS),
    };
    // This file stands in for a tool's output: source code, with its quotes and newlines.
    for (name, text) in [
        ("small", event(&"word ".repeat(45))),
        ("source", event(&include_str!("lines.rs").repeat(4))),
    ] {
        let event = Event::from_json(&text).unwrap();
        let mut line = Vec::new();
        ChainSeal.seal(&event, &stamp, &mut line).unwrap();
        let stored = String::from_utf8(line.clone()).unwrap();

        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(stored.len() as u64));
        group.bench_function("sha256", |run| run.iter(|| Sha256::digest(black_box(&stored))));
        group.bench_function("accept", |run| run.iter(|| Event::from_json(black_box(&text))));
        group.bench_function("seal", |run| {
            run.iter(|| {
                line.clear();
                ChainSeal.seal(black_box(&event), &stamp, &mut line)
            })
        });
        group.bench_function("scan", |run| run.iter(|| Line::scan(black_box(&stored))));
        group.bench_function("check", |run| run.iter(|| ChainSeal.check(black_box(&stored))));
    }
}

criterion_group!(benches, lines);
criterion_main!(benches);
