//! Sparse wiring, stored once for all trials.
//!
//! A *branch* is one source's synapses of one delay. Branch `source * delays + k` has the kth shortest delay.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

/// Synapses by source, then delay, then target.
pub struct Sparse {
    /// Where each branch starts, and last the number of synapses.
    pub starts: Vec<u32>,
    pub targets: Targets,
    /// The most synapses between one pair of neurons.
    pub most_duplicates: u32,
    /// The number of different delays.
    delays: usize,
    target_count: usize,
    columns: OnceLock<Columns>,
    largest_fan_in: OnceLock<usize>,
    branch_lengths: OnceLock<BranchLengths>,
}

#[derive(Clone, Copy)]
pub struct BranchLengths {
    /// The number of branches that have any synapse.
    pub above_zero: usize,
    pub longest: usize,
}

/// The target of each synapse, in as few bytes as the population allows.
pub enum Targets {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

/// The synapses by target, then delay, then source.
pub struct Columns {
    pub starts: Vec<u32>,
    /// Each one's branch, and its place in the wiring.
    pub entries: Vec<[u32; 2]>,
}

/// A type that holds a target's number.
pub trait Target: Copy + Send + Sync + Into<u32> {
    fn new(target: u32) -> Self;

    #[inline(always)]
    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Target for u16 {
    fn new(target: u32) -> Self {
        target as u16
    }
}

impl Target for u32 {
    fn new(target: u32) -> Self {
        target
    }
}

/// Evaluates `$body` with `$list` as the vector of either width.
macro_rules! with_targets {
    ($targets:expr, $list:ident => $body:expr) => {
        match $targets {
            $crate::ir::Targets::Narrow($list) => $body,
            $crate::ir::Targets::Wide($list) => $body,
        }
    };
}
pub(crate) use with_targets;

impl Sparse {
    /// `row` appends a source's targets, in order. Every synapse has the same delay so far.
    pub fn from_rows([sources, targets]: [usize; 2], row: impl Fn(usize, &mut Vec<u32>) + Sync) -> Self {
        let (starts, list) = if targets <= 1 << 16 {
            let (starts, list) = gather(sources, row);
            (starts, Targets::Narrow(list))
        } else {
            let (starts, list) = gather(sources, row);
            (starts, Targets::Wide(list))
        };
        let most_duplicates = with_targets!(&list, list => {
            let rows = starts.par_windows(2).map(|ends| &list[ends[0] as usize..ends[1] as usize]);
            rows.map(longest_run).max().unwrap_or(1) as u32
        });
        let (columns, largest_fan_in, branch_lengths) = Default::default();
        Self {
            starts,
            targets: list,
            most_duplicates,
            delays: 1,
            target_count: targets,
            columns,
            largest_fan_in,
            branch_lengths,
        }
    }

    /// Splits each source's synapses into branches. `ranks` tells which of the `delays` each one has.
    pub fn branch_out(&mut self, delays: usize, ranks: &[u32]) {
        let mut starts = vec![self.len() as u32; self.branches() * delays + 1];
        with_targets!(&mut self.targets, list => sort_by_rank(list, &self.starts, ranks, starts.chunks_exact_mut(delays)));
        (self.starts, self.delays, self.branch_lengths) = (starts, delays, OnceLock::new());
    }

    pub fn len(&self) -> usize {
        self.starts[self.branches()] as usize
    }

    /// Without its columns.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.starts[..]) + with_targets!(&self.targets, list => size_of_val(&list[..]))
    }

    pub fn branches(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether a branch has so few synapses that finding it costs more than they do.
    #[inline(always)]
    pub fn has_short_branches(&self) -> bool {
        self.len() < 2 * self.branches()
    }

    #[inline(always)]
    pub fn branch(&self, branch: usize) -> Range<usize> {
        self.starts[branch] as usize..self.starts[branch + 1] as usize
    }

    pub fn target(&self, place: usize) -> usize {
        with_targets!(&self.targets, list => list[place].index())
    }

    /// Where each slice's part of each branch starts, and then the end of the last.
    pub fn part_starts(&self, slices: usize, first_target: impl Fn(usize) -> usize + Sync) -> Vec<u32> {
        let mut starts = vec![self.len() as u32; slices * self.branches() + 1];
        starts.par_chunks_exact_mut(slices).take(self.branches()).enumerate().for_each(|(branch, starts)| {
            let mut places = self.branch(branch);
            for (slice, start) in starts.iter_mut().enumerate() {
                let first = first_target(slice);
                places.start = places.clone().find(|place| self.target(*place) >= first).unwrap_or(places.end);
                *start = places.start as u32;
            }
        });
        starts
    }

    /// Each synapse's branch and place, in the order that users see: by source, then target, then delay.
    pub fn in_order(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..self.branches()).step_by(self.delays).flat_map(|first| {
            let places = |branch| self.branch(branch).map(move |place| (branch, place));
            let mut synapses: Vec<_> = (first..first + self.delays).flat_map(places).collect();
            synapses.sort_by_key(|(_, place)| self.target(*place));
            synapses
        })
    }

