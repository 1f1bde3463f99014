//! Functions built from the primitives, because each device rounds its own `/`, `exp` and `log` differently.

use std::f64::consts::{LN_2, LOG2_E, PI};

use super::op::{Arithmetic, ONE, Op};

/// 1.5 × 2^23. Adding it rounds a small number to a whole one and leaves that in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// Past this, `f32` holds only whole numbers, and no sine of one says anything about the angle that was meant.
pub const LARGEST_ANGLE: f32 = TWO_TO_23;

const TWO_TO_23: f32 = 8_388_608.0;
const TWO_TO_64: f64 = (1u128 << 64) as f64;
/// Stands for the logarithm of 0, so that even the smallest power of 0 is 0.
const LOG_OF_ZERO: f64 = -1e34;

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// The sum of `coefficient(k) * x^k` for k up to `degree`.
#[inline(always)]
fn polynomial<A: Arithmetic>(a: &mut A, x: A::Word, degree: u32, coefficient: impl Fn(u32) -> f64) -> A::Word {
    let mut sum = a.number(coefficient(degree));
    for k in (0..degree).rev() {
        let product = a.op(Op::Mul, sum, x);
        sum = a.with_number(Op::Add, product, coefficient(k));
    }
    sum
}

pub fn abs<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    a.with_bits(Op::And, x, 0x7fff_ffff)
}

/// Zero below -71.4, and infinite above 88.3.
#[inline(always)]
pub fn exp<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    // ln 2 in two parts, the first so short that its product with the exponent is exact.
    const LN_2_HEAD: f64 = 355.0 / 512.0;
    let x = a.with_number(Op::Max, x, -80.0);
    let x = a.with_number(Op::Min, x, 89.0);
    let doublings = a.with_number(Op::Mul, x, LOG2_E);
    let rounded = a.with_bits(Op::Add, doublings, ROUNDER.to_bits());
    let exponent = a.with_bits(Op::Sub, rounded, ROUNDER.to_bits());
    let mut rest = x;
    for part in [LN_2_HEAD, LN_2 - LN_2_HEAD] {
        let taken = a.with_number(Op::Mul, exponent, part);
        rest = a.op(Op::Sub, rest, taken);
    }
    let series = polynomial(a, rest, 7, |k| 1.0 / factorial(k));
    let biased = a.with_bits(Op::IntAdd, rounded, 127);
    let power = a.with_bits(Op::ShiftLeft, biased, 23);
    a.op(Op::Mul, series, power)
}

/// `(exp(x) - 1)/x`, and 1 at 0.
pub fn exprel<A: Arithmetic>(a: &mut A, x: A::Word, divisors: Divisors) -> A::Word {
    let size = abs(a, x);
    let small = a.with_number(Op::Less, size, 0.7);
    let series = polynomial(a, x, 8, |k| 1.0 / factorial(k + 1));
    let power = exp(a, x);
    let growth = a.with_number(Op::Sub, power, 1.0);
    let quotient = divisors.divide(a, growth, x);
    a.select(small, series, quotient)
}

/// For magnitudes up to 2^70, but not 0. Beyond, its corrections are too small to keep.
#[inline(always)]
pub fn reciprocal<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    let (mirror, one) = (a.constant(0x7ef3_11c7), a.number(1.0));
    let mut y = a.op(Op::IntSub, mirror, x);
    for _ in 0..3 {
        let product = a.op(Op::Mul, x, y);
        let error = a.op(Op::Sub, one, product);
        let correction = a.op(Op::Mul, y, error);
        y = a.op(Op::Add, y, correction);
    }
    y
}

/// For the divisors that [`reciprocal`] takes.
#[inline(always)]
pub fn divide<A: Arithmetic>(a: &mut A, x: A::Word, y: A::Word) -> A::Word {
    let inverse = reciprocal(a, y);
    a.op(Op::Mul, x, inverse)
}

/// How large a divisor can be. Where both ways of dividing apply, they give the same bits.
#[derive(Clone, Copy)]
pub enum Divisors {
    Moderate,
    /// Infinity counts as 2^128.
    Any,
}

impl Divisors {
    pub fn up_to(largest: f64) -> Self {
        if largest <= TWO_TO_64 { Self::Moderate } else { Self::Any }
    }

    pub fn divide<A: Arithmetic>(self, a: &mut A, x: A::Word, y: A::Word) -> A::Word {
        if let Self::Moderate = self {
            return divide(a, x, y);
        }
        // A large divisor gives 64 of its exponent to the quotient. NaN stays as it is.
        let (size, limit, one) = (abs(a, y), a.number(TWO_TO_64), a.constant(ONE));
        let is_large = a.op(Op::Less, limit, size);
        let shift = a.with_bits(Op::And, is_large, 64 << 23);
        let (moderate, scale) = (a.op(Op::IntSub, y, shift), a.op(Op::IntSub, one, shift));
        let quotient = divide(a, x, moderate);
        a.op(Op::Mul, quotient, scale)
    }
}

