//! Draws wiring, in time proportional to its synapses. Each row has a stream of its own, so threads change nothing.

use std::ops::Range;

use rayon::prelude::*;

use crate::equations::{Key, Stream};
use crate::ir::{Sparse, gather, group_by_key};
use crate::model::Density;

/// The pairs that may be drawn.
pub struct Candidates {
    pub sources: Range<usize>,
    pub targets: Range<usize>,
    /// Equal numbers are one neuron, which must not join itself.
    pub avoid_self: bool,
    pub duplicates: bool,
}

/// The neurons of a range, less one.
#[derive(Clone, Copy)]
struct Choices {
    first: u32,
    count: u32,
    skipped: u32,
}

impl Choices {
    fn neuron(self, choice: u32) -> u32 {
        self.first + choice + u32::from(self.first + choice >= self.skipped)
    }
}

impl Candidates {
    fn choices(&self, among: &Range<usize>, partner: usize) -> Choices {
        let skips = self.avoid_self && among.contains(&partner);
        let skipped = if skips { partner as u32 } else { u32::MAX };
        Choices { first: among.start as u32, count: (among.len() - usize::from(skips)) as u32, skipped }
    }

    /// The error is the reason why no such wiring exists.
    pub fn check(&self, density: Density) -> Result<(), String> {
        let overlap = self.sources.start.max(self.targets.start)..self.sources.end.min(self.targets.end);
        let own = if self.avoid_self { overlap.len() } else { 0 };
        let (wanted, most, what) = match density {
            Density::Probability(_) if self.duplicates => return Err("`probability` makes no `duplicates`".into()),
            Density::Probability(chance) if (0.0..=1.0).contains(&chance) => return Ok(()),
            Density::Probability(chance) => return Err(format!("a probability is from 0 to 1, not {chance}")),
            Density::InDegree(count) => (count, self.sources.len() - own.min(1), "sources for each target"),
            Density::Total(count) => (count, self.sources.len() * self.targets.len() - own, "pairs"),
        };
        if wanted as usize <= most || (self.duplicates && most > 0) {
            return Ok(());
        }
        Err(format!("there are only {most} {what}, not {wanted}; ask for fewer, or set `duplicates` or `self`"))
    }

    /// `sizes` are those of the whole source and target.
    pub fn draw(&self, density: Density, key: Key, sizes: [usize; 2]) -> Sparse {
        match density {
            Density::Probability(chance) => self.rows(sizes, |source, row| {
                let choices = self.choices(&self.targets, source);
                each_with_chance(&mut Stream::new(key, source), chance, choices, row);
            }),
            Density::Total(total) => {
                let counts = self.row_lengths(total as usize, Stream::new(key, usize::MAX));
                self.rows(sizes, |source, row| {
                    let (choices, count) = (self.choices(&self.targets, source), counts[source - self.sources.start]);
                    self.sample(&mut Stream::new(key, source), count, choices, row);
                })
            }
            Density::InDegree(count) => {
                let (_, sources) = gather::<u32>(self.targets.len(), |index, column| {
                    let target = self.targets.start + index;
                    self.sample(&mut Stream::new(key, target), count, self.choices(&self.sources, target), column);
                });
                let columns = sources.chunks(count.max(1) as usize).zip(self.targets.start as u32..);
                let pairs = columns.flat_map(|(column, target)| column.iter().map(move |s| (*s as usize, target)));
                let (starts, targets) = group_by_key(sizes[0], pairs);
                self.rows(sizes, |source, row| {
                    row.extend(&targets[starts[source] as usize..starts[source + 1] as usize])
                })
            }
        }
    }

    pub fn rows(&self, sizes: [usize; 2], row: impl Fn(usize, &mut Vec<u32>) + Sync) -> Sparse {
        Sparse::from_rows(sizes, |source, targets| {
            if self.sources.contains(&source) {
                row(source, targets);
            }
        })
    }

    /// How many of `total` pairs, drawn one by one, fall to each source.
    fn row_lengths(&self, total: usize, mut stream: Stream) -> Vec<u32> {
        /// A thread counts in a list of its own, which pays only with this many pairs for each source.
        const PAIRS_PER_SOURCE: usize = 16;
        const DRAWS_PER_TRY: usize = 2;
        let sources = self.sources.len();
        // Without duplicates, each try depends on those before it.
        let most_parts = if self.duplicates { rayon::current_num_threads() } else { 1 };
        let parts = (total / (PAIRS_PER_SOURCE * sources).max(1)).clamp(1, most_parts);
        let (mut counts, mut left) = (vec![vec![0; sources]; parts], total);
        while left > 0 {
            // As many tries as there are pairs left cannot find too many.
            let (tries, share) = (left, left.div_ceil(parts));
            let found = counts.par_iter_mut().enumerate().map(|(part, counts)| {
                let first = tries.min(part * share);
                self.try_pairs(stream.after(DRAWS_PER_TRY * first), share.min(tries - first), counts)
            });
            left -= found.sum::<usize>();
            stream = stream.after(DRAWS_PER_TRY * tries);
        }
        (0..sources).map(|source| counts.iter().map(|part| part[source]).sum()).collect()
    }

