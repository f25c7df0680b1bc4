//! Whole directories, for copying and comparing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Every file under a directory, by its relative path.
pub type Tree = BTreeMap<PathBuf, Vec<u8>>;

pub fn read(dir: &Path) -> Result<Tree> {
    let mut tree = Tree::new();
    for entry in fs::read_dir(dir).with_context(|| format!("could not list {}", dir.display()))? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            tree.extend(
                read(&entry.path())?.into_iter().map(|(path, bytes)| (name.join(path), bytes)),
            );
        } else {
            tree.insert(name, fs::read(entry.path())?);
        }
    }
    Ok(tree)
}

pub fn write(tree: &Tree, dir: &Path) -> Result<()> {
    for (path, bytes) in tree {
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::write(path, bytes)?;
    }
    Ok(())
}
