//! The default method for equations that are not linear: symmetric (Strang) splitting, which is of second order.
//!
//! Linear variables that depend on no others, such as those of synapses, are solved exactly, and the rest see their
//! mean. The rest take turns: `v` for half a step, the gates for a whole one, and `v` for the other half. Each turn
//! solves one variable's own decay exactly, so fast gates and large conductances stay stable.

use std::ops::Range;

use super::expr::{Binary, Expr, Unary};
use super::step::{Increment, Step};
use super::sum::{Sum, rough_slope, slope};
use super::system::{SpikePeak, System, TIME};

/// The share of a step by which a neuron is behind the clock, because its last spike came before the end of a step.
/// A system with a `spike_peak` reads it, and makes the time up.
pub const LAG: &str = "spike lag";
/// The stage that tells the lag after a spike in this step.
pub const NEXT_LAG: &str = "next spike lag";

/// A bound that no variable reaches.
const FAR: f64 = 1e15;
/// A share of a number that rounding to `f32` cannot take away.
const PAST_ROUNDING: f64 = 1e-6;

/// Parts of a step.
const WHOLE: Range<f64> = 0.0..1.0;
const HALVES: [Range<f64>; 2] = [0.0..0.5, 0.5..1.0];

pub(super) fn step(system: &System, dt: f64) -> Step {
    let mut splitting = Splitting::new(system, dt);
    for (variable, part) in splitting.turns() {
        splitting.take_turn(variable, part);
    }
    splitting.finish()
}

struct Splitting<'a> {
    system: &'a System,
    dt: f64,
    /// The system with the time held in the middle of the step, for the variables that are solved exactly.
    centred: System,
    /// Its derivatives.
    sums: Vec<Sum>,
    /// For each variable, whether it is solved exactly and takes no turn.
    is_exact: Vec<bool>,
    /// For each variable, the sum of its turns so far.
    changes: Vec<Option<Expr>>,
    stages: Vec<(String, Expr)>,
}

impl<'a> Splitting<'a> {
    fn new(system: &'a System, dt: f64) -> Self {
        let (mut centred, middle) = (system.clone(), Expr::name(TIME) + dt / 2.0);
        centred.equations.iter_mut().for_each(|(_, derivative)| *derivative = derivative.replace(TIME, &middle));
        let (sums, count) = (centred.sums(), system.equations.len());
        let mut splitting =
            Self { system, dt, centred, sums, is_exact: Vec::new(), changes: vec![None; count], stages: Vec::new() };
        splitting.is_exact = (0..count).map(|variable| splitting.has_closed_form(variable)).collect();
        splitting
    }

