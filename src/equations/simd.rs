//! The primitive operations on many words at once.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16, u32x16};

use super::op::{Arithmetic, FALSE, Op, SMALLEST, TRUE};

/// Each operation waits for the one before, so it takes several vectors to keep the processor busy.
const VECTORS: usize = 2;
const WIDTH: usize = 16;
/// The words that [`Wide`] computes at once.
pub const LANES: usize = VECTORS * WIDTH;

/// Computes on the spot, in each lane what [`Direct`](super::Direct) would.
///
/// Only code that is inlined into a `dispatch!` can use its instruction set. So the functions that are called with
/// this are `#[inline(always)]`, and keep their operations out of closures.
pub struct Wide<S>(pub S);

impl<S: Simd> Wide<S> {
    #[inline(always)]
    pub fn load(&self, words: [u32; LANES]) -> [u32x16<S>; VECTORS] {
        let mut vectors = [u32x16::splat(self.0, 0); VECTORS];
        for (vector, words) in vectors.iter_mut().zip(words.as_chunks().0) {
            *vector = u32x16::load_array_ref(self.0, words);
        }
        vectors
    }

    #[inline(always)]
    pub fn store(&self, vectors: [u32x16<S>; VECTORS]) -> [u32; LANES] {
        let mut words = [0; LANES];
        for (words, vector) in words.as_chunks_mut().0.iter_mut().zip(vectors) {
            *words = vector.to_array();
        }
        words
    }
}

impl<S: Simd> Arithmetic for Wide<S> {
    type Word = [u32x16<S>; VECTORS];

    #[inline(always)]
    fn constant(&mut self, bits: u32) -> Self::Word {
        [u32x16::splat(self.0, bits); VECTORS]
    }

    #[inline(always)]
    fn apply(&mut self, op: Op, [mut a, b, c]: [Self::Word; 3]) -> Self::Word {
        for k in 0..VECTORS {
            a[k] = apply(self.0, op, [a[k], b[k], c[k]]);
        }
        a
    }
}

/// A product that is not flushed.
#[inline(always)]
pub fn bare_product<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> u32x16<S> {
    (a.bitcast::<f32x16<S>>() * b.bitcast::<f32x16<S>>()).bitcast()
}

/// [`Op::apply`] on sixteen words.
#[inline(always)]
pub fn apply<S: Simd>(simd: S, op: Op, [a, b, c]: [u32x16<S>; 3]) -> u32x16<S> {
    let (x, y): (f32x16<S>, f32x16<S>) = (a.bitcast(), b.bitcast());
    let (ones, zero) = (u32x16::splat(simd, TRUE), u32x16::splat(simd, FALSE));
    let holds: mask32x16<S> = match op {
        Op::Add => return (x + y).bitcast(),
        Op::Sub => return (x - y).bitcast(),
        Op::Mul => {
            // Doubling the bits drops the sign, and comparing them as integers keeps NaN.
            let product = bare_product(a, b);
            return (product + product).simd_ge(2 * SMALLEST.to_bits()).select(product, zero);
        }
        Op::Min => return x.simd_lt(y).select(x, y).bitcast(),
        Op::Max => return x.simd_gt(y).select(x, y).bitcast(),
        Op::Select => return (a & b) | (!a & c),
        Op::IntAdd => return a + b,
        Op::IntSub => return a - b,
        Op::IntMul => return a * b,
        Op::And => return a & b,
        Op::Or => return a | b,
        Op::Xor => return a ^ b,
        Op::ShiftLeft => return a << (b & 31),
        Op::ShiftRight => return a >> (b & 31),
        Op::RotateLeft => return (a << (b & 31)) | (a >> ((zero - b) & 31)),
        Op::Less => x.simd_lt(y),
        Op::LessEqual => x.simd_le(y),
        Op::IntLess => a.simd_lt(b),
    };
    holds.select(ones, zero)
}
