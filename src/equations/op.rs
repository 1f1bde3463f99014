//! The primitive operations on 32-bit words. `shaders/arithmetic.wgsl` is their counterpart on the GPU.

/// A comparison that holds.
pub const TRUE: u32 = u32::MAX;
/// A comparison that fails.
pub const FALSE: u32 = 0;
/// The bits of 1.0.
pub const ONE: u32 = 1f32.to_bits();

/// 2^-103. With no value below it, no sum is subnormal, so devices that drop subnormals agree with those that do not.
pub const SMALLEST: f32 = f32::from_bits((127 - 103) << 23);

/// Turns what is too small to keep, and -0, into +0.
#[inline(always)]
pub fn flush(x: f32) -> f32 {
    if x.abs() < SMALLEST { 0.0 } else { x }
}

/// The product as every engine computes it.
#[inline(always)]
pub fn mul(a: f32, b: f32) -> f32 {
    flush(a * b)
}

/// The word that stands for `x` in an engine.
pub fn word(x: f64) -> u32 {
    flush(x as f32).to_bits()
}

/// An operation on up to three words. The first seven read them as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Min,
    Max,
    Less,
    LessEqual,
    /// The second word where the first is [`TRUE`], the third where it is [`FALSE`].
    Select,
    IntAdd,
    IntSub,
    IntMul,
    IntLess,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    RotateLeft,
}

impl Op {
    pub const ALL: [Op; 18] = {
        use Op::*;
        [
            Add, Sub, Mul, Min, Max, Less, LessEqual, Select, IntAdd, IntSub, IntMul, IntLess, And, Or, Xor, ShiftLeft,
            ShiftRight, RotateLeft,
        ]
    };

    #[inline(always)]
    pub fn apply(self, a: u32, b: u32, c: u32) -> u32 {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        let mask = |holds: bool| if holds { TRUE } else { FALSE };
        match self {
            Op::Add => (x + y).to_bits(),
            Op::Sub => (x - y).to_bits(),
            Op::Mul => mul(x, y).to_bits(),
            Op::Min => (if x < y { x } else { y }).to_bits(),
            Op::Max => (if x > y { x } else { y }).to_bits(),
            Op::Less => mask(x < y),
            Op::LessEqual => mask(x <= y),
            Op::Select => (a & b) | (!a & c),
            Op::IntAdd => a.wrapping_add(b),
            Op::IntSub => a.wrapping_sub(b),
            Op::IntMul => a.wrapping_mul(b),
            Op::IntLess => mask(a < b),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::ShiftLeft => a.wrapping_shl(b),
            Op::ShiftRight => a.wrapping_shr(b),
            Op::RotateLeft => a.rotate_left(b),
        }
    }

    pub fn reads_floats(self) -> bool {
        matches!(self, Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max | Op::Less | Op::LessEqual)
    }
}

/// Something that performs operations, at once ([`Direct`]) or by writing them on a tape.
/// A function written against it exists once and serves the host and every engine.
pub trait Arithmetic {
    type Word: Copy;

    fn constant(&mut self, bits: u32) -> Self::Word;

    fn apply(&mut self, op: Op, operands: [Self::Word; 3]) -> Self::Word;

    #[inline(always)]
    fn number(&mut self, x: f64) -> Self::Word {
        self.constant(word(x))
    }

    #[inline(always)]
    fn op(&mut self, op: Op, a: Self::Word, b: Self::Word) -> Self::Word {
        self.apply(op, [a, b, b])
    }

    #[inline(always)]
    fn with_bits(&mut self, op: Op, a: Self::Word, bits: u32) -> Self::Word {
        let b = self.constant(bits);
        self.op(op, a, b)
    }

    #[inline(always)]
    fn with_number(&mut self, op: Op, a: Self::Word, x: f64) -> Self::Word {
        self.with_bits(op, a, word(x))
    }

    #[inline(always)]
    fn select(&mut self, condition: Self::Word, then: Self::Word, otherwise: Self::Word) -> Self::Word {
        self.apply(Op::Select, [condition, then, otherwise])
    }
}

/// Computes on the spot.
pub struct Direct;

impl Arithmetic for Direct {
    type Word = u32;

    #[inline(always)]
    fn constant(&mut self, bits: u32) -> u32 {
        bits
    }

    #[inline(always)]
    fn apply(&mut self, op: Op, [a, b, c]: [u32; 3]) -> u32 {
        op.apply(a, b, c)
    }
}
