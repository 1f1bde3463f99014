//! Drives an engine through the phases of a plan, and keeps what it sees.

mod access;
mod backend;
mod checkpoint;
mod diagnosis;
mod digest;
mod divergence;
mod finish;
mod fixed_point;
mod join;
mod linear;
mod outline;
mod readout;
mod recorder;
mod refinement;
mod results;
mod self_test;
mod snapshot;
mod statistics;
mod summary;
mod verify;

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use backend::{Backend, Engine, Options, shader_sources};
pub use diagnosis::Finding;
pub use fixed_point::{FixedPointSummary, RoundedWeights};
pub use outline::{InputOutline, Network, Outline, PopulationOutline, ProjectionOutline, outline};
pub use refinement::{Refinement, Shift, refine};
use serde::{Deserialize, Serialize};
pub use statistics::STATISTICS;

pub use access::Synapses;
pub use results::{Recorded, Recording, Results};
pub use self_test::self_test;
pub use snapshot::Snapshot;
pub use summary::{PhaseSummary, Summary};
pub use verify::{Check, Difference, Outcome, verify};

use self::checkpoint::Safeguards;
use self::diagnosis::FirstWeights;
use self::readout::Judge;
use self::recorder::Recorder;
use self::statistics::Statistics;
use crate::engine::{self, Item, KernelTime, Observations, Profile, Span};
use crate::error::{Error, Result};
use crate::io::{self, Files, OutputFolder};
use crate::model::{Model, ModelFile};
use crate::plan::{Episode, Form, Plan, steps_in};

/// Bounds the memory of what is seen, and of what is known ahead, in one span.
const WORDS_PER_SPAN: usize = 1 << 24;
const EPISODES_PER_SPAN: usize = 1 << 16;
/// Spans grow until they take this long, so that progress is reported at little cost.
const REPORT_INTERVAL: Duration = Duration::from_millis(150);

/// A model on an engine, at some step of its run.
pub struct Simulation {
    plan: Arc<Plan>,
    engine: Box<dyn engine::Engine>,
    backend: Backend,
    position: Position,
    /// The episode under way, once its reset has run.
    current: Option<Episode>,
    /// Made before the first step, once it is known where the recordings go.
    recorder: Option<Recorder>,
    /// The same model in `f32`, to compare fixed point with.
    twin: Option<(Model, Options)>,
    /// Whether a program has fed or changed the network.
    is_steered: bool,
    source: Option<String>,
    safeguards: Safeguards,
    /// For the lines of errors.
    file: Option<Arc<ModelFile>>,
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

pub(crate) fn decode_checkpoint(bytes: &[u8]) {
    drop(checkpoint::decode(bytes));
}

/// Runs `work` with threads of its own. Rayon's global ones would be missing in a process that has forked.
fn with_threads<T: Send>(threads: Option<usize>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    const MAX_THREADS: usize = 4096;
    if threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
        return Err(Error::Usage(format!("the number of threads must be from 1 to {MAX_THREADS}")));
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(|cause| Error::Usage(format!("cannot start threads: {cause}")))?.install(work)
}

/// Reads a model's data and plans it.
fn plan(model: &Model, options: &Options) -> Result<Arc<Plan>> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // macOS counts little as available that it would free on demand, and a container has its own limit.
    let free = system.available_memory().max(system.total_memory() / 2);
    let free = system.cgroup_limits().map_or(free, |limits| free.min(limits.total_memory));
    with_threads(options.threads, || Plan::new(model, options.trials.clone(), &Files::new(model, free), free))
        .map(Arc::new)
        .map_err(|error| io::locate(error, model.file.as_deref()))
}

