//! The canonical form: the one spelling of a value that is hashed and stored.
//!
//! It is `journal-core`'s normal form, with each float spelled as Erlang spells a double. It is
//! neither RFC 8785 nor what `serde_json` prints.

use std::fmt::Write;

use journal_core::MAX_RECORD_DEPTH;
use journal_core::json::{JsonError, Normalizer, Problem};

/// This many significant digits are enough to name any double.
const DOUBLE_DIGITS: usize = 17;
/// No double has more significant digits than this when it is written out exactly.
const EXACT_DIGITS: usize = 767;

/// The canonical form of a JSON value.
///
/// ```
/// let text = journal_chain::canonical(r#"{"b": [1000.0, -0], "a": "\u001b\/"}"#)?;
/// assert_eq!(text, r#"{"a":"\u001B/","b":[1.0e3,0]}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn canonical(json: &str) -> Result<String, JsonError> {
    Ok(Normalizer::new(MAX_RECORD_DEPTH).floats(respell).run(json)?.json.into_text())
}

/// Appends the canonical spelling of a JSON float.
pub(crate) fn respell(float: &str, out: &mut String) -> Result<(), Problem> {
    let value = float.parse().ok().filter(|value: &f64| value.is_finite());
    let value = value.ok_or(Problem::FloatOutOfRange)?;
    if float.len() > DOUBLE_DIGITS {
        let (digits, _) = significant(float);
        let kept = || significant(&format!("{value:.*e}", digits.len() - 1)).0 == digits;
        if digits.len() > DOUBLE_DIGITS && (digits.len() > EXACT_DIGITS || !kept()) {
            return Err(Problem::FloatTooPrecise);
        }
    }
    spell(value, out);
    Ok(())
}

pub(crate) fn is_canonical(float: &str) -> bool {
    let mut spelled = String::with_capacity(24);
    float.parse().is_ok_and(|value: f64| {
        spell(value, &mut spelled);
        spelled == float
    })
}

/// A float's digits without the zeros at either end, and how many of them stand before the point.
fn significant(float: &str) -> (String, i64) {
    let float = float.trim_start_matches('-');
    let (mantissa, exponent) = float.split_once(['e', 'E']).unwrap_or((float, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = [whole, fraction].concat();
    let leading = digits.len() - digits.trim_start_matches('0').len();
    digits.truncate(digits.trim_end_matches('0').len().max(leading));
    digits.drain(..leading);
    let point = whole.len() as i64 - leading as i64;
    (digits, point.saturating_add(exponent.parse().unwrap_or(0)))
}

fn spell(value: f64, out: &mut String) {
    if value.is_sign_negative() {
        out.push('-');
    }
    // Ryu, as in Erlang. Where two shortest spellings are equally near, `std` picks the other.
    let (digits, point) = significant(ryu::Buffer::new().format(value));
    let Some((first, rest)) = digits.split_at_checked(1) else { return out.push_str("0.0") };
    let count = digits.len() as i64;
    let exponent = point - 1;
    let exponent_len = i64::from(exponent < 0) + i64::from(exponent.abs().max(1).ilog10()) + 1;
    let scientific_len = count.max(2) + 2 + exponent_len;
    let fixed_len = if point <= 0 { 2 - point + count } else { count.max(point + 1) + 1 };
    let zeros = |count: i64| std::iter::repeat_n('0', count as usize);

    if fixed_len > scientific_len || value.abs() >= (1_u64 << 53) as f64 {
        let _ = write!(out, "{first}.{}e{exponent}", if rest.is_empty() { "0" } else { rest });
    } else if point <= 0 {
        out.push_str("0.");
        out.extend(zeros(-point));
        out.push_str(&digits);
    } else if point >= count {
        out.push_str(&digits);
        out.extend(zeros(point - count));
        out.push_str(".0");
    } else {
        let (whole, fraction) = digits.split_at(point as usize);
        out.extend([whole, ".", fraction]);
    }
}
