//! Takes an expression apart into the terms that are linear in some names, and the rest.

use super::expr::{Binary, Expr};
use super::step::Increment;

/// The factor of `variable` in an expression that is linear in it.
pub(super) fn slope(expr: &Expr, variable: &str) -> Option<Expr> {
    let sum = Sum::of(expr, &|name| name == variable);
    sum.terms.iter().all(|(atom, _)| *atom == Expr::name(variable)).then(|| sum.coefficient(variable))
}

/// The derivative by `variable` through sums, products and whole powers, or `None` for 0. Divisors and functions count
/// as constants, so it has a value wherever the expression has one.
pub(super) fn rough_slope(expr: &Expr, variable: &str) -> Option<Expr> {
    let Expr::Binary(op, x, y) = expr else { return (*expr == Expr::name(variable)).then(|| 1.0.into()) };
    let ([of_x, of_y], x, y) = ([x, y].map(|side| rough_slope(side, variable)), (**x).clone(), (**y).clone());
    let terms = match (op, &y) {
        (Binary::Add, _) => [of_x, of_y],
        (Binary::Sub, _) => [of_x, of_y.map(|slope| slope * -1.0)],
        (Binary::Mul, _) => [of_x.map(|slope| slope * y), of_y.map(|slope| slope * x)],
        (Binary::Div, _) => return Some(of_x? / y),
        (Binary::Pow, &Expr::Number(n)) if n >= 1.0 && n.fract() == 0.0 => {
            return Some(of_x? * n * x.binary(Binary::Pow, n - 1.0));
        }
        _ => return None,
    };
    terms.into_iter().flatten().reduce(|sum, term| sum + term)
}

/// An expression as a constant plus atoms times coefficients. An atom is a changing name or a non-linear part.
#[derive(Clone)]
pub(super) struct Sum {
    pub terms: Vec<(Expr, Expr)>,
    pub constant: Expr,
}

impl Sum {
    pub fn of(expr: &Expr, changes: &impl Fn(&str) -> bool) -> Self {
        let fixed = |expr: &Expr| !expr.any_name(changes);
        match expr {
            _ if fixed(expr) => Self { terms: Vec::new(), constant: expr.clone() },
            Expr::Binary(Binary::Add, x, y) => Self::of(x, changes).plus(Self::of(y, changes)),
            Expr::Binary(Binary::Sub, x, y) => {
                Self::of(x, changes).plus(Self::of(y, changes).scaled(Binary::Mul, &Expr::from(-1.0)))
            }
            Expr::Binary(op @ (Binary::Mul | Binary::Div), x, y) if fixed(y) => Self::of(x, changes).scaled(*op, y),
            Expr::Binary(Binary::Mul, x, y) if fixed(x) => Self::of(y, changes).scaled(Binary::Mul, x),
            atom => Self { terms: vec![(atom.clone(), 1.0.into())], constant: 0.0.into() },
        }
    }

    pub fn coefficient(&self, name: &str) -> Expr {
        let term = self.terms.iter().find(|(atom, _)| *atom == Expr::name(name));
        term.map_or(0.0.into(), |(_, coefficient)| coefficient.clone())
    }

    /// Takes itself for the change of `variable` in a step.
    pub fn increment(self, variable: &str) -> Increment {
        let own = self.coefficient(variable);
        let others = self.terms.into_iter().filter(|(atom, _)| *atom != Expr::name(variable));
        let drive = others.fold(self.constant, |sum, (atom, coefficient)| sum + atom * coefficient);
        Increment { decay: own.clone(), own, drive }
    }

    pub fn plus(mut self, other: Self) -> Self {
        for (atom, coefficient) in other.terms {
            match self.terms.iter_mut().find(|(known, _)| *known == atom) {
                Some((_, sum)) => *sum = sum.clone() + coefficient,
                None => self.terms.push((atom, coefficient)),
            }
        }
        Self { terms: self.terms, constant: self.constant + other.constant }
    }

    pub fn scaled(self, op: Binary, by: &Expr) -> Self {
        let scale = |expr: Expr| expr.binary(op, by.clone());
        let terms = self.terms.into_iter().map(|(atom, coefficient)| (atom, scale(coefficient))).collect();
        Self { terms, constant: scale(self.constant) }
    }
}
