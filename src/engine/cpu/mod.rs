//! The CPU engine. Trials form packs, packs form slices, and threads take either.

mod access;
mod backlog;
mod convolution;
mod delivery;
mod footprint;
mod general;
mod inputs;
mod layout;
mod learning;
mod machine;
mod matrix;
mod poisson;
mod program;
mod recording;
mod slice;
mod sparse;
mod spikes;
mod stopwatch;
mod store;
mod sums;
mod team;
mod transmission;
mod vector;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use rayon::ThreadPool;
use rayon::prelude::*;

use self::layout::Layout;
use self::program::{Program, Workspace};
use self::slice::Slice;
use self::store::{Store, Weights};
use super::{Engine, Fill, Item, Observations, Profile, Schedule, Span, Take};
use crate::error::Result;
use crate::ir::{InitialWeights, Plan, Projection, Role, Update};

/// Threads take about as long to wake as to do this much work.
const WORTH_WAKING: usize = 200_000;

/// Of episodes that run side by side. More parts than threads even out episodes of unequal cost.
const PARTS_PER_THREAD: usize = 4;

pub struct Cpu {
    shared: Shared,
    /// The weights that all trials share.
    common: Store,
    packs: Vec<Pack>,
    pool: Arc<ThreadPool>,
    bytes: f64,
}

/// What all slices read and none changes.
struct Shared {
    plan: Arc<Plan>,
    level: Level,
    layout: Layout,
    workspace: Workspace,
    programs: Programs,
    /// For each projection.
    slice_starts: Vec<Vec<u32>>,
    profile: Option<Profile>,
}

/// The plan's tapes, ready to run.
struct Programs {
    resets: Vec<Program>,
    inputs: Vec<Option<Program>>,
    /// While learning and while frozen: integrate, then fire.
    populations: Vec<[[Program; 2]; 2]>,
    /// For each population: ending, then closing.
    carryovers: Vec<Option<[Program; 2]>>,
    projections: Vec<ProjectionPrograms>,
}

struct ProjectionPrograms {
    draw: Option<Program>,
    release: Option<Program>,
    refresh: Option<Program>,
    factors: Vec<Program>,
    normalise: Option<Program>,
}

/// Trials that share SIMD lanes.
struct Pack {
    trials: Range<usize>,
    slices: Vec<Slice>,
    weights: Store,
}

impl Programs {
    fn new(plan: &Plan, layout: &Layout, workspace: &mut Workspace) -> Self {
        let mut compile = |kernel| Program::new(kernel, layout, workspace);
        let resets = plan.resets.iter().map(&mut compile).collect();
        let inputs = plan.inputs.iter().map(|drive| drive.kernel().map(&mut compile)).collect();
        let populations =
            plan.populations.iter().map(|p| p.dynamics.each_ref().map(|d| [compile(&d.integrate), compile(&d.fire)]));
        let populations = populations.collect();
        let carryovers =
            plan.populations.iter().map(|p| p.carryover.as_ref().map(|c| [compile(&c.ending), compile(&c.closing)]));
        let carryovers = carryovers.collect();
        let projections = plan.projections.iter().map(|projection| ProjectionPrograms {
            refresh: projection.rule.as_ref().and_then(|rule| Some(compile(&rule.eligibility.as_ref()?.kernel))),
            draw: if let InitialWeights::Drawn(kernel) = &projection.weights { Some(compile(kernel)) } else { None },
            release: projection.release.as_ref().map(|release| compile(&release.kernel)),
            factors: projection
                .rule
                .iter()
                .flat_map(|rule| [&rule.source.kernel, &rule.target.kernel])
                .map(&mut compile)
                .collect(),
            normalise: projection.rule.as_ref().and_then(|rule| Some(compile(&rule.normalization.as_ref()?.kernel))),
        });
        Self { resets, inputs, populations, carryovers, projections: projections.collect() }
    }
}

impl Shared {
    fn new(plan: Arc<Plan>, schedule: Option<Schedule>, threads: usize, level: Level) -> Result<Self> {
        let mut workspace = Workspace::default();
        let layout = Layout::new(&plan, schedule, threads, &mut workspace.arena)?;
        let programs = Programs::new(&plan, &layout, &mut workspace);
        let starts = |projection: &Projection| {
            let shape = layout.shapes[plan.fields[projection.received].group];
            projection.sparse().map_or(Vec::new(), |sparse| sparse::slice_starts(sparse, shape, layout.slices))
        };
        let slice_starts = plan.projections.iter().map(starts).collect();
        Ok(Self { plan, level, layout, workspace, programs, slice_starts, profile: None })
    }
}

