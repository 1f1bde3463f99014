//! One slice of a pack of trials, and its step.

use std::ops::Range;

use super::Shared;
use super::inputs::Player;
use super::layout::BLOCK;
use super::learning::Synapses;
use super::recording::Log;
use super::sparse::Strengths;
use super::spikes::{Ring, Spikes};
use super::stopwatch::Stopwatch;
use super::store::Weights;
use super::transmission::Inbox;
use super::vector::{self, Vector, WIDTH};
use crate::engine::Span;
use crate::equations::{ONE, TRUE};
use crate::ir::{Announcement, Drive, Dynamics, InitialWeights, Population, WinnerTakeAll};

/// Everything of a slice but its weights.
#[derive(Clone)]
pub struct Slice {
    pub number: usize,
    pub first_trial: usize,
    pub arena: Vec<Vector>,
    /// For each source. A population's latest steps hold this slice's spikes only, until the slices exchange them.
    pub sent: Vec<Ring>,
    /// For each probe.
    pub logs: Vec<Log>,
    pub players: Vec<Player>,
    /// For each projection.
    pub inboxes: Vec<Inbox>,
    rivals: Spikes,
    firing: Vec<Range<usize>>,
}

impl Slice {
    pub fn new(shared: &Shared, number: usize, first_trial: usize) -> Self {
        let (plan, layout) = (&shared.plan, &shared.layout);
        let mut arena = vec![Vector::ZERO; shared.workspace.arena.vectors];
        for (bits, buffer) in &shared.workspace.constants {
            buffer.fill(&mut arena, *bits);
        }
        for (shape, buffer) in layout.shapes.iter().zip(&layout.indices) {
            let rows = vector::words_mut(&mut arena[buffer.range()]).chunks_mut(shape.lanes);
            rows.zip(shape.elements(number).start as u32..).for_each(|(row, index)| row.fill(index));
        }
        Self {
            number,
            first_trial,
            arena,
            sent: plan.sources.iter().map(|s| Ring::new(s.max_delay, layout.shapes[s.group].lanes)).collect(),
            logs: vec![Log::default(); plan.probes.len()],
            players: vec![Player::default(); plan.inputs.len()],
            inboxes: plan.projections.iter().map(|projection| Inbox::new(shared, projection)).collect(),
            rivals: Spikes::new(layout.lanes),
            firing: Vec::new(),
        }
    }

    /// Draws the slice's part of the weights that a store holds.
    pub fn draw_weights(&mut self, shared: &Shared, matrices: &mut [Option<Synapses>], sparse: &[Option<Strengths>]) {
        for (index, projection) in shared.plan.projections.iter().enumerate() {
            let (InitialWeights::Drawn(kernel), Some(program)) =
                (&projection.weights, &shared.programs.projections[index].draw)
            else {
                continue;
            };
            let strengths = sparse[index].as_ref().filter(|strengths| !strengths.is_uniform());
            let shape = shared.layout.shapes[kernel.group];
            let targets = shape.elements(self.number);
            for row in 0..if matrices[index].is_some() || strengths.is_some() { projection.rows() } else { 0 } {
                shared.layout.source.fill(&mut self.arena, row as u32);
                program.run(shared.level, &mut self.arena);
                let drawn = &self.arena[shared.layout.results[kernel.group][0].range()];
                if let Some(synapses) = &mut matrices[index] {
                    synapses.matrix.row_mut(row).copy_from_slice(drawn);
                } else if let Some(strengths) = strengths {
                    let words = &vector::words(drawn)[..targets.len() * shape.lanes];
                    strengths.copy_from(row * projection.targets + targets.start, words, shape.lanes);
                }
            }
        }
    }

    pub fn run(&mut self, shared: &Shared, span: &Span, weights: &mut Weights) {
        let (phase, mut watch) = (&shared.plan.phases[span.phase], Stopwatch::start(shared.profile.as_ref()));
        for (number, episode) in (span.first..).zip(span.episodes) {
            for (buffer, word) in shared.layout.timed.iter().zip(&episode.timed) {
                buffer.fill(&mut self.arena, *word);
            }
            self.cue_inputs(shared, span, episode);
            if span.begin {
                self.reset(shared);
            }
            watch.lap("begin");
            for step in span.steps.clone() {
                shared.layout.step.fill(&mut self.arena, step);
                self.send_inputs(shared, span.phase, step);
                watch.lap("inputs");
                for &population in shared.plan.levels.iter().flatten() {
                    for &projection in &shared.plan.populations[population].incoming {
                        self.receive(shared, projection, step, phase.mode.learns[projection], weights);
                    }
                    watch.lap("deliver");
                    self.integrate_and_fire(shared, population, step, phase.mode.is_frozen[population]);
                    watch.lap("integrate");
                }
                self.learn(shared, phase, step, weights);
                watch.lap("learn");
                self.observe(shared, span.phase, number, Some(step));
                watch.lap("record");
            }
            let carryovers = || {
                shared.plan.carryovers(&phase.mode).filter_map(|(index, _)| shared.programs.carryovers[index].as_ref())
            };
            if span.end {
                carryovers().for_each(|[ending, _]| ending.run(shared.level, &mut self.arena));
                self.observe(shared, span.phase, number, None);
            }
            if span.close {
                self.close(shared, phase, episode, weights);
                carryovers().for_each(|[_, closing]| closing.run(shared.level, &mut self.arena));
                watch.lap("close");
            }
        }
    }

