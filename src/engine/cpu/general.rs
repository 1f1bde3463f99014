//! Learning synapse by synapse, over any wiring: crossed rules, sums of changes, and eligibility.
//! A pack with such a rule on a matrix has one slice.

use std::convert::identity;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fearless_simd::dispatch;
use prefetch_index::prefetch_index;

use super::Shared;
use super::learning::{Factors, clamp};
use super::sparse::Part;
use super::spikes::Spikes;
use super::store::{Held, Weights};
use super::vector::{self, Vector};
use crate::equations::mul;
use crate::ir::{Eligibility, FieldId, Projection, Rule, Update, Wiring, sum_to_f32};

/// For each synapse and lane, a sum of changes, or an eligibility in the low word.
/// Episodes that run side by side add to the same sums.
pub type Changes = Vec<AtomicI64>;

/// A slice's part of a projection at one moment.
pub struct Learner<'a> {
    shared: &'a Shared,
    projection: &'a Projection,
    part: Option<Part<'a>>,
    columns: Range<usize>,
    rule: &'a Rule,
    arena: &'a [Vector],
    weights: Held<'a>,
    changes: &'a [AtomicI64],
    /// Of the branches' fields, and of the rest.
    lanes: [usize; 2],
}

/// The synapses of one lane. Where the compiler knows its fields, it drops the arithmetic of lanes.
struct Lane<'a, 'w> {
    weights: &'a mut Held<'w>,
    changes: &'a [AtomicI64],
    number: usize,
    lanes: [usize; 2],
    bounds: [u32; 2],
}

impl Lane<'_, '_> {
    /// The word of a branch's fields.
    #[inline(always)]
    fn of_branch(&self, branch: usize) -> usize {
        branch * self.lanes[0] + (self.number & (self.lanes[0] - 1))
    }

    /// The word of a synapse, or of a target.
    #[inline(always)]
    fn word(&self, element: usize) -> usize {
        element * self.lanes[1] + self.number
    }

    #[inline(always)]
    fn weight(&self, place: usize) -> f32 {
        self.weights.get(place, self.number, self.lanes[1])
    }

    #[inline(always)]
    fn set_weight(&mut self, place: usize, weight: u32) {
        self.weights.set(place, self.number, self.lanes[1], weight);
    }

    #[inline(always)]
    fn add_bounded(&mut self, place: usize, change: f32) {
        self.set_weight(place, clamp(self.weight(place) + change, self.bounds[0], self.bounds[1]));
    }

    #[inline(always)]
    fn eligibility(&self, place: usize) -> f32 {
        f32::from_bits(self.changes[self.word(place)].load(Relaxed) as u32)
    }

    #[inline(always)]
    fn set_eligibility(&self, place: usize, eligibility: f32) {
        self.changes[self.word(place)].store(eligibility.to_bits().into(), Relaxed);
    }
}

/// Runs `$body` for each lane. A single lane of sparse weights gets a copy of its own, which is far faster.
macro_rules! each_lane {
    ($self:ident, $lane:ident => $body:expr) => {{
        let (changes, [low, high]) = ($self.changes, [$self.rule.low, $self.rule.high].map(|field| $self.words(field)));
        dispatch!($self.shared.level, _simd => if let (Held::Sparse(cells), 1) = (&$self.weights, $self.lanes[1]) {
            let weights = &mut Held::Sparse(cells);
            let mut $lane = Lane { weights, changes, number: 0, lanes: [1, 1], bounds: [low[0], high[0]] };
            $body
        } else {
            for number in 0..$self.lanes[1] {
                let (weights, bounds) = (&mut $self.weights, [low[number], high[number]]);
                let mut $lane = Lane { weights, changes, number, lanes: $self.lanes, bounds };
                $body
            }
        })
    }};
}

impl<'a> Learner<'a> {
    pub fn new(
        shared: &'a Shared,
        index: usize,
        rule: &'a Rule,
        (slice, arena): (usize, &'a [Vector]),
        weights: &'a mut Weights,
    ) -> Self {
        let (layout, projection) = (&shared.layout, &shared.plan.projections[index]);
        Self {
            part: weights.sparse(index).map(|strengths| Part::new(shared, index, strengths, slice)),
            columns: layout.shapes[projection.column_group].elements(slice),
            changes: weights.changes(index),
            weights: weights.held(index),
            lanes: [layout.shapes[rule.source.kernel.group].lanes, layout.lanes],
            shared,
            projection,
            rule,
            arena,
        }
    }

    fn words(&self, field: FieldId) -> &'a [u32] {
        vector::words(&self.arena[self.shared.layout.range(field)])
    }

