//! Learning synapse by synapse, over any wiring: crossed rules, sums of changes, and eligibility.
//! A pack with such a rule has one slice.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::Shared;
use super::learning::{Factors, clamp};
use super::spikes::Spikes;
use super::store::Weights;
use super::vector::{self, Vector};
use crate::equations::mul;
use crate::plan::{Eligibility, FieldId, Projection, Rule, Update, sum_to_f32};

/// For each synapse and lane, a sum of changes, or an eligibility in the low word.
/// Episodes that run side by side add to the same sums.
pub type Changes = Vec<AtomicI64>;

/// A projection at one moment.
pub struct Learner<'a, 'w> {
    shared: &'a Shared,
    index: usize,
    projection: &'a Projection,
    rule: &'a Rule,
    arena: &'a [Vector],
    weights: &'a mut Weights<'w>,
    changes: &'w [AtomicI64],
    lanes: usize,
    /// Of the branches' fields.
    source_lanes: usize,
    bounds: [&'a [u32]; 2],
}

impl<'a, 'w> Learner<'a, 'w> {
    pub fn new(
        shared: &'a Shared,
        index: usize,
        rule: &'a Rule,
        arena: &'a [Vector],
        weights: &'a mut Weights<'w>,
    ) -> Self {
        let layout = &shared.layout;
        let (lanes, source_lanes) = (layout.lanes, layout.shapes[rule.source.kernel.group].lanes);
        let (changes, bounds) =
            (weights.changes(index), [rule.low, rule.high].map(|field| vector::words(&arena[layout.range(field)])));
        Self {
            shared,
            index,
            projection: &shared.plan.projections[index],
            rule,
            arena,
            weights,
            changes,
            lanes,
            source_lanes,
            bounds,
        }
    }

    fn reals(&self, field: FieldId) -> &'a [f32] {
        vector::reals(&self.arena[self.shared.layout.range(field)])
    }

    /// The word of a branch's fields.
    #[inline(always)]
    fn at(&self, branch: usize, lane: usize) -> usize {
        branch * self.source_lanes + (lane & (self.source_lanes - 1))
    }

    #[inline(always)]
    fn add_bounded(&mut self, place: usize, lane: usize, change: f32) {
        let weight = self.weights.get(self.index, place, lane) + change;
        self.weights.set(self.index, place, lane, clamp(weight, self.bounds[0][lane], self.bounds[1][lane]));
    }

    #[inline(always)]
    fn eligibility(&self, place: usize, lane: usize) -> f32 {
        f32::from_bits(self.changes[place * self.lanes + lane].load(Relaxed) as u32)
    }

    #[inline(always)]
    fn set_eligibility(&self, place: usize, lane: usize, eligibility: f32) {
        self.changes[place * self.lanes + lane].store(eligibility.to_bits().into(), Relaxed);
    }

