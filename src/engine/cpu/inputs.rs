//! What a slice's inputs send. Every slice of a pack works that out for itself, unless they have shared the draws.

use super::poisson::Draw;
use super::shared::Shared;
use super::slice::Slice;
use super::tapes::Program;
use super::vector::{self, Vector};
use crate::engine::Span;
use crate::ir::{Drive, Episode};

/// Writes words to one of `copies` equal parts of each row of `lanes` words.
fn spread(rows: &mut [Vector], lanes: usize, (copy, copies): (usize, usize), words: impl Iterator<Item = u32>) {
    let rows = vector::words_mut(rows);
    if copies == lanes {
        rows[copy..].iter_mut().step_by(lanes).zip(words).for_each(|(place, word)| *place = word);
    } else {
        rows.chunks_mut(lanes).zip(words).for_each(|(row, word)| row.fill(word));
    }
}

impl Slice {
    /// Runs before a span's first step in each episode, and before its reset.
    pub fn cue_inputs(&mut self, shared: &Shared, span: &Span, episode: &Episode) {
        let (plan, layout) = (&shared.plan, &shared.layout);
        for (input, (player, source)) in self.players.iter_mut().zip(&plan.sources).enumerate() {
            let (stimulus, lanes) = (&source.stimulus, layout.shapes[source.group].lanes);
            // Spare lanes copy the last trial.
            let trials = (self.first_trial..).map(|trial| trial.min(plan.trials - 1));
            player.samples.clear();
            let trials = trials.take(if stimulus.per_trial { lanes } else { 1 });
            player.samples.extend(trials.map(|trial| plan.sample(input, episode, trial)));
            player.shown = None;
            if let Some(table) = stimulus.spikes.get(span.phase) {
                player.unsent.clear();
                player.unsent.extend(player.samples.iter().map(|sample| table.seek(*sample, span.steps.start)));
            }
            if let Some(images) = stimulus.images.get(span.phase).filter(|_| span.begin) {
                for (lane, sample) in player.samples.iter().enumerate() {
                    let rows = &mut self.arena[layout.data[input].range()];
                    spread(rows, lanes, (lane, player.samples.len()), images.pixels(*sample));
                }
            }
        }
    }

    /// Lists in `chosen` what this slice's part of a Poisson input will send in a later step of the episode.
    pub fn draw_own_part(&mut self, shared: &Shared, (input, program): (usize, &Program), step: u32) {
        let (Drive::Poisson(poisson), player) = (&shared.plan.inputs[input], &mut self.players[input]) else {
            unreachable!("slices share the draws of Poisson inputs only")
        };
        shared.layout.step.fill(&mut self.arena, step);
        let draw = Draw { poisson, program, step, vectors: player.generator.part(self.number, shared.layout.slices) };
        self.chosen.lanes = 1;
        player.generator.list(shared, &draw, &mut self.arena, &mut player.dense, &mut self.chosen);
    }

    pub fn send_input(&mut self, shared: &Shared, input: usize, program: Option<&Program>, phase: usize, step: u32) {
        let (layout, drive) = (&shared.layout, &shared.plan.inputs[input]);
        let (source, sent, player) =
            (&shared.plan.sources[input], self.sent[input].at_mut(step), &mut self.players[input]);
        let (results, indices) = (layout.results[source.group][0].range(), layout.indices[source.group].range());
        let lanes = sent.lanes;
        match (drive, program) {
            (Drive::Spikes, _) if lanes == 1 => {
                let events = source.stimulus.spikes[phase].take(&mut player.unsent[0], step);
                sent.clear();
                sent.rows.extend(events.iter().map(|event| event.neuron));
                sent.values.extend(events.iter().map(|event| event.count.to_bits()));
            }
            (Drive::Spikes, _) => {
                let counts = vector::reals_mut(&mut self.arena[results.clone()]);
                for (lane, unsent) in player.unsent.iter_mut().enumerate() {
                    let events = source.stimulus.spikes[phase].take(unsent, step);
                    events.iter().for_each(|event| counts[event.neuron as usize * lanes + lane] = event.count);
                }
                sent.collect(shared.level, &self.arena[results.clone()], &self.arena[indices], u32::MAX);
                sent.erase(vector::words_mut(&mut self.arena[results]), lanes);
            }
            (Drive::Fed(field), _) => {
                sent.collect(shared.level, &self.arena[layout.range(*field)], &self.arena[indices], u32::MAX);
                if !source.analog {
                    self.arena[layout.range(*field)].fill(Vector::ZERO);
                }
            }
            (Drive::Poisson(_), _) if let Some(drawn) = player.ahead.take(step) => std::mem::swap(sent, drawn),
            (Drive::Poisson(poisson), Some(program)) => {
                let draw = Draw { poisson, program, step, vectors: player.generator.part(0, 1) };
                if layout.is_dense[input] {
                    player.generator.count(shared, &draw, &mut self.arena, &mut player.dense);
                } else {
                    player.generator.list(shared, &draw, &mut self.arena, &mut player.dense, sent);
                }
            }
            (Drive::Computed(_), Some(program)) => {
                if let Some(frames) = source.stimulus.frames.get(phase)
                    && player.shown.replace(frames.number(step)) != player.shown
                {
                    for (lane, sample) in player.samples.iter().enumerate() {
                        player.frame.clear();
                        frames.append(*sample, step, &mut player.frame);
                        let (rows, words) = (&mut self.arena[layout.data[input].room()], player.frame.iter().copied());
                        spread(rows, lanes, (lane, player.samples.len()), words.cycle());
                    }
                }
                program.run(&mut self.arena);
                if layout.is_dense[input] {
                    return self.arena[results].clone_into(&mut player.dense);
                }
                vector::words_mut(&mut self.arena[results.clone()])[source.size * lanes..].fill(0);
                sent.collect(shared.level, &self.arena[results], &self.arena[indices], u32::MAX);
            }
            (_, None) => unreachable!("an input with a tape has a program"),
        }
    }
}
