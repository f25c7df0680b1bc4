//! A MinIO server of our own.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{Process, await_some, bare};

pub const USER: &str = "made-up-user";
pub const PASSWORD: &str = "made-up-password";
pub const BUCKET: &str = "sessions";
/// The one that a client assumes. With none set, MinIO would accept any.
pub const REGION: &str = "us-east-1";

#[derive(Debug)]
pub struct Minio {
    binary: PathBuf,
    dir: PathBuf,
    pub address: SocketAddr,
    process: Option<Process>,
}

impl Minio {
    pub fn start(binary: &Path, dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut minio = Self { binary: binary.to_owned(), dir, address, process: None };
        minio.revive()?;
        minio.request("PUT", "", b"")?;
        Ok(minio)
    }

    /// Sends it SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it on the same data and port, and waits until it serves requests.
    pub fn revive(&mut self) -> Result<()> {
        let log_path = self.dir.join("log");
        let log = File::create(&log_path)?;
        let mut server = bare(&self.binary);
        server.args(["server", "--quiet", "--address", &self.address.to_string()]);
        server.arg(self.dir.join("data")).env("HOME", &self.dir);
        server.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        server.envs([
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_SITE_REGION", REGION),
        ]);
        let server = server.stdout(log.try_clone()?).stderr(log).spawn();
        let mut process = Process(server.with_context(|| {
            format!("could not start {}; pass --minio \"$(.ci/minio)\"", self.binary.display())
        })?);
        await_some("MinIO to start", || {
            ensure!(process.0.try_wait()?.is_none(), "{}", fs::read_to_string(&log_path)?);
            std::thread::sleep(Duration::from_millis(50));
            self.curl("GET", "", b"")
        })?;
        self.process = Some(process);
        Ok(())
    }

    /// Reads, writes or deletes an object behind the back of `journal`.
    pub fn request(&self, method: &str, key: &str, body: &[u8]) -> Result<Vec<u8>> {
        let reply = self.curl(method, &format!("{BUCKET}/{key}"), body)?;
        reply.with_context(|| format!("MinIO refused to {method} {key:?}"))
    }

    fn curl(&self, method: &str, path: &str, body: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut curl = bare(Path::new("curl"));
        curl.args(["--disable", "--silent", "--fail", "--request", method]);
        curl.args([
            "--aws-sigv4",
            &format!("aws:amz:{REGION}:s3"),
            "--user",
            &format!("{USER}:{PASSWORD}"),
        ]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        if method == "PUT" {
            curl.args(["--data-binary", "@-", "--header", "content-type: text/plain"]);
        }
        curl.arg(format!("http://{}/{path}", self.address));
        let curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut curl = curl.context("could not start curl, of which 7.75 or later is needed")?;
        curl.stdin.take().context("no pipe")?.write_all(body)?;
        let output = curl.wait_with_output()?;
        Ok(output.status.success().then_some(output.stdout))
    }
}
