//! How trials are packed, populations sliced and fields placed in a slice's arena.
//!
//! A group's elements are its rows. A row has one word for each trial of the pack, side by side, so the same code
//! fills SIMD lanes with the neurons of a large network or with the trials of a small one.

use std::collections::HashSet;
use std::ops::Range;

use super::choice::{SLICE_ALIGN, choose, has_sliced_storage, is_worth_sharing};
use super::history::History;
use super::rest::sleeping_groups;
use super::vector::{Vector, WIDTH};
use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{Action, Drive, FieldId, GroupId, GroupKind, Pass, Plan, Slot, Sparse, TRIAL};

const MAX_LANES: usize = 256;
/// The longest window in which slices draw for each other.
const MOST_STEPS_AHEAD: u32 = 64;

/// Tapes run on this many vectors at a time, so every buffer has room for a multiple of it.
pub const STRIDE: usize = 4;
/// The most that they run on at a time. A buffer that repeats has this many, unless it is a single vector.
pub const BLOCK: usize = MAX_LANES / WIDTH;

/// Part of an arena. The vector for position `k` of a group is `start + (k & mask)`, so a short buffer repeats.
#[derive(Clone, Copy, PartialEq)]
pub struct Buffer {
    pub start: usize,
    pub vectors: usize,
    pub mask: usize,
}

impl Buffer {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.vectors
    }

    /// With the padding, in which a short buffer's contents must repeat.
    pub fn room(self) -> Range<usize> {
        self.start..self.start + if self.repeats() { self.mask + 1 } else { self.vectors.next_multiple_of(STRIDE) }
    }

    pub fn repeats(self) -> bool {
        self.mask != usize::MAX
    }

    pub fn fill(self, arena: &mut [Vector], word: u32) {
        arena[self.room()].fill(Vector::splat(word));
    }
}

/// Hands out the vectors of an arena.
#[derive(Default)]
pub struct Allocator {
    pub vectors: usize,
}

impl Allocator {
    pub fn whole(&mut self, vectors: usize) -> Buffer {
        self.take(vectors, usize::MAX)
    }

    /// `vectors` is a power of two.
    pub fn repeating(&mut self, vectors: usize) -> Buffer {
        self.take(vectors, if vectors == 1 { 0 } else { BLOCK - 1 })
    }

    fn take(&mut self, vectors: usize, mask: usize) -> Buffer {
        let buffer = Buffer { start: self.vectors, vectors, mask };
        // An odd pitch keeps equal positions of different buffers out of one cache set.
        self.vectors += buffer.room().len() | 1;
        buffer
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    size: usize,
    sliced: bool,
    /// The rows that a slice has room for.
    pub rows: usize,
    /// 1 where all trials of the pack share the group.
    pub lanes: usize,
    pub vectors: usize,
}

impl Shape {
    /// Of a group that is not sliced.
    fn whole(size: usize, lanes: usize) -> Self {
        Self { size, sliced: false, rows: size, lanes, vectors: (size * lanes).div_ceil(WIDTH) }
    }

