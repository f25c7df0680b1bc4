//! Other agents' transcripts, in and out.

use std::ops::ControlFlow;
use std::path::PathBuf;

use journal_import::{Format, Importer, Input, Progress, Sink, Warning};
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
}

#[pyfunction]
pub fn import_transcript<'py>(
    store: &Bound<'py, Store>,
    id: String,
    file: PathBuf,
    format: Option<&str>,
    wait: f64,
) -> Result<Bound<'py, PyAny>> {
    let mut importer = Importer::new();
    if let Some(name) = format {
        let unknown = || Error::invalid_option(format_args!("there is no format {name:?}"));
        importer = importer.format(Format::from_name(name).ok_or_else(unknown)?);
    }
    store.get().release(store.py(), &id)?;
    let (py, store) = (store.py(), store.get().0.clone().with_wait(seconds(wait)?));
    let outcome = interruptibly(py, move |mut caller| {
        Ok(importer.import(&store, &id, Input::open(file)?, &mut caller)?)
    })?;
    to_python(py, &outcome)
}
