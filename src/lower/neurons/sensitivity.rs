//! How much a variable or an input matters to a neuron, so that sizes are judged in the model's own units.

use super::system::{Equations, initial};
use crate::equations::{Binary, Expr, System, Unary};
use crate::ir::Table;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;

/// A population's equations, taken as linear about their initial values. Each table has a number for each trial: the
/// largest of any neuron.
pub struct Sensitivity<'a> {
    parameters: &'a Parameters,
    system: &'a System,
    /// The difference of the two sides of the threshold.
    margin: Expr,
    /// The size of the margin at the start.
    distance: Table<f64>,
    /// The time over which `v` sums its input, in ms.
    memory: Expr,
}

impl<'a> Sensitivity<'a> {
    pub fn new(context: &Context, parameters: &'a Parameters, equations: &'a Equations) -> Self {
        let system = &equations.system;
        let episode = context.phases.iter().map(|phase| f64::from(phase.steps) * context.dt).fold(0.0, f64::max);
        let memory = Expr::from(1.0) / system.decay_rate("v").binary(Binary::Max, 1.0 / episode);
        // Where the threshold gives no scale, a change of 1 in `v` stands in for the way to it.
        let unit = Self { parameters, system, margin: Expr::name("v"), distance: Table::uniform(1.0), memory };
        let Expr::Binary(_, left, right) = &equations.threshold else { return unit };
        let margin = (**left).clone() - (**right).clone();
        let (distance, slope) = (unit.size(unit.at_start(&margin, None)), unit.size(unit.slope(&margin, "v")));
        let has_scale = distance.values().iter().chain(slope.values()).all(|size| *size > 0.0);
        if has_scale { Self { margin, distance, ..unit } } else { unit }
    }

    /// The share of the way to the threshold that a neuron moves if a variable or an input stays higher by 1.
    pub fn to(&self, name: &str) -> Table<f64> {
        let mut shift = self.slope(&self.margin, name);
        for (_, derivative) in self.system.equations.iter().filter(|(variable, _)| variable == "v" && name != "v") {
            shift = shift + self.slope(derivative, name) * self.memory.clone() * self.slope(&self.margin, "v");
        }
        self.size(shift).zip(&self.distance, |shift, distance| shift / distance)
    }

    /// The most of any trial for what a synapse adds to, which may reach `v` through a second variable.
    pub fn to_arrival(&self, arrival: &str) -> f64 {
        let is_driven = |(name, derivative): &&(String, Expr)| name != "v" && derivative.any_name(&|n| n == arrival);
        let driven = self.system.equations.iter().filter(is_driven).map(|(name, _)| name.as_str());
        driven.chain([arrival]).flat_map(|name| self.to(name).values().to_vec()).fold(0.0, f64::max)
    }

    /// The largest magnitude that `v` has on its way from the start to the threshold, in the first trial.
    pub fn range_of_v(&self) -> f64 {
        let start = Expr::name(&initial("v"));
        let end = start.clone() + self.distance.get(0, 0);
        self.size(start).get(0, 0).max(self.size(end).get(0, 0))
    }

    fn slope(&self, expr: &Expr, name: &str) -> Expr {
        (self.at_start(expr, Some(name)) - self.at_start(expr, None)).unary(Unary::Abs)
    }

    /// What has no value counts as infinite.
    fn size(&self, expr: Expr) -> Table<f64> {
        self.parameters.peaks(&expr.unary(Unary::Abs)).reduce_elements(f64::max).map(f64::abs)
    }

    /// `expr` with the initial values and no input, but for one name that is `raised` by 1.
    fn at_start(&self, expr: &Expr, raised: Option<&str>) -> Expr {
        let names = self.system.equations.iter().map(|(name, _)| name).chain(&self.system.inputs);
        names.fold(expr.clone(), |expr, name| {
            let first = initial(name);
            let start = self.parameters.get(&first).map_or(0.0.into(), |_| Expr::name(&first));
            expr.replace(name, &(start + f64::from(raised == Some(name.as_str()))))
        })
    }
}

/// The reversal potential from which a conductance surely excites.
pub fn exciting_reversal(parameters: &Parameters) -> f64 {
    let largest = |name: &str| parameters.get(name).map(|_| parameters.largest(&Expr::name(name)));
    let (rest, threshold) = (largest(&initial("v")).unwrap_or_default(), largest("v_th"));
    // Where `v_th` is the peak of a spike, excitation reverses below it, near 0 in any unit of voltage.
    match threshold {
        Some(threshold) if rest < 0.0 => threshold.min(f64::midpoint(rest, threshold.max(0.0))),
        Some(threshold) => threshold,
        None => (rest / 2.0).max(rest.next_up()),
    }
}
