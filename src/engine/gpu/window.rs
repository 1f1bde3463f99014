//! Takes the jobs of a step, and gives the kernels of the `window` schedule. No spike arrives within the shortest delay
//! of being fired, so for that many steps the arrivals are all known beforehand, and each slice of neurons can run
//! without waiting for another.

use std::collections::BTreeMap;

use super::jobs::{Job, Order, Sharing, Stage, Task, into_stages};
use super::library::Library;
use super::slices::{SLICE, SLICE_TEAM};
use crate::ir::{GroupId, GroupKind, Plan};

const EACH_STEP: &str = "for (step_number = dispatch.first_step; step_number < dispatch.end_step; step_number++)";
const MEET: &str = "storageBarrier(); workgroupBarrier();\n";

pub struct Kernels {
    /// What does not depend on the neurons. Each stage is one dispatch for the whole window.
    pub lead_up: Vec<Stage>,
    /// The body of the entry point that takes every neuron through the window.
    pub neurons: String,
    /// Its workgroups for each lane.
    pub workgroups: usize,
    /// Its most loop iterations in a step.
    pub loops: usize,
}

pub fn kernels(library: &mut Library, jobs: Vec<Job>) -> Kernels {
    let (plan, order) = (library.plan, Order::Parallel { steps: library.layout.window as u32 });
    let (mut ahead, mut by_population) = (Vec::new(), BTreeMap::<GroupId, Vec<Job>>::new());
    for job in jobs {
        match population_of(plan, &job) {
            Some(group) => by_population.entry(group).or_default().push(job),
            None => ahead.push(job),
        }
    }
    let mut lead_up = into_stages(ahead, order);
    for task in lead_up.iter_mut().flat_map(|stage| &mut stage.tasks) {
        *task = for_whole_window(library, task);
    }

    let (mut branches, mut workgroups, mut loops) = (String::new(), 0, 0);
    for (group, jobs) in by_population {
        let (stages, size) = (into_stages(jobs, order), plan.groups[group].size);
        let tasks = || stages.iter().flat_map(|stage| &stage.tasks);
        let has_slices = tasks().any(|task| task.sharing == Sharing::Slices(group));
        let width = if has_slices { SLICE } else { SLICE_TEAM };
        let step = neurons_step(&stages, &format!("member < {width}u && neuron < {size}u"), has_slices);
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
        loops = tasks().map(|task| task.loops).sum::<usize>().max(loops);
    }
    let neurons = format!(
        "let slice = group % {workgroups}u;\nif enter(group / {workgroups}u, dispatch.first_episode) {{\n{branches}}}"
    );
    Kernels { lead_up, neurons, workgroups, loops: loops + 2 }
}

/// The group of the neurons that a job works on, if it does.
fn population_of(plan: &Plan, job: &Job) -> Option<GroupId> {
    let (Sharing::Elements(group) | Sharing::Slices(group)) = job.tasks.first()?.sharing else { return None };
    (plan.groups[group].kind == GroupKind::Population).then_some(group)
}

/// A task that keeps nothing from step to step does all steps at once, and any other does them in order.
fn for_whole_window(library: &mut Library, task: &Task) -> Task {
    let elements = task.elements;
    if task.sharing != Sharing::Arrivals {
        return library.task(elements, Sharing::Other, &format!("{EACH_STEP} {{ {} }}", task.call("element")));
    }
    let body = format!(
        "step_number = dispatch.first_step + element / {elements}u;
        if step_number < dispatch.end_step {{ {} }}",
        task.call(&format!("element % {elements}u"))
    );
    library.task(elements * library.layout.window, Sharing::Other, &body)
}

/// One step of a workgroup's neurons. `has_neuron` is the condition under which a member has one.
fn neurons_step(stages: &[Stage], has_neuron: &str, has_slices: bool) -> String {
    let statements = |task: &Task| match task.sharing {
        Sharing::Slices(_) => task.call("element"),
        _ => format!("if {has_neuron} {{ {}}}\n", task.call("neuron")),
    };
    assert!(has_slices || stages.len() == 1, "neurons that share no synapses do not wait for each other");
    let [start, end] =
        if has_slices { ["if member == 0u { atomicStore(&slice_fired, 0u); }\n", MEET] } else { [""; 2] };
    let stages = stages.iter().map(|stage| String::from_iter(stage.tasks.iter().map(statements)) + end);
    start.to_owned() + &String::from_iter(stages)
}
