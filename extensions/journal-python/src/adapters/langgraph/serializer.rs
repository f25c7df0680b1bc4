//! The caller's serializer, as `journal-adapters` uses it.

use std::collections::BTreeMap;

use journal_adapters::langgraph::{
    self, CheckpointFacts, Cipher, MetadataFacts, NodeId, Serialized, Values,
};
use journal_core::{Json, JsonBuf};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::calls::{Object, call, dumps, loads};
use super::lists::Lists;
use super::memo::Memo;
use super::parts::{InParts, KnownParts, PICKLE};
use crate::adapters::host::{python_host, with_gil};
use crate::json;

pub struct Serializer {
    /// An object of the class `Serializer` in `python/agent_journal/langgraph/_serializer.py`, which describes
    /// the other fields.
    rules: Py<PyAny>,
    serde: Py<PyAny>,
    stock: Option<Py<PyAny>>,
    seals: bool,
    models: Py<PyTuple>,
}

/// What is remembered of one thread's objects.
#[derive(Default)]
pub struct Remembered {
    elements: Memo,
    parts: KnownParts,
}

impl Serializer {
    pub fn new(rules: Object<'_>) -> PyResult<Self> {
        Ok(Self {
            serde: rules.getattr("serde")?.unbind(),
            stock: rules.getattr("stock")?.extract()?,
            seals: !rules.getattr("cipher")?.is_none(),
            models: rules.getattr("models")?.extract()?,
            rules: rules.unbind(),
        })
    }

    fn in_parts<'a, 'py>(&'a self, py: Python<'py>, known: &'a mut KnownParts) -> InParts<'a, 'py> {
        InParts {
            rules: self.rules.bind(py),
            serde: self.serde.bind(py),
            is_stock: self.stock.is_some(),
            known,
        }
    }
}

python_host!(Serializer);

/// A serializer that encrypts does so to plain bytes too.
impl Cipher for Serializer {
    fn seals(&self) -> bool {
        self.seals
    }

    fn seal(&self, plain: &[u8]) -> journal_adapters::Result<Serialized<'static>> {
        with_gil(|py| {
            let sealed = dumps(self.serde.bind(py), &PyBytes::new(py, plain))?;
            let Serialized { kind, data } = sealed.as_serialized();
            Ok(Serialized::new(kind.into_owned(), data.into_owned()))
        })
    }

    fn unseal(&self, sealed: &Serialized<'_>) -> journal_adapters::Result<Vec<u8>> {
        with_gil(|py| {
            let plain = loads(self.serde.bind(py), sealed)?;
            Ok(plain.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes().to_vec())
        })
    }
}

impl langgraph::Serializer for Serializer {
    type Object = Py<PyAny>;
    type Memo = Remembered;

    fn store(
        &self,
        object: &Py<PyAny>,
        values: &mut Values<'_>,
        memo: &mut Remembered,
    ) -> journal_adapters::Result<NodeId> {
        with_gil(|py| {
            let object = object.bind(py);
            if let Some(stock) = self.stock.as_ref().map(|stock| stock.bind(py)) {
                if let Ok(list) = object.cast_exact::<PyList>()
                    && let Some(node) = Lists::new(stock, self.models.bind(py), &mut memo.elements)
                        .store(list, values)?
                {
                    return Ok(node);
                }
                let typed = dumps(stock, object)?;
                // If all of the value would be pickled, each of its parts is.
                if typed.as_serialized().kind != PICKLE {
                    return Ok(values.store(&typed.as_serialized())?);
                }
            }
            self.in_parts(py, &mut memo.parts).store(object, values)
        })
    }

    fn load(
        &self,
        node: NodeId,
        values: &Values<'_>,
        memo: &mut Remembered,
    ) -> journal_adapters::Result<Py<PyAny>> {
        with_gil(|py| {
            let object =
                match (values.load_parts(node)?, self.stock.as_ref().map(|stock| stock.bind(py))) {
                    (Some(parts), _) => self.in_parts(py, &mut memo.parts).load(&parts, values)?,
                    (None, Some(stock)) if values.is_list(node)? => {
                        Lists::new(stock, self.models.bind(py), &mut memo.elements)
                            .load(node, values)?
                    }
                    (None, stock) => {
                        loads(stock.unwrap_or(self.serde.bind(py)), &values.load(node)?)?
                    }
                };
            Ok(object.unbind())
        })
    }

    fn checkpoint_facts(&self, fields: &Py<PyAny>) -> journal_adapters::Result<CheckpointFacts> {
        with_gil(|py| {
            let (time, versions) =
                call(self.rules.bind(py), intern!(py, "checkpoint_facts"), (fields,))?.extract()?;
            Ok(CheckpointFacts { time, versions })
        })
    }

    fn metadata_facts(&self, metadata: &Py<PyAny>) -> journal_adapters::Result<MetadataFacts> {
        with_gil(|py| {
            let facts = call(self.rules.bind(py), intern!(py, "metadata_facts"), (metadata,))?;
            let (source, run_id, parents, counted_channels): (_, _, BTreeMap<_, _>, _) =
                facts.extract()?;
            Ok(MetadataFacts { source, run_id, parents, counted_channels })
        })
    }

    /// What a serializer of the caller's own writes may be meant to be hidden.
    fn json_of(&self, object: &Py<PyAny>) -> Option<JsonBuf> {
        self.stock.as_ref()?;
        JsonBuf::parse(&Python::attach(|py| json::encode(object.bind(py)).ok())?).ok()
    }

    fn object_of(&self, json: Json<'_>) -> journal_adapters::Result<Py<PyAny>> {
        with_gil(|py| Ok(json::decode(py, json.text())?.unbind()))
    }

    fn trim(memo: &mut Remembered, record_bytes: usize) {
        memo.elements.begin_call(record_bytes);
    }

    fn memo_bytes(memo: &Remembered) -> usize {
        memo.elements.size
    }
}
