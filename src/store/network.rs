//! Takes a plan, and describes the parts of its network, for summaries and outlines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ir::Plan;
use crate::model::Method;

/// The parts of a network, by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Network {
    /// The inputs.
    pub inputs: BTreeMap<String, InputOutline>,
    /// The populations.
    pub populations: BTreeMap<String, PopulationOutline>,
    /// The projections.
    pub projections: BTreeMap<String, ProjectionOutline>,
}

/// An input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputOutline {
    /// Its channels.
    pub size: usize,
    /// Their height, width and channels: as given, or those of square images.
    pub shape: Option<[u32; 3]>,
    /// Whether it sends values, and not spikes.
    pub analog: bool,
}

/// A population.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PopulationOutline {
    /// Its neurons.
    pub size: usize,
    /// Their height, width and channels.
    pub shape: Option<[u32; 3]>,
    /// The name of their model.
    pub model: String,
    /// How they are integrated.
    pub method: Method,
    /// `v_th` in the first trial, if all its neurons have the same.
    pub threshold: Option<f64>,
}

/// A projection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProjectionOutline {
    /// Its source.
    pub from: String,
    /// Its target.
    pub to: String,
    /// The first source and the first target of its slices, with which a matrix of weights starts.
    #[serde(default)]
    pub first: [usize; 2],
    /// The weights of one trial.
    pub weights: usize,
    /// The shortest and the longest delay, in steps.
    pub delays: [u32; 2],
    /// The name of its rule.
    pub rule: Option<String>,
}

impl Network {
    pub(crate) fn new(plan: &Plan) -> Self {
        let inputs = plan.sources[..plan.inputs.len()].iter().map(|source| {
            let side = source.size.isqrt();
            let is_square = side * side == source.size && !source.stimulus.images.is_empty();
            let shape = source.shape.or(is_square.then_some([side as u32, side as u32, 1]));
            (source.name.clone(), InputOutline { size: source.size, shape, analog: source.analog })
        });
        let populations = plan.populations.iter().map(|population| {
            let source = &plan.sources[population.source];
            let (size, shape, model, method) = (source.size, source.shape, population.kind.clone(), population.method);
            let uniform =
                population.parameter("v_th").filter(|v_th| (0..size).all(|k| v_th.get(0, k) == v_th.get(0, 0)));
            (
                source.name.clone(),
                PopulationOutline { size, shape, model, method, threshold: uniform.map(|v| v.get(0, 0)) },
            )
        });
        let projections = plan.projections.iter().map(|projection| {
            let outline = ProjectionOutline {
                from: plan.sources[projection.source].name.clone(),
                to: plan.population_name(projection.target).into(),
                first: projection.first,
                weights: projection.synapses(),
                delays: [projection.delays[0], projection.delays[projection.delays.len() - 1]],
                rule: projection.rule.as_ref().map(|rule| rule.name.clone()),
            };
            (projection.name.clone(), outline)
        });
        Self { inputs: inputs.collect(), populations: populations.collect(), projections: projections.collect() }
    }
}
