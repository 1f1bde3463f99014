//! [`Simulation`], whose methods hand a program's calls on to the run and the store.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::analysis::fixed_point::{FloatBaseline, baseline_model, wants_baseline};
use crate::engine::{KernelTime, Profile};
use crate::error::Result;
use crate::io::{self, OutputFolder};
use crate::ir::{Plan, steps_in};
use crate::model::Model;
use crate::run::auto::Auto;
use crate::run::{Backend, BuiltModel, Engine, Options, Position, Progress, Synapses, access, start_engine};
use crate::store::checkpoint::{self, Checkpoint, Checkpointer};
use crate::store::{self, ObservedRun, Origin, Results, RunFacts, Snapshot};
use crate::verify::self_test;

/// A model on an engine, at some step of its run.
pub struct Simulation {
    pub(super) run: ObservedRun,
    pub(super) origin: Origin,
    pub(super) checkpointer: Checkpointer,
    /// For fixed point, the same model in `f32`, until that has run.
    pending_baseline: Option<Box<(Model, Options)>>,
    float_baseline: FloatBaseline,
    build_time: Duration,
}

impl Simulation {
    /// Checks the model, reads its data and puts it on an engine.
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let started = Instant::now();
        let built = BuiltModel::new(model, options)?;
        let mut run = start_engine(&built, options, self_test::passes)
            .and_then(|instance| store::observe(&built, instance))
            .map_err(|error| io::locate(error, model.file.as_deref()))?;
        if options.implied_engine()? == Engine::Auto {
            run.auto = Some(Auto::new(&built, options, self_test::passes));
        }
        let pending_baseline = baseline_model(model, &built.plan).map(|model| Box::new((model, options.clone())));
        let simulation = Self::of_run(run, model);
        Ok(Self { pending_baseline, build_time: started.elapsed(), ..simulation })
    }

    pub(super) fn of_run(mut run: ObservedRun, model: &Model) -> Self {
        run.observer.model_file = model.file.clone();
        Self {
            run,
            origin: Origin::new(model),
            checkpointer: Checkpointer::default(),
            pending_baseline: None,
            float_baseline: FloatBaseline::Off,
            build_time: Duration::ZERO,
        }
    }

    /// Goes on with the run in a folder from its checkpoint, or from the start if it has none yet. The engine may be
    /// another. A model or a data file that has changed is an error.
    ///
    /// ```
    /// # use spikelet::{Model, Options, OutputFolder, Simulation};
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// let (model, options) = (Model::load("examples/relay.toml")?, Options::default());
    /// let mut simulation = Simulation::new(&model, &options)?;
    /// simulation.record_to(&OutputFolder::claim(folder)?)?;
    /// simulation.advance(100)?;
    /// simulation.checkpoint()?;
    /// drop(simulation);
    ///
    /// assert_eq!(Simulation::resume(&model, &options, &OutputFolder::reopen(folder)?)?.position().step, 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resume(model: &Model, options: &Options, folder: &OutputFolder) -> Result<Self> {
        let (saved, mut resumed) = (Checkpoint::open(folder)?, model.clone());
        if let Some(saved) = &saved {
            resumed.resumes_first_release = saved.is_of_first_release()?;
        }
        let mut simulation = Self::new(&resumed, options)?;
        if folder.path().join(io::MODEL).exists() {
            simulation = simulation.with_source(model);
        }
        match saved {
            Some(saved) => saved.resume(&mut simulation.run, &simulation.origin, folder)?,
            None => checkpoint::start_again(&mut simulation.run, &simulation.origin, folder)?,
        }
        Ok(simulation)
    }

    /// Keeps [`Model::source`] with the results, for the report and for `spikelet resume`. Call it before
    /// [`record_to`](Self::record_to), and only for a model that code has not changed.
    pub fn with_source(mut self, model: &Model) -> Self {
        self.origin.source = model.source();
        self
    }

    /// Writes the recordings to `folder` as the run goes, so that they take no memory, and checkpoints of a long run.
    /// Call it before the first step, and [`Results::save`] at the end.
    pub fn record_to(&mut self, folder: &OutputFolder) -> Result<()> {
        store::record_to(&mut self.run, &self.origin, folder)
    }

    /// The time from one checkpoint of [`run`](Self::run) to the next; by default five minutes.
    pub fn checkpoint_every(&mut self, interval: Duration) {
        self.checkpointer.interval = interval;
        self.run.pause_every(interval);
    }

    /// Saves all that [`resume`](Self::resume) needs, in the folder of [`record_to`](Self::record_to). If that fails,
    /// the checkpoint before stays.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.checkpointer.save(&mut self.run, &self.origin)
    }

    /// Copies the state, the weights, the spikes in flight and the recordings, which must be in memory.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        Snapshot::take(&mut self.run)
    }

    /// Goes to a snapshot of this simulation, as often as you like. The same calls then give the same bits.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.restore(&mut self.run)
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.run.driver.instance.plan
    }

    /// The part of the build in which a GPU's driver compiled the kernels.
    #[cfg(feature = "cli")]
    pub(crate) fn compile_time(&self) -> Duration {
        self.run.driver.instance.engine.compile_time()
    }

    /// What it runs on, and why.
    pub fn backend(&self) -> &Backend {
        &self.run.driver.instance.backend
    }

    /// The number of trials, counting those of every sweep point.
    pub fn trials(&self) -> usize {
        self.plan().trials
    }

    /// The step that comes next.
    pub fn position(&self) -> Position {
        self.run.driver.position
    }

    /// The steps of all phases.
    pub fn steps(&self) -> u64 {
        steps_in(&self.plan().phases)
    }

    /// The steps left in all phases.
    pub fn remaining_steps(&self) -> u64 {
        self.run.driver.remaining_steps()
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<()> {
        self.advance(1)
    }

    /// Takes some steps, across episodes and phases. How a run is cut into calls does not change its results.
    pub fn advance(&mut self, steps: u64) -> Result<()> {
        self.run.advance(steps)
    }

    /// As [`advance`](Self::advance), with a report several times a second. If that breaks off, the simulation can go
    /// on later.
    pub fn advance_with<B>(
        &mut self,
        steps: u64,
        mut report: impl FnMut(Progress) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        self.run.advance_with(steps, &mut report, &mut |run| self.checkpointer.secure_if_due(run, &self.origin))
    }

    /// As [`advance_with`](Self::advance_with), for all remaining steps and for fixed point's comparison with `f32`.
    /// [`run`](Self::run) then has nothing long to do.
    pub fn advance_to_end<B>(&mut self, mut report: impl FnMut(Progress) -> ControlFlow<B>) -> Result<ControlFlow<B>> {
        let flow = self.advance_with(self.remaining_steps(), &mut report)?;
        let can_compare = flow.is_continue() && !self.run.driver.is_steered;
        Ok(if can_compare { self.run_baseline(&mut report) } else { flow })
    }

    /// Runs the model in `f32`, if that is still due. Its progress counts as the end of the run's. If that breaks off,
    /// it starts again the next time.
    fn run_baseline<B>(&mut self, report: &mut dyn FnMut(Progress) -> ControlFlow<B>) -> ControlFlow<B> {
        let Some((model, options)) = self.pending_baseline.as_deref() else { return ControlFlow::Continue(()) };
        let at_end = |Progress { total, .. }: Progress| report(Progress { phase: "again in f32", done: total, total });
        let outcome = Self::new(model, options).and_then(|mut baseline| {
            Ok(match baseline.advance_with(baseline.steps(), at_end)? {
                ControlFlow::Break(stop) => ControlFlow::Break(stop),
                ControlFlow::Continue(()) => ControlFlow::Continue(baseline.into_results()?.summary.spikes),
            })
        });
        self.float_baseline = match outcome {
            Ok(flow) => FloatBaseline::Spikes(flow?),
            Err(error) => FloatBaseline::Failed(error.to_string()),
        };
        self.pending_baseline = None;
        ControlFlow::Continue(())
    }

    /// Takes all remaining steps.
    pub fn run(self) -> Result<Results> {
        self.run_with(|_| {})
    }

    /// Takes all remaining steps, and reports progress several times a second.
    pub fn run_with(mut self, mut report: impl FnMut(Progress)) -> Result<Results> {
        let _ = self.advance_to_end(|progress| {
            report(progress);
            ControlFlow::<()>::Continue(())
        })?;
        self.into_results()
    }

    fn into_results(self) -> Result<Results> {
        let cannot_compare = self.run.driver.is_steered && wants_baseline(&self.origin.model);
        let facts = RunFacts {
            source: self.origin.source,
            build_time: self.build_time,
            saves_replaced_weights: self.origin.model.record.is_none(),
            float_baseline: if cannot_compare { FloatBaseline::Steered } else { self.float_baseline },
        };
        store::finish(self.run, facts)
    }

    /// Takes all remaining steps with a clock on each kernel, which slows them. The slowest kernel comes first.
    pub fn profile(mut self) -> Result<Vec<KernelTime>> {
        let profile = Profile::default();
        self.run.auto = None;
        self.run.driver.instance.engine.time_kernels(profile.clone())?;
        self.advance(self.remaining_steps())?;
        Ok(profile.slowest_first())
    }
}

