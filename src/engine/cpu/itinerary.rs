//! Takes sparse wiring with several delays, and gives for each source the branches that reach a slice.

use std::ops::Range;

use crate::ir::{Plan, Projection, Sparse};

/// A branch with a synapse onto the slice.
#[derive(Clone, Copy)]
pub struct Stop {
    pub branch: u32,
    pub delay: u32,
}

pub struct Itinerary {
    /// Where each source's stops start, and last their number.
    starts: Vec<u32>,
    /// By source and then delay.
    pub stops: Vec<Stop>,
    /// Of the delays that end within an episode.
    pub shortest: u32,
    pub longest: u32,
}

impl Itinerary {
    /// The wiring, if a projection gains by itineraries. Where few branches are empty, listing all of them is faster.
    pub fn suitable_wiring<'a>(plan: &Plan, projection: &'a Projection) -> Option<&'a Sparse> {
        // Analog values are summed in the order of their delays.
        let is_spiking = !plan.sources[projection.source].analog;
        projection.sparse().filter(|sparse| is_spiking && projection.delays.len() > 1 && sparse.has_short_branches())
    }

    /// `max_delay` is that of the source.
    pub fn new(projection: &Projection, sparse: &Sparse, max_delay: u32, targets: Range<usize>) -> Self {
        let (delays, mut starts, mut stops) = (&projection.delays, vec![0], Vec::new());
        let in_time = projection.delays_up_to(max_delay);
        for source in 0..projection.sources {
            for (branch, &delay) in (source * delays.len()..).zip(in_time) {
                if sparse.branch(branch).any(|place| targets.contains(&sparse.target(place))) {
                    stops.push(Stop { branch: branch as u32, delay });
                }
            }
            starts.push(stops.len() as u32);
        }
        Self { starts, stops, shortest: delays[0], longest: in_time.last().copied().unwrap_or(delays[0]) }
    }

    /// The places of a source's stops that have at least this delay.
    pub fn of(&self, source: u32, least_delay: u32) -> Range<u32> {
        let [start, end] = [source, source + 1].map(|source| self.starts[source as usize]);
        let passed = self.stops[start as usize..end as usize].partition_point(|stop| stop.delay < least_delay);
        start + passed as u32..end
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.starts[..]) + size_of_val(&self.stops[..])
    }
}
