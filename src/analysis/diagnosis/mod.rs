//! Takes a plan, or a finished run, finds what looks wrong with it, and says what to change.
//!
//! Each check gives a number for each trial in which it fails. Those of several parts of a run can be joined.

mod activity;
mod evidence;
mod learning;
mod resolution;

pub use self::evidence::{Evidence, Finding};
pub use self::learning::InitialSamples;
use crate::error::Result;
use crate::ir::Plan;
use crate::run::Instance;

/// The checks that need no step.
pub fn examine_plan(plan: &Plan) -> Evidence {
    let mut evidence = Evidence::new(plan);
    resolution::check_steps(plan, &mut evidence);
    resolution::check_dead_bands(plan, &mut evidence);
    evidence
}

/// All checks. `totals` has each population's spikes, by trial and neuron.
pub fn examine_run(instance: &mut Instance, totals: &[Vec<u32>], initial: &InitialSamples) -> Result<Evidence> {
    let plan = instance.plan.clone();
    let (mut evidence, depths) = (examine_plan(&plan), activity::depths(&plan));
    let activity = |index| activity::Activity { plan: &plan, totals, depths: &depths, index };
    for population in (0..plan.populations.len()).map(activity) {
        population.check_rates(&mut evidence);
        population.check_answers(&mut *instance.engine, &mut evidence)?;
    }
    learning::check_weights(instance, initial, activity, &mut evidence)?;
    Ok(evidence)
}
