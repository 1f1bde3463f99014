//! Takes a plan's passes, and gives the most work that a step can take, which is when every neuron fires. A system
//! resets a GPU that stays busy for a second or two, and a quiet network can burst at any time, so submissions are sized
//! from this.
//!
//! The unit is an *event*: one visit to one synapse in memory.

use super::script::Traffic;
use crate::engine::Schedule;
use crate::ir::{EpisodePasses, Pass, Plan};

/// Arithmetic on registers is at least this much cheaper than an event.
const OPERATIONS_IN_AN_EVENT: usize = 16;
const OPERATIONS_OF_A_SYNAPSE: usize = 8;

/// The highest total cost that any phase has in a step, and at the two ends of an episode together.
fn most(plan: &Plan, cost: impl Fn(&Pass) -> usize) -> Traffic {
    let total = |passes: &[Pass]| passes.iter().map(&cost).sum::<usize>();
    let highest = |part: &dyn Fn(&EpisodePasses) -> usize| plan.passes.modes.iter().map(part).fold(0, usize::max);
    Traffic {
        step: highest(&|passes| total(&passes.step)),
        episode: highest(&|passes| total(&passes.begin) + total(&passes.end) + total(&passes.close)),
    }
}

/// The operations of all tapes, for all their elements, in one lane.
pub fn operations(plan: &Plan) -> Traffic {
    most(plan, |pass| plan.operations(pass))
}

/// The most events of one lane.
pub fn most_events(plan: &Plan, schedule: Schedule) -> Traffic {
    let of_a_visit = if schedule == Schedule::Thread { OPERATIONS_OF_A_SYNAPSE } else { OPERATIONS_IN_AN_EVENT };
    let Traffic { step, episode } = most(plan, |pass| of_a_visit * plan.most_visits(pass) + plan.operations(pass));
    Traffic { step: step.div_ceil(OPERATIONS_IN_AN_EVENT).max(1), episode: episode.div_ceil(OPERATIONS_IN_AN_EVENT) }
}
