//! The ways of getting the product, each tried outside the checkout. They use what is committed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::binary::{self, Cli, cargo, root, sample};

const LIBRARIES: [&str; 4] = ["journal-core", "journal-fs", "journal-chain", "journal-checkpoint"];

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    let clone = dir.join("clone");
    binary::run(Command::new("git").args(["clone", "--quiet"]).arg(root()).arg(&clone))?;
    // The dependencies are built once, and kept from run to run.
    let target = root().join("target/install");
    let cargo_in = |dir: &Path| {
        let mut cargo = cargo();
        cargo
            .current_dir(dir)
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .arg("--quiet");
        cargo
    };

    let url = format!("file://{}", clone.display());
    binary::run(cargo_in(dir).args([
        "install",
        "--debug",
        "--locked",
        "--root",
        "from-git",
        "--git",
        &url,
        "journal-cli",
    ]))?;
    main_job(&dir.join("from-git"))?;
    println!("ok      cargo install --git");

    binary::run(cargo_in(&clone).args(["package", "--workspace", "--no-verify"]))?;
    let unpacked = |name: &str| dir.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    let mut install = cargo_in(dir);
    install
        .args(["install", "--debug", "--root", "from-package", "--path"])
        .arg(unpacked("journal-cli"));
    for name in LIBRARIES.into_iter().chain(["journal-cli"]) {
        let archive = target.join(format!("package/{name}-{}.crate", env!("CARGO_PKG_VERSION")));
        binary::run(Command::new("tar").arg("-xzmf").arg(archive).current_dir(dir))?;
        ensure!(unpacked(name).join("LICENSE-MIT").is_file(), "the package {name} has no licence");
    }
    for name in LIBRARIES {
        install.arg("--config").arg(format!("patch.crates-io.{name}.path={:?}", unpacked(name)));
    }
    binary::run(&mut install)?;
    main_job(&dir.join("from-package"))?;
    println!("ok      cargo package --workspace");

    let project = dir.join("project");
    fs::create_dir_all(project.join("src"))?;
    let manifest = format!(
        "[package]\nname = \"user\"\nedition = \"2024\"\n\n[dependencies]\njournal-fs = {{ path = {:?} }}\n",
        clone.join("journal-fs")
    );
    fs::write(project.join("Cargo.toml"), manifest)?;
    let main = r#"fn main() -> journal_fs::Result<()> { journal_fs::Store::new("s").open("s", Default::default())?.append("{}").map(drop) }"#;
    fs::write(project.join("src/main.rs"), main)?;
    binary::run(cargo_in(&project).arg("run"))?;
    ensure!(project.join("s/s/journal/000001.jsonl").is_file(), "the project stored nothing");
    for (dir, package, unwanted) in
        [(&project, "user", &["sha2", "clap", "tokio"][..]), (&clone, "journal-cli", &["tokio"])]
    {
        let tree = cargo_in(dir)
            .args(["tree", "--edges", "normal,build", "--prefix", "none", "--package", package])
            .output()?;
        let tree = String::from_utf8(tree.stdout)?;
        let has = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
        ensure!(
            has("journal-fs") && !unwanted.iter().any(|name| has(name)),
            "{package} depends on:\n{tree}"
        );
    }
    println!("ok      journal-fs alone needs no sha2 or clap, and the default command no tokio");
    Ok(())
}

fn main_job(root: &Path) -> Result<()> {
    let cli = Cli::new(&root.join("bin/journal"), &root.join("sessions"));
    cli.json(&["append", "s"], &sample()?)?;
    cli.json(&["checkpoint", "s", "--fold", "summary"], b"")?;
    ensure!(cli.json(&["restore", "s"], b"")?["state"]["turns"] == 2, "the restore is wrong");
    ensure!(cli.json(&["verify", "s"], b"")?["offset"] == 14, "the chain stops early");
    let refusal = cli.error(&["push", "s", "file:///nowhere"], b"")?;
    ensure!(
        refusal.to_string().contains("--features remote"),
        "a build without remotes says {refusal}"
    );
    Ok(())
}
