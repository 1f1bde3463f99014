//! Takes a plan, and tells how the `window` schedule would cut it: into slices of neurons, and windows of steps.

use std::collections::{HashMap, HashSet};

use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{EpisodePasses, FieldId, GroupKind, Pass, Plan, Projection, Resource, Role, Wiring};

/// The neurons of a workgroup whose synapses learn: one for each bit of a word.
pub const SLICE: usize = 32;
/// The members of a workgroup. Where nothing learns, each can have a neuron.
pub const MEMBERS: usize = 256;
/// The workgroup memory that `windows.wgsl` takes.
pub const WORKGROUP_WORDS: usize = MEMBERS + 8;
/// Each step of a window needs its own sums, lists and factors.
pub const MAX_STEPS: usize = 16;

/// The steps of a window, of which there may be the `most`.
pub fn window_length(plan: &Plan, most: usize) -> Result<usize> {
    let refuse = |reason: &str| Err(Schedule::Window.refuse(reason));
    let steps = plan.independent_steps() as usize;
    if let Some(population) = plan.populations.iter().position(|population| population.competes()) {
        refuse(&format!("the neurons of `{}` compete", plan.population_name(population)))
    } else if steps == 0 {
        refuse("a population's spikes act with no delay")
    } else if !plan.passes.modes.iter().all(|passes| sources_can_run_ahead(plan, passes)) {
        refuse("what its synapses do before delivery depends on the steps of their targets")
    } else if plan.projections.iter().any(|p| parts(p) > p.capacity.max(1 << 18)) {
        refuse("its plastic synapses are too sparse to be cut into slices")
    } else {
        Ok(steps.min(most.max(1)))
    }
}

/// Whether delivery goes through a list of the spikes.
pub fn follows_spikes(plan: &Plan, projection: &Projection) -> bool {
    !matches!(projection.wiring, Wiring::OneToOne) && !plan.sources[projection.source].analog
}

/// Whether it goes through the rows of weights that those spikes select.
pub fn walks_spikes(plan: &Plan, projection: &Projection) -> bool {
    follows_spikes(plan, projection) && projection.convolution().is_none()
}

pub fn learns(passes: &EpisodePasses, projection: usize) -> bool {
    passes.walks().any(|walk| walk.projection == projection)
}

/// Whether the workgroup that has a slice of the targets also has the synapses onto them.
pub fn is_sliced(plan: &Plan, passes: &EpisodePasses, index: usize) -> bool {
    let projection = &plan.projections[index];
    projection.is_plastic() && walks_spikes(plan, projection) && learns(passes, index)
}

/// Whether one dispatch can take the neurons through a window, and prepare the next. It can if all that runs ahead
/// of the neurons and needs their spikes is delivery through sparse wiring, which their senders can do.
pub fn is_fused(plan: &Plan, passes: &EpisodePasses) -> bool {
    let suits = |(index, projection): (usize, &Projection)| {
        let has_no_matrix = matches!(projection.wiring, Wiring::Sparse(_) | Wiring::OneToOne);
        let keeps_state = projection.amounts.is_some() || projection.is_plastic() && learns(passes, index);
        projection.source < plan.inputs.len() || has_no_matrix && !keeps_state
    };
    plan.projections.iter().enumerate().all(suits)
}

/// The most windows by which a fused step works ahead of its neurons: one for each stage that runs ahead.
pub fn lead(plan: &Plan) -> usize {
    if !plan.passes.modes.iter().any(|passes| is_fused(plan, passes)) {
        return 0;
    }
    let from_inputs = || plan.projections.iter().filter(|projection| projection.source < plan.inputs.len());
    let has_release = from_inputs().any(|projection| projection.amounts.is_some());
    let has_arrivals = from_inputs().any(|projection| follows_spikes(plan, projection) || projection.is_plastic());
    // The inputs send, the branches count what arrives, and what they release is delivered.
    if has_release { 3 } else { 1 + usize::from(has_arrivals) }
}

/// How many of a projection's delays can take a spike from one window to the next.
pub fn short_delays(projection: &Projection, window: usize) -> usize {
    projection.delays.partition_point(|delay| (*delay as usize) < 2 * window)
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
