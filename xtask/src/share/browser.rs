//! Driving headless Chromium through its DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// With these it uses no network: no name resolves, and only the loopback address is reached.
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// A browser with one tab.
pub struct Browser {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    tab: Option<Value>,
    calls: u64,
    /// The events since the page began to load.
    events: Vec<Value>,
}

impl Browser {
    /// Starts `program`, which keeps its files in `home`.
    pub fn start(program: &Path, home: &Path) -> Result<Self> {
        // Chromium takes the protocol on the descriptors 3 and 4.
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]).arg(program);
        shell.args(FLAGS).arg(format!("--user-data-dir={}", home.display())).env("HOME", home);
        // It refuses to start its sandbox as root.
        shell.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipe")?;
        let output = BufReader::new(output);
        let mut browser = Self { child, input, output, tab: None, calls: 0, events: Vec::new() };

        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab =
            tab.with_context(|| format!("could not start {}; see --chromium", program.display()))?;
        let target = json!({"targetId": tab["targetId"], "flatten": true});
        browser.tab = Some(browser.call("Target.attachToTarget", target)?["sessionId"].take());
        browser.call("Page.enable", json!({}))?;
        browser.call("Network.enable", json!({}))?;
        Ok(browser)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        write!(self.input, "{call}\0")?;
        loop {
            let mut message = self.receive()?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {}", message["error"]);
                return Ok(message["result"].take());
            }
        }
    }

    fn receive(&mut self) -> Result<Value> {
        let mut bytes = Vec::new();
        self.output.read_until(0, &mut bytes)?;
        ensure!(bytes.pop() == Some(0), "the browser has ended");
        let message: Value = serde_json::from_slice(&bytes)?;
        if message["method"] == "Page.javascriptDialogOpening" {
            bail!("a script has opened a dialog");
        }
        self.events.extend(message["id"].is_null().then(|| message.clone()));
        Ok(message)
    }

    /// Loads a file, and unfolds all of it if it is to be `unfolded`.
    pub fn open(&mut self, file: &Path, unfolded: bool) -> Result<()> {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", file.display())}))?;
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            self.receive()?;
        }
        if unfolded {
            self.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")?;
        }
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done))).then(() => 0)").map(drop)
    }

    pub fn evaluate(&mut self, script: &str) -> Result<Value> {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", params)?;
        ensure!(result["exceptionDetails"].is_null(), "{}", result["exceptionDetails"]);
        Ok(result["result"]["value"].take())
    }

    /// The addresses that the page has asked for, besides itself and what it holds.
    pub fn requests(&self) -> Vec<String> {
        let sent =
            self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        let urls = sent.skip(1).filter_map(|event| event["params"]["request"]["url"].as_str());
        urls.filter(|url| !url.starts_with("data:")).map(str::to_owned).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.tab = None;
        if self.call("Browser.close", json!({})).is_err() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
