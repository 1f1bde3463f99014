//! Saturating Qm.n numbers: their format, their arithmetic, and what they make of time constants.
//!
//! Fields hold such a number as the `f32` of equal value, so that engines, recordings and programs need not know.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::equations::math::ROUNDER;
use crate::equations::{Arithmetic, Direct, Method, Op};
use crate::error::{Error, Result};
use crate::model::FixedPoint;

/// So that a product fits one word.
pub const MAX_BITS: u32 = 16;

/// What arrives from one projection is exact up to this many of the smallest steps.
pub const WIDE: f64 = (1 << 22) as f64;

#[derive(Clone, Copy)]
pub struct Format {
    bits: u32,
    fraction: u32,
    pub recalibrates: bool,
}

/// A time constant, and the one that its rounded decay stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TimeConstant {
    /// In ms.
    pub asked: f64,
    /// `None` if the decay rounds to 1.
    pub effective: Option<f64>,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Q{}.{}", self.bits - self.fraction, self.fraction)
    }
}

impl Format {
    pub fn new(settings: &FixedPoint) -> Result<Self> {
        let parts = settings.format.strip_prefix(['Q', 'q']).and_then(|rest| rest.split_once('.'));
        match parts.map(|(whole, fraction)| (whole.parse::<u8>(), fraction.parse::<u8>())) {
            Some((Ok(whole @ 2..), Ok(fraction @ 1..))) if u32::from(whole) + u32::from(fraction) <= MAX_BITS => {
                Ok(Self {
                    bits: (whole + fraction).into(),
                    fraction: fraction.into(),
                    recalibrates: settings.recalibrate != Some(false),
                })
            }
            _ => Err(Error::at("fixed_point", format!("{:?} is not a format that can be run", settings.format)).help(
                format!("write \"Qm.n\", such as \"Q8.8\", with m from 2, n from 1 and at most {MAX_BITS} bits in all"),
            )),
        }
    }

    /// The whole number that stands for 1.
    pub fn one(self) -> f64 {
        (1 << self.fraction).into()
    }

    /// The lowest and the highest whole number.
    pub fn ends(self) -> [i32; 2] {
        [-1 << (self.bits - 1), (1 << (self.bits - 1)) - 1]
    }

    pub fn holds(self, x: f64) -> bool {
        (self.ends()[0].into()..=self.ends()[1].into()).contains(&(x * self.one()).round())
    }

    /// The formats with more bits after the point, and as many before it as are left, coarsest first.
    pub fn finer(self) -> impl Iterator<Item = Self> {
        let whole = self.bits - self.fraction;
        (self.fraction + 1..=MAX_BITS - 2).map(move |fraction| Self {
            bits: (whole + fraction).min(MAX_BITS),
            fraction,
            ..self
        })
    }

    /// How far from its steady level a variable can stop, if it should lose the share `loss` in each step.
    pub fn dead_band(self, loss: f64) -> f64 {
        match (loss * self.one()).round() {
            _ if loss <= 0.0 => 0.0,
            // With no decay left, it stays wherever it is.
            0.0 if !self.recalibrates => -f64::from(self.ends()[0]) / self.one(),
            // The loss of a variable within this distance is under half of the smallest step.
            steps => 0.5 / steps.max(1.0),
        }
    }

    pub fn does_not_hold(self, x: f64) -> String {
        let limit = -f64::from(self.ends()[0]) / self.one();
        format!("{x} does not fit {self}, which goes from -{limit} to just under {limit}")
    }

    /// The saturated whole number that stands for `x`.
    pub fn whole(self, x: f32) -> i32 {
        let wide = self.widen(&mut Direct, x.to_bits());
        self.saturate(&mut Direct, wide).0 as i32
    }

    /// The nearest number of the format.
    pub fn nearest(self, x: f32) -> f32 {
        f32::from_bits(self.round(&mut Direct, x.to_bits()))
    }

    /// The same, on a tape too.
    pub fn round<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let wide = self.widen(a, x);
        let (whole, _) = self.saturate(a, wide);
        self.real(a, whole)
    }

    /// The same without saturating, for what is only about to be summed.
    pub fn round_wide<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let wide = self.widen(a, x);
        self.real(a, wide)
    }

    pub fn widen<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let scaled = a.with_number(Op::Mul, x, self.one());
        let raised = a.with_number(Op::Max, scaled, -WIDE);
        let bounded = a.with_number(Op::Min, raised, WIDE);
        let rounded = a.with_bits(Op::Add, bounded, ROUNDER.to_bits());
        a.with_bits(Op::IntSub, rounded, ROUNDER.to_bits())
    }

    pub fn real<A: Arithmetic>(self, a: &mut A, whole: A::Word) -> A::Word {
        let offset = a.with_bits(Op::IntAdd, whole, ROUNDER.to_bits());
        let scaled = a.with_bits(Op::Sub, offset, ROUNDER.to_bits());
        a.with_number(Op::Mul, scaled, 1.0 / self.one())
    }

    /// Also returns the mask of where it had to.
    pub fn saturate<A: Arithmetic>(self, a: &mut A, wide: A::Word) -> (A::Word, A::Word) {
        let [low, high] = self.ends().map(|end| a.constant(end as u32));
        let (under, over) = (signed_less(a, wide, low), signed_less(a, high, wide));
        let raised = a.select(under, low, wide);
        (a.select(over, high, raised), a.op(Op::Or, under, over))
    }

    /// Rounds halves up. The offset keeps the product positive for the shift.
    pub fn multiply<A: Arithmetic>(self, a: &mut A, x: A::Word, y: A::Word) -> A::Word {
        let product = a.op(Op::IntMul, x, y);
        let offset = a.with_bits(Op::IntAdd, product, (1 << 30) + (1 << (self.fraction - 1)));
        let shifted = a.with_bits(Op::ShiftRight, offset, self.fraction);
        a.with_bits(Op::IntSub, shifted, 1 << (30 - self.fraction))
    }
}

pub fn signed_less<A: Arithmetic>(a: &mut A, x: A::Word, y: A::Word) -> A::Word {
    let [x, y] = [x, y].map(|signed| a.with_bits(Op::Xor, signed, 1 << 31));
    a.op(Op::IntLess, x, y)
}

/// Near its steady level, a variable's change in a step rounds to nothing, and it stops short.
pub struct DeadBand {
    pub population: String,
    pub variable: String,
    /// How far short, in the variable's units, for the trials in which it matters.
    pub widths: Table<Option<f64>>,
    /// A format in which no band of the population matters in the first trial, if there is one.
    pub remedy: Option<Format>,
}

/// What is left of a variable after a step that is this share of its time constant.
pub fn decay_factor(share: f64, method: Option<Method>) -> f64 {
    if method == Some(Method::Euler) { 1.0 - share } else { libm::exp(-share) }
}
