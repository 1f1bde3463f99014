//! Takes the jobs of an episode, and gives a module with entry points, in the way of each schedule.

use super::dispatch::When;
use super::entry::{Entry, LARGE_WORKGROUP, SMALL_WORKGROUP, StepCounts, add_stage};
use super::homes::{Homes, Resident};
use super::jobs::{Fence, Job, Order, Stage, Task, into_stages};
use super::layout::Layout;
use super::library::Library;
use super::{slices, window};
use crate::engine::Schedule;
use crate::ir::{EpisodeParts, FieldId, Plan, Role};

const STEP_BY_STEP: Order = Order::Parallel { steps: 1 };
/// Otherwise a compiler works out every address before the first step, and holds each in a register.
const FRESH_ADDRESSES: &str = "lane |= zero & now; trial |= zero & now; let member = member | (zero & now);";

/// A module, with its entry points in the order of their launch.
pub struct Shader {
    pub source: String,
    pub entries: Vec<Entry>,
    /// The most loop iterations of one invocation in a step, and at the two ends of an episode together.
    pub loops: [usize; 2],
    /// As its kernels see it.
    pub layout: Layout,
}

type Jobs = EpisodeParts<Vec<Job>>;
type Stages = EpisodeParts<Vec<Stage>>;

impl Shader {
    pub fn setup(plan: &Plan, layout: &Layout) -> Self {
        let (homes, mut entries) = (Homes::none(), Vec::new());
        let mut library = Library::new(plan, layout, plan.passes.of_phase(0), &homes, false);
        for (when, tasks) in [When::Draw, When::Fork, When::Join].into_iter().zip(library.setup_tasks()) {
            add_stage(&mut entries, when, "set up", tasks);
        }
        Self::new(library, entries, [0; 2])
    }

    pub fn episodes(plan: &Plan, layout: &Layout, mode: usize) -> Self {
        let (passes, mut layout) = (&plan.passes.modes[mode], layout.for_mode(plan, mode));
        let homes = Homes::assign(plan, passes, &mut layout);
        let mut library = Library::new(plan, &layout, passes, &homes, layout.schedule == Schedule::Thread);
        let jobs = library.episode_jobs();
        match layout.schedule {
            Schedule::Thread => one_thread(library, &jobs.map(|jobs| into_stages(jobs, Order::Sequential))),
            Schedule::Workgroup => one_workgroup(library, jobs),
            _ => each_stage(library, jobs),
        }
    }

    fn new(library: Library, entries: Vec<Entry>, loops: [usize; 2]) -> Self {
        let entry_points = String::from_iter(entries.iter().map(|entry| entry.source(library.layout)));
        Self { source: library.text + &entry_points, entries, loops, layout: library.layout.clone() }
    }

    /// The launches with which it gets ahead of its neurons, before the first steps of a round.
    pub fn lead(&self) -> usize {
        if self.entries.iter().any(|entry| entry.when == When::Lead) { self.layout.lead } else { 0 }
    }
}

/// A dispatch for each stage, apart from the steps of the `window` schedule.
fn each_stage(mut library: Library, Jobs { begin, step, end, close }: Jobs) -> Shader {
    let (mut entries, mut loops) = (Vec::new(), 0);
    for (when, jobs) in [(When::Begin, begin), (When::Step, step), (When::End, end), (When::Close, close)] {
        if when == When::Step && library.layout.schedule == Schedule::Window {
            loops = window::add_entries(&mut library, jobs, &mut entries);
        } else {
            for stage in into_stages(jobs, STEP_BY_STEP) {
                add_stage(&mut entries, when, stage.purpose.name(), stage.tasks);
            }
        }
    }
    Shader::new(library, entries, [loops, 0])
}

/// The loops over episodes and steps. `write` gives the code of a stage and its most loop iterations.
fn episode_loop(
    stages: &Stages,
    lane: &str,
    [before_step, after_steps]: [&str; 2],
    write: impl Fn(&Stage) -> (String, usize),
) -> (String, [usize; 2]) {
    let [(begin, begin_loops), (step, step_loops), (end, end_loops), (close, close_loops)] =
        [&stages.begin, &stages.step, &stages.end, &stages.close].map(|stages| {
            let (code, loops): (String, Vec<usize>) = stages.iter().map(&write).unzip();
            (code, loops.iter().sum::<usize>())
        });
    let code = format!(
        "for (var first = dispatch.first_episode; enter({lane}, first); first += dispatch.replicas) {{
            if dispatch.begin != 0u {{\n{begin}}}
            for (var now = dispatch.first_step; now < dispatch.end_step; now++) {{
                step_number = now;\n{before_step}\n{step}
            }}
            {after_steps}
            if dispatch.end != 0u {{\n{end}}}
            if dispatch.close != 0u {{\n{close}}}
        }}"
    );
    (code, [step_loops + 1, begin_loops + end_loops + close_loops + 3])
}

