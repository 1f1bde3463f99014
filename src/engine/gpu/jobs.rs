//! Takes jobs in the order of their passes, and gives stages: each job goes in the earliest one that its reads and
//! writes allow. A barrier, or the end of a dispatch, follows each stage.

use std::collections::HashMap;

use crate::ir::{Access, GroupId, Purpose, Resource};

const FENCE: &str = "storageBarrier();";

/// What a job can read or write.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Memory {
    Planned(Resource),
    /// The integer sums of this projection's targets.
    Sums(usize),
    /// The best bid among this population's neurons.
    BestBid(usize),
}

/// A pass, or a part of one that needs no barrier within it.
pub struct Job {
    pub purpose: Purpose,
    pub accesses: Vec<Access<Memory>>,
    /// They do not depend on each other.
    pub tasks: Vec<Task>,
    pub fence: Fence,
}

/// When a job leaves words in a buffer for other members of its workgroup. A barrier that covers those is a *fence*,
/// which waits for the whole device.
#[derive(Clone, PartialEq)]
pub enum Fence {
    Never,
    /// It works on words of other members only if this WGSL expression is true, which it is for all or for none.
    If(String),
    Always,
}

/// A load or a store that a task makes for every element.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sweep {
    pub memory: Memory,
    pub writes: bool,
}

/// WGSL to run for each of some elements of each lane.
#[derive(Clone)]
pub struct Task {
    pub calls: Vec<Call>,
    pub elements: usize,
    pub sharing: Sharing,
    /// The most loop iterations for one element, exits included.
    pub loops: usize,
    /// The buffer of weights that it uses.
    pub bank: usize,
    pub sweeps: Vec<Sweep>,
    /// Whether it only chooses some branches, which `deliver_chosen` then walks.
    pub only_chooses: bool,
}

#[derive(Clone)]
pub enum Call {
    /// A function of the element.
    Function(String),
    /// One that only loads what earlier stages left, and so can go before all others.
    Early(String),
    /// Statements for each element, where one thread does them all.
    Unrolled(Vec<String>),
}

/// What the elements of a task are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Those of a group.
    Elements(GroupId),
    /// The members of the workgroups that each own a slice of a population.
    Slices(GroupId),
    /// Parts of one step's arrivals at this projection. The task keeps nothing from step to step.
    Arrivals(usize),
    Other,
}

pub struct Stage {
    pub purpose: Purpose,
    pub tasks: Vec<Task>,
    /// Those of its jobs.
    pub fences: Vec<Fence>,
}

/// How freely jobs may move.
#[derive(Clone, Copy)]
pub enum Order {
    /// So many steps are under way at once. Spikes with a longer delay were all sent before them.
    Parallel { steps: u32 },
    /// One thread does all jobs, which keep their order, so that values are used soon after they are made.
    Sequential,
}

/// Jobs with equal keys give each element to the same invocation, which can do them one after the other.
type Key = (GroupId, usize);

/// The latest stage that uses some memory, and the key of its users if they all keep to their own elements.
type LastUse = (usize, Option<Key>);

impl From<Access> for Access<Memory> {
    fn from(Access { resource, writes, is_local, delay }: Access) -> Self {
        Self { resource: Memory::Planned(resource), writes, is_local, delay }
    }
}

impl Task {
    pub fn new(function: String, elements: usize, sharing: Sharing) -> Self {
        Self::of(Call::Function(function), elements, sharing)
    }

    pub fn of(call: Call, elements: usize, sharing: Sharing) -> Self {
        Self { calls: vec![call], elements, sharing, loops: 0, bank: 0, sweeps: Vec::new(), only_chooses: false }
    }

    pub fn looping(self, loops: usize) -> Self {
        Self { loops, ..self }
    }

    pub fn in_bank(self, bank: usize) -> Self {
        Self { bank, ..self }
    }

    /// Its statements, for the element that a WGSL expression gives.
    pub fn call(&self, element: &str) -> String {
        let statement = |call: &Call| match call {
            Call::Function(name) | Call::Early(name) => format!("{name}({element}); "),
            Call::Unrolled(_) => unreachable!("only one thread's tasks are unrolled"),
        };
        let (early, others): (Vec<_>, Vec<_>) = self.calls.iter().partition(|call| matches!(call, Call::Early(_)));
        early.into_iter().chain(others).map(statement).collect()
    }

    /// Its statements for all its elements.
    pub fn unrolled(&self) -> String {
        let statement = |(element, call): (usize, &Call)| match call {
            Call::Function(name) | Call::Early(name) => format!("{name}({element}u);\n"),
            Call::Unrolled(statements) => statements[element].clone(),
        };
        (0..self.elements)
            .flat_map(|element| self.calls.iter().map(move |call| (element, call)))
            .map(statement)
            .collect()
    }
}

impl Job {
    fn key(&self) -> Option<Key> {
        match self.tasks[..] {
            [Task { sharing: Sharing::Elements(group), bank, .. }] => Some((group, bank)),
            _ => None,
        }
    }
}

impl Stage {
    /// The fences that it has even if no condition holds. They are counted in the WGSL, so that the two cannot part.
    pub fn certain_fences(&self) -> usize {
        self.with_barrier("").matches(FENCE).count() * usize::from(self.fences.contains(&Fence::Always))
    }

