//! What a slice does for its projections in a step: gathers their arrivals, delivers them, and learns from them.

use super::Shared;
use super::convolution::Kernel;
use super::delivery::{deliver, deliver_dense};
use super::general::Learner;
use super::learning::Factors;
use super::slice::Slice;
use super::sparse::Part;
use super::spikes::{Ring, Spikes};
use super::store::Weights;
use super::vector::{self, Vector, WIDTH};
use crate::ir::{BATCH_SHARE, Convolution, Episode, GroupId, Phase, Projection, Rule, Update};

/// What a slice keeps for a projection.
#[derive(Clone)]
pub struct Inbox {
    /// The branches at which something arrives in this step, where a source has several.
    branches: Spikes,
    /// What those release.
    released: Spikes,
    /// The branches whose eligibility is brought up to date.
    due: Spikes,
    /// Whether `received` is known to be all zero.
    silent: bool,
    /// The analog values whose sum `received` holds. They often stay for many steps.
    summed: Spikes,
}

impl Inbox {
    pub fn new(shared: &Shared, projection: &Projection) -> Self {
        let lanes = |group: GroupId| shared.layout.shapes[group].lanes;
        Self {
            branches: Spikes::new(lanes(shared.plan.sources[projection.source].group)),
            released: Spikes::new(projection.release.as_ref().map_or(1, |release| lanes(release.kernel.group))),
            due: Spikes::new(projection.rule.as_ref().map_or(1, |rule| lanes(rule.source.kernel.group))),
            silent: true,
            summed: Spikes::new(1),
        }
    }

    /// For when the weights may have changed.
    pub fn forget_sum(&mut self) {
        self.summed.clear();
    }

    fn gather(&mut self, projection: &Projection, sent: &Ring, step: u32) {
        self.branches.clear();
        for (rank, &delay) in (0..).zip(&projection.delays) {
            let spikes = sent.at(step, delay);
            self.branches.rows.extend(spikes.rows.iter().map(|row| row * projection.delays.len() as u32 + rank));
            self.branches.values.extend(&spikes.values);
        }
    }
}

fn arrivals<'a>(projection: &Projection, sent: &'a [Ring], branches: &'a Spikes, step: u32) -> &'a Spikes {
    if let [delay] = projection.delays[..] { sent[projection.source].at(step, delay) } else { branches }
}

impl Slice {
    pub fn receive(&mut self, shared: &Shared, index: usize, step: u32, learns: bool, weights: &mut Weights) {
        let (layout, projection, inbox) = (&shared.layout, &shared.plan.projections[index], &mut self.inboxes[index]);
        if projection.delays.len() > 1 {
            inbox.gather(projection, &self.sent[projection.source], step);
        }
        let mut arrived = arrivals(projection, &self.sent, &inbox.branches, step);
        if let (Some(rule @ Rule { eligibility: Some(eligibility), .. }), Some(program), true) =
            (&projection.rule, &shared.programs.projections[index].refresh, learns)
        {
            arrived.scatter(vector::words_mut(&mut self.arena[layout.range(rule.arrived)]), inbox.due.lanes);
            program.run(shared.level, &mut self.arena);
            let (due, indices) = (layout.range(eligibility.due), layout.indices[eligibility.kernel.group].range());
            vector::words_mut(&mut self.arena[due.clone()])[projection.branches() * inbox.due.lanes..].fill(0);
            inbox.due.collect(shared.level, &self.arena[due], &self.arena[indices], u32::MAX);
            Learner::new(shared, index, rule, (self.number, &self.arena), weights).refresh(eligibility, &inbox.due);
        }
        if let Some((release, program)) =
            projection.release.as_ref().zip(shared.programs.projections[index].release.as_ref())
        {
            let lanes = inbox.released.lanes;
            arrived.scatter(vector::words_mut(&mut self.arena[layout.range(release.arrived)]), lanes);
            program.run(shared.level, &mut self.arena);
            arrived.erase(vector::words_mut(&mut self.arena[layout.range(release.arrived)]), lanes);
            inbox.released.pick(&arrived.rows, vector::words(&self.arena[layout.range(release.amount)]));
            arrived = &inbox.released;
        }
        let received = layout.range(projection.received);
        let is_steady = shared.plan.sources[projection.source].analog && !learns;
        let is_summed = is_steady && *arrived == inbox.summed;
        if layout.is_dense[projection.source] {
            let [received, scales] = self
                .arena
                .get_disjoint_mut([received.clone(), layout.range(projection.quantum.scale)])
                .expect("fields do not overlap");
            // An input with data for each channel is whole in every slice, and the slice takes its own part.
            let source = &shared.plan.sources[projection.source];
            let [held, own] =
                [source.group, projection.column_group].map(|group| layout.shapes[group].elements(self.number));
            let sent = &self.players[projection.source].dense[(own.start - held.start) / WIDTH..];
            deliver_dense(shared, source.analog, sent, weights.matrix(index), scales, received);
        } else if arrived.is_empty() {
            if !inbox.silent {
                self.arena[received.clone()].fill(Vector::ZERO);
            }
        } else if !is_summed {
            let largest =
                vector::words(&self.arena[layout.range(projection.quantum.largest)]).iter().fold(0, |a, b| a.max(*b));
            let per_pair = projection.sparse().map_or(1, |sparse| sparse.most_duplicates);
            let fits_one_word = arrived
                .most_spikes(projection.convolution().map_or(usize::MAX, Convolution::rows))
                .saturating_mul(u64::from(largest) * u64::from(per_pair))
                <= i32::MAX as u64;
            let [received, scales] =
                (self.arena.get_disjoint_mut([received.clone(), layout.range(projection.quantum.scale)]))
                    .expect("fields do not overlap");
            if let Some(strengths) = weights.sparse(index) {
                let part = Part::new(shared, index, strengths, self.number);
                // SAFETY: a slice writes only the weights onto its own targets. Weights that all trials share never
                // learn, and those that episodes share wait for their batch, as `run_side_by_side` checks.
                unsafe { part.deliver(arrived, fits_one_word, scales, received) };
            } else if let Some(convolution) = projection.convolution() {
                let (kernel, source) = (
                    Kernel { convolution, weights: weights.matrix(index), spikes: arrived },
                    &shared.plan.sources[projection.source],
                );
                kernel.deliver(shared, source.analog, fits_one_word, scales, received);
            } else {
                weights.changing(index).into_iter().for_each(|synapses| synapses.replay(shared, &arrived.rows));
                deliver(shared, projection, (arrived, fits_one_word), weights.matrix(index), scales, received);
            }
        }
        if is_steady && !is_summed {
            inbox.summed.copy_from(arrived);
        }
        inbox.silent = arrived.is_empty();
        if let Some(echo) = &projection.echo {
            let slot = layout.range(echo.ring[step as usize % echo.ring.len()]);
            self.arena.copy_within(slot.clone(), layout.range(echo.heard).start);
            self.arena.copy_within(received, slot.start);
        }
    }

