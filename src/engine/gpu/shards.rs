//! Cuts each projection into shards that fit a buffer, and places those in banks.

use std::ops::Range;

use super::slices::{self, walks_spikes};
use super::wgsl::Region;
use crate::engine::Schedule;
use crate::error::{Error, Result};
use crate::ir::{Action, Plan, Projection, Sparse, Targets};

/// The words of one lane in a buffer.
#[derive(Clone, Copy, Default)]
pub struct Arena {
    pub words: usize,
}

impl Arena {
    pub fn take(&mut self, size: usize) -> Region {
        self.take_for_steps(size, 1)
    }

    pub fn take_for_steps(&mut self, size: usize, steps: usize) -> Region {
        self.words += size * steps;
        Region { start: self.words - size * steps, size, spares: steps - 1, ..Region::default() }
    }
}

/// Three buffers that are bound together.
#[derive(Clone, Copy, Default)]
pub struct Bank {
    /// The weights of one trial.
    pub own: Arena,
    /// The wiring, and the weights that all trials share.
    pub common: Arena,
    /// The further words of one trial's synapses.
    pub changes: Arena,
}

/// Some of a projection's synapses: the columns of a run of targets, or the sparse branches of a run of sources.
#[derive(Clone)]
pub struct Shard {
    pub bank: usize,
    /// The weights, in the bank's own or common buffer.
    pub matrix: Region,
    /// The two further words of each synapse.
    pub changes: [Region; 2],
    pub first_target: usize,
    pub columns: usize,
    pub csr: Option<CsrShard>,
}

/// The tables that [`Csr`](super::wgsl::Csr) points to.
#[derive(Clone)]
pub struct CsrShard {
    pub branches: Range<usize>,
    pub synapses: Range<usize>,
    pub delays: Region,
    pub starts: Region,
    pub targets: Region,
    pub columns: Region,
    pub entries: Region,
    pub parts: Region,
}

/// Whether the synapses are also walked by target.
fn has_columns(plan: &Plan, projection: &Projection) -> bool {
    projection.is_plastic() || !walks_spikes(plan, projection)
}

/// `limit` is the most words in a buffer. Returns the shards of each projection too.
pub fn split(plan: &Plan, limit: usize, schedule: Schedule) -> Result<(Vec<Bank>, Vec<Vec<Shard>>)> {
    let mut banks = Banks { banks: vec![Bank::default()], limit, schedule };
    let shards = plan.projections.iter().enumerate().map(|(index, projection)| match projection.sparse() {
        Some(sparse) => banks.add_sparse(plan, index, sparse),
        None => banks.add_matrix(projection),
    });
    let shards = shards.collect::<Result<_>>()?;
    Ok((banks.banks, shards))
}

struct Banks {
    banks: Vec<Bank>,
    limit: usize,
    schedule: Schedule,
}

impl Banks {
    /// Places some weights in a bank that also has room for their wiring.
    fn place(&mut self, projection: &Projection, weights: usize, wiring: usize) -> Shard {
        let [own, common] = if projection.shared { [0, weights + wiring] } else { [weights, wiring] };
        let changes = if projection.rule.as_ref().is_some_and(|rule| rule.has_variables) { weights } else { 0 };
        let has_room = |bank: &Bank| {
            (bank.own.words + own).max(bank.common.words + common).max(bank.changes.words + 2 * changes) <= self.limit
        };
        let index = self.banks.iter().position(has_room).unwrap_or_else(|| {
            self.banks.push(Bank::default());
            self.banks.len() - 1
        });
        let bank = &mut self.banks[index];
        let matrix = if projection.shared { bank.common.take(weights) } else { bank.own.take(weights) };
        let changes = [(); 2].map(|()| bank.changes.take(changes));
        Shard { bank: index, matrix, changes, first_target: 0, columns: projection.columns(), csr: None }
    }

    fn add_matrix(&mut self, projection: &Projection) -> Result<Vec<Shard>> {
        let (rows, all) = (projection.rows(), projection.columns());
        let column_words = rows * if projection.stored_changes() > 0 { 2 } else { 1 };
        let least = if projection.convolution().is_some() { all } else { 1 };
        if column_words * least > self.limit {
            return Err(too_large(column_words * least, self.limit));
        }
        let columns = all.div_ceil(all.div_ceil(self.limit / column_words));
        let shard = |first_target: usize| {
            let columns = columns.min(all - first_target);
            Shard { first_target, columns, ..self.place(projection, rows * columns, 0) }
        };
        Ok((0..all).step_by(columns).map(shard).collect())
    }

