//! The CPU engine. Trials form packs, packs form slices, and threads take either.

mod access;
mod barrier;
mod batch;
mod calendar;
mod choice;
mod convolution;
mod crew;
mod deferred;
mod delivery;
mod dense;
mod drawing;
mod episode;
mod firing;
mod footprint;
mod generations;
mod history;
mod inputs;
mod itinerary;
mod layout;
mod matrix;
mod operations;
mod outer_product;
mod pack;
mod plasticity;
mod poisson;
mod recording;
mod rest;
mod roster;
mod shared;
mod sleep;
mod slice;
mod sparse;
mod spikes;
mod stopwatch;
mod store;
mod sums;
mod tapes;
#[cfg(test)]
mod tests;
mod threads;
mod touched;
mod transmission;
mod vector;
mod walks;

use std::ops::Range;
use std::sync::Arc;

use rayon::ThreadPool;
use rayon::prelude::*;

use self::crew::Crew;
use self::pack::Pack;
use self::shared::Shared;
use self::slice::Slice;
use self::store::Store;
pub use self::tapes::Processor;
use super::{Engine, Fill, Item, Observations, Profile, Schedule, Span, Take};
use crate::error::Result;
use crate::ir::{Plan, Projection};

/// Threads take about as long to wake as to do this much work.
const WORTH_WAKING: usize = 200_000;

pub struct Cpu {
    shared: Shared,
    /// The weights that all trials share.
    common: Store,
    packs: Vec<Pack>,
    pool: Arc<ThreadPool>,
    /// Those of the pool that the machine can run at once.
    threads: usize,
    crew: Crew,
    bytes: f64,
}

/// The threads for which the work is laid out, and those that then run it. More than the cores would only take turns,
/// but a schedule that was asked for gets its parts for all of them.
fn count_threads(schedule: Option<Schedule>) -> [usize; 2] {
    let asked = rayon::current_num_threads();
    let running = asked.min(std::thread::available_parallelism().map_or(1, usize::from));
    [if schedule.is_some() { asked } else { running }, running]
}

impl Cpu {
    /// The memory that [`new`](Self::new) would take. Call it on the threads that the engine would have.
    pub fn bytes(plan: Arc<Plan>, schedule: Option<Schedule>) -> Result<f64> {
        let [parts, threads] = count_threads(schedule);
        Shared::new(plan, schedule, parts, Processor::default()).map(|shared| footprint::bytes(&shared, threads))
    }

    /// Call it on the threads of `pool`.
    pub fn new(
        plan: Arc<Plan>,
        schedule: Option<Schedule>,
        pool: Arc<ThreadPool>,
        processor: Processor,
    ) -> Result<Self> {
        let [parts, threads] = count_threads(schedule);
        let shared = Shared::new(plan, schedule, parts, processor)?;
        let bytes = footprint::bytes(&shared, threads);
        shared.plan.check_engine_memory(bytes)?;
        // Built now, so that the first spike does not wait for it.
        let plastic = shared.plan.projections.par_iter().filter(|projection| projection.is_plastic());
        plastic.filter_map(Projection::sparse).for_each(|sparse| _ = sparse.columns());
        let firsts = (0..shared.plan.trials).into_par_iter().step_by(shared.layout.lanes);
        let packs: Vec<Pack> = firsts.map(|first| Pack::new(&shared, first)).collect();
        let crew = Crew::new(threads.min(packs.len() * shared.layout.slices));
        Ok(Self { common: Store::new(&shared, true), shared, packs, pool, threads, crew, bytes })
    }

