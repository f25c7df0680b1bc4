//! Checking a caller's JSON and bringing it into normal form.

use std::cmp::Ordering;
use std::ops::Range;

use super::error::{Fault, MAX_INTEGER_DIGITS, Problem, expected};
use super::number::{self, skip_space};
use super::{JsonBuf, JsonError, string};

/// Appends a float's new spelling, or refuses the float.
type Respell = fn(&str, &mut String) -> Result<(), Problem>;

/// Rewrites JSON text in [normal form](super). It refuses a key that appears twice and a number
/// that can't be stored, and replaces each lone surrogate escape with U+FFFD.
#[derive(Clone, Copy, Debug)]
pub struct Normalizer {
    max_depth: usize,
    sort: bool,
    respell: Option<Respell>,
}

/// The result of a [`Normalizer`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Normal {
    /// The rewritten text.
    pub json: JsonBuf,
    /// Whether a lone surrogate escape was replaced.
    pub replaced_surrogates: bool,
    pub(crate) has_floats: bool,
    /// If the value is an object, its members in key order.
    pub(crate) members: Vec<Member>,
}

/// Where one `"key":value` lies in the rewritten text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub start: usize,
    pub colon: usize,
    pub end: usize,
    /// Where the key began in the caller's text.
    source: usize,
    /// The key's [`prefix`], which settles nearly every comparison.
    prefix: u64,
}

/// The first eight bytes of `key`, as a number that sorts as they do.
const fn prefix(key: &[u8]) -> u64 {
    let (mut prefix, mut index) = (0, 0);
    while index < key.len() && index < 8 {
        prefix |= (key[index] as u64) << (56 - 8 * index);
        index += 1;
    }
    prefix
}

impl Member {
    /// The key as it is spelled, without its quotes.
    #[inline]
    pub fn key<'a>(&self, text: &'a str) -> &'a [u8] {
        &text.as_bytes()[self.start + 1..self.colon - 1]
    }

    /// Whether the key sorts before `other`, which needs no escapes.
    #[inline(always)]
    pub fn is_before(&self, text: &str, other: &str) -> bool {
        let by_prefix = self.prefix.cmp(&prefix(other.as_bytes()));
        by_prefix.then_with(|| string::compare(self.key(text), other.as_bytes(), true)).is_lt()
    }

    #[inline(always)]
    fn compare(&self, other: &Self, text: &str) -> Ordering {
        self.prefix
            .cmp(&other.prefix)
            .then_with(|| string::compare(self.key(text), other.key(text), true))
    }
}

impl JsonBuf {
    /// Checks `text` and brings it into [normal form](super). It fails unless that is one JSON
    /// value within a record's limits.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Ok(Normalizer::new(crate::MAX_RECORD_DEPTH).run(text)?.json)
    }
}

impl Normalizer {
    /// A normalizer that refuses nesting deeper than `max_depth`.
    pub fn new(max_depth: usize) -> Self {
        Self { max_depth, sort: true, respell: None }
    }

    /// Leaves keys in the order that they came in.
    pub fn keep_order(self) -> Self {
        Self { sort: false, ..self }
    }

    /// Has `respell` write each float, or refuse it.
    pub fn floats(self, respell: fn(&str, &mut String) -> Result<(), Problem>) -> Self {
        Self { respell: Some(respell), ..self }
    }

    /// Rewrites one JSON value.
    pub fn run(self, text: &str) -> Result<Normal, JsonError> {
        let mut pass = Pass {
            rules: self,
            text,
            out: String::with_capacity(text.len()),
            copied: 0,
            members: Vec::with_capacity(24),
            scratch: String::new(),
            path: Vec::new(),
            replaced_surrogates: false,
            has_floats: false,
        };
        let start = pass.space(0);
        let end = match pass.value(start, 0) {
            Ok(end) => pass.space(end),
            Err(fault) => return Err(pass.explain(fault)),
        };
        if end < text.len() {
            return Err(expected("the end of the text", text.as_bytes(), end).into());
        }
        pass.replace(end..end);
        Ok(Normal {
            json: JsonBuf::new(pass.out),
            replaced_surrogates: pass.replaced_surrogates,
            has_floats: pass.has_floats,
            members: pass.members,
        })
    }
}

/// Most text needs no change, so it is copied in long runs: `text[copied..]` is still to be
/// written to `out`. Each method takes the index at which its part begins and returns its end.
struct Pass<'a> {
    rules: Normalizer,
    text: &'a str,
    out: String,
    copied: usize,
    /// The members of every object that is still open, outermost first.
    members: Vec<Member>,
    scratch: String,
    /// The steps to a fault, innermost first.
    path: Vec<String>,
    replaced_surrogates: bool,
    has_floats: bool,
}

