//! Telling which tool wrote some lines.

use journal_core::{Json, JsonBuf};

use super::format::{AnyParser, Format};
use super::parser::Sign;

/// With this many messages in one format, and no line against it, the other lines are not looked at.
const ENOUGH_MESSAGES: usize = 4;

/// What a transcript's first lines show of its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detection {
    /// Several lines are messages in this format, and no line before them speaks against it.
    Certain(Format),
    /// The lines can be read in this format.
    Likely(Format),
    /// The lines are plainly in another format than the given one.
    Other {
        /// The format that the caller gave.
        given: Format,
        /// The format of the lines.
        found: Format,
    },
    /// The lines are in no known format.
    Unknown,
}

/// Tells the format of a transcript from the `objects` among its first lines. A `given` format is taken
/// unless the lines speak against it.
pub fn detect(given: Option<Format>, objects: impl IntoIterator<Item = JsonBuf>) -> Detection {
    let mut tallies = Vec::from_iter(Format::ALL.iter().copied().map(Tally::new));
    for (index, object) in objects.into_iter().enumerate() {
        for tally in &mut tallies {
            tally.count(object.as_json(), index);
            if tally.is_certain() && given.is_none_or(|given| given == tally.format) {
                return Detection::Certain(tally.format);
            }
        }
    }
    let found = tallies.iter().filter(|it| it.fits()).min_by_key(|it| it.first).map(|it| it.format);
    match (tallies.iter().find(|tally| Some(tally.format) == given), found) {
        (Some(given), _) if given.fits() => Detection::Likely(given.format),
        (Some(given), Some(found)) => Detection::Other { given: given.format, found },
        (Some(given), None) if given.foreign == 0 => Detection::Likely(given.format),
        (None, Some(found)) => Detection::Likely(found),
        (_, None) => Detection::Unknown,
    }
}

/// What the lines so far say for and against one format.
struct Tally {
    format: Format,
    parser: AnyParser,
    /// The index of the first object that is in this format.
    first: Option<usize>,
    messages: usize,
    foreign: usize,
}

impl Tally {
    fn new(format: Format) -> Self {
        Self { format, parser: format.parser(), first: None, messages: 0, foreign: 0 }
    }

    fn count(&mut self, line: Json<'_>, index: usize) {
        let sign = self.parser.get().sign(line);
        self.messages += usize::from(sign == Sign::Message);
        self.foreign += usize::from(sign == Sign::Foreign);
        if matches!(sign, Sign::Message | Sign::Bookkeeping) {
            self.first.get_or_insert(index);
        }
    }

    fn fits(&self) -> bool {
        self.first.is_some() && self.foreign <= self.messages
    }

    fn is_certain(&self) -> bool {
        self.messages >= ENOUGH_MESSAGES && self.foreign == 0
    }
}
