//! The check on how far from its level fixed point lets a variable stop.

use super::{Signs, examined};
use crate::ir::{DeadBand, Plan};
use crate::model::Symptom;

pub fn check(plan: &Plan, signs: &mut Signs) {
    for DeadBand { population, variable, widths, remedy } in &plan.dead_bands {
        let message = format!(
            "`{population}.{variable}` can stop up to # short of its steady level, where its change in a step rounds to 0"
        );
        let remedy = match remedy {
            Some(format) => ("fixed_point", format!("Set KEY to \"{format}\", which has more bits after the point")),
            None => ("dt", "No format of 16 bits would do. Raise KEY, or shorten that time constant".into()),
        };
        let widest = |trial| widths.get(trial, 0);
        signs.add(
            plan,
            Symptom::DeadBand,
            population,
            message,
            (remedy.0.into(), &remedy.1),
            examined(plan).map(widest),
        );
    }
}
