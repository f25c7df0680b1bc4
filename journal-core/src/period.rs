//! Stretches of time, for choosing records and sessions by date.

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
