//! The words of the journal's own format, which `docs/format.md` describes.

use super::format::Lists;
use super::role::Role;
use crate::SOURCE_LINE;
use crate::turns::{ALLOWING, DENYING};
use crate::usage::{EXTRA_ITERATIONS, count_keys};

const ENVELOPE_KEYS: &str = "actor append_key batch_size branch_id family fold hash id kind open \
    payload prev_hash provenance reason run_from schema_version scope session_id snapshot_hash \
    snapshot_ref through tier tip_offset ts turn_id type v";

const PAYLOAD_KEYS: &str = "arguments attachments blob call_id call_ref content cost_ref decision \
    deferred dropped_turn final format id inherited is_error item_id item_ids item_type iteration \
    keep_from keep_prompts key line local_id message model name origin outcome path prompt reason \
    request_id request_ref response_id result role seen_through sender stopped_turns summary to \
    usage value";

/// The keys in an entry of a pointer's `open`.
const OPEN_KEYS: &str = "allowed deferred denial denied dormant had_closer latest offset started \
    turn";

/// The keys in a `usage` object that hold more counts.
const USAGE_OBJECT_KEYS: &str = "input_tokens_details iterations prompt_tokens_details";

const META_KEYS: &str = "chain copy_of created_at cwd first_created_at generation git_branch \
    offset parents relation replaced schema_version session_id shared title ts";

const NAME_KEYS: &str = "branch_id decision family format item_type key kind origin outcome reason \
    relation role tier type";

const NAMES: &str = "approval approval_decided approval_requested assistant auto blob_erased \
    blob_stored checkpoint compaction context_edit developer durable ephemeral error event fork \
    import injected interrupted item_completed item_delta item_started loop main manual merge \
    message meta model not_run reasoning release reserve retry rewind rewound savepoint settle \
    spawn state system tool tool_interrupted tool_result tool_started tool_use turn_canceled \
    turn_completed turn_started unknown usage user";

const POSITION_KEYS: &str = "batch_size call_ref denial id iteration keep_from latest line offset \
    request_ref run_from seen_through started through tip_offset to turn";

/// The words of records, pointers and `meta.json`.
pub fn of_records() -> Lists {
    let mut lists = vec![
        (Role::EnvelopeKey, ENVELOPE_KEYS),
        (Role::PayloadKey, PAYLOAD_KEYS),
        (Role::PayloadKey, OPEN_KEYS),
        (Role::PayloadKey, USAGE_OBJECT_KEYS),
        // Each of a usage's `iterations` has one.
        (Role::PayloadKey, "type"),
        (Role::PayloadObjectKey, "usage"),
        (Role::PayloadObjectKey, USAGE_OBJECT_KEYS),
        (Role::MetaKey, META_KEYS),
        (Role::MetaObjectKey, "parents replaced"),
        (Role::NameKey, NAME_KEYS),
        (Role::Name, NAMES),
        (Role::Name, "former_checkpoint former_savepoint"),
        (Role::Name, SOURCE_LINE),
        (Role::Name, ALLOWING),
        (Role::Name, DENYING),
        (Role::PositionKey, POSITION_KEYS),
        (Role::IdKey, "append_key cost_ref dropped_turn stopped_turns"),
    ];
    lists.extend(count_keys().map(|key| (Role::PayloadKey, key)));
    lists.extend(EXTRA_ITERATIONS.map(|name| (Role::Name, name)));
    lists
}
