//! Runs tapes with SIMD: each instruction sweeps a block of vectors that stays in the first-level cache.

use std::collections::HashMap;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::layout::{Allocator, Buffer, Layout, STRIDE};
use super::vector::Vector;
use crate::equations::{Node, Op, Value};
use crate::plan::Kernel;

/// In vectors.
const BLOCK: usize = 32;

/// Calls a macro with the operations that share a pass through memory. Each is rounded by itself.
macro_rules! with_pairs {
    ($then:ident) => {
        $then! {
            Mul Add, Add Add, Sub Mul, Add Mul, Mul Mul, Sub Add, Mul Sub, Add Sub, Sub Sub, Max Min, Min Mul, Add LessEqual,
            RotateLeft Xor, IntAdd IntAdd, And IntLess, IntLess Or, IntLess IntSub, Or IntSub, And IntAdd, And Add,
            ShiftRight Xor, ShiftRight Or, Less Select, LessEqual Select, IntLess Select
        }
    };
}

#[derive(Clone, Copy)]
enum Code {
    Single(Op),
    /// The second takes the result of the first, on `a` and `b`, as its first operand, and `c` and `d` as its others.
    Pair(Op, Op),
    /// The same, with the result of the first as the second operand.
    Swapped(Op, Op),
}

struct Instruction {
    code: Code,
    result: Buffer,
    operands: [Buffer; 4],
}

pub struct Program {
    /// What is the same for all elements, computed once.
    prologue: Vec<Instruction>,
    body: Vec<Instruction>,
    /// The size of its group.
    pub vectors: usize,
    /// No instruction reaches past this many vectors of the arena.
    extent: usize,
}

/// The constants and temporaries that all programs of an engine share.
#[derive(Default)]
pub struct Workspace {
    pub arena: Allocator,
    pub constants: HashMap<u32, Buffer>,
    temporaries: Vec<Buffer>,
}

/// A node after pairing; `None` for a leaf, and for the first of a pair.
type Step = Option<(Code, [Value; 4])>;

