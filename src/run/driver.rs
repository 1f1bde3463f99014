//! Takes a number of steps, cuts a span from them, runs that on the engine, and passes what it saw to an observer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rayon::ThreadPool;

use super::instance::Instance;
use super::observer::{FinishedSpan, Observer};
use super::position::Position;
use super::{clock, divergence};
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};
use crate::ir::{Episode, Phase, Plan, Probe, ProbeKind};

/// Bounds the memory of what is known ahead in one span.
const EPISODES_PER_SPAN: usize = 1 << 16;

/// An engine at some step of its plan.
pub struct Driver {
    pub instance: Instance,
    pub threads: Arc<ThreadPool>,
    pub position: Position,
    /// The episode under way, once its reset has run.
    pub current_episode: Option<Episode>,
    /// Whether a program has fed or changed the network.
    pub is_steered: bool,
    /// Whether a span has failed, so that the engine is ahead of the position and the observers.
    pub(super) has_failed_mid_span: bool,
    /// By projection, the static weights that a program has replaced. States from before that do not hold them.
    pub original_weights: BTreeMap<usize, Vec<u32>>,
    pub phase_times: Vec<Duration>,
}

impl Driver {
    pub fn new(instance: Instance, threads: Arc<ThreadPool>) -> Self {
        Self {
            phase_times: vec![Duration::ZERO; instance.plan.phases.len()],
            instance,
            threads,
            position: Position::default(),
            current_episode: None,
            is_steered: false,
            has_failed_mid_span: false,
            original_weights: BTreeMap::new(),
        }
    }

    pub fn remaining_steps(&self) -> u64 {
        self.position.steps_left(&self.instance.plan)
    }

    /// Takes up to `budget` of the `wanted` steps, within one phase. Returns how many.
    pub(super) fn run_span(&mut self, observer: &mut impl Observer, wanted: u64, budget: u64) -> Result<u64> {
        let (plan, start, started) = (self.instance.plan.clone(), self.position, clock::now());
        self.check_intact()?;
        let phase = &plan.phases[start.phase];
        let until_observer_looks = observer.between_spans(&mut self.instance, start)?;
        let steps = wanted.min(budget).min(until_observer_looks).min(most_steps_in_span(&plan, phase));
        let taken = if self.current_episode.is_some() || steps < phase.steps.into() {
            let end = (u64::from(start.step) + steps).min(phase.steps.into()) as u32;
            self.run_part_of_episode(observer, end)?;
            u64::from(end - start.step)
        } else {
            u64::from(self.run_whole_episodes(observer, steps, wanted)?) * u64::from(phase.steps)
        };
        self.phase_times[start.phase] += clock::now() - started;
        Ok(taken)
    }

    /// Runs episodes that fit into `steps`, of the `wanted` ones. Returns how many.
    fn run_whole_episodes(&mut self, observer: &mut impl Observer, steps: u64, wanted: u64) -> Result<u32> {
        let (plan, Position { phase: index, episode: first, .. }) = (self.instance.plan.clone(), self.position);
        let phase = &plan.phases[index];
        let episodes_in = |steps: u64| (steps / u64::from(phase.steps)).min((phase.episodes - first).into()) as u32;
        let left_in_batch = phase.batch.map_or(u32::MAX, |batch| batch - first % batch);
        let fitting = episodes_in(steps).min(most_episodes_in_span(&plan, phase)).min(left_in_batch);
        // The last episode runs by itself, so that the state is the one that running them in a row would leave.
        let together = fitting.min(episodes_in(wanted) - 1);
        let side_by_side = phase.width > 1 && together > 1;
        let count = if side_by_side { together } else { fitting };
        self.enter_phase()?;
        let episodes = Vec::from_iter((first..first + count).map(|episode| plan.episode(index, episode)));
        let span = Span {
            phase: index,
            episodes: &episodes,
            first: 0,
            steps: 0..phase.steps,
            begin: true,
            end: true,
            close: phase.batch.is_none(),
            side_by_side,
        };
        self.execute(observer, &span)?;
        Ok(count)
    }

    /// Runs the present episode up to the step `end`, after its reset if that is still due.
    fn run_part_of_episode(&mut self, observer: &mut impl Observer, end: u32) -> Result<()> {
        let (Position { phase, episode, step }, begin) = (self.position, self.current_episode.is_none());
        if begin {
            self.enter_phase()?;
        }
        let plan = &self.instance.plan;
        let current = self.current_episode.take().unwrap_or_else(|| plan.episode(phase, episode));
        let ends = end == plan.phases[phase].steps;
        let span = Span {
            phase,
            episodes: std::slice::from_ref(&current),
            first: 0,
            steps: step..end,
            begin,
            end: ends,
            close: ends && plan.phases[phase].batch.is_none(),
            side_by_side: false,
        };
        self.execute(observer, &span)?;
        self.current_episode = (!ends).then_some(current);
        Ok(())
    }