    /// Draws pairs, and adds those that are free to the `counts` of their sources. Returns how many were.
    fn try_pairs(&self, mut stream: Stream, tries: usize, counts: &mut [u32]) -> usize {
        let (all_are_free, mut found) = (self.duplicates && !self.avoid_self, 0);
        for _ in 0..tries {
            let (row, place) = (stream.below(counts.len() as u32) as usize, stream.below(self.targets.len() as u32));
            let taken = if self.duplicates { 0 } else { counts[row] };
            if all_are_free || place < self.choices(&self.targets, self.sources.start + row).count - taken {
                counts[row] += 1;
                found += 1;
            }
        }
        found
    }

    /// Fills the empty `list` with `count` of the choices, in order.
    fn sample(&self, stream: &mut Stream, count: u32, choices: Choices, list: &mut Vec<u32>) {
        // Redrawing duplicates is quick only while most choices are free, so a large sample draws what it leaves out.
        let inverted = !self.duplicates && count > choices.count / 2;
        let wanted = if inverted { choices.count - count } else { count } as usize;
        while list.len() < wanted {
            list.extend((list.len()..wanted).map(|_| stream.below(choices.count)));
            sort_below(choices.count, list);
            if !self.duplicates {
                list.dedup();
            }
        }
        if inverted {
            let mut left_out = std::mem::take(list).into_iter().peekable();
            list.extend((0..choices.count).filter(|choice| left_out.next_if_eq(choice).is_none()));
        }
        list.iter_mut().for_each(|choice| *choice = choices.neuron(*choice));
    }
}

/// Sorts numbers that are all below `end`. A long list goes by digits, lowest first, which beats comparing.
fn sort_below(end: u32, list: &mut Vec<u32>) {
    const DIGIT_BITS: u32 = 8;
    /// In a shorter list, counting each digit's values takes longer than sorting.
    const SHORTEST: usize = 64;
    if list.len() < SHORTEST {
        return list.sort_unstable();
    }
    for shift in (0..end.bit_width()).step_by(DIGIT_BITS as usize) {
        let digit = move |number: u32| (number >> shift) as usize % (1 << DIGIT_BITS);
        let values = ((end >> shift) as usize + 1).min(1 << DIGIT_BITS);
        (_, *list) = group_by_key(values, list.iter().map(|number| (digit(*number), *number)));
    }
}

/// Draws the gaps between synapses, which are geometric.
fn each_with_chance(stream: &mut Stream, chance: f64, choices: Choices, list: &mut Vec<u32>) {
    if chance == 0.0 {
        return;
    }
    let (scale, mut next) = (1.0 / libm::log1p(-chance), 0u64);
    loop {
        next = next.saturating_add((libm::log(stream.unit()) * scale) as u64);
        if next >= choices.count.into() {
            return;
        }
        list.push(choices.neuron(next as u32));
        next += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_sort_as_comparisons_do() {
        let mut stream = Stream::new([1, 2], 0);
        for end in [1, 2, 255, 256, 257, 65_536, 65_537, 1 << 24, u32::MAX] {
            let mut list = Vec::from_iter((0..1000).map(|_| stream.below(end)).chain([end - 1, 0]));
            let mut expected = list.clone();
            expected.sort_unstable();
            sort_below(end, &mut list);
            assert_eq!(list, expected, "below {end}");
        }
    }

    #[test]
    fn threads_count_the_pairs_that_single_tries_would() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
        for (duplicates, total) in [(true, 0), (true, 10_007), (false, 30), (false, 45)] {
            let candidates = Candidates { sources: 2..12, targets: 4..9, avoid_self: true, duplicates };
            let (stream, mut expected) = (Stream::new([1, 2], 0), vec![0; 10]);
            let (mut tried, mut found) = (0, 0);
            while found < total {
                found += candidates.try_pairs(stream.after(2 * tried), 1, &mut expected);
                tried += 1;
            }
            assert_eq!(pool.install(|| candidates.row_lengths(total, stream)), expected);
        }
    }
}
