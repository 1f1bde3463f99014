//! The `auto` engine. A run starts on the CPU at once. If it turns out to be long, the GPU comes up meanwhile, each of
//! its schedules takes a few of the run's own spans, and the fastest engine goes on. All give the same bits.

mod race;
mod scout;
#[cfg(test)]
mod tests;
mod timing;

use std::mem::replace;
use std::time::Duration;

pub(super) use scout::GpuScout;
#[cfg(test)]
pub(super) use scout::Mission;
#[cfg(feature = "cli")]
pub use scout::is_scouting;

use self::race::{Move, Race, Split};
use self::scout::{Candidate, Scout};
use super::{Engine, Simulation, clock};
use crate::engine::gpu::BUSY_WORKGROUPS;
use crate::error::{Error, Result};
use crate::ir::{Phase, Plan};

pub(super) const STARTS_ON_CPU: &str = "`auto` starts here, and tries a GPU if the run turns out long";
const FIRST_STEPS: u64 = 8;
/// A slow bus, until a move has been timed.
const BYTES_PER_SECOND: f64 = 1e9;

pub(super) struct Auto {
    race: Race,
    /// For each phase.
    kinds: Vec<usize>,
    /// For each phase, the steps in later ones of its kind.
    later_steps: Vec<u64>,
}

impl Auto {
    pub fn new(plan: &Plan, threads: usize, scout: impl Scout + 'static) -> Self {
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
        let move_seconds = 4.0 * (words * plan.trials) as f64 / BYTES_PER_SECOND;
        Self { race: Race::new(Box::new(scout), shapes, move_seconds), kinds, later_steps }
    }

    /// The steps that a phase's spans start from. A first span that is too long would leave nothing to decide.
    pub fn first_span(&self, phase: usize, usual: u64) -> u64 {
        self.race.longest_span(self.kinds[phase]).max(usual.min(FIRST_STEPS))
    }

    /// Spans of a phase grow until they take this long, or `usual`.
    pub fn span_time(&self, phase: usize, usual: Duration) -> Duration {
        self.race.span_seconds(self.kinds[phase]).map_or(usual, Duration::from_secs_f64)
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

impl Simulation {
    /// Tells `auto` what a span of a phase took. If the run then moves to another engine, this returns the steps for
    /// the first span there.
    pub(super) fn after_span(&mut self, phase: usize, steps: u64, time: Duration) -> Result<Option<u64>> {
        let (planned, position) = (&self.plan.phases[phase], self.position);
        let Some(auto) = &mut self.auto else { return Ok(None) };
        let in_phase = u64::from(planned.episodes - position.episode.min(planned.episodes)) * u64::from(planned.steps);
        let in_phase = if position.phase == phase { in_phase - u64::from(position.step) } else { 0 };
        let (kind, steps_left) = (auto.kinds[phase], in_phase + auto.later_steps[phase]);
        // Episodes that run side by side show their speed only in a span of several.
        let telling_steps =
            if planned.width > 1 { u64::from(planned.width.min(4)) * u64::from(planned.steps) } else { 1 };
        let split = Split { kind, steps, seconds: time.as_secs_f64(), telling_steps, steps_left };
        if !auto.race.time(&split) {
            return Ok(None);
        }
        let first_span = auto.race.decide(&split).map_or(Ok(None), |next| self.move_to(next, phase))?;
        if let Some(reason) = self.auto.as_ref().and_then(|auto| auto.race.reason(kind)) {
            self.backend.chosen_because = Some(reason);
        }
        self.auto.take_if(|auto| auto.race.is_off());
        Ok(first_span)
    }

    /// If the new engine fails to take the state, the run stays where it is.
    fn move_to(&mut self, Move { to, candidate, steps }: Move, phase: usize) -> Result<Option<u64>> {
        let (started, state) = (clock::now(), self.read_state()?);
        let former = self.exchange(candidate);
        let written = self.write_state(&state);
        let (time, mut auto) = (clock::now() - started, self.auto.take());
        self.phase_times[phase] += time;
        let race = auto.as_mut().map(|auto| &mut auto.race).expect("only a race asks for a move");
        let first_span = match written {
            Ok(()) => {
                race.moved(to, former, time.as_secs_f64());
                self.safeguards.fall_back_to((self.backend.engine == Engine::Gpu).then_some(state));
                Ok(Some(steps))
            }
            Err(Error::Device(reason)) => {
                race.failed(to, reason);
                self.exchange(former);
                Ok(None)
            }
            Err(error) => {
                self.exchange(former);
                Err(error)
            }
        };
        self.auto = auto;
        first_span
    }

    fn exchange(&mut self, Candidate { engine, backend }: Candidate) -> Candidate {
        let backend = super::Backend { chosen_because: Some("`auto` is timing it".into()), ..backend };
        Candidate { engine: replace(&mut self.engine, engine), backend: replace(&mut self.backend, backend) }
    }
}
