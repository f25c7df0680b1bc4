//! Warnings and errors, on standard error. The libraries' logs come out here too.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::failure::Failure;
use crate::output::visible;

static JSON: AtomicBool = AtomicBool::new(false);

/// Chooses the format, and starts passing on the libraries' warnings.
pub fn start(json: bool) {
    JSON.store(json, Ordering::Relaxed);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Warnings));
}

pub fn warn(message: &str) {
    print(AnsiColor::Yellow, "warning", message, &serde_json::json!({ "warning": message }));
}

/// Tells the user something that is no part of the result.
pub fn note(message: &str) {
    print(AnsiColor::Cyan, "note", message, &serde_json::json!({ "note": message }));
}

/// Says why a session that has records shows an empty conversation.
pub fn no_conversation(branch: &str) {
    warn(&format!(
        "none of this session's records is conversational: that takes an event on the branch \
         {branch:?} with \"family\":\"loop\" and a type such as turn_started or item_completed. \
         `journal read` prints the records; for another agent's transcript, use `journal import`"
    ));
}

/// Fails with the last of `failures`, if there are any. A command ends with one error, so the earlier
/// ones become warnings.
pub fn fail_with_last(mut failures: Vec<Failure>) -> Result<(), Failure> {
    let Some(last) = failures.pop() else { return Ok(()) };
    for failure in &failures {
        warn(&failure.message);
    }
    Err(last)
}

pub fn failure(failure: &Failure) -> u8 {
    if !failure.closed_pipe {
        print(AnsiColor::Red, &format!("error[{}]", failure.code), &failure.message, failure);
    }
    failure.exit_code()
}

fn print(color: AnsiColor, label: &str, message: &str, json: &impl serde::Serialize) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    let line = match serde_json::to_string(json) {
        Ok(json) if JSON.load(Ordering::Relaxed) => json + "\n",
        _ => format!("{style}{label}:{style:#} {}\n", visible(message)),
    };
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr().write_all(line.as_bytes());
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= Level::WARN && metadata.target().starts_with("journal")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut fields) = (String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => drop(write!(message, "{value:?}")),
            name => fields.push(format!("{name}={value:?}")),
        });
        warn(&if fields.is_empty() {
            message
        } else {
            format!("{message} ({})", fields.join(", "))
        });
    }
}
