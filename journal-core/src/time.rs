//! Reading a record's time, and choosing records and sessions by date.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::Json;

/// The time that a `ts` stands for, in microseconds since the Unix epoch.
///
/// Harnesses store whatever their language's clock gives them. The units can be told apart for any time
/// from 2001 to 2080. The ranges are narrow, so that a test's clock that starts at zero is seldom in one.
#[inline]
pub(crate) fn micros(ts: Json<'_>) -> Option<i64> {
    if let Some(micros @ 100_000_000_000_000..100_000_000_000_000_000) = ts.as_i64() {
        return Some(micros);
    }
    let text = ts.to_text();
    let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else {
        let in_utc = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
        return Some(text.parse::<Timestamp>().or_else(in_utc).ok()?.as_microsecond());
    };
    let micros = match number {
        1e9..3.5e9 => number * 1e6,
        1e12..3.5e12 => number * 1e3,
        1e18..3.5e18 => number / 1e3,
        _ => number,
    };
    Some(micros.round() as i64)
}

/// A stretch of time, in microseconds since the Unix epoch, as a record's `ts` is. The default is all
/// of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    /// Its first moment, if it has one.
    pub since: Option<i64>,
    /// Its last moment, if it has one.
    pub until: Option<i64>,
}

impl Period {
    /// Whether it has neither a start nor an end.
    pub fn is_all_time(self) -> bool {
        self == Self::default()
    }

    /// Whether `time` lies in it. An unknown time lies only in all of time.
    pub fn contains(self, time: Option<i64>) -> bool {
        let Some(time) = time else { return self.is_all_time() };
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }
}
