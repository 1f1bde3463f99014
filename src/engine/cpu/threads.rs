//! Runs slices side by side. They meet once a window, to exchange their spikes.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::Instant;

use rayon::ThreadPool;

use super::barrier::Barrier;
use super::crew::Crew;
use super::operations::Operation;
use super::shared::Shared;
use super::slice::Slice;
use super::spikes::Spikes;
use super::stopwatch::Stopwatch;
use super::store::Weights;
use super::tapes::Program;
use crate::engine::{Cutter, Span};
use crate::ir::Purpose;

/// A slice of some pack, with its weights. Those of a pack lie in a row.
pub type Member<'a> = (&'a mut Slice, Weights<'a>);

/// What a slice's populations fired in a window, and then what its part of the Poisson inputs will send in the next.
/// For each source and step it has the number of spikes, and then the row and the count of each.
#[derive(Default)]
#[repr(align(128))]
struct Outbox(RwLock<Vec<u32>>);

/// On this thread alone.
pub fn run_in_turn(shared: &Shared, span: &Span, mut members: Vec<Member>) {
    let shift = Shift::new(shared, span.phase, members.len(), 1);
    shift.work(&mut Vec::from_iter(members.iter_mut().enumerate()), span.cutter(1), None);
}

/// On as many threads of the pool as the crew finds worth their while.
pub fn run_together(shared: &Shared, span: &Span, mut members: Vec<Member>, pool: &ThreadPool, crew: &mut Crew) {
    let mut rest = Some(span.cutter(1));
    while let Some(windows) = rest {
        let threads = crew.threads();
        let shift = Shift::new(shared, span.phase, members.len(), threads);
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
    /// The inputs whose draws they share, each with its tape.
    drawn: Vec<(usize, &'a Program)>,
    /// Two for each member. Windows take turns with them, so that one meeting for each is enough.
    outboxes: Vec<[Outbox; 2]>,
    barrier: Barrier,
    /// The window after which the number of threads changes. It is written before that window's meeting.
    last_turn: AtomicUsize,
}

impl<'a> Shift<'a> {
    fn new(shared: &'a Shared, phase: usize, members: usize, threads: usize) -> Self {
        let (plan, is_sliced) = (&shared.plan, shared.layout.slices > 1);
        let senders = plan.populations.iter().map(|population| population.source);
        let step = &shared.operations[plan.passes.mode_of_phase[phase]].step;
        let drawn = step.iter().flat_map(|(_, operations)| operations).filter_map(|operation| match operation {
            Operation::Input(input, Some(program)) if shared.layout.shares_draws[*input] => Some((*input, program)),
            _ => None,
        });
        Self {
            drawn: drawn.collect(),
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
            // The next episode has its own rates and keys, so its first steps cannot be drawn yet.
            let next =
                windows.clone().cut(self.shared.layout.window).filter(|next| next.steps.start == window.steps.end);
            let turn = Turn { number: turn, steps: window.steps.clone(), ahead: next.map_or(0..0, |next| next.steps) };
            for (number, (slice, weights)) in share.iter_mut() {
                slice.run(self.shared, &window, weights);
                self.post(slice, *number, &turn);
            }
            if self.senders.is_empty() && self.drawn.is_empty() {
                continue;
            }
            if let Some((crew, reviewed)) = &mut reviewer {
                let now = Instant::now();
                if crew.review(now, now - std::mem::replace(reviewed, now), self.barrier.take_waiting_time()) {
                    self.last_turn.store(turn.number, Relaxed);
                }
            }
            let mut watch = Stopwatch::start(self.shared.profile.as_ref());
            self.barrier.wait((turn.number + 1) * self.threads);
            watch.lap("wait for other slices");
            share.iter_mut().for_each(|(number, (slice, _))| self.collect(slice, *number, &turn));
            watch.lap("exchange spikes");
            if self.last_turn.load(Relaxed) == turn.number {
                break;
            }
        }
        Some(windows)
    }

    fn post(&self, slice: &mut Slice, member: usize, turn: &Turn) {
        let mut outbox = self.outboxes[member][turn.number % 2].0.write().unwrap_or_else(PoisonError::into_inner);
        outbox.clear();
        for &source in &self.senders {
            turn.steps.clone().for_each(|step| slice.sent[source].at_mut(step).post(&mut outbox));
        }
        let mut watch = Stopwatch::start(self.shared.profile.as_ref().filter(|_| !self.drawn.is_empty()));
        for &input in &self.drawn {
            for step in turn.ahead.clone() {
                slice.draw_own_part(self.shared, input, step);
                slice.chosen.post(&mut outbox);
            }
        }
        watch.lap(Purpose::Inputs.name());
    }

    /// Gives a slice the spikes of all slices of its pack.
    fn collect(&self, slice: &mut Slice, member: usize, turn: &Turn) {
        self.drawn.iter().for_each(|(input, _)| slice.players[*input].ahead.expect(turn.ahead.clone()));
        for outbox in &self.outboxes[member - slice.number..][..self.shared.layout.slices] {
            let outbox = outbox[turn.number % 2].0.read().unwrap_or_else(PoisonError::into_inner);
            let mut rest = &outbox[..];
            for &source in &self.senders {
                rest = turn.steps.clone().fold(rest, |rest, step| slice.sent[source].at_mut(step).collect_posted(rest));
            }
            for (input, _) in &self.drawn {
                let ahead = &mut slice.players[*input].ahead;
                rest = turn.ahead.clone().fold(rest, |rest, step| ahead.at_mut(step).collect_posted(rest));
            }
        }
    }
}

/// One window of a shift.
struct Turn {
    number: usize,
    steps: Range<u32>,
    /// Those of the next window, if it goes on with the episode.
    ahead: Range<u32>,
}

impl Spikes {
    /// Moves its spikes to the end of an outbox.
    fn post(&mut self, outbox: &mut Vec<u32>) {
        outbox.push(self.rows.len() as u32);
        outbox.extend(self.rows.iter().zip(&self.values).flat_map(|(row, count)| [*row, *count]));
        self.clear();
    }

    /// Appends those at the front of an outbox, and returns its rest.
    fn collect_posted<'a>(&mut self, outbox: &'a [u32]) -> &'a [u32] {
        let (spikes, rest) = outbox[1..].split_at(2 * outbox[0] as usize);
        for &[row, count] in spikes.as_chunks().0 {
            self.rows.push(row);
            self.values.push(count);
        }
        rest
    }
}
