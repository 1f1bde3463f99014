//! Takes a plan, and tells how the `window` schedule would cut it: into slices of neurons, and windows of steps.

use std::collections::{HashMap, HashSet};

use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{EpisodePasses, FieldId, GroupKind, Pass, Plan, Projection, Resource, Role};

/// The neurons of a workgroup whose synapses learn: one for each bit of a word.
pub const SLICE: usize = 32;
/// The members of a workgroup. Where nothing learns, each has a neuron.
pub const SLICE_TEAM: usize = 128;
/// Each step of a window needs its own sums, lists and factors.
const MAX_STEPS: u32 = 16;

/// The steps of a window. A submission has room for `safe_steps`.
pub fn window_length(plan: &Plan, safe_steps: usize) -> Result<usize> {
    let refuse = |reason| Err(Schedule::Window.refuse(reason));
    let steps = plan.independent_steps().min(MAX_STEPS);
    if steps < 2 {
        refuse("its neurons compete, or act on each other within two steps")
    } else if safe_steps < 2 {
        refuse("two steps in one launch could keep the GPU busy for too long")
    } else if !plan.passes.modes.iter().all(|passes| sources_can_run_ahead(plan, passes)) {
        refuse("what its synapses do before delivery depends on the steps of their targets")
    } else if plan.projections.iter().any(|p| parts(p) > p.stored_weights().max(1 << 18)) {
        refuse("its plastic synapses are too sparse to be cut into slices")
    } else {
        Ok(safe_steps.min(steps as usize))
    }
}

/// Whether a pass is done for a whole window before the neurons start on it.
fn runs_ahead(plan: &Plan, pass: &Pass) -> bool {
    plan.groups[plan.group_of(pass)].kind != GroupKind::Population
}

/// The fields in which those passes hand their results on. Each step of a window needs a copy.
pub fn fields_ahead(plan: &Plan) -> HashSet<FieldId> {
    let accesses = plan.passes.in_steps().filter(|pass| runs_ahead(plan, pass)).flat_map(|pass| plan.accesses(pass));
    let fields = accesses.filter(|access| access.writes).filter_map(|access| match access.resource {
        Resource::Field(field) => Some(field),
        _ => None,
    });
    fields.filter(|field| plan.fields[*field].role == Role::Scratch).collect()
}

/// Whether those passes share nothing that lasts from step to step with any other pass.
fn sources_can_run_ahead(plan: &Plan, passes: &EpisodePasses) -> bool {
    #[derive(Default)]
    struct Users {
        passes: HashSet<usize>,
        is_written: bool,
        is_used_ahead: bool,
    }
    let mut lasting = HashMap::<Resource, Users>::new();
    for (number, pass) in passes.step.iter().enumerate() {
        for access in plan.accesses(pass) {
            let lasts = match access.resource {
                Resource::Field(field) => plan.fields[field].role != Role::Scratch,
                Resource::Weights(_) | Resource::Variables(_) => true,
                Resource::Spikes(_) => false,
            };
            if lasts {
                let users = lasting.entry(access.resource).or_default();
                users.passes.insert(number);
                users.is_written |= access.writes;
                users.is_used_ahead |= runs_ahead(plan, pass);
            }
        }
    }
    lasting.values().all(|users| !users.is_used_ahead || !users.is_written || users.passes.len() == 1)
}

/// How many parts the slices cut a projection's branches into, if it is sparse and plastic.
pub fn parts(projection: &Projection) -> usize {
    let is_cut = projection.sparse().is_some() && projection.is_plastic();
    if is_cut { projection.branches() * count(projection) } else { 0 }
}

pub fn count(projection: &Projection) -> usize {
    projection.targets.div_ceil(SLICE)
}

/// Where each of those parts starts, if the projection is sparse.
pub fn part_starts(projection: &Projection) -> Option<Vec<u32>> {
    projection.sparse().map(|sparse| sparse.part_starts(count(projection), |slice| slice * SLICE))
}
