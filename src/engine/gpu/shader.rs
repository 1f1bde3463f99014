//! Turns stages into entry points, in the way of each schedule.

use super::layout::Layout;
use super::library::Library;
use super::stages::{Stage, Stages, Task};
use super::window::{self, SLICE_TEAM};
use crate::engine::Schedule;
use crate::ir::{FieldId, Mode, Plan, Role};

const SMALL_WORKGROUP: usize = 64;
const LARGE_WORKGROUP: usize = 256;

/// When an entry point is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Begin,
    Step,
    End,
    Close,
    /// It loops over episodes and steps by itself.
    Always,
    Draw,
    Fork,
    Join,
}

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

impl Shader {
    pub fn setup(plan: &Plan, layout: &Layout) -> Self {
        let mut library = Library::new(plan, layout, &plan.phases[0].mode, false);
        let stages = library.setup();
        let stages = [When::Draw, When::Fork, When::Join].into_iter().zip(stages);
        separate(library, stages.map(|(when, stage)| (when, "set up", stage)))
    }

    pub fn episodes(plan: &Plan, layout: &Layout, mode: &Mode) -> Self {
        let mut library = Library::new(plan, layout, mode, layout.schedule == Schedule::Thread);
        let stages = library.stages();
        match layout.schedule {
            Schedule::Thread => one_thread(library, &stages),
            Schedule::Workgroup => one_workgroup(library, &stages),
            Schedule::Window => windows(library, stages),
            _ => each_stage(library, stages),
        }
    }
}

fn each_stage(library: Library, Stages { begin, step, end, close }: Stages) -> Shader {
    let step = step.into_iter().map(|(kernel, stage)| (When::Step, kernel, stage));
    let close = close.into_iter().map(|stage| (When::Close, "close", stage));
    separate(
        library,
        [(When::Begin, "begin", begin)].into_iter().chain(step).chain([(When::End, "end", end)]).chain(close),
    )
}

fn windows(mut library: Library, stages: Stages) -> Shader {
    let tasks = Vec::from_iter(stages.step.iter().flat_map(|(_, stage)| stage));
    let (body, workgroups, loops) = window::neurons(library.plan, &tasks);
    let step = window::lead_up(&mut library, &tasks);
    let mut shader = each_stage(library, Stages { step, ..stages });
    let (name, invocations) = ("neurons", workgroups * SLICE_TEAM);
    shader.source += &entry_point(name, SLICE_TEAM, &body);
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
fn separate(library: Library, stages: impl Iterator<Item = (When, &'static str, Stage)>) -> Shader {
    let (mut source, mut entries) = (library.text, Vec::new());
    for (when, kernel, mut stage) in stages {
        stage.retain(|task| task.elements > 0);
        stage.sort_by_key(|task| task.bank);
        for tasks in stage.chunk_by(|a, b| a.bank == b.bank) {
            let (mut calls, mut invocations) = (String::new(), 0);
            for Task { function, elements, .. } in tasks {
                calls +=
                    &format!("if element - {invocations}u < {elements}u {{ {function}(element - {invocations}u); }}\n");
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
    let ((begin, begin_loops), (end, end_loops)) = (write(&stages.begin), write(&stages.end));
    let (step, step_loops): (String, Vec<usize>) = stages.step.iter().map(|(_, stage)| write(stage)).unzip();
    let (close, close_loops): (String, Vec<usize>) = stages.close.iter().map(&write).unzip();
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
    (code, [step_loops.iter().sum::<usize>() + 1, begin_loops + end_loops + close_loops.iter().sum::<usize>() + 3])
}

fn looping(library: Library, body: &str, loops: [usize; 2], invocations: usize, workgroup: usize) -> Shader {
    let entry =
        Entry { name: "episodes".into(), kernel: "episodes", when: When::Always, bank: 0, invocations, workgroup };
    Shader { source: library.text + &entry_point(&entry.name, workgroup, body), entries: vec![entry], loops }
}

/// A workgroup for each lane, whose members meet after each stage.
fn one_workgroup(library: Library, stages: &Stages) -> Shader {
    let widest = stages.step.iter().flat_map(|(_, stage)| stage).map(|task| task.elements).fold(0, usize::max);
    let size = if widest <= SMALL_WORKGROUP { SMALL_WORKGROUP } else { LARGE_WORKGROUP };
    let (body, loops) = episode_loop(stages, "group", |stage| {
        let call = |Task { function, elements, .. }: &Task| match *elements <= size {
            true => format!("if member < {elements}u {{ {function}(member); }}\n"),
            false => format!(
                "for (var element = member; element < {elements}u; element += {size}u) {{ {function}(element); }}\n"
            ),
        };
        let loops = stage.iter().map(|task| task.elements.div_ceil(size) * (task.loops + 1) + 2).sum();
        (stage.iter().map(call).collect::<String>() + "storageBarrier();\n", loops)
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
        let calls = stage.iter().map(|task| each(&task.function, "", task.elements)).collect();
        (calls, stage.iter().map(|task| task.elements * task.loops).sum())
    });
    let (mut fetch, mut keep) = (String::new(), String::new());
    let is_constant =
        |field: FieldId| plan.fields[field].role == Role::Setting && plan.initial.iter().any(|(id, _)| *id == field);
    for (field, region) in plan.field_ids().zip(&layout.fields).filter(|(id, _)| plan.fields[*id].role != Role::Scratch)
    {
        fetch += &each("fetch_state", &format!("{region}, "), region.size);
        keep += &each("keep_state", &format!("{region}, "), if is_constant(field) { 0 } else { region.size });
    }
    for (index, pieces) in layout.pieces.iter().enumerate().filter(|(index, _)| !plan.projections[*index].shared) {
        let (matrix, learns) = (pieces[0].matrix, library.mode.learns[index]);
        fetch += &each("fetch_weight", &format!("{matrix}, "), matrix.size);
        keep += &each("keep_weight", &format!("{matrix}, "), if learns { matrix.size } else { 0 });
    }
    let body = format!(
        "let mine = group * {SMALL_WORKGROUP}u + member;
        if !enter(mine, dispatch.first_episode) {{ return; }}\n{fetch}{episodes}\nforget_addresses();\n{keep}"
    );
    looping(library, &body, loops, 1, SMALL_WORKGROUP)
}