    /// Its `statements`, and the barrier after them.
    pub fn with_barrier(&self, statements: &str) -> String {
        if self.fences.contains(&Fence::Always) && !self.fences.iter().any(|fence| matches!(fence, Fence::If(_))) {
            return format!("{statements}{FENCE} workgroupBarrier();\n");
        }
        let conditions = self.fences.iter().filter_map(|fence| match fence {
            Fence::Never => None,
            Fence::If(condition) => Some(condition.as_str()),
            Fence::Always => Some("true"),
        });
        match Vec::from_iter(conditions).join(" || ") {
            condition if condition.is_empty() => format!("{statements}workgroupBarrier();\n"),
            // The owners of those words have written them without a fence.
            condition => format!(
                "{{ let crosses = {condition};
                if crosses {{ {FENCE} }}
                {statements}
                if crosses {{ {FENCE} }}
                workgroupBarrier(); }}\n"
            ),
        }
    }
}

pub fn into_stages(jobs: Vec<Job>, order: Order) -> Vec<Stage> {
    let (mut stages, mut fused) = (Vec::<Stage>::new(), HashMap::new());
    for (number, mut job) in stage_numbers(&jobs, order).into_iter().zip(jobs) {
        if number == stages.len() {
            stages.push(Stage { purpose: job.purpose, tasks: Vec::new(), fences: Vec::new() });
        }
        let stage = &mut stages[number];
        stage.purpose = stage.purpose.max(job.purpose);
        stage.fences.push(job.fence.clone());
        if job.key().is_some() {
            let sweep = |access: &Access<Memory>| Sweep { memory: access.resource, writes: access.writes };
            job.tasks[0].sweeps.extend(job.accesses.iter().map(sweep));
        }
        let place = job.key().map(|key| *fused.entry((number, key)).or_insert(stage.tasks.len()));
        match place.and_then(|place| stage.tasks.get_mut(place)) {
            Some(earlier) => job.tasks.into_iter().for_each(|task| {
                earlier.calls.extend(task.calls);
                earlier.sweeps.extend(task.sweeps);
                earlier.loops += task.loops;
            }),
            None => stage.tasks.extend(job.tasks),
        }
    }
    stages
}

fn stage_numbers(jobs: &[Job], order: Order) -> Vec<usize> {
    let horizon = if let Order::Parallel { steps } = order { steps } else { 1 };
    // By the memory, and by whether it is written.
    let mut last_uses = HashMap::<(Memory, bool), LastUse>::new();
    let (mut numbers, mut previous) = (Vec::new(), None);
    let after = |(stage, users): LastUse, key: Option<Key>| stage + usize::from(key.is_none() || key != users);
    for job in jobs {
        let accesses = || job.accesses.iter().filter(|access| access.delay < horizon);
        let key_of = |access: &Access<Memory>| job.key().filter(|_| access.is_local);
        let mut stage = previous.map_or(0, |previous| after(previous, job.key()));
        for access in accesses() {
            let conflicts = [true, false].into_iter().filter(|other_writes| *other_writes || access.writes);
            for last_use in conflicts.filter_map(|writes| last_uses.get(&(access.resource, writes))) {
                stage = stage.max(after(*last_use, key_of(access)));
            }
        }
        for access in accesses() {
            let last_use = last_uses.entry((access.resource, access.writes)).or_insert((stage, key_of(access)));
            if last_use.0 < stage {
                *last_use = (stage, key_of(access));
            } else if last_use.0 == stage && last_use.1 != key_of(access) {
                last_use.1 = None;
            }
        }
        previous = matches!(order, Order::Sequential).then_some((stage, job.key()));
        numbers.push(stage);
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each access is a projection's sums, whether they are written and locally, and a delay.
    fn job(group: usize, accesses: &[(usize, bool, bool, u32)]) -> Job {
        let access =
            |&(sums, writes, is_local, delay)| Access { resource: Memory::Sums(sums), writes, is_local, delay };
        let tasks = vec![Task::new("f".into(), 1, Sharing::Elements(GroupId(group)))];
        Job { purpose: Purpose::Deliver, accesses: accesses.iter().map(access).collect(), tasks, fence: Fence::Never }
    }

    /// A software adapter runs a workgroup on one thread, and so would not show a missing fence.
    #[test]
    fn a_stage_has_the_fences_that_its_jobs_need() {
        let written = |fences: &[Fence]| {
            let stage = Stage { purpose: Purpose::Learn, tasks: Vec::new(), fences: fences.to_vec() };
            let text = Vec::from_iter(stage.with_barrier("work(); ").split_whitespace()).join(" ");
            (text, stage.certain_fences())
        };
        let fenced_if = |condition: &str| {
            let fence = "if crosses { storageBarrier(); }";
            format!("{{ let crosses = {condition}; {fence} work(); {fence} workgroupBarrier(); }}")
        };
        let [a, b] = ["a", "b"].map(|condition| Fence::If(condition.into()));
        assert_eq!(written(&[Fence::Never]), ("work(); workgroupBarrier();".into(), 0));
        assert_eq!(
            written(&[Fence::Never, Fence::Always]),
            ("work(); storageBarrier(); workgroupBarrier();".into(), 1)
        );
        assert_eq!(written(&[a.clone(), Fence::Never, b]), (fenced_if("a || b"), 0));
        assert_eq!(written(&[a, Fence::Always]), (fenced_if("a || true"), 2));
    }

    #[test]
    fn a_job_waits_only_for_what_other_invocations_touch() {
        let jobs = [
            job(1, &[(0, true, true, 0)]),
            job(1, &[(0, false, true, 0), (1, true, true, 0)]),
            job(1, &[(1, false, false, 0)]),
            job(2, &[(1, false, false, 3)]),
            job(1, &[(1, true, true, 0)]),
        ];
        assert_eq!(stage_numbers(&jobs, Order::Parallel { steps: 1 }), [0, 0, 1, 0, 2]);
        assert_eq!(stage_numbers(&jobs, Order::Parallel { steps: 4 }), [0, 0, 1, 1, 2]);
        assert_eq!(stage_numbers(&jobs, Order::Sequential), [0, 0, 1, 2, 3]);
    }
}
