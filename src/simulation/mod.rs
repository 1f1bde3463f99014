//! Drives an engine through the phases of a plan, and keeps what it sees.

mod access;
mod auto;
mod backend;
mod cache;
mod checkpoint;
mod checkpoint_file;
mod clock;
mod diagnosis;
mod digest;
mod divergence;
mod finish;
mod fixed_point;
mod join;
mod linear;
mod memory;
mod outline;
mod outputs;
mod planned;
mod readout;
mod recorder;
mod refinement;
mod results;
mod self_test;
mod snapshot;
mod spans;
mod stamp;
mod statistics;
mod summary;
mod tables;
mod verify;

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

pub use access::Synapses;
#[cfg(feature = "cli")]
pub(crate) use auto::is_scouting;
pub use backend::{Backend, Engine, Options, shader_sources};
pub(crate) use checkpoint::is_checkpoint;
pub use diagnosis::Finding;
pub use fixed_point::{FixedPointSummary, RoundedWeights};
pub use outline::{InputOutline, Network, Outline, PopulationOutline, ProjectionOutline, outline};
pub use refinement::{Refinement, Shift, refine};
pub use results::{Recorded, Recording, Results};
#[cfg(feature = "cli")]
pub(crate) use self_test::report::{DeviceTest, Verdict, test_device};
pub use self_test::self_test;
pub use snapshot::Snapshot;
pub use summary::{PhaseSummary, Summary};
pub use verify::{Check, Difference, Outcome, verify};

use self::auto::Auto;
use self::checkpoint::Safeguards;
use self::diagnosis::FirstWeights;
use self::fixed_point::Twin;
use self::planned::Planned;
use self::readout::Judge;
use self::recorder::Recorder;
use self::statistics::Statistics;
use crate::engine::{self, KernelTime, Profile};
use crate::error::{Error, Result};
use crate::io::{self, OutputFolder};
use crate::ir::{Episode, Plan, steps_in};
use crate::model::Model;

/// Spans grow until they take this long, so that progress is reported at little cost.
const REPORT_INTERVAL: Duration = Duration::from_millis(150);

/// A model on an engine, at some step of its run.
pub struct Simulation {
    plan: Arc<Plan>,
    threads: Arc<ThreadPool>,
    engine: Box<dyn engine::Engine>,
    backend: Backend,
    /// Present while `auto` may still change the engine.
    auto: Option<Auto>,
    position: Position,
    /// The episode under way, once its reset has run.
    current: Option<Episode>,
    /// Made before the first step, once it is known where the recordings go.
    recorder: Option<Recorder>,
    twin: Twin,
    /// Whether a program has fed or changed the network.
    is_steered: bool,
    /// Whether a span has failed, so that the engine is ahead of the position and the recordings.
    is_torn: bool,
    source: Option<String>,
    safeguards: Safeguards,
    /// Without its attachments. It gives errors their lines, and checkpoints their fingerprint.
    model: Model,
    judge: Judge,
    statistics: Statistics,
    first_weights: FirstWeights,
    /// The static weights that a program has replaced, for the snapshots from before that, which do not hold them.
    replaced_weights: BTreeMap<usize, Vec<u32>>,
    build_time: Duration,
    phase_times: Vec<Duration>,
}

/// The step that a simulation takes next. Each part counts from 0 within the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The number of phases, once the run is over.
    pub phase: usize,
    /// The episode in its phase.
    pub episode: u32,
    /// The step in its episode.
    pub step: u32,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The name of the phase under way.
    pub phase: &'a str,
    /// Steps taken.
    pub done: u64,
    /// Steps in all phases.
    pub total: u64,
}

