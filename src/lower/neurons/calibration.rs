//! What fixed point does to the decay of a population's variables: their time constants, and their dead bands.

use super::sensitivity::Sensitivity;
use super::system::Equations;
use crate::equations::{Expr, Increment, Method};
use crate::error::{Error, Result};
use crate::ir::{DeadBand, Format, Table, TimeConstant, decay_factor};
use crate::lower::context::Context;
use crate::lower::parameters::{Parameter, Parameters};

/// A dead band matters if it is more than this share of the way to the threshold.
const NEGLIGIBLE_BAND: f64 = 0.01;

/// Those of all variables, so that the parts of a run list the same. The time constants must be as they were asked for.
pub fn dead_bands(
    context: &Context,
    name: &str,
    parameters: &Parameters,
    equations: &Equations,
    format: Format,
    method: Method,
) -> Vec<DeadBand> {
    let sensitivity = Sensitivity::new(context, parameters, equations);
    // Each variable with its effect on the neuron, and the share of it that decays in a step.
    let variables = Vec::from_iter(equations.system.equations.iter().map(|(variable, _)| {
        let rates = parameters.evaluate(&equations.system.decay_rate(variable), 0);
        (variable, sensitivity.to(variable), rates.map(|rate| 1.0 - decay_factor(context.dt * rate, Some(method))))
    }));
    let widths = |format: Format, effects: &Table<f64>, losses: &Table<f64>| {
        let widest = losses.map(|loss| format.dead_band(loss)).reduce_elements(f64::max);
        widest.zip(effects, |width, effect| (width * effect > NEGLIGIBLE_BAND).then_some(width))
    };
    let suffices =
        |format| variables.iter().all(|(_, effects, losses)| widths(format, effects, losses).get(0, 0).is_none());
    let range = sensitivity.range_of_v();
    let remedy = format.finer().find(|finer| finer.holds(range) && suffices(*finer));
    let bands = variables.iter().map(|(variable, effects, losses)| DeadBand {
        population: name.into(),
        variable: (*variable).clone(),
        widths: widths(format, effects, losses),
        remedy,
    });
    bands.collect()
}

/// Reports the time constants of the model's `own` variables and, unless that is off, moves each to the nearest
/// whose decay the format holds. They are found in the equations, so their names do not matter.
pub fn recalibrate(
    context: &Context,
    name: &str,
    parameters: &mut Parameters,
    equations: &mut Equations,
    method: Method,
    own: &[Increment],
) -> Result<Vec<(String, TimeConstant)>> {
    let (mut done, mut reports) = (Vec::new(), Vec::new());
    for (index, increment) in own.iter().enumerate() {
        let variable = equations.system.equations[index].0.clone();
        let rate = equations.system.decay_rate(&variable);
        let tau = time_constant_of(parameters, &rate);
        let asked = parameters.evaluate(&tau.as_deref().map_or(Expr::from(1.0) / rate.clone(), Expr::name), 0);
        let has_rounded_decay = increment.own != 0.0.into() && parameters.largest(&rate) > 0.0;
        if tau.is_none() && !has_rounded_decay || tau.is_some() && done.contains(&tau) {
            continue;
        }
        if let Some(key) = parameters.changed_at(&rate).filter(|_| context.recalibrates()) {
            return Err(Error::at(key, "a phase cannot change a time constant that fixed point recalibrates")
                .help("set `recalibrate = false` in `fixed_point`"));
        }
        if let Some(asked) = asked.as_uniform() {
            let (report, _) = context.calibrate(asked, Some(method));
            reports.push((format!("{name}.{}", tau.as_ref().unwrap_or(&variable)), report));
        }
        let used = asked.map(|tau| if tau > 0.0 { context.calibrate(tau, Some(method)).1 } else { tau });
        match &tau {
            _ if !context.recalibrates() => {}
            Some(tau) => parameters.replace(tau, used),
            // With no one parameter to move, the whole equation runs faster or slower, as if a capacitance had changed.
            None => {
                let pace = format!("pace of {variable}");
                let ratios = asked.zip(&used, |asked, used| if asked == used { 1.0 } else { asked / used });
                parameters.insert(&pace, Parameter::new(&parameters.key.clone(), ratios));
                let derivative = &mut equations.system.equations[index].1;
                *derivative = derivative.clone() * Expr::name(&pace);
            }
        }
        done.push(tau);
    }
    Ok(reports)
}

/// The parameter whose inverse a rate of decay is, if there is one.
fn time_constant_of(parameters: &Parameters, rate: &Expr) -> Option<String> {
    /// Any number will do that no model is likely to hold.
    const PROBE: f64 = 7.389;
    let is_inverse = |name: &&str| {
        let products = parameters.evaluate(&(rate.replace(name, &PROBE.into()) * PROBE), 0);
        products.values().iter().all(|product| (product - 1.0).abs() < 1e-12)
    };
    parameters.names().into_iter().find(is_inverse).map(String::from)
}
