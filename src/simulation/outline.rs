//! Describes a model as it was planned, without running it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::diagnosis::Signs;
use super::fixed_point::Twin;
use super::{Backend, Engine, Finding, Options, Planned};
use crate::engine::cpu::Cpu;
use crate::engine::reference::Reference;
use crate::error::Result;
use crate::io;
use crate::ir::{Plan, steps_in};
use crate::model::{Method, Model};

/// What a run of a model would be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outline {
    /// Its parts.
    pub network: Network,
    /// Each phase's name, its episodes and the steps in each.
    pub phases: Vec<(String, u32, u32)>,
    /// Counting those of every sweep point.
    pub trials: usize,
    /// Of each trial.
    pub steps: u64,
    /// The most memory that the run takes, in bytes, if its recordings go to a folder.
    pub memory: f64,
    /// The bytes of the recordings, but for spikes and for the final weights, which `memory` counts.
    pub recorded: f64,
    /// What it would run on.
    pub backend: Backend,
    /// What looks wrong before any step.
    pub diagnosis: Vec<Finding>,
}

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
    pub(super) fn new(plan: &Plan) -> Self {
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

/// Checks a model and reads its data, as [`Simulation::new`](super::Simulation::new) does, but starts no engine.
///
/// ```
/// # use spikelet::{Model, Options};
/// let model = Model::load_with("examples/two_patterns.toml", &["inputs.x.size=10"])?;
/// let error = spikelet::outline(&model, &Options::default()).err().unwrap();
/// assert!(error.to_string().contains("patterns.csv"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn outline(model: &Model, options: &Options) -> Result<Outline> {
    let planned = Planned::new(model, options)?;
    let plan = &planned.plan;
    let engine = match options.engine {
        Engine::Reference => Reference::bytes(plan),
        _ => planned.threads.install(|| Cpu::bytes(plan.clone(), options.schedule.filter(|s| !s.is_for_gpu())))?,
    };
    // A device has its own memory, and says for itself what it cannot hold.
    let backend = planned.foresee(options)?;
    let on_host = if backend.engine == Engine::Gpu { 0.0 } else { engine };
    plan.check_engine_memory(on_host).map_err(|error| io::locate(error, model.file.as_deref()))?;
    // Fixed point runs the model again in `f32`, while the first network is still there.
    let networks = if Twin::is_wanted(model) { 2.0 } else { 1.0 };
    Ok(Outline {
        network: Network::new(plan),
        phases: plan.phases.iter().map(|phase| (phase.name.clone(), phase.episodes, phase.steps)).collect(),
        trials: plan.trials,
        steps: steps_in(&plan.phases),
        memory: plan.peak_memory(networks * engine),
        recorded: super::recorder::fixed_bytes(plan),
        backend,
        diagnosis: Signs::before_running(plan).findings(),
    })
}