impl Cpu {
    /// The memory that [`new`](Self::new) would take. Call it on the threads that the engine would have.
    pub fn bytes(plan: Arc<Plan>, schedule: Option<Schedule>) -> Result<f64> {
        let threads = rayon::current_num_threads();
        Shared::new(plan, schedule, threads, Level::new()).map(|shared| footprint::bytes(&shared, threads))
    }

    /// Call it on the threads of `pool`.
    pub fn new(plan: Arc<Plan>, schedule: Option<Schedule>, pool: Arc<ThreadPool>, level: Level) -> Result<Self> {
        let shared = Shared::new(plan, schedule, pool.current_num_threads(), level)?;
        let bytes = footprint::bytes(&shared, pool.current_num_threads());
        shared.plan.check_engine_memory(bytes)?;
        // Built now, so that the first spike does not wait for it.
        let plastic = shared.plan.projections.par_iter().filter(|projection| projection.rule.is_some());
        plastic.filter_map(Projection::sparse).for_each(|sparse| _ = sparse.columns());
        let firsts = (0..shared.plan.trials).into_par_iter().step_by(shared.layout.lanes);
        let packs = firsts.map(|first| Pack::new(&shared, first)).collect();
        Ok(Self { common: Store::new(&shared, true), shared, packs, pool, bytes })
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
        let (shared, common, threads) = (&self.shared, &self.common, self.pool.current_num_threads());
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
            team::run(shared, span, members, is_parallel.then_some(&*self.pool));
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

impl Pack {
    fn new(shared: &Shared, first: usize) -> Self {
        let (plan, layout) = (&shared.plan, &shared.layout);
        Self {
            trials: first..plan.trials.min(first + layout.lanes),
            slices: (0..layout.slices).map(|number| Slice::new(shared, number, first)).collect(),
            weights: Store::new(shared, false),
        }
    }

    /// Its slices, ready for a span.
    fn members<'a>(
        &'a mut self,
        shared: &Shared,
        common: &'a Store,
        span: &Span,
    ) -> impl Iterator<Item = (&'a mut Slice, Weights<'a>)> + use<'a> {
        let mode = &shared.plan.phases[span.phase].mode;
        if mode.is_batched || !mode.learns.contains(&true) {
            self.weights.settle(shared);
        }
        self.slices.iter_mut().zip(self.weights.exclusive(common))
    }

    /// Each thread runs some of the episodes on a copy of the state, and all read the one set of weights.
    fn run_side_by_side(
        &mut self,
        shared: &Shared,
        common: &Store,
        span: &Span,
        threads: usize,
        seen: &mut Observations,
    ) {
        let mode = &shared.plan.phases[span.phase].mode;
        let only_sums = shared.plan.learning(mode).all(|(.., rule)| rule.update(mode) == Update::Summed && !span.close);
        assert!(only_sums, "episodes that share weights must not change them");
        self.weights.settle(shared);
        let fields = shared.plan.field_ids().zip(&shared.plan.fields);
        let tallies: Vec<_> =
            fields.filter(|(_, f)| f.role == Role::Tally).map(|(id, _)| shared.layout.range(id)).collect();
        let parts: Vec<Span> = span.split(threads * PARTS_PER_THREAD).collect();
        let run_copy = |part: &Span| {
            let mut slices = self.slices.clone();
            for (slice, tally) in (0..slices.len()).flat_map(|slice| tallies.iter().map(move |tally| (slice, tally))) {
                slices[slice].arena[tally.clone()].fill(vector::Vector::ZERO);
            }
            team::run(shared, part, slices.iter_mut().zip(self.weights.shared(common)).collect(), None);
            slices
        };
        let copies: Vec<Vec<Slice>> = parts.par_iter().map(run_copy).collect();
        for (part, mut copy) in parts.iter().zip(copies) {
            copy.iter_mut().for_each(|slice| slice.report(shared, &self.trials, part, seen));
            for (slice, copy) in self.slices.iter_mut().zip(&copy) {
                for tally in &tallies {
                    let sums = vector::words_mut(&mut slice.arena[tally.clone()]).iter_mut();
                    sums.zip(vector::words(&copy.arena[tally.clone()]))
                        .for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
                }
            }
        }
    }
}