    fn name(&self, variable: usize) -> &'a str {
        &self.system.equations[variable].0
    }

    fn derivative(&self, variable: usize) -> &'a Expr {
        &self.system.equations[variable].1
    }

    fn reads(&self, variable: usize, other: usize) -> bool {
        self.derivative(variable).any_name(&|name| name == self.name(other))
    }

    fn only_decays(&self, variable: usize) -> bool {
        let Sum { terms, constant } = &self.sums[variable];
        constant.is_zero() && terms.iter().all(|(atom, _)| *atom == Expr::name(self.name(variable)))
    }

    fn has_closed_form(&self, variable: usize) -> bool {
        let is_steady = |block: Vec<usize>| self.system.has_steady_rates(&self.sums, &block);
        self.only_decays(variable) || self.system.linear_block(&self.sums, variable).is_some_and(is_steady)
    }

    /// The level at which this variable is cut off.
    fn peak(&self, variable: usize) -> Option<&'a Expr> {
        let is_cut_off = self.name(variable) == "v" && !self.is_exact[variable];
        self.system.spike_peak.as_ref().filter(|_| is_cut_off).map(|peak| &peak.level)
    }

    /// An order that reads the same backwards. In its middle are variables that do not read each other.
    fn turns(&self) -> Vec<(usize, Range<f64>)> {
        let mut variables = Vec::from_iter((0..self.sums.len()).filter(|&variable| !self.is_exact[variable]));
        // With `v` outermost, the gates' costly rates are worked out once.
        variables.sort_by_key(|&variable| self.name(variable) != "v");
        let (mut outer, mut middle) = (Vec::new(), Vec::new());
        for variable in variables.into_iter().rev() {
            let is_coupled = middle.iter().any(|&other| self.reads(variable, other) || self.reads(other, variable));
            if is_coupled { outer.push(variable) } else { middle.push(variable) }
        }
        let mut turns = Vec::from_iter(outer.iter().rev().map(|&variable| (variable, HALVES[0].clone())));
        for variable in middle {
            let parts = if self.system.is_linear_in_itself(self.name(variable)) { &[WHOLE][..] } else { &HALVES };
            turns.extend(parts.iter().map(|part| (variable, part.clone())));
        }
        turns.extend(outer.into_iter().map(|variable| (variable, HALVES[1].clone())));
        turns
    }

    /// Gives a value a name, by which later stages use it.
    fn stage(&mut self, value: Expr) -> Expr {
        let name = format!("stage {}", self.stages.len());
        self.stages.push((name.clone(), value));
        Expr::name(&name)
    }

    /// Advances one variable over a part of the step, while the others stand still.
    fn take_turn(&mut self, variable: usize, part: Range<f64>) {
        let (name, mut length) = (self.name(variable), Expr::from((part.end - part.start) * self.dt));
        if self.peak(variable).is_some() {
            length = length * steps_due();
        }
        let derivative = self.derivative_during(variable, &part);
        let start = self.present_value(variable);
        let change = match slope(&derivative, name) {
            Some(rate) => derivative.replace(name, &start) * ((rate * length.clone()).unary(Unary::Exprel) * length),
            // The exponential midpoint rule: a linear decay is solved, and the rest is taken half-way.
            // It is of second order with any rate, and stable with one near the true rate.
            None => {
                let rate = rough_slope(&derivative, name).map_or(0.0.into(), |rate| rate.replace(name, &start));
                let rate = rate.binary(Binary::Min, 0.0);
                let half_length = length * 0.5;
                let half_gain = rough_exprel(rate.clone() * half_length.clone()) * half_length;
                let halfway = start.clone() + derivative.replace(name, &start) * half_gain.clone();
                let halfway = self.cut_off(variable, halfway);
                let drive = derivative.replace(name, &halfway) - rate.clone() * (halfway - start);
                drive * half_gain.clone() * (rate * half_gain + 2.0)
            }
        };
        let so_far = self.changes[variable].take().into_iter().fold(change, |change, earlier| earlier + change);
        self.changes[variable] = Some(self.stage(so_far));
    }

    /// The derivative of a variable, with the time and the other variables as they are in that part of the step.
    fn derivative_during(&mut self, variable: usize, part: &Range<f64>) -> Expr {
        let time = Expr::name(TIME) + part.start.midpoint(part.end) * self.dt;
        let mut derivative = self.derivative(variable).replace(TIME, &time);
        for other in 0..self.sums.len() {
            if other != variable && self.reads(variable, other) {
                let value = if self.is_exact[other] { self.mean(other, part) } else { self.present_value(other) };
                derivative = derivative.replace(self.name(other), &value);
            }
        }
        derivative
    }

    fn present_value(&mut self, variable: usize) -> Expr {
        let first = Expr::name(self.name(variable));
        match self.changes[variable].clone() {
            Some(change) => self.cut_off(variable, first + change),
            None => first,
        }
    }

    /// Past the peak of a spike the equations mean nothing, and soon overflow.
    fn cut_off(&mut self, variable: usize, value: Expr) -> Expr {
        let value = self.stage(value);
        let Some(peak) = self.peak(variable) else { return value };
        self.stage(if_below(peak, peak.clone(), FAR.into()).binary(Binary::Min, value))
    }

    /// The mean over a part of the step of a variable that is solved exactly.
    fn mean(&mut self, variable: usize, part: &Range<f64>) -> Expr {
        let (name, start, end) = (self.name(variable), part.start * self.dt, part.end * self.dt);
        if self.only_decays(variable) {
            let rate = self.sums[variable].coefficient(name);
            let share = (rate.clone() * start).unary(Unary::Exp) * (rate * (end - start)).unary(Unary::Exprel);
            return self.stage(Expr::name(name) * share);
        }
        // Its integral is one more linear variable.
        const INTEGRAL: &str = "the integral";
        let mut extended = self.centred.clone();
        extended.equations.push((INTEGRAL.into(), Expr::name(name)));
        let sums = extended.sums();
        let integral = |time: f64| extended.exact(&sums, self.sums.len(), time).expect("its variable is linear");
        let between = integral(end).plus(integral(start).scaled(Binary::Mul, &(-1.0).into()));
        self.stage(between.scaled(Binary::Div, &(end - start).into()).increment(INTEGRAL).drive)
    }

    /// For how many steps' worth the variables that stop with `v` at a spike's peak go on in this step.
    ///
    /// A reset falls on the end of a step, and that would lengthen every interval by half a step. So the neuron
    /// stands still from the peak on, and makes that time up in the step after the reset.
    fn duration(&mut self) -> Expr {
        let spiking = (0..self.sums.len()).find_map(|v| Some((self.peak(v)?, self.changes[v].clone()?)));
        let Some((peak, change)) = spiking else { return 1.0.into() };
        let rise = change.binary(Binary::Max, 1.0 / FAR).binary(Binary::Min, FAR);
        let to_peak = ((peak.clone() - Expr::name("v")) / rise).binary(Binary::Min, 1.0);
        let taken = self.stage(steps_due() * if_below(peak, to_peak, 1.0.into()));
        self.stages.push((NEXT_LAG.into(), (steps_due() - taken.clone()).binary(Binary::Min, 1.0)));
        taken
    }

    /// The change of `v`, which ends just past the peak where the reset would otherwise keep the excess.
    fn without_overshoot(&self, change: Expr) -> Expr {
        let Some(SpikePeak { level, is_read: true }) = &self.system.spike_peak else { return change };
        let margin = (level.clone().unary(Unary::Abs) + Expr::name("v").unary(Unary::Abs)) * PAST_ROUNDING;
        if_below(level, level.clone() - Expr::name("v") + margin, FAR.into()).binary(Binary::Min, change)
    }

    fn finish(mut self) -> Step {
        let duration = self.duration();
        let increment = |variable: usize| {
            let name = self.name(variable);
            let decay = self.sums[variable].coefficient(name) * self.dt;
            let Some(change) = self.changes[variable].clone() else {
                let exact = self.system.exact(&self.sums, variable, self.dt).expect("it took no turn, so it is linear");
                return Increment { decay, ..exact.increment(name) };
            };
            let drive = if name == "v" { self.without_overshoot(change) } else { change * duration.clone() };
            Increment { own: 0.0.into(), drive, decay }
        };
        Step { increments: (0..self.sums.len()).map(increment).collect(), stages: self.stages }
    }
}

/// This step and the lag.
fn steps_due() -> Expr {
    Expr::name(LAG) + 1.0
}

/// `exprel` of what is not positive, from a Padé approximant of `exp`. It has the right slope at 0 and the right
/// asymptote, for a third of the cost.
fn rough_exprel(x: Expr) -> Expr {
    let distance = Expr::from(1.0) - x;
    (distance.clone() + 1.0) / (distance.clone() * distance + 1.0)
}

/// Chooses by whether `v` starts the step below `peak`.
fn if_below(peak: &Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::Where([Expr::name("v").binary(Binary::Less, peak.clone()), then, otherwise].into())
}
