//! Saturating Qm.n arithmetic, as a rewriting of tapes.
//!
//! Fields hold such a number as the `f32` of equal value, so that engines, recordings and programs need not know.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::build::Draft;
use super::{FieldId, Plan, Role, Slot, Tape};
use crate::equations::math::{self, ROUNDER};
use crate::equations::{Arithmetic, Direct, Method, Node, Op, TapeBuilder, Value};
use crate::error::{Error, Result};
use crate::model::FixedPoint;

/// So that a product fits one word.
const MAX_BITS: u32 = 16;
/// What arrives from one projection is exact up to this many of the smallest steps.
const WIDE: f64 = (1 << 22) as f64;

#[derive(Clone, Copy)]
pub struct Format {
    bits: u32,
    fraction: u32,
    recalibrates: bool,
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
    pub(super) fn new(settings: &FixedPoint) -> Result<Self> {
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
    pub(super) fn one(self) -> f64 {
        (1 << self.fraction).into()
    }

    /// The lowest and the highest whole number.
    pub fn ends(self) -> [i32; 2] {
        [-1 << (self.bits - 1), (1 << (self.bits - 1)) - 1]
    }

    pub(super) fn holds(self, x: f64) -> bool {
        (self.ends()[0].into()..=self.ends()[1].into()).contains(&(x * self.one()).round())
    }

    /// The formats with more bits after the point, and as many before it as are left, coarsest first.
    pub(super) fn finer(self) -> impl Iterator<Item = Self> {
        let whole = self.bits - self.fraction;
        (self.fraction + 1..=MAX_BITS - 2).map(move |fraction| Self {
            bits: (whole + fraction).min(MAX_BITS),
            fraction,
            ..self
        })
    }

    /// How far from its steady level a variable can stop, if it should lose the share `loss` in each step.
    pub(super) fn dead_band(self, loss: f64) -> f64 {
        match (loss * self.one()).round() {
            _ if loss <= 0.0 => 0.0,
            // With no decay left, it stays wherever it is.
            0.0 if !self.recalibrates => -f64::from(self.ends()[0]) / self.one(),
            // The loss of a variable within this distance is under half of the smallest step.
            steps => 0.5 / steps.max(1.0),
        }
    }

    pub(super) fn does_not_hold(self, x: f64) -> String {
        let limit = -f64::from(self.ends()[0]) / self.one();
        format!("{x} does not fit {self}, which goes from -{limit} to just under {limit}")
    }

    /// The saturated whole number that stands for `x`.
    pub fn whole(self, x: f32) -> i32 {
        let wide = self.widen(&mut Direct, x.to_bits());
        self.saturate(&mut Direct, wide).0 as i32
    }

    /// The nearest number of the format.
    pub(super) fn round<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let wide = self.widen(a, x);
        let (whole, _) = self.saturate(a, wide);
        self.real(a, whole)
    }

    /// The same without saturating, for what is only about to be summed.
    pub(super) fn round_wide<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let wide = self.widen(a, x);
        self.real(a, wide)
    }

    fn widen<A: Arithmetic>(self, a: &mut A, x: A::Word) -> A::Word {
        let scaled = a.with_number(Op::Mul, x, self.one());
        let raised = a.with_number(Op::Max, scaled, -WIDE);
        let bounded = a.with_number(Op::Min, raised, WIDE);
        let rounded = a.with_bits(Op::Add, bounded, ROUNDER.to_bits());
        a.with_bits(Op::IntSub, rounded, ROUNDER.to_bits())
    }

    fn real<A: Arithmetic>(self, a: &mut A, whole: A::Word) -> A::Word {
        let offset = a.with_bits(Op::IntAdd, whole, ROUNDER.to_bits());
        let scaled = a.with_bits(Op::Sub, offset, ROUNDER.to_bits());
        a.with_number(Op::Mul, scaled, 1.0 / self.one())
    }

    /// Also returns the mask of where it had to.
    fn saturate<A: Arithmetic>(self, a: &mut A, wide: A::Word) -> (A::Word, A::Word) {
        let [low, high] = self.ends().map(|end| a.constant(end as u32));
        let (under, over) = (less(a, wide, low), less(a, high, wide));
        let raised = a.select(under, low, wide);
        (a.select(over, high, raised), a.op(Op::Or, under, over))
    }

    /// Rounds halves up. The offset keeps the product positive for the shift.
    fn multiply<A: Arithmetic>(self, a: &mut A, x: A::Word, y: A::Word) -> A::Word {
        let product = a.op(Op::IntMul, x, y);
        let offset = a.with_bits(Op::IntAdd, product, (1 << 30) + (1 << (self.fraction - 1)));
        let shifted = a.with_bits(Op::ShiftRight, offset, self.fraction);
        a.with_bits(Op::IntSub, shifted, 1 << (30 - self.fraction))
    }
}

fn less<A: Arithmetic>(a: &mut A, x: A::Word, y: A::Word) -> A::Word {
    let [x, y] = [x, y].map(|signed| a.with_bits(Op::Xor, signed, 1 << 31));
    a.op(Op::IntLess, x, y)
}

/// What is left of a variable after a step that is this share of its time constant.
pub(super) fn decay_factor(share: f64, method: Option<Method>) -> f64 {
    if method == Some(Method::Euler) { 1.0 - share } else { libm::exp(-share) }
}

impl Plan {
    /// The nearest number that a variable or a static weight can be.
    pub fn representable(&self, x: f32) -> f32 {
        self.fixed_point.map_or(x, |format| f32::from_bits(format.round(&mut Direct, x.to_bits())))
    }

