//! Writes the operations of users' expressions so that each is right, or notes a fault that stops the run.
//!
//! A result too large for `f32` is infinite, and one too small is 0. Both are right wherever the expression goes on
//! to saturate, as `1/(1 + exp(x))` does. A fault is noted where they would give a finite, wrong answer instead, and
//! where an operation has no value. Sums and products pass NaN on, until it reaches a variable or a check.
//! The checks compare bits, since devices disagree about NaN.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexSet;

use super::expr::{Binary, Unary};
use super::math::{self, Divisors};
use super::op::{Arithmetic, FALSE, Op, SMALLEST, word};
use super::range::Range;
use super::tape::{TapeBuilder, Value};

/// A factor up to this leaves what was flushed to 0 below 10^-5.
const HARMLESS_GAIN: f32 = 1e26;
/// A factor of at least this flushes only what was as good as 0 already.
const HARMLESS_LOSS: f64 = 1e-6;
/// Far above any variable or parameter.
const AS_GOOD_AS_INFINITE: f64 = 1e25;
/// Up to this, a number divided by any that has overflowed is 0.
const VANISHES_OVER_INFINITY: f32 = f32::MAX * SMALLEST;

#[derive(Clone, Copy)]
struct Known {
    range: Range,
    /// The mask of where it is 0 only because something was too small to keep. Unused masks leave the tape.
    underflow: Option<Value>,
}

/// What is known of a tape's values, and the faults that they can have.
pub struct Checks {
    known: HashMap<Value, Known>,
    /// The bound on a value of which nothing else is known: a variable, a parameter or an input.
    largest_operand: f64,
    /// Masks of the elements for which an operation so far has failed.
    pub faults: Vec<Value>,
}

impl Checks {
    pub fn new(largest_operand: f64) -> Self {
        Self { known: HashMap::new(), largest_operand, faults: Vec::new() }
    }

    /// Takes a value for an operand like any other. Whoever does so watches what it flows into.
    pub fn trust(&mut self, value: Value) {
        self.known.remove(&value);
    }

    pub fn bound(&mut self, value: Value, low: f64, high: f64) {
        self.known.insert(value, Known { range: Range::between(low, high), underflow: None });
    }

    /// Checked operations on a tape.
    pub fn on<'a, S>(&'a mut self, tape: &'a mut TapeBuilder<S>) -> Checked<'a, S> {
        Checked { checks: self, tape }
    }
}

pub struct Checked<'a, S> {
    checks: &'a mut Checks,
    tape: &'a mut TapeBuilder<S>,
}

