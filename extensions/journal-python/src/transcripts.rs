//! Other agents' transcripts, in and out.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use journal_import::{Archive, Export, Format, Importer, Input, Options, Progress, Sink, Warning};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::json::to_python;
use crate::store::Store;
use crate::waiting::{Caller, interruptibly, seconds};

impl Sink for &Caller {
    fn progress(&mut self, _: Progress) -> ControlFlow<()> {
        if self.has_left() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warning(&mut self, warning: Warning) {
        self.warn(warning);
    }

    fn failure(&mut self, path: &Path, error: journal_import::Error) {
        self.warn(format_args!("{}: {error}", path.display()));
    }
}

#[pyfunction]
pub fn import_transcript<'py>(
    store: &Bound<'py, Store>,
    id: String,
    file: PathBuf,
    format: Option<&str>,
    redact_secrets: bool,
    wait: f64,
) -> Result<Bound<'py, PyAny>> {
    let mut importer = Importer::new().masking(journal_redact::mask_bytes, redact_secrets);
    if let Some(name) = format {
        let unknown = || Error::invalid_option(format_args!("there is no format {name:?}"));
        importer = importer.format(Format::from_name(name).ok_or_else(unknown)?);
    }
    let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
    let outcome = interruptibly(py, move |mut caller| {
        Ok(importer.import(&store, &id, Input::open(file)?, &mut caller)?)
    })?;
    to_python(py, &outcome)
}

/// With no `paths`, it looks in the tools' own folders.
#[pyfunction]
pub fn archive<'py>(
    store: &Bound<'py, Store>,
    paths: Option<Vec<PathBuf>>,
    verify: bool,
    again: Vec<String>,
    redact_secrets: bool,
) -> Result<Bound<'py, PyAny>> {
    let (py, store) = (store.py(), store.get().0.clone());
    let archived = interruptibly(py, move |mut caller| {
        let paths = paths.unwrap_or_else(|| {
            let mut folders = journal_import::tool_folders();
            // One that can't be examined stays, to be reported.
            folders.retain(|folder| folder.try_exists().unwrap_or(true));
            folders
        });
        let archive = Archive::new(&store, Options::default())?
            .before_packing(journal_usage::cache)
            .masking(journal_redact::mask_bytes, redact_secrets);
        Ok(archive.again(&again)?.verifies(verify).run(&paths, &mut caller)?)
    })?;
    to_python(py, &archived)
}

#[pyfunction]
pub fn export(
    store: &Bound<'_, Store>,
    id: String,
    dir: PathBuf,
    cwd: Option<PathBuf>,
) -> Result<Vec<OsString>> {
    let (py, store) = (store.py(), store.get().0.clone());
    interruptibly(py, move |mut caller| {
        let mut export = Export::new(&store.reader(id)?)?;
        if let Some(cwd) = &cwd {
            export = export.cwd(cwd);
        }
        let files = export.write_to(&store, dir, &mut caller)?;
        Ok(files.into_iter().map(PathBuf::into_os_string).collect())
    })
}
