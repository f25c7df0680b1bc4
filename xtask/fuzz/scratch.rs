//! What the targets share: a session directory made from bytes.

use std::fs;

use tempfile::TempDir;

/// A base directory whose session `s` has these files. It is in memory where that can be had.
pub fn base_with<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> TempDir {
    let base = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    for (name, bytes) in files {
        let path = base.path().join("s").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    base
}

/// The input's parts. No UTF-8 text has the byte that separates them.
pub fn parts(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    data.split(|&byte| byte == 0xFF)
}
