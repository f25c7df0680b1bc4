//! Putting each subagent where its parent started it.
//!
//! That is the call which was given the subagent's prompt. Failing that, it is the place that a harness recorded,
//! else the call whose result names the subagent, else the moment at which the subagent began.

use std::collections::HashSet;

use journal_core::{Body, MAIN_BRANCH, Offset};
use journal_fs::View;

use crate::commands::show::parts::{Item, Kind, Part, Subagent};
use crate::failure::Result;

/// A subagent that has no place yet.
pub struct Child {
    pub name: String,
    pub parts: Vec<Part>,
    /// The parent's last record when the subagent was started, if that was recorded.
    pub started_at: Option<Offset>,
}

/// What the parent's records say of a subagent's place.
#[derive(Default)]
struct Clues {
    /// The first result that has its id, in its own text or in the transcript's line that it came from.
    named_in: Option<Offset>,
    /// The last record that is no newer than its first turn.
    last_before: Option<Offset>,
}

impl Child {
    /// The id by which its tool knows it.
    fn id(&self) -> &str {
        self.name.strip_prefix("agent-").unwrap_or(&self.name)
    }

    fn start(&self) -> Option<i64> {
        self.parts.iter().find_map(|part| if let Part::Turn(turn) = part { turn.ts } else { None })
    }

    fn prompt(&self) -> Option<&str> {
        let mut items = self.parts.iter().flat_map(Part::items);
        let prompt = items.find(|item| matches!(item.kind, Kind::Prompt | Kind::SentPrompt(_)))?;
        Some(prompt.text.trim()).filter(|text| !text.is_empty())
    }
}

/// Puts `children` into `parts`, which are those of the session that `view` shows. A part is added at the end
/// only if there is no turn.
pub fn place(mut children: Vec<Child>, parts: &mut Vec<Part>, view: &View) -> Result<()> {
    if children.is_empty() {
        return Ok(());
    }
    children.sort_by_key(Child::start);
    let (clues, mut taken) = (clues(&children, view)?, HashSet::new());
    for (child, Clues { named_in, last_before }) in children.into_iter().zip(clues) {
        let calls =
            || parts.iter().flat_map(Part::items).filter(|it| matches!(it.kind, Kind::Call(_)));
        let call_at =
            |offset: Option<Offset>| calls().find(|it| offset.is_some_and(|at| it.is_at(at)));
        // Some other call may have mentioned the id, and several calls may have given the same prompt.
        let with_prompt =
            || calls().filter(|it| child.prompt().is_some_and(|text| was_given(it, text)));
        let pointed_at = [child.started_at, named_in];
        let call = with_prompt()
            .find(|call| pointed_at.into_iter().flatten().any(|offset| call.is_at(offset)))
            .or_else(|| with_prompt().find(|call| !taken.contains(&call.offset)))
            .or_else(|| call_at(child.started_at.or(named_in).or(last_before)));
        let call = call.map(|call| call.offset);
        taken.extend(call);
        let offset = call.or(child.started_at).or(last_before).unwrap_or(view.last_offset());
        let subagent = Subagent { heading: format!("subagent {}", child.name), parts: child.parts };
        insert(subagent, offset, parts);
    }
    Ok(())
}

fn clues(children: &[Child], view: &View) -> Result<Vec<Clues>> {
    let mut all =
        Vec::from_iter(children.iter().map(|child| (child, child.start(), Clues::default())));
    let mut source_line = String::new();
    view.records(..).visit::<journal_fs::Error>(|record| {
        if record.is_source_line() {
            record.line().clone_into(&mut source_line);
        } else if record.is_conversational(MAIN_BRANCH) {
            let (is_result, ts) = (matches!(record.body(), Body::ToolResult { .. }), record.ts());
            for (child, start, clues) in &mut all {
                if ts.zip(*start).is_some_and(|(ts, start)| ts <= start) {
                    clues.last_before = Some(record.offset());
                }
                let names_it =
                    || has_word(record.line(), child.id()) || has_word(&source_line, child.id());
                if is_result && clues.named_in.is_none() && names_it() {
                    clues.named_in = Some(record.offset());
                }
            }
        }
        Ok(())
    })?;
    Ok(all.into_iter().map(|(_, _, clues)| clues).collect())
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

fn was_given(item: &Item, prompt: &str) -> bool {
    let Kind::Call(call) = &item.kind else { return false };
    call.arguments.iter().flatten().any(|argument| argument.text.trim() == prompt)
}

/// Puts `subagent` under the call at `offset`, or else into the turn that was going on there.
fn insert(subagent: Subagent, offset: Offset, parts: &mut Vec<Part>) {
    for item in parts.iter_mut().flat_map(Part::items_mut).filter(|item| item.offset == offset) {
        if let Kind::Call(call) = &mut item.kind {
            return call.subagents.push(subagent);
        }
    }
    let item = Item::new(offset, Kind::Subagent(subagent), None);
    let turns =
        parts.iter_mut().filter_map(|it| if let Part::Turn(it) = it { Some(it) } else { None });
    match turns.reduce(|earlier, turn| if turn.offset <= offset { turn } else { earlier }) {
        Some(turn) => turn.insert(item),
        None => parts.push(Part::Item(item)),
    }
}