    /// The packs that hold any of `trials`, each with those trials and the place of their words.
    fn packs_of(
        &self,
        item: Item,
        trials: &Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> + use<> {
        let (lanes, size, trials) = (self.shared.layout.lanes, item.words(&self.shared.plan), trials.clone());
        (trials.start / lanes..trials.end.div_ceil(lanes)).map(move |pack| {
            let own = trials.start.max(pack * lanes)..trials.end.min((pack + 1) * lanes);
            (pack, own.clone(), (own.start - trials.start) * size..(own.end - trials.start) * size)
        })
    }

    /// Cuts one trial's item into parts. Those of weights are whole rows.
    fn parts(&self, item: Item) -> impl Iterator<Item = Range<usize>> + use<> {
        const WORDS: usize = 1 << 18;
        let (plan, words) = (&self.shared.plan, item.words(&self.shared.plan));
        let size = match item {
            Item::Weights(projection) | Item::Changes { projection, .. } => {
                WORDS.next_multiple_of(plan.projections[projection].columns())
            }
            Item::Field(_) | Item::Sent { .. } => words,
        };
        (0..words).step_by(size).map(move |first| first..words.min(first + size))
    }

    fn forget_sums(&mut self, item: Item) {
        if let Item::Weights(projection) = item {
            // Shared weights are written through one pack, and read by all.
            let slices = self.packs.iter_mut().flat_map(|pack| &mut pack.slices);
            slices.for_each(|slice| slice.inboxes[projection].forget_sum());
        }
    }
}

impl Engine for Cpu {
    fn time_kernels(&mut self, profile: Profile) -> Result<()> {
        self.shared.profile = Some(profile);
        Ok(())
    }

    fn draw_weights(&mut self) -> Result<()> {
        let draw = |slices: &mut [Slice], Store { matrices, sparse, .. }: &mut Store| {
            slices.par_iter_mut().zip(matrices).for_each(|(slice, own)| slice.draw_weights(&self.shared, own, sparse));
        };
        self.pool.install(|| {
            draw(&mut self.packs[0].slices, &mut self.common);
            self.packs.par_iter_mut().for_each(|pack| draw(&mut pack.slices, &mut pack.weights));
        });
        Ok(())
    }

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let (shared, common, threads) = (&self.shared, &self.common, self.threads);
        let work = shared.plan.work_per_step() * shared.plan.trials * span.episodes.len() * span.steps.len().max(1);
        if span.side_by_side && self.packs.len() < threads {
            for pack in &mut self.packs {
                self.pool.install(|| pack.run_side_by_side(shared, common, span, threads, seen));
            }
            return Ok(());
        }
        let is_parallel = work >= WORTH_WAKING && threads > 1 && self.packs.len() * shared.layout.slices > 1;
        let run = |pack: &mut Pack| {
            pack.members(shared, common, span).for_each(|(slice, mut weights)| slice.run(shared, span, &mut weights))
        };
        if shared.layout.slices > 1 {
            let members = self.packs.iter_mut().flat_map(|pack| pack.members(shared, common, span)).collect();
            if is_parallel {
                threads::run_together(shared, span, members, &self.pool, &mut self.crew);
            } else {
                threads::run_in_turn(shared, span, members);
            }
        } else if is_parallel {
            self.pool.install(|| self.packs.par_iter_mut().for_each(run));
        } else {
            self.packs.iter_mut().for_each(run);
        }
        for Pack { trials, slices, .. } in &mut self.packs {
            slices.iter_mut().for_each(|slice| slice.report(shared, trials, span, seen));
        }
        Ok(())
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        let size = item.words(&self.shared.plan);
        let mut words = vec![0; trials.len() * size];
        for (pack, trials, place) in self.packs_of(item, &trials) {
            self.packs[pack].read((&self.shared, &mut self.common), item, trials, 0..size, &mut words[place]);
        }
        Ok(words)
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        let size = item.words(&self.shared.plan);
        self.forget_sums(item);
        for (pack, trials, place) in self.packs_of(item, &trials) {
            self.packs[pack].write((&self.shared, &mut self.common), item, trials, 0..size, &words[place]);
        }
        Ok(())
    }

    fn read_in_parts(&mut self, item: Item, trial: usize, take: Take) -> Result<()> {
        self.parts(item).try_for_each(|part| {
            let (pack, mut words) = (&mut self.packs[trial / self.shared.layout.lanes], vec![0; part.len()]);
            pack.read((&self.shared, &mut self.common), item, trial..trial + 1, part, &mut words);
            take(&words)
        })
    }

    fn write_in_parts(&mut self, item: Item, trial: usize, _: usize, fill: Fill) -> Result<()> {
        self.forget_sums(item);
        self.parts(item).try_for_each(|part| {
            let (pack, mut words) = (&mut self.packs[trial / self.shared.layout.lanes], vec![0; part.len()]);
            fill(&mut words)?;
            pack.write((&self.shared, &mut self.common), item, trial..trial + 1, part, &words);
            Ok(())
        })
    }

    fn host_bytes(&self) -> f64 {
        self.bytes
    }

    fn schedule(&self) -> Option<Schedule> {
        Some(self.shared.layout.schedule)
    }
}
