//! Takes a plan, and gives what all slices read and none changes: the layout, and the passes ready to run.

use std::sync::Arc;

use fearless_simd::Level;
use rayon::prelude::*;

use super::itinerary::Itinerary;
use super::layout::{Layout, slice_starts};
use super::operations::{Compiler, EpisodeOperations};
use super::tapes::{Processor, Program, Workspace};
use crate::engine::{Profile, Schedule};
use crate::error::Result;
use crate::ir::{FieldId, GroupKind, InitialWeights, Plan, Projection};

pub struct Shared {
    pub plan: Arc<Plan>,
    pub level: Level,
    pub layout: Layout,
    /// That of a slice's fields.
    pub workspace: Workspace,
    /// That in which a batch of synapses meets its tape.
    pub batch_space: Workspace,
    /// For each of the plan's modes.
    pub operations: Vec<EpisodeOperations>,
    /// For each projection whose weights are drawn.
    pub draws: Vec<Option<Program>>,
    /// For each projection.
    pub slice_starts: Vec<Vec<u32>>,
    /// For each projection, that of each slice or none.
    pub itineraries: Vec<Vec<Itinerary>>,
    pub profile: Option<Profile>,
}

impl Shared {
    pub fn new(plan: Arc<Plan>, schedule: Option<Schedule>, threads: usize, processor: Processor) -> Result<Self> {
        let (mut workspace, mut batch_space) = (Workspace::new(processor), Workspace::new(processor));
        let layout = Layout::new(&plan, schedule, threads, &mut workspace.arena)?;
        let itineraries = itineraries(&plan, &layout);
        let mut compiler =
            Compiler { plan: &plan, layout: &layout, workspace: &mut workspace, batch_space: &mut batch_space };
        let operations = plan.passes.modes.iter().map(|passes| compiler.episode(passes)).collect();
        let draw = |projection: &Projection| match &projection.weights {
            InitialWeights::Drawn(kernel) => Some(compiler.tape(kernel)),
            InitialWeights::Given(_) => None,
        };
        let draws = plan.projections.iter().map(draw).collect();
        let starts = |projection: &Projection| {
            let shape = layout.shapes[plan.fields[projection.received].group];
            projection.sparse().map_or(Vec::new(), |sparse| slice_starts(sparse, shape, layout.slices))
        };
        let slice_starts = plan.projections.iter().map(starts).collect();
        Ok(Self {
            plan,
            level: processor.level,
            layout,
            workspace,
            batch_space,
            operations,
            draws,
            slice_starts,
            itineraries,
            profile: None,
        })
    }

    /// The words that a field has for each element: 1 where all trials of a pack share it.
    #[inline(always)]
    pub fn lanes_of(&self, field: FieldId) -> usize {
        self.layout.shapes[self.plan.fields[field].group].lanes
    }
}

fn itineraries(plan: &Plan, layout: &Layout) -> Vec<Vec<Itinerary>> {
    // A branch that keeps its own traces must hear of its spikes, even if it has no synapse.
    let mut lists_all_branches = vec![false; plan.projections.len()];
    for (group, history) in plan.groups.iter().zip(&layout.histories) {
        if let (GroupKind::Arrivals(projection), None) = (group.kind, history) {
            lists_all_branches[projection] = true;
        }
    }
    let of_slices = |(projection, lists_all): (&Projection, &bool)| {
        let Some(sparse) = Itinerary::suitable_wiring(plan, projection).filter(|_| !lists_all) else {
            return Vec::new();
        };
        let (shape, max_delay) = (layout.shapes[projection.column_group], plan.sources[projection.source].max_delay);
        let of_slice = |slice| Itinerary::new(projection, sparse, max_delay, shape.elements(slice));
        (0..layout.slices).into_par_iter().map(of_slice).collect()
    };
    plan.projections.iter().zip(&lists_all_branches).map(of_slices).collect()
}