    /// The arena still holds the counts of `arrived`.
    pub fn learn(&mut self, update: Update, arrived: &Spikes, fired: &Spikes) {
        let (rule, projection, lanes) = (self.rule, self.projection, self.lanes);
        let (source, target, bounds) = Factors::new(self.shared, rule, self.arena).words();
        let (counts, scales) = (self.reals(rule.arrived), self.reals(rule.change_scale.unwrap_or(rule.low)));
        let owed = self.reals(rule.eligibility.as_ref().map_or(rule.arrived, |eligibility| eligibility.old_owed));
        let (changes, scattered) = (self.changes, projection.sparse().zip(self.weights.sparse(self.index)));
        let mut visit = |branch: usize, place: usize, neuron: usize, lane: usize, by_arrival: bool| {
            let (from, to) = (self.at(branch, lane), neuron * lanes + lane);
            let source = [source[0][from], source[1][from]];
            if source == [0.0; 2] || by_arrival != (rule.acts_on_arrival && counts[from] != 0.0) {
                return;
            }
            let weight = if rule.is_soft { self.weights.get(self.index, place, lane) } else { 0.0 };
            let bounds = [bounds[0][lane], bounds[1][lane]];
            let change = Factors::change::<true>(rule.is_soft, weight, source, [target[0][to], target[1][to]], bounds);
            match update {
                _ if change == 0.0 => {}
                Update::Direct => self.add_bounded(place, lane, change),
                Update::Summed => {
                    _ = self.changes[place * lanes + lane].fetch_add(Rule::summand(change, scales[lane]), Relaxed)
                }
                Update::Eligible => {
                    self.set_eligibility(place, lane, self.eligibility(place, lane) + change);
                    let weight = self.weights.get(self.index, place, lane) - mul(change, owed[from]);
                    self.weights.set(self.index, place, lane, weight.to_bits());
                }
            }
        };
        for (branch, counts) in arrived.iter().filter(|_| rule.acts_on_arrival) {
            for lane in (0..lanes).filter(|lane| counts[lane & (arrived.lanes - 1)] != 0) {
                projection.each_from(branch, |place, neuron| visit(branch, place, neuron, lane, true));
            }
        }
        for (neuron, spikes) in fired.iter() {
            for lane in (0..lanes).filter(|lane| spikes[*lane] != 0) {
                if let Some((sparse, strengths)) = scattered.filter(|_| update == Update::Eligible) {
                    // A column has two cache misses for each synapse, and only a loop this short overlaps many of them.
                    let places = sparse.columns().of(neuron).iter().map(|[_, place]| *place as usize);
                    let touch = |place| strengths.get(place, lane) ^ changes[place * lanes + lane].load(Relaxed) as u32;
                    std::hint::black_box(places.map(touch).fold(0, |all, word| all ^ word));
                }
                projection.each_onto(neuron, |branch, place| visit(branch, place, neuron, lane, false));
            }
        }
    }

    /// Brings the branches that are `due` up to date.
    pub fn refresh(&mut self, eligibility: &Eligibility, due: &Spikes) {
        let [owed, decay] = [eligibility.old_owed, eligibility.old_decay].map(|field| self.reals(field));
        for (branch, masks) in due.iter() {
            for lane in (0..self.lanes).filter(|lane| masks[lane & (due.lanes - 1)] != 0) {
                let from = self.at(branch, lane);
                self.projection.each_from(branch, |place, _| {
                    let eligibility = self.eligibility(place, lane);
                    self.add_bounded(place, lane, mul(eligibility, owed[from]));
                    self.set_eligibility(place, lane, mul(eligibility, decay[from]));
                });
            }
        }
    }

    /// Applies the sums, or what is still owed. `share` is the batch's.
    pub fn close(&mut self, share: f32) {
        let (rule, lanes, verdicts) = (self.rule, self.lanes, self.reals(self.rule.verdict));
        let changed = rule.changed_where.map(|field| vector::words(&self.arena[self.shared.layout.range(field)]));
        let scales = self.reals(rule.change_scale.unwrap_or(rule.low));
        let pending = rule
            .eligibility
            .as_ref()
            .map(|eligibility| [eligibility.owed, eligibility.decay].map(|field| self.reals(field)));
        for at in (0..self.projection.columns() * lanes).filter(|at| changed.is_none_or(|spikes| spikes[*at] != 0)) {
            let lane = at % lanes;
            self.projection.each_in_column(at / lanes, |branch, place| {
                let cell = &self.changes[place * lanes + lane];
                let change = match (cell.load(Relaxed), pending) {
                    (0, None) => return,
                    (sum, None) => mul(mul(sum_to_f32(sum), 1.0 / scales[lane]), mul(share, verdicts[lane])),
                    (_, Some([owed, decay])) => {
                        let from = self.at(branch, lane);
                        mul(self.eligibility(place, lane), owed[from] + mul(verdicts[lane], decay[from]))
                    }
                };
                cell.store(0, Relaxed);
                self.add_bounded(place, lane, change);
            });
        }
    }
}