    /// The elements that a slice holds. Every slice has its own copy of a group that is not sliced.
    pub fn elements(&self, slice: usize) -> Range<usize> {
        if !self.sliced {
            0..self.size
        } else {
            self.size.min(slice * self.rows)..self.size.min((slice + 1) * self.rows)
        }
    }
}

/// The buffers whose rows move with their neurons, when those wake or fall asleep.
#[derive(Clone)]
pub struct Belongings {
    pub fields: Vec<Buffer>,
    /// The neuron in each row.
    pub indices: Buffer,
}

pub struct Layout {
    pub schedule: Schedule,
    /// Trials in a pack: 1, or a power of two that fills whole vectors.
    pub lanes: usize,
    pub slices: usize,
    /// Steps that a slice can run without the spikes of the others.
    pub window: u32,
    /// For each source, whether it keeps what it sends as a word for each channel, and not as a list.
    pub is_dense: Vec<bool>,
    /// For each input, whether each slice draws a part of its spikes, a window ahead, for all of them.
    pub shares_draws: Vec<bool>,
    pub shapes: Vec<Shape>,
    /// For each group.
    pub histories: Vec<Option<History>>,
    /// For each group whose neurons may sleep.
    pub belongings: Vec<Option<Belongings>>,
    pub fields: Vec<Buffer>,
    /// For each group.
    pub indices: Vec<Buffer>,
    /// For each group.
    pub results: Vec<[Buffer; 2]>,
    /// For each input, its image or frame.
    pub data: Vec<Buffer>,
    /// For each source.
    pub sent: Vec<Buffer>,
    pub timed: Vec<Buffer>,
    pub step: Buffer,
    pub source: Buffer,
}

impl Layout {
    pub fn new(plan: &Plan, forced: Option<Schedule>, threads: usize, arena: &mut Allocator) -> Result<Self> {
        let window = plan.independent_steps();
        let sliceable = window > 0 && plan.passes.all().all(|pass| has_sliced_storage(plan, pass));
        let schedule = forced.unwrap_or_else(|| choose(plan, threads, if sliceable { window } else { 0 }));
        let (lanes, slices) = match schedule {
            Schedule::Trials => (plan.trials.div_ceil(threads).next_power_of_two().clamp(WIDTH, MAX_LANES), 1),
            Schedule::Slices if sliceable => (1, threads.div_ceil(plan.trials).max(2)),
            Schedule::Slices => {
                return Err(schedule.refuse(
                    "its neurons compete or act on each other at once, or it has a shared kernel, or a matrix that \
                     does not learn by outer products",
                ));
            }
            _ => (1, 1),
        };

        let shares_draws =
            Vec::from_iter((0..plan.inputs.len()).map(|input| slices > 1 && is_worth_sharing(plan, input, slices)));
        let by_trial = groups_that_read_their_trial(plan);
        let lanes_of = |group| if is_same_in_every_trial(plan, group, &by_trial) { 1 } else { lanes };
        let histories: Vec<Option<History>> =
            plan.group_ids().map(|group| History::new(plan, group, lanes_of(group))).collect();
        let shape_of = |group: GroupId| match &histories[group] {
            Some(history) => Shape::whole(history.rows(), lanes_of(group)),
            None => shape(plan, group, lanes_of(group), slices),
        };
        let shapes = Vec::from_iter(plan.group_ids().map(shape_of));
        let mut place_if = |is_used: bool, group: GroupId| match group {
            TRIAL => arena.repeating(shapes[group].vectors),
            _ => arena.whole(if is_used { shapes[group].vectors } else { 0 }),
        };
        let has_results = |group: GroupId| !matches!(plan.groups[group].kind, GroupKind::Arrivals(_));
        let fields: Vec<Buffer> = plan.fields.iter().map(|field| place_if(true, field.group)).collect();
        let indices: Vec<Buffer> = plan.group_ids().map(|group| place_if(histories[group].is_none(), group)).collect();
        Ok(Self {
            schedule,
            lanes,
            slices,
            window: match slices {
                1 => u32::MAX,
                _ if shares_draws.contains(&true) => window.min(MOST_STEPS_AHEAD),
                _ => window,
            },
            shares_draws,
            is_dense: (0..plan.sources.len()).map(|source| plan.is_private(source)).collect(),
            belongings: if lanes == 1 { belongings(plan, &fields, &indices) } else { vec![None; plan.groups.len()] },
            fields,
            indices,
            results: plan.group_ids().map(|group| [(); 2].map(|()| place_if(has_results(group), group))).collect(),
            data: (plan.sources[..plan.inputs.len()].iter())
                .map(|input| match input.stimulus.frames.first() {
                    // What a tape makes of a value that all channels share is worked out once.
                    Some(frames) if frames.width == 1 => arena.repeating(shapes[input.group].lanes.div_ceil(WIDTH)),
                    _ => arena.whole(shapes[input.group].vectors),
                })
                .collect(),
            sent: plan.sources.iter().map(|_| arena.repeating(shapes[TRIAL].vectors)).collect(),
            timed: (0..plan.timed_words()).map(|_| arena.repeating(1)).collect(),
            step: arena.repeating(1),
            source: arena.repeating(1),
            shapes,
            histories,
        })
    }

