//! Takes a system of equations and an integration method, and gives the change of each variable over one step.

use serde::Deserialize;

use super::expr::{Binary, Expr, Unary};
use super::splitting;
use super::step::{Increment, Step};
use super::sum::slope;
use super::system::{System, TIME};

/// How a population's equations advance by one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// The exact solution of linear equations, with the input held for the step.
    Exact,
    /// Solves each variable's own linear equation, with the others held.
    ExponentialEuler,
    /// Forward Euler.
    Euler,
    /// The classic Runge-Kutta method of fourth order.
    Rk4,
    /// Of second order, and stable for fast gates and large conductances: the variables take turns within a step.
    Splitting,
}

impl System {
    /// `None` if the method cannot solve the equations.
    pub fn step(&self, method: Method, dt: f64) -> Option<Step> {
        if method == Method::Splitting {
            return Some(splitting::step(self, dt));
        }
        let (sums, changes) = (self.sums(), |name: &str| self.changes(name));
        let increment = |(index, (name, derivative)): (usize, &(String, Expr))| {
            let (sum, gain) = (&sums[index], |rate: Expr| (rate * dt).unary(Unary::Exprel) * dt);
            let whole = |drive| Increment { own: 0.0.into(), drive, decay: sum.coefficient(name) * dt };
            Some(match if method != Method::Rk4 && self.always_exact.contains(name) { Method::Exact } else { method } {
                // Spreading a non-linear equation over coefficients makes large terms that nearly cancel.
                Method::Euler if sum.terms.iter().any(|(atom, _)| !matches!(atom, Expr::Name(_))) => {
                    whole(derivative.clone() * dt)
                }
                Method::Euler => sum.clone().scaled(Binary::Mul, &dt.into()).increment(name),
                Method::Exact => self.exact(&sums, index, dt)?.increment(name),
                Method::ExponentialEuler => match slope(derivative, name)? {
                    rate if rate.any_name(&changes) => whole(derivative.clone() * gain(rate)),
                    _ => sum.clone().scaled(Binary::Mul, &gain(sum.coefficient(name))).increment(name),
                },
                Method::Rk4 => {
                    let [first, second, third, fourth] = [1, 2, 3, 4].map(|stage| Expr::name(&slope_name(name, stage)));
                    whole((first + (second + third) * 2.0 + fourth) * (dt / 6.0))
                }
                Method::Splitting => unreachable!("it does not advance the variables one by one"),
            })
        };
        let increments = self.equations.iter().enumerate().map(increment).collect::<Option<_>>()?;
        Some(Step { stages: if method == Method::Rk4 { self.runge_kutta_stages(dt) } else { Vec::new() }, increments })
    }

    fn runge_kutta_stages(&self, dt: f64) -> Vec<(String, Expr)> {
        let mut stages = Vec::new();
        for (stage, reach) in [(1, 0.0), (2, dt / 2.0), (3, dt / 2.0), (4, dt)] {
            let moved =
                self.equations.iter().filter(|_| stage > 1).map(|(name, _)| (name, format!("{name} at {stage}")));
            for (name, there) in moved.clone() {
                stages.push((there, Expr::name(name) + Expr::name(&slope_name(name, stage - 1)) * reach));
            }
            for (variable, derivative) in &self.equations {
                let slope =
                    moved.clone().fold(derivative.replace(TIME, &(Expr::name(TIME) + reach)), |expr, (name, there)| {
                        expr.replace(name, &Expr::name(&there))
                    });
                stages.push((slope_name(variable, stage), slope));
            }
        }
        stages
    }
}

fn slope_name(variable: &str, stage: usize) -> String {
    format!("slope {stage} of {variable}")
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
            Expr::Where(_) => unreachable!(),
            Expr::MatrixExprel(matrix, entry) => {
                super::super::matrix_exprel(&Vec::from_iter(matrix.iter().map(value)))[*entry]
            }
        }
    }

    fn next_v(method: Method, derivative: &str) -> Option<f64> {
        let equations = vec![("v".into(), parse_expr(derivative).unwrap()), ("w".into(), 0.0.into())];
        let step =
            System { equations, inputs: vec!["i".into()], ..System::default() }.step(method, 2.0)?.increments.remove(0);
        Some(0.5 + 0.5 * value(&step.own) + value(&step.drive))
    }

    #[test]
    fn exact_follows_the_closed_form() {
        let expected = 7.0 + (0.5 - 7.0) * (-2.0f64 / 10.0).exp();
        assert!((next_v(Method::Exact, "(1 - 3*v + v*2 + 2*i)/10").unwrap() - expected).abs() < 1e-14);
        assert_eq!(next_v(Method::Exact, "i"), Some(6.5));
    }

    #[test]
    fn each_method_takes_the_equations_that_it_can_solve() {
        assert_eq!(next_v(Method::Euler, "v*v - v + w"), Some(0.5 + 2.0 * 1.75));
        assert_eq!([Method::Exact, Method::ExponentialEuler].map(|method| next_v(method, "v*v")), [None; 2]);
        assert_eq!(next_v(Method::Exact, "w*(3 - v)"), None);
        assert!((next_v(Method::ExponentialEuler, "w*(3 - v)").unwrap() - (3.0 - 2.5 * (-4f64).exp())).abs() < 1e-14);
        assert!((next_v(Method::Exact, "w - v").unwrap() - (2.0 - 1.5 * (-2f64).exp())).abs() < 1e-14);
    }
}
