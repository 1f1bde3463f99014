//! Takes a plan, and gives what all slices read and none changes: the layout, and the passes ready to run.

use std::sync::Arc;

use fearless_simd::Level;

use super::layout::{Layout, slice_starts};
use super::operations::{Compiler, EpisodeOperations};
use super::tapes::{Processor, Program, Workspace};
use crate::engine::{Profile, Schedule};
use crate::error::Result;
use crate::ir::{FieldId, InitialWeights, Plan, Projection};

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
    pub profile: Option<Profile>,
}

impl Shared {
    pub fn new(plan: Arc<Plan>, schedule: Option<Schedule>, threads: usize, processor: Processor) -> Result<Self> {
        let (mut workspace, mut batch_space) = (Workspace::new(processor), Workspace::new(processor));
        let layout = Layout::new(&plan, schedule, threads, &mut workspace.arena)?;
        let mut compiler = Compiler::new(&plan, &layout, &mut workspace, &mut batch_space);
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
            profile: None,
        })
    }

    /// The words that a field has for each element: 1 where all trials of a pack share it.
    #[inline(always)]
    pub fn lanes_of(&self, field: FieldId) -> usize {
        self.layout.shapes[self.plan.fields[field].group].lanes
    }
}
