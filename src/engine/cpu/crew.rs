//! Takes the time that threads spend waiting for each other, and gives the number of threads to go on with.
//!
//! Slices meet every few microseconds, so one thread that has lost its core stops all of them. Fewer threads are then
//! faster. After a pause more are tried again, and each try that fails doubles the pause.

use std::time::{Duration, Instant};

/// Threads that wait for more than this share of their time are no faster than half as many.
const TOLERABLE_WAITING: f64 = 0.4;
/// The time that each thread may lose beyond that, so that one interrupt does not count as a busy machine.
const GRACE: Duration = Duration::from_millis(2);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Crew {
    most: usize,
    threads: usize,
    /// When their number last changed.
    since: Instant,
    pause: Duration,
    /// The waiting beyond what is tolerable, for each thread.
    lost: Duration,
}

impl Crew {
    pub fn new(most: usize) -> Self {
        Self { most, threads: most, since: Instant::now(), pause: FIRST_PAUSE / 2, lost: Duration::ZERO }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The threads have worked until `now` for the time `elapsed`, and together `waited` so long.
    /// Returns whether their number changes.
    pub fn review(&mut self, now: Instant, elapsed: Duration, waited: Duration) -> bool {
        self.lost = (self.lost + waited / self.threads as u32).saturating_sub(elapsed.mul_f64(TOLERABLE_WAITING));
        let has_lasted = now - self.since > self.pause;
        if self.lost > GRACE && self.threads > 1 {
            self.pause = if has_lasted { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * self.pause) };
            self.threads /= 2;
        } else if has_lasted && self.threads < self.most {
            self.threads = self.most.min(2 * self.threads);
        } else {
            return false;
        }
        (self.since, self.lost) = (now, Duration::ZERO);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of threads in each of so many milliseconds. `waiting` gives their share of it for each number.
    fn simulate(crew: &mut Crew, now: &mut Instant, length: usize, waiting: impl Fn(usize) -> f64) -> Vec<usize> {
        let millisecond = Duration::from_millis(1);
        Vec::from_iter((0..length).map(|_| {
            let threads = crew.threads();
            *now += millisecond;
            crew.review(*now, millisecond, millisecond.mul_f64(waiting(threads) * threads as f64));
            threads
        }))
    }

    #[test]
    fn a_crew_shrinks_to_the_free_cores_and_grows_back() {
        let (mut crew, mut now) = (Crew::new(8), Instant::now());
        let idle = |_| 0.2;
        assert!(simulate(&mut crew, &mut now, 1000, idle).iter().all(|threads| *threads == 8));
        let busy = simulate(&mut crew, &mut now, 10_000, |threads| if threads > 2 { 0.9 } else { 0.2 });
        assert!(busy.iter().filter(|threads| **threads == 2).count() > 9900);
        assert_eq!(simulate(&mut crew, &mut now, 5000, idle).last(), Some(&8));
    }
}
