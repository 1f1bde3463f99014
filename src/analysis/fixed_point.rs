//! Takes a finished run in fixed point, and the spikes of the same model in `f32`. Reports what integers did to the
//! network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::Item;
use crate::error::Result;
use crate::ir::{Format, Plan, TimeConstant};
use crate::model::{Model, Record};
use crate::run::Instance;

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

/// How the same model fared in `f32`.
#[derive(Default)]
pub enum FloatBaseline {
    #[default]
    Off,
    /// A program has fed or changed the network, which a second run cannot repeat.
    Steered,
    Failed(String),
    /// Of each population.
    Spikes(BTreeMap<String, u64>),
}

/// Whether a run of the model is followed by one in `f32`.
pub fn wants_baseline(model: &Model) -> bool {
    model.fixed_point.as_ref().is_some_and(|settings| settings.compare != Some(false))
}

/// The same model in `f32`, if it is wanted.
pub fn baseline_model(model: &Model, plan: &Plan) -> Option<Model> {
    if !wants_baseline(model) {
        return None;
    }
    let mut baseline = Model { fixed_point: None, record: Some(Record::nothing()), ..model.clone() };
    // It takes the methods that fixed point takes, so that only the arithmetic differs.
    for (population, planned) in baseline.populations.values_mut().zip(&plan.populations) {
        population.method = Some(planned.method);
    }
    Some(baseline)
}

/// The shifts of the rates are left to the summary, which knows the rates.
pub fn report(instance: &mut Instance, format: Format, baseline: FloatBaseline) -> Result<FixedPointSummary> {
    let (plan, mut overflows, mut weights) = (instance.plan.clone(), BTreeMap::new(), BTreeMap::new());
    for (index, field) in plan.populations.iter().filter_map(|population| population.overflows).enumerate() {
        let counts = instance.read(Item::Field(field))?;
        overflows.insert(plan.population_name(index).into(), counts.into_iter().map(u64::from).sum());
    }
    for (index, projection) in plan.projections.iter().enumerate() {
        let listed = projection.to_listed(instance.read_floats(Item::Weights(index))?);
        let count = |ends: [i32; 2]| listed.iter().filter(|weight| ends.contains(&format.whole(**weight))).count();
        let counts = RoundedWeights {
            total: listed.len(),
            zero: count([0; 2]),
            at_limit: count(format.ends()),
            shared: projection.shared,
        };
        weights.insert(projection.name.clone(), counts);
    }
    let (spikes_in_f32, not_compared) = match baseline {
        FloatBaseline::Spikes(spikes) => (spikes, None),
        FloatBaseline::Off => (BTreeMap::new(), Some("`compare` is off".into())),
        FloatBaseline::Steered => (BTreeMap::new(), Some("a program fed or changed the network".into())),
        FloatBaseline::Failed(reason) => (BTreeMap::new(), Some(reason)),
    };
    Ok(FixedPointSummary {
        format: format.to_string(),
        overflows,
        rate_shift_hz: BTreeMap::new(),
        spikes_in_f32,
        not_compared,
        time_constants: plan.time_constants.iter().cloned().collect(),
        weights,
    })
}
