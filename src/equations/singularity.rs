//! Takes the 0/0 out of rates such as `(v + 40)/(1 - exp(-(v + 40)/10))`, as papers write them, and the ∞/∞ out of
//! sigmoids such as `exp(x)/(1 + exp(x))`.
//!
//! In `f32` a potential lands on such a point sooner or later, and near it the quotient has no right digit.

use std::sync::Arc;

use super::expr::{Binary, Expr, Unary};
use super::sum::Sum;

impl Expr {
    /// The same function, with `exprel` wherever a factor `exp(x) - 1` meets a multiple of `x` across a division.
    pub fn without_singularities(&self) -> Self {
        let rebuilt = match self {
            Self::Unary(op, x) => x.without_singularities().unary(*op),
            Self::Binary(op, x, y) => x.without_singularities().binary(*op, y.without_singularities()),
            Self::Where(parts) => Self::Where(Arc::new(parts.each_ref().map(Self::without_singularities))),
            leaf => leaf.clone(),
        };
        let factors = rebuilt.factors();
        (0..factors.len())
            .filter(|_| factors.len() > 1)
            .find_map(|place| cancel(&factors, place))
            .or_else(|| saturate(&rebuilt))
            .unwrap_or(rebuilt)
    }
}

/// A quotient of two sums that are linear in one `exp(x)`, with both scaled down where that is large.
fn saturate(quotient: &Expr) -> Option<Expr> {
    /// Up to this `x`, nothing is scaled.
    const LARGE: f64 = 40.0;
    const POWER: &str = "the power";
    let Expr::Binary(Binary::Div, top, bottom) = quotient else { return None };
    Linear::of(bottom).terms.iter().find_map(|(power, _)| {
        let Expr::Unary(Unary::Exp, x) = power else { return None };
        let capped = (**x).clone().binary(Binary::Min, LARGE).unary(Unary::Exp);
        let scale = (Expr::from(LARGE) - (**x).clone()).binary(Binary::Min, 0.0).unary(Unary::Exp);
        let scaled = |side: &Expr| {
            let Sum { terms, constant } = Sum::of(&side.replace_part(power, &Expr::name(POWER)), &|name| name == POWER);
            let [(Expr::Name(_), factor)] = &terms[..] else { return None };
            Some(capped.clone() * factor.clone() + constant * scale.clone())
        };
        Some(scaled(top)? / scaled(bottom)?)
    })
}

/// The product of `factors`, if the one at `place` is a multiple of `exp(x) - 1` and another cancels its zero.
fn cancel(factors: &[(Binary, Expr)], place: usize) -> Option<Expr> {
    let (side, Linear { terms, constant }) = (factors[place].0, Linear::of(&factors[place].1));
    let [(Expr::Unary(Unary::Exp, x), scale)] = &terms[..] else { return None };
    let parts = (*scale == -constant).then(|| x.factors())?;
    let opposite = (0..factors.len()).filter(|other| factors[*other].0 != side);
    let pairs = opposite.flat_map(|other| (0..parts.len()).map(move |part| (other, part)));
    let (other, part, ratio) = pairs.filter(|(_, part)| parts[*part].0 == Binary::Mul).find_map(|(other, part)| {
        Some((other, part, Linear::of(&factors[other].1).ratio(&Linear::of(&parts[part].1))?))
    })?;

    let product = |first: Expr, rest: &[(Binary, Expr)], left_out: &[usize]| {
        let kept = rest.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
        kept.fold(first, |product, (_, (op, factor))| product.binary(*op, factor.clone()))
    };
    let smooth = product((scale / ratio).into(), &parts, &[part]) * (**x).clone().unary(Unary::Exprel);
    Some(product(1.0.into(), factors, &[place, other]).binary(side, smooth))
}

/// A number plus multiples of names and of whatever else is no sum.
#[derive(Default)]
struct Linear {
    terms: Vec<(Expr, f64)>,
    constant: f64,
}

impl Linear {
    fn of(expr: &Expr) -> Self {
        let atom = || Self { terms: vec![(expr.clone(), 1.0)], constant: 0.0 };
        let (op, x, y) = match expr {
            Expr::Number(number) => return Self { constant: *number, ..Self::default() },
            Expr::Binary(op, x, y) => (op, Self::of(x), Self::of(y)),
            _ => return atom(),
        };
        match op {
            Binary::Add => x.plus(1.0, y),
            Binary::Sub => x.plus(-1.0, y),
            Binary::Mul if x.terms.is_empty() => Self::default().plus(x.constant, y),
            Binary::Mul if y.terms.is_empty() => Self::default().plus(y.constant, x),
            Binary::Div if y.terms.is_empty() => Self::default().plus(y.constant.recip(), x),
            _ => atom(),
        }
    }

    fn plus(mut self, factor: f64, other: Self) -> Self {
        for (atom, multiple) in other.terms {
            match self.terms.iter_mut().find(|(known, _)| *known == atom) {
                Some((_, sum)) => *sum += factor * multiple,
                None => self.terms.push((atom, factor * multiple)),
            }
        }
        Self { constant: self.constant + factor * other.constant, ..self }
    }

    /// The number that `other` must be multiplied by to give it, if there is one.
    fn ratio(&self, other: &Self) -> Option<f64> {
        let multiple = |atom: &Expr| self.terms.iter().find(|(known, _)| known == atom).map_or(0.0, |term| term.1);
        let ratio = other.terms.first().map(|(atom, theirs)| multiple(atom) / theirs).filter(|x| x.is_normal())?;
        // Decimals such as 0.01 and 0.1 are not exact multiples of each other.
        let agree = |ours: f64, theirs: f64| (ours - ratio * theirs).abs() <= 1e-12 * ours.abs();
        let terms_agree = other.terms.iter().all(|(atom, theirs)| agree(multiple(atom), *theirs));
        (terms_agree && self.terms.len() == other.terms.len() && agree(self.constant, other.constant)).then_some(ratio)
    }
}
