//! Takes a plan, and sorts its phases into kinds that run the same kernels. The tuner picks an engine for each kind.

use std::time::Duration;

use super::launcher::{BackgroundLauncher, Launcher};
use super::tuner::{TimedSpan, Tuner};
use crate::engine::gpu::BUSY_WORKGROUPS;
use crate::ir::{Phase, Plan};
use crate::run::build::BuiltModel;
use crate::run::options::Options;
use crate::run::position::Position;
use crate::run::start::SelfTest;

const FIRST_STEPS: u64 = 8;
/// A slow bus, until a switch has been timed.
const BYTES_PER_SECOND: f64 = 1e9;

pub struct Auto {
    pub tuner: Tuner,
    /// For each phase.
    kinds: Vec<usize>,
    /// For each phase, the steps in later ones of its kind.
    later_steps: Vec<u64>,
}

impl Auto {
    /// For a run that starts on the CPU, and may try the adapter of `options`.
    pub fn new(built: &BuiltModel, options: &Options, self_test: SelfTest) -> Self {
        let launcher = BackgroundLauncher::new(built.plan.clone(), options, self_test);
        Self::with_launcher(&built.plan, built.threads.current_num_threads(), launcher)
    }

    pub fn with_launcher(plan: &Plan, threads: usize, launcher: impl Launcher + 'static) -> Self {
        let mut shapes = indexmap::IndexSet::new();
        let kinds = Vec::from_iter(plan.phases.iter().map(|phase| shapes.insert_full(shape_of_phase(phase)).0));
        let (mut totals, mut later_steps) = (vec![0; shapes.len()], vec![0; kinds.len()]);
        for (index, phase) in plan.phases.iter().enumerate().rev() {
            later_steps[index] = totals[kinds[index]];
            totals[kinds[index]] += u64::from(phase.episodes) * u64::from(phase.steps);
        }
        let network = shape_of_network(plan);
        let shapes = shapes.iter().map(|phase| format!("{network}, {phase}, {threads} threads")).collect();
        let plastic =
            plan.rules().map(|(_, projection, _)| projection.stored_weights() + 2 * projection.stored_changes());
        let words = plan.field_ids().map(|field| plan.size_of(field)).chain(plastic).sum::<usize>();
        let switch_seconds = 4.0 * (words * plan.trials) as f64 / BYTES_PER_SECOND;
        Self { tuner: Tuner::new(Box::new(launcher), shapes, switch_seconds), kinds, later_steps }
    }

    /// The steps that a phase's spans start from. A first span that is too long would leave nothing to decide.
    pub fn first_span(&self, phase: usize, usual: u64) -> u64 {
        self.tuner.longest_span(self.kinds[phase]).max(usual.min(FIRST_STEPS))
    }

    /// Spans of a phase grow until they take this long, or `usual`.
    pub fn span_time(&self, phase: usize, usual: Duration) -> Duration {
        self.tuner.span_seconds(self.kinds[phase]).map_or(usual, Duration::from_secs_f64)
    }

    /// What the tuner needs to know of a span of `phase` that has left the run at `position`.
    pub fn describe_span(
        &self,
        plan: &Plan,
        position: Position,
        phase: usize,
        steps: u64,
        time: Duration,
    ) -> TimedSpan {
        let planned = &plan.phases[phase];
        let episode_steps = u64::from(planned.steps);
        let left_in_phase = match position.phase == phase {
            true => u64::from(planned.episodes - position.episode) * episode_steps - u64::from(position.step),
            false => 0,
        };
        TimedSpan {
            kind: self.kinds[phase],
            steps,
            seconds: time.as_secs_f64(),
            // Episodes that run side by side show their speed only in a span of several.
            telling_steps: if planned.width > 1 { u64::from(planned.width.min(4)) * episode_steps } else { 1 },
            steps_left: left_in_phase + self.later_steps[phase],
        }
    }
}

/// What decides a network's speed, apart from its activity. Another seed gives the same text.
fn shape_of_network(plan: &Plan) -> String {
    let sizes = Vec::from_iter(plan.sources.iter().map(|source| source.size));
    let tapes =
        Vec::from_iter(plan.populations.iter().map(|population| population.dynamics[0].integrate.tape.nodes.len()));
    let projections = plan.projections.iter().map(|projection| {
        let synapses = format!("{:.0e}", projection.stored_weights());
        (projection.source, projection.target, synapses, projection.delays[0], projection.rule.is_some())
    });
    format!("{} trials of {sizes:?} {tapes:?} {:?}", plan.trials, Vec::from_iter(projections))
}

fn shape_of_phase(Phase { mode, width, .. }: &Phase) -> String {
    let side_by_side = (*width as usize).min(BUSY_WORKGROUPS).next_power_of_two();
    format!("learning {:?}, {side_by_side} episodes at once", mode.learns)
}
