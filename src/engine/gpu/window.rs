//! Takes the jobs of a step, and gives the kernels of the `window` schedule.
//!
//! No spike arrives within the shortest delay of being fired. For so many steps the arrivals are all known beforehand,
//! and each workgroup can take its neurons through them without waiting for another. The work that does not depend on
//! the neurons *runs ahead* of them. Where the step is [fused](super::slices::is_fused), one dispatch does both: the
//! neurons' window, and that work for the windows after it.

use std::collections::BTreeMap;

use super::dispatch::When;
use super::entry::{Entry, SideBySide, StepCounts, add_stage};
use super::jobs::{Job, Order, Sharing, Stage, Task, into_stages};
use super::library::Library;
use super::senders::Senders;
use super::slices::{MEMBERS, SLICE};
use crate::ir::{GroupId, GroupKind, Plan};

/// Adds the entry points of a step. Returns the most loop iterations of one of their invocations in a step.
pub fn add_entries(library: &mut Library, jobs: Vec<Job>, entries: &mut Vec<Entry>) -> usize {
    let (plan, order) = (library.plan, Order::Parallel { steps: library.layout.window as u32 });
    let (mut ahead, mut by_population) = (Vec::new(), BTreeMap::<GroupId, Vec<Job>>::new());
    for job in jobs {
        match population_of(plan, &job) {
            Some(group) => by_population.entry(group).or_default().push(job),
            None => ahead.push(job),
        }
    }
    let ahead = into_stages(ahead, order);
    let beside_neurons = if library.is_fused {
        pipeline(library, &ahead, entries)
    } else {
        for stage in &ahead {
            let tasks = stage.tasks.iter().map(|task| for_whole_window(library, task, 0)).collect();
            add_stage(entries, When::Step, stage.purpose.name(), tasks);
        }
        Vec::new()
    };

    let mut kernel = NeuronKernel::default();
    let populations = Vec::from_iter(by_population.into_iter().map(|(group, jobs)| (group, into_stages(jobs, order))));
    for (group, stages) in &populations {
        kernel.add_population(library, *group, stages);
    }
    kernel.add_beside(&beside_neurons);
    let loops = kernel.loops + 2;
    entries.push(kernel.finish());
    loops
}

/// The group of the neurons that a job works on, if it does.
fn population_of(plan: &Plan, job: &Job) -> Option<GroupId> {
    let (Sharing::Elements(group) | Sharing::Slices(group)) = job.tasks.first()?.sharing else { return None };
    (plan.groups[group].kind == GroupKind::Population).then_some(group)
}

/// Lets each stage work one window ahead of the next. Adds the entry point that fills this pipeline before a round's
/// first window, and returns the tasks that keep it full.
fn pipeline(library: &mut Library, stages: &[Stage], entries: &mut Vec<Entry>) -> Vec<Task> {
    let (plan, layout) = (library.plan, library.layout);
    assert!(stages.len() <= layout.lead, "the rings have room for every window that is under way");
    let (mut filling, mut keeping_full) = (Vec::new(), Vec::new());
    for (number, stage) in stages.iter().enumerate() {
        for task in &stage.tasks {
            let sent_by_neurons = match task.sharing {
                Sharing::Arrivals(index) if library.senders_deliver(index) => Some(&plan.projections[index]),
                _ => None,
            };
            let lead = if sent_by_neurons.is_some() { 1 } else { layout.lead - number };
            let task = for_whole_window(library, task, lead);
            // With no delay longer than a window, the senders leave nothing to do.
            if sent_by_neurons.is_none_or(|projection| projection.delays.iter().any(|d| *d as usize > layout.window)) {
                keeping_full.push(task.clone());
            }
            filling.push(task);
        }
    }
    add_stage(entries, When::Lead, "lead-in", filling);
    keeping_full
}

/// The task for the window that is `lead` windows after the neurons'. One that keeps nothing from step to step does
/// all steps at once, and any other does them in order.
fn for_whole_window(library: &mut Library, task: &Task, lead: usize) -> Task {
    let (elements, steps) = (task.elements, format!("let steps = window_ahead({lead}u);"));
    let whole = if matches!(task.sharing, Sharing::Arrivals(_)) {
        let call = task.call(&format!("element % {elements}u"));
        let body =
            format!("{steps} step_number = steps.x + element / {elements}u; if step_number < steps.y {{ {call} }}");
        library.task(elements * library.layout.window, Sharing::Other, &body)
    } else {
        let call = task.call("element");
        let body = format!("{steps} for (step_number = steps.x; step_number < steps.y; step_number++) {{ {call} }}");
        library.task(elements, Sharing::Other, &body)
    };
    Task { sweeps: task.sweeps.clone(), only_chooses: task.only_chooses, ..whole }
}