    pub fn learn(&mut self, shared: &Shared, phase: &Phase, step: u32, weights: &mut Weights) {
        let (plan, layout) = (&shared.plan, &shared.layout);
        for (index, projection, rule) in plan.learning(&phase.mode) {
            let branches = &self.inboxes[index].branches;
            let arrived = arrivals(projection, &self.sent, branches, step);
            let fired = self.sent[plan.populations[projection.target].source].at(step, 0);
            let (lanes, update) = (layout.shapes[rule.source.kernel.group].lanes, rule.update(&phase.mode));
            if let Some(signal) = rule.signal {
                let sent = self.sent[signal].at(step, 0);
                for (at, word) in vector::words_mut(&mut self.arena[layout.sent[signal].room()]).iter_mut().enumerate()
                {
                    *word = sent.values.get(at & (sent.lanes - 1)).copied().unwrap_or(0);
                }
            }
            arrived.scatter(vector::words_mut(&mut self.arena[layout.range(rule.arrived)]), lanes);
            shared.programs.projections[index]
                .factors
                .iter()
                .for_each(|program| program.run(shared.level, &mut self.arena));
            if arrived.is_empty() && fired.is_empty() {
                continue;
            }
            if update != Update::Direct || rule.is_crossed {
                Learner::new(shared, index, rule, (self.number, &self.arena), weights).learn(update, arrived, fired);
            } else if let Some(strengths) = weights.sparse(index) {
                let part = Part::new(shared, index, strengths, self.number);
                if rule.acts_on_arrival {
                    debug_assert!(weights.is_exclusive() && !projection.shared);
                    // SAFETY: weights that learn at once are one pack's, where each slice has those onto its targets.
                    unsafe { part.learn_branches(&Factors::new(shared, rule, &self.arena), &arrived.rows) };
                    // Those branches have had this step's potentiation.
                    arrived.erase(vector::words_mut(&mut self.arena[layout.range(rule.source.up)]), lanes);
                }
                part.potentiate(&Factors::new(shared, rule, &self.arena), &fired.rows);
            } else if let Some(synapses) = weights.changing(index) {
                synapses.learn(shared, (projection, rule), &self.arena, arrived, fired);
            }
            arrived.erase(vector::words_mut(&mut self.arena[layout.range(rule.arrived)]), lanes);
        }
    }

    pub fn close(&mut self, shared: &Shared, phase: &Phase, episode: &Episode, weights: &mut Weights) {
        let layout = &shared.layout;
        for (index, _, rule) in shared.plan.learning(&phase.mode) {
            if rule.update(&phase.mode) != Update::Direct {
                Learner::new(shared, index, rule, (self.number, &self.arena), weights)
                    .close(f32::from_bits(episode.timed[BATCH_SHARE]));
            }
            let Some(how @ (normalization, program)) =
                rule.normalization.as_ref().zip(shared.programs.projections[index].normalise.as_ref())
            else {
                continue;
            };
            if let Some(strengths) = weights.sparse(index) {
                let part = Part::new(shared, index, strengths, self.number);
                part.measure(normalization.norm, &mut self.arena[layout.range(normalization.sum)]);
                program.run(shared.level, &mut self.arena);
                let field = |field| &self.arena[layout.range(field)];
                part.rescale(field(normalization.factor), [rule.low, rule.high].map(field));
            } else if let Some(synapses) = weights.changing(index) {
                synapses.normalise(shared, rule, how, &mut self.arena);
            }
        }
    }
}
