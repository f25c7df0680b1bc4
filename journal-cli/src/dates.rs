//! The dates that a person types, in the local time zone.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ToSpan, Zoned};

const ADVICE: &str = "give a date such as 2026-09-21, 2026-09, \"2026-09-21 14:30\", today, \
                      yesterday, \"3 days ago\" or 12h";

/// The first microsecond of the time that `text` names.
pub fn start(text: &str) -> Result<i64, &'static str> {
    parse(text, &Zoned::now()).map(|time| *time.start()).ok_or(ADVICE)
}

/// The last microsecond of the time that `text` names: of a day or a month, that is its end.
pub fn end(text: &str) -> Result<i64, &'static str> {
    parse(text, &Zoned::now()).map(|time| *time.end()).ok_or(ADVICE)
}

/// A length of time such as `30d`, `12h` or `2 weeks`. Months and years count back from now.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let now = Zoned::now();
    // This decides what is deleted, so a sign is refused, and so is `6M`: minutes or months?
    let span = text.trim().parse::<Span>().ok().filter(|span| !span.is_negative());
    let then = span.and_then(|span| now.checked_sub(span).ok());
    let duration = then.map(|then| now.duration_since(&then).unsigned_abs());
    duration.ok_or("give a length of time with its unit, such as 30d, 12h, 90min or \"6 months\"")
}

fn parse(text: &str, now: &Zoned) -> Option<RangeInclusive<i64>> {
    let text = text.trim();
    let local = |time: DateTime| time.to_zoned(now.time_zone().clone()).ok();
    let micros = |time: Zoned| time.timestamp().as_microsecond();
    // Where the clocks change, a day doesn't have 24 hours and may not start at midnight.
    let whole = |first: Date, length: Span| {
        let next = first.checked_add(length).ok()?;
        Some(micros(local(first.into())?)..=micros(local(next.into())?) - 1)
    };
    let moment = match &*text.to_ascii_lowercase() {
        "today" => return whole(now.date(), 1.day()),
        "yesterday" => return whole(now.date().yesterday().ok()?, 1.day()),
        "now" => micros(now.clone()),
        words => {
            if let Ok(time) = text.parse::<Timestamp>() {
                time.as_microsecond()
            } else if let Ok(time) = text.parse::<DateTime>() {
                if !words.contains(['t', ' ']) {
                    return whole(time.date(), 1.day());
                }
                micros(local(time)?)
            } else if let Ok(first) = format!("{text}-01").parse::<Date>() {
                return whole(first, 1.month());
            } else {
                micros(now.checked_sub(age(words)?).ok()?)
            }
        }
    };
    Some(moment..=moment)
}

/// A length of time such as `3 days ago`, `12h`, or git's `2.weeks.ago`.
fn age(words: &str) -> Option<Span> {
    let span = words.parse().or_else(|_| words.replace('.', " ").parse::<Span>());
    Some(span.ok()?.abs())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn each_form_names_its_stretch_of_local_time() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2026-03-30T10:00Z".parse::<Timestamp>().unwrap().to_zoned(berlin);
        let utc = |micros| Timestamp::from_microsecond(micros).unwrap().strftime("%m-%d %R");
        for (text, first, last) in [
            ("2026-03-29", "03-28 23:00", "03-29 21:59"),
            ("20260329", "03-28 23:00", "03-29 21:59"),
            ("Yesterday", "03-28 23:00", "03-29 21:59"),
            ("today", "03-29 22:00", "03-30 21:59"),
            ("2026-02", "01-31 23:00", "02-28 22:59"),
            ("2026-01-05 14:30", "01-05 13:30", "01-05 13:30"),
            ("2026-01-05T14:30:00-05:00", "01-05 19:30", "01-05 19:30"),
            ("now", "03-30 10:00", "03-30 10:00"),
            ("1.5h", "03-30 08:30", "03-30 08:30"),
            ("3 days ago", "03-27 11:00", "03-27 11:00"),
            ("2.weeks.ago", "03-16 11:00", "03-16 11:00"),
        ] {
            let time = parse(text, &now).unwrap();
            let found = format!("{} to {}", utc(*time.start()), utc(*time.end()));
            assert_eq!(found, format!("{first} to {last}"), "{text}");
        }
        for text in ["", "3", "2026-02-30", "last tuesday", "9999999 years", "21/09/2026"] {
            assert_eq!(parse(text, &now), None, "{text}");
        }
    }
}
