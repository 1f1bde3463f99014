//! The memory that the engine takes, in bytes, worked out before any of it is allocated.

use super::deferred::DeferredPotentiation;
use super::history::Cursor;
use super::itinerary::Itinerary;
use super::pack::{PARTS_PER_THREAD, Pack};
use super::roster::Roster;
use super::shared::Shared;
use super::slice::{Inbox, Slice};
use super::spikes::{Ring, Spikes};
use super::store::Store;
use super::vector::Vector;
use crate::ir::{Projection, Source, steps_in};

/// The rate, in spikes per ms, at which the lists of spikes in flight are counted. The real one is not known yet.
const USUAL_RATE: f64 = 0.01;

pub fn bytes(shared: &Shared, threads: usize) -> f64 {
    let (plan, layout) = (&shared.plan, &shared.layout);
    let packs = plan.trials.div_ceil(layout.lanes);
    // Episodes that run side by side do so on copies of one pack's slices.
    let copies = if packs < threads { (plan.independent_episodes() - 1).min(threads * PARTS_PER_THREAD) } else { 0 };
    let slices = ((packs + copies) * layout.slices) as f64 * slice_bytes(shared);
    let deferred: usize =
        Store::deferring(shared).keys().map(|&index| deferred_bytes(shared, &plan.projections[index])).sum();
    let own = size_of::<Pack>() + Store::bytes(shared, false) + layout.slices * deferred;
    let common = Store::bytes(shared, true) + 4 * shared.slice_starts.iter().map(Vec::len).sum::<usize>();
    let itineraries: usize = shared.itineraries.iter().flatten().map(Itinerary::bytes).sum();
    slices + packs as f64 * own as f64 + (common + itineraries) as f64
}

fn slice_bytes(shared: &Shared) -> f64 {
    let (plan, layout) = (&shared.plan, &shared.layout);
    // An input with a tape has a word for what each channel sends.
    let computed = plan.inputs.iter().zip(&plan.sources).filter(|(drive, _)| drive.kernel().is_some());
    let sent: usize = computed.map(|(_, input)| layout.shapes[input.group].vectors).sum();
    let may_sleep = layout.shapes.iter().zip(&layout.belongings).filter(|(_, belongings)| belongings.is_some());
    let rosters: usize = may_sleep.map(|(shape, _)| 4 * shape.rows).sum();
    let fixed = size_of::<Slice>()
        + rosters
        + plan.groups.len() * (size_of::<Roster>() + size_of::<Cursor>())
        + plan.projections.len() * size_of::<Inbox>()
        + (shared.workspace.arena.vectors + shared.batch_space.arena.vectors + sent) * size_of::<Vector>();
    let listed = plan.sources.iter().zip(&layout.is_dense).filter(|(_, is_dense)| !**is_dense);
    fixed as f64 + listed.map(|(source, _)| ring_bytes(shared, source)).sum::<f64>()
}

fn ring_bytes(shared: &Shared, source: &Source) -> f64 {
    let (lanes, slots) = (shared.layout.shapes[source.group].lanes as f64, Ring::slots(source.max_delay));
    let longest_episode = shared.plan.phases.iter().map(|phase| phase.steps as usize).fold(0, usize::max);
    let active = if source.analog { 1.0 } else { (USUAL_RATE * shared.plan.dt * lanes).min(1.0) };
    let list = 4.0 * (1.0 + lanes) * active * source.size as f64;
    (slots * size_of::<Spikes>()) as f64 + slots.min(longest_episode) as f64 * list
}

fn deferred_bytes(shared: &Shared, projection: &Projection) -> usize {
    let capacity = DeferredPotentiation::capacity(shared.layout.shapes[projection.column_group].vectors);
    4 * projection.rows() * capacity.min(steps_in(&shared.plan.phases) as usize)
}
