//! The ways of getting the product, each tried outside the checkout. They use what is committed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::binary::{self, Cli, cargo, root, sample};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each library, with the crates that it must not bring into a user's build.
const LIBRARIES: [(&str, &[&str]); 12] = [
    ("journal-core", &["clap", "tokio", "sha2"]),
    ("journal-fs", &["clap", "postgres-protocol", "tokio", "sha2", "zstd"]),
    ("journal-chain", &["clap", "tokio"]),
    (
        "journal-checkpoint",
        &["clap", "tokio", "zstd", "regex", "rmp", "anstyle-parse", "unicode-normalization"],
    ),
    ("journal-transcript", &["clap", "tokio", "notify", "zstd"]),
    ("journal-import", &["clap", "tokio", "indicatif"]),
    ("journal-search", &["clap", "tokio", "indicatif"]),
    ("journal-redact", &["clap", "tokio", "indicatif"]),
    ("journal-usage", &["clap", "tokio", "indicatif", "notify"]),
    ("journal-postgres", &["clap", "indicatif"]),
    ("journal-remote", &["clap", "indicatif"]),
    ("journal-adapters", &["clap", "tokio", "pyo3"]),
];

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    let clone = dir.join("clone");
    binary::run(Command::new("git").args(["clone", "--quiet"]).arg(root()).arg(&clone))?;

    from_git(dir, &clone)?;
    println!("ok      cargo install --git, with remotes and Postgres");
    from_packages(dir, &clone)?;
    println!("ok      cargo package --workspace");
    each_library_alone(dir, &clone)?;
    println!("ok      each packaged library builds alone, without the crates that it doesn't need");
    Ok(())
}

fn from_git(dir: &Path, clone: &Path) -> Result<()> {
    let url = format!("file://{}", clone.display());
    let mut install = cargo_in(dir);
    install.args(["install", "--debug", "--locked", "--root", "from-git"]);
    binary::run(install.args(["--git", &url, "journal-cli"]))?;
    main_job(&dir.join("from-git"))
}

/// Packages every crate, unpacks each into `dir`, and installs the command from there.
fn from_packages(dir: &Path, clone: &Path) -> Result<()> {
    binary::run(cargo_in(clone).args(["package", "--workspace", "--no-verify"]))?;
    for name in LIBRARIES.map(|(name, _)| name).into_iter().chain(["journal-cli"]) {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        binary::run(Command::new("tar").arg("-xzmf").arg(archive).current_dir(dir))?;
        let licence = unpacked(dir, name).join("LICENSE-MIT");
        ensure!(licence.is_file(), "the package {name} has no licence");
    }
    let mut install = cargo_with_packages(dir, dir);
    install.args(["install", "--debug", "--root", "from-package", "--path"]);
    binary::run(install.arg(unpacked(dir, "journal-cli")))?;
    main_job(&dir.join("from-package"))
}

/// In the workspace, a library may build only because another crate turns on a feature for it.
fn each_library_alone(dir: &Path, clone: &Path) -> Result<()> {
    for (name, unwanted) in LIBRARIES {
        let project = project(dir, clone, &format!("{name} = \"{VERSION}\"\n"))?;
        fs::write(project.join("src/lib.rs"), "")?;
        binary::run(cargo_with_packages(dir, &project).arg("check"))?;
        check_dependencies(cargo_with_packages(dir, &project), name, unwanted)?;
    }
    let project = project(dir, clone, &format!("journal-fs = \"{VERSION}\"\n"))?;
    let main = r#"fn main() -> journal_fs::Result<()> { journal_fs::Store::new("s").open("s", Default::default())?.append("{}").map(drop) }"#;
    fs::write(project.join("src/main.rs"), main)?;
    binary::run(cargo_with_packages(dir, &project).arg("run"))?;
    ensure!(project.join("s/s/journal/000001.jsonl").is_file(), "journal-fs alone stored nothing");
    Ok(())
}

/// A user's project with no source yet, in place of the one before. It starts from our lock file,
/// so that the dependencies that are already built are used again.
fn project(dir: &Path, clone: &Path, dependencies: &str) -> Result<PathBuf> {
    let project = dir.join("project");
    if project.exists() {
        fs::remove_dir_all(&project)?;
    }
    fs::create_dir_all(project.join("src"))?;
    fs::copy(clone.join("Cargo.lock"), project.join("Cargo.lock"))?;
    let package = "[package]\nname = \"user\"\nedition = \"2024\"\n";
    fs::write(project.join("Cargo.toml"), format!("{package}\n[dependencies]\n{dependencies}"))?;
    Ok(project)
}

/// Fails if `package` depends on one of the `unwanted` crates, directly or not.
fn check_dependencies(mut cargo: Command, package: &str, unwanted: &[&str]) -> Result<()> {
    cargo.args(["tree", "--edges", "normal,build", "--prefix", "none", "--package", package]);
    let tree = String::from_utf8(cargo.output()?.stdout)?;
    let has = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    ensure!(
        has("journal-core") && !unwanted.iter().any(|name| has(name)),
        "{package} depends on:\n{tree}"
    );
    Ok(())
}

/// Where the builds go. It is kept from run to run, so that the dependencies are built once.
fn target() -> PathBuf {
    root().join("target/install")
}

fn unpacked(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}-{VERSION}"))
}

fn cargo_in(project: &Path) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(project).arg("--quiet");
    cargo.env("CARGO_TARGET_DIR", target()).env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
    cargo
}

/// Cargo in `project`, with the packages that are unpacked in `dir` in place of the registry's.
fn cargo_with_packages(dir: &Path, project: &Path) -> Command {
    let mut cargo = cargo_in(project);
    for (name, _) in LIBRARIES {
        cargo.arg("--config").arg(format!("patch.crates-io.{name}.path={:?}", unpacked(dir, name)));
    }
    cargo
}

fn main_job(root: &Path) -> Result<()> {
    let cli = Cli::new(&root.join("bin/journal"), &root.join("sessions"));
    cli.json(&["append", "s"], &sample()?)?;
    cli.json(&["checkpoint", "s", "--fold", "summary"], b"")?;
    ensure!(cli.json(&["restore", "s"], b"")?["state"]["turns"] == 2, "the restore is wrong");
    ensure!(cli.json(&["verify", "s"], b"")?["offset"] == 14, "the chain stops early");
    cli.json(&["push", "s", &format!("file://{}/remote", root.display())], b"")?;
    // Only a build with Postgres reads such a URL's options. It refuses this one before it connects.
    let refusal =
        cli.error(&["push", "s", "postgresql://127.0.0.1/db?sslmode=maybe"], b"")?.to_string();
    ensure!(refusal.contains("sslmode"), "the command says {refusal}");
    Ok(())
}