/// The entry point that loops over episodes and steps by itself.
fn looping(body: String, invocations: usize, workgroup: usize, counts: StepCounts) -> Vec<Entry> {
    let (name, when) = ("episodes", When::Always);
    vec![Entry { name: name.into(), kernel: name, when, bank: 0, invocations, workgroup, body, counts }]
}

/// A workgroup for each lane, whose members meet after each stage.
fn one_workgroup(library: Library, mut jobs: Jobs) -> Shader {
    // Fences cost little outside the steps.
    [&mut jobs.begin, &mut jobs.end, &mut jobs.close].into_iter().flatten().for_each(|job| job.fence = Fence::Always);
    let stages = jobs.map(|jobs| into_stages(jobs, STEP_BY_STEP));
    let step_tasks = || stages.step.iter().flat_map(|stage| &stage.tasks);
    let widest = step_tasks().map(|task| task.elements).fold(0, usize::max);
    let size = if widest <= SMALL_WORKGROUP { SMALL_WORKGROUP } else { LARGE_WORKGROUP };
    let for_each = |elements: usize, statements: String| match elements <= size {
        true => format!("if member < {elements}u {{ let element = member; {statements}}}\n"),
        false => format!("for (var element = member; element < {elements}u; element += {size}u) {{ {statements}}}\n"),
    };
    let (episodes, [step_loops, episode_loops]) =
        episode_loop(&stages, "group", [FRESH_ADDRESSES, "storageBarrier();"], |stage| {
            let statements = stage.tasks.iter().map(|task| for_each(task.elements, task.call("element")));
            let loops = stage.tasks.iter().map(|task| task.elements.div_ceil(size) * (task.loops + 1) + 2).sum();
            (stage.with_barrier(&String::from_iter(statements)), loops)
        });

    let residents = &library.homes.residents;
    let copy_all = |copy: fn(&Resident, &str) -> Option<String>| -> String {
        let copy_one = |resident: &Resident| Some(for_each(resident.region.size, copy(resident, "element")?));
        residents.iter().filter_map(copy_one).collect()
    };
    let (fetch, keep) = (copy_all(Resident::fetch), copy_all(Resident::keep));
    let copying_loops: usize = residents.iter().map(|resident| 2 * (resident.region.size / size + 2)).sum();
    let body = format!(
        "keeps_state = true;
        if enter(group, dispatch.first_episode) {{\n{fetch}workgroupBarrier();\n{episodes}\n{keep}}}"
    );
    let counts = StepCounts::of(step_tasks(), &Vec::from_iter(&stages.step));
    Shader::new(library, looping(body, size, size, counts), [step_loops, episode_loops + copying_loops])
}

/// A thread for each lane. Every call is written out, so that all indices are constants.
fn one_thread(library: Library, stages: &Stages) -> Shader {
    let (plan, layout) = (library.plan, library.layout);
    let each = |function: &str, first: &str, elements: usize| -> String {
        (0..elements).map(|element| format!("{function}({first}{element}u);\n")).collect()
    };
    let (episodes, loops) = episode_loop(stages, "mine", [""; 2], |stage| {
        let loops = stage.tasks.iter().map(|task| task.elements * task.loops).sum();
        (stage.tasks.iter().map(Task::unrolled).collect(), loops)
    });
    let (mut fetch, mut keep) = (String::new(), String::new());
    let is_constant =
        |field: FieldId| plan.fields[field].role == Role::Setting && plan.initial.iter().any(|(id, _)| *id == field);
    for (field, region) in plan.field_ids().zip(&layout.fields).filter(|(id, _)| plan.fields[*id].role != Role::Scratch)
    {
        fetch += &each("fetch_state", &format!("{region}, "), region.size);
        keep += &each("keep_state", &format!("{region}, "), if is_constant(field) { 0 } else { region.size });
    }
    for (index, shards) in layout.shards.iter().enumerate().filter(|(index, _)| !plan.projections[*index].shared) {
        let (matrix, learns) = (shards[0].matrix, slices::learns(library.passes, index));
        fetch += &each("fetch_weight", &format!("{matrix}, "), matrix.size);
        keep += &each("keep_weight", &format!("{matrix}, "), if learns { matrix.size } else { 0 });
    }
    let body = format!(
        "let mine = group * {SMALL_WORKGROUP}u + member;
        if !enter(mine, dispatch.first_episode) {{ return; }}\n{fetch}{episodes}\nforget_addresses();\n{keep}"
    );
    Shader::new(library, looping(body, 1, SMALL_WORKGROUP, StepCounts::default()), loops)
}