/// `1/sqrt(x)` for positive `x`.
#[inline(always)]
pub fn inverse_sqrt<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    let (mirror, one) = (a.constant(0x5f37_5a86), a.number(1.0));
    let halved = a.with_bits(Op::ShiftRight, x, 1);
    let mut y = a.op(Op::IntSub, mirror, halved);
    for _ in 0..3 {
        let root = a.op(Op::Mul, x, y);
        let product = a.op(Op::Mul, root, y);
        let error = a.op(Op::Sub, one, product);
        let half = a.with_number(Op::Mul, y, 0.5);
        let correction = a.op(Op::Mul, half, error);
        y = a.op(Op::Add, y, correction);
    }
    y
}

/// Zero for what is not positive.
pub fn sqrt<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    let (zero, one) = (a.number(0.0), a.number(1.0));
    let is_positive = a.op(Op::Less, zero, x);
    let safe = a.select(is_positive, x, one);
    let inverse = inverse_sqrt(a, safe);
    let root = a.op(Op::Mul, safe, inverse);
    a.op(Op::And, is_positive, root)
}

pub fn tanh<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    let raised = a.with_number(Op::Max, x, -10.0);
    let bounded = a.with_number(Op::Min, raised, 10.0);
    let double = a.op(Op::Add, bounded, bounded);
    let (ratio, power, size) = (exprel(a, double, Divisors::Moderate), exp(a, double), abs(a, double));
    let (near, far) = (a.op(Op::Mul, ratio, double), a.with_number(Op::Sub, power, 1.0));
    let is_small = a.with_number(Op::Less, size, 0.7);
    let growth = a.select(is_small, near, far);
    let sum = a.with_number(Op::Add, growth, 2.0);
    divide(a, growth, sum)
}

pub fn sin<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    shifted_sine(a, x, 0.0)
}

pub fn cos<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    shifted_sine(a, x, 0.5)
}

/// `sin(x + shift * pi)`, up to [`LARGEST_ANGLE`].
fn shifted_sine<A: Arithmetic>(a: &mut A, x: A::Word, shift: f64) -> A::Word {
    // Pi in parts so short that their products with the high and the low digits of the half turns are exact.
    const PARTS: [f64; 2] = [201.0 / 64.0, 2029.0 / 2_097_152.0];
    let half_turns = a.with_number(Op::Mul, x, 1.0 / PI);
    let half_turns = a.with_number(Op::Add, half_turns, shift);
    let rounded = a.with_bits(Op::Add, half_turns, ROUNDER.to_bits());
    let whole = a.with_bits(Op::Sub, rounded, ROUNDER.to_bits());
    let whole = a.with_number(Op::Sub, whole, shift);
    let coarse = a.with_bits(Op::Add, whole, (4096.0 * ROUNDER).to_bits());
    let high = a.with_bits(Op::Sub, coarse, (4096.0 * ROUNDER).to_bits());
    let low = a.op(Op::Sub, whole, high);
    let terms =
        [(high, PARTS[0]), (low, PARTS[0]), (high, PARTS[1]), (low, PARTS[1]), (whole, PI - PARTS[0] - PARTS[1])];
    let rest = terms.into_iter().fold(x, |rest, (half_turns, part)| {
        let taken = a.with_number(Op::Mul, half_turns, part);
        a.op(Op::Sub, rest, taken)
    });
    let (sine, sign) = (small_sine(a, rest), a.with_bits(Op::ShiftLeft, rounded, 31));
    let (turned, zero) = (a.op(Op::Xor, sine, sign), a.number(0.0));
    let size = abs(a, sine);
    let is_zero = a.op(Op::LessEqual, size, zero);
    a.select(is_zero, zero, turned)
}

/// A whole number below 2^23 as `f32`.
pub fn from_whole<A: Arithmetic>(a: &mut A, whole: A::Word) -> A::Word {
    let offset = a.with_bits(Op::Or, whole, TWO_TO_23.to_bits());
    a.with_bits(Op::Sub, offset, TWO_TO_23.to_bits())
}

/// `count * unit`, for any whole `count`, rounded about once.
pub fn multiple<A: Arithmetic>(a: &mut A, count: A::Word, unit: f64) -> A::Word {
    // The products of the halves of `count` with the leading eight bits of `unit` are exact.
    let head = f64::from(f32::from_bits((unit as f32).to_bits() & 0xffff_0000));
    let (high, low) = (a.with_bits(Op::ShiftRight, count, 16), a.with_bits(Op::And, count, 0xffff));
    let (high, low, zero) = (from_whole(a, high), from_whole(a, low), a.number(0.0));
    let terms = [(low, unit - head), (high, 65_536.0 * (unit - head)), (low, head), (high, 65_536.0 * head)];
    terms.into_iter().fold(zero, |sum, (part, factor)| {
        let product = a.with_number(Op::Mul, part, factor);
        a.op(Op::Add, sum, product)
    })
}

