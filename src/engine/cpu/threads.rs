//! Runs slices side by side. They meet once a window, to exchange their spikes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use rayon::ThreadPool;

use super::shared::Shared;
use super::slice::Slice;
use super::spikes::Spikes;
use super::stopwatch::Stopwatch;
use super::store::Weights;
use crate::engine::Span;

/// A window takes microseconds, far less than waking a thread, so those that wait spin this often before they yield.
const SPINS: usize = 1 << 12;

/// On cache lines of its own, since all threads write it.
#[derive(Default)]
#[repr(align(128))]
struct Barrier {
    arrivals: AtomicUsize,
    /// A thread has panicked, and will never come.
    is_broken: AtomicBool,
}

impl Barrier {
    /// Returns once there have been this many arrivals in all.
    fn wait(&self, arrivals: usize) {
        self.arrivals.fetch_add(1, Ordering::Release);
        let mut spins = 0..SPINS;
        while self.arrivals.load(Ordering::Acquire) < arrivals {
            assert!(!self.is_broken.load(Ordering::Relaxed), "another slice has failed");
            if spins.next().is_some() { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}

struct Membership<'a>(&'a Barrier);

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        self.0.is_broken.fetch_or(std::thread::panicking(), Ordering::Relaxed);
    }
}

/// What a slice's populations fired in a window: for each and each step, the number of neurons and then those.
#[derive(Default)]
#[repr(align(128))]
struct Outbox(RwLock<Vec<u32>>);

/// `members` are the slices of some packs, in order. With no pool, this thread runs them all.
pub fn run(shared: &Shared, span: &Span, members: Vec<(&mut Slice, Weights)>, pool: Option<&ThreadPool>) {
    let (plan, layout, barrier) = (&shared.plan, &shared.layout, Barrier::default());
    let senders = plan.populations.iter().map(|population| population.source);
    let senders = Vec::from_iter(senders.filter(|&source| layout.slices > 1 && plan.sources[source].max_delay > 0));
    // Windows take turns with two outboxes, so that one meeting for each is enough.
    let outboxes = Vec::from_iter(members.iter().map(|_| <[Outbox; 2]>::default()));
    let threads = pool.map_or(1, |pool| pool.current_num_threads().min(members.len()));
    let mut shares = Vec::from_iter((0..threads).map(|_| Vec::new()));
    members.into_iter().enumerate().for_each(|(number, member)| shares[number % threads].push((number, member)));
    let shares = Vec::from_iter(shares.into_iter().map(Mutex::new));
    let work = |share: &Mutex<Vec<(usize, (&mut Slice, Weights))>>| {
        let (mut share, _membership) = (share.lock().unwrap_or_else(PoisonError::into_inner), Membership(&barrier));
        for (turn, window) in span.pieces(layout.window, 1).enumerate() {
            let lists = || senders.iter().flat_map(|source| window.steps.clone().map(|step| (*source, step)));
            for (number, (slice, weights)) in share.iter_mut() {
                slice.run(shared, &window, weights);
                let mut outbox = outboxes[*number][turn % 2].0.write().unwrap_or_else(PoisonError::into_inner);
                outbox.clear();
                lists().for_each(|(source, step)| slice.sent[source].at_mut(step).post(&mut outbox));
            }
            if senders.is_empty() {
                continue;
            }
            let mut watch = Stopwatch::start(shared.profile.as_ref());
            barrier.wait((turn + 1) * threads);
            watch.lap("wait for other slices");
            for (number, (slice, _)) in share.iter_mut() {
                for outbox in &outboxes[*number - slice.number..][..layout.slices] {
                    let outbox = outbox[turn % 2].0.read().unwrap_or_else(PoisonError::into_inner);
                    lists()
                        .fold(&outbox[..], |rest, (source, step)| slice.sent[source].at_mut(step).collect_posted(rest));
                }
            }
            watch.lap("exchange spikes");
        }
    };
    match pool {
        Some(pool) => _ = pool.broadcast(|thread| shares.get(thread.index()).map(work)),
        None => work(&shares[0]),
    }
}

impl Spikes {
    /// Moves a population's spikes to the end of an outbox.
    fn post(&mut self, outbox: &mut Vec<u32>) {
        outbox.push(self.rows.len() as u32);
        outbox.append(&mut self.rows);
        self.values.clear();
    }

    /// Appends those at the front of an outbox, and returns its rest.
    fn collect_posted<'a>(&mut self, outbox: &'a [u32]) -> &'a [u32] {
        let (rows, rest) = outbox[1..].split_at(outbox[0] as usize);
        self.rows.extend(rows);
        self.values.resize(self.rows.len(), crate::equations::ONE);
        rest
    }
}
