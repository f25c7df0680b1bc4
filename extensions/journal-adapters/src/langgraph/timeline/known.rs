//! Telling a new message from another form of an old one.
//!
//! One message is stored as the caller gave it, as a node wrote it, and in each later state. Its first forms
//! may lack its id, and it may never get one.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::messages::StoredMessage;

/// What a stored message is to the conversation so far.
pub enum Novelty {
    New,
    /// It has the id of an earlier message, and other content.
    Rewritten,
    /// It is another form of an earlier message, which is given if that form had no id.
    Known(Option<Rc<StoredMessage>>),
}

/// The messages of one branch of a thread.
#[derive(Clone, Default)]
pub struct Known {
    /// Each message in the form in which it was first met, in order.
    met: Vec<Rc<StoredMessage>>,
    /// The likeness of each version of a message, by its id.
    versions: HashMap<String, Vec<u64>>,
    /// By likeness: the messages that have no id so far. Every likeness that was met has an entry.
    unnamed: HashMap<u64, Vec<Rc<StoredMessage>>>,
}

impl Known {
    /// Notes a message of a state, which holds old messages as well as new ones.
    pub fn add_held(&mut self, message: &Rc<StoredMessage>) -> Novelty {
        let Some(id) = &message.id else {
            let is_known = self.unnamed.contains_key(&message.likeness);
            return if is_known { Novelty::Known(None) } else { self.add_new(message) };
        };
        if !self.versions.contains_key(id)
            && let Some(earlier) = self.unnamed.get_mut(&message.likeness).and_then(Vec::pop)
        {
            self.versions.insert(id.clone(), vec![message.likeness]);
            return Novelty::Known(Some(earlier));
        }
        self.add_new(message)
    }

    /// Notes the messages of one write or input. One with no id is new even if the same was said before,
    /// unless the write begins by repeating the end of the conversation.
    pub fn add_written(&mut self, messages: &[Rc<StoredMessage>]) -> Vec<Novelty> {
        let is_same = |(old, new): (&Rc<StoredMessage>, &Rc<StoredMessage>)| {
            old.likeness == new.likeness
                && (old.id.is_none() || new.id.is_none() || old.id == new.id)
        };
        let is_repeated =
            |count: &usize| self.met[self.met.len() - count..].iter().zip(messages).all(is_same);
        let repeated = (1..=messages.len().min(self.met.len())).rfind(is_repeated).unwrap_or(0);
        let add = |(index, message)| match index < repeated {
            true => self.add_held(message),
            false => self.add_new(message),
        };
        messages.iter().enumerate().map(add).collect()
    }

    /// Notes a message that only its id can show to be an old one.
    fn add_new(&mut self, message: &Rc<StoredMessage>) -> Novelty {
        let unnamed = self.unnamed.entry(message.likeness).or_default();
        match &message.id {
            None => unnamed.push(message.clone()),
            Some(id) => {
                let versions = self.versions.entry(id.clone()).or_default();
                if versions.contains(&message.likeness) {
                    return Novelty::Known(None);
                }
                versions.push(message.likeness);
                if versions.len() > 1 {
                    return Novelty::Rewritten;
                }
            }
        }
        self.met.push(message.clone());
        Novelty::New
    }

    /// How long the conversation is.
    pub fn count(&self) -> usize {
        self.met.len()
    }

    /// Takes the messages after the first `count` for a conversation of their own, as a subagent's is.
    pub fn set_aside_after(&mut self, count: usize) {
        self.met.truncate(count);
    }
}

/// What has been met on one branch of a thread.
#[derive(Clone, Default)]
pub struct Branch {
    pub known: Known,
    /// The nodes of its states that have been searched.
    pub visited: HashSet<u64>,
    /// How far each transcript has been read, by its namespace and id.
    pub heads: HashMap<(String, String), i64>,
}
