//! Takes a tape, and cuts it into routines by how often its nodes have to be computed.

use std::collections::HashMap;
use std::ops::Range;
use std::slice::from_ref;

use super::flushes::shows_tiny_results;
use super::instruction::{COPY, Input, Operation, Place, Step};
use super::routine::Routine;
use super::workspace::Workspace;
use crate::engine::cpu::layout::{BLOCK, Buffer, Layout, STRIDE};
use crate::engine::cpu::vector::Vector;
use crate::equations::{Node, Op, Tape, Value};
use crate::ir::{Kernel, TRIAL};

pub struct Program {
    /// What is the same for all elements, with the vectors for which it is computed once.
    invariants: Vec<(Routine, Range<usize>)>,
    body: Routine,
    /// The size of its group, with any padding that it runs over.
    pub vectors: usize,
}

/// After how many vectors a node's words repeat.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Period {
    One,
    Block,
    Never,
}

impl Period {
    fn of(buffer: Buffer) -> Self {
        match buffer.mask {
            0 => Self::One,
            usize::MAX => Self::Never,
            _ => Self::Block,
        }
    }
}

impl Program {
    /// For all elements of the kernel's group.
    pub fn for_group(kernel: &Kernel, layout: &Layout, space: &mut Workspace) -> Self {
        let own = layout.shapes[kernel.group].vectors;
        // The interpreter does a whole stride sooner than a part of one.
        let padded = |vectors: usize| if vectors == 1 { 1 } else { vectors.next_multiple_of(STRIDE) };
        let vectors = if kernel.group == TRIAL && own > 1 { BLOCK } else { own };
        let program = Self::new(&kernel.tape, |slot| layout.buffer(slot, kernel.group), padded(vectors), space);
        Self { vectors: if program.body.is_generated() { vectors } else { padded(vectors) }, ..program }
    }

    /// `buffer` tells where each slot lies in the workspace's arena.
    pub fn new<S: Copy>(tape: &Tape<S>, buffer: impl Fn(S) -> Buffer, vectors: usize, space: &mut Workspace) -> Self {
        let mut nodes = Nodes::new(tape, &buffer, vectors, space);
        let mut invariants = Vec::new();
        for (period, length) in [(Period::One, 1), (Period::Block, BLOCK)] {
            let exports = nodes.exports(period).into_iter().map(|value| (space.arena.repeating(length), value));
            let homes = Vec::from_iter(exports);
            if !homes.is_empty() {
                invariants.push((Routine::new(&nodes.steps(period, &homes), length, space), 0..length));
            }
            homes.iter().for_each(|(home, value)| nodes.places[value.0] = Some(Place::Buffer(*home)));
        }
        let homes = Vec::from_iter(tape.stores.iter().map(|&(slot, value)| (buffer(slot), value)));
        Self { invariants, body: Routine::new(&nodes.steps(Period::Never, &homes), vectors, space), vectors }
    }

    #[inline]
    pub fn run(&self, arena: &mut [Vector]) {
        self.run_on(arena, from_ref(&(0..self.vectors)));
    }

    /// Runs on some of the group's vectors only.
    #[inline]
    pub fn run_on(&self, arena: &mut [Vector], ranges: &[Range<usize>]) {
        for (routine, vectors) in &self.invariants {
            routine.run(arena, from_ref(vectors));
        }
        self.body.run(arena, ranges);
    }
}

/// A tape, with what is known of each node.
struct Nodes<'a, S> {
    tape: &'a Tape<S>,
    periods: Vec<Period>,
    /// Those of the leaves, and of the results that a routine has left for later ones.
    places: Vec<Option<Place>>,
    shows_tiny_results: Vec<bool>,
}

