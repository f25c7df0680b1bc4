//! Reading a transcript's JSON: strictly for what is stored as a value, and leniently for the rest.

use journal_core::json::{JsonError, Normalizer, Problem};
use journal_core::{JsonBuf, MAX_RECORD_DEPTH};

/// Snapshots nest at most 64 deep, and folds put a call's arguments some levels down in them.
const ARGUMENTS_DEPTH: usize = 48;

/// Parses `text` as an object that a record can hold as a verbatim value.
pub(super) fn strict_object(text: &str) -> Result<JsonBuf, Problem> {
    match Normalizer::new(MAX_RECORD_DEPTH).keep_order().run(text) {
        Ok(normal) if normal.json.as_json().is_object() => Ok(normal.json),
        Ok(_) => Err(Problem::NotObject),
        Err(JsonError { problem, .. }) => Err(problem),
    }
}

/// Parses a line as the tool that wrote it would. Any JSON object passes, even one that no record can
/// hold, such as an object with a repeated key.
pub fn lenient_object(line: &[u8]) -> Option<JsonBuf> {
    let json: JsonBuf = serde_json::from_str(&String::from_utf8_lossy(line)).ok()?;
    json.as_json().is_object().then_some(json)
}

/// A call's arguments as a value. If a record or a snapshot can't hold that value, they stay text.
pub(crate) fn storable_arguments(text: &str) -> JsonBuf {
    lossless(ARGUMENTS_DEPTH).run(text).map_or_else(|_| text.into(), |normal| normal.json)
}

/// A normalizer that spells floats as a chain does, and refuses a float that a chain would round.
pub(super) fn lossless(max_depth: usize) -> Normalizer {
    Normalizer::new(max_depth).floats(|float, out| {
        let spelled = journal_chain::canonical(float).map_err(|error| error.problem)?;
        // Both name the same double, so equal digits mean equal numbers.
        if significant_digits(float) != significant_digits(&spelled) {
            return Err(Problem::FloatTooPrecise);
        }
        out.push_str(&spelled);
        Ok(())
    })
}

fn significant_digits(float: &str) -> String {
    let mantissa = float.split(['e', 'E']).next().unwrap_or(float);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