impl Simulation {
    /// Checks the model, reads its data and puts it on an engine.
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let started = Instant::now();
        let started_on = Planned::new(model, options)?.start(options);
        let simulation = started_on.map_err(|error| io::locate(error, model.file.as_deref()))?;
        let twin = Twin::new(model, &simulation.plan, options);
        let model = Model { attachments: BTreeMap::new(), ..model.clone() };
        Ok(Self { build_time: started.elapsed(), twin, model, ..simulation })
    }

    fn on(Planned { plan, threads }: &Planned, mut engine: Box<dyn engine::Engine>, backend: Backend) -> Result<Self> {
        engine::initialise(&mut *engine, plan)?;
        Ok(Self {
            backend: Backend { schedule: engine.schedule(), ..backend },
            first_weights: FirstWeights::read(&mut *engine, plan)?,
            statistics: Statistics::new(plan),
            engine,
            auto: None,
            position: Position::default(),
            current: None,
            recorder: None,
            model: Model::default(),
            twin: Twin::Off,
            is_steered: false,
            is_torn: false,
            source: None,
            safeguards: Safeguards::default(),
            judge: Judge::new(plan),
            replaced_weights: BTreeMap::new(),
            build_time: Duration::ZERO,
            phase_times: vec![Duration::ZERO; plan.phases.len()],
            plan: plan.clone(),
            threads: threads.clone(),
        })
    }

    fn planned(&self) -> Planned {
        Planned { plan: self.plan.clone(), threads: self.threads.clone() }
    }

    /// Keeps [`Model::source`] with the results, for the report and for `spikelet resume`. Call it before
    /// [`record_to`](Self::record_to), and only for a model that code has not changed.
    pub fn with_source(self, model: &Model) -> Self {
        Self { source: model.source(), ..self }
    }

    /// Writes the recordings to `folder` as the run goes, so that they take no memory, and checkpoints of a long run.
    /// Call it before the first step, and [`Results::save`] at the end.
    pub fn record_to(&mut self, folder: &OutputFolder) -> Result<()> {
        if self.recorder.is_some() {
            return Err(Error::Usage("the recordings have begun; choose their folder before the first step".into()));
        }
        self.prepare(folder)?;
        self.source.iter().try_for_each(|text| folder.write(io::MODEL, |file| file.write_all(text.as_bytes())))?;
        self.recorder = Some(self.new_recorder(Some(folder.clone()))?);
        Ok(())
    }

    /// Checks that the folder can take this run, and then clears it of one that is to be overwritten.
    fn prepare(&self, folder: &OutputFolder) -> Result<()> {
        let (plan, reads) = (&self.plan, Vec::from_iter(self.plan.files.iter().map(|(path, _)| path.as_path())));
        let bytes = recorder::fixed_bytes(plan) + plan.final_weight_bytes();
        let begun = folder.begin(&outputs::file_names(plan), &reads, bytes);
        begun.map_err(|error| io::locate(error, self.model.file.as_deref()))
    }

    fn new_recorder(&self, folder: Option<OutputFolder>) -> Result<Recorder> {
        let spare_memory = self.plan.memory_left(self.engine.host_bytes());
        Recorder::new(&self.plan, folder, spare_memory).map_err(|error| io::locate(error, self.model.file.as_deref()))
    }

    fn recorder(&mut self) -> Result<&mut Recorder> {
        let recorder = self.recorder.take().map_or_else(|| self.new_recorder(None), Ok)?;
        Ok(self.recorder.insert(recorder))
    }

    /// The part of the build in which a GPU's driver compiled the kernels.
    #[cfg(feature = "cli")]
    pub(crate) fn compile_time(&self) -> Duration {
        self.engine.compile_time()
    }

    /// What it runs on, and why.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The number of trials, counting those of every sweep point.
    pub fn trials(&self) -> usize {
        self.plan.trials
    }

    /// The step that comes next.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The steps of all phases.
    pub fn steps(&self) -> u64 {
        steps_in(&self.plan.phases)
    }

    /// The steps left in all phases.
    pub fn remaining_steps(&self) -> u64 {
        let Position { phase, episode, step } = self.position;
        let done = self
            .plan
            .phases
            .get(phase)
            .map_or(0, |phase| u64::from(episode) * u64::from(phase.steps) + u64::from(step));
        steps_in(&self.plan.phases[phase..]) - done
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<()> {
        self.advance(1)
    }

    /// Takes some steps, across episodes and phases. How a run is cut into calls does not change its results.
    pub fn advance(&mut self, mut steps: u64) -> Result<()> {
        if self.auto.is_some() {
            // `auto` needs spans to time.
            return self.advance_in_spans(steps, false, |_| ControlFlow::<()>::Continue(())).map(drop);
        }
        self.check_remaining(steps)?;
        while steps > 0 {
            steps -= self.run_span(steps, steps)?;
        }
        Ok(())
    }

    fn check_remaining(&self, steps: u64) -> Result<()> {
        match self.remaining_steps() {
            remaining if steps > remaining => Err(Error::Usage(format!(
                "the run has {remaining} steps left, not {steps}; raise the model's `duration` or `episodes`"
            ))),
            _ => Ok(()),
        }
    }

    /// As [`advance`](Self::advance), with a report several times a second. If that breaks off, the simulation can go on
    /// later.
    pub fn advance_with<B>(
        &mut self,
        steps: u64,
        report: impl FnMut(Progress) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        self.advance_in_spans(steps, true, report)
    }

    fn advance_in_spans<B>(
        &mut self,
        steps: u64,
        takes_checkpoints: bool,
        mut report: impl FnMut(Progress) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        const FIRST_WORK: usize = 1 << 28;
        self.check_remaining(steps)?;
        let (plan, total) = (self.plan.clone(), steps_in(&self.plan.phases));
        let (left, interval) = (self.remaining_steps() - steps, REPORT_INTERVAL.min(self.safeguards.interval));
        while self.remaining_steps() > left {
            let index = self.position.phase;
            let mut budget = (FIRST_WORK / (plan.work_per_step() * plan.trials)).max(1) as u64;
            budget = self.auto.as_ref().map_or(budget, |auto| auto.first_span(index, budget));
            while self.position.phase == index && self.remaining_steps() > left {
                let progress =
                    Progress { phase: &plan.phases[index].name, done: total - self.remaining_steps(), total };
                if let stop @ ControlFlow::Break(_) = report(progress) {
                    return Ok(stop);
                }
                let wanted = self.remaining_steps() - left;
                self.or_fall_back(|simulation| {
                    if takes_checkpoints {
                        simulation.secure_if_due()?;
                    }
                    let started = clock::now();
                    let taken = simulation.run_span(wanted, budget)?;
                    let time = clock::now() - started;
                    let longest = simulation.auto.as_ref().map_or(interval, |auto| auto.span_time(index, interval));
                    if let Some(first_span) = simulation.after_span(index, taken, time)? {
                        budget = first_span;
                    } else if time < longest && 2 * taken > budget {
                        budget *= 2;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// As [`advance_with`](Self::advance_with), for all remaining steps and for fixed point's comparison with `f32`.
    /// [`run`](Self::run) then has nothing long to do.
    pub fn advance_to_end<B>(&mut self, mut report: impl FnMut(Progress) -> ControlFlow<B>) -> Result<ControlFlow<B>> {
        let flow = self.advance_with(self.remaining_steps(), &mut report)?;
        Ok(if flow.is_continue() && !self.is_steered { self.twin.run(&mut report) } else { flow })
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

    /// Takes all remaining steps with a clock on each kernel, which slows them. The slowest kernel comes first.
    pub fn profile(mut self) -> Result<Vec<KernelTime>> {
        let profile = Profile::default();
        self.auto = None;
        self.engine.time_kernels(profile.clone())?;
        self.advance(self.remaining_steps())?;
        Ok(profile.slowest_first())
    }
}