#[inline(always)]
pub fn log<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    // x = mantissa * 2^exponent, with the mantissa between the roots of a half and of two.
    const ROOT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = a.with_bits(Op::IntAdd, x, ONE - ROOT_HALF);
    let fraction = a.with_bits(Op::And, shifted, 0x007f_ffff);
    let mantissa = a.with_bits(Op::IntAdd, fraction, ROOT_HALF);
    let biased = a.with_bits(Op::ShiftRight, shifted, 23);
    let offset = a.with_bits(Op::Or, biased, TWO_TO_23.to_bits());
    let exponent = a.with_number(Op::Sub, offset, f64::from(TWO_TO_23) + 127.0);
    let (below, above) = (a.with_number(Op::Sub, mantissa, 1.0), a.with_number(Op::Add, mantissa, 1.0));
    let ratio = divide(a, below, above);
    let square = a.op(Op::Mul, ratio, ratio);
    let series = polynomial(a, square, 4, |k| 2.0 / f64::from(2 * k + 1));
    let (fine, coarse) = (a.op(Op::Mul, ratio, series), a.with_number(Op::Mul, exponent, LN_2));
    let (log, floor) = (a.op(Op::Add, coarse, fine), a.number(LOG_OF_ZERO));
    let not_positive = a.with_number(Op::LessEqual, x, 0.0);
    a.select(not_positive, floor, log)
}

/// For `x` that is not negative.
pub fn pow<A: Arithmetic>(a: &mut A, x: A::Word, y: A::Word) -> A::Word {
    let log = log(a, x);
    let exponent = a.op(Op::Mul, log, y);
    exp(a, exponent)
}

/// `sin(pi * x)` for `x` from -0.5 to 0.5.
#[inline(always)]
pub(super) fn sin_pi<A: Arithmetic>(a: &mut A, x: A::Word) -> A::Word {
    let angle = a.with_number(Op::Mul, x, PI);
    small_sine(a, angle)
}

#[inline(always)]
fn small_sine<A: Arithmetic>(a: &mut A, angle: A::Word) -> A::Word {
    let square = a.op(Op::Mul, angle, angle);
    let series = polynomial(a, square, 6, |k| if k % 2 == 0 { 1.0 } else { -1.0 } / factorial(2 * k + 1));
    a.op(Op::Mul, angle, series)
}

#[cfg(test)]
mod tests {
    use super::super::Direct;
    use super::*;

    fn worst_error(ours: fn(&mut Direct, u32) -> u32, exact: fn(f64) -> f64, argument: fn(f64) -> f64) -> f64 {
        let error = |k: i32| {
            let x = argument(f64::from(k) / 20_001.0) as f32;
            let got = f64::from(f32::from_bits(ours(&mut Direct, x.to_bits())));
            (got / exact(x.into()) - 1.0).abs() / f64::from(f32::EPSILON)
        };
        let errors: Vec<f64> = (-20_001..=20_001).step_by(2).map(error).collect();
        assert!(errors.iter().all(|error| error.is_finite()));
        errors.into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn functions_are_within_three_epsilons() {
        let wide = |t: f64| (60.0 * t).exp2();
        for (name, error) in [
            ("exp", worst_error(exp, f64::exp, |t| 70.0 * t)),
            ("exprel", worst_error(|a, x| exprel(a, x, Divisors::Any), |x| x.exp_m1() / x, |t| 30.0 * t * t * t)),
            ("reciprocal", worst_error(reciprocal, f64::recip, wide)),
            ("negative reciprocal", worst_error(reciprocal, f64::recip, |t| -(60.0 * t).exp2())),
            ("inverse_sqrt", worst_error(inverse_sqrt, |x| x.sqrt().recip(), wide)),
            ("sqrt", worst_error(sqrt, f64::sqrt, wide)),
            ("tanh", worst_error(tanh, f64::tanh, |t| 30.0 * t * t * t)),
            ("sin", worst_error(sin, f64::sin, |t| 300.0 * t)),
            ("cos", worst_error(cos, f64::cos, |t| 300.0 * t)),
            ("log", worst_error(log, f64::ln, wide)),
            ("sin_pi", worst_error(sin_pi, |x| (PI * x).sin(), |t| 0.5 * t)),
        ] {
            assert!(error < 3.0, "{name} is off by {error} epsilons");
        }
    }

    #[test]
    fn limits_are_taken() {
        assert_eq!(exprel(&mut Direct, 0, Divisors::Any), 1f32.to_bits());
        assert_eq!(exp(&mut Direct, (-1e9f32).to_bits()), 0);
        assert_eq!(log(&mut Direct, 1f32.to_bits()), 0);
    }
}