impl Pass<'_> {
    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    /// Where `text[at]` will land in `out`.
    #[inline(always)]
    fn place(&self, at: usize) -> usize {
        self.out.len() + at - self.copied
    }

    /// Writes what comes before `range` and skips `range`, for the caller to write anew.
    fn replace(&mut self, range: Range<usize>) {
        self.out.push_str(&self.text[self.copied..range.start]);
        self.copied = range.end;
    }

    #[inline(always)]
    fn space(&mut self, at: usize) -> usize {
        let end = skip_space(self.text.as_bytes(), at);
        if end > at {
            self.replace(at..end);
        }
        end
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Fault> {
        match self.byte(at) {
            Some(b'"') => Ok(self.string(at)?.end),
            Some(b'{' | b'[') if depth >= self.rules.max_depth => {
                Err(Problem::TooDeep(self.rules.max_depth).at(at))
            }
            Some(b'{') => self.object(at, depth + 1),
            Some(b'[') => self.array(at, depth + 1),
            Some(b't' | b'f' | b'n') => number::literal(self.text.as_bytes(), at),
            _ => self.number(at),
        }
    }

    #[inline(always)]
    fn string(&mut self, at: usize) -> Result<string::Token, Fault> {
        let token = string::token(self.text.as_bytes(), at)?;
        if token.abnormal {
            self.replaced_surrogates |= token.lone_surrogate;
            self.replace(at..token.end);
            string::respell(&self.text[at..token.end], &mut self.out);
        }
        Ok(token)
    }

    fn number(&mut self, at: usize) -> Result<usize, Fault> {
        let (end, is_float) = number::token(self.text.as_bytes(), at, MAX_INTEGER_DIGITS)?;
        let number = &self.text[at..end];
        if is_float {
            self.has_floats = true;
            if number::overflows(number) || number::underflows(number) {
                return Err(Problem::FloatOutOfRange.at(at));
            }
            if let Some(respell) = self.rules.respell {
                self.replace(at..end);
                respell(number, &mut self.out).map_err(|problem| problem.at(at))?;
            }
        } else if number == "-0" {
            self.replace(at..at + 1);
        }
        Ok(end)
    }

    fn array(&mut self, start: usize, depth: usize) -> Result<usize, Fault> {
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b']') {
            return Ok(at + 1);
        }
        let mut index = 0_usize;
        loop {
            let end =
                self.value(at, depth).inspect_err(|_| self.path.push(format!("[{index}]")))?;
            at = self.space(end);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b']') => return Ok(at + 1),
                _ => return Err(expected("`,` or `]`", self.text.as_bytes(), at)),
            }
            index += 1;
        }
    }

    fn object(&mut self, start: usize, depth: usize) -> Result<usize, Fault> {
        let bytes = self.text.as_bytes();
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b'}') {
            return Ok(at + 1);
        }
        let first = self.members.len();
        loop {
            if self.byte(at) != Some(b'"') {
                return Err(expected("a key in double quotes", bytes, at));
            }
            let (source, start) = (at, self.place(at));
            let key = self.string(at)?;
            at = self.space(key.end);
            if self.byte(at) != Some(b':') {
                return Err(expected("`:`", bytes, at));
            }
            let colon = self.place(at);
            at = self.space(at + 1);
            let end = self.value(at, depth).inspect_err(|_| self.step(source + 1..key.end - 1))?;
            at = self.space(end);
            let end = self.place(at);
            let prefix = self.prefix(source + 1..key.end - 1, key.escaped);
            self.members.push(Member { start, colon, end, source, prefix });
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b'}') => break,
                _ => return Err(expected("`,` or `}`", bytes, at)),
            }
        }
        self.replace(at..at);
        self.order(first)?;
        if depth > 1 {
            self.members.truncate(first);
        }
        Ok(at + 1)
    }

    #[inline(always)]
    fn prefix(&self, key: Range<usize>, escaped: bool) -> u64 {
        match self.text.as_bytes()[key.start..].first_chunk() {
            Some(word) if !escaped => {
                u64::from_be_bytes(*word) & !u64::MAX.unbounded_shr(8 * key.len().min(8) as u32)
            }
            _ => prefix(string::decode(&self.text[key]).as_bytes()),
        }
    }

    /// Sorts the members from `first` on, which are the last thing in `out`.
    fn order(&mut self, first: usize) -> Result<(), Fault> {
        let Self { members, out, scratch, rules, .. } = self;
        let members = &mut members[first..];
        if members.is_sorted_by(|a, b| a.compare(b, out).is_lt()) {
            return Ok(());
        }
        let start = members[0].start;
        members.sort_unstable_by(|a, b| a.compare(b, out));
        if let Some([a, b]) = members.windows(2).find(|pair| pair[0].compare(&pair[1], out).is_eq())
        {
            return Err(Problem::DuplicateKey.at(a.source.max(b.source)));
        }
        if !rules.sort {
            return Ok(());
        }
        scratch.clear();
        scratch.reserve(out.capacity());
        for (index, member) in members.iter_mut().enumerate() {
            scratch.push(if index == 0 { '{' } else { ',' });
            let moved = start - 1 + scratch.len();
            scratch.push_str(&out[member.start..member.end]);
            (member.start, member.colon, member.end) =
                (moved, moved + member.colon - member.start, moved + member.end - member.start);
        }
        if start == 1 {
            std::mem::swap(out, scratch);
        } else {
            out.truncate(start - 1);
            out.push_str(scratch);
        }
        Ok(())
    }

    #[cold]
    fn step(&mut self, key: Range<usize>) {
        let key: String = string::decode(&self.text[key]).chars().take(64).collect();
        self.path.push(format!(".{}", key.escape_debug()));
    }

    #[cold]
    fn explain(&self, fault: Fault) -> JsonError {
        use Problem::{FloatOutOfRange, FloatTooPrecise, IntegerTooLong};
        let mut error = JsonError::from(fault);
        if matches!(fault.problem, FloatOutOfRange | FloatTooPrecise | IntegerTooLong)
            && !self.path.is_empty()
        {
            let path: String = self.path.iter().rev().map(String::as_str).collect();
            error.field = Some(path.strip_prefix('.').unwrap_or(&path).to_owned());
        }
        error
    }
}
