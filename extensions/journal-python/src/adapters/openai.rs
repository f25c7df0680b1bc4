//! The items of the OpenAI Agents SDK, as Python's dicts.

use journal_adapters::openai;
use pyo3::prelude::*;

use super::host::{id_from_python, python_host, with_gil};
use super::sessions::Sessions;
use crate::callbacks;
use crate::error::Result;
use crate::json::{copy, decode_exact, encode_exact};

struct Dicts;

python_host!(Dicts);

impl openai::Items for Dicts {
    type Item = Py<PyAny>;

    fn make(&self, json: &str) -> journal_adapters::Result<Py<PyAny>> {
        with_gil(|py| Ok(decode_exact(py, json)?.unbind()))
    }

    fn copy(&self, item: &Py<PyAny>) -> journal_adapters::Result<Py<PyAny>> {
        with_gil(|py| Ok(copy(item.bind(py))?.unbind()))
    }
}

/// Where a session's items ended at some moment.
#[pyclass(frozen, module = "agent_journal._native")]
pub struct End(openai::End);

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Conversation(openai::Conversation<Dicts>);

#[pymethods]
impl Conversation {
    #[new]
    fn new(sessions: &Sessions, id: &Bound<'_, PyAny>) -> Result<Self> {
        Ok(Self(openai::Conversation::new(sessions.0.clone(), id_from_python(id)?, Dicts)))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The newest items, whether those are all, and where they end.
    fn items(&self, py: Python<'_>, limit: Option<usize>) -> Result<(Vec<Py<PyAny>>, bool, End)> {
        let openai::Newest { items, is_all, end } = py.detach(|| self.0.items(limit))?;
        Ok((items, is_all, End(end)))
    }

    fn append(&self, py: Python<'_>, items: Vec<Bound<'_, PyAny>>) -> Result<()> {
        let items = texts(&items)?;
        Ok(py.detach(|| self.0.append(&items))?)
    }

    fn pop(&self, py: Python<'_>, validate: Option<Py<PyAny>>) -> Result<Option<Py<PyAny>>> {
        let check =
            |item: &_| validate.as_ref().map_or(Ok(()), |validate| test(validate, item).map(drop));
        Ok(py.detach(|| self.0.pop(check))?)
    }

    fn replace_newest(
        &self,
        py: Python<'_>,
        expected: &End,
        count: usize,
        is_expired: Option<Py<PyAny>>,
        items: Vec<Bound<'_, PyAny>>,
    ) -> Result<bool> {
        let items = texts(&items)?;
        let is_expired = is_expired.as_ref().map(|is_expired| |item: &_| test(is_expired, item));
        Ok(py.detach(|| self.0.replace_newest(expected.0, count, &items, is_expired))?)
    }

    fn replace_all(
        &self,
        py: Python<'_>,
        covered: Option<&End>,
        items: Vec<Bound<'_, PyAny>>,
    ) -> Result<()> {
        let items = texts(&items)?;
        Ok(py.detach(|| self.0.replace_all(covered.map(|end| end.0), &items))?)
    }

    fn clear(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| self.0.clear())?)
    }
}

fn texts(items: &[Bound<'_, PyAny>]) -> Result<Vec<String>> {
    items.iter().map(encode_exact).collect()
}

/// Whether `function` gives something true for `item`.
fn test(function: &Py<PyAny>, item: &Py<PyAny>) -> journal_adapters::Result<bool> {
    with_gil(|_| Ok(callbacks::run(|py| function.call1(py, (item,))?.is_truthy(py))?))
}
