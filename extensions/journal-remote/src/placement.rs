//! Choosing a session's name on the side that receives it.
//!
//! That is its own name, unless two machines have archived the same transcript. Their chains may then differ, since a
//! side file is stored wherever a run happened to see it. No chain is ever rewritten. Either the receiver holds all
//! that the sender does, or the sender's chain gets the next free name of `ID.2`, `ID.3` and so on. Its `meta.json`
//! there has `copy_of`, by which later transfers find it, in both directions.

use journal_core::{Offset, SessionId};
use journal_transcript::Holdings;

use crate::error::{Error, Result};
use crate::session_copy::{SessionCopy, Slot};
use crate::target::Target;

/// An import has stored its first source line by this offset.
const OPENING: Offset = Offset::new(256);
/// How often the search starts over because someone else took the free name first.
const MAX_ROUNDS: u32 = 4;

pub type AnyCopy<'a> = Box<dyn SessionCopy + 'a>;

pub enum Placed<'a, T> {
    Transferred(T),
    /// Nothing was transferred, since this copy of the receiver's has all that the source holds.
    Held(AnyCopy<'a>),
}

pub struct Placement<'p, 'a, T> {
    pub source: &'p dyn SessionCopy,
    /// Its name is tried first. It is the source's own, or the one that the last transfer went to.
    pub target: &'p Target,
    /// What the receiver has under a name.
    pub slot: &'p dyn Fn(&SessionId) -> Result<Slot<AnyCopy<'a>>>,
    /// Transfers the source, or fails and changes nothing if the receiver's copy doesn't go with it.
    pub transfer: &'p mut dyn FnMut(&Target) -> Result<T>,
    /// Hears of a copy of the same transcript that a replacement could not take the place of.
    pub not_replaced: &'p dyn Fn(Error),
}

/// What the receiver has under the names that a transcript can have.
struct Family<'a> {
    members: Vec<AnyCopy<'a>>,
    /// Where a new copy would go.
    free: SessionId,
    removed: Option<SessionId>,
}

