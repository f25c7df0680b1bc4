//! A shared copy as one HTML file, which has no script and loads nothing.

use std::fmt::Display;

use super::document::Document;
use super::mask::Masker;
use super::prose::{self, readable};
use crate::commands::show::parts::{Call, Item, Kind, Part, Status, Subagent, Turn, TurnName};
use crate::commands::show::pictures::Picture;
use crate::failure::Result;
use crate::output::{Output, count};
use crate::text::{self, capitalized};

/// Should some markup ever slip through, this policy still keeps it from running or loading anything.
const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta http-equiv="X-DNS-Prefetch-Control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;

const STYLE: &str = include_str!("page.css");

/// How much of a text stands for it where it is collapsed, and in the list of turns.
const SUMMARY_COLUMNS: usize = 160;

pub fn print(document: &Document, masker: &Masker, out: &mut Output) -> Result<()> {
    let mut writer = Writer { out, masker, prefix: String::new(), subagents: 0, pictures: 0 };
    let title = escaped(&document.title);
    writer
        .line(format_args!("{HEAD}\n<title>{title}</title>\n<style>\n{STYLE}</style>\n</head>"))?;
    let facts =
        String::from_iter(document.facts.iter().map(|it| format!("<li>{}</li>", escaped(it))));
    writer
        .line(format_args!("<body>\n<header>\n<h1 dir=\"auto\">{title}</h1>\n<ul>{facts}</ul>"))?;
    for notice in &document.notices {
        writer.line(format_args!("<p class=\"notice\">{}.</p>", escaped(&capitalized(notice))))?;
    }
    writer.contents(&document.parts)?;
    writer.line("</header>\n<main>")?;
    document.parts.iter().try_for_each(|part| writer.part(part))?;
    let pictures = if writer.pictures > 0 { " Pictures are shown as they are." } else { "" };
    let summary = capitalized(&masker.summary());
    out.line(format_args!("</main>\n<footer>{summary}.{pictures}</footer>\n</body>\n</html>"))
}

struct Writer<'a> {
    out: &'a mut Output,
    masker: &'a Masker,
    /// What the ids of turns start with, inside a subagent.
    prefix: String,
    /// How many have been written so far.
    subagents: u64,
    pictures: u64,
}