    /// What the rounded decay of `tau` stands for, and the time constant to build the coefficients from.
    pub(super) fn calibrate(&self, tau: f64, method: Option<Method>) -> (TimeConstant, f64) {
        let (dt, is_euler) = (self.dt, method == Some(Method::Euler));
        let Some(format) = self.fixed_point else { return (TimeConstant { asked: tau, effective: Some(tau) }, tau) };
        let mut steps = (format.one() * decay_factor(dt / tau, method)).round();
        if format.recalibrates && tau.is_finite() {
            steps = steps.clamp(1.0, format.one() - 1.0);
        }
        let decay = steps / format.one();
        let effective = (decay < 1.0).then(|| dt / if is_euler { 1.0 - decay } else { -libm::log(decay) });
        (TimeConstant { asked: tau, effective }, effective.filter(|_| format.recalibrates).unwrap_or(tau))
    }

    pub(super) fn recalibrates(&self) -> bool {
        self.fixed_point.is_some_and(|format| format.recalibrates)
    }
}

impl Draft<'_> {
    /// Notes a time constant for the report, and returns the one to use.
    pub(super) fn time_constant(&mut self, name: String, tau: f64, method: Option<Method>) -> f64 {
        let (report, used) = self.plan.calibrate(tau, method);
        self.plan.time_constants.extend(self.plan.fixed_point.map(|_| (name, report)));
        used
    }
}

/// How a population's tapes are rewritten.
pub(super) struct Rewriting {
    pub format: Format,
    /// Counts the runs of a tape in which something saturated.
    pub overflows: FieldId,
    /// What depends on no state is worked out in `f32`, and then rounded.
    pub exempt: HashSet<Value>,
}

/// What has become of a node. The tape keeps only the forms that something uses.
#[derive(Clone, Copy)]
struct Forms {
    /// As the `f32` tape has it.
    plain: Value,
    /// As fields, masks and counters have it.
    word: Value,
    /// As a whole number. A sum saturates only where it is used.
    wide: Value,
    /// The mask of where something that it came from saturated.
    overflowed: Value,
}

impl Rewriting {
    pub fn rewrite(&self, plan: &Plan, old: &Tape) -> Tape {
        let (mut tape, mut nodes) = (TapeBuilder::default(), Vec::<Forms>::new());
        for (index, node) in old.nodes.iter().enumerate() {
            let plain = match *node {
                Node::Constant(bits) => tape.constant(bits),
                Node::Load(slot) => tape.load(slot),
                Node::Apply(op, operands) => tape.apply(op, operands.map(|operand| nodes[operand.0].plain)),
            };
            nodes.push(match *node {
                Node::Apply(op, operands) if !self.exempt.contains(&Value(index)) => {
                    Forms { plain, ..self.apply(&mut tape, op, operands.map(|operand| nodes[operand.0])) }
                }
                _ => {
                    let wide = self.format.widen(&mut tape, plain);
                    let (size, limit) = (math::abs(&mut tape, plain), tape.number(WIDE / self.format.one()));
                    // The other leaves need not be numbers at all.
                    let is_number = self.exempt.contains(&Value(index));
                    let overflowed = if is_number { tape.op(Op::Less, limit, size) } else { tape.constant(0) };
                    Forms { plain, word: plain, wide, overflowed }
                }
            });
        }
        let mut overflowed = tape.constant(0);
        for &(slot, value) in &old.stores {
            let mut forms = nodes[value.0];
            if matches!(slot, Slot::Field(field) if plan.fields[field].role == Role::Variable) {
                forms = self.saturated(&mut tape, forms);
            }
            overflowed = tape.op(Op::Or, overflowed, forms.overflowed);
            tape.store(slot, forms.word);
        }
        let count = tape.load(Slot::Field(self.overflows));
        let count = tape.op(Op::IntSub, count, overflowed);
        tape.store(Slot::Field(self.overflows), count);
        tape.finish()
    }

    fn saturated(&self, tape: &mut TapeBuilder<Slot>, forms: Forms) -> Forms {
        let (wide, clipped) = self.format.saturate(tape, forms.wide);
        Forms {
            word: self.format.real(tape, wide),
            wide,
            overflowed: tape.op(Op::Or, forms.overflowed, clipped),
            ..forms
        }
    }

    fn apply(&self, tape: &mut TapeBuilder<Slot>, op: Op, operands: [Forms; 3]) -> Forms {
        let saturates = op.reads_floats() && !matches!(op, Op::Add | Op::Sub);
        let [a, b, c] = operands.map(|forms| if saturates { self.saturated(tape, forms) } else { forms });
        let overflowed = tape.op(Op::Or, a.overflowed, b.overflowed);
        let (is_below, is_above) = (less(tape, a.wide, b.wide), less(tape, b.wide, a.wide));
        let wide = match op {
            Op::Add => tape.op(Op::IntAdd, a.wide, b.wide),
            Op::Sub => tape.op(Op::IntSub, a.wide, b.wide),
            Op::Mul => self.format.multiply(tape, a.wide, b.wide),
            Op::Min => tape.select(is_below, a.wide, b.wide),
            Op::Max => tape.select(is_above, a.wide, b.wide),
            Op::Select => {
                let [word, wide, overflowed] = [[b.word, c.word], [b.wide, c.wide], [b.overflowed, c.overflowed]]
                    .map(|[then, otherwise]| tape.select(a.word, then, otherwise));
                return Forms { word, wide, overflowed, ..a };
            }
            _ => {
                let word = match op {
                    Op::Less => is_below,
                    Op::LessEqual => tape.with_bits(Op::Xor, is_above, u32::MAX),
                    _ => tape.op(op, a.word, b.word),
                };
                return Forms { word, wide: self.format.widen(tape, word), overflowed, ..a };
            }
        };
        let forms = Forms { wide, overflowed, ..a };
        Forms { word: self.saturated(tape, forms).word, ..forms }
    }
}
