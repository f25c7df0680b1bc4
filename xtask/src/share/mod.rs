//! Opening the copies that `show --format` makes in a real browser.

mod browser;

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pulldown_cmark::{Options, Parser};
use serde_json::{Value, json};

use self::browser::Browser;
use crate::binary::{self, Cli, root};

/// Texts that would take effect if they were taken for markup. `SERVER` stands for our own server.
const MARKUP: &str = include_str!("markup.txt");
const EFFECTS: &str = include_str!("effects.js");

/// A GIF of one pixel.
const PICTURE: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

/// Each screen's name, width and height.
const SCREENS: [(&str, u64, u64); 2] = [("wide", 1280, 1400), ("phone", 375, 1400)];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Transcripts whose pages are checked too, besides those of the samples
    transcripts: Vec<PathBuf>,
    /// Save a picture of each page on each screen in this folder
    #[arg(long, value_name = "DIR")]
    screenshots: Option<PathBuf>,
    /// The browser
    #[arg(long, default_value = "chromium")]
    chromium: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let cli = Cli::new(&binary::build(&[])?, &scratch.path().join("sessions"));
    let mut browser = Browser::start(&args.chromium, &scratch.path().join("browser"))?;
    text_stays_text(&cli, &mut browser, scratch.path())?;
    let samples =
        ["claude", "codex", "pi"].map(|it| root().join(format!("journal-cli/samples/{it}.jsonl")));
    for (number, transcript) in samples.iter().chain(&args.transcripts).enumerate() {
        let (session, name) = (format!("s{number}"), transcript.file_stem().context("no name")?);
        cli.json(&["import", &session], &fs::read(transcript)?)?;
        let page = scratch.path().join(name).with_extension("html");
        fs::write(&page, show(&cli, &session, "html")?)?;
        reads_well(&mut browser, &page, args.screenshots.as_deref())
            .with_context(|| transcript.display().to_string())?;
        println!("ok      {} fits both screens in both themes, and loads nothing", name.display());
    }
    Ok(())
}