impl<S: Copy + Eq + Hash> Checked<'_, S> {
    /// Notes the numbers that the host has rounded into `value`.
    pub fn coefficient(&mut self, value: Value, numbers: &[f64]) {
        let rounded = numbers.iter().map(|x| f64::from(f32::from_bits(word(*x))));
        let Some(range) = rounded.map(|x| Range::between(x, x)).reduce(Range::union) else { return };
        let underflow = numbers.iter().any(|x| *x != 0.0 && word(*x) == 0).then(|| self.is_zero(value));
        self.checks.known.insert(value, Known { range, underflow });
    }

    pub fn unary(&mut self, op: Unary, x: Value) -> Value {
        let range = self.range(x);
        match op {
            Unary::Abs => {}
            Unary::Exp | Unary::Exprel | Unary::Tanh => self.require_saturable(x),
            Unary::Sin | Unary::Cos => self.require_within(x, math::LARGEST_ANGLE),
            Unary::Sqrt => self.require_finite_and_not_negative(x),
            Unary::Log => {
                self.require_finite_and_not_negative(x);
                let is_zero = self.is_zero(x);
                self.fault(is_zero);
            }
        }
        let result = op.emit(self.tape, x, Divisors::up_to(range.largest()));
        let underflow = match op {
            Unary::Exp => Some(self.is_zero(result)),
            Unary::Abs | Unary::Sin | Unary::Tanh => self.underflow(x),
            _ => None,
        };
        self.note(result, range.unary(op), underflow)
    }

    pub fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let result = op.emit(self.tape, x, y, Divisors::up_to(self.range(y).largest()));
        let underflow = match op {
            // Beside a term that is right, what has underflowed does not count.
            Binary::Add | Binary::Sub => {
                self.underflow(x).and(self.underflow(y)).and_then(|_| self.inherit(result, [x, y]))
            }
            Binary::Mul => self.check_product(result, x, y),
            Binary::Div => self.check_quotient(result, x, y),
            Binary::Pow => self.check_power(result, x, y),
            Binary::Min | Binary::Max | Binary::Less | Binary::LessEqual => {
                self.check_comparison(op, x, y);
                None
            }
        };
        self.note(result, self.range(x).binary(op, self.range(y)), underflow)
    }

    pub fn whole_power(&mut self, x: Value, exponent: i8) -> Value {
        let one = self.tape.number(1.0);
        let power = (0..exponent.unsigned_abs()).fold(one, |power, _| self.binary(Binary::Mul, power, x));
        // Unlike other factors, a base that has made its power overflow cannot be small.
        let least_overflow = self.range(x).least_overflow;
        self.checks.known.entry(power).and_modify(|known| known.range.least_overflow = least_overflow);
        if exponent < 0 { self.binary(Binary::Div, one, power) } else { power }
    }

    pub fn select(&mut self, mask: Value, then: Value, otherwise: Value) -> Value {
        let result = self.tape.select(mask, then, otherwise);
        let underflow = self.inherit(result, [then, otherwise]);
        self.note(result, self.range(then).union(self.range(otherwise)), underflow)
    }

    /// Notes a fault where `x` is NaN, or its magnitude is above `limit`.
    pub fn require_within(&mut self, x: Value, limit: f32) {
        let exceeds = self.exceeds(x, limit);
        self.fault(exceeds);
    }

    /// Lets the faults from the `first` on count only within a mask.
    pub fn confine_faults(&mut self, first: usize, mask: Value) {
        for fault in &mut self.checks.faults[first..] {
            *fault = self.tape.op(Op::And, *fault, mask);
        }
    }

    /// The mask of where any of the faults from the `first` on has occurred. They are then forgotten.
    pub fn take_faults(&mut self, first: usize) -> Value {
        let none = self.tape.constant(FALSE);
        let distinct = IndexSet::<Value>::from_iter(self.checks.faults.drain(first..));
        distinct.into_iter().fold(none, |any, fault| self.tape.op(Op::Or, any, fault))
    }

    fn check_product(&mut self, product: Value, x: Value, y: Value) -> Option<Value> {
        for (small, large) in [(x, y), (y, x)] {
            if let Some(underflow) = self.underflow(small) {
                let is_magnified = self.exceeds(large, HARMLESS_GAIN);
                self.fault_where_both(underflow, is_magnified);
            }
        }
        if [x, y].iter().any(|factor| self.range(*factor).smallest() >= HARMLESS_LOSS) {
            return self.inherit(product, [x, y]);
        }
        self.flushed(product, &[x, y])
    }

    fn check_quotient(&mut self, quotient: Value, x: Value, y: Value) -> Option<Value> {
        let by_zero = self.is_zero(y);
        self.fault(by_zero);
        self.require_true_infinity(y);
        let (by_infinity, is_large) = (self.is_infinite(y), self.exceeds(x, VANISHES_OVER_INFINITY));
        self.fault_where_both(by_infinity, is_large);
        if let Some(underflow) = self.underflow(x) {
            let is_magnified = self.falls_below(y, HARMLESS_GAIN.recip());
            self.fault_where_both(underflow, is_magnified);
        }
        self.flushed(quotient, &[x])
    }

    fn check_power(&mut self, power: Value, x: Value, y: Value) -> Option<Value> {
        self.require_finite_and_not_negative(x);
        self.require_within(y, f32::MAX);
        let (of_zero, is_inverse) = (self.is_zero(x), self.is_negative(y));
        self.fault_where_both(of_zero, is_inverse);
        if let Some(underflow) = self.underflow(x) {
            let is_magnified = self.falls_below(y, 0.2);
            self.fault_where_both(underflow, is_magnified);
        }
        self.flushed(power, &[x])
    }

    /// For `min` and `max` too, which would drop a NaN.
    pub fn check_comparison(&mut self, op: Binary, x: Value, y: Value) {
        self.require_saturable(x);
        self.require_saturable(y);
        if op.comparison().is_some() {
            let [first, second] = [x, y].map(|side| self.is_infinite(side));
            self.fault_where_both(first, second);
        }
    }

    /// For the operand of an operation that could turn infinity, or NaN, into an ordinary number.
    fn require_saturable(&mut self, x: Value) {
        self.require_within(x, f32::INFINITY);
        self.require_true_infinity(x);
    }

    /// Notes a fault where `x` is infinite, although a small factor may have made it moderate.
    fn require_true_infinity(&mut self, x: Value) {
        if self.range(x).least_overflow < AS_GOOD_AS_INFINITE {
            let is_infinite = self.is_infinite(x);
            self.fault(is_infinite);
        }
    }

    fn require_finite_and_not_negative(&mut self, x: Value) {
        self.require_within(x, f32::MAX);
        let is_negative = self.is_negative(x);
        self.fault(is_negative);
    }

    /// The mask of where a result is 0 although none of these factors truly is.
    fn flushed(&mut self, result: Value, factors: &[Value]) -> Option<Value> {
        let (mut underflow, none) = (self.is_zero(result), self.tape.constant(FALSE));
        for &factor in factors {
            let is_zero = self.is_zero(factor);
            let stays = self.underflow(factor).unwrap_or(none);
            let inherited = self.tape.op(Op::And, underflow, stays);
            underflow = self.tape.select(is_zero, inherited, underflow);
        }
        Some(underflow)
    }

    /// The mask of where a result is 0 and an operand has underflowed.
    fn inherit(&mut self, result: Value, operands: [Value; 2]) -> Option<Value> {
        let masks = operands.map(|operand| self.underflow(operand));
        let either = masks.into_iter().flatten().reduce(|x, y| self.tape.op(Op::Or, x, y))?;
        let is_zero = self.is_zero(result);
        Some(self.tape.op(Op::And, either, is_zero))
    }

    fn fault(&mut self, mask: Value) {
        if self.tape.as_constant(mask) != Some(FALSE) {
            self.checks.faults.push(mask);
        }
    }

    fn fault_where_both(&mut self, first: Value, second: Value) {
        let both = self.tape.op(Op::And, first, second);
        self.fault(both);
    }

    /// NaN exceeds every limit.
    fn exceeds(&mut self, x: Value, limit: f32) -> Value {
        let range = self.range(x);
        if !range.may_be_nan && range.largest() <= limit.into() {
            return self.tape.constant(FALSE);
        }
        let (limit, size) = (self.tape.constant(limit.to_bits()), math::abs(self.tape, x));
        self.tape.op(Op::IntLess, limit, size)
    }

    fn is_infinite(&mut self, x: Value) -> Value {
        if self.range(x).may_overflow() { self.exceeds(x, f32::MAX) } else { self.tape.constant(FALSE) }
    }

    fn falls_below(&mut self, x: Value, limit: f32) -> Value {
        if self.range(x).smallest() >= limit.into() {
            return self.tape.constant(FALSE);
        }
        let size = math::abs(self.tape, x);
        self.tape.with_bits(Op::IntLess, size, limit.to_bits())
    }

    fn is_zero(&mut self, x: Value) -> Value {
        self.falls_below(x, f32::MIN_POSITIVE)
    }

    fn is_negative(&mut self, x: Value) -> Value {
        if self.range(x).low < 0.0 { self.tape.with_number(Op::Less, x, 0.0) } else { self.tape.constant(FALSE) }
    }

    fn range(&self, value: Value) -> Range {
        let constant = self.tape.as_constant(value).map(|bits| f64::from(f32::from_bits(bits)));
        match (constant, self.checks.known.get(&value)) {
            (Some(x), _) if !x.is_nan() => Range::between(x, x),
            (_, Some(known)) => known.range,
            _ => Range::between(-self.checks.largest_operand, self.checks.largest_operand),
        }
    }

    fn underflow(&self, value: Value) -> Option<Value> {
        self.checks.known.get(&value)?.underflow.filter(|mask| self.tape.as_constant(*mask) != Some(FALSE))
    }

    /// An operation that folds away gives back an operand, of which more may be known already.
    fn note(&mut self, value: Value, range: Range, underflow: Option<Value>) -> Value {
        self.checks.known.entry(value).or_insert(Known { range, underflow });
        value
    }
}

