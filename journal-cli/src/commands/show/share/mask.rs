//! Masking the secrets in a document, before any of its texts is cut or set.

use std::cell::Cell;

use super::document::Document;
use crate::commands::show::parts::{Argument, Item, Kind, Part, Subagent};
use crate::output::count;

/// A shorter piece of a key is little more than the prefix that all keys of its kind have.
const MIN_PIECE_BYTES: usize = 16;

pub struct Masker {
    is_on: bool,
    masked: Cell<u64>,
}

impl Masker {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, masked: Cell::new(0) }
    }

    /// What it has done so far.
    pub fn summary(&self) -> String {
        match self.is_on {
            true => format!("masked {}", count(self.masked.get(), "secret")),
            false => "secrets were not masked".to_owned(),
        }
    }

    pub fn text(&self, text: &mut String) {
        if self.is_on {
            let masked = journal_redact::mask(text);
            if masked.text != *text {
                self.masked.set(self.masked.get() + masked.count);
                *text = masked.text.into_owned();
            }
        }
    }

    pub fn document(&self, document: &mut Document) {
        if self.is_on {
            self.title(document);
            document.facts.iter_mut().for_each(|fact| self.text(fact));
            self.parts(&mut document.parts);
        }
    }

    /// An import makes a title of the start of a prompt. So its secret is counted there, and no rule would know
    /// the piece of a key that it may end in.
    fn title(&self, Document { title, parts, .. }: &mut Document) {
        let start = title.trim_end_matches('…');
        let mut items = parts.iter().flat_map(Part::items);
        let is_repeat = items.any(|it| matches!(it.kind, Kind::Prompt) && it.text.contains(start));
        let whole_words = start.trim_end_matches(|it: char| it.is_ascii_graphic());
        if start.len() < title.len() && start.len() - whole_words.len() >= MIN_PIECE_BYTES {
            *title = format!("{whole_words}…");
        }
        if is_repeat { Self::new(true).text(title) } else { self.text(title) }
    }

    fn parts(&self, parts: &mut [Part]) {
        for part in parts {
            part.items_mut().iter_mut().for_each(|item| self.item(item));
            if let Part::Turn(turn) = part {
                turn.end.iter_mut().flat_map(|end| &mut end.reason).for_each(|it| self.text(it));
            }
        }
    }

    fn item(&self, item: &mut Item) {
        self.text(&mut item.text);
        match &mut item.kind {
            Kind::Prompt | Kind::Message | Kind::Reasoning | Kind::Aside(..) => {}
            Kind::SentPrompt(name) | Kind::Injected(name) => self.text(name),
            Kind::Notice(_, name) | Kind::Raised(name) => self.text(name),
            Kind::Subagent(subagent) => self.subagent(subagent),
            Kind::Call(call) => {
                self.text(&mut call.name);
                call.arguments.iter_mut().flatten().for_each(|argument| self.argument(argument));
                call.subagents.iter_mut().for_each(|subagent| self.subagent(subagent));
            }
        }
    }

    /// Some rules know a secret by the name in front of it, so the value is masked together with its key.
    fn argument(&self, Argument { key, text, .. }: &mut Argument) {
        self.text(key);
        let label = format!("{key}: ");
        let mut both = format!("{label}{text}");
        self.text(&mut both);
        *text = both.strip_prefix(&label).unwrap_or(&both).to_owned();
    }

    fn subagent(&self, subagent: &mut Subagent) {
        self.text(&mut subagent.heading);
        self.parts(&mut subagent.parts);
    }
}
