//! Takes the jobs of an episode, and gives a module with entry points, in the way of each schedule.

use super::dispatch::When;
use super::jobs::{Job, Order, Stage, Task, into_stages};
use super::layout::Layout;
use super::library::Library;
use super::slices::SLICE_TEAM;
use super::window;
use crate::engine::Schedule;
use crate::ir::{EpisodeParts, EpisodePasses, FieldId, Plan, Role};

const SMALL_WORKGROUP: usize = 64;
const LARGE_WORKGROUP: usize = 256;

pub struct Entry {
    pub name: String,
    /// Its name in a profile.
    pub kernel: &'static str,
    pub when: When,
    pub bank: usize,
    /// For each lane.
    pub invocations: usize,
    pub workgroup: usize,
}

/// A module, with its entry points in the order of their launch.
pub struct Shader {
    pub source: String,
    pub entries: Vec<Entry>,
    /// The most loop iterations of one invocation in a step, and at the two ends of an episode together.
    pub loops: [usize; 2],
}

type Stages = EpisodeParts<Vec<Stage>>;

impl Shader {
    pub fn setup(plan: &Plan, layout: &Layout) -> Self {
        let mut library = Library::new(plan, layout, plan.passes.of_phase(0), false);
        let stages = [When::Draw, When::Fork, When::Join].into_iter().zip(library.setup_tasks());
        separate(library, stages.map(|(when, tasks)| (when, "set up", tasks)))
    }

    pub fn episodes(plan: &Plan, layout: &Layout, passes: &EpisodePasses) -> Self {
        let mut library = Library::new(plan, layout, passes, layout.schedule == Schedule::Thread);
        let (mut jobs, step_by_step) = (library.episode_jobs(), Order::Parallel { steps: 1 });
        match layout.schedule {
            Schedule::Thread => one_thread(library, &jobs.map(|jobs| into_stages(jobs, Order::Sequential))),
            Schedule::Workgroup => one_workgroup(library, &jobs.map(|jobs| into_stages(jobs, step_by_step))),
            Schedule::Window => {
                let step = std::mem::take(&mut jobs.step);
                windows(library, step, jobs.map(|jobs| into_stages(jobs, step_by_step)))
            }
            _ => each_stage(library, jobs.map(|jobs| into_stages(jobs, step_by_step))),
        }
    }
}

fn each_stage(library: Library, Stages { begin, step, end, close }: Stages) -> Shader {
    let parts = [(When::Begin, begin), (When::Step, step), (When::End, end), (When::Close, close)];
    let launches = |(when, stages): (When, Vec<Stage>)| {
        stages.into_iter().map(move |stage| (when, stage.purpose.name(), stage.tasks))
    };
    separate(library, parts.into_iter().flat_map(launches))
}

/// `stages` has those of the episode's two ends.
fn windows(mut library: Library, step: Vec<Job>, stages: Stages) -> Shader {
    let window::Kernels { lead_up, neurons, workgroups, loops } = window::kernels(&mut library, step);
    let mut shader = each_stage(library, Stages { step: lead_up, ..stages });
    let (name, invocations) = ("neurons", workgroups * SLICE_TEAM);
    shader.source += &entry_point(name, SLICE_TEAM, &neurons);
    let entry =
        Entry { name: name.into(), kernel: name, when: When::Step, bank: 0, invocations, workgroup: SLICE_TEAM };
    let place = shader.entries.partition_point(|entry| matches!(entry.when, When::Begin | When::Step));
    shader.entries.insert(place, entry);
    Shader { loops: [loops, 0], ..shader }
}

fn entry_point(name: &str, workgroup: usize, body: &str) -> String {
    format!(
        "@compute @workgroup_size({workgroup})
        fn {name}(
            @builtin(workgroup_id) id: vec3<u32>,
            @builtin(num_workgroups) grid: vec3<u32>,
            @builtin(local_invocation_index) member: u32,
        ) {{
            let group = id.y * grid.x + id.x;
            {body}
            check_loops();
        }}\n"
    )
}

