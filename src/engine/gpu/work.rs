//! The most work that a step can take, which is when every neuron fires. A system resets a GPU that stays busy for a
//! second or two, and a quiet network can burst at any time, so submissions are sized from this.
//!
//! The unit is an *event*: one visit to one synapse in memory.

use super::script::Traffic;
use crate::engine::Schedule;
use crate::ir::{Drive, Kernel, Plan};

/// Arithmetic on registers is at least this much cheaper than an event.
const OPERATIONS_IN_AN_EVENT: usize = 16;
const OPERATIONS_OF_A_SYNAPSE: usize = 8;

/// The operations of all tapes, for all their elements, in one lane.
pub fn operations(plan: &Plan) -> Traffic {
    let count = |kernel: &Kernel| kernel.tape.nodes.len() * plan.groups[kernel.group].size;
    let mut total = Traffic { step: 0, episode: plan.resets.iter().map(count).sum() };
    for (drive, source) in plan.inputs.iter().zip(&plan.sources) {
        let thresholds = if let Drive::Poisson(poisson) = drive { poisson.thresholds.len() } else { 1 };
        total.step += drive.kernel().map_or(0, count) + thresholds * source.size;
    }
    for population in &plan.populations {
        let modes = population.dynamics.iter().map(|dynamics| count(&dynamics.integrate) + count(&dynamics.fire));
        total.step += modes.fold(0, usize::max);
        total.episode += population.carryover.as_ref().map_or(0, |c| count(&c.ending) + count(&c.closing));
    }
    for projection in &plan.projections {
        total.step += projection.release.as_ref().map_or(0, |release| count(&release.kernel));
        let Some(rule) = &projection.rule else { continue };
        total.step += count(&rule.source.kernel) + count(&rule.target.kernel);
        total.step += rule.eligibility.as_ref().map_or(0, |eligibility| count(&eligibility.kernel));
        total.episode += rule.normalization.as_ref().map_or(0, |how| count(&how.kernel));
    }
    total
}

/// The most events of one lane in a step, and at the two ends of an episode together.
pub fn most_events(plan: &Plan, schedule: Schedule) -> Traffic {
    let (operations, mut visits) = (operations(plan), Traffic { step: 0, episode: 0 });
    for projection in &plan.projections {
        let walks = projection.rule.as_ref().map_or(1, |rule| 2 + usize::from(rule.eligibility.is_some()));
        visits.step += walks * projection.rows() * projection.targets;
        // Closing applies the changes, measures the norm and rescales.
        visits.episode += projection.rule.as_ref().map_or(0, |_| 3 * projection.stored_weights());
    }
    let cost = if schedule == Schedule::Thread { OPERATIONS_OF_A_SYNAPSE } else { OPERATIONS_IN_AN_EVENT };
    let events = |visits: usize, operations: usize| (visits * cost + operations).div_ceil(OPERATIONS_IN_AN_EVENT);
    Traffic { step: events(visits.step, operations.step).max(1), episode: events(visits.episode, operations.episode) }
}
