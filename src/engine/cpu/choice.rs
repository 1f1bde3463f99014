//! Takes a plan, and chooses the schedule by which its work is shared out.

use super::vector::WIDTH;
use crate::engine::Schedule;
use crate::ir::{Action, Drive, Pass, Plan};

/// A network with more synapses, or neurons, fills the lanes well by itself.
const SMALL_NETWORK: usize = 2048;
/// Slices start at a whole word of recorded spikes.
pub const SLICE_ALIGN: usize = 32;
/// Threads take about as long to meet as to do this much work.
const WORTH_A_MEETING: usize = 40_000;
/// A Poisson input with more channels for each slice takes longer to draw than to hand round.
const FEW_CHANNELS: usize = WIDTH;
/// With so many synapses for each of its channels, the draws are too small a part of a step to meet for.
const MANY_SYNAPSES: usize = 2048;
/// An input with more channels in all is by itself a reason for slices.
const MANY_CHANNELS: usize = 16 * WIDTH;

fn suits_packing(plan: &Plan) -> bool {
    let neurons: usize = plan.sources.iter().map(|source| source.size).sum();
    plan.trials >= WIDTH / 2 && plan.connections() + 8 * neurons <= SMALL_NETWORK
}

/// Whether the loop for a pass can keep to the synapses onto a slice's targets.
pub fn has_sliced_storage(plan: &Plan, pass: &Pass) -> bool {
    match &pass.action {
        Action::Deliver(projection) => plan.projections[*projection].convolution().is_none(),
        Action::Walk(walk) => walk.outer_product().is_some() || plan.projections[walk.projection].sparse().is_some(),
        _ => true,
    }
}

/// Whether an input is a Poisson one that every slice needs whole, and that is large enough to draw in parts.
pub fn is_worth_sharing(plan: &Plan, input: usize, slices: usize) -> bool {
    matches!(plan.inputs[input], Drive::Poisson(_))
        && plan.sources[input].size > FEW_CHANNELS * slices
        && plan.connections() < MANY_SYNAPSES * plan.sources[input].size
        && !plan.is_private(input)
}

/// `window` is zero if the network cannot be sliced.
pub fn choose(plan: &Plan, threads: usize, window: u32) -> Schedule {
    let has_many_neurons = plan.populations.iter().any(|population| plan.size_of(population.v) > SLICE_ALIGN);
    let has_many_draws = (0..plan.inputs.len())
        .any(|input| plan.sources[input].size > MANY_CHANNELS && is_worth_sharing(plan, input, threads));
    if suits_packing(plan) {
        Schedule::Trials
    } else if plan.trials < threads
        && plan.work_per_step() * window.min(plan.phases[0].steps) as usize >= WORTH_A_MEETING
        && (has_many_neurons || has_many_draws)
    {
        Schedule::Slices
    } else {
        Schedule::Neurons
    }
}
