//! The CPU engine. Trials form packs, packs form slices, and threads take either.

mod access;
mod backlog;
mod delivery;
mod layout;
mod learning;
mod matrix;
mod poisson;
mod program;
mod slice;
mod spikes;
mod vector;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::backlog::Backlog;
use self::layout::{Layout, WORTH_A_MEETING};
use self::learning::Synapses;
use self::matrix::Matrix;
use self::program::{Program, Workspace};
use self::slice::{Slice, Weights};
use self::spikes::Spikes;
use super::{Engine, Item, Observations, Schedule, Span};
use crate::error::{Error, Result};
use crate::plan::{Drive, InitialWeights, Plan, Role};

pub struct Cpu {
    shared: Shared,
    packs: Vec<Pack>,
    pool: ThreadPool,
}

/// What all slices read and none changes.
struct Shared {
    plan: Arc<Plan>,
    level: Level,
    layout: Layout,
    workspace: Workspace,
    programs: Programs,
}

/// The plan's tapes, ready to run.
struct Programs {
    resets: Vec<Program>,
    /// For each input.
    draws: Vec<Option<Program>>,
    /// While learning and while frozen: integrate, then fire.
    populations: Vec<[[Program; 2]; 2]>,
    projections: Vec<ProjectionPrograms>,
}

struct ProjectionPrograms {
    draw: Option<Program>,
    factors: Vec<Program>,
    normalise: Option<Program>,
}

/// Trials that share SIMD lanes.
struct Pack {
    trials: Range<usize>,
    slices: Vec<Slice>,
    /// For each slice and projection.
    synapses: Vec<Vec<Synapses>>,
}

impl Programs {
    fn new(plan: &Plan, layout: &Layout, workspace: &mut Workspace) -> Self {
        let mut compile = |kernel| Program::new(kernel, layout, workspace);
        let resets = plan.resets.iter().map(&mut compile).collect();
        let draws =
            plan.inputs.iter().map(|drive| if let Drive::Poisson(p) = drive { Some(compile(&p.draw)) } else { None });
        let draws = draws.collect();
        let populations =
            plan.populations.iter().map(|p| p.dynamics.each_ref().map(|d| [compile(&d.integrate), compile(&d.fire)]));
        let populations = populations.collect();
        let projections = plan.projections.iter().map(|projection| ProjectionPrograms {
            draw: if let InitialWeights::Drawn(kernel) = &projection.weights { Some(compile(kernel)) } else { None },
            factors: projection
                .rule
                .iter()
                .flat_map(|rule| [&rule.source.kernel, &rule.target.kernel])
                .map(&mut compile)
                .collect(),
            normalise: projection.rule.as_ref().and_then(|rule| Some(compile(&rule.normalization.as_ref()?.kernel))),
        });
        Self { resets, draws, populations, projections: projections.collect() }
    }
}

impl Cpu {
    /// Whether it would fill its SIMD lanes with trials.
    pub fn packs_trials(plan: &Plan) -> bool {
        layout::suits_packing(plan)
    }

    pub fn new(plan: Arc<Plan>, schedule: Option<Schedule>, threads: usize, level: Level) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|cause| Error::Usage(format!("cannot start {threads} threads: {cause}")))?;
        let mut workspace = Workspace::default();
        let layout = Layout::new(&plan, schedule, pool.current_num_threads(), &mut workspace.arena)?;
        let programs = Programs::new(&plan, &layout, &mut workspace);
        let matrices =
            plan.projections.iter().map(|p| Matrix::vectors(p, layout.shapes[plan.fields[p.received].group]));
        let slices = plan.trials.div_ceil(layout.lanes) * layout.slices;
        plan.check_engine_memory(
            ((workspace.arena.vectors + matrices.sum::<usize>()) * size_of::<vector::Vector>()) as f64 * slices as f64,
        )?;
        let shared = Shared { plan, level, layout, workspace, programs };
        let firsts = (0..shared.plan.trials).into_par_iter().step_by(shared.layout.lanes);
        let packs = pool.install(|| firsts.map(|first| Pack::new(&shared, first)).collect());
        Ok(Self { shared, packs, pool })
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
}

impl Engine for Cpu {
    fn draw_weights(&mut self) -> Result<()> {
        let slices = self.packs.par_iter_mut().flat_map(|pack| pack.slices.par_iter_mut().zip(&mut pack.synapses));
        self.pool.install(|| slices.for_each(|(slice, synapses)| slice.draw_weights(&self.shared, synapses)));
        Ok(())
    }

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let (shared, threads) = (&self.shared, self.pool.current_num_threads());
        let work = shared.plan.work_per_step() * shared.plan.trials * span.episodes.len() * span.steps.len().max(1);
        if span.side_by_side && self.packs.len() < threads {
            for pack in &mut self.packs {
                self.pool.install(|| pack.run_side_by_side(shared, span, threads, seen));
            }
            return Ok(());
        }
        if work >= WORTH_A_MEETING && self.packs.len() * shared.layout.slices > 1 {
            self.pool.install(|| self.packs.par_iter_mut().for_each(|pack| pack.run(shared, span, true)));
        } else {
            self.packs.iter_mut().for_each(|pack| pack.run(shared, span, false));
        }
        self.packs.iter_mut().for_each(|pack| report(shared, &pack.trials, &mut pack.slices, span, seen));
        Ok(())
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        let mut words = vec![0; trials.len() * item.words(&self.shared.plan)];
        for (pack, trials, place) in self.packs_of(item, &trials) {
            self.packs[pack].read(&self.shared, item, trials, &mut words[place]);
        }
        Ok(words)
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        for (pack, trials, place) in self.packs_of(item, &trials) {
            self.packs[pack].write(&self.shared, item, trials, &words[place]);
        }
        Ok(())
    }

    fn schedule(&self) -> Option<Schedule> {
        Some(self.shared.layout.schedule)
    }
}

