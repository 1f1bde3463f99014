//! The state of one slice of a pack of trials: everything but its weights.

use std::ops::Range;

use super::batch::BatchMemory;
use super::calendar::Calendar;
use super::history::Cursor;
use super::poisson::Generator;
use super::roster::Roster;
use super::shared::Shared;
use super::spikes::{Ahead, Ring, Spikes};
use super::touched::Touched;
use super::vector::{self, Vector};
use crate::engine::Volley;
use crate::ir::Projection;

/// On cache lines of its own, since the next slice belongs to another thread.
#[derive(Clone)]
#[repr(align(128))]
pub struct Slice {
    pub number: usize,
    pub first_trial: usize,
    pub arena: Vec<Vector>,
    /// For each source. A population's latest steps hold this slice's spikes only, until the slices exchange them.
    pub sent: Vec<Ring>,
    /// For each probe.
    pub logs: Vec<Log>,
    pub players: Vec<Player>,
    /// For each projection.
    pub inboxes: Vec<Inbox>,
    /// For each group.
    pub cursors: Vec<Cursor>,
    /// For each group.
    pub rosters: Vec<Roster>,
    pub batch: BatchMemory,
    /// A list that an operation needs only while it runs.
    pub chosen: Spikes,
    /// The vectors that hold neurons which are about to be reset.
    pub firing: Vec<Range<usize>>,
}

/// What a probe has seen during a span.
#[derive(Clone, Default)]
pub struct Log {
    /// State or counts: rows in the order of time, each with all lanes.
    pub words: Vec<u32>,
    /// Spikes, for each lane.
    pub volleys: Vec<Vec<Volley>>,
}

/// Where an input stands in its data.
#[derive(Clone, Default)]
pub struct Player {
    /// For each lane, or one for all.
    pub samples: Vec<u32>,
    /// For each sample, the spikes still to come in this episode.
    pub unsent: Vec<Range<usize>>,
    /// The frame that the arena holds.
    pub shown: Option<usize>,
    pub frame: Vec<u32>,
    pub generator: Generator,
    pub ahead: Ahead,
    /// What each channel sends, before it is listed or in place of that.
    pub dense: Vec<Vector>,
}

/// What a slice keeps for a projection.
#[derive(Clone)]
pub struct Inbox {
    /// The branches at which something arrives in this step, where a source has several.
    pub branches: Spikes,
    pub calendar: Calendar,
    /// Where `received` may differ from zero.
    pub touched: Touched,
    /// The analog values whose sum `received` holds. They often stay for many steps.
    pub summed: Spikes,
}

impl Inbox {
    fn new(shared: &Shared, projection: &Projection) -> Self {
        let lanes = shared.layout.shapes[shared.plan.sources[projection.source].group].lanes;
        Self {
            branches: Spikes::new(lanes),
            calendar: Calendar::default(),
            touched: Touched::default(),
            summed: Spikes::new(1),
        }
    }

    /// For when the weights may have changed.
    pub fn forget_sum(&mut self) {
        self.summed.clear();
    }
}

/// The branches at which something arrives in this step. `branches` are those of the projection's inbox.
#[inline(always)]
pub fn arrivals<'a>(projection: &Projection, sent: &'a [Ring], branches: &'a Spikes, step: u32) -> &'a Spikes {
    if let [delay] = projection.delays[..] { sent[projection.source].at(step, delay) } else { branches }
}

impl Slice {
    pub fn new(shared: &Shared, number: usize, first_trial: usize) -> Self {
        let (plan, layout, mut arena) = (&shared.plan, &shared.layout, shared.workspace.new_arena());
        for (shape, buffer) in layout.shapes.iter().zip(&layout.indices) {
            let rows = vector::words_mut(&mut arena[buffer.range()]).chunks_mut(shape.lanes);
            rows.zip(shape.elements(number).start as u32..).for_each(|(row, index)| row.fill(index));
        }
        Self {
            number,
            first_trial,
            arena,
            sent: plan.sources.iter().map(|s| Ring::new(s.max_delay, layout.shapes[s.group].lanes)).collect(),
            logs: vec![Log::default(); plan.probes.len()],
            players: vec![Player::default(); plan.inputs.len()],
            inboxes: plan.projections.iter().map(|projection| Inbox::new(shared, projection)).collect(),
            cursors: vec![Cursor::default(); plan.groups.len()],
            rosters: layout.shapes.iter().map(|shape| Roster::new(shape.elements(number))).collect(),
            batch: BatchMemory::new(shared),
            chosen: Spikes::new(layout.lanes),
            firing: Vec::new(),
        }
    }
}
