//! Finding the sessions that have all of some words, best first, in one pass and with no index.

mod finder;
mod score;
mod sieve;
mod tally;
mod words;

pub use finder::{Finder, FoundSession, Ranking};
