//! `show --format`: a copy of a session to hand to someone.

mod document;
mod html;
mod markdown;
mod mask;
mod prose;
mod respell;
mod subagents;

use std::ops::RangeInclusive;

use self::document::Document;
use self::mask::Masker;
use super::source::{Conversation, Session};
use crate::context::Context;
use crate::failure::Result;
use crate::report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub format: Format,
    pub masks_secrets: bool,
    /// Whether Markdown has all of the injected text.
    pub full: bool,
}

/// Prints these `turns` of a conversation. If a subagent can't be read, it fails once the rest is printed.
pub fn print(
    session: &Session,
    conversation: &Conversation<'_>,
    turns: &RangeInclusive<u64>,
    settings: Settings,
    context: &mut Context,
) -> Result<()> {
    let read = || Document::read(&context.store, session, conversation, turns);
    let (mut document, failures) = context.reading("reading", read)?;
    let masker = Masker::new(settings.masks_secrets);
    masker.document(&mut document);
    match settings.format {
        Format::Markdown => markdown::print(&document, &masker, settings.full, &mut context.out)?,
        Format::Html => html::print(&document, &masker, &mut context.out)?,
    }
    context.out.flush()?;
    report::note(&masker.summary());
    report::fail_with_last(failures)
}
