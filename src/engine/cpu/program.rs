//! Turns a tape into instructions for the accumulator machine.

use std::collections::HashMap;
use std::ops::Range;
use std::slice::from_ref;

use fearless_simd::Level;

use super::layout::{Allocator, BLOCK, Buffer, Layout, STRIDE};
use super::machine::Sequence;
use super::vector::Vector;
use crate::equations::{Node, Op, Tape, Value};
use crate::ir::{Kernel, TRIAL};

#[derive(Default)]
pub struct Program {
    /// What is the same for all elements and trials, and what for all elements. Each is computed once.
    splats: Sequence,
    repeats: Sequence,
    body: Sequence,
    /// The size of its group, with the padding that it runs over.
    pub vectors: usize,
}

/// The constants and temporaries that all programs of an engine share.
#[derive(Default)]
pub struct Workspace {
    pub arena: Allocator,
    constants: HashMap<u32, Buffer>,
    temporaries: Vec<Buffer>,
}

impl Workspace {
    /// One that is zero but for the constants.
    pub fn new_arena(&self) -> Vec<Vector> {
        let mut arena = vec![Vector::ZERO; self.arena.vectors];
        self.constants.iter().for_each(|(bits, buffer)| buffer.fill(&mut arena, *bits));
        arena
    }

    fn temporary(&mut self, free: &mut Vec<Buffer>) -> Buffer {
        free.pop().unwrap_or_else(|| {
            self.temporaries.push(self.arena.repeating(BLOCK));
            self.temporaries[self.temporaries.len() - 1]
        })
    }
}

/// A node that is computed for each element.
struct Step {
    node: usize,
    op: Op,
    operands: [Value; 3],
}

impl Step {
    fn read(&self) -> &[Value] {
        &self.operands[..if self.op == Op::Select { 3 } else { 2 }]
    }
}

impl Program {
    /// For all elements of the kernel's group.
    pub fn for_group(kernel: &Kernel, layout: &Layout, space: &mut Workspace) -> Self {
        let vectors = match layout.shapes[kernel.group].vectors {
            1 => 1,
            _ if kernel.group == TRIAL => BLOCK,
            vectors => vectors.next_multiple_of(STRIDE),
        };
        Self::new(&kernel.tape, |slot| layout.buffer(slot, kernel.group), vectors, space)
    }

    /// `buffer` tells where each slot lies in the workspace's arena.
    pub fn new<S: Copy>(tape: &Tape<S>, buffer: impl Fn(S) -> Buffer, vectors: usize, space: &mut Workspace) -> Self {
        let mut program = Self { vectors, ..Self::default() };
        let (places, steps) = program.add_invariants(tape, &buffer, space);
        let homes = tape.stores.iter().map(|&(slot, value)| (buffer(slot), value));
        program.add_body(&steps, places, &homes.collect::<Vec<_>>(), space);
        program
    }

    /// Returns the buffers of the leaves and of the nodes that are the same in every row, and the other nodes.
    fn add_invariants<S: Copy>(
        &mut self,
        tape: &Tape<S>,
        buffer: impl Fn(S) -> Buffer,
        space: &mut Workspace,
    ) -> (Vec<Option<Buffer>>, Vec<Step>) {
        let (mut places, mut steps) = (Vec::<Option<Buffer>>::new(), Vec::new());
        for (node, kind) in tape.nodes.iter().enumerate() {
            places.push(match *kind {
                Node::Constant(bits) => Some(*space.constants.entry(bits).or_insert_with(|| space.arena.repeating(1))),
                Node::Load(slot) => Some(buffer(slot)),
                Node::Apply(op, operands) => match operands.map(|value| places[value.0].filter(|p| p.repeats())) {
                    [Some(a), Some(b), Some(c)] => {
                        let result = space.arena.repeating((a.mask | b.mask | c.mask) + 1);
                        let sequence = if result.mask == 0 { &mut self.splats } else { &mut self.repeats };
                        sequence.push(op, [a, b, c], None, Some(result));
                        Some(result)
                    }
                    _ => {
                        steps.push(Step { node, op, operands });
                        None
                    }
                },
            });
        }
        (places, steps)
    }

    fn add_body(
        &mut self,
        steps: &[Step],
        mut places: Vec<Option<Buffer>>,
        homes: &[(Buffer, Value)],
        space: &mut Workspace,
    ) {
        // The accumulator serves one operand of the next step. Every other use reads memory.
        let held = |index: usize| {
            let before = Value(steps[index.checked_sub(1)?].node);
            steps[index].read().iter().position(|operand| *operand == before)
        };
        let mut last_read = vec![None; places.len()];
        for (index, step) in steps.iter().enumerate() {
            let from_memory = step.read().iter().enumerate().filter(|(position, _)| held(index) != Some(*position));
            from_memory.for_each(|(_, operand)| last_read[operand.0] = Some(index));
        }
        homes.iter().for_each(|(_, value)| last_read[value.0] = Some(usize::MAX));

        let (mut free, mut is_temporary) = (space.temporaries.clone(), vec![false; places.len()]);
        for (_, value) in homes {
            if let Some(old) = places[value.0].filter(|place| homes.iter().any(|(home, _)| home == place)) {
                // A field's old value is stored elsewhere, so it must outlive the field's own store.
                let saved = *places[value.0].insert(space.temporary(&mut free));
                self.copy(old, saved);
            }
        }
        let last_read_of = |home| (0..places.len()).find(|node| places[*node] == Some(home)).and_then(|n| last_read[n]);
        let busy_until = Vec::from_iter(homes.iter().map(|(home, _)| last_read_of(*home)));
        for (index, step) in steps.iter().enumerate() {
            let any = step.read().iter().find_map(|value| places[value.0]).expect("one operand is in memory");
            let operands = step.operands.map(|value| places[value.0].unwrap_or(any));
            for value in step.read().iter().filter(|value| last_read[value.0] == Some(index)) {
                free.extend(places[value.0].filter(|_| std::mem::take(&mut is_temporary[value.0])));
            }
            let home = (homes.iter().zip(&busy_until))
                .find(|((_, value), busy_until)| value.0 == step.node && **busy_until <= Some(index));
            is_temporary[step.node] = home.is_none();
            places[step.node] =
                last_read[step.node].map(|_| home.map_or_else(|| space.temporary(&mut free), |((home, _), _)| *home));
            self.body.push(step.op, operands, held(index), places[step.node]);
        }
        for &(home, value) in homes {
            places[value.0].filter(|place| *place != home).into_iter().for_each(|place| self.copy(place, home));
        }
    }

    fn copy(&mut self, from: Buffer, to: Buffer) {
        self.body.push(Op::Or, [from; 3], None, Some(to));
    }

    #[inline]
    pub fn run(&self, level: Level, arena: &mut [Vector]) {
        self.run_on(level, arena, from_ref(&(0..self.vectors)));
    }

    /// Runs on some of the group's vectors only.
    #[inline]
    pub fn run_on(&self, level: Level, arena: &mut [Vector], ranges: &[Range<usize>]) {
        assert!(ranges.iter().all(|range| range.end <= self.vectors));
        for (once, vectors) in [(&self.splats, 0..1), (&self.repeats, 0..BLOCK)] {
            if !once.is_empty() {
                once.run(level, arena, from_ref(&vectors));
            }
        }
        self.body.run(level, arena, ranges);
    }
}
