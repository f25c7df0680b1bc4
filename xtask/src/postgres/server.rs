//! A PostgreSQL server of our own, on the loopback address and with a made-up password.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use crate::process::{await_some, bare};

pub const PASSWORD: &str = "made-up-password";
/// The user `nobody`. PostgreSQL and PgBouncer refuse to run as root.
const NOBODY: u32 = 65534;

/// A directory that holds PostgreSQL's programs and PgBouncer.
#[derive(Clone, Debug)]
pub struct Programs(pub PathBuf);

impl Programs {
    /// One of the programs, to be run in `dir` by that directory's owner.
    pub fn command(&self, name: &str, dir: &Path) -> Command {
        let mut command = bare(&self.0.join(name));
        command.current_dir(dir).env("HOME", dir).stdin(Stdio::null());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// A scratch directory that the programs can write to.
pub fn scratch() -> Result<TempDir> {
    let dir = tempfile::Builder::new().prefix("journal-pg-").tempdir()?;
    hand_over(dir.path())?;
    Ok(dir)
}

/// Gives a file to the user who runs the programs.
pub fn hand_over(path: &Path) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// The URL at which `user` reaches the database `postgres` through a port. It ends in an option, so
/// more can follow after `&`.
pub fn url(user: &str, port: u16) -> String {
    format!("postgresql://{user}:{PASSWORD}@127.0.0.1:{port}/postgres?sslmode=disable")
}

/// The output of a program that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("could not start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

#[derive(Debug)]
pub struct Server {
    pub programs: Programs,
    pub port: u16,
    process: Option<Child>,
    /// It holds the data, the log and the Unix socket.
    dir: TempDir,
}

impl Server {
    /// Starts a new server, with these lines added to its configuration.
    pub fn start(programs: &Programs, settings: &str) -> Result<Self> {
        let mut server = Self::without_data(programs)?;
        fs::write(server.dir().join("password"), PASSWORD)?;
        let mut initdb = server.command("initdb");
        initdb.args(["--pgdata=data", "--username=postgres", "--pwfile=password", "--no-sync"]);
        initdb.args(["--auth-local=trust", "--auth-host=scram-sha-256"]);
        output(initdb.args(["--encoding=UTF8", "--locale=C"]))?;
        server.configure(settings)?;
        server.revive()?;
        Ok(server)
    }

    fn without_data(programs: &Programs) -> Result<Self> {
        Ok(Self { programs: programs.clone(), port: free_port()?, process: None, dir: scratch()? })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn url(&self) -> String {
        url("postgres", self.port)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = self.programs.command(name, self.dir());
        command.env("PGHOST", self.dir()).env("PGPORT", self.port.to_string());
        command.env("PGUSER", "postgres");
        command
    }

    /// Adds lines to the configuration. They apply from the next start.
    pub fn configure(&self, settings: &str) -> Result<()> {
        let path = self.dir().join("data/postgresql.conf");
        Ok(writeln!(File::options().append(true).open(path)?, "{settings}")?)
    }

    /// Runs SQL as the superuser, and returns what `psql` prints.
    pub fn sql(&self, sql: &str) -> Result<String> {
        output(self.command("psql").args(["-XAtq", "--set=ON_ERROR_STOP=1", "--command", sql]))
    }

    /// Puts rules before the others in `pg_hba.conf`. They apply from the next start.
    pub fn admit(&self, rules: &str) -> Result<()> {
        let path = self.dir().join("data/pg_hba.conf");
        Ok(fs::write(&path, format!("{rules}\n{}", fs::read_to_string(&path)?))?)
    }

    /// A copy of the running server, which is not started. A standby follows this server.
    pub fn backup(&self, is_standby: bool) -> Result<Self> {
        let copy = Self::without_data(&self.programs)?;
        let mut backup = self.command("pg_basebackup");
        backup.args(["--checkpoint=fast", "--no-sync", "--pgdata"]).arg(copy.dir().join("data"));
        output(backup.args(is_standby.then_some("--write-recovery-conf")))?;
        Ok(copy)
    }

    pub fn restart(&mut self) -> Result<()> {
        self.crash();
        self.revive()
    }

    /// Stops the server at once. It writes nothing more, and recovers from its log when it starts.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = rustix::process::kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }

    /// Starts the server on the same data and port, and waits until it answers.
    pub fn revive(&mut self) -> Result<()> {
        let log_path = self.dir().join("log");
        let log = File::create(&log_path)?;
        let mut postgres = self.command("postgres");
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-k"]).arg(self.dir());
        self.process = Some(postgres.stdout(log.try_clone()?).stderr(log).spawn()?);
        await_some("PostgreSQL to start", || {
            let exit = self.process.as_mut().context("no process")?.try_wait()?;
            ensure!(exit.is_none(), "{}", fs::read_to_string(&log_path)?);
            std::thread::sleep(std::time::Duration::from_millis(20));
            Ok(self.sql("SELECT").ok().map(drop))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
