//! Takes synapses one by one, and runs a tape on them in batches: it gathers their operands, computes in SIMD, and
//! scatters the results. No batch may hold a synapse twice, unless the tape only adds to its sum.

use std::slice::from_ref;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fearless_simd::dispatch;

use super::layout::{BLOCK, STRIDE};
use super::operations::CompiledWalk;
use super::shared::Shared;
use super::store::Held;
use super::sums::rounded_one;
use super::vector::{self, Vector, WIDTH};
use crate::ir::{SynapseSlot, sum_to_f32};

const CAPACITY: usize = BLOCK * WIDTH;

/// One synapse in one lane.
#[derive(Clone, Copy)]
pub struct Visit {
    pub place: usize,
    pub lane: usize,
    /// Its word in the fields of the branches.
    pub source: usize,
    /// Its word in those of the slice's targets.
    pub target: usize,
}

/// The memory of a batch, which a slice keeps from one walk to the next.
#[derive(Clone)]
pub struct BatchMemory {
    operands: Vec<Vector>,
    visits: Vec<Visit>,
    /// Where each visit's weight lies.
    weights: Vec<usize>,
}

impl BatchMemory {
    pub fn new(shared: &Shared) -> Self {
        Self { operands: shared.batch_space.new_arena(), visits: Vec::new(), weights: Vec::new() }
    }
}

pub struct Batch<'a> {
    pub shared: &'a Shared,
    pub walk: &'a CompiledWalk,
    /// The slice's fields.
    pub arena: &'a [Vector],
    pub weights: Held<'a>,
    /// For each synapse and lane, its two further words.
    pub variables: &'a [AtomicI64],
    /// Whether no other thread adds to those of the slice's synapses.
    pub is_exclusive: bool,
    pub memory: &'a mut BatchMemory,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn push(&mut self, visit: Visit) {
        self.memory.visits.push(visit);
        if self.memory.visits.len() == CAPACITY {
            self.flush();
        }
    }

    /// Runs the tape on the synapses that wait.
    #[inline(never)]
    pub fn flush(&mut self) {
        let (level, vectors) = (self.shared.level, self.memory.visits.len().div_ceil(WIDTH));
        if vectors == 0 {
            return;
        }
        let positions = 0..if vectors == 1 { 1 } else { vectors.next_multiple_of(STRIDE) };
        self.gather();
        self.walk.program.run_on(&mut self.memory.operands, from_ref(&positions));
        dispatch!(level, _simd => self.scatter());
        self.memory.visits.clear();
    }

    fn gather(&mut self) {
        let (layout, lanes) = (&self.shared.layout, self.shared.layout.lanes);
        let BatchMemory { operands, visits, weights } = &mut *self.memory;
        let field = |field| vector::words(&self.arena[layout.range(field)]);
        let variables = |visit: &Visit| self.variables[visit.place * lanes + visit.lane].load(Relaxed);
        for &(slot, buffer) in &self.walk.loads {
            let words = vector::words_mut(&mut operands[buffer.range()]);
            match slot {
                SynapseSlot::Weight => {
                    weights.clear();
                    weights.extend(visits.iter().map(|visit| self.weights.word(visit.place, visit.lane, lanes)));
                    fill(words, weights, |word| self.weights.get(*word));
                }
                SynapseSlot::Variable(word) => fill(words, visits, |visit| (variables(visit) >> (32 * word)) as u32),
                SynapseSlot::Sum => fill(words, visits, |visit| sum_to_f32(variables(visit)).to_bits()),
                SynapseSlot::Source(id) => pick(words, visits, field(id), |visit| visit.source),
                SynapseSlot::Target(id) => pick(words, visits, field(id), |visit| visit.target),
                SynapseSlot::Trial(id) if buffer.repeats() => words.fill(field(id)[0]),
                SynapseSlot::Trial(id) => pick(words, visits, field(id), |visit| visit.lane),
                SynapseSlot::Timed(index) => words.fill(self.arena[layout.timed[index].start].0[0]),
                SynapseSlot::AddToSum => unreachable!("it is only stored to"),
            }
        }
    }

    #[inline(always)]
    fn scatter(&mut self) {
        let (BatchMemory { operands, visits, weights }, lanes) = (&*self.memory, self.shared.layout.lanes);
        for &(slot, buffer) in &self.walk.stores {
            let results = vector::words(&operands[buffer.range()]);
            let cells = visits.iter().map(|visit| &self.variables[visit.place * lanes + visit.lane]).zip(results);
            match slot {
                SynapseSlot::Weight => {
                    assert_eq!(weights.len(), visits.len(), "a tape that writes a weight has read it");
                    weights.iter().zip(results).for_each(|(word, result)| self.weights.set(*word, *result));
                }
                SynapseSlot::Variable(word) => cells.for_each(|(cell, result)| {
                    let other_word = cell.load(Relaxed) & !(0xffff_ffff << (32 * word));
                    cell.store(other_word | i64::from(*result) << (32 * word), Relaxed);
                }),
                SynapseSlot::AddToSum => {
                    for (cell, result) in cells.filter(|(_, result)| **result != 0) {
                        let summand = i64::from(rounded_one(f32::from_bits(*result), 1.0));
                        if self.is_exclusive {
                            cell.store(cell.load(Relaxed).wrapping_add(summand), Relaxed);
                        } else {
                            cell.fetch_add(summand, Relaxed);
                        }
                    }
                }
                _ => unreachable!("a synapse writes only its own words"),
            }
        }
    }
}

#[inline(always)]
fn fill<T>(words: &mut [u32], items: &[T], word_of: impl Fn(&T) -> u32) {
    words.iter_mut().zip(items).for_each(|(word, item)| *word = word_of(item));
}

#[inline(always)]
fn pick(words: &mut [u32], visits: &[Visit], field: &[u32], place_of: impl Fn(&Visit) -> usize) {
    fill(words, visits, |visit| field[place_of(visit)]);
}