/// The entry point that takes every neuron through a window, as it is being written.
#[derive(Default)]
struct NeuronKernel<'a> {
    /// A branch for each population, and one for the tasks beside them.
    branches: String,
    /// For each lane.
    workgroups: usize,
    /// The most iterations in a step.
    loops: usize,
    tasks: Vec<&'a Task>,
    /// The most stages that end in a barrier in any one population.
    meetings: Vec<&'a Stage>,
}

impl<'a> NeuronKernel<'a> {
    /// `statements` see the number of their workgroup among these as `slice`.
    fn add_workgroups(&mut self, count: usize, statements: &str) {
        let slice = format!("within_lane - {}u", self.workgroups);
        self.branches += &format!("if {slice} < {count}u {{\nlet slice = {slice};\n{statements}}}\n");
        self.workgroups += count;
    }

    fn add_population(&mut self, library: &Library, group: GroupId, stages: &'a [Stage]) {
        let tasks = Vec::from_iter(stages.iter().flat_map(|stage| &stage.tasks));
        let has_slices = tasks.iter().any(|task| task.sharing == Sharing::Slices(group));
        assert!(has_slices || stages.len() == 1, "neurons that share no synapses do not wait for each other");
        let senders = Senders::new(library, group);
        let (width, size) = (if has_slices { SLICE } else { senders.neurons() }, library.plan.groups[group].size);

        let residents = || library.homes.residents.iter().filter(|resident| resident.group == Some(group));
        let fetch = String::from_iter(residents().filter_map(|resident| resident.fetch("neuron")));
        let keep = String::from_iter(residents().filter_map(|resident| resident.keep("neuron")));
        let (sending, sending_loops) = senders.statements(width);
        let start = match has_slices || !sending.is_empty() {
            true => "if member == 0u { atomicStore(&sender_count, 0u); }\nworkgroupBarrier();",
            false => "",
        };
        let step = if has_slices { sliced_step(stages) } else { stage_statements(&stages[0]) };
        // The counter is a local, so that a compiler sees that all members reach each barrier.
        let statements = format!(
            "let element = slice * {MEMBERS}u + member;
            let first_neuron = slice * {width}u;
            let neuron = first_neuron + member;
            let has_neuron = member < {width}u && neuron < {size}u;
            keeps_state = true;
            if has_neuron {{ {fetch} }}
            {start}
            for (var now = dispatch.first_step; now < dispatch.end_step; now++) {{ step_number = now;\n{step} }}
            if has_neuron {{ {keep} }}
            keeps_state = false;
            {sending}"
        );
        self.add_workgroups(size.div_ceil(width), &statements);
        self.loops = self.loops.max(tasks.iter().map(|task| task.loops).sum::<usize>() + sending_loops);
        self.tasks.extend(tasks);
        if has_slices && stages.len() > self.meetings.len() {
            self.meetings = stages.iter().collect();
        }
    }

    fn add_beside(&mut self, tasks: &'a [Task]) {
        let SideBySide { elements, statements } = SideBySide::new(tasks);
        if elements > 0 {
            let statements =
                format!("let element = slice * {MEMBERS}u + member;\nif element < {elements}u {{ {statements} }}");
            self.add_workgroups(elements.div_ceil(MEMBERS), &statements);
        }
        self.tasks.extend(tasks);
    }

    fn finish(self) -> Entry {
        let Self { branches, workgroups, .. } = self;
        Entry {
            name: "neurons".into(),
            kernel: "neurons",
            when: When::Step,
            bank: 0,
            invocations: workgroups * MEMBERS,
            workgroup: MEMBERS,
            body: format!(
                "let within_lane = group % {workgroups}u;
                if enter(group / {workgroups}u, dispatch.first_episode) {{\n{branches}}}"
            ),
            counts: StepCounts::of(self.tasks, &self.meetings),
        }
    }
}

fn stage_statements(stage: &Stage) -> String {
    let statements = |task: &Task| match task.sharing {
        Sharing::Slices(_) => task.call("element"),
        _ => format!("if has_neuron {{ {}}}\n", task.call("neuron")),
    };
    stage.tasks.iter().map(statements).collect()
}

/// One step of a slice, whose members meet after each stage.
fn sliced_step(stages: &[Stage]) -> String {
    let stages = stages.iter().map(|stage| stage.with_barrier(&stage_statements(stage)));
    "if member == 0u { atomicStore(&slice_fired, 0u); }\n".to_owned() + &String::from_iter(stages)
}
