//! Takes the tapes that draw weights, and fills a slice's part of a store.

use super::dense::DenseWeights;
use super::shared::Shared;
use super::slice::Slice;
use super::sparse::SparseWeights;
use super::vector;
use crate::ir::InitialWeights;

impl Slice {
    pub fn draw_weights(
        &mut self,
        shared: &Shared,
        matrices: &mut [Option<DenseWeights>],
        sparse: &[Option<SparseWeights>],
    ) {
        for (index, projection) in shared.plan.projections.iter().enumerate() {
            let (InitialWeights::Drawn(kernel), Some(program)) = (&projection.weights, &shared.draws[index]) else {
                continue;
            };
            let sparse_weights = sparse[index].as_ref().filter(|sparse_weights| !sparse_weights.is_uniform());
            let shape = shared.layout.shapes[kernel.group];
            let targets = shape.elements(self.number);
            for row in 0..if matrices[index].is_some() || sparse_weights.is_some() { projection.rows() } else { 0 } {
                shared.layout.source.fill(&mut self.arena, row as u32);
                program.run(&mut self.arena);
                let drawn = &self.arena[shared.layout.results[kernel.group][0].range()];
                if let Some(synapses) = &mut matrices[index] {
                    synapses.matrix.row_mut(row).copy_from_slice(drawn);
                } else if let Some(sparse_weights) = sparse_weights {
                    let words = &vector::words(drawn)[..targets.len() * shape.lanes];
                    sparse_weights.copy_from(row * projection.targets + targets.start, words, shape.lanes);
                }
            }
        }
    }
}