    fn reals(&self, field: FieldId) -> &'a [f32] {
        bytemuck::cast_slice(self.words(field))
    }

    /// The arena still holds the counts of `arrived`.
    pub fn learn(&mut self, update: Update, arrived: &Spikes, fired: &Spikes) {
        let (rule, projection, first, part) = (self.rule, self.projection, self.columns.start, self.part.take());
        let (source, target, _) = Factors::new(self.shared, rule, self.arena).words();
        let (counts, scales) = (self.reals(rule.arrived), self.reals(rule.change_scale.unwrap_or(rule.low)));
        let owed = self.reals(rule.eligibility.as_ref().map_or(rule.arrived, |eligibility| eligibility.old_owed));
        let (is_soft, acts_on_arrival) = (rule.is_soft, rule.acts_on_arrival);
        let is_whole = matches!(projection.wiring, Wiring::All);
        let visit = identity(
            #[inline(always)]
            |lane: &mut Lane, from: usize, place: usize, to: usize| {
                let weight = if is_soft { lane.weight(place) } else { 0.0 };
                let (source, target) = ([source[0][from], source[1][from]], [target[0][to], target[1][to]]);
                let change = Factors::change::<true>(is_soft, weight, source, target, lane.bounds);
                match update {
                    _ if change == 0.0 => {}
                    Update::Direct => lane.add_bounded(place, change),
                    Update::Summed => {
                        lane.changes[lane.word(place)].fetch_add(Rule::summand(change, scales[lane.number]), Relaxed);
                    }
                    Update::Eligible => {
                        lane.set_eligibility(place, lane.eligibility(place) + change);
                        lane.set_weight(place, (lane.weight(place) - mul(change, owed[from])).to_bits());
                    }
                }
            },
        );
        let cells = if let Held::Sparse(cells) = self.weights { cells } else { &[] };
        each_lane!(self, lane => {
            let (number, lanes, changes) = (lane.number, lane.lanes[1], lane.changes);
            // Where neurons compete, few columns of a matrix have a factor.
            let has_factor = |neuron: &usize| target.iter().any(|factors| factors[neuron * lanes + number] != 0.0);
            let columns = if is_whole && acts_on_arrival && !arrived.is_empty() { projection.targets } else { 0 };
            let active: Vec<usize> = (0..columns).filter(has_factor).collect();
            for (branch, _) in arrived.iter().filter(|(_, x)| acts_on_arrival && x[number & (arrived.lanes - 1)] != 0) {
                let from = lane.of_branch(branch);
                let mut visit = identity(#[inline(always)] |place, neuron: usize| {
                    visit(&mut lane, from, place, (neuron - first) * lanes + number);
                });
                if is_whole {
                    active.iter().for_each(|&neuron| visit(branch * columns + neuron, neuron));
                } else {
                    each_from(projection, part.as_ref(), branch, visit);
                }
            }
            for (neuron, _) in fired.iter().filter(|(_, spikes)| spikes[number] != 0) {
                let to = lane.word(neuron - first);
                let visit = identity(#[inline(always)] |branch, place| {
                    let from = lane.of_branch(branch);
                    if !acts_on_arrival || counts[from] == 0.0 {
                        visit(&mut lane, from, place, to);
                    }
                });
                let prefetch = |place| {
                    prefetch_index(cells, place * lanes + number);
                    prefetch_index(changes, place * lanes + number);
                };
                match &part {
                    Some(part) => part.each_onto(neuron, prefetch, visit),
                    None => projection.each_onto(neuron, visit),
                }
            }
        });
    }

    /// Brings the branches that are `due` up to date.
    pub fn refresh(&mut self, eligibility: &Eligibility, due: &Spikes) {
        let [owed, decay] = [eligibility.old_owed, eligibility.old_decay].map(|field| self.reals(field));
        let (projection, part) = (self.projection, self.part.take());
        each_lane!(self, lane => for (branch, masks) in due.iter() {
            let [owed, decay] = [owed, decay].map(|field| field[lane.of_branch(branch)]);
            if masks[lane.number & (due.lanes - 1)] != 0 {
                each_from(projection, part.as_ref(), branch, #[inline(always)] |place, _| {
                    let eligibility = lane.eligibility(place);
                    lane.add_bounded(place, mul(eligibility, owed));
                    lane.set_eligibility(place, mul(eligibility, decay));
                });
            }
        });
    }

    /// Applies the sums, or what is still owed. `share` is the batch's.
    pub fn close(&mut self, share: f32) {
        let (rule, projection, columns, part) = (self.rule, self.projection, self.columns.clone(), self.part.take());
        let (changed, verdicts) = (rule.changed_where.map(|field| self.words(field)), self.reals(rule.verdict));
        let scales = self.reals(rule.change_scale.unwrap_or(rule.low));
        let pending = (rule.eligibility.as_ref())
            .map(|eligibility| [eligibility.owed, eligibility.decay].map(|field| self.reals(field)));
        each_lane!(self, lane => {
            let (scale, verdict) = (scales[lane.number], verdicts[lane.number]);
            let has_changed = |column: &usize| changed.is_none_or(|spikes| spikes[lane.word(column - columns.start)] != 0);
            let chosen: Vec<usize> = columns.clone().filter(has_changed).collect();
            let mut close = |branch, place| {
                let cell = &lane.changes[lane.word(place)];
                let change = match (cell.load(Relaxed), pending) {
                    (0, None) => return,
                    (sum, None) => mul(mul(sum_to_f32(sum), 1.0 / scale), mul(share, verdict)),
                    (_, Some([owed, decay])) => {
                        let from = lane.of_branch(branch);
                        mul(lane.eligibility(place), owed[from] + mul(verdict, decay[from]))
                    }
                };
                cell.store(0, Relaxed);
                lane.add_bounded(place, change);
            };
            if chosen.len() == columns.len() && projection.convolution().is_none() {
                // Rows lie together in memory.
                for branch in 0..projection.branches() {
                    each_from(projection, part.as_ref(), branch, |place, _| close(branch, place));
                }
            } else {
                chosen.into_iter().for_each(|column| projection.each_in_column(column, &mut close));
            }
        });
    }
}

#[inline(always)]
fn each_from(projection: &Projection, part: Option<&Part>, branch: usize, visit: impl FnMut(usize, usize)) {
    match part {
        Some(part) => part.each_from(branch, visit),
        None => projection.each_from(branch, visit),
    }
}
