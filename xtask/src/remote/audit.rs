//! The page on audits, carried out: credentials that can only add, and a signed list.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::bench::{Bench, Machine, outcome, turn};
use super::minio::{PASSWORD, REGION, USER};
use crate::binary;
use crate::process::bare;

/// The bucket and the prefix that the page's policy names.
const BUCKET: &str = "my-bucket";
const PREFIX: &str = "laptop";

/// The page's code blocks in `language`.
fn blocks(language: &str) -> Result<Vec<String>> {
    let page = fs::read_to_string(binary::root().join("docs/audits.md"))?;
    let opening = format!("```{language}\n");
    Ok(page.split(&opening).skip(1).filter_map(|it| Some(it.split_once("```")?.0.into())).collect())
}

/// Someone who makes requests to the server.
struct Account {
    server: String,
    key: String,
    secret: String,
    token: Option<String>,
}

impl Account {
    fn curl(&self, service: &str, path: &str, args: &[&str]) -> Result<(u16, String)> {
        let mut curl = bare(Path::new("curl"));
        curl.args(["--disable", "--silent", "--write-out", "%{http_code}", "--aws-sigv4"]);
        curl.arg(format!("aws:amz:{REGION}:{service}"));
        curl.arg("--user").arg(format!("{}:{}", self.key, self.secret));
        if let Some(token) = &self.token {
            curl.arg("--header").arg(format!("x-amz-security-token: {token}"));
        }
        let output = curl.args(args).arg(format!("{}/{path}", self.server)).output()?;
        let reply = String::from_utf8_lossy(&output.stdout);
        let (body, status) = reply.split_at(reply.len().checked_sub(3).context("curl failed")?);
        Ok((status.parse()?, body.to_owned()))
    }

