//! Reports what running in integers did to a network.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::{Options, Progress, Simulation};
use crate::engine::Item;
use crate::error::Result;
use crate::ir::{Format, Plan, TimeConstant};
use crate::model::{Model, Record};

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

/// The same model in `f32`.
pub(super) enum Twin {
    Off,
    Waiting(Box<Model>, Options),
    /// Each population's spikes, or why it failed.
    Done(std::result::Result<BTreeMap<String, u64>, String>),
}

impl Twin {
    pub fn is_wanted(model: &Model) -> bool {
        model.fixed_point.as_ref().is_some_and(|settings| settings.compare != Some(false))
    }

    pub fn new(model: &Model, plan: &Plan, options: &Options) -> Self {
        if !Self::is_wanted(model) {
            return Self::Off;
        }
        let mut twin = Model { fixed_point: None, record: Some(Record::nothing()), ..model.clone() };
        // It takes the methods that fixed point takes, so that only the arithmetic differs.
        for (population, planned) in twin.populations.values_mut().zip(&plan.populations) {
            population.method = Some(planned.method);
        }
        Self::Waiting(twin.into(), options.clone())
    }

    /// Its progress counts as the end of the run's. If that breaks off, it starts again the next time.
    pub fn run<B>(&mut self, report: &mut dyn FnMut(Progress) -> ControlFlow<B>) -> ControlFlow<B> {
        let Self::Waiting(model, options) = self else { return ControlFlow::Continue(()) };
        let flow = Simulation::new(model, options).and_then(|mut twin| {
            let at_end =
                |Progress { total, .. }: Progress| report(Progress { phase: "again in f32", done: total, total });
            match twin.advance_with(twin.steps(), at_end)? {
                ControlFlow::Break(stop) => Ok(ControlFlow::Break(stop)),
                ControlFlow::Continue(()) => Ok(ControlFlow::Continue(twin.into_results()?.summary.spikes)),
            }
        });
        let outcome = match flow {
            Ok(flow) => Ok(flow?),
            Err(error) => Err(error.to_string()),
        };
        *self = Self::Done(outcome);
        ControlFlow::Continue(())
    }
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
            Twin::Off => Err("`compare` is off".into()),
            Twin::Done(outcome) if !self.is_steered => outcome.clone(),
            _ => Err("a program fed or changed the network".into()),
        };
        Ok(FixedPointSummary {
            format: format.to_string(),
            overflows,
            rate_shift_hz: BTreeMap::new(),
            spikes_in_f32: float.clone().unwrap_or_default(),
            not_compared: float.err(),
            time_constants: plan.time_constants.iter().cloned().collect(),
            weights,
        })
    }
}
