//! Takes the spikes of a source with several delays, and gives in each step the branches at which they arrive.
//!
//! Each spike in flight is booked for the step of its next stop. So a step costs as much as what arrives in it,
//! however many delays there are.

use super::itinerary::Itinerary;
use super::spikes::{Ring, Spikes};

/// Ends a list.
const NONE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Calendar {
    /// The first booking of each coming step, which has the place of its number modulo the length.
    /// Empty until the spikes in flight have been booked.
    steps: Vec<u32>,
    bookings: Vec<Booking>,
    /// For each booking and lane, the count of its spike.
    counts: Vec<u32>,
    unused: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Booking {
    sent_in: u32,
    /// The place of the spike's next stop, and the end of its stops.
    stop: u32,
    end: u32,
    /// The next booking of the same step.
    next: u32,
}

impl Calendar {
    /// For when the spikes in flight have changed.
    pub fn forget(&mut self) {
        self.steps.clear();
    }

    /// Steps come in a row, unless the calendar has been told to forget.
    pub fn list(&mut self, itinerary: &Itinerary, sent: &Ring, step: u32, branches: &mut Spikes) {
        let &Itinerary { shortest, longest, .. } = itinerary;
        if self.steps.is_empty() {
            self.steps.resize(Ring::slots(longest - shortest), NONE);
            self.unused.clear();
            self.unused.extend(0..self.bookings.len() as u32);
            (shortest + 1..=longest.min(step)).for_each(|age| self.admit(itinerary, sent, step, age));
        }
        self.admit(itinerary, sent, step, shortest);

        branches.clear();
        let mut due = std::mem::replace(self.first_of(step), NONE);
        while let Some(booking) = self.bookings.get_mut(due as usize) {
            let (stop, next) = (booking.stop, booking.next);
            booking.stop += 1;
            branches.rows.push(itinerary.stops[stop as usize].branch);
            match branches.lanes {
                1 => branches.values.push(self.counts[due as usize]),
                lanes => branches.values.extend(&self.counts[due as usize * lanes..][..lanes]),
            }
            self.book(itinerary, due);
            due = next;
        }
    }

    #[inline(always)]
    fn first_of(&mut self, step: u32) -> &mut u32 {
        let place = step as usize & (self.steps.len() - 1);
        &mut self.steps[place]
    }

    /// Books the spikes that were sent `age` steps ago.
    fn admit(&mut self, itinerary: &Itinerary, sent: &Ring, step: u32, age: u32) {
        for (source, counts) in sent.at(step, age).iter() {
            let number = self.unused.pop().unwrap_or_else(|| {
                self.bookings.push(Booking::default());
                self.counts.extend(counts);
                self.bookings.len() as u32 - 1
            });
            let stops = itinerary.of(source as u32, age);
            self.bookings[number as usize] =
                Booking { sent_in: step - age, stop: stops.start, end: stops.end, next: NONE };
            self.counts[number as usize * counts.len()..][..counts.len()].copy_from_slice(counts);
            self.book(itinerary, number);
        }
    }

    /// Puts a booking into the step of its next stop, or drops it after its last.
    #[inline(always)]
    fn book(&mut self, itinerary: &Itinerary, number: u32) {
        let Booking { sent_in, stop, end, .. } = self.bookings[number as usize];
        if stop == end {
            return self.unused.push(number);
        }
        let arrival = sent_in.wrapping_add(itinerary.stops[stop as usize].delay);
        self.bookings[number as usize].next = std::mem::replace(self.first_of(arrival), number);
    }
}
