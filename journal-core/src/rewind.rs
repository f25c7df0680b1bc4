//! The target of a rewind.

use crate::{Json, Offset};

/// Where a rewind goes back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target<'a> {
    /// To just after this record of its branch, or to the start for zero. An integer that is no
    /// offset, such as a negative one, is given as [`Offset::MAX`].
    After(Offset),
    /// To before the unbroken run of records with this `turn_id` that comes just before it. This is
    /// Raxol Journal's form.
    DroppedTurn(Json<'a>),
}

impl<'a> Target<'a> {
    /// Reads the payload of a meta event of type `rewind`. One of any other shape is no rewind.
    pub(crate) fn read(payload: Json<'a>) -> Option<Self> {
        match payload.pick(["to", "dropped_turn"]) {
            [Some(to), _] if to.is_integer() => {
                Some(Self::After(to.as_u64().map_or(Offset::MAX, Offset::new).min(Offset::MAX)))
            }
            [_, turn] => turn.map(Self::DroppedTurn),
        }
    }
}
