//! Takes the spikes of a source with several delays, and gives in each step the branches at which they arrive.
//!
//! Each spike in flight is booked for the next of its branches that has synapses. So a step costs as much as what
//! arrives in it, however many delays there are.

use super::spikes::{Ring, Spikes};
use crate::ir::{Projection, Sparse};

/// Ends a list.
const NONE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Calendar {
    /// The first booking of each coming step, which has the place of its number modulo the length.
    /// Empty until the spikes in flight have been booked.
    steps: Vec<u32>,
    bookings: Vec<Booking>,
    unused: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Booking {
    /// Where the spike stands in the list of the step in which it was sent.
    position: u32,
    source: u32,
    /// That of the branch's delay.
    rank: u32,
    /// The next booking of the same step.
    next: u32,
}

/// The branches at which spikes can arrive.
struct Route<'a> {
    sparse: &'a Sparse,
    /// Those that end within an episode.
    delays: &'a [u32],
    branches_of_source: usize,
}

impl Route<'_> {
    /// The first rank from `first` on at which a source has synapses.
    #[inline(always)]
    fn next_rank(&self, source: u32, first: usize) -> Option<usize> {
        let starts = &self.sparse.starts[source as usize * self.branches_of_source..][first..=self.delays.len()];
        Some(first + starts[1..].iter().position(|end| *end != starts[0])?)
    }
}

impl Calendar {
    /// For when the spikes in flight have changed.
    pub fn forget(&mut self) {
        self.steps.clear();
    }

    /// `max_delay` is that of the source. Steps come in a row, unless the calendar has been told to forget.
    pub fn list(&mut self, projection: &Projection, max_delay: u32, sent: &Ring, step: u32, branches: &mut Spikes) {
        let delays = &projection.delays[..projection.delays.partition_point(|delay| *delay <= max_delay)];
        let (Some(&shortest), Some(&longest)) = (delays.first(), delays.last()) else { return };
        let sparse = projection.sparse().expect("only sparse wiring has several delays");
        let route = Route { sparse, delays, branches_of_source: projection.delays.len() };
        if self.steps.is_empty() {
            self.steps.resize(Ring::slots(longest - shortest), NONE);
            self.bookings.clear();
            self.unused.clear();
            (shortest + 1..=longest.min(step)).for_each(|age| self.admit(&route, sent, step, age));
        }
        self.admit(&route, sent, step, shortest);

        let mut due = std::mem::replace(self.first_of(step), NONE);
        while let Some(&Booking { position, source, rank, next }) = self.bookings.get(due as usize) {
            let (delay, lanes) = (delays[rank as usize], branches.lanes);
            let values = &sent.at(step, delay).values[position as usize * lanes..][..lanes];
            branches.rows.push(source * projection.delays.len() as u32 + rank);
            if let [value] = values {
                branches.values.push(*value)
            } else {
                branches.values.extend(values)
            }
            self.book(&route, due, step - delay, rank as usize + 1);
            due = next;
        }
    }

    fn first_of(&mut self, step: u32) -> &mut u32 {
        let place = step as usize & (self.steps.len() - 1);
        &mut self.steps[place]
    }

    /// Books the spikes that were sent `age` steps ago.
    fn admit(&mut self, route: &Route, sent: &Ring, step: u32, age: u32) {
        for (position, &source) in (0..).zip(&sent.at(step, age).rows) {
            let booking = Booking { position, source, rank: 0, next: NONE };
            let number = self.unused.pop().unwrap_or(self.bookings.len() as u32);
            match self.bookings.get_mut(number as usize) {
                Some(reused) => *reused = booking,
                None => self.bookings.push(booking),
            }
            self.book(route, number, step - age, route.delays.partition_point(|delay| *delay < age));
        }
    }

    /// Moves a spike to the step of its next branch from `first_rank` on, or drops it after its last.
    #[inline(always)]
    fn book(&mut self, route: &Route, number: u32, sent_in: u32, first_rank: usize) {
        let booking = self.bookings[number as usize];
        let Some(rank) = route.next_rank(booking.source, first_rank) else { return self.unused.push(number) };
        let next = std::mem::replace(self.first_of(sent_in.wrapping_add(route.delays[rank])), number);
        self.bookings[number as usize] = Booking { rank: rank as u32, next, ..booking };
    }
}
