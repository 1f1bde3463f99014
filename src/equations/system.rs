//! A system of differential equations, and what its form tells: which parts are linear, and their exact solution.

use std::sync::Arc;

use super::expr::{Binary, Expr, Unary};
use super::sum::{Sum, slope};

/// The name of the time since the start of the episode.
pub const TIME: &str = "t";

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

    pub(super) fn changes(&self, name: &str) -> bool {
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
}
