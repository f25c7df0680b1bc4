//! A shared copy as Markdown. It has no HTML at all, not even our own.

use super::document::Document;
use super::mask::Masker;
use super::respell::{self, escaped, fenced, indented};
use crate::commands::show::parts::{Call, Item, Kind, Part, Subagent, Turn};
use crate::failure::Result;
use crate::output::Output;
use crate::text::{self, capitalized};

/// How much is shown of injected text.
const LINE_COLUMNS: usize = 100;

/// With `full`, it has all of the injected text.
pub fn print(document: &Document, masker: &Masker, full: bool, out: &mut Output) -> Result<()> {
    let mut writer = Writer { out, masker, full, margin: String::new() };
    writer.block(&format!("# {}", escaped(&document.title)))?;
    writer.block(&escaped(&document.facts.join(" · ")))?;
    for notice in &document.notices {
        writer.block(&format!("**{}.**", escaped(&capitalized(notice))))?;
    }
    document.parts.iter().try_for_each(|part| writer.part(part))?;
    writer.block("***")?;
    out.line(format_args!("{}.", capitalized(&masker.summary())))
}

struct Writer<'a> {
    out: &'a mut Output,
    masker: &'a Masker,
    full: bool,
    /// What goes before each line. A subagent is a quotation.
    margin: String,
}

impl Writer<'_> {
    /// Writes some lines, and a blank line after them.
    fn block(&mut self, markdown: &str) -> Result<()> {
        match markdown.is_empty() {
            true => Ok(()),
            false => self.out.line(indented(&format!("{markdown}\n"), &self.margin, &self.margin)),
        }
    }

    fn code(&mut self, text: &str) -> Result<()> {
        if text.is_empty() { Ok(()) } else { self.block(&fenced(text, "")) }
    }

    fn part(&mut self, part: &Part) -> Result<()> {
        match part {
            Part::Turn(turn) => self.turn(turn),
            Part::Item(item) => self.item(item),
            Part::Rewind { label, .. } => self.block(&format!("**↶ {}**", capitalized(label))),
        }
    }

    fn turn(&mut self, turn: &Turn) -> Result<()> {
        if let Some(label) = turn.name.label() {
            let level = if self.margin.is_empty() { "##" } else { "###" };
            let time = turn.ts.and_then(text::local_time).map(|time| format!(" · {time}"));
            self.block(&format!("{level} {}{}", capitalized(&label), time.unwrap_or_default()))?;
        }
        turn.items.iter().try_for_each(|item| self.item(item))?;
        turn.end
            .as_ref()
            .map_or(Ok(()), |end| self.block(&format!("*{}*", escaped(&end.summary()))))
    }

    fn item(&mut self, Item { kind, text, .. }: &Item) -> Result<()> {
        let label = escaped(&kind.label());
        match kind {
            Kind::Message => {
                self.block(&format!("**{label}**"))?;
                self.block(&respell::markdown(text, self.masker))
            }
            Kind::Prompt | Kind::SentPrompt(_) | Kind::Reasoning | Kind::Notice(..) => {
                let said = format!("**{label}**\n\n{}", respell::markdown(text, self.masker));
                self.block(&indented(said.trim_end(), "> ", "> "))
            }
            Kind::Injected(_) if !self.full => {
                self.block(&format!("*{label}:* {}", escaped(&text::one_line(text, LINE_COLUMNS))))
            }
            Kind::Injected(_) | Kind::Raised(_) | Kind::Aside(..) => {
                self.block(&format!("**{label}**"))?;
                self.code(text)
            }
            Kind::Call(call) => self.call(&label, call, text),
            Kind::Subagent(subagent) => self.subagent(subagent),
        }
    }

    fn call(&mut self, name: &str, call: &Call, result: &str) -> Result<()> {
        self.block(&format!("**● {name}**{}", if call.has_failed { " (failed)" } else { "" }))?;
        // The short arguments share one block, and each of the others has its own.
        let (long, short): (Vec<_>, Vec<_>) =
            call.arguments.iter().flatten().partition(|argument| argument.text.contains('\n'));
        let short = short.iter().map(|argument| match &*argument.key {
            "" => argument.text.clone(),
            key => format!("{key}: {}", argument.text),
        });
        self.code(&Vec::from_iter(short).join("\n"))?;
        for argument in long {
            if !argument.key.is_empty() {
                self.block(&format!("{}:", escaped(&argument.key)))?;
            }
            self.code(&argument.text)?;
        }
        call.subagents.iter().try_for_each(|subagent| self.subagent(subagent))?;
        match call.remark {
            Some(remark) => self.block(&format!("*{}*", capitalized(remark))),
            None if result.is_empty() => Ok(()),
            None => self.block(&format!("Result:\n\n{}", fenced(result, ""))),
        }
    }

    fn subagent(&mut self, subagent: &Subagent) -> Result<()> {
        let outer = self.margin.len();
        self.margin += "> ";
        self.block(&format!("**{}**", escaped(&capitalized(&subagent.heading))))?;
        subagent.parts.iter().try_for_each(|part| self.part(part))?;
        self.margin.truncate(outer);
        self.out.line(self.margin.trim_end())
    }
}
