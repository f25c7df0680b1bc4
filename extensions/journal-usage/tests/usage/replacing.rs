//! Counting a session that someone replaces meanwhile, as a prune or a redaction does.

#[allow(dead_code)]
#[path = "../../../../journal-fs/tests/faults/rig.rs"]
mod rig;

use super::*;

#[test]
fn one_version_is_counted_whenever_the_session_is_replaced() {
    let used = |tokens: u32| {
        let payload = json!({"usage": {"input_tokens": tokens}});
        json!({"family": "loop", "type": "turn_completed", "turn_id": "t1", "payload": payload})
    };
    for check_all in [false, true] {
        let counts = rig::while_replaced(used(1), used(20), |reader| {
            let totals = Counter::new(GroupBy::Model).check_all(check_all).count(&[reader]);
            format!("{} {:?}", totals.sum().input_tokens, totals.unreadable)
        });
        assert_eq!(Vec::from_iter(counts), ["1 []", "20 []"]);
    }
}