#[cfg(test)]
mod tests {
    use super::super::Tape;
    use super::*;

    /// Zero, infinity, and numbers of every exponent that engines keep, with both signs.
    fn operands(mantissas: &[f32]) -> Vec<f32> {
        let sizes =
            (-103..=127).flat_map(|exponent| mantissas.iter().map(move |mantissa| mantissa * 2f32.powi(exponent)));
        sizes.chain([f32::MAX, f32::INFINITY]).flat_map(|size| [size, -size]).chain([0.0]).collect()
    }

    /// Stores the result of an operation on slots 0 and 1, and then the mask of its faults.
    fn tape(operation: impl FnOnce(&mut Checked<usize>, [Value; 2]) -> Value) -> Tape<usize> {
        let (mut tape, mut checks) = (TapeBuilder::default(), Checks::new(f64::INFINITY));
        let operands = [0, 1].map(|slot| tape.load(slot));
        let mut checked = checks.on(&mut tape);
        let results = [operation(&mut checked, operands), checked.take_faults(0)];
        (2..).zip(results).for_each(|(slot, value)| tape.store(slot, value));
        tape.finish()
    }

    /// `None` where the run would stop.
    fn outcome(tape: &Tape<usize>, operands: [f32; 2]) -> Option<f64> {
        let mut words = Vec::new();
        tape.evaluate(&mut words, |slot| operands[slot].to_bits());
        let [result, faults] = [0, 1].map(|store| words[tape.stores[store].1.0]);
        Some(f64::from(f32::from_bits(result))).filter(|result| faults == FALSE && !result.is_nan())
    }

