//! The files of a release: the command's archive, the wheel and their checksums.

use std::env::consts::{ARCH, OS};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::binary::{self, root};
use crate::postgres;
use crate::process::bare;

const PACKAGE: &str = "extensions/journal-python";
const TOOLS: [&str; 3] = ["maturin==1.17.3", "cargo-zigbuild==0.24.1", "ziglang==0.15.2"];

/// The oldest glibc that Rust supports. Zig links against that version, whichever this machine has.
const GLIBC: &str = "2.17";

pub fn run() -> Result<()> {
    let (work, out) = (root().join("target/dist-build"), root().join("target/dist"));
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir_all(&out)?;
    let tools = Tools::install(&work)?;
    let (archive, wheel) = (tools.build_archive(&out)?, tools.build_wheel(&out)?);
    let mut checksums = Command::new("shasum");
    checksums.args(["-a", "256"]).args([&archive, &wheel].iter().filter_map(|it| it.file_name()));
    binary::run(checksums.current_dir(&out).stdout(fs::File::create(out.join("SHA256SUMS"))?))?;

    postgres::with_database(|url| try_out(&archive, &wheel, url))?;
    println!("Both install, and run a session in a directory and in PostgreSQL:");
    println!("{}\n{}", archive.display(), wheel.display());
    Ok(())
}

/// A virtual environment with the programs that build a release.
struct Tools {
    path: OsString,
    target: PathBuf,
}

impl Tools {
    fn install(work: &Path) -> Result<Self> {
        let bin = environment(&work.join("tools"), &TOOLS)?;
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&inherited)))?;
        Ok(Self { path, target: work.to_owned() })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(root()).env("PATH", &self.path).env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_PROFILE_RELEASE_STRIP", "true");
        command
    }

    fn build_archive(&self, out: &Path) -> Result<PathBuf> {
        let (build, triple, version) = match OS {
            "linux" => ("zigbuild", format!("{ARCH}-unknown-linux-gnu"), format!(".{GLIBC}")),
            _ => ("build", format!("{ARCH}-apple-darwin"), String::new()),
        };
        let mut cargo = self.command("cargo");
        cargo.args([build, "--release", "--locked", "--package", "journal-cli"]);
        binary::run(cargo.arg(format!("--target={triple}{version}")))?;

        let name = format!("journal-{}-{triple}", env!("CARGO_PKG_VERSION"));
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path().join(&name);
        fs::create_dir(&folder)?;
        fs::copy(self.target.join(triple).join("release/journal"), folder.join("journal"))?;
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            fs::copy(root().join(file), folder.join(file))?;
        }
        let archive = out.join(format!("{name}.tar.gz"));
        binary::run(Command::new("tar").arg("-czf").arg(&archive).arg(name).current_dir(&scratch))?;
        Ok(archive)
    }

    /// Maturin refuses to give the wheel its tag if the module needs a newer glibc.
    fn build_wheel(&self, out: &Path) -> Result<PathBuf> {
        let mut maturin = self.command("maturin");
        maturin.args(["build", "--release", &format!("--manifest-path={PACKAGE}/Cargo.toml")]);
        if OS == "linux" {
            let tag = format!("manylinux_{}", GLIBC.replace('.', "_"));
            maturin.args(["--zig", "--compatibility", &tag]);
        }
        binary::run(maturin.arg("--out").arg(out))?;
        let mut files = fs::read_dir(out)?.flatten().map(|entry| entry.path());
        files.find(|file| file.extension() == Some("whl".as_ref())).context("no wheel was built")
    }
}

/// Makes a virtual environment with these packages, and returns the folder of its programs.
fn environment(dir: &Path, packages: &[&str]) -> Result<PathBuf> {
    binary::run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
    let mut pip = Command::new(dir.join("bin/pip"));
    binary::run(pip.args(["install", "--quiet", "--disable-pip-version-check"]).args(packages))?;
    Ok(dir.join("bin"))
}

/// Installs both files outside the checkout. In each kind of store, the wheel's example harness then writes a
/// session, and the archive's command continues and verifies it.
fn try_out(archive: &Path, wheel: &Path, database: &str) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    let mut tar = Command::new("tar");
    binary::run(tar.arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(dir))?;
    let python = environment(&dir.join("python"), &[&wheel.to_string_lossy()])?.join("python");
    for (flag, store) in [("--dir", "sessions"), ("--db", database)] {
        let output = |command: &mut Command| -> Result<Vec<u8>> {
            let output = command.current_dir(dir).env("HOME", dir).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(output.stdout)
        };
        let journal =
            |args: &[&str]| output(bare(&dir.join("journal")).args([flag, store]).args(args));
        output(bare(&python).arg(root().join(PACKAGE).join("examples/fold.py")).arg(store))?;
        let head = String::from_utf8(journal(&["verify", "fold-example"])?)?;
        let sample = root().join("journal-cli/samples/session.jsonl");
        journal(&["append", "fold-example", &sample.to_string_lossy()])?;
        let grown = journal(&["verify", "fold-example", "--head", head.trim()])?;
        ensure!(grown != head.as_bytes(), "the command appended nothing with {flag}");
    }
    Ok(())
}
