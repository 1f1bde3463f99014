//! Where the threads that run slices meet.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A window takes microseconds, far less than waking a thread. So one that waits spins this long before it sleeps.
const SPINNING: Duration = Duration::from_micros(250);
/// Between two looks at the clock.
const SPINS: usize = 16;

/// On cache lines of its own, since all threads write it.
#[derive(Default)]
#[repr(align(128))]
pub struct Barrier {
    arrivals: AtomicUsize,
    sleepers: AtomicUsize,
    /// A thread has panicked, and will never come.
    is_broken: AtomicBool,
    nanoseconds_waited: AtomicU64,
    bed: Mutex<()>,
    alarm: Condvar,
}

impl Barrier {
    /// Returns once there have been this many arrivals in all.
    pub fn wait(&self, arrivals: usize) {
        if self.arrivals.fetch_add(1, SeqCst) + 1 == arrivals {
            return self.wake_sleepers();
        }
        let is_closed = || self.arrivals.load(SeqCst) < arrivals && !self.is_broken.load(SeqCst);
        let since = Instant::now();
        let mut waited = Duration::ZERO;
        while is_closed() {
            if waited < SPINNING {
                (0..SPINS).take_while(|_| is_closed()).for_each(|_| std::hint::spin_loop());
            } else {
                self.sleep_while(is_closed);
            }
            waited = since.elapsed();
        }
        assert!(!self.is_broken.load(Relaxed), "another slice has failed");
        self.nanoseconds_waited.fetch_add(waited.as_nanos() as u64, Relaxed);
    }

    fn sleep_while(&self, is_closed: impl Fn() -> bool) {
        let bed = self.bed.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.alarm.wait_while(bed, |()| is_closed()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn wake_sleepers(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // A sleeper holds the lock from its last look until it can hear the alarm.
            drop(self.bed.lock());
            self.alarm.notify_all();
        }
    }

    /// What all threads together have waited since the last call.
    pub fn take_waiting_time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds_waited.swap(0, Relaxed))
    }

    /// A thread holds this while it takes part, so that its panic does not leave the others waiting.
    pub fn join(&self) -> Membership<'_> {
        Membership(self)
    }
}

pub struct Membership<'a>(&'a Barrier);

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.is_broken.store(true, SeqCst);
            self.0.wake_sleepers();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_thread_passes_before_the_last_has_come_even_if_the_others_sleep() {
        let (barrier, done) = (Barrier::default(), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let (barrier, done) = (&barrier, &done);
                scope.spawn(move || {
                    for turn in 1..=60 {
                        std::thread::sleep(SPINNING * u32::from(turn % 4 == thread) * 2);
                        done.fetch_add(1, SeqCst);
                        barrier.wait(3 * turn);
                        assert!(done.load(SeqCst) >= 3 * turn);
                    }
                });
            }
        });
        assert!(barrier.take_waiting_time() > Duration::ZERO);
    }

    #[test]
    fn a_panic_ends_the_wait_of_the_others() {
        let barrier = Barrier::default();
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| barrier.wait(2));
            let failing = scope.spawn(|| {
                let _membership = barrier.join();
                std::thread::sleep(10 * SPINNING);
                panic!("on purpose");
            });
            assert!(waiting.join().is_err() && failing.join().is_err());
        });
    }
}