impl Writer<'_> {
    fn line(&mut self, html: impl Display) -> Result<()> {
        self.out.line(html)
    }

    /// The list of the turns, if there are several.
    fn contents(&mut self, parts: &[Part]) -> Result<()> {
        let entry = |part: &Part| {
            let Part::Turn(turn @ Turn { name: TurnName::Live(number), .. }) = part else {
                return None;
            };
            let prompt =
                turn.items.iter().find(|it| matches!(it.kind, Kind::Prompt | Kind::SentPrompt(_)));
            let prompt =
                prompt.map(|it| &*it.text).filter(|it| !it.is_empty()).unwrap_or("(no prompt)");
            Some(format!("<a href=\"#turn-{number}\"><b>{number}</b> {}</a>\n", summary(prompt)))
        };
        let entries = Vec::from_iter(parts.iter().filter_map(entry));
        if entries.len() < 2 {
            return Ok(());
        }
        let (turns, entries) = (count(entries.len() as u64, "turn"), entries.concat());
        self.line(format_args!(
            "<details><summary>{turns}</summary>\n<nav>\n{entries}</nav></details>"
        ))
    }

    fn part(&mut self, part: &Part) -> Result<()> {
        match part {
            Part::Turn(turn) => self.turn(turn),
            Part::Item(item) => self.item(item),
            Part::Rewind { label, .. } => {
                self.line(format_args!("<p class=\"notice\">↶ {}</p>", capitalized(label)))
            }
        }
    }

    fn turn(&mut self, turn: &Turn) -> Result<()> {
        if let Some(label) = turn.name.label() {
            let id = match turn.name {
                TurnName::Live(number) => format!("{}turn-{number}", self.prefix),
                _ => format!("{}offset-{}", self.prefix, turn.offset),
            };
            let class = if turn.name == TurnName::Undone { " class=\"undone\"" } else { "" };
            let (label, time) = (capitalized(&label), turn.ts.and_then(text::local_time));
            let time = time.map(|time| format!(" <time>{time}</time>")).unwrap_or_default();
            let heading = format!("<h2><a href=\"#{id}\">{label}</a>{time}</h2>");
            self.line(format_args!("<section id=\"{id}\"{class}>\n{heading}"))?;
        } else {
            self.line("<section>")?;
        }
        turn.items.iter().try_for_each(|item| self.item(item))?;
        if let Some(end) = &turn.end {
            let class = if end.status == Status::Failed { "end failed" } else { "end" };
            self.line(format_args!("<p class=\"{class}\">{}</p>", escaped(&end.summary())))?;
        }
        self.line("</section>")
    }

    fn item(&mut self, Item { kind, text, pictures, .. }: &Item) -> Result<()> {
        let label = escaped(&kind.label());
        match kind {
            Kind::Message => self.line(self.prose(text))?,
            Kind::Prompt | Kind::SentPrompt(_) => {
                self.line(format_args!(
                    "<div class=\"prompt\"><b>{label}</b>\n{}",
                    self.prose(text)
                ))?;
                self.pictures(pictures)?;
                return self.line("</div>");
            }
            Kind::Reasoning | Kind::Notice(..) => {
                self.collapsed("aside", &label, text, &self.prose(text))?
            }
            Kind::Injected(_) | Kind::Aside(..) => {
                self.collapsed("aside", &label, text, &code(text))?
            }
            Kind::Raised(_) => self.collapsed("failed", &label, text, &code(text))?,
            Kind::Call(call) => self.call(&label, call, text)?,
            Kind::Subagent(subagent) => self.subagent(subagent)?,
        }
        self.pictures(pictures)
    }

    fn prose(&self, markdown: &str) -> String {
        let mut html = "<div class=\"prose\" dir=\"auto\">\n".to_owned();
        pulldown_cmark::html::push_html(
            &mut html,
            prose::events(markdown, self.masker).into_iter(),
        );
        html + "</div>"
    }

    /// One line with a label and the start of `text`, which opens to show `inside`. The label and `inside` are HTML.
    fn collapsed(&mut self, class: &str, label: &str, text: &str, inside: &str) -> Result<()> {
        let line = format!("<summary><b>{label}</b> <span>{}</span></summary>", summary(text));
        self.line(format_args!("<details class=\"{class}\">{line}\n{inside}\n</details>"))
    }

    fn call(&mut self, name: &str, call: &Call, result: &str) -> Result<()> {
        let row = |key: &str, html: String| format!("<dt>{}</dt><dd>{html}</dd>\n", escaped(key));
        let arguments = call.arguments.iter().flatten().map(|it| row(&it.key, code(&it.text)));
        let outcome = match call.remark {
            Some(remark) => capitalized(remark),
            None if result.is_empty() => "Empty".to_owned(),
            None => code(result),
        };
        let rows = String::from_iter(arguments.chain([row("Result", outcome)]));
        let (class, mark) = if call.has_failed { ("call failed", " ✗") } else { ("call", "") };
        self.collapsed(
            class,
            &format!("{name}{mark}"),
            &call.summary(),
            &format!("<dl>\n{rows}</dl>"),
        )?;
        call.subagents.iter().try_for_each(|subagent| self.subagent(subagent))
    }

    fn subagent(&mut self, subagent: &Subagent) -> Result<()> {
        self.subagents += 1;
        let outer = std::mem::replace(&mut self.prefix, format!("subagent-{}-", self.subagents));
        let heading = escaped(&capitalized(&subagent.heading));
        self.line(format_args!("<details class=\"subagent\"><summary><b>{heading}</b></summary>"))?;
        subagent.parts.iter().try_for_each(|part| self.part(part))?;
        self.prefix = outer;
        self.line("</details>")
    }

    fn pictures(&mut self, pictures: &[Picture]) -> Result<()> {
        for picture in pictures {
            match picture.data_url() {
                Some(url) => {
                    self.pictures += 1;
                    self.line(format_args!(
                        "<img alt=\"A picture of the session\" src=\"{url}\">"
                    ))?;
                }
                None => self.line("<p class=\"end\">An attached file is left out.</p>")?,
            }
        }
        Ok(())
    }
}

fn code(text: &str) -> String {
    format!("<pre><code>{}</code></pre>", escaped(text))
}

fn summary(text: &str) -> String {
    escaped(&text::one_line(text, SUMMARY_COLUMNS))
}

/// `text` as the content of an element. No stored text goes into an attribute this way.
fn escaped(text: &str) -> String {
    readable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