    fn reset(&mut self, shared: &Shared) {
        self.inboxes.iter_mut().for_each(Inbox::forget_sum);
        shared.programs.resets.iter().for_each(|program| program.run(shared.level, &mut self.arena));
        for ((drive, player), is_dense) in shared.plan.inputs.iter().zip(&mut self.players).zip(&shared.layout.is_dense)
        {
            if let Drive::Poisson(poisson) = drive {
                player.generator.gather(shared, poisson, *is_dense, &mut self.arena);
            }
        }
    }

    fn integrate_and_fire(&mut self, shared: &Shared, index: usize, step: u32, frozen: bool) {
        let (layout, level, population) = (&shared.layout, shared.level, &shared.plan.populations[index]);
        let [integrate, fire] = &shared.programs.populations[index][usize::from(frozen)];
        let (group, dynamics) =
            (shared.plan.sources[population.source].group, &population.dynamics[usize::from(frozen)]);
        let neurons = layout.shapes[group].elements(self.number);
        integrate.run(level, &mut self.arena);
        // The words past the last neuron are only padding.
        let padding =
            &mut vector::words_mut(&mut self.arena[layout.range(dynamics.crossed)])[neurons.len() * layout.lanes..];
        if !padding.is_empty() {
            padding.fill(0);
        }

        let (crossed, indices) = (layout.range(dynamics.crossed), layout.indices[group].range());
        let sent = self.sent[population.source].at_mut(step);
        let crossers = if dynamics.competition == WinnerTakeAll::Off {
            sent.collect(level, &self.arena[crossed], &self.arena[indices], ONE);
            &*sent
        } else {
            self.rivals.collect(level, &self.arena[crossed], &self.arena[indices.clone()], ONE);
            compete(shared, population, dynamics, &self.rivals, &mut self.arena);
            sent.collect(level, &self.arena[layout.range(population.fired)], &self.arena[indices], ONE);
            population
                .announcement
                .iter()
                .for_each(|announcement| announce(shared, announcement, sent, &mut self.arena));
            // Where the rivals are not reset, only the winner has anything to do.
            if population.announcement.is_some() { &*sent } else { &self.rivals }
        };
        if crossers.is_empty() {
            return;
        }
        // One vector takes about half as long as a whole block, so picking out spikes pays only when they are rare.
        if dynamics.competition == WinnerTakeAll::ResetAll || crossers.rows.len() * BLOCK / 2 >= fire.vectors {
            return fire.run(level, &mut self.arena);
        }
        let words = |row: &u32| (*row as usize - neurons.start) * layout.lanes;
        self.firing.clear();
        self.firing
            .extend(crossers.rows.iter().map(|row| words(row) / WIDTH..(words(row) + layout.lanes).div_ceil(WIDTH)));
        self.firing.dedup();
        fire.run_on(level, &mut self.arena, &self.firing);
    }
}

/// Lets the highest of the `rivals` in each lane fire.
fn compete(shared: &Shared, population: &Population, dynamics: &Dynamics, rivals: &Spikes, arena: &mut [Vector]) {
    let layout = &shared.layout;
    let [v, fired, crossed] = arena
        .get_disjoint_mut([population.v, population.fired, dynamics.crossed].map(|field| layout.range(field)))
        .expect("fields do not overlap");
    fired.fill(Vector::ZERO);
    if rivals.is_empty() {
        return;
    }
    let (v, lanes) = (vector::reals(v), layout.lanes);
    let words = shared.plan.size_of(population.v) * lanes;
    for lane in 0..lanes {
        let in_lane = rivals.iter().filter(|(_, values)| values[lane] != 0).map(|(row, _)| row * lanes + lane);
        let Some(winner) = in_lane.reduce(|best, next| if v[next] > v[best] { next } else { best }) else { continue };
        vector::words_mut(fired)[winner] = TRUE;
        if dynamics.competition == WinnerTakeAll::ResetAll {
            vector::words_mut(crossed)[lane..words].iter_mut().step_by(lanes).for_each(|word| *word = TRUE);
        }
    }
}

fn announce(shared: &Shared, announcement: &Announcement, winners: &Spikes, arena: &mut [Vector]) {
    let (layout, lanes) = (&shared.layout, shared.layout.lanes);
    let [tags, announced] = (arena
        .get_disjoint_mut([layout.range(announcement.tags), layout.fields[announcement.winner].room()]))
    .expect("fields do not overlap");
    for (at, word) in vector::words_mut(announced).iter_mut().enumerate() {
        let winner = winners.iter().find(|(_, spikes)| spikes[at % lanes] != 0);
        *word = winner.map_or(0, |(neuron, _)| vector::words(tags)[neuron * lanes]);
    }
}
