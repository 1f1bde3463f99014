//! Runs slices side by side. They meet once a window, to exchange their spikes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::Instant;

use rayon::ThreadPool;

use super::barrier::Barrier;
use super::crew::Crew;
use super::shared::Shared;
use super::slice::Slice;
use super::spikes::Spikes;
use super::stopwatch::Stopwatch;
use super::store::Weights;
use crate::engine::{Cutter, Span};

/// A slice of some pack, with its weights. Those of a pack lie in a row.
pub type Member<'a> = (&'a mut Slice, Weights<'a>);

/// What a slice's populations fired in a window: for each and each step, the number of neurons and then those.
#[derive(Default)]
#[repr(align(128))]
struct Outbox(RwLock<Vec<u32>>);

/// On this thread alone.
pub fn run_in_turn(shared: &Shared, span: &Span, mut members: Vec<Member>) {
    let shift = Shift::new(shared, members.len(), 1);
    shift.work(&mut Vec::from_iter(members.iter_mut().enumerate()), span.cutter(1), None);
}

/// On as many threads of the pool as the crew finds worth their while.
pub fn run_together(shared: &Shared, span: &Span, mut members: Vec<Member>, pool: &ThreadPool, crew: &mut Crew) {
    let mut rest = Some(span.cutter(1));
    while let Some(windows) = rest {
        let threads = crew.threads();
        let shift = Shift::new(shared, members.len(), threads);
        let mut shares = Vec::from_iter((0..threads).map(|_| Vec::new()));
        members.iter_mut().enumerate().for_each(|(number, member)| shares[number % threads].push((number, member)));
        // The first thread also reviews the crew.
        let mut reviewer = Some(&mut *crew);
        let shares = Vec::from_iter(shares.into_iter().map(|share| Mutex::new((share, reviewer.take()))));
        let work = |thread: usize| {
            let (share, crew) = &mut *shares.get(thread)?.lock().unwrap_or_else(PoisonError::into_inner);
            shift.work(share, windows.clone(), crew.as_deref_mut())
        };
        rest = if threads == 1 { work(0) } else { pool.broadcast(|thread| work(thread.index())).swap_remove(0) };
    }
}

/// The windows that one number of threads runs.
struct Shift<'a> {
    shared: &'a Shared,
    threads: usize,
    /// The sources whose spikes the slices exchange.
    senders: Vec<usize>,
    /// Two for each member. Windows take turns with them, so that one meeting for each is enough.
    outboxes: Vec<[Outbox; 2]>,
    barrier: Barrier,
    /// The window after which the number of threads changes. It is written before that window's meeting.
    last_turn: AtomicUsize,
}

impl<'a> Shift<'a> {
    fn new(shared: &'a Shared, members: usize, threads: usize) -> Self {
        let (plan, is_sliced) = (&shared.plan, shared.layout.slices > 1);
        let senders = plan.populations.iter().map(|population| population.source);
        Self {
            shared,
            threads,
            senders: senders.filter(|&source| is_sliced && plan.sources[source].max_delay > 0).collect(),
            outboxes: (0..members).map(|_| Default::default()).collect(),
            barrier: Barrier::default(),
            last_turn: AtomicUsize::new(usize::MAX),
        }
    }

    /// One thread's part. Returns the windows that are left for another shift.
    fn work<'s>(
        &self,
        share: &mut [(usize, &mut Member)],
        mut windows: Cutter<'s>,
        crew: Option<&mut Crew>,
    ) -> Option<Cutter<'s>> {
        let (_membership, mut reviewer) = (self.barrier.join(), crew.map(|crew| (crew, Instant::now())));
        for turn in 0.. {
            let window = windows.cut(self.shared.layout.window)?;
            for (number, (slice, weights)) in share.iter_mut() {
                slice.run(self.shared, &window, weights);
                self.post(slice, *number, turn, &window);
            }
            if self.senders.is_empty() {
                continue;
            }
            if let Some((crew, reviewed)) = &mut reviewer {
                let now = Instant::now();
                if crew.review(now, now - std::mem::replace(reviewed, now), self.barrier.take_waiting_time()) {
                    self.last_turn.store(turn, Relaxed);
                }
            }
            let mut watch = Stopwatch::start(self.shared.profile.as_ref());
            self.barrier.wait((turn + 1) * self.threads);
            watch.lap("wait for other slices");
            share.iter_mut().for_each(|(number, (slice, _))| self.collect(slice, *number, turn, &window));
            watch.lap("exchange spikes");
            if self.last_turn.load(Relaxed) == turn {
                break;
            }
        }
        Some(windows)
    }

    /// The source and the step of each list in an outbox.
    fn lists(&self, window: &Span) -> impl Iterator<Item = (usize, u32)> {
        self.senders.iter().flat_map(|source| window.steps.clone().map(|step| (*source, step)))
    }

    fn post(&self, slice: &mut Slice, member: usize, turn: usize, window: &Span) {
        let mut outbox = self.outboxes[member][turn % 2].0.write().unwrap_or_else(PoisonError::into_inner);
        outbox.clear();
        self.lists(window).for_each(|(source, step)| slice.sent[source].at_mut(step).post(&mut outbox));
    }

    /// Gives a slice the spikes of all slices of its pack.
    fn collect(&self, slice: &mut Slice, member: usize, turn: usize, window: &Span) {
        for outbox in &self.outboxes[member - slice.number..][..self.shared.layout.slices] {
            let outbox = outbox[turn % 2].0.read().unwrap_or_else(PoisonError::into_inner);
            let mut rest = &outbox[..];
            for (source, step) in self.lists(window) {
                rest = slice.sent[source].at_mut(step).collect_posted(rest);
            }
        }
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
