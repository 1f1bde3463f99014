//! Takes stages of tasks, and gives entry points in which each element has an invocation of its own.

use std::cmp::Reverse;

use super::dispatch::When;
use super::jobs::{Stage, Sweep, Task};
use super::layout::Layout;

pub const SMALL_WORKGROUP: usize = 64;
/// The largest that WebGPU's baseline allows.
pub const LARGE_WORKGROUP: usize = 256;
/// The invocations that run in step on most GPUs.
pub const WARP: usize = 32;

pub struct Entry {
    pub name: String,
    /// Its name in a profile.
    pub kernel: &'static str,
    pub when: When,
    pub bank: usize,
    /// For each lane.
    pub invocations: usize,
    pub workgroup: usize,
    /// What its invocations do with the number `group` of their workgroup, and their own number `member` in it.
    pub body: String,
    /// In each step.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub counts: StepCounts,
}

/// What decides the time of a step in which nothing fires.
#[derive(Default)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub struct StepCounts {
    /// What its tasks load and store for every element.
    pub sweeps: Vec<Sweep>,
    pub barriers: usize,
    /// The barriers that also wait for the writes to the buffers.
    pub fences: usize,
}

impl Entry {
    pub fn source(&self, layout: &Layout) -> String {
        let Self { name, workgroup, body, .. } = self;
        let number = "id.y * grid.x + id.x";
        let group = if layout.driver.is_reversed { &format!("grid.x * grid.y - 1u - ({number})") } else { number };
        let canary = if layout.driver.may_cut_loops { "check_loops();" } else { "" };
        format!(
            "@compute @workgroup_size({workgroup})
            fn {name}(
                @builtin(workgroup_id) id: vec3<u32>,
                @builtin(num_workgroups) grid: vec3<u32>,
                @builtin(local_invocation_index) member: u32,
            ) {{
                let group = {group};
                {body}
                {canary}
            }}\n"
        )
    }
}

/// Tasks that do not depend on each other, with their elements numbered in one row.
pub struct SideBySide {
    pub elements: usize,
    /// The statements for `element`.
    pub statements: String,
}

impl SideBySide {
    pub fn new<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Self {
        let mut tasks = Vec::from_iter(tasks.into_iter().filter(|task| task.elements > 0));
        // Tasks of whole warps come first, so that no warp is split between two of them.
        tasks.sort_by_key(|task| Reverse(task.elements % WARP == 0));
        let delivery = if tasks.iter().any(|task| task.only_chooses) { "deliver_chosen();\n" } else { "" };
        Self { elements: elements(&tasks), statements: find_task(&tasks, 0) + delivery }
    }
}

fn elements(tasks: &[&Task]) -> usize {
    tasks.iter().map(|task| task.elements).sum()
}

/// A binary search among tasks whose elements start at `first`.
fn find_task(tasks: &[&Task], first: usize) -> String {
    if tasks.len() < 2 {
        return tasks.iter().map(|task| task.call(&format!("element - {first}u"))).collect();
    }
    let (lower, upper) = tasks.split_at(tasks.len() / 2);
    let middle = first + elements(lower);
    format!("if element < {middle}u {{ {} }} else {{ {} }}\n", find_task(lower, first), find_task(upper, middle))
}

/// Adds an entry point for each bank that the tasks use.
pub fn add_stage(entries: &mut Vec<Entry>, when: When, kernel: &'static str, mut tasks: Vec<Task>) {
    tasks.retain(|task| task.elements > 0);
    tasks.sort_by_key(|task| task.bank);
    for tasks in tasks.chunk_by(|a, b| a.bank == b.bank) {
        let SideBySide { elements, statements } = SideBySide::new(tasks);
        let body = format!(
            "let invocation = group * {SMALL_WORKGROUP}u + member;
            let element = invocation % {elements}u;
            if enter(invocation / {elements}u, dispatch.first_episode) {{\n{statements}}}"
        );
        entries.push(Entry {
            name: format!("stage_{}", entries.len()),
            kernel,
            when,
            bank: tasks[0].bank,
            invocations: elements,
            workgroup: SMALL_WORKGROUP,
            body,
            counts: StepCounts::of(tasks, &[]),
        });
    }
}

impl StepCounts {
    /// `meetings` are the stages that end in a barrier.
    pub fn of<'a>(tasks: impl IntoIterator<Item = &'a Task>, meetings: &[&Stage]) -> Self {
        Self {
            sweeps: tasks.into_iter().flat_map(|task| task.sweeps.iter().copied()).collect(),
            barriers: meetings.len(),
            fences: meetings.iter().map(|stage| stage.certain_fences()).sum(),
        }
    }
}
