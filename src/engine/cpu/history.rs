//! The fields of branches that differ only in their delay, kept as the history of their source.
//!
//! Such a branch has the state that its source's branch of the shortest delay had some steps ago. So the tape runs on
//! that one alone, and leaves a *generation* of the fields in a ring. A step then costs the same for any number of delays.

use std::ops::Range;

use super::vector::WIDTH;
use crate::ir::{GroupId, GroupKind, Plan};

/// The ring has a generation for each step from the shortest delay to the longest, also for those that no branch has.
/// It may have this many for each delay,
const USUAL_SPREAD: usize = 2;
/// or this many, as long as a field of all trials has no more words than that.
const WIDEST_SPREAD: usize = 16;
const MOST_WORDS: usize = 1 << 22;

/// The shape of the ring.
pub struct History {
    pub projection: usize,
    pub generations: usize,
    /// The rows of a generation: one for each source, and then padding to a whole vector.
    pub pitch: usize,
    /// For each delay that ends within an episode, the rows from the newest generation to its own.
    lags: Vec<usize>,
    /// The number of all delays.
    delays: usize,
    /// 2^64 over the number of delays, rounded up. The high half of its product with a branch is the source.
    per_delay: u64,
}

/// Where a slice stands in a ring.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// The first row of the newest generation. The older ones follow it, round the end of the ring.
    newest: usize,
    /// Whether the fields have been written, which gives only the generations that some branch has.
    pub has_gaps: bool,
}

impl History {
    /// `None` where each branch has to keep its own state. A row of the group has so many `lanes`.
    pub fn new(plan: &Plan, group: GroupId, lanes: usize) -> Option<Self> {
        let (GroupKind::Arrivals(index), true) = (plan.groups[group].kind, plan.groups[group].follows_source) else {
            return None;
        };
        let projection = &plan.projections[index];
        let &[shortest, _, ..] = &projection.delays[..] else { return None };
        let in_time = projection.delays_up_to(plan.sources[projection.source].max_delay);
        let generations = in_time.last().map_or(0, |longest| longest - shortest) as usize + 1;
        let (delays, pitch) = (projection.delays.len(), projection.sources.next_multiple_of(WIDTH.div_ceil(lanes)));
        let is_small = generations * pitch * plan.trials <= MOST_WORDS;
        (generations <= delays * if is_small { WIDEST_SPREAD } else { USUAL_SPREAD }).then(|| Self {
            projection: index,
            generations,
            pitch,
            lags: in_time.iter().map(|delay| (delay - shortest) as usize * pitch).collect(),
            delays,
            per_delay: u64::MAX / delays as u64 + 1,
        })
    }

    /// After those of the ring come those of a generation that stays at rest, for the delays that outlast the episodes.
    pub fn rows(&self) -> usize {
        self.ring_rows() + if self.lags.len() < self.delays { self.pitch } else { 0 }
    }

    #[inline(always)]
    fn ring_rows(&self) -> usize {
        self.generations * self.pitch
    }

    /// The words of the generation that is so many steps older than the newest.
    pub fn words(&self, cursor: Cursor, age: usize, lanes: usize) -> Range<usize> {
        let first = self.wrap(cursor.newest + age * self.pitch);
        first * lanes..(first + self.pitch) * lanes
    }

    /// The oldest generation becomes the newest.
    pub fn turn(&self, cursor: &mut Cursor) {
        cursor.newest = self.wrap(cursor.newest + self.ring_rows() - self.pitch);
    }

    #[inline(always)]
    fn wrap(&self, row: usize) -> usize {
        if row >= self.ring_rows() { row - self.ring_rows() } else { row }
    }
}

/// Finds each branch's row in the fields of a group.
#[derive(Clone, Copy, Default)]
pub struct BranchRows<'a>(pub Option<(&'a History, Cursor)>);

impl BranchRows<'_> {
    #[inline(always)]
    pub fn of(self, branch: usize) -> usize {
        let Some((history, cursor)) = self.0 else { return branch };
        let source = ((branch as u128 * u128::from(history.per_delay)) >> 64) as usize;
        let rank = branch - source * history.delays;
        history.lags.get(rank).map_or(history.ring_rows(), |lag| history.wrap(cursor.newest + lag)) + source
    }
}
