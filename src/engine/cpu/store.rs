//! Where the weights lie: with a pack of trials, or once for all packs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::deferred::DeferredPotentiation;
use super::dense::DenseWeights;
use super::matrix::Matrix;
use super::shared::Shared;
use super::sparse::SparseWeights;
use super::vector::Vector;
use crate::ir::{Pass, Projection};

/// For each synapse and lane, its two further words. Episodes that run side by side add to the same ones.
type Variables = Vec<AtomicI64>;

/// The weights of some of the projections. The others have `None`.
#[derive(Default)]
pub struct Store {
    /// For each slice and projection.
    pub matrices: Vec<Vec<Option<DenseWeights>>>,
    /// For each projection.
    pub sparse: Vec<Option<SparseWeights>>,
    /// For each projection.
    pub variables: Vec<Variables>,
}

/// The weights that a slice works with.
pub struct Weights<'a> {
    own: Matrices<'a>,
    common: &'a [Option<DenseWeights>],
    /// Its pack's, and the common ones.
    sparse: [&'a [Option<SparseWeights>]; 2],
    variables: &'a [Variables],
}

/// Episodes that run side by side share weights, which none of them variables.
enum Matrices<'a> {
    Own(&'a mut [Option<DenseWeights>]),
    Shared(&'a [Option<DenseWeights>]),
}

/// The weights of one plastic projection, by place and lane.
pub enum Held<'a> {
    Sparse(&'a [AtomicU32]),
    Own(&'a mut Matrix),
    Shared(&'a Matrix),
}

impl Held<'_> {
    /// Where a synapse's weight lies.
    #[inline(always)]
    pub fn word(&self, place: usize, lane: usize, lanes: usize) -> usize {
        match self {
            Self::Sparse(_) => place * lanes + lane,
            Self::Own(matrix) => matrix.word(place, lane),
            Self::Shared(matrix) => matrix.word(place, lane),
        }
    }

    #[inline(always)]
    pub fn get(&self, word: usize) -> u32 {
        match self {
            Self::Sparse(cells) => cells[word].load(Relaxed),
            Self::Own(matrix) => matrix.get(word),
            Self::Shared(matrix) => matrix.get(word),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, word: usize, weight: u32) {
        match self {
            Self::Sparse(cells) => cells[word].store(weight, Relaxed),
            Self::Own(matrix) => matrix.set(word, weight),
            Self::Shared(_) => unreachable!("episodes that share weights only add to their sums"),
        }
    }
}

/// Such a sparse projection stores one number.
fn uniform_weight(projection: &Projection) -> Option<u32> {
    projection.weights.as_uniform().filter(|_| projection.shared)
}

impl Store {
    /// Room for the weights that all trials share, or for those of one pack.
    pub fn new(shared: &Shared, is_common: bool) -> Self {
        let (plan, layout) = (&shared.plan, &shared.layout);
        let held = || plan.projections.iter().map(|projection| (projection.shared == is_common).then_some(projection));
        let deferring = Self::deferring(shared);
        let matrix = |index: usize, projection: &Projection, slice| {
            let matrix = Matrix::new(projection, layout.shapes[projection.column_group], slice);
            DenseWeights {
                deferred: deferring.get(&index).map(|is_soft| DeferredPotentiation::new(&matrix, *is_soft)),
                matrix,
            }
        };
        let matrices = |slice| {
            let dense = held().map(|projection| projection.filter(|projection| projection.sparse().is_none()));
            dense.enumerate().map(|(index, projection)| Some(matrix(index, projection?, slice))).collect()
        };
        let sparse_weights = |projection: &Projection| {
            let (synapses, lanes) = (projection.sparse()?.len(), if is_common { 1 } else { layout.lanes });
            Some(
                uniform_weight(projection)
                    .map_or_else(|| SparseWeights::zeros(synapses, lanes), SparseWeights::uniform),
            )
        };
        Self {
            matrices: (0..layout.slices).into_par_iter().map(matrices).collect(),
            variables: held()
                .map(|held| bytemuck::zeroed_vec(held.map_or(0, Projection::stored_changes) * layout.lanes))
                .collect(),
            sparse: held().map(|projection| sparse_weights(projection?)).collect(),
        }
    }

    /// The matrices whose potentiation waits, each with whether its bounds are soft.
    pub fn deferring(shared: &Shared) -> HashMap<usize, bool> {
        let walks = shared.plan.passes.in_steps().filter_map(Pass::walk);
        let of_matrices =
            walks.filter(|walk| shared.layout.lanes == 1 && shared.plan.projections[walk.projection].is_dense());
        of_matrices.filter_map(|walk| Some((walk.projection, walk.outer_product()?.is_soft))).collect()
    }

    pub fn bytes(shared: &Shared, is_common: bool) -> usize {
        let (plan, layout) = (&shared.plan, &shared.layout);
        let bytes = |projection: &Projection| match projection.sparse() {
            Some(_) if uniform_weight(projection).is_some() => 0,
            Some(sparse) => 4 * sparse.len() * if is_common { 1 } else { layout.lanes },
            None => {
                let shape = layout.shapes[projection.column_group];
                layout.slices * Matrix::vectors(projection, shape) * size_of::<Vector>()
            }
        };
        plan.projections
            .iter()
            .filter(|projection| projection.shared == is_common)
            .map(|projection| bytes(projection) + 8 * projection.stored_changes() * layout.lanes)
            .sum()
    }

    /// Applies all the potentiation that is still owed.
    pub fn settle(&mut self, shared: &Shared) {
        self.matrices.iter_mut().flatten().flatten().for_each(|synapses| synapses.settle(shared));
    }

    /// For each slice.
    pub fn exclusive<'a>(&'a mut self, common: &'a Self) -> Vec<Weights<'a>> {
        let (sparse, variables) = ([&self.sparse[..], &common.sparse], &self.variables[..]);
        let slices = self.matrices.iter_mut().zip(&common.matrices);
        slices.map(|(own, common)| Weights { own: Matrices::Own(own), common, sparse, variables }).collect()
    }

    /// For each slice. The store must have settled.
    pub fn shared<'a>(&'a self, common: &'a Self) -> Vec<Weights<'a>> {
        let (sparse, variables) = ([&self.sparse[..], &common.sparse], &self.variables[..]);
        let slices = self.matrices.iter().zip(&common.matrices);
        slices.map(|(own, common)| Weights { own: Matrices::Shared(own), common, sparse, variables }).collect()
    }
}

impl<'a> Weights<'a> {
    pub fn variables(&self, projection: usize) -> &'a [AtomicI64] {
        &self.variables[projection]
    }

    pub fn held(&mut self, projection: usize) -> Held<'_> {
        match self.sparse(projection) {
            Some(sparse_weights) => Held::Sparse(sparse_weights.words()),
            None if matches!(self.own, Matrices::Shared(_)) => Held::Shared(self.matrix(projection)),
            None => Held::Own(&mut self.changing(projection).expect("plastic weights are a pack's own").matrix),
        }
    }

    /// Whether the slice has its pack's weights onto its targets to itself. [`Store::exclusive`] borrows the store
    /// mutably, and gives each slice one `Weights`.
    pub fn is_exclusive(&self) -> bool {
        matches!(self.own, Matrices::Own(_))
    }

    pub fn sparse(&self, projection: usize) -> Option<&'a SparseWeights> {
        self.sparse[0][projection].as_ref().or(self.sparse[1][projection].as_ref())
    }

    /// `None` unless the projection has a matrix that may change.
    pub fn changing(&mut self, projection: usize) -> Option<&mut DenseWeights> {
        if let Matrices::Own(own) = &mut self.own { own[projection].as_mut() } else { None }
    }

    pub fn matrix(&self, projection: usize) -> &Matrix {
        let own = match &self.own {
            Matrices::Own(own) => &own[projection],
            Matrices::Shared(own) => &own[projection],
        };
        &own.as_ref().or(self.common[projection].as_ref()).expect("a projection that is not sparse has a matrix").matrix
    }
}
