//! Takes a model, and describes it as it was planned, without running it.

use serde::Serialize;

use crate::analysis::diagnosis::{Finding, examine_plan};
use crate::analysis::fixed_point::wants_baseline;
use crate::engine::cpu::Cpu;
use crate::engine::reference::Reference;
use crate::error::Result;
use crate::io;
use crate::ir::steps_in;
use crate::model::Model;
use crate::run::{Backend, BuiltModel, Engine, Options, foresee_backend};
use crate::store::{Network, fixed_bytes};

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
    let built = BuiltModel::new(model, options)?;
    let plan = &built.plan;
    let engine = match options.engine {
        Engine::Reference => Reference::bytes(plan),
        _ => built.threads.install(|| Cpu::bytes(plan.clone(), options.schedule.filter(|s| !s.is_for_gpu())))?,
    };
    // A device has its own memory, and says for itself what it cannot hold.
    let backend = foresee_backend(options)?;
    let on_host = if backend.engine == Engine::Gpu { 0.0 } else { engine };
    plan.check_engine_memory(on_host).map_err(|error| io::locate(error, model.file.as_deref()))?;
    // Fixed point runs the model again in `f32`, while the first network is still there.
    let networks = if wants_baseline(model) { 2.0 } else { 1.0 };
    Ok(Outline {
        network: Network::new(plan),
        phases: plan.phases.iter().map(|phase| (phase.name.clone(), phase.episodes, phase.steps)).collect(),
        trials: plan.trials,
        steps: steps_in(&plan.phases),
        memory: plan.peak_memory(networks * engine),
        recorded: fixed_bytes(plan),
        backend,
        diagnosis: examine_plan(plan).findings(),
    })
}