/// What a program may do between steps. Lists go by trial, then by neuron or synapse. Where one is given, a single
/// trial's worth serves all trials.
impl Simulation {
    /// Gives an input with `feed` its spike counts for the next step, or its values from now on.
    pub fn feed(&mut self, input: &str, values: &[f32]) -> Result<()> {
        access::feed(&mut self.run, input, values)
    }

    /// Whether each neuron of a population fired in the last step.
    pub fn spikes(&mut self, population: &str) -> Result<Vec<bool>> {
        access::spikes(&mut self.run.driver.instance, population)
    }

    /// A variable, such as `out.v`, as the last step left it.
    pub fn state(&mut self, variable: &str) -> Result<Vec<f32>> {
        access::state(&mut self.run, variable)
    }

    /// Sets a variable for the next step. Between episodes, the reset runs first, so that it does not undo this.
    pub fn set_state(&mut self, variable: &str, values: &[f32]) -> Result<()> {
        access::set_state(&mut self.run, variable, values)
    }

    /// A population's parameter or initial value, such as `out.tau_m` or `out.v`, before any phase changes it.
    pub fn parameter(&self, parameter: &str) -> Result<Vec<f64>> {
        access::parameter(self.plan(), parameter)
    }

    /// The shape of one trial's weights.
    pub fn weights_shape(&self, projection: &str) -> Result<&[usize]> {
        Ok(&self.plan().projections[access::find_projection(self.plan(), projection)?].shape)
    }

    /// What each of a projection's weights joins, unless those are a shared kernel.
    pub fn synapses(&self, projection: &str) -> Result<Synapses> {
        access::synapses(self.plan(), projection)
    }

    /// A projection's present weights, by source and then target.
    pub fn weights(&mut self, projection: &str) -> Result<Vec<f32>> {
        let index = access::find_projection(self.plan(), projection)?;
        self.run.driver.instance.weights(index)
    }

    /// Replaces a projection's weights. Those of a plastic one must lie within its bounds.
    pub fn set_weights(&mut self, projection: &str, weights: &[f32]) -> Result<()> {
        access::set_weights(&mut self.run, projection, weights)
    }
}

#[cfg(test)]
impl Simulation {
    /// Without the self-test.
    pub(crate) fn on_device(model: &Model, device: &std::sync::Arc<crate::engine::gpu::Device>) -> Result<Self> {
        let built = BuiltModel::new(model, &Options::default())?;
        let instance = crate::run::start_untested_gpu(&built, &Options::default(), device)?;
        Ok(Self::of_run(store::observe(&built, instance)?, model))
    }
}
