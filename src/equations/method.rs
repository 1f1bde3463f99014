//! Integration methods: from a derivative to the change over one step.

use serde::Deserialize;

use super::expr::{Binary, Expr, Unary};

/// How a population's equations advance by one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// The exact solution of linear equations, with the input held for the step.
    Exact,
    /// Forward Euler.
    Euler,
}

/// Over one step, `x` grows by `own * x + drive`. `own` holds parameters only, and so do the drive's coefficients.
pub struct Increment {
    pub own: Expr,
    pub drive: Expr,
}

/// `None` if the method cannot solve the equation. `state` lists the variables, and `inputs` the other names that are
/// not parameters.
pub fn increment(
    method: Method,
    dt: f64,
    (variable, derivative): (&str, &Expr),
    state: &[&str],
    inputs: &[&str],
) -> Option<Increment> {
    let Sum { mut terms, constant } = Sum::of(derivative, &|name| state.contains(&name) || inputs.contains(&name));
    let own_term = terms.iter().position(|(atom, _)| *atom == Expr::name(variable));
    let rate = own_term.map_or(0.0.into(), |index| terms.remove(index).1);
    let gain = match method {
        Method::Euler => Expr::from(dt),
        Method::Exact if terms.iter().any(|(atom, _)| atom.any_name(&|name| state.contains(&name))) => return None,
        Method::Exact => (rate.clone() * dt).unary(Unary::Exprel) * dt,
    };
    let add_term = |sum, (atom, coefficient): (Expr, Expr)| sum + atom * (coefficient * gain.clone());
    let drive = terms.into_iter().fold(constant * gain.clone(), add_term);
    Some(Increment { own: rate * gain, drive })
}

/// An expression as a constant plus atoms times coefficients. An atom is a changing name or a non-linear part.
struct Sum {
    terms: Vec<(Expr, Expr)>,
    constant: Expr,
}

impl Sum {
    fn of(expr: &Expr, changes: &impl Fn(&str) -> bool) -> Self {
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

    fn plus(mut self, other: Self) -> Self {
        for (atom, coefficient) in other.terms {
            match self.terms.iter_mut().find(|(known, _)| *known == atom) {
                Some((_, sum)) => *sum = sum.clone() + coefficient,
                None => self.terms.push((atom, coefficient)),
            }
        }
        Self { terms: self.terms, constant: self.constant + other.constant }
    }

    fn scaled(self, op: Binary, by: &Expr) -> Self {
        let scale = |expr: Expr| expr.binary(op, by.clone());
        let terms = self.terms.into_iter().map(|(atom, coefficient)| (atom, scale(coefficient))).collect();
        Self { terms, constant: scale(self.constant) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::parse_expr;
    use super::*;

    fn value(expr: &Expr) -> f64 {
        match expr {
            Expr::Number(x) => *x,
            Expr::Name(name) => [("v", 0.5), ("i", 3.0), ("w", 2.0)].iter().find(|(n, _)| *n == &**name).unwrap().1,
            Expr::Unary(op, x) => op.evaluate(value(x)),
            Expr::Binary(op, x, y) => op.evaluate(value(x), value(y)),
        }
    }

    fn next_v(method: Method, derivative: &str) -> Option<f64> {
        let step = increment(method, 2.0, ("v", &parse_expr(derivative).unwrap()), &["v", "w"], &["i"])?;
        Some(0.5 + 0.5 * value(&step.own) + value(&step.drive))
    }

    #[test]
    fn exact_follows_the_closed_form() {
        let expected = 7.0 + (0.5 - 7.0) * (-2.0f64 / 10.0).exp();
        assert!((next_v(Method::Exact, "(1 - 3*v + v*2 + 2*i)/10").unwrap() - expected).abs() < 1e-14);
        assert_eq!(next_v(Method::Exact, "i"), Some(6.5));
    }

    #[test]
    fn only_euler_takes_non_linear_and_coupled_equations() {
        assert_eq!(next_v(Method::Euler, "v*v - v + w"), Some(0.5 + 2.0 * 1.75));
        assert_eq!(next_v(Method::Exact, "v*v"), None);
        assert_eq!(next_v(Method::Exact, "w - v"), None);
    }
}
