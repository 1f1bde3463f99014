//! The checks on whether the step, and the format of fixed point, are fine enough for the equations.

use super::evidence::{Evidence, examined};
use crate::ir::{DeadBand, Plan};
use crate::model::{Method, Symptom};

/// How long a step is beside each time constant.
pub fn check_steps(plan: &Plan, evidence: &mut Evidence) {
    for (index, population) in plan.populations.iter().enumerate() {
        let (name, size) = (plan.population_name(index), plan.size_of(population.v));
        // Past these, Euler's decay is off by a tenth, and a spike's time by half a time constant.
        let longest = if population.method == Method::Euler { 0.2 } else { 0.5 };
        for (variable, shares) in population.variables.iter().zip(&population.step_shares) {
            let worst = |trial| {
                (0..if shares.varies_by_element() { size } else { 1 }).map(|k| shares.get(trial, k)).fold(0.0, f64::max)
            };
            let message = format!("a step is # times the time constant of `{name}.{}`", variable.name);
            let values = examined(plan).map(|trial| Some(worst(trial)).filter(|share| *share > longest + 1e-6));
            let remedy =
                ("dt".into(), "Lower KEY to a tenth of that time constant; `spikelet check --dt` shows what moves");
            evidence.add(plan, Symptom::CoarseStep, name, message, remedy, values);
        }
    }
}

/// How far from its level fixed point lets a variable stop.
pub fn check_dead_bands(plan: &Plan, evidence: &mut Evidence) {
    for DeadBand { population, variable, widths, remedy } in &plan.dead_bands {
        let message = format!(
            "`{population}.{variable}` can stop up to # short of its steady level, where its change in a step rounds to 0"
        );
        let remedy = match remedy {
            Some(format) => ("fixed_point", format!("Set KEY to \"{format}\", which has more bits after the point")),
            None => ("dt", "No format of 16 bits would do. Raise KEY, or shorten that time constant".into()),
        };
        let widest = |trial| widths.get(trial, 0);
        evidence.add(
            plan,
            Symptom::DeadBand,
            population,
            message,
            (remedy.0.into(), &remedy.1),
            examined(plan).map(widest),
        );
    }
}