    fn add_sparse(&mut self, plan: &Plan, index: usize, sparse: &Sparse) -> Result<Vec<Shard>> {
        let projection = &plan.projections[index];
        let by_target = usize::from(has_columns(plan, projection));
        let parts = if self.schedule == Schedule::Window && projection.is_plastic() {
            slices::parts(projection) + 1
        } else {
            0
        };
        let synapses =
            |branches: &Range<usize>| sparse.starts[branches.start] as usize..sparse.starts[branches.end] as usize;
        // With room for the synapses of any seed, the addresses in the shaders do not depend on it.
        let has_spare_room = self.schedule != Schedule::Thread;
        let room = |branches: &Range<usize>| match branches.len() == sparse.branches() && has_spare_room {
            true => projection.capacity,
            false => synapses(branches).len(),
        };
        let tables = |branches: &Range<usize>| {
            let count = room(branches);
            let targets = if matches!(sparse.targets, Targets::Narrow(_)) { count.div_ceil(2) } else { count };
            [
                projection.delays.len(),
                branches.len() + 1,
                targets,
                by_target * (projection.targets + 1),
                by_target * 2 * count,
                parts,
            ]
        };
        let words = |branches: &Range<usize>| room(branches) + tables(branches).iter().sum::<usize>();
        // A sum in the order of the sources cannot be cut between them.
        let is_normalised = plan
            .passes
            .all()
            .any(|pass| matches!(&pass.action, Action::Normalise { scaling, .. } if scaling.projection == index));
        let is_ordered = !walks_spikes(plan, projection) || is_normalised;
        let (mut shards, mut branches) = (Vec::new(), 0..0);
        while branches.end < sparse.branches() {
            branches = branches.end..sparse.branches();
            while words(&branches) > self.limit {
                if is_ordered || branches.len() == 1 {
                    return Err(too_large(words(&branches), self.limit));
                }
                branches.end -= branches.len().div_ceil(8);
            }
            let (sizes, synapses) = (tables(&branches), synapses(&branches));
            let shard = self.place(projection, room(&branches), sizes.iter().sum());
            let [delays, starts, targets, columns, entries, parts] =
                sizes.map(|size| self.banks[shard.bank].common.take(size));
            let csr =
                CsrShard { branches: branches.clone(), synapses, delays, starts, targets, columns, entries, parts };
            shards.push(Shard { csr: Some(csr), ..shard });
        }
        Ok(shards)
    }
}

/// Both numbers are words.
pub fn too_large(needed: usize, limit: usize) -> Error {
    Error::Device(format!(
        "one trial needs a buffer of {} MiB, and the adapter allows {} MiB; use the `cpu` engine",
        needed.div_ceil(1 << 18),
        limit >> 18
    ))
}

impl CsrShard {
    /// Hands each table to `write`, with its place in the common buffer.
    pub fn write_tables(&self, projection: &Projection, sparse: &Sparse, write: impl Fn(usize, &[u32])) {
        let (first, synapses) = (self.synapses.start as u32, self.synapses.clone());
        write(self.delays.start, &projection.delays);
        let starts = &sparse.starts[self.branches.start..=self.branches.end];
        write(self.starts.start, &Vec::from_iter(starts.iter().map(|start| start - first)));
        match &sparse.targets {
            Targets::Wide(list) => write(self.targets.start, &list[synapses]),
            Targets::Narrow(list) => write(self.targets.start, &bytemuck::pod_collect_to_vec(&list[synapses])),
        }
        if self.parts.size > 0 {
            write(self.parts.start, &slices::part_starts(projection).unwrap_or_default());
        }
        if self.columns.size > 0 {
            let mut columns = sparse.columns_of(self.branches.clone());
            columns.entries.iter_mut().for_each(|[_, place]| *place -= first);
            write(self.columns.start, &columns.starts);
            write(self.entries.start, columns.entries.as_flattened());
        }
    }
}