fn show(cli: &Cli, session: &str, format: &str) -> Result<String> {
    let output = cli.command(&["show", session, "--full", "--format", format]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The page that a viewer makes of some Markdown, if it lets all HTML through.
fn rendered(markdown: &str) -> String {
    let mut html = "<!DOCTYPE html><meta charset=\"utf-8\"><body>".to_owned();
    pulldown_cmark::html::push_html(&mut html, Parser::new_ext(markdown, Options::ENABLE_TABLES));
    html
}

/// Starts a server that only counts its visitors. It runs until the process ends.
fn counting_server() -> Result<(String, Arc<AtomicU64>)> {
    let (listener, visits) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(AtomicU64::new(0)));
    let (url, counter) = (format!("http://{}", listener.local_addr()?), visits.clone());
    std::thread::spawn(move || listener.incoming().for_each(|_| _ = counter.fetch_add(1, SeqCst)));
    Ok((url, visits))
}

/// A turn that has `text` in every place that a copy shows.
fn turn_with(text: &str, turn: usize) -> String {
    let picture = json!({"type": "image", "source": {"data": PICTURE}});
    let item = |payload: Value| ("loop", "item_completed", payload);
    let events = [
        ("loop", "turn_started", json!({"prompt": [{"type": "text", "text": text}, picture]})),
        ("meta", "injected", json!({"origin": text, "sender": text, "content": text})),
        item(json!({"item_type": "reasoning", "content": text})),
        item(
            json!({"item_type": "tool_use", "name": text, "arguments": {text: text, "command": text}}),
        ),
        item(json!({"item_type": "tool_result", "name": text, "result": text})),
        item(json!({"item_type": "message", "content": text})),
        item(json!({"item_type": "other", "content": text})),
        ("loop", "error", json!({"reason": text})),
    ];
    let line = |(family, kind, payload)| {
        json!({"family": family, "type": kind, "turn_id": turn.to_string(), "payload": payload})
            .to_string()
            + "\n"
    };
    events.map(line).concat()
}

fn text_stays_text(cli: &Cli, browser: &mut Browser, dir: &Path) -> Result<()> {
    let (server, visits) = counting_server()?;
    let markup = MARKUP.replace("SERVER", &server);
    let texts = Vec::from_iter(markup.split("\n----\n"));
    let events = String::from_iter(texts.iter().enumerate().map(|(at, text)| turn_with(text, at)));
    cli.json(
        &["append", "markup", &format!("--title={}", texts[..4].concat())],
        events.as_bytes(),
    )?;
    cli.json(&["append", "inner", "--parent", "markup"], events.as_bytes())?;

    // The page's own policy must not be what keeps it safe.
    browser.call("Page.setBypassCSP", json!({"enabled": true}))?;
    let pages = [
        ("html", show(cli, "markup", "html")?),
        ("markdown", rendered(&show(cli, "markup", "markdown")?)),
    ];
    for (format, page) in pages {
        let file = dir.join(format!("markup-{format}.html"));
        fs::write(&file, page)?;
        browser.open(&file, true)?;
        let effects = browser.evaluate(EFFECTS)?;
        ensure!(effects == json!([]), "{format}: this took effect: {effects:#}");
        let requests = browser.requests();
        ensure!(
            requests.is_empty() && visits.load(SeqCst) == 0,
            "{format}: it asked for {requests:?}"
        );
        let shown = browser.evaluate("document.body.innerText")?;
        let is_shown =
            |text: &&str| shown.as_str().is_some_and(|shown| shown.contains(text.trim()));
        let missing = texts.iter().find(|text| !is_shown(text));
        ensure!(missing.is_none(), "{format}: it doesn't show {missing:?}");
        let pictures =
            browser.evaluate("[...document.images].filter(it => it.naturalWidth > 0).length")?;
        ensure!(format != "html" || pictures == 2 * texts.len(), "it shows {pictures} pictures");
        println!(
            "ok      {format}: {} texts of markup stay text, in a session and its subagent",
            texts.len()
        );
    }

    let control = dir.join("control.html");
    fs::write(&control, rendered(&texts[..2].join("\n\n")))?;
    browser.open(&control, true)?;
    let is_noticed =
        browser.evaluate(EFFECTS)?[0] == "a script ran" && !browser.requests().is_empty();
    ensure!(
        is_noticed && visits.load(SeqCst) > 0,
        "the check doesn't notice markup that takes effect"
    );
    println!("ok      the same check notices that markup when it is not escaped");
    browser.call("Page.setBypassCSP", json!({"enabled": false})).map(drop)
}

fn reads_well(browser: &mut Browser, page: &Path, screenshots: Option<&Path>) -> Result<()> {
    for ((screen, width, height), theme) in
        SCREENS.into_iter().flat_map(|it| [(it, "light"), (it, "dark")])
    {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": screen == "phone"});
        browser.call("Emulation.setDeviceMetricsOverride", metrics)?;
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        browser.call("Emulation.setEmulatedMedia", features)?;
        browser.open(page, false)?;
        if let Some(dir) = screenshots {
            let picture = browser.call("Page.captureScreenshot", json!({}))?;
            let name =
                format!("{}-{screen}-{theme}.png", page.file_stem().unwrap_or_default().display());
            fs::create_dir_all(dir)?;
            fs::write(
                dir.join(name),
                STANDARD.decode(picture["data"].as_str().context("no picture")?)?,
            )?;
        }
        let red = browser
            .evaluate(r"+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")?;
        ensure!(
            red.as_u64().is_some_and(|red| (red < 128) == (theme == "dark")),
            "it is not {theme}"
        );
        let calls = browser.evaluate(
            "[':not([open])', '[open]'].map(it => !!document.querySelector('.call' + it))",
        )?;
        ensure!(calls == json!([true, false]), "its calls are not folded");
        let links = "[...document.querySelectorAll('a[href^=\"#\"]')].map(it => !!document.querySelector(it.hash))";
        let leads_somewhere = browser.evaluate(&format!("[...new Set({links})]"))?;
        ensure!(leads_somewhere == json!([true]), "a link to a turn leads nowhere");

        browser.open(page, true)?;
        let needed = browser.evaluate("document.documentElement.scrollWidth")?;
        ensure!(
            needed.as_u64().is_some_and(|it| it <= width),
            "it needs {needed} pixels, not {width}"
        );
        let (effects, requests) = (browser.evaluate(EFFECTS)?, browser.requests());
        ensure!(
            effects == json!([]) && requests.is_empty(),
            "{effects:#}, and it asked for {requests:?}"
        );
    }
    Ok(())
}
