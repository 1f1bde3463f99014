//! Reports what running in integers did to a network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Simulation;
use crate::engine::Item;
use crate::error::Result;
use crate::plan::{Format, TimeConstant};

/// What running in integers did to a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FixedPointSummary {
    /// Such as `Q8.8`.
    pub format: String,
    /// For each population, how often integrating or resetting a neuron saturated.
    pub overflows: BTreeMap<String, u64>,
    /// Each population's rate, less that of the same model in `f32`.
    pub rate_shift_hz: BTreeMap<String, f64>,
    /// Each population's spikes in that run.
    pub spikes_in_f32: BTreeMap<String, u64>,
    /// Why there are no such shifts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_compared: Option<String>,
    /// Those that are the same for all neurons and trials.
    pub time_constants: BTreeMap<String, TimeConstant>,
    /// For each projection, at the end of the run.
    pub weights: BTreeMap<String, RoundedWeights>,
}

/// Counts of a projection's integer weights, over the trials that have their own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RoundedWeights {
    /// All of them.
    pub total: usize,
    /// Those that round to 0.
    pub zero: usize,
    /// Those at either end of the format's range.
    pub at_limit: usize,
    /// Whether all trials have the same, which are then counted once.
    pub shared: bool,
}

impl Simulation {
    /// The shifts of the rates are left to [`Summary::tally`](super::Summary::tally).
    pub(super) fn report_fixed_point(&mut self, format: Format) -> Result<FixedPointSummary> {
        let (plan, mut overflows, mut weights) = (self.plan.clone(), BTreeMap::new(), BTreeMap::new());
        for (index, field) in plan.populations.iter().filter_map(|population| population.overflows).enumerate() {
            let counts = self.engine.read(Item::Field(field), 0..plan.trials)?;
            overflows.insert(plan.population_name(index).into(), counts.into_iter().map(u64::from).sum());
        }
        for (index, projection) in plan.projections.iter().enumerate() {
            let listed = projection.to_listed(self.read(Item::Weights(index))?);
            let count = |ends: [i32; 2]| listed.iter().filter(|weight| ends.contains(&format.whole(**weight))).count();
            let counts = RoundedWeights {
                total: listed.len(),
                zero: count([0; 2]),
                at_limit: count(format.ends()),
                shared: projection.shared,
            };
            weights.insert(projection.name.clone(), counts);
        }
        let float = match &self.twin {
            Some(_) if self.is_steered => Err("a program fed or changed the network".into()),
            Some((model, options)) => {
                Simulation::new(model, options).and_then(Simulation::run).map_err(|e| e.to_string())
            }
            None => Err("`compare` is off".into()),
        };
        Ok(FixedPointSummary {
            format: format.to_string(),
            overflows,
            rate_shift_hz: BTreeMap::new(),
            spikes_in_f32: float.iter().flat_map(|results| results.summary.spikes.clone()).collect(),
            not_compared: float.err(),
            time_constants: plan.time_constants.iter().cloned().collect(),
            weights,
        })
    }
}
