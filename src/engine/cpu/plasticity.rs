//! Takes an operation that changes synapses, and hands the slice's part of it to the loop for their storage.

use super::batch::Batch;
use super::operations::CompiledWalk;
use super::outer_product::Factors;
use super::shared::Shared;
use super::slice::{Slice, arrivals};
use super::sparse::SparseView;
use super::store::Weights;
use super::tapes::Program;
use super::vector;
use super::walks::Walker;
use crate::ir::{FieldId, OnSpikes, OuterProduct, Scaling, Selection};

impl Slice {
    pub fn add_outer_products(
        &mut self,
        shared: &Shared,
        index: usize,
        (spikes, product): (&OnSpikes, &OuterProduct),
        step: u32,
        weights: &mut Weights,
    ) {
        let projection = &shared.plan.projections[index];
        let arrived = arrivals(projection, &self.sent, &self.inboxes[index].branches, step);
        let fired = self.sent[shared.plan.populations[projection.target].source].at(step, 0);
        if arrived.is_empty() && fired.is_empty() {
            return;
        }
        let rows = self.branch_rows(shared, product.source[0]);
        if let Some(sparse_weights) = weights.sparse(index) {
            let part = SparseView::new(shared, index, sparse_weights, self.number);
            let learned = if spikes.acts_on_arrival { &arrived.rows[..] } else { &[] };
            debug_assert!(weights.is_exclusive() && !projection.shared);
            // SAFETY: weights that learn at once are one pack's, where each slice has those onto its targets.
            unsafe { part.learn_branches(&Factors::new(shared, product, rows, &self.arena), learned) };
            if fired.is_empty() {
                return;
            }
            // Those branches have had this step's potentiation, so their factors are set aside meanwhile.
            let (ups, lanes) = (shared.layout.range(product.source[0]), shared.lanes_of(product.source[0]));
            let learned = learned.iter().map(|branch| rows.of(*branch as usize));
            self.chosen.pick(learned, vector::words(&self.arena[ups.clone()]), lanes);
            self.chosen.erase(vector::words_mut(&mut self.arena[ups.clone()]), lanes);
            part.potentiate(&Factors::new(shared, product, rows, &self.arena), &fired.rows);
            self.chosen.scatter(vector::words_mut(&mut self.arena[ups]), lanes);
        } else if let Some(synapses) = weights.changing(index) {
            let factors = Factors::new(shared, product, rows, &self.arena);
            synapses.learn(shared, projection, &factors, spikes.acts_on_arrival, arrived, fired);
        }
    }

    pub fn walk(&mut self, shared: &Shared, walk: &CompiledWalk, step: u32, weights: &mut Weights) {
        let (index, projection) = (walk.projection, &shared.plan.projections[walk.projection]);
        if let Selection::Rows(chosen) = walk.over {
            self.choose_rows(shared, chosen);
        }
        let arrived = arrivals(projection, &self.sent, &self.inboxes[index].branches, step);
        let fired = self.sent[shared.plan.populations[projection.target].source].at(step, 0);
        let is_idle = match walk.over {
            Selection::Spikes(_) => arrived.is_empty() && fired.is_empty(),
            Selection::Rows(_) => self.chosen.is_empty(),
            Selection::All(_) => false,
        };
        if is_idle {
            return;
        }
        let part =
            weights.sparse(index).map(|sparse_weights| SparseView::new(shared, index, sparse_weights, self.number));
        let (is_exclusive, variables, weights) =
            (weights.is_exclusive(), weights.variables(index), weights.held(index));
        let walker = Walker {
            rows: walk.source_field.map(|field| self.branch_rows(shared, field)).unwrap_or_default(),
            batch: Batch {
                shared,
                walk,
                arena: &self.arena,
                weights,
                variables,
                is_exclusive,
                memory: &mut self.batch,
            },
            projection,
            part,
            columns: shared.layout.shapes[projection.column_group].elements(self.number),
        };
        match &walk.over {
            Selection::Spikes(spikes) => walker.over_spikes(spikes, arrived, fired),
            Selection::Rows(_) => walker.over_rows(&self.chosen),
            Selection::All(unchanged) => walker.over_all(unchanged),
        }
    }

    /// Lists the elements at which a field is not zero.
    fn choose_rows(&mut self, shared: &Shared, field: FieldId) {
        let (words, lanes) = (shared.layout.range(field), shared.lanes_of(field));
        let indices = shared.layout.indices[shared.plan.fields[field].group].range();
        vector::words_mut(&mut self.arena[words.clone()])[shared.plan.size_of(field) * lanes..].fill(0);
        self.chosen.lanes = lanes;
        self.chosen.collect(shared.level, &self.arena[words], &self.arena[indices], u32::MAX);
    }

    pub fn normalise(&mut self, shared: &Shared, scaling: &Scaling, factor: &Program, weights: &mut Weights) {
        let (index, layout) = (scaling.projection, &shared.layout);
        if let Some(sparse_weights) = weights.sparse(index) {
            let part = SparseView::new(shared, index, sparse_weights, self.number);
            part.measure(scaling.squares, &mut self.arena[layout.range(scaling.sum)]);
            factor.run(&mut self.arena);
            let field = |field| &self.arena[layout.range(field)];
            part.rescale(field(scaling.factor), scaling.bounds.map(field));
        } else if let Some(synapses) = weights.changing(index) {
            synapses.normalise(shared, scaling, factor, &mut self.arena);
        }
    }
}
