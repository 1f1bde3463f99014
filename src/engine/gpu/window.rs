//! The `window` schedule. No spike arrives within the shortest delay of being fired, so for that many steps
//! the arrivals are all known beforehand, and each slice of neurons can run without waiting for another.

use super::layout::walks_spikes;
use super::library::Library;
use super::stages::{Scope, Stage, Task};
use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{Plan, Projection};

/// The neurons of a workgroup whose synapses learn: one for each bit of a word.
pub const SLICE: usize = 32;
/// The members of a workgroup. Where nothing learns, each has a neuron.
pub const SLICE_TEAM: usize = 128;
/// Each step of a window needs its own sums, lists and factors.
const MAX_STEPS: u32 = 16;
const EACH_STEP: &str = "for (step_number = dispatch.first_step; step_number < dispatch.end_step; step_number++)";
const MEET: &str = "storageBarrier(); workgroupBarrier();\n";

/// The steps of a window. A submission has room for `safe_steps`.
pub fn length(plan: &Plan, safe_steps: usize) -> Result<usize> {
    let refuse = |reason| Err(Schedule::Window.refuse(reason));
    let from_neurons = plan.projections.iter().filter(|projection| projection.source >= plan.inputs.len());
    let steps = from_neurons.map(|projection| projection.delays[0]).fold(MAX_STEPS, u32::min);
    if steps < 2 {
        refuse("a delay between neurons is under two steps")
    } else if safe_steps < 2 {
        refuse("two steps in one launch could keep the GPU busy for too long")
    } else if plan.populations.iter().any(|population| population.competes()) {
        refuse("its neurons compete")
    } else if plan.projections.iter().any(|projection| projection.release.is_some()) {
        refuse("it has short-term plasticity")
    } else if plan.rules().any(|(.., rule)| rule.signal.is_some() || rule.eligibility.is_some()) {
        refuse("a rule has a reward signal or an eligibility")
    } else if plan.projections.iter().any(|p| parts(p) > p.stored_weights().max(1 << 18)) {
        refuse("its plastic synapses are too sparse to be cut into slices")
    } else {
        Ok(safe_steps.min(steps as usize))
    }
}

/// How many pieces the slices cut a projection's branches into, if it is sparse and plastic.
pub fn parts(projection: &Projection) -> usize {
    let is_cut = projection.sparse().is_some() && projection.rule.is_some();
    if is_cut { projection.branches() * slices(projection) } else { 0 }
}

pub fn slices(projection: &Projection) -> usize {
    projection.targets.div_ceil(SLICE)
}

/// Where each of those pieces starts, if the projection is sparse.
pub fn part_starts(projection: &Projection) -> Option<Vec<u32>> {
    projection.sparse().map(|sparse| sparse.part_starts(slices(projection), |slice| slice * SLICE))
}

/// What runs before the neurons, in one dispatch, or in two if the inputs' spikes must be listed first.
pub fn lead_up(library: &mut Library, tasks: &[&Task]) -> Vec<(&'static str, Stage)> {
    let (plan, steps) = (library.plan, library.layout.window);
    let [mut inputs, mut arrivals]: [Stage; 2] = Default::default();
    for Task { function, elements, scope, .. } in tasks {
        let in_order = format!("{EACH_STEP} {{ {function}(element); }}");
        match scope {
            Scope::Input => inputs.push(library.task(*elements, &in_order)),
            Scope::Sources => arrivals.push(library.task(*elements, &in_order)),
            Scope::Arrivals => {
                let at_once = format!(
                    "step_number = dispatch.first_step + element / {elements}u;
                    if step_number < dispatch.end_step {{ {function}(element % {elements}u); }}"
                );
                arrivals.push(library.task(elements * steps, &at_once));
            }
            Scope::IntoSlice(_) | Scope::Neurons(_) | Scope::OfSlice(_) => {}
        }
    }
    let is_awaited = |p: &Projection| p.source < plan.inputs.len() && (walks_spikes(plan, p) || p.rule.is_some());
    if !plan.projections.iter().any(is_awaited) {
        arrivals.append(&mut inputs);
    }
    vec![("inputs", inputs), ("deliver", arrivals)]
}

/// The body of the neurons' entry point, its workgroups for each lane, and its most loop iterations in a step.
pub fn neurons(plan: &Plan, tasks: &[&Task]) -> (String, usize, usize) {
    let (mut branches, mut workgroups, mut loops) = (String::new(), 0, 0);
    for (index, population) in plan.populations.iter().enumerate() {
        let scopes = [Scope::IntoSlice(index), Scope::Neurons(index), Scope::OfSlice(index)];
        let calls = |scope: Scope, element: &str| -> String {
            let own = tasks.iter().filter(|task| task.scope == scope);
            own.map(|task| format!("{}({element}); ", task.function)).collect()
        };
        let ([before, after], own) = ([scopes[0], scopes[2]].map(|s| calls(s, "element")), calls(scopes[1], "neuron"));
        let (size, width) = (plan.size_of(population.v), if before.is_empty() { SLICE_TEAM } else { SLICE });
        let has_neuron = format!("member < {width}u && neuron < {size}u");
        let step = match before.is_empty() {
            true => format!("if {has_neuron} {{ {own}}}"),
            false => format!(
                "if member == 0u {{ atomicStore(&slice_fired, 0u); }}\n{before}{MEET}\
                 if {has_neuron} {{ {own}note_firing(population_{index}.source, neuron); }}\n{MEET}{after}{MEET}"
            ),
        };
        // The counter is a local, so that a compiler sees that all members reach each barrier.
        branches += &format!(
            "if slice - {workgroups}u < {}u {{
                let element = (slice - {workgroups}u) * {SLICE_TEAM}u + member;
                let neuron = (slice - {workgroups}u) * {width}u + member;
                for (var now = dispatch.first_step; now < dispatch.end_step; now++) {{ step_number = now;\n{step} }}
            }}\n",
            size.div_ceil(width)
        );
        workgroups += size.div_ceil(width);
        loops =
            tasks.iter().filter(|task| scopes.contains(&task.scope)).map(|task| task.loops).sum::<usize>().max(loops);
    }
    let workgroups = workgroups.max(1);
    let body = format!(
        "let slice = group % {workgroups}u;\nif enter(group / {workgroups}u, dispatch.first_episode) {{\n{branches}}}"
    );
    (body, workgroups, loops + 2)
}