impl<'a, S: Copy> Nodes<'a, S> {
    fn new(tape: &'a Tape<S>, buffer: impl Fn(S) -> Buffer, vectors: usize, space: &mut Workspace) -> Self {
        let (mut periods, mut places) = (Vec::<Period>::new(), Vec::new());
        for node in &tape.nodes {
            let (period, place) = match *node {
                Node::Constant(bits) => (Period::One, Some(Place::Constant(space.constant(bits), bits))),
                Node::Load(slot) => (Period::of(buffer(slot)), Some(Place::Buffer(buffer(slot)))),
                // With one vector, there is no loop to move anything out of.
                Node::Apply(..) if vectors == 1 => (Period::Never, None),
                Node::Apply(_, [a, b, c]) => (periods[a.0].max(periods[b.0]).max(periods[c.0]), None),
            };
            periods.push(period);
            places.push(place);
        }
        Self { tape, periods, places, shows_tiny_results: shows_tiny_results(tape) }
    }

    /// The operations of one period, each with its result and its operands.
    fn operations(&self, period: Period) -> impl Iterator<Item = (Value, Op, [Value; 3])> {
        self.tape.nodes.iter().enumerate().filter_map(move |(index, node)| match *node {
            Node::Apply(op, operands) if self.periods[index] == period => Some((Value(index), op, operands)),
            _ => None,
        })
    }

    /// The results of one period that later routines need.
    fn exports(&self, period: Period) -> Vec<Value> {
        let later = [Period::Block, Period::Never].into_iter().filter(|later| *later > period);
        let read_later = later.flat_map(|later| self.operations(later)).flat_map(|(.., operands)| operands);
        let mut is_needed = vec![false; self.places.len()];
        read_later.chain(self.tape.stores.iter().map(|(_, value)| *value)).for_each(|value| is_needed[value.0] = true);
        self.operations(period).map(|(value, ..)| value).filter(|value| is_needed[value.0]).collect()
    }

    /// The routine of one period, which leaves each of some values in its home.
    fn steps(&self, period: Period, homes: &[(Buffer, Value)]) -> Vec<Step> {
        let mut inputs = Vec::from_iter(self.places.iter().map(|place| place.map(Input::Memory)));
        let mut steps = Vec::new();
        let mut append = |operation, inputs| {
            steps.push(Step { operation, inputs, store: None });
            Some(Input::Result(steps.len() - 1))
        };
        // A value that is only moved is read first, since another store may overwrite it.
        for (_, value) in homes {
            if let Some(moved @ Input::Memory(_)) = inputs[value.0] {
                inputs[value.0] = append(COPY, [moved; 3]);
            }
        }
        for (value, op, operands) in self.operations(period) {
            let is_bare = op == Op::Mul && !self.shows_tiny_results[value.0];
            let operation = if is_bare { Operation::BareProduct } else { Operation::Plain(op) };
            // A constant stays one for the steps that read it, also where it is stored.
            let input = |operand: Value| match self.places[operand.0] {
                Some(constant @ Place::Constant(..)) => Input::Memory(constant),
                _ => inputs[operand.0].expect("operands come before their results"),
            };
            inputs[value.0] = append(operation, operands.map(input));
        }
        let result = |value: Value| match inputs[value.0] {
            Some(Input::Result(step)) => step,
            _ => unreachable!("each stored value has a step"),
        };
        add_stores(steps, homes.iter().map(|&(home, value)| (home, result(value))))
    }
}

/// A step stores its own result, unless later steps read the old one. Then a copy at the end does.
fn add_stores(mut steps: Vec<Step>, homes: impl Iterator<Item = (Buffer, usize)>) -> Vec<Step> {
    let mut last_read = HashMap::new();
    for (now, step) in steps.iter().enumerate() {
        for input in step.inputs {
            if let Input::Memory(place) = input {
                last_read.insert(place.buffer().start, now);
            }
        }
    }
    for (home, result) in homes {
        if steps[result].store.is_none() && last_read.get(&home.start).is_none_or(|read| *read <= result) {
            steps[result].store = Some(home);
        } else {
            steps.push(Step { operation: COPY, inputs: [Input::Result(result); 3], store: Some(home) });
        }
    }
    steps
}
