//! Integration methods: from a derivative to the change over one step.

use std::sync::Arc;

use serde::Deserialize;

use super::expr::{Binary, Expr, Unary};
use super::splitting;
use super::sum::{Sum, slope};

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
    /// Of second order, and stable for fast gates and large conductances: the variables take turns within a step.
    Splitting,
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
    /// The parameters that phases change. The host cannot solve coupled equations for those in advance.
    pub scheduled: Vec<String>,
    pub spike_peak: Option<SpikePeak>,
}

/// Where a reset cuts off a `v` that runs away.
#[derive(Clone)]
pub struct SpikePeak {
    pub level: Expr,
    /// Whether the reset reads `v`, as a soft one does. It must not see how far a step has overshot.
    pub is_read: bool,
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

    /// Whether an input that passes `test` acts other than by adding to a derivative.
    pub fn multiplies(&self, test: impl Fn(&str) -> bool) -> bool {
        let changes = |name: &str| self.is_variable(name) || test(name);
        let mut terms = self.equations.iter().flat_map(|(_, derivative)| Sum::of(derivative, &changes).terms);
        terms.any(|(atom, _)| atom.any_name(&test) && atom.any_name(&|name| self.is_variable(name)))
    }

    /// Whether [`Method::Exact`] applies and is exact. It holds the time still for a step, and cannot follow a phase
    /// that changes how variables act on each other.
    pub fn has_exact_solution(&self) -> bool {
        let sums = self.sums();
        let is_solvable = |block: Vec<usize>| block.len() == 1 || self.has_steady_rates(&sums, &block);
        self.equations.iter().enumerate().all(|(variable, (_, derivative))| {
            !derivative.any_name(&|name| name == TIME) && self.linear_block(&sums, variable).is_some_and(is_solvable)
        })
    }

    /// Whether no phase changes how these linear variables decay or act on each other.
    pub(super) fn has_steady_rates(&self, sums: &[Sum], block: &[usize]) -> bool {
        let is_scheduled = |name: &str| self.scheduled.iter().any(|scheduled| scheduled == name);
        let mut rates =
            block.iter().flat_map(|&row| self.equations.iter().map(move |(name, _)| sums[row].coefficient(name)));
        !rates.any(|rate| rate.any_name(&is_scheduled))
    }

    /// The share of a variable that decays in a ms, as far as parameters tell.
    pub fn decay_rate(&self, variable: &str) -> Expr {
        let (_, derivative) = self.equations.iter().find(|(name, _)| name == variable).expect("it has an equation");
        Sum::of(derivative, &|name| self.changes(name)).coefficient(variable) * -1.0
    }

    /// Whether the derivative of a variable is linear in that variable.
    pub fn is_linear_in_itself(&self, variable: &str) -> bool {
        self.equations.iter().all(|(name, derivative)| name != variable || slope(derivative, name).is_some())
    }

    /// Each derivative, as a sum over the variables and inputs.
    pub(super) fn sums(&self) -> Vec<Sum> {
        self.equations.iter().map(|(_, derivative)| Sum::of(derivative, &|name| self.changes(name))).collect()
    }

    fn changes(&self, name: &str) -> bool {
        self.is_variable(name) || self.inputs.iter().any(|input| input == name)
    }

    fn is_variable(&self, name: &str) -> bool {
        self.equations.iter().any(|(variable, _)| variable == name)
    }

    /// A variable and all that it depends on, if their equations are linear.
    pub(super) fn linear_block(&self, sums: &[Sum], variable: usize) -> Option<Vec<usize>> {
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
        Some(coupled)
    }

    /// The change of one variable, from the equations of all that it depends on.
    pub(super) fn exact(&self, sums: &[Sum], variable: usize, dt: f64) -> Option<Sum> {
        let coupled = self.linear_block(sums, variable)?;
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