impl<'a, T> Placement<'_, 'a, T> {
    pub fn run(mut self) -> Result<Placed<'a, T>> {
        let (source, target) = (self.source, self.target);
        // A copy may belong under the original's name, and a replacement under several.
        let must_search = (source.copy_of()?.is_some() && target.name == *source.id())
            || (target.may_replace && source.generation()? > 0);
        if !(must_search && is_import(source)?) {
            match (self.transfer)(target) {
                Err(error) if is_mismatch(&error) && is_import(source)? => {}
                Err(error @ Error::Diverged { .. }) if source.generation()? > 0 => {
                    let Slot::Taken(other) = (self.slot)(&target.name)? else { return Err(error) };
                    return Err(self.replaced_apart(&*other)?.unwrap_or(error));
                }
                result => return result.map(Placed::Transferred),
            }
        }
        for _ in 0..MAX_ROUNDS {
            if let Some(placed) = self.search()? {
                return Ok(placed);
            }
        }
        Err(Error::Contended)
    }

    /// It is `None` if someone else has just taken the free name.
    fn search(&mut self) -> Result<Option<Placed<'a, T>>> {
        let Family { members, free, removed } = self.family()?;
        let (mut placed, mut mismatches) = (None, Vec::new());
        let generation = self.source.generation()?;
        for member in members {
            let is_to_be_replaced = self.target.may_replace && member.generation()? < generation;
            if placed.is_some() && !is_to_be_replaced {
                continue;
            }
            match (self.transfer)(&self.target.named(member.id())) {
                Ok(done) if placed.is_none() || is_to_be_replaced => {
                    placed = Some(Placed::Transferred(done))
                }
                Ok(_) => {}
                Err(Error::Behind { .. }) => placed = placed.or(Some(Placed::Held(member))),
                Err(error) if is_mismatch(&error) => mismatches.push((member, error)),
                Err(error) => return Err(error),
            }
        }
        if placed.is_some() {
            let errors = mismatches.into_iter().map(|(_, error)| error);
            errors
                .filter(|it| matches!(it, Error::NotReplaceable { .. }))
                .for_each(self.not_replaced);
            return Ok(placed);
        }
        if let Some(holder) = self.holder(mismatches)? {
            return Ok(Some(Placed::Held(holder)));
        }
        if let Some(session) = removed {
            return Err(Error::Removed { session, url: self.target.url.clone() });
        }
        match (self.transfer)(&self.target.named(&free)) {
            Err(error) if is_mismatch(&error) => Ok(None),
            done => done.map(|done| Some(Placed::Transferred(done))),
        }
    }

    fn family(&self) -> Result<Family<'a>> {
        let own = self.source.id();
        let root = self.source.copy_of()?.unwrap_or_else(|| own.clone());
        let (mut members, mut free, mut removed) = (Vec::new(), None, None);
        for number in 0_u64.. {
            let name = match number {
                0 => own.clone(),
                1 => root.clone(),
                _ => format!("{root}.{number}").parse().map_err(journal_fs::Error::from)?,
            };
            if number > 0 && name == *own {
                continue;
            }
            match (self.slot)(&name)? {
                Slot::Taken(copy) => {
                    // Any other session that has such a name is none of this one's business.
                    if (number == 0 && *own == root)
                        || number == 1
                        || copy.copy_of()?.as_ref() == Some(&root)
                    {
                        members.push(copy);
                    }
                }
                Slot::Removed if !self.target.may_revive => removed = removed.or(Some(name)),
                // The original's name is left for the original.
                Slot::Free | Slot::Removed if number == 1 => {}
                Slot::Removed => free = free.or(Some(name)),
                Slot::Free => {
                    free = free.or(Some(name));
                    if number > 1 {
                        break;
                    }
                }
            }
        }
        Ok(Family { members, free: free.unwrap_or(root), removed })
    }

    /// Of the receiver's copies that have other chains, the one that holds all that the source does. It fails if one of
    /// them rules out another copy of the source beside it.
    fn holder(&self, mismatches: Vec<(AnyCopy<'a>, Error)>) -> Result<Option<AnyCopy<'a>>> {
        let mut others = Vec::new();
        for (member, error) in mismatches {
            // Text that one side got rid of must not come to it under another name.
            if !matches!(error, Error::Diverged { .. }) || !is_import(&*member)? {
                return Err(error);
            }
            others.push(member);
        }
        if others.is_empty() {
            return Ok(None);
        }
        let (ours, mut objection) = (holdings(self.source, Offset::MAX)?, None);
        for member in others {
            let theirs = holdings(&*member, Offset::MAX)?;
            if theirs.includes(&ours) {
                return Ok(Some(member));
            }
            // If the source has each of the other's lines, it has lost all that those have.
            if !ours.includes(&theirs) {
                objection = objection.or(self.replaced_apart(&*member)?);
            }
        }
        objection.map_or(Ok(None), Err)
    }

    /// The error for two copies of one generation, if each has a replacement of its own behind it.
    fn replaced_apart(&self, other: &dyn SessionCopy) -> Result<Option<Error>> {
        let are_apart = self.source.generation()? > 0
            && self.source.meta()?.created_at() != other.meta()?.created_at();
        let (session, url) = (self.source.id().clone(), self.target.url.clone());
        Ok(are_apart.then_some(Error::ReplacedApart { session, url }))
    }
}

/// Whether `name` is one of those that a copy of the transcript `original` can get.
pub fn is_name_for_copy(name: &SessionId, original: &SessionId) -> bool {
    let number = name.as_str().strip_prefix(original.as_str()).and_then(|it| it.strip_prefix('.'));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Whether a transfer failed because of what the receiver has under that name.
fn is_mismatch(error: &Error) -> bool {
    matches!(
        error,
        Error::Diverged { .. }
            | Error::Behind { .. }
            | Error::Replaced { .. }
            | Error::NotReplaceable { .. }
            | Error::Removed { .. }
    )
}

/// Whether an import made the session. A fork doesn't count: it may have been made to be rid of something.
fn is_import(copy: &dyn SessionCopy) -> Result<bool> {
    let meta = copy.meta()?.json();
    let is_derived = ["forked_from", "salvaged_from"].iter().any(|key| meta.get(key).is_some());
    Ok(!is_derived && holdings(copy, OPENING)?.is_import())
}

fn holdings(copy: &dyn SessionCopy, last: Offset) -> Result<Holdings> {
    let mut holdings = Holdings::default();
    copy.visit(Offset::FIRST..=last.min(copy.last_offset()), &mut |line| holdings.observe(line))?;
    Ok(holdings)
}
