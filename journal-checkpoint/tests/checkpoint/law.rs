//! What the check of a fold's law catches.

use journal_checkpoint::law::{self, Violation};
use journal_checkpoint::{AgentEvent as E, *};
use serde::{Deserialize, Serialize};

/// The natural type for a model API's content, which serde can read only by buffering it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Block {
    ToolUse { input: JsonBuf },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Work {
    todo: Vec<String>,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    None,
    LoadForgets,
    SaveForgets,
    AcceptsNothing,
}

impl Fold for Bug {
    type State = Work;
    type Snapshot = Work;

    fn name(&self) -> &str {
        "work"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Work {
        Work::default()
    }

    fn accepts(&self, _: &Record) -> bool {
        *self != Self::AcceptsNothing
    }

    fn apply(&self, work: &mut Work, record: &Record) {
        match record.body() {
            Body::State { value: Some(todo), .. } => work.todo = todo.parse().unwrap(),
            Body::ToolUse { arguments: Some(input), .. } => {
                work.blocks.push(Block::ToolUse { input: input.into() })
            }
            _ => {}
        }
    }

    fn save(&self, work: &Work) -> Work {
        if *self == Self::SaveForgets {
            Work { todo: Vec::new(), ..work.clone() }
        } else {
            work.clone()
        }
    }

    fn load(&self, work: Work) -> Result<Work, LoadError> {
        Ok(if *self == Self::LoadForgets { Work { todo: Vec::new(), ..work } } else { work })
    }
}

/// The to-do list is empty again at the end of each turn.
fn history(arguments: &str) -> Vec<E> {
    let turn = |id| {
        let call = E::tool_use(id, "c1", "edit", JsonBuf::parse(arguments).unwrap());
        [
            E::turn_started(id, "go"),
            E::state("todo", json!(["fix b"])),
            call,
            E::state("todo", json!([])),
        ]
    };
    [turn("t1"), turn("t2"), turn("t3"), turn("t4")].concat()
}

#[test]
fn a_load_that_drops_what_is_gone_by_the_end_is_caught() {
    let violation = law::check(&Bug::LoadForgets, history("{}")).unwrap_err();
    assert!(
        matches!(violation, Violation::Diverged { tip, at, .. } if tip == 2 && at == 2),
        "{violation}"
    );
}

#[test]
fn the_strict_form_catches_a_save_that_drops_something_and_a_fold_that_takes_nothing() {
    law::check_strict(&Bug::None, history("{}")).unwrap();
    law::check(&Bug::SaveForgets, history("{}")).unwrap();
    assert!(matches!(
        law::check_strict(&Bug::SaveForgets, history("{}")),
        Err(Violation::StateDiffers { .. })
    ));
    assert!(matches!(
        law::check_strict(&Bug::AcceptsNothing, history("{}")),
        Err(Violation::NothingFolded)
    ));
}

#[test]
fn json_in_a_tagged_enum_is_saved_unless_a_number_would_be_rounded() {
    law::check_strict(
        &Bug::None,
        history(r#"{"a":[1,-2,0.5,18446744073709551615,null,"\n"],"b":{}}"#),
    )
    .unwrap();
    let huge = r#"{"a":[123456789012345678901234567890]}"#;
    // A program may turn on the feature of `serde_json` that keeps every digit.
    let is_rounded =
        serde_json::from_str::<serde_json::Value>(huge).unwrap().to_string().len() != huge.len();
    assert_eq!(
        matches!(law::check(&Bug::None, history(huge)), Err(Violation::Unrestorable { .. })),
        is_rounded
    );
    assert_eq!(serde_json::from_str::<JsonBuf>(huge).unwrap().text(), huge);
}