    pub fn largest_fan_in(&self) -> usize {
        *self.largest_fan_in.get_or_init(|| {
            let mut counts = vec![0u32; self.target_count];
            with_targets!(&self.targets, list => list.iter().for_each(|target| counts[target.index()] += 1));
            counts.into_iter().fold(0, u32::max) as usize
        })
    }

    pub fn branch_lengths(&self) -> BranchLengths {
        *self.branch_lengths.get_or_init(|| {
            let lengths = (0..self.branches()).map(|branch| self.branch(branch).len());
            BranchLengths {
                above_zero: lengths.clone().filter(|length| *length > 0).count(),
                longest: lengths.fold(0, usize::max),
            }
        })
    }

    pub fn columns(&self) -> &Columns {
        self.columns.get_or_init(|| self.columns_of(0..self.branches()))
    }

    /// Those of some branches only.
    pub fn columns_of(&self, branches: Range<usize>) -> Columns {
        let mut by_delay = Vec::from_iter(branches.filter(|branch| !self.branch(*branch).is_empty()));
        by_delay.sort_by_key(|branch| branch % self.delays);
        let synapses = by_delay.iter().flat_map(|&branch| self.branch(branch).map(move |place| (branch, place)));
        let (starts, entries) = with_targets!(&self.targets, list => group_by_key(
            self.target_count,
            synapses.map(|(branch, place)| (list[place].index(), [branch as u32, place as u32])),
        ));
        Columns { starts, entries }
    }
}

impl Columns {
    #[inline(always)]
    pub fn of(&self, target: usize) -> &[[u32; 2]] {
        &self.entries[self.starts[target] as usize..self.starts[target + 1] as usize]
    }
}

/// The most equal targets in a sorted row, and at least 1.
fn longest_run<T: Target>(row: &[T]) -> usize {
    // Looking only for a longer run than the longest so far spares a mispredicted branch at each duplicate.
    let mut longest = 1;
    for at in 1..row.len() {
        if row[at].index() == row[at - longest].index() {
            longest += 1;
            std::hint::cold_path();
        }
    }
    longest
}

/// A stable counting sort. Returns where each of the `keys` starts, and the items.
pub fn group_by_key<T: Copy + Default>(
    keys: usize,
    items: impl Iterator<Item = (usize, T)> + Clone,
) -> (Vec<u32>, Vec<T>) {
    let mut starts = vec![0u32; keys + 1];
    // A key's place is held one further on, so that placing its items leaves there the start of the next key.
    let next = &mut starts[1..];
    items.clone().for_each(|(key, _)| next[key] += 1);
    let mut total = 0;
    next.iter_mut().for_each(|count| total += std::mem::replace(count, total));
    let mut sorted = vec![T::default(); total as usize];
    items.for_each(|(key, item)| {
        let place = next[key];
        next[key] = place + 1;
        sorted[place as usize] = item;
    });
    (starts, sorted)
}

/// Makes the rows in parallel, and joins them.
pub fn gather<T: Target>(rows: usize, row: impl Fn(usize, &mut Vec<u32>) + Sync) -> (Vec<u32>, Vec<T>) {
    let chunk = rows.div_ceil(64 * rayon::current_num_threads()).max(16);
    let part = |first: usize| {
        let (mut lengths, mut list, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for index in first..rows.min(first + chunk) {
            scratch.clear();
            row(index, &mut scratch);
            lengths.push(scratch.len() as u32);
            list.extend(scratch.iter().map(|target| T::new(*target)));
        }
        (lengths, list)
    };
    let parts: Vec<(Vec<u32>, Vec<T>)> = (0..rows).into_par_iter().step_by(chunk).map(part).collect();
    let (mut starts, mut all) = (vec![0], Vec::with_capacity(parts.iter().map(|(_, list)| list.len()).sum()));
    for (lengths, list) in parts {
        lengths.into_iter().for_each(|length| starts.push(starts[starts.len() - 1] + length));
        all.extend(list);
    }
    (starts, all)
}

fn sort_by_rank<'a, T: Target + Default>(
    mut list: &mut [T],
    rows: &[u32],
    ranks: &[u32],
    starts: impl Iterator<Item = &'a mut [u32]>,
) {
    let cut = |(ends, starts): (&[u32], &'a mut [u32])| {
        (ends[0], list.split_off_mut(..(ends[1] - ends[0]) as usize).unwrap_or_default(), starts)
    };
    let rows: Vec<_> = rows.windows(2).zip(starts).map(cut).collect();
    rows.into_par_iter().for_each(|(first, row, starts)| {
        let ranked = ranks[first as usize..].iter().map(|rank| *rank as usize).zip(row.iter().copied());
        let (offsets, sorted) = group_by_key(starts.len(), ranked);
        row.copy_from_slice(&sorted);
        starts.iter_mut().zip(offsets).for_each(|(start, offset)| *start = first + offset);
    });
}
