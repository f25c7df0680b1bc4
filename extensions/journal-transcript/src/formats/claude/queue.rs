//! Prompts that are typed while the model is at work, which some versions log only as operations
//! on their queue.
//!
//! A `dequeue` hands a prompt over for the next turn, and it gets a `user` line. A `remove` hands it
//! to the turn in progress, and only newer versions log it again, as an attachment. That may
//! come some responses later.

use std::collections::VecDeque;

use journal_core::{Json, JsonBuf};
use serde::{Deserialize, Serialize};

use super::line::Line;
use super::tree::Role;
use super::user::{self, Author};
use crate::fingerprint::Fingerprint;
use crate::formats::content::{blocks, content_text, text};
use crate::step::Step;

const MAX_QUEUED: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// The content of each prompt, oldest first. It is `None` once another line has logged it.
    waiting: VecDeque<Option<JsonBuf>>,
    /// Those that have been removed since the model's last response.
    removed: Vec<JsonBuf>,
    /// The hashes of those that were removed earlier in this turn, and have had no attachment yet.
    delivered: Vec<u64>,
}

impl Queue {
    /// Takes in a `queue-operation` line.
    pub fn operate(&mut self, line: Json<'_>) {
        let [operation, content] = line.pick(["operation", "content"]);
        match &*text(operation) {
            "enqueue" => {
                if self.waiting.len() == MAX_QUEUED {
                    self.waiting.pop_front();
                }
                self.waiting.push_back(content.map(JsonBuf::from));
            }
            "dequeue" => _ = self.waiting.pop_front(),
            "remove" => {
                // Older versions don't say which, and take the oldest.
                let named = content.map(JsonBuf::from);
                let index = self.waiting.iter().position(|it| named.is_none() || *it == named);
                if let Some(Some(prompt)) = index.and_then(|index| self.waiting.remove(index))
                    && self.removed.len() < MAX_QUEUED
                {
                    self.removed.push(prompt);
                }
            }
            // The user took them all back to edit them.
            "popAll" => self.waiting.clear(),
            _ => {}
        }
    }

    /// Takes in any other line. A response gains the `steps` of the prompts that reached the model with
    /// no line of their own. An attachment that logs one of those afterwards loses its steps.
    pub fn follow(&mut self, line: &Line<'_>, role: Role, steps: &mut Vec<Step>) {
        if self.waiting.is_empty() && self.removed.is_empty() && self.delivered.is_empty() {
            return;
        }
        if role == Role::Response {
            let mut prompts = Vec::new();
            for content in self.removed.drain(..) {
                user::steering(Some(content.as_json()), Author::default(), &mut prompts);
                if self.delivered.len() < MAX_QUEUED {
                    self.delivered.push(words_hash(Some(content.as_json())));
                }
            }
            steps.splice(..0, prompts);
        } else if let Some(attachment) = line.queued_command() {
            let logged = words_hash(attachment.get("prompt"));
            if let Some(index) = self.delivered.iter().position(|it| *it == logged) {
                self.delivered.remove(index);
                steps.clear();
            }
            // This version logs each prompt that the model gets.
            self.removed.clear();
            self.waiting.iter_mut().for_each(|content| *content = None);
        } else if let (Role::Prompt | Role::Injected, Some(message)) = (role, line.message) {
            self.forget_those_in(&content_text(message.get("content")).words);
            if role == Role::Prompt {
                self.removed.clear();
                self.delivered.clear();
            }
        }
    }

    fn forget_those_in(&mut self, logged: &str) {
        let is_logged = |it: &JsonBuf| logged.contains(&content_text(Some(it.as_json())).words);
        self.waiting.retain(|content| !content.as_ref().is_some_and(is_logged));
        self.removed.retain(|content| !is_logged(content));
    }
}

/// A hash of a prompt's words. The queue may have it without its pictures.
fn words_hash(content: Option<Json<'_>>) -> u64 {
    let words: String =
        blocks(content).map(|block| text(block.get("text").or(Some(block)))).collect();
    Fingerprint::of(words.trim())
}