    /// Runs the next episode's reset now, unless the episode is under way or the run is over.
    pub(super) fn begin_episode(&mut self, observer: &mut impl Observer) -> Result<()> {
        let is_due = self.current_episode.is_none() && self.remaining_steps() > 0;
        if is_due { self.run_part_of_episode(observer, 0) } else { Ok(()) }
    }

    /// Before a phase's first episode, sets the fields that it assigns.
    fn enter_phase(&mut self) -> Result<()> {
        if self.position.episode == 0 {
            let plan = self.instance.plan.clone();
            for &(field, word) in &plan.phases[self.position.phase].assignments {
                self.instance.fill(field, word)?;
            }
        }
        Ok(())
    }

    fn execute(&mut self, observer: &mut impl Observer, span: &Span) -> Result<()> {
        self.check_intact()?;
        self.has_failed_mid_span = true;
        let (plan, first_episode) = (self.instance.plan.clone(), self.position.episode);
        let mut seen = Observations::new(&plan, span);
        self.instance.engine.run(span, &mut seen)?;
        divergence::check_span(&mut self.instance, span, first_episode)?;
        seen.sort();
        observer.observe(&FinishedSpan { plan: &plan, threads: &self.threads, span, first_episode, seen: &seen })?;
        let (phase, done) = (&plan.phases[span.phase], first_episode + span.episodes.len() as u32);
        if span.end && phase.batch.is_some_and(|batch| done.is_multiple_of(batch) || done == phase.episodes) {
            self.close_batch(span, observer.correct_answers())?;
        }
        self.position = self.position.after(&plan, span);
        self.has_failed_mid_span = false;
        Ok(())
    }

    /// Gives the rules their verdict on the episode that `last` has ended, and applies the changes that wait.
    fn close_batch(&mut self, last: &Span, correct_answers: &[bool]) -> Result<()> {
        let plan = self.instance.plan.clone();
        let phase = &plan.phases[last.phase];
        for (_, _, rule) in plan.learning(&phase.mode) {
            let Some(verdicts) = &rule.verdicts else { continue };
            let words = verdicts.words(phase.start + self.position.episode, correct_answers);
            self.instance.write(Item::Field(rule.verdict), &words)?;
        }
        let (episodes, steps) = (&last.episodes[last.episodes.len() - 1..], last.steps.end..last.steps.end);
        let closing = Span { episodes, steps, begin: false, end: false, close: true, side_by_side: false, ..*last };
        self.instance.run_unobserved(&closing)
    }

    pub(super) fn check_intact(&self) -> Result<()> {
        const MESSAGE: &str =
            "the run failed in the middle of its steps; resume it from its folder, or restore a snapshot";
        if self.has_failed_mid_span { Err(Error::Usage(MESSAGE.into())) } else { Ok(()) }
    }

    /// Call it before a projection's weights are overwritten.
    pub(super) fn keep_original_weights(&mut self, projection: usize) -> Result<()> {
        let is_static = self.instance.plan.projections[projection].rule.is_none();
        if is_static && !self.original_weights.contains_key(&projection) {
            self.original_weights.insert(projection, self.instance.read(Item::Weights(projection))?);
        }
        Ok(())
    }
}

/// As many as keep what the probes see in each step within its memory.
fn most_steps_in_span(plan: &Plan, phase: &Phase) -> u64 {
    let words = probed_words(plan, phase, Probe::every_step);
    Plan::WORDS_PER_SPAN.checked_div(words).map_or(u64::MAX, |steps| steps.max(1) as u64)
}

/// The same for what they see at the end of each episode.
fn most_episodes_in_span(plan: &Plan, phase: &Phase) -> u32 {
    let words = probed_words(plan, phase, |probe| !probe.every_step());
    (Plan::WORDS_PER_SPAN / words.max(1)).clamp(1, EPISODES_PER_SPAN) as u32
}

/// What some of a phase's probes give in one step, or in one episode.
fn probed_words(plan: &Plan, phase: &Phase, is_counted: impl Fn(&Probe) -> bool) -> usize {
    let words = |probe: &Probe| {
        // A word of spikes takes four once it is listed, but few are.
        let copies = if probe.kind == ProbeKind::Spikes { 2 } else { 1 };
        (plan.trials * probe.width(plan) * copies).div_ceil(probe.every as usize)
    };
    phase.probes.iter().map(|&probe| &plan.probes[probe]).filter(|probe| is_counted(probe)).map(words).sum()
}