    /// The status and the body of the reply. `path` follows the bucket's name.
    fn request(&self, method: &str, path: &str, body: &str) -> Result<(u16, String)> {
        let mut args = vec!["--request", method, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"];
        if method == "PUT" {
            args.extend(["--data-raw", body, "-H", "content-type: text/plain"]);
        }
        self.curl("s3", &format!("{BUCKET}{path}"), &args)
    }

    /// Temporary credentials that can do only what `policy` allows.
    fn limited_to(&self, policy: &Value) -> Result<Self> {
        let (action, policy) = ("Action=AssumeRole&Version=2011-06-15", format!("Policy={policy}"));
        let (_, reply) = self.curl("sts", "", &["--data", action, "--data-urlencode", &policy])?;
        let part = |name| elements(&reply, name).pop().with_context(|| format!("STS said {reply}"));
        let (key, secret) = (part("AccessKeyId")?, part("SecretAccessKey")?);
        Ok(Self { server: self.server.clone(), key, secret, token: Some(part("SessionToken")?) })
    }

    fn command(&self, machine: &Machine, args: &[&str]) -> Command {
        let mut command = machine.command(args);
        command.env("AWS_ACCESS_KEY_ID", &self.key).env("AWS_SECRET_ACCESS_KEY", &self.secret);
        command.envs(self.token.iter().map(|token| ("AWS_SESSION_TOKEN", token)));
        command
    }

    fn succeeds(&self, machine: &Machine, args: &[&str]) -> Result<()> {
        let output = self.command(machine, args).output()?;
        ensure!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Fails unless `verify --against` gives the session `s` this verdict, and exits with `code`.
    fn finds(&self, machine: &Machine, verdict: &str, code: i32) -> Result<()> {
        let output = self.command(machine, &["verify", "--against"]).output()?;
        let found = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
        let is_expected = found["verdict"] == verdict && output.status.code() == Some(code);
        ensure!(is_expected, "expected {verdict}, but got {output:?}");
        Ok(())
    }

    /// How many objects have been overwritten.
    fn earlier_versions(&self) -> Result<usize> {
        let (status, listing) = self.request("GET", "?versions=", "")?;
        ensure!(status == 200, "{listing}");
        Ok(elements(&listing, "IsLatest").iter().filter(|it| *it == "false").count())
    }
}

/// The text of each element of this name.
fn elements(xml: &str, name: &str) -> Vec<String> {
    let opening = format!("<{name}>");
    xml.split(&opening).skip(1).filter_map(|it| Some(it.split_once('<')?.0.into())).collect()
}

pub fn add_only(bench: &mut Bench) -> Result<String> {
    let server = format!("http://{}", bench.minio.address);
    let admin = Account { server, key: USER.into(), secret: PASSWORD.into(), token: None };
    let versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    for (path, body) in [("", ""), ("?versioning=", versioning)] {
        let (status, reply) = admin.request("PUT", path, body)?;
        ensure!(status == 200, "{reply}");
    }
    let mut policy: Value = serde_json::from_str(&blocks("json")?.concat())?;
    ensure!(admin.limited_to(&policy).is_err(), "MinIO takes the whole policy now; tell the page");
    policy["Statement"].as_array_mut().context("the policy has no statements")?.pop();
    let agent = admin.limited_to(&policy)?;

    let mut here = bench.begin("--chain")?;
    here.url = format!("s3://{BUCKET}/{PREFIX}");
    for prompt in ["first", "second", "third"] {
        here.work(prompt)?;
        here.cli.json(&["blob", "put", "s"], b"the same content each time")?;
        agent.succeeds(&here, &["push", "--all"])?;
    }
    let there = bench.beside(&here)?;
    agent.succeeds(&there, &["pull", "--all"])?;
    agent.succeeds(&there, &["ls"])?;
    agent.finds(&there, "unchanged", 0)?;
    let log = bench.proxy.log();
    let is_add = |it: &&super::proxy::Exchange| it.method == "GET" || it.is_conditional;
    ensure!(log.iter().filter(is_add).count() == log.len(), "a request could overwrite: {log:?}");
    ensure!(admin.earlier_versions()? == 0, "a push overwrote an object");

    let (_, listing) = agent.request("GET", "?list-type=2", "")?;
    let manifests = elements(&listing, "Key").into_iter().filter(|key| key.contains("/manifests/"));
    let manifest = format!("/{}", manifests.max().context("there is no manifest")?);
    for (method, path, body) in [("DELETE", &*manifest, ""), ("PUT", "?versioning=", versioning)] {
        ensure!(agent.request(method, path, body)?.0 == 403, "{method} {path} was allowed");
    }

    there.cli.json(&["rm", "s", "--yes"], b"")?;
    agent.finds(&there, "missing", 3)?;
    there.append(&turn("forged").repeat(10))?;
    agent.finds(&there, "rewritten", 3)?;
    let (code, said) = outcome(&mut agent.command(&there, &["push", "s"]))?;
    ensure!(code != 0, "the forged session was pushed: {said}");

    // The credentials can add a tombstone, but they can't delete what it covers, or hide it.
    let (code, said) = outcome(&mut agent.command(&there, &["rm", "s", "--yes", "--remote"]))?;
    ensure!(code != 0, "the session was deleted from the remote: {said}");
    agent.finds(&here, "rewritten", 3)?;

    let before = admin.earlier_versions()?;
    ensure!(agent.request("PUT", &manifest, "{}")?.0 == 200, "MinIO refuses this; tell the page");
    ensure!(admin.earlier_versions()? == before + 1, "an overwritten manifest left no version");
    Ok("pushes only add, deleting is refused, and each forgery is named".to_owned())
}

pub fn signed_list(bench: &mut Bench) -> Result<String> {
    let (here, dir) = (bench.begin("--chain")?, tempfile::tempdir()?);
    let shell = |script: &str| {
        let mut shell = bare(Path::new("sh"));
        let journal = r#"journal() { "$JOURNAL" --dir "$STORE" "$@"; }"#;
        shell.args(["-e", "-c", &format!("{journal}\n{script}")]).current_dir(&dir);
        shell.env("JOURNAL", &here.cli.binary).env("STORE", &here.cli.base).env("HOME", dir.path());
        shell.output()
    };
    let [sign, check] = &blocks("sh")?[..] else { anyhow::bail!("the page has other scripts now") };
    here.work("first")?;
    let prepare = "ssh-keygen -q -t ed25519 -N '' -f audit_key; journal verify > heads.txt";
    for script in [prepare, sign, check] {
        let output = shell(script)?;
        ensure!(output.status.success(), "{script}: {output:?}");
    }
    here.work("second")?;
    let forged = shell(&format!("journal verify > heads.txt\n{check}"))?;
    ensure!(!forged.status.success(), "another list passed for the signed one");
    Ok("the signed list passes, and another does not".to_owned())
}