/// An entry point for each stage and bank, with an invocation for each element of each task.
fn separate(library: Library, stages: impl Iterator<Item = (When, &'static str, Vec<Task>)>) -> Shader {
    let (mut source, mut entries) = (library.text, Vec::new());
    for (when, kernel, mut stage) in stages {
        stage.retain(|task| task.elements > 0);
        stage.sort_by_key(|task| task.bank);
        for tasks in stage.chunk_by(|a, b| a.bank == b.bank) {
            let (mut calls, mut invocations) = (String::new(), 0);
            for task @ Task { elements, .. } in tasks {
                let element = format!("element - {invocations}u");
                calls += &format!("if {element} < {elements}u {{ {}}}\n", task.call(&element));
                invocations += elements;
            }
            let body = format!(
                "let invocation = group * {SMALL_WORKGROUP}u + member;
                let element = invocation % {invocations}u;
                if enter(invocation / {invocations}u, dispatch.first_episode) {{\n{calls}}}"
            );
            let name = format!("stage_{}", entries.len());
            source += &entry_point(&name, SMALL_WORKGROUP, &body);
            entries.push(Entry { name, kernel, when, bank: tasks[0].bank, invocations, workgroup: SMALL_WORKGROUP });
        }
    }
    Shader { source, entries, loops: [0; 2] }
}

/// The loops over episodes and steps. `write` gives the code of a stage and its most loop iterations.
fn episode_loop(stages: &Stages, lane: &str, write: impl Fn(&Stage) -> (String, usize)) -> (String, [usize; 2]) {
    let [(begin, begin_loops), (step, step_loops), (end, end_loops), (close, close_loops)] =
        [&stages.begin, &stages.step, &stages.end, &stages.close].map(|stages| {
            let (code, loops): (String, Vec<usize>) = stages.iter().map(&write).unzip();
            (code, loops.iter().sum::<usize>())
        });
    let code = format!(
        "for (var first = dispatch.first_episode; enter({lane}, first); first += dispatch.replicas) {{
            if dispatch.begin != 0u {{\n{begin}}}
            for (var now = dispatch.first_step; now < dispatch.end_step; now++) {{
                step_number = now;\n{step}
            }}
            if dispatch.end != 0u {{\n{end}}}
            if dispatch.close != 0u {{\n{close}}}
        }}"
    );
    (code, [step_loops + 1, begin_loops + end_loops + close_loops + 3])
}

fn looping(library: Library, body: &str, loops: [usize; 2], invocations: usize, workgroup: usize) -> Shader {
    let entry =
        Entry { name: "episodes".into(), kernel: "episodes", when: When::Always, bank: 0, invocations, workgroup };
    Shader { source: library.text + &entry_point(&entry.name, workgroup, body), entries: vec![entry], loops }
}

/// A workgroup for each lane, whose members meet after each stage.
fn one_workgroup(library: Library, stages: &Stages) -> Shader {
    let widest = stages.step.iter().flat_map(|stage| &stage.tasks).map(|task| task.elements).fold(0, usize::max);
    let size = if widest <= SMALL_WORKGROUP { SMALL_WORKGROUP } else { LARGE_WORKGROUP };
    let (body, loops) = episode_loop(stages, "group", |stage| {
        let call = |task @ Task { elements, .. }: &Task| match *elements <= size {
            true => format!("if member < {elements}u {{ {}}}\n", task.call("member")),
            false => format!(
                "for (var element = member; element < {elements}u; element += {size}u) {{ {}}}\n",
                task.call("element")
            ),
        };
        let loops = stage.tasks.iter().map(|task| task.elements.div_ceil(size) * (task.loops + 1) + 2).sum();
        (stage.tasks.iter().map(call).collect::<String>() + "storageBarrier();\n", loops)
    });
    looping(library, &body, loops, size, size)
}

/// A thread for each lane. Every call is written out, so that all indices are constants.
fn one_thread(library: Library, stages: &Stages) -> Shader {
    let (plan, layout) = (library.plan, library.layout);
    let each = |function: &str, first: &str, elements: usize| -> String {
        (0..elements).map(|element| format!("{function}({first}{element}u);\n")).collect()
    };
    let (episodes, loops) = episode_loop(stages, "mine", |stage| {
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
        let (matrix, learns) = (shards[0].matrix, library.learns(index));
        fetch += &each("fetch_weight", &format!("{matrix}, "), matrix.size);
        keep += &each("keep_weight", &format!("{matrix}, "), if learns { matrix.size } else { 0 });
    }
    let body = format!(
        "let mine = group * {SMALL_WORKGROUP}u + member;
        if !enter(mine, dispatch.first_episode) {{ return; }}\n{fetch}{episodes}\nforget_addresses();\n{keep}"
    );
    looping(library, &body, loops, 1, SMALL_WORKGROUP)
}
