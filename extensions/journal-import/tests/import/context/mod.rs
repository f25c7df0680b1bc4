//! Rewinds, compactions, settings and tokens, in the shapes that the cases don't have.

mod claude;
mod codex;
mod pi;

use journal_import::Importer;
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::reading::{Reading, check_contexts, input_tokens, with};