impl Program {
    pub fn new(kernel: &Kernel, layout: &Layout, space: &mut Workspace) -> Self {
        let tape = &kernel.tape;
        let mut places = place_invariants(kernel, layout, space);
        let is_invariant: Vec<bool> = places.iter().map(|place| place.is_some_and(|p| p.mask != usize::MAX)).collect();
        let steps = pair(kernel, &is_invariant);
        let mut last_use = vec![0; steps.len()];
        for (index, (_, operands)) in steps.iter().enumerate().filter_map(|(index, step)| Some((index, (*step)?))) {
            operands.iter().for_each(|operand| last_use[operand.0] = index);
        }
        tape.stores.iter().for_each(|(_, value)| last_use[value.0] = usize::MAX);

        let (mut prologue, mut body, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        let mut free = space.temporaries.clone();
        let mut temporary = |free: &mut Vec<Buffer>| {
            free.pop().unwrap_or_else(|| {
                space.temporaries.push(space.arena.repeating(BLOCK));
                space.temporaries[space.temporaries.len() - 1]
            })
        };
        let copy = |result, from| Instruction { code: Code::Single(Op::Or), result, operands: [from; 4] };
        let mut is_temporary = vec![false; steps.len()];
        for (index, step) in steps.iter().enumerate() {
            if let (Node::Load(slot), Some(place), usize::MAX) = (tape.nodes[index], places[index], last_use[index])
                && tape.stores.iter().any(|(stored, _)| *stored == slot)
            {
                // Its old value is stored elsewhere, so it must outlive its own store.
                let saved = *places[index].insert(temporary(&mut free));
                body.push(copy(saved, place));
            }
            let Some((code, values)) = *step else { continue };
            let operands = values.map(|value| places[value.0].expect("operands come before their use"));
            if let Some(result) = places[index] {
                prologue.push(Instruction { code, result, operands });
                continue;
            }
            for (value, place) in values.iter().zip(operands) {
                if last_use[value.0] == index && std::mem::take(&mut is_temporary[value.0]) {
                    free.push(place);
                }
            }
            let is_still_read =
                |slot| (0..steps.len()).any(|n| tape.nodes[n] == Node::Load(slot) && last_use[n] > index);
            let home = tape.stores.iter().find(|&&(slot, value)| value.0 == index && !is_still_read(slot));
            is_temporary[index] = home.is_none();
            let result = home.map_or_else(|| temporary(&mut free), |(slot, _)| layout.buffer(*slot, kernel.group));
            places[index] = Some(result);
            body.push(Instruction { code, result, operands });
        }
        for &(slot, value) in &tape.stores {
            let (home, place) = (layout.buffer(slot, kernel.group), places[value.0].expect("stored values are placed"));
            copies.extend((home != place).then(|| copy(home, place)));
        }
        body.append(&mut copies);

        let vectors = layout.shapes[kernel.group].vectors;
        let end =
            |buffer: &Buffer, vectors: usize| buffer.start + buffer.mask.min(vectors.next_multiple_of(STRIDE) - 1) + 1;
        let sweeps =
            prologue.iter().map(|once| (once, once.result.vectors)).chain(body.iter().map(|each| (each, vectors)));
        let ends = sweeps
            .flat_map(|(sweep, vectors)| sweep.operands.iter().chain([&sweep.result]).map(move |b| end(b, vectors)));
        Self { extent: ends.max().unwrap_or(0), prologue, body, vectors }
    }

    pub fn run(&self, level: Level, arena: &mut [Vector]) {
        self.run_on(level, arena, std::slice::from_ref(&(0..self.vectors.div_ceil(STRIDE))));
    }

    /// Runs on part of the group only. The ranges count strides.
    pub fn run_on(&self, level: Level, arena: &mut [Vector], ranges: &[Range<usize>]) {
        dispatch!(level, simd => self.execute(simd, arena, ranges));
    }

    #[inline(always)]
    fn execute<S: Simd>(&self, _: S, arena: &mut [Vector], ranges: &[Range<usize>]) {
        assert!(arena.len() >= self.extent && ranges.iter().all(|range| range.end <= self.vectors.div_ceil(STRIDE)));
        let arena = arena.as_mut_ptr();
        for instruction in &self.prologue {
            // SAFETY: `extent` covers every buffer of the prologue at these positions, and the arena is that long.
            unsafe { instruction.sweep(arena, 0..instruction.result.vectors) };
        }
        for range in ranges {
            let (mut start, end) = (range.start * STRIDE, range.end * STRIDE);
            while start < end {
                let block = start..end.min(start + BLOCK);
                start += BLOCK;
                for instruction in &self.body {
                    // SAFETY: `extent` covers every buffer of the body in all of the group's strides.
                    unsafe { instruction.sweep(arena, block.clone()) };
                }
            }
        }
    }
}

/// The buffers of the leaves, and new ones for the nodes that are the same in every row.
fn place_invariants(kernel: &Kernel, layout: &Layout, space: &mut Workspace) -> Vec<Option<Buffer>> {
    let mut places: Vec<Option<Buffer>> = Vec::new();
    for node in &kernel.tape.nodes {
        places.push(match *node {
            Node::Constant(bits) => Some(*space.constants.entry(bits).or_insert_with(|| space.arena.repeating(1))),
            Node::Load(slot) => Some(layout.buffer(slot, kernel.group)),
            Node::Apply(_, operands) => {
                let masks = operands.iter().map(|operand| places[operand.0].map_or(usize::MAX, |place| place.mask));
                masks.max().and_then(|mask| mask.checked_add(1)).map(|vectors| space.arena.repeating(vectors))
            }
        });
    }
    places
}

#[inline(always)]
fn is_symmetric(op: Op) -> bool {
    matches!(op, Op::Add | Op::Mul | Op::IntAdd | Op::And | Op::Or | Op::Xor)
}

fn is_pair(first: Op, second: Op) -> bool {
    macro_rules! is_listed {
        ($($first:ident $second:ident),*) => { matches!((first, second), $((Op::$first, Op::$second))|*) };
    }
    with_pairs!(is_listed)
}

/// Joins an operation to the one that alone uses it, which saves a pass through memory.
fn pair(kernel: &Kernel, is_invariant: &[bool]) -> Vec<Step> {
    let nodes = &kernel.tape.nodes;
    let mut uses = vec![0; nodes.len()];
    for node in nodes {
        if let Node::Apply(op, operands) = node {
            operands[..if *op == Op::Select { 3 } else { 2 }].iter().for_each(|operand| uses[operand.0] += 1);
        }
    }
    kernel.tape.stores.iter().for_each(|(_, value)| uses[value.0] += 1);
    let mut steps: Vec<Step> = Vec::new();
    for node in nodes {
        let Node::Apply(op, [x, y, z]) = *node else {
            steps.push(None);
            continue;
        };
        let joined = [(x, y, false), (y, x, true)].into_iter().find_map(|(inner, other, is_second)| {
            let Some((Code::Single(first), [a, b, ..])) = steps[inner.0] else { return None };
            let code = match op {
                _ if !is_second || is_symmetric(op) => Code::Pair(first, op),
                Op::Select => return None,
                _ => Code::Swapped(first, op),
            };
            (uses[inner.0] == 1 && !is_invariant[inner.0] && is_pair(first, op)).then(|| {
                steps[inner.0] = None;
                (code, [a, b, other, if op == Op::Select { z } else { other }])
            })
        });
        steps.push(joined.or(Some((Code::Single(op), [x, y, z, z]))));
    }
    steps
}

impl Instruction {
    /// # Safety
    /// Each of the instruction's buffers lies within `arena` in all strides that these positions start.
    #[inline(always)]
    unsafe fn sweep(&self, arena: *mut Vector, positions: Range<usize>) {
        // Byte offsets spare the loop its shifts.
        let pointer = |buffer: &Buffer| (arena.wrapping_add(buffer.start), buffer.mask << 6);
        let [result, a, b, c, d] = [
            pointer(&self.result),
            pointer(&self.operands[0]),
            pointer(&self.operands[1]),
            pointer(&self.operands[2]),
            pointer(&self.operands[3]),
        ];
        macro_rules! sweep {
            (|$a:ident, $b:ident, $c:ident, $d:ident| $word:expr) => {{
                let (mut offset, end) = (positions.start << 6, positions.end << 6);
                while offset < end {
                    let at = |(start, mask): (*mut Vector, usize)| start.wrapping_byte_add(offset & mask);
                    let [result, a, b, c, d] = [at(result), at(a), at(b), at(c), at(d)];
                    for k in 0..STRIDE {
                        // SAFETY: the caller vouches for the bounds, and vectors are copied, so they may overlap.
                        let (x, y, z, w) = unsafe { (*a.add(k), *b.add(k), *c.add(k), *d.add(k)) };
                        let vector = Vector::from_fn(
                            #[inline(always)]
                            |lane| {
                                let ($a, $b, $c, $d) = (x.0[lane], y.0[lane], z.0[lane], w.0[lane]);
                                $word
                            },
                        );
                        // SAFETY: as above.
                        unsafe { *result.add(k) = vector };
                    }
                    offset += STRIDE * size_of::<Vector>();
                }
            }};
        }
        macro_rules! singles {
            ($op:ident: $($name:ident)*) => {
                match $op {
                    $(Op::$name => sweep!(|a, b, c, _d| Op::$name.apply(a, b, c)),)*
                }
            };
        }
        macro_rules! all {
            ($($first:ident $second:ident),*) => {
                match self.code {
                    Code::Single(op) => singles!(op:
                        Add Sub Mul Min Max Less LessEqual Select
                        IntAdd IntSub IntMul IntLess And Or Xor ShiftLeft ShiftRight RotateLeft
                    ),
                    $(Code::Pair(Op::$first, Op::$second) => {
                        sweep!(|a, b, c, d| Op::$second.apply(Op::$first.apply(a, b, 0), c, d))
                    })*
                    $(Code::Swapped(Op::$first, Op::$second) if !is_symmetric(Op::$second) && Op::$second != Op::Select => {
                        sweep!(|a, b, c, _d| Op::$second.apply(c, Op::$first.apply(a, b, 0), 0))
                    })*
                    Code::Pair(..) | Code::Swapped(..) => unreachable!("only listed pairs are joined"),
                }
            };
        }
        with_pairs!(all);
    }
}
