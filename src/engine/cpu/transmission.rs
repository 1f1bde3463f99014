//! Takes what arrives at a projection in a step, and gives each of a slice's targets its sum.

use super::convolution::Kernel;
use super::delivery::{deliver, deliver_dense};
use super::shared::Shared;
use super::slice::{Inbox, Slice, arrivals};
use super::sparse::SparseView;
use super::spikes::Spikes;
use super::store::Weights;
use super::touched::Touched;
use super::vector::{self, Vector, WIDTH};
use crate::ir::{Convolution, FieldId, Projection};

impl Slice {
    pub fn list_branches(&mut self, shared: &Shared, index: usize, step: u32) {
        let (projection, Inbox { branches, calendar, .. }) =
            (&shared.plan.projections[index], &mut self.inboxes[index]);
        if let Some(itinerary) = shared.itineraries[index].get(self.number) {
            return calendar.list(itinerary, &self.sent[projection.source], step, branches);
        }
        branches.clear();
        for (rank, &delay) in (0..).zip(&projection.delays) {
            let spikes = self.sent[projection.source].at(step, delay);
            branches.rows.extend(spikes.rows.iter().map(|row| row * projection.delays.len() as u32 + rank));
            branches.values.extend(&spikes.values);
        }
    }

    /// What arrives, and the words and lanes of the field that counts it.
    #[inline(always)]
    pub fn arrival_counts(
        &mut self,
        shared: &Shared,
        index: usize,
        counts: FieldId,
        step: u32,
    ) -> (&Spikes, &mut [u32], usize) {
        let arrived = arrivals(&shared.plan.projections[index], &self.sent, &self.inboxes[index].branches, step);
        (arrived, vector::words_mut(&mut self.arena[shared.layout.range(counts)]), shared.lanes_of(counts))
    }

    pub fn deliver(&mut self, shared: &Shared, index: usize, step: u32, weights: &mut Weights) {
        let (layout, projection) = (&shared.layout, &shared.plan.projections[index]);
        if layout.is_dense[projection.source] {
            return self.deliver_whole_input(shared, index, weights);
        }
        self.wake_targets(shared, index, step, weights);
        let amounts = projection.amounts.map(|field| (field, self.branch_rows(shared, field)));
        let inbox = &mut self.inboxes[index];
        let mut arrived = arrivals(projection, &self.sent, &inbox.branches, step);
        if let Some((field, rows)) = amounts {
            let rows = arrived.rows.iter().map(|branch| rows.of(*branch as usize));
            self.chosen.pick(rows, vector::words(&self.arena[layout.range(field)]), shared.lanes_of(field));
            self.chosen.rows.clone_from(&arrived.rows);
            arrived = &self.chosen;
        }
        if shared.plan.sources[projection.source].analog {
            if *arrived == inbox.summed && !arrived.is_empty() {
                return;
            }
            inbox.summed.copy_from(arrived);
        }
        if arrived.is_empty() {
            inbox.touched.erase(&mut self.arena[layout.range(projection.received)]);
        } else {
            let targets = Targets {
                slice: self.number,
                rows: self.rosters[projection.column_group].rows(),
                touched: &mut inbox.touched,
            };
            sum_arrivals(shared, index, targets, arrived, &mut self.arena, weights);
        }
    }

    /// From an input that keeps a word for each channel, one to one.
    fn deliver_whole_input(&mut self, shared: &Shared, index: usize, weights: &Weights) {
        let projection = &shared.plan.projections[index];
        let source = &shared.plan.sources[projection.source];
        let [received, scales] = received_and_scales(shared, projection, &mut self.arena);
        // An input with data for each channel is whole in every slice, and the slice takes its own part.
        let [held, own] =
            [source.group, projection.column_group].map(|group| shared.layout.shapes[group].elements(self.number));
        let sent = &self.players[projection.source].dense[(own.start - held.start) / WIDTH..];
        deliver_dense(shared, source.analog, sent, weights.matrix(index), scales, received);
    }
}

#[inline(always)]
fn received_and_scales<'a>(shared: &Shared, projection: &Projection, arena: &'a mut [Vector]) -> [&'a mut [Vector]; 2] {
    let ranges = [projection.received, projection.quantum.scale].map(|field| shared.layout.range(field));
    arena.get_disjoint_mut(ranges).expect("fields do not overlap")
}

/// Whether no target's sum can pass 32 bits.
fn fits_one_word(shared: &Shared, projection: &Projection, arrived: &Spikes, arena: &[Vector]) -> bool {
    let largest =
        vector::words(&arena[shared.layout.range(projection.quantum.largest)]).iter().fold(0, |a, b| a.max(*b));
    let per_pair = projection.sparse().map_or(1, |sparse| sparse.most_duplicates);
    let spikes = arrived.most_spikes(projection.convolution().map_or(usize::MAX, Convolution::rows));
    spikes.saturating_mul(u64::from(largest) * u64::from(per_pair)) <= i32::MAX as u64
}

/// What a slice knows of a projection's targets.
struct Targets<'a> {
    slice: usize,
    /// Each one's row, if they have been moved.
    rows: Option<&'a [u32]>,
    touched: &'a mut Touched,
}

/// Hands the arrivals to the loop for the projection's storage.
fn sum_arrivals(
    shared: &Shared,
    index: usize,
    Targets { slice, rows, touched }: Targets,
    arrived: &Spikes,
    arena: &mut [Vector],
    weights: &mut Weights,
) {
    let projection = &shared.plan.projections[index];
    let fits_one_word = fits_one_word(shared, projection, arrived, arena);
    let [received, scales] = received_and_scales(shared, projection, arena);
    if let Some(sparse_weights) = weights.sparse(index) {
        let part = SparseView::new(shared, index, sparse_weights, slice).with_rows(rows);
        // SAFETY: a slice writes only the weights onto its own targets. Weights that all trials share never
        // learn, and those that episodes share wait for their batch, as `run_side_by_side` checks.
        return unsafe { part.deliver(arrived, fits_one_word, scales, received, touched) };
    }
    touched.mark_all();
    if let Some(convolution) = projection.convolution() {
        let kernel = Kernel { convolution, weights: weights.matrix(index), spikes: arrived };
        kernel.deliver(shared, shared.plan.sources[projection.source].analog, fits_one_word, scales, received);
    } else {
        weights.changing(index).into_iter().for_each(|synapses| synapses.replay(shared, &arrived.rows));
        deliver(shared, projection, (arrived, fits_one_word), weights.matrix(index), scales, received);
    }
}
