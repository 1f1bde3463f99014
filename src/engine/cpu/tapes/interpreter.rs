//! Runs instructions on an accumulator that fills the SIMD registers, so that a chain of operations stays in them.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};

use super::instruction::{self, COPY, Operand, Operation, Step};
use super::registers::allocate;
use super::workspace::Workspace;
use crate::engine::cpu::layout::{BLOCK, Buffer, STRIDE};
use crate::engine::cpu::vector::Vector;
use crate::equations::Op;
use crate::equations::simd::{apply, bare_product};

/// A buffer in bytes, which spares the loop its shifts.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    mask: usize,
}

impl From<Buffer> for Place {
    fn from(buffer: Buffer) -> Self {
        Self { start: buffer.start * size_of::<Vector>(), mask: buffer.mask.wrapping_mul(size_of::<Vector>()) }
    }
}

/// `accumulator = operation(operands)`, where the accumulator is one of the operands.
struct Instruction {
    operation: Operation,
    /// Which operand the accumulator is.
    position: u8,
    /// What it takes first, unless it holds that operand already.
    load: Option<Place>,
    others: [Place; 2],
    store: Option<Place>,
}

pub struct Sequence {
    level: Level,
    instructions: Vec<Instruction>,
}

impl Sequence {
    pub fn new(steps: &[Step], space: &mut Workspace) -> Self {
        let mut sequence = Self { level: space.processor.level, instructions: Vec::new() };
        let (zero, spare) = (space.constant(0), space.spare());
        for instruction in allocate(steps, 1, space) {
            sequence.push(instruction, zero.into(), spare.into());
        }
        sequence
    }

    fn push(&mut self, instruction: instruction::Instruction, zero: Place, spare: Place) {
        let instruction::Instruction { operation, operands, store, .. } = instruction;
        let read = &operands[..operation.operands()];
        let is_held = |operand: &Operand| matches!(operand, Operand::Register(_));
        // The accumulator serves one operand. Any other use of it reads a copy in memory.
        let mut copy = zero;
        if read.iter().filter(|operand| is_held(operand)).count() > 1 && operation != COPY {
            copy = *self.instructions.last_mut().expect("something has filled it").store.get_or_insert(spare);
        }
        let places = operands.map(|operand| match operand {
            Operand::Memory(place) => place.buffer().into(),
            Operand::Register(_) => copy,
        });
        let held = read.iter().position(is_held);
        // A splat is cheaper to keep in one register than to copy to all.
        let position = held.unwrap_or(usize::from(places[0].mask == 0));
        self.instructions.push(Instruction {
            operation,
            position: position as u8,
            load: held.is_none().then_some(places[position]),
            others: [[1, 2], [0, 2], [0, 1]][position].map(|other| places[other]),
            store: store.map(|place| place.buffer().into()),
        });
    }

    /// # Safety
    /// Every buffer lies within `arena` at all of these positions.
    pub unsafe fn run(&self, arena: *mut Vector, ranges: &[Range<usize>]) {
        // SAFETY: the caller vouches for the same.
        dispatch!(self.level, simd => unsafe { self.sweep(simd, arena, ranges) });
    }

    /// # Safety
    /// Every buffer lies within `arena` at all of these positions.
    #[inline(always)]
    unsafe fn sweep<S: Simd>(&self, simd: S, arena: *mut Vector, ranges: &[Range<usize>]) {
        // Only AVX-512 has the registers for a whole block.
        let is_wide = size_of::<S::u32s>() == size_of::<Vector>();
        for range in ranges {
            let mut at = range.start;
            while at < range.end {
                // SAFETY: the caller vouches for the range, and no pass crosses the end of a repeating buffer.
                at += unsafe {
                    match (range.end - at).min(BLOCK - at % BLOCK) {
                        BLOCK.. if is_wide => self.pass::<S, BLOCK>(simd, arena, at),
                        12.. if is_wide => self.pass::<S, 12>(simd, arena, at),
                        8.. if is_wide => self.pass::<S, 8>(simd, arena, at),
                        STRIDE.. => self.pass::<S, STRIDE>(simd, arena, at),
                        _ => self.pass::<S, 1>(simd, arena, at),
                    }
                };
            }
        }
    }

    /// Runs on `N` vectors, and returns that number.
    ///
    /// # Safety
    /// Each buffer has `N` vectors within `arena` from the position `at` on, or is a splat.
    #[inline(always)]
    unsafe fn pass<S: Simd, const N: usize>(&self, simd: S, arena: *mut Vector, at: usize) -> usize {
        let mut accumulator = [u32x16::splat(simd, 0); N];
        let first = |place: Place| arena.wrapping_byte_add(place.start + ((at * size_of::<Vector>()) & place.mask));
        // Binds `$get` to a reader of the place, in one copy of the body for a splat and in another for the rest.
        macro_rules! reading {
            ($place:expr, $get:ident => $body:expr) => {{
                let pointer = first($place);
                if N == 1 || $place.mask == 0 {
                    // SAFETY: the caller vouches for the bounds.
                    let splat = unsafe { *pointer }.words(simd);
                    let $get = |_: usize| splat;
                    $body
                } else {
                    // SAFETY: as above.
                    let $get = |k: usize| unsafe { *pointer.add(k) }.words(simd);
                    $body
                }
            }};
        }
        macro_rules! apply {
            ($op:ident: $($operand:expr),*; $held:ident, $k:ident) => {
                for $k in 0..N {
                    let $held = accumulator[$k];
                    accumulator[$k] = apply(simd, Op::$op, [$($operand),*]);
                }
            };
        }
        for &Instruction { operation, position, load, others, store } in &self.instructions {
            if let Some(place) = load {
                reading!(place, x => for (k, held) in accumulator.iter_mut().enumerate() {
                    *held = x(k);
                });
            }
            macro_rules! all {
                ($op:ident; either $($symmetric:ident)*; ordered $($ordered:ident)*) => {
                    match $op {
                        $(Op::$symmetric => reading!(others[0], x => apply!($symmetric: held, x(k), held; held, k)),)*
                        $(Op::$ordered => reading!(others[0], x => match position {
                            0 => apply!($ordered: held, x(k), held; held, k),
                            _ => apply!($ordered: x(k), held, held; held, k),
                        }),)*
                        Op::Select => reading!(others[0], x => reading!(others[1], y => match position {
                            0 => apply!(Select: held, x(k), y(k); held, k),
                            1 => apply!(Select: x(k), held, y(k); held, k),
                            _ => apply!(Select: x(k), y(k), held; held, k),
                        })),
                    }
                };
            }
            match operation {
                Operation::Plain(op) => all!(
                    op;
                    either Add Mul IntAdd IntMul And Or Xor;
                    ordered Sub Min Max Less LessEqual IntSub IntLess ShiftLeft ShiftRight RotateLeft
                ),
                Operation::BareProduct => {
                    reading!(others[0], x => for (k, held) in accumulator.iter_mut().enumerate() {
                        *held = bare_product(*held, x(k));
                    })
                }
            }
            if let Some(place) = store {
                let pointer = first(place);
                for (k, held) in accumulator.iter().enumerate() {
                    // SAFETY: as above. Only a pass of one vector stores to a splat.
                    unsafe { *pointer.add(k) = Vector(held.to_array()) };
                }
            }
        }
        N
    }
}
