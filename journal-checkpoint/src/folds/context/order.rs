//! Keeping a model's response in one piece, with its results right after it.
//!
//! A response is a run of the model's items with no result, prompt or injected text between them, or the
//! items that share a `response_id`. A model API refuses a request that has only a part of one.

use std::collections::{HashMap, HashSet};

use journal_core::{Json, Offset};

use super::item::{ContextItem, ContextItemType};

/// Chooses a result's place among the items that start with its call.
pub(super) type ResultPlace = fn(&[ContextItem]) -> usize;

/// The end of the results of the call's response. A model API takes no prompt, injected text or
/// further response between a call and its result.
pub(super) fn after_response(items: &[ContextItem]) -> usize {
    let response = items.iter().take_while(|it| it.call.is_none() && !it.is_from_outside()).count();
    response + items[response..].iter().take_while(|it| it.call.is_some()).count()
}

/// The place for a result that never came, and so did not end its call's response. Text after the call
/// is taken for the next response, unless an earlier call has its result only after that text.
pub(super) fn before_next_text(items: &[ContextItem]) -> usize {
    let end = after_response(items);
    let text = items[..end].iter().position(ContextItem::is_text_of_model);
    let parts_no_pair = |text: &usize| {
        items[*text..end].iter().filter_map(|it| it.call).all(|call| call > items[*text].offset)
    };
    text.filter(parts_no_pair).unwrap_or(end)
}

/// What an item's payload says of its response: the `response_id`, and `seen_through`.
fn labels(item: &ContextItem) -> [Option<Json<'_>>; 2] {
    item.payload.as_json().pick(["response_id", "seen_through"])
}

/// Where a new item of the model goes. That is the end, unless it has to pass what came while its response
/// was under way.
pub(super) fn place_of_reply(items: &[ContextItem], reply: &ContextItem) -> usize {
    let last_of_model = items.iter().rposition(ContextItem::is_from_model);
    if last_of_model.map_or(0, |last| last + 1) == items.len() {
        return items.len();
    }
    let [id, seen] = labels(reply);
    let is_same_response =
        |&last: &usize| items[last].turn_id == reply.turn_id && labels(&items[last])[0] == id;
    if let Some(last) = id.and(last_of_model).filter(is_same_response) {
        return last + 1;
    }
    let seen = seen.and_then(Json::as_u64).map_or(Offset::MAX, Offset::new);
    let is_unseen = |item: &&ContextItem| item.is_from_outside() && item.offset > seen;
    items.len() - items.iter().rev().take_while(is_unseen).count()
}

/// Adds to `kept` the rest of each response that it has an item or a result of, and all their results.
pub(super) fn keep_whole_responses(items: &[ContextItem], kept: &mut [bool]) {
    let responses = number_responses(items);
    let kept_responses: HashSet<_> = responses
        .iter()
        .zip(&*kept)
        .filter_map(|(response, kept)| response.filter(|_| *kept))
        .collect();
    for (response, kept) in responses.iter().zip(kept) {
        *kept |= response.is_some_and(|response| kept_responses.contains(&response));
    }
}

/// For each item, the response that it is in or answers, as the index of that response's first item.
fn number_responses(items: &[ContextItem]) -> Vec<Option<usize>> {
    let is_same_run = |earlier: &ContextItem, later: &ContextItem| {
        let differ = |pair: (Option<Json<'_>>, Option<Json<'_>>)| matches!(pair, (Some(a), Some(b)) if a != b);
        earlier.is_from_model()
            && later.is_from_model()
            && earlier.turn_id == later.turn_id
            && !labels(earlier).into_iter().zip(labels(later)).any(differ)
    };
    let (mut numbers, mut by_id, mut by_call) = (Vec::new(), HashMap::new(), HashMap::new());
    for run in items.chunk_by(is_same_run) {
        let (first, id) = (numbers.len(), run.iter().find_map(|item| labels(item)[0]));
        // Nothing ties plain messages together, so a harness that logs only those can still compact.
        let is_plain = |item: &ContextItem| {
            item.item_type == ContextItemType::Message && labels(item) == [None, None]
        };
        let number = match &run[0] {
            item if !item.is_from_model() => item.call.and_then(|call| by_call.get(&call).copied()),
            _ if run.iter().all(is_plain) => None,
            item => Some(
                id.map_or(first, |id| *by_id.entry((&item.turn_id, id.text())).or_insert(first)),
            ),
        };
        for item in run {
            by_call.extend(item.outcome.and(number).map(|number| (item.offset, number)));
            numbers.push(number);
        }
    }
    numbers
}