impl Pack {
    fn new(shared: &Shared, first: usize) -> Self {
        let (plan, layout) = (&shared.plan, &shared.layout);
        let synapses = |slice| {
            let each = plan.projections.iter().map(|projection| {
                let matrix = Matrix::new(projection, layout.shapes[plan.fields[projection.received].group], slice);
                let is_lazy = projection.rule.is_some() && projection.is_dense() && layout.lanes == 1;
                Synapses { backlog: is_lazy.then(|| Backlog::new(&matrix)), matrix }
            });
            each.collect()
        };
        Self {
            trials: first..plan.trials.min(first + layout.lanes),
            slices: (0..layout.slices).map(|number| Slice::new(shared, number)).collect(),
            synapses: (0..layout.slices).into_par_iter().map(synapses).collect(),
        }
    }

    fn run(&mut self, shared: &Shared, span: &Span, parallel: bool) {
        let frozen = shared.plan.phases[span.phase].frozen;
        if frozen {
            self.settle(shared);
        }
        let weights =
            self.synapses.iter_mut().map(|own| if frozen { Weights::Frozen(own) } else { Weights::Learning(own) });
        run_slices(shared, span, &mut self.slices, weights.collect(), parallel);
    }

    fn settle(&mut self, shared: &Shared) {
        self.synapses.iter_mut().flatten().for_each(|synapses| synapses.settle(shared));
    }

    /// Each thread runs some of the episodes on a copy of the state, and all read the one set of weights.
    fn run_side_by_side(&mut self, shared: &Shared, span: &Span, threads: usize, seen: &mut Observations) {
        /// More parts than threads even out episodes of unequal cost.
        const PARTS_PER_THREAD: usize = 4;
        self.settle(shared);
        let fields = shared.plan.fields.iter().enumerate();
        let tallies: Vec<_> =
            fields.filter(|(_, f)| f.role == Role::Tally).map(|(id, _)| shared.layout.range(id)).collect();
        let parts: Vec<Span> = span.split(span.episodes.len().div_ceil(threads * PARTS_PER_THREAD)).collect();
        let run_copy = |part: &Span| {
            let mut slices = self.slices.clone();
            for (slice, tally) in (0..slices.len()).flat_map(|slice| tallies.iter().map(move |tally| (slice, tally))) {
                slices[slice].arena[tally.clone()].fill(vector::Vector::ZERO);
            }
            run_slices(
                shared,
                part,
                &mut slices,
                self.synapses.iter().map(|own| Weights::Frozen(own)).collect(),
                false,
            );
            slices
        };
        let copies: Vec<Vec<Slice>> = parts.par_iter().map(run_copy).collect();
        for (part, mut copy) in parts.iter().zip(copies) {
            report(shared, &self.trials, &mut copy, part, seen);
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

/// Runs the slices of a pack, which meet once a window to exchange their spikes.
fn run_slices(shared: &Shared, span: &Span, slices: &mut [Slice], mut weights: Vec<Weights>, parallel: bool) {
    let (plan, layout) = (&shared.plan, &shared.layout);
    let mut all = Spikes::new(layout.lanes);
    for window in span.pieces(layout.window, 1) {
        let run = |(slice, weights): (&mut Slice, &mut Weights)| slice.run(shared, &window, weights);
        if parallel && slices.len() > 1 {
            slices.par_iter_mut().zip(&mut weights).for_each(run);
        } else {
            slices.iter_mut().zip(&mut weights).for_each(run);
        }
        let senders = plan.populations.iter().map(|population| population.source);
        for source in senders.filter(|&source| layout.slices > 1 && plan.sources[source].max_delay > 0) {
            for step in window.steps.clone() {
                all.clear();
                slices.iter().for_each(|slice| all.append(slice.sent[source].at(step, 0)));
                for sent in slices.iter_mut().map(|slice| slice.sent[source].at_mut(step)) {
                    sent.clear();
                    sent.append(&all);
                }
            }
        }
    }
}

/// Empties the slices' logs into the observations.
fn report(shared: &Shared, trials: &Range<usize>, slices: &mut [Slice], span: &Span, seen: &mut Observations) {
    let (plan, lanes) = (&shared.plan, shared.layout.lanes);
    for slice in slices {
        for &index in &plan.phases[span.phase].probes {
            let probe = &plan.probes[index];
            let neurons = shared.layout.shapes[plan.fields[probe.field].group].elements(slice.number);
            let (first, width) = (probe.words(neurons.start), probe.words(neurons.len()));
            for ((episode, step), logged) in
                Observations::rows(plan, span, index).zip(slice.log[index].chunks((width * lanes).max(1)))
            {
                for (lane, trial) in trials.clone().enumerate() {
                    let row = &mut seen.row_mut(index, trial, episode, step)[first..first + width];
                    vector::copy_lane(row, logged, lane, lanes);
                }
            }
            slice.log[index].clear();
        }
    }
}
