//! Where the weights lie: with a pack of trials, or once for all packs.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::Shared;
use super::backlog::Backlog;
use super::general::Changes;
use super::learning::Synapses;
use super::matrix::Matrix;
use super::sparse::Strengths;
use super::vector::Vector;
use crate::ir::Projection;

/// The weights of some of the projections. The others have `None`.
#[derive(Default)]
pub struct Store {
    /// For each slice and projection.
    pub matrices: Vec<Vec<Option<Synapses>>>,
    /// For each projection.
    pub sparse: Vec<Option<Strengths>>,
    /// For each projection.
    pub changes: Vec<Changes>,
}

/// The weights that a slice works with.
pub struct Weights<'a> {
    own: Matrices<'a>,
    common: &'a [Option<Synapses>],
    /// Its pack's, and the common ones.
    sparse: [&'a [Option<Strengths>]; 2],
    changes: &'a [Changes],
}

/// Episodes that run side by side share weights, which none of them changes.
enum Matrices<'a> {
    Own(&'a mut [Option<Synapses>]),
    Shared(&'a [Option<Synapses>]),
}

/// The weights of one plastic projection, by place and lane.
pub enum Held<'a> {
    Sparse(&'a [AtomicU32]),
    Own(&'a mut Matrix),
    Shared(&'a Matrix),
}

impl Held<'_> {
    #[inline(always)]
    pub fn get(&self, place: usize, lane: usize, lanes: usize) -> f32 {
        match self {
            Self::Sparse(cells) => f32::from_bits(cells[place * lanes + lane].load(Relaxed)),
            Self::Own(matrix) => f32::from_bits(matrix.get(place, lane)),
            Self::Shared(matrix) => f32::from_bits(matrix.get(place, lane)),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, place: usize, lane: usize, lanes: usize, weight: u32) {
        match self {
            Self::Sparse(cells) => cells[place * lanes + lane].store(weight, Relaxed),
            Self::Own(matrix) => matrix.set(place, lane, weight),
            Self::Shared(_) => unreachable!("episodes that share weights only sum their changes"),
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
        let matrix = |projection: &Projection, slice| {
            let matrix = Matrix::new(projection, layout.shapes[projection.column_group], slice);
            let lazy = projection.rule.as_ref().filter(|_| projection.is_dense() && layout.lanes == 1);
            Synapses { backlog: lazy.map(|rule| Backlog::new(&matrix, rule.is_soft)), matrix }
        };
        let matrices = |slice| held().map(|p| p.filter(|p| p.sparse().is_none()).map(|p| matrix(p, slice))).collect();
        let strengths = |projection: &Projection| {
            let (synapses, lanes) = (projection.sparse()?.len(), if is_common { 1 } else { layout.lanes });
            Some(uniform_weight(projection).map_or_else(|| Strengths::zeros(synapses, lanes), Strengths::uniform))
        };
        Self {
            matrices: (0..layout.slices).into_par_iter().map(matrices).collect(),
            changes: held()
                .map(|held| bytemuck::zeroed_vec(held.map_or(0, Projection::stored_changes) * layout.lanes))
                .collect(),
            sparse: held().map(|projection| strengths(projection?)).collect(),
        }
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
        let (sparse, changes) = ([&self.sparse[..], &common.sparse], &self.changes[..]);
        let slices = self.matrices.iter_mut().zip(&common.matrices);
        slices.map(|(own, common)| Weights { own: Matrices::Own(own), common, sparse, changes }).collect()
    }

    /// For each slice. The store must have settled.
    pub fn shared<'a>(&'a self, common: &'a Self) -> Vec<Weights<'a>> {
        let (sparse, changes) = ([&self.sparse[..], &common.sparse], &self.changes[..]);
        let slices = self.matrices.iter().zip(&common.matrices);
        slices.map(|(own, common)| Weights { own: Matrices::Shared(own), common, sparse, changes }).collect()
    }
}

impl<'a> Weights<'a> {
    pub fn changes(&self, projection: usize) -> &'a [AtomicI64] {
        &self.changes[projection]
    }

    pub fn held(&mut self, projection: usize) -> Held<'_> {
        match self.sparse(projection) {
            Some(strengths) => Held::Sparse(strengths.words()),
            None if matches!(self.own, Matrices::Shared(_)) => Held::Shared(self.matrix(projection)),
            None => Held::Own(&mut self.changing(projection).expect("plastic weights are a pack's own").matrix),
        }
    }

    /// Whether the slice has its pack's weights onto its targets to itself. [`Store::exclusive`] borrows the store
    /// mutably, and gives each slice one `Weights`.
    pub fn is_exclusive(&self) -> bool {
        matches!(self.own, Matrices::Own(_))
    }

    pub fn sparse(&self, projection: usize) -> Option<&'a Strengths> {
        self.sparse[0][projection].as_ref().or(self.sparse[1][projection].as_ref())
    }

    /// `None` unless the projection has a matrix that may change.
    pub fn changing(&mut self, projection: usize) -> Option<&mut Synapses> {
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
