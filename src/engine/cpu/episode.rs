//! Takes a span, and does the operations of its episodes and steps to one slice.

use super::operations::{Operation, Run};
use super::roster::Roster;
use super::shared::Shared;
use super::slice::{Inbox, Slice};
use super::stopwatch::Stopwatch;
use super::store::Weights;
use super::vector;
use crate::engine::Span;
use crate::ir::{DelayLine, Drive};

/// Where a slice stands in a span.
#[derive(Clone, Copy)]
struct Moment {
    phase: usize,
    /// Its place in the observations.
    episode: usize,
    step: u32,
}

impl Slice {
    pub fn run(&mut self, shared: &Shared, span: &Span, weights: &mut Weights) {
        let operations = &shared.operations[shared.plan.passes.mode_of_phase[span.phase]];
        let watch = &mut Stopwatch::start(shared.profile.as_ref());
        for (number, episode) in (span.first..).zip(span.episodes) {
            let now = Moment { phase: span.phase, episode: number, step: span.steps.start };
            for (buffer, word) in shared.layout.timed.iter().zip(&episode.timed) {
                buffer.fill(&mut self.arena, *word);
            }
            self.cue_inputs(shared, span, episode);
            if span.begin {
                self.inboxes.iter_mut().for_each(Inbox::forget_sum);
                self.perform(shared, &operations.begin, now, weights, watch);
                self.rosters.iter_mut().for_each(Roster::wake_all);
                self.find_live_channels(shared);
                self.begin_delays(shared, &operations.step);
            }
            for step in span.steps.clone() {
                shared.layout.step.fill(&mut self.arena, step);
                self.perform(shared, &operations.step, Moment { step, ..now }, weights, watch);
            }
            if span.end {
                self.perform(shared, &operations.end, now, weights, watch);
            }
            if span.close {
                self.perform(shared, &operations.close, now, weights, watch);
            }
        }
    }

    fn perform(&mut self, shared: &Shared, runs: &[Run], now: Moment, weights: &mut Weights, watch: &mut Stopwatch) {
        let step = now.step;
        for (purpose, operations) in runs {
            for operation in operations {
                match *operation {
                    Operation::Input(input, ref tape) => self.send_input(shared, input, tape.as_ref(), now.phase, step),
                    Operation::Broadcast(source) => self.broadcast(shared, source, step),
                    Operation::Tape(ref tape) => tape.run(&mut self.arena),
                    Operation::IntegrateAwake(ref tape) => self.integrate_awake(shared, tape),
                    Operation::ListBranches(projection) => self.list_branches(shared, projection, step),
                    Operation::AdvanceHistory(ref tape) => self.advance_history(shared, tape, step),
                    Operation::CountArrivals { projection, counts } => {
                        let (arrived, words, lanes) = self.arrival_counts(shared, projection, counts, step);
                        arrived.scatter(words, lanes);
                    }
                    Operation::EraseArrivals { projection, counts } => {
                        let (arrived, words, lanes) = self.arrival_counts(shared, projection, counts, step);
                        arrived.erase(words, lanes);
                    }
                    Operation::Deliver(projection) => self.deliver(shared, projection, step, weights),
                    Operation::DelayLine(ref line) => self.delay(shared, line, step),
                    Operation::Fire(ref firing, ref reset) => self.fire(shared, firing, reset, step),
                    Operation::OuterProduct { projection, ref spikes, ref product } => {
                        self.add_outer_products(shared, projection, (spikes, product), step, weights);
                    }
                    Operation::Walk(ref walk) => self.walk(shared, walk, step, weights),
                    Operation::Normalise(ref scaling, ref factor) => self.normalise(shared, scaling, factor, weights),
                    Operation::Record(probe) if shared.plan.phases[now.phase].reads(probe) => {
                        self.observe(shared, probe, now.episode, step);
                    }
                    Operation::Record(_) => {}
                }
            }
            watch.lap(purpose.name());
        }
    }

    /// No spike is in flight when an episode begins.
    fn begin_delays(&mut self, shared: &Shared, step: &[Run]) {
        self.inboxes.iter_mut().for_each(|inbox| inbox.calendar.forget());
        for operation in step.iter().flat_map(|(_, operations)| operations) {
            if let Operation::AdvanceHistory(tape) = operation {
                self.begin_history(shared, tape);
            }
        }
    }

    /// A Poisson input draws only for the channels whose rate is above zero in this episode.
    fn find_live_channels(&mut self, shared: &Shared) {
        for (input, (drive, player)) in shared.plan.inputs.iter().zip(&mut self.players).enumerate() {
            if let Drive::Poisson(poisson) = drive {
                player.generator.gather(shared, poisson, shared.layout.is_dense[input], &mut self.arena);
            }
        }
    }

    fn broadcast(&mut self, shared: &Shared, source: usize, step: u32) {
        let sent = self.sent[source].at(step, 0);
        let words = vector::words_mut(&mut self.arena[shared.layout.sent[source].room()]);
        for (at, word) in words.iter_mut().enumerate() {
            *word = sent.values.get(at & (sent.lanes - 1)).copied().unwrap_or(0);
        }
    }

    fn delay(&mut self, shared: &Shared, line: &DelayLine, step: u32) {
        let [input, slot, output] =
            [line.input, line.ring[step as usize % line.ring.len()], line.output].map(|id| shared.layout.range(id));
        self.arena.copy_within(slot.clone(), output.start);
        self.arena.copy_within(input, slot.start);
    }
}
