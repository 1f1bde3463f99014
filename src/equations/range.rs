//! Bounds on what a value of a tape can be, so that only the operations that can fail pay for a check.

use super::expr::{Binary, Unary};
use super::op::SMALLEST;

/// An infinite end means that the value may overflow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub low: f64,
    pub high: f64,
    pub may_be_nan: bool,
    /// The least magnitude that the value can truly have where it is infinite. A small factor lowers it.
    pub least_overflow: f64,
}

/// No operation overflows by itself below this. `exprel` is the first to.
const OVERFLOW: f64 = 1e36;

impl Range {
    pub fn between(low: f64, high: f64) -> Self {
        Self { low, high, may_be_nan: false, least_overflow: OVERFLOW }
    }

    /// Holds these exact results after `f32` has rounded, flushed or overflowed them.
    fn of_results(results: &[f64], may_be_nan: bool) -> Self {
        const ROUNDING: f64 = 1e-4;
        let raised = |x: f64| match x * (1.0 + ROUNDING * x.signum()) {
            x if x.is_nan() || x > f32::MAX.into() => f64::INFINITY,
            x if x < 0.0 && x > (-SMALLEST).into() => 0.0,
            x => x,
        };
        let highest = |sign: f64| results.iter().map(|x| raised(sign * x)).fold(f64::NEG_INFINITY, f64::max);
        Self { may_be_nan, ..Self::between(-highest(-1.0), highest(1.0)) }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            may_be_nan: self.may_be_nan || other.may_be_nan,
            least_overflow: self.least_overflow.min(other.least_overflow),
        }
    }

    /// The largest magnitude.
    pub fn largest(self) -> f64 {
        self.high.max(-self.low)
    }

    /// The smallest magnitude.
    pub fn smallest(self) -> f64 {
        self.low.max(-self.high).max(0.0)
    }

    pub fn may_overflow(self) -> bool {
        self.largest().is_infinite()
    }

    /// Where an operation has no value the run stops, so the result need not cover that.
    pub fn unary(self, op: Unary) -> Self {
        let rising = |from: f64| [self.low.max(from), self.high.max(from)].map(|x| op.evaluate(x));
        match op {
            Unary::Abs => Self { low: self.smallest(), high: self.largest(), ..self },
            Unary::Sin | Unary::Cos | Unary::Tanh => Self::of_results(&[-1.0, 1.0], false),
            Unary::Log => Self::between(-100.0, 100.0),
            Unary::Sqrt => Self::of_results(&rising(0.0).map(|root| root.min(2e19)), false),
            Unary::Exp | Unary::Exprel => {
                // Both overflow a little before their exact value does.
                let ends = [self.low, self.high].map(|x| if x > 88.0 { f64::INFINITY } else { op.evaluate(x) });
                Self::of_results(&ends, self.may_be_nan && op == Unary::Exprel)
            }
        }
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        let corners = [self.low, self.high].map(|x| [other.low, other.high].map(|y| op.evaluate(x, y)));
        let corners = corners.as_flattened();
        // A corner with no value, such as 0 times infinity, lies between the others or at 0.
        let numbers = Vec::from_iter(corners.iter().map(|x| if x.is_nan() { 0.0 } else { *x }));
        let passes_nan = self.may_be_nan || other.may_be_nan;
        let zero_meets_infinity = |x: Self, y: Self| x.smallest() == 0.0 && y.may_overflow();
        let scaled = |x: Self, factor: f64| if x.may_overflow() { x.least_overflow * factor } else { OVERFLOW };
        let least_overflow = match op {
            Binary::Add | Binary::Sub => self.least_overflow.min(other.least_overflow),
            Binary::Mul => scaled(self, other.smallest()).min(scaled(other, self.smallest())),
            Binary::Div => scaled(self, other.largest().recip()),
            _ => OVERFLOW,
        };
        let range = match op {
            Binary::Less | Binary::LessEqual => Self::between(0.0, 1.0),
            Binary::Min | Binary::Max => Self::of_results(corners, false),
            Binary::Pow => Self::between(0.0, f64::INFINITY),
            Binary::Add | Binary::Sub => Self::of_results(&numbers, passes_nan || corners.iter().any(|x| x.is_nan())),
            Binary::Mul => Self::of_results(
                &numbers,
                passes_nan || zero_meets_infinity(self, other) || zero_meets_infinity(other, self),
            ),
            Binary::Div if other.smallest() > 0.0 => Self::of_results(&numbers, passes_nan),
            Binary::Div => Self::of_results(&[f64::NEG_INFINITY, f64::INFINITY], passes_nan),
        };
        Self { least_overflow: least_overflow.min(OVERFLOW), ..range }
    }
}
