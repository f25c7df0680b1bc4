//! Tool calls and their results. Codex has no one flag for a failure.

use journal_core::{Json, JsonBuf};
use serde::{Deserialize, Serialize};

use crate::formats::content::{attachment, call, content_text, is_true, non_blank, text};
use crate::step::{Step, Text, ToolResult};
use crate::stored::json::storable_arguments;

const MAX_OPEN: usize = 256;

#[derive(Debug, Serialize, Deserialize)]
struct OpenCall {
    id: String,
    /// Whether it runs a script, which makes calls of its own.
    is_script: bool,
    failed: bool,
}

/// The calls of the present task that have no result yet.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Calls(Vec<OpenCall>);

impl Calls {
    /// Adds the steps for an item of this `kind`.
    pub fn call(&mut self, kind: &str, item: Json<'_>, steps: &mut Vec<Step>) {
        let [id, name, namespace, arguments, input, action] =
            item.pick(["call_id", "name", "namespace", "arguments", "input", "action"]);
        let name = qualified(&text(namespace), &text(name));
        if let Some(id) = non_blank(id).filter(|_| self.0.len() < MAX_OPEN) {
            let is_script = matches!(&*name, "exec" | "wait");
            self.0.push(OpenCall { id, is_script, failed: false });
        }
        match kind {
            "function_call" => {
                // The arguments are JSON inside a string.
                let arguments = storable_arguments(&arguments.map_or("null".into(), Json::to_text));
                steps.push(Step::Call { id: non_blank(id), name, arguments });
            }
            "custom_tool_call" => steps.push(call(id, &name, input)),
            "local_shell_call" => steps.push(call(id, "local_shell", action)),
            "tool_search_call" => steps.push(call(id, "tool_search", arguments)),
            "web_search_call" => hosted("web_search", action, item, steps),
            "image_generation_call" => {
                hosted("image_generation", item.get("revised_prompt"), item, steps);
            }
            _ => {}
        }
    }

    /// Takes in the event for the end of a command, a patch or an MCP call. If a script made it, a
    /// failure is the script's.
    pub fn finished(&mut self, event: Json<'_>) {
        let [call_id, item_id, status, code, success, result] =
            event.pick(["call_id", "id", "status", "exit_code", "success", "result"]);
        let is_error = |result: Json<'_>| {
            let [ok, error] = result.pick(["Ok", "Err"]);
            error.is_some() || is_true(ok.unwrap_or(result).get("isError"))
        };
        let failed = matches!(&*text(status), "failed" | "declined")
            || code.is_some_and(|code| code.text() != "0")
            || success.and_then(Json::as_bool) == Some(false)
            || result.is_some_and(is_error);
        let id = text(call_id.or(item_id));
        let own = self.0.iter().position(|call| call.id == id);
        if let Some(index) = own.or_else(|| self.0.iter().rposition(|call| call.is_script)) {
            self.0[index].failed |= failed;
        }
    }

    /// The step for an item with a call's output.
    pub fn output(&mut self, item: Json<'_>) -> Step {
        let [id, name, output, tools] = item.pick(["call_id", "name", "output", "tools"]);
        let id = non_blank(id);
        let index = self.0.iter().position(|call| Some(&call.id) == id.as_ref());
        let failed = index.is_some_and(|index| self.0.remove(index).failed);
        let (text, says_it_failed) = read_output(output.or(tools));
        Step::Result(ToolResult {
            id,
            name: non_blank(name),
            text,
            is_error: failed || says_it_failed,
        })
    }
}

/// A tool's name with its namespace. That of an MCP tool is spelled as older versions log it.
fn qualified(namespace: &str, name: &str) -> String {
    let separator = match namespace {
        "" | "functions" => return name.to_owned(),
        _ if namespace.ends_with('_') || name.starts_with('_') => "",
        _ if namespace.starts_with("mcp__") => "__",
        _ => ".",
    };
    [namespace, separator, name].concat()
}

/// Adds a call that the API runs itself. Its item has its outcome too, unless it was cut short.
fn hosted(name: &str, arguments: Option<Json<'_>>, item: Json<'_>, steps: &mut Vec<Step>) {
    steps.push(call(None, name, arguments));
    let [status, picture] = item.pick(["status", "result"]);
    let status = text(status);
    let text = if !text(picture).is_empty() {
        Text { attachments: Vec::from_iter(attachment(picture, None)), ..Text::new("[image]") }
    } else if matches!(&*status, "completed" | "failed") {
        Text::new(&*status)
    } else {
        return;
    };
    let (name, is_error) = (Some(name.to_owned()), status == "failed");
    steps.push(Step::Result(ToolResult { id: None, name, text, is_error }));
}

/// A result's text, and whether that reports a failure.
fn read_output(output: Option<Json<'_>>) -> (Text, bool) {
    if let Some([Some(content), success]) = output.map(|it| it.pick(["content", "success"])) {
        return (content_text(Some(content)), success.and_then(Json::as_bool) == Some(false));
    }
    let whole = content_text(output);
    if whole.words.starts_with('{')
        && let Ok(wrapped) = JsonBuf::parse(&whole.words)
        && let [Some(inner), Some(metadata)] = wrapped.as_json().pick(["output", "metadata"])
        && let Some(code) = metadata.get("exit_code")
    {
        return (Text::new(inner.to_text()), code.text() != "0");
    }
    // Only the header counts: what follows it is the command's own.
    let header = whole.words.split_once("\nOutput:").map_or("", |(header, _)| header);
    let code = header.lines().take(4).find_map(|line| {
        line.strip_prefix("Exit code: ").or_else(|| line.strip_prefix("Process exited with code "))
    });
    let failed = code.is_some_and(|code| code != "0") || header.starts_with("Script failed");
    (whole, failed)
}
