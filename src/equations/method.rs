//! Integration methods: from a derivative to the change over one step.

use std::sync::Arc;

use serde::Deserialize;

use super::expr::{Binary, Expr, Unary};

/// The name of the time since the start of the episode.
pub const TIME: &str = "t";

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
}

/// Over one step, `x` grows by `own * x + drive`.
pub struct Increment {
    /// Parameters only.
    pub own: Expr,
    pub drive: Expr,
    /// The share by which `x` decays by itself, as far as parameters tell. A method may leave it in the drive.
    pub decay: Expr,
}

pub struct Step {
    /// Names that the drives use, each defined by the variables and the names before it.
    pub stages: Vec<(String, Expr)>,
    /// For each variable.
    pub increments: Vec<Increment>,
}

/// Differential equations. A name that is neither a variable nor an input is a parameter.
#[derive(Clone, Default)]
pub struct System {
    /// Each variable with its derivative.
    pub equations: Vec<(String, Expr)>,
    /// Names whose value holds for a step.
    pub inputs: Vec<String>,
    /// Linear variables that depend on no others, and that the methods of first order solve exactly too.
    pub always_exact: Vec<String>,
}

impl System {
    /// The same, with some variables standing still.
    pub fn holding(&self, is_held: impl Fn(&str) -> bool) -> Self {
        let mut system = self.clone();
        system
            .equations
            .iter_mut()
            .filter(|(name, _)| is_held(name))
            .for_each(|(_, derivative)| *derivative = 0.0.into());
        system
    }

    /// `None` if the method cannot solve the equations.
    pub fn step(&self, method: Method, dt: f64) -> Option<Step> {
        let changes = |name: &str| self.is_variable(name) || self.inputs.iter().any(|input| input == name);
        let sums: Vec<Sum> = self.equations.iter().map(|(_, derivative)| Sum::of(derivative, &changes)).collect();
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
            })
        };
        let increments = self.equations.iter().enumerate().map(increment).collect::<Option<_>>()?;
        Some(Step { stages: if method == Method::Rk4 { self.runge_kutta_stages(dt) } else { Vec::new() }, increments })
    }

    /// Whether an input that passes `test` acts other than by adding to a derivative.
    pub fn multiplies(&self, test: impl Fn(&str) -> bool) -> bool {
        let changes = |name: &str| self.is_variable(name) || test(name);
        let mut terms = self.equations.iter().flat_map(|(_, derivative)| Sum::of(derivative, &changes).terms);
        terms.any(|(atom, _)| atom.any_name(&test) && atom.any_name(&|name| self.is_variable(name)))
    }

    fn is_variable(&self, name: &str) -> bool {
        self.equations.iter().any(|(variable, _)| variable == name)
    }

    /// The change of one variable, from the equations of all that it depends on.
    fn exact(&self, sums: &[Sum], variable: usize, dt: f64) -> Option<Sum> {
        let mut coupled = vec![variable];
        for next in 0.. {
            let Some(&member) = coupled.get(next) else { break };
            for (atom, _) in sums[member].terms.iter().filter(|(atom, _)| atom.any_name(&|name| self.is_variable(name)))
            {
                let other = self.equations.iter().position(|(name, _)| *atom == Expr::name(name))?;
                if !coupled.contains(&other) {
                    coupled.push(other);
                }
            }
        }
        let row =
            |&row: &usize| coupled.iter().map(move |&column| sums[row].coefficient(&self.equations[column].0) * dt);
        let matrix: Arc<[Expr]> = coupled.iter().flat_map(row).collect();
        let gain = |column| match &*matrix {
            [rate] => rate.clone().unary(Unary::Exprel) * dt,
            _ => Expr::MatrixExprel(matrix.clone(), column) * dt,
        };
        let parts =
            coupled.iter().enumerate().map(|(column, &other)| sums[other].clone().scaled(Binary::Mul, &gain(column)));
        parts.reduce(Sum::plus)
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

/// The factor of `variable` in an expression that is linear in it.
fn slope(expr: &Expr, variable: &str) -> Option<Expr> {
    let sum = Sum::of(expr, &|name| name == variable);
    sum.terms.iter().all(|(atom, _)| *atom == Expr::name(variable)).then(|| sum.coefficient(variable))
}

/// An expression as a constant plus atoms times coefficients. An atom is a changing name or a non-linear part.
#[derive(Clone)]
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

    fn coefficient(&self, name: &str) -> Expr {
        let term = self.terms.iter().find(|(atom, _)| *atom == Expr::name(name));
        term.map_or(0.0.into(), |(_, coefficient)| coefficient.clone())
    }

    /// Takes itself for the change of `variable` in a step.
    fn increment(self, variable: &str) -> Increment {
        let own = self.coefficient(variable);
        let others = self.terms.into_iter().filter(|(atom, _)| *atom != Expr::name(variable));
        let drive = others.fold(self.constant, |sum, (atom, coefficient)| sum + atom * coefficient);
        Increment { decay: own.clone(), own, drive }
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