impl Simulation {
    /// Checks the model, reads its data and puts it on an engine.
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let started = Instant::now();
        // A GPU starts on the caller's thread, since wgpu keeps a record of each thread that has used it.
        let simulation = backend::start(&plan(model, options)?, options)?;
        let compares = model.fixed_point.as_ref().is_some_and(|settings| settings.compare != Some(false));
        let twin = || Model { fixed_point: None, record: Some(Default::default()), ..model.clone() };
        let twin = compares.then(|| (twin(), options.clone()));
        Ok(Self { build_time: started.elapsed(), twin, file: model.file.clone(), ..simulation })
    }

    fn on(plan: &Arc<Plan>, mut engine: Box<dyn engine::Engine>, backend: Backend) -> Result<Self> {
        engine::initialise(&mut *engine, plan)?;
        Ok(Self {
            backend: Backend { schedule: engine.schedule(), ..backend },
            first_weights: FirstWeights::read(&mut *engine, plan)?,
            statistics: Statistics::new(plan),
            engine,
            position: Position::default(),
            current: None,
            recorder: None,
            file: None,
            twin: None,
            is_steered: false,
            source: None,
            safeguards: Safeguards::default(),
            judge: Judge::new(plan)?,
            replaced_weights: BTreeMap::new(),
            build_time: Duration::ZERO,
            phase_times: vec![Duration::ZERO; plan.phases.len()],
            plan: plan.clone(),
        })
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
        // A run that cannot begin is not an unfinished one.
        self.begin_in(folder).inspect_err(|_| drop(folder.remove(|name| name == io::MODEL).and(folder.release())))
    }

    fn begin_in(&mut self, folder: &OutputFolder) -> Result<()> {
        self.source.iter().try_for_each(|text| folder.write(io::MODEL, |file| file.write_all(text.as_bytes())))?;
        self.recorder = Some(self.new_recorder(Some(folder.clone()))?);
        Ok(())
    }

    fn new_recorder(&self, folder: Option<OutputFolder>) -> Result<Recorder> {
        Recorder::new(&self.plan, folder).map_err(|error| io::locate(error, self.file.as_deref()))
    }

    fn recorder(&mut self) -> Result<&mut Recorder> {
        let recorder = self.recorder.take().map_or_else(|| self.new_recorder(None), Ok)?;
        Ok(self.recorder.insert(recorder))
    }

    /// Records the weights whose history has a sample now. Returns the steps until the next one.
    fn sample_weights(&mut self) -> Result<u64> {
        let (plan, mut until_next) = (self.plan.clone(), u64::MAX);
        for (index, recording) in plan.recordings.iter().enumerate() {
            let (Form::WeightHistory(projection), Some(every)) = (recording.form, recording.steps.map(u64::from))
            else {
                continue;
            };
            let done = steps_in(&plan.phases) - self.remaining_steps();
            if done.is_multiple_of(every) {
                let weights = self.read_weights(projection)?;
                self.recorder()?.take_weights(&plan, index, (done / every) as usize, &weights)?;
            }
            until_next = until_next.min(every - done % every);
        }
        Ok(until_next)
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
        mut report: impl FnMut(Progress) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        const FIRST_WORK: usize = 1 << 28;
        self.check_remaining(steps)?;
        let (plan, total) = (self.plan.clone(), steps_in(&self.plan.phases));
        let (left, interval) = (self.remaining_steps() - steps, REPORT_INTERVAL.min(self.safeguards.interval));
        while self.remaining_steps() > left {
            let index = self.position.phase;
            let mut budget = (FIRST_WORK / (plan.work_per_step() * plan.trials)).max(1) as u64;
            while self.position.phase == index && self.remaining_steps() > left {
                let progress =
                    Progress { phase: &plan.phases[index].name, done: total - self.remaining_steps(), total };
                if let stop @ ControlFlow::Break(_) = report(progress) {
                    return Ok(stop);
                }
                let started = Instant::now();
                let taken = self.run_span_safely(self.remaining_steps() - left, budget)?;
                if started.elapsed() < interval && 2 * taken > budget {
                    budget *= 2;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Takes all remaining steps.
    pub fn run(self) -> Result<Results> {
        self.run_with(|_| {})
    }

    /// Takes all remaining steps, and reports progress several times a second.
    pub fn run_with(mut self, mut report: impl FnMut(Progress)) -> Result<Results> {
        let _ = self.advance_with(self.remaining_steps(), |progress| {
            report(progress);
            ControlFlow::<()>::Continue(())
        })?;
        self.into_results()
    }

    /// Takes all remaining steps with a clock on each kernel, which slows them. The slowest kernel comes first.
    pub fn profile(mut self) -> Result<Vec<KernelTime>> {
        let profile = Profile::default();
        self.engine.time_kernels(profile.clone())?;
        self.advance(self.remaining_steps())?;
        Ok(profile.slowest_first())
    }

    /// Takes up to `budget` of the `wanted` steps, within one phase. Returns how many.
    fn run_span(&mut self, wanted: u64, budget: u64) -> Result<u64> {
        let (plan, started, Position { phase: index, episode, step }) =
            (self.plan.clone(), Instant::now(), self.position);
        self.recorder()?;
        let (phase, budget) = (&plan.phases[index], budget.min(self.sample_weights()?));
        let words = |every_step: bool| -> usize {
            let probes = phase.probes.iter().map(|&probe| &plan.probes[probe]).filter(|p| p.every_step() == every_step);
            probes.map(|probe| (plan.trials * probe.width(&plan)).div_ceil(probe.every as usize)).sum()
        };
        let steps = wanted
            .min(budget)
            .min(WORDS_PER_SPAN.checked_div(words(true)).map_or(u64::MAX, |steps| steps.max(1) as u64));
        if self.current.is_some() || steps < phase.steps.into() {
            let end = (u64::from(step) + steps).min(phase.steps.into()) as u32;
            self.run_part(end)?;
            self.phase_times[index] += started.elapsed();
            return Ok((end - step).into());
        }

        let whole = |steps: u64| (steps / u64::from(phase.steps)).min((phase.episodes - episode).into()) as u32;
        let fitting = whole(steps).min((WORDS_PER_SPAN / words(false).max(1)).clamp(1, EPISODES_PER_SPAN) as u32);
        let fitting = fitting.min(phase.batch.map_or(u32::MAX, |batch| batch - episode % batch));
        // The last episode runs by itself, so that the state is the one that running them in a row would leave.
        let together = fitting.min(whole(wanted) - 1);
        let side_by_side = phase.width > 1 && together > 1;
        let count = if side_by_side { together } else { fitting };
        self.enter_phase()?;
        let episodes: Vec<Episode> = (episode..episode + count).map(|episode| plan.episode(index, episode)).collect();
        let steps = 0..phase.steps;
        self.execute(&Span {
            phase: index,
            episodes: &episodes,
            first: 0,
            steps,
            begin: true,
            end: true,
            close: phase.batch.is_none(),
            side_by_side,
        })?;
        self.phase_times[index] += started.elapsed();
        Ok(u64::from(count) * u64::from(phase.steps))
    }

    /// Runs the present episode up to the step `end`, after its reset if that is still due.
    fn run_part(&mut self, end: u32) -> Result<()> {
        let (Position { phase, episode, step }, begin) = (self.position, self.current.is_none());
        if begin {
            self.enter_phase()?;
        }
        let current = self.current.take().unwrap_or_else(|| self.plan.episode(phase, episode));
        let (episodes, ends) = (std::slice::from_ref(&current), end == self.plan.phases[phase].steps);
        self.execute(&Span {
            phase,
            episodes,
            first: 0,
            steps: step..end,
            begin,
            end: ends,
            close: ends && self.plan.phases[phase].batch.is_none(),
            side_by_side: false,
        })?;
        self.current = (!ends).then_some(current);
        Ok(())
    }

    /// Runs the next episode's reset now, unless the episode is under way or the run is over.
    fn begin_episode(&mut self) -> Result<()> {
        if self.current.is_none() && self.remaining_steps() > 0 { self.run_part(0) } else { Ok(()) }
    }

    fn enter_phase(&mut self) -> Result<()> {
        let plan = &self.plan;
        for &(field, word) in plan.phases[self.position.phase].assignments.iter().filter(|_| self.position.episode == 0)
        {
            self.engine.write(Item::Field(field), 0..plan.trials, &vec![word; plan.trials * plan.size_of(field)])?;
        }
        Ok(())
    }

    /// Gives the rules their verdict on the episode that `last` has ended, and applies the changes that wait.
    fn close_batch(&mut self, last: &Span) -> Result<()> {
        let plan = self.plan.clone();
        for (_, _, rule) in plan.learning(&plan.phases[last.phase].mode) {
            let Some(verdicts) = &rule.verdicts else { continue };
            let words = verdicts.words(plan.phases[last.phase].start + self.position.episode, &self.judge.was_correct);
            self.engine.write(Item::Field(rule.verdict), 0..plan.trials, &words)?;
        }
        let (episodes, steps) = (&last.episodes[last.episodes.len() - 1..], last.steps.end..last.steps.end);
        let span = Span { episodes, steps, begin: false, end: false, close: true, side_by_side: false, ..*last };
        self.engine.run(&span, &mut Observations::new(&plan, &span))
    }

    fn execute(&mut self, span: &Span) -> Result<()> {
        let mut seen = Observations::new(&self.plan, span);
        self.engine.run(span, &mut seen)?;
        self.check_divergence(span)?;
        if let Some(recorder) = &mut self.recorder {
            recorder.take(&self.plan, span, self.position.episode, &seen)?;
        }
        self.statistics.take(&self.plan, span, &seen);
        self.judge.take(&self.plan, span, self.position.episode, &seen)?;
        let Position { phase, episode, .. } = self.position;
        let (done, planned) = (episode + span.episodes.len() as u32, &self.plan.phases[phase]);
        if span.end && planned.batch.is_some_and(|batch| done.is_multiple_of(batch) || done == planned.episodes) {
            self.close_batch(span)?;
        }
        self.position = match done {
            _ if !span.end => Position { phase, episode, step: span.steps.end },
            episode if episode < self.plan.phases[phase].episodes => Position { phase, episode, step: 0 },
            _ => Position { phase: phase + 1, episode: 0, step: 0 },
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Input, Population, Projection, Wave};

    /// It starts at a late episode, since the steps before that would take minutes.
    #[test]
    fn the_same_input_gives_the_same_answer_across_step_two_to_the_32() {
        const STEPS: u32 = 100_000;
        let (late, before) = (u32::MAX / STEPS, u64::from(u32::MAX % STEPS) - 50);
        let pulses = Wave::Pulses { start: 0.0, width: 0.7, period: Some(1.3), count: None };
        let model = Model::new(0.1, f64::from(STEPS) * 0.1)
            .episodes(late + 1)
            .input("x", Input::wave(1, pulses))
            .population("out", Population::new("lif", 1).param("t_ref", 0.9))
            .projection("p", Projection::new("x", "out", 30.0).delay(0.4));
        let gpu = (!engine::gpu::adapters().is_empty()).then_some(Engine::Gpu);
        for engine in [Engine::Reference, Engine::Cpu].into_iter().chain(gpu) {
            let [first, last] = [0, late].map(|episode| {
                let mut simulation = Simulation::new(&model, &engine.into()).unwrap();
                simulation.position.episode = episode;
                simulation.advance(before).unwrap();
                Vec::from_iter((0..100).map(|_| {
                    simulation.step().unwrap();
                    (simulation.state("out.v").unwrap()[0].to_bits(), simulation.spikes("out").unwrap()[0])
                }))
            });
            assert!(first.iter().filter(|(_, spike)| f32::from(*spike) > 0.0).count() > 3, "{engine}");
            assert_eq!(first, last, "{engine}");
        }
    }
}
