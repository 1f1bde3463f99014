//! Code: a tape, the slots that it loads and stores, and the group that it runs over.

use super::ids::{FieldId, GroupId};

pub type Tape = crate::equations::Tape<Slot>;

/// Where a tape loads from or stores to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Field(FieldId),
    /// A word that changes between episodes: an index into [`Episode::timed`](super::Episode::timed).
    Timed(usize),
    /// The element's word in the image that this input shows.
    Pixel(usize),
    /// The element's value in this input's present frame.
    Frame(usize),
    /// What the one element of this source has sent in this step.
    Sent(usize),
    /// The element's number in its group.
    Index,
    /// The step's number in its episode.
    Step,
    /// The row whose weights are being drawn.
    Source,
    /// One of two words that a tape hands to the engine.
    Result(usize),
}

/// A tape to run for each element of a group.
#[derive(Clone)]
pub struct Kernel {
    pub group: GroupId,
    pub tape: Tape,
}