    pub fn buffer(&self, slot: Slot, group: GroupId) -> Buffer {
        match slot {
            Slot::Field(field) => self.fields[field],
            Slot::Timed(index) => self.timed[index],
            Slot::Pixel(input) | Slot::Frame(input) => self.data[input],
            Slot::Sent(source) => self.sent[source],
            Slot::Index => self.indices[group],
            Slot::Step => self.step,
            Slot::Source => self.source,
            Slot::Result(index) => self.results[group][index],
        }
    }

    pub fn range(&self, field: FieldId) -> Range<usize> {
        self.fields[field].range()
    }
}

/// Where each slice's part of each branch starts. Short branches are searched instead, to save its memory.
pub fn slice_starts(sparse: &Sparse, shape: Shape, slices: usize) -> Vec<u32> {
    if slices == 1 || 8 * slices * sparse.branches() > sparse.len() {
        return Vec::new();
    }
    sparse.part_starts(slices, |slice| shape.elements(slice).start)
}

fn belongings(plan: &Plan, fields: &[Buffer], indices: &[Buffer]) -> Vec<Option<Belongings>> {
    let mut all = vec![None; plan.groups.len()];
    for group in sleeping_groups(plan) {
        all[group.0] = Some(Belongings { fields: Vec::new(), indices: indices[group.0] });
    }
    for (field, buffer) in plan.fields.iter().zip(fields) {
        all[field.group.0].iter_mut().for_each(|own| own.fields.push(*buffer));
    }
    all
}

fn shape(plan: &Plan, group: GroupId, lanes: usize, slices: usize) -> Shape {
    let size = plan.groups[group].size;
    let sliced = slices > 1
        && match plan.groups[group].kind {
            GroupKind::Population => true,
            GroupKind::Input(input) => {
                let stimulus = &plan.sources[input].stimulus;
                plan.is_private(input)
                    && stimulus.images.is_empty()
                    && stimulus.frames.iter().all(|frames| frames.width == 1)
            }
            _ => false,
        };
    let rows = if sliced { size.div_ceil(slices).next_multiple_of(SLICE_ALIGN) } else { size };
    Shape { size, sliced, ..Shape::whole(rows, lanes) }
}

/// Those with a tape that loads something which can differ between trials, besides the group's own fields.
fn groups_that_read_their_trial(plan: &Plan) -> HashSet<GroupId> {
    let is_of_trial = |slot| match slot {
        Slot::Field(field) => plan.fields[field].group == TRIAL,
        slot => matches!(slot, Slot::Sent(_)),
    };
    let group = |pass: &Pass| match &pass.action {
        Action::Tape(kernel) if kernel.tape.loads().any(is_of_trial) => Some(kernel.group),
        _ => None,
    };
    plan.passes.all().filter_map(group).collect()
}

fn is_same_in_every_trial(plan: &Plan, group: GroupId, by_trial: &HashSet<GroupId>) -> bool {
    match plan.groups[group].kind {
        GroupKind::Trial | GroupKind::Population | GroupKind::Maps => false,
        GroupKind::Input(input) if plan.sources[input].stimulus.per_trial || plan.is_private(input) => false,
        GroupKind::Input(input) => match &plan.inputs[input] {
            Drive::Spikes => true,
            Drive::Computed(kernel) => !kernel.tape.loads().any(|slot| matches!(slot, Slot::Field(_))),
            Drive::Poisson(_) | Drive::Fed(_) => false,
        },
        GroupKind::Arrivals(projection) => {
            let source = &plan.sources[plan.projections[projection].source];
            !by_trial.contains(&group) && is_same_in_every_trial(plan, source.group, by_trial)
        }
    }
}