    /// Whether it is within `tolerance`, or has overflowed or been flushed where that is due.
    fn is_right(found: f64, exact: f64, tolerance: f64) -> bool {
        if found.is_infinite() {
            return exact * found.signum() > 1e36;
        }
        exact.is_finite() && (found - exact).abs() <= tolerance + 2.0 * f64::from(SMALLEST)
    }

    #[test]
    fn every_function_is_right_over_all_of_f32_or_stops_the_run() {
        use Unary::*;
        for op in [Exp, Exprel, Log, Abs, Sqrt, Sin, Cos, Tanh] {
            let tape = tape(|checked, [x, _]| checked.unary(op, x));
            for x in operands(&[1.0, 1.000_001, 1.11, 1.383, 1.4143, 1.73, 1.999_999]) {
                let (exact, is_angle) = (op.evaluate(x.into()), matches!(op, Sin | Cos));
                let size = if is_angle { exact.abs().max(f64::from(x.abs().min(1.0))) } else { exact.abs() };
                let may_stop = !exact.is_finite() || x.is_infinite() || (is_angle && x.abs() > math::LARGEST_ANGLE);
                match outcome(&tape, [x, 0.0]) {
                    Some(found) if x == f32::INFINITY && op == Exprel => assert_eq!(found, f64::INFINITY),
                    Some(found) => assert!(is_right(found, exact, 2e-6 * size), "{op:?} of {x:e} is {found:e}"),
                    None => assert!(may_stop, "{op:?} of {x:e} stops the run"),
                }
            }
        }
    }

    #[test]
    fn every_operator_is_right_over_all_of_f32_or_stops_the_run() {
        use Binary::*;
        let operands = operands(&[1.0, 1.77]);
        for op in [Add, Sub, Mul, Div, Pow, Min, Max, Less, LessEqual] {
            let tape = tape(|checked, [x, y]| checked.binary(op, x, y));
            // A power multiplies the rounding of a logarithm by up to 88.
            let tolerance = if op == Pow { 3e-5 } else { 3e-7 };
            for (&x, &y) in operands.iter().flat_map(|x| operands.iter().map(move |y| (x, y))) {
                let exact = op.evaluate(x.into(), y.into());
                let may_stop = !exact.is_finite() || x.is_infinite() || y.is_infinite() || (op == Pow && x < 0.0);
                match outcome(&tape, [x, y]) {
                    Some(found) => {
                        assert!(is_right(found, exact, tolerance * exact.abs()), "{op:?} of {x:e}, {y:e} is {found:e}")
                    }
                    None => assert!(may_stop, "{op:?} of {x:e}, {y:e} stops the run"),
                }
            }
        }
    }

    #[test]
    fn every_whole_power_is_right_over_all_of_f32_or_stops_the_run() {
        for exponent in [-7, -2, -1, 0, 1, 2, 3, 8] {
            let tape = tape(|checked, [x, _]| checked.whole_power(x, exponent));
            for x in operands(&[1.0, 1.77]) {
                let exact = f64::from(x).powi(exponent.into());
                match outcome(&tape, [x, 0.0]) {
                    Some(found) => {
                        assert!(is_right(found, exact, 1e-6 * exact.abs()), "{x:e}**{exponent} is {found:e}")
                    }
                    None => assert!(!(1e-30..1e30).contains(&exact.abs()), "{x:e}**{exponent} stops the run"),
                }
            }
        }
    }
}
