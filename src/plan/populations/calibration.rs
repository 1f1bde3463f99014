//! What fixed point does to the decay of a population's variables: their time constants, and their dead bands.

use super::sensitivity::Sensitivity;
use crate::equations::{Expr, Increment, Method};
use crate::error::{Error, Result};
use crate::plan::build::Draft;
use crate::plan::fixed_point::{Format, decay_factor};
use crate::plan::parameters::{Parameter, Parameters};
use crate::plan::system::Equations;
use crate::plan::table::Table;

/// A dead band matters if it is more than this share of the way to the threshold.
const NEGLIGIBLE_BAND: f64 = 0.01;

/// Near its steady level, a variable's change in a step rounds to nothing, and it stops short.
pub struct DeadBand {
    pub population: String,
    pub variable: String,
    /// How far short, in the variable's units, for the neurons to which it matters.
    pub widths: Table<Option<f64>>,
    /// A format in which no band of the population matters, if there is one.
    pub remedy: Option<Format>,
}

/// The band that matters most. The time constants must be those that were asked for.
pub(super) fn dead_band(
    draft: &Draft,
    name: &str,
    (parameters, equations): (&Parameters, &Equations),
    method: Method,
) -> Option<DeadBand> {
    let (format, sensitivity) = (draft.plan.fixed_point?, Sensitivity::new(&draft.plan, parameters, equations));
    // Each variable with its effect on the neuron, and the share of it that decays in a step.
    let variables = Vec::from_iter(equations.system.equations.iter().map(|(variable, _)| {
        let rates = parameters.evaluate(&equations.system.decay_rate(variable), 0);
        let losses = rates.map(|rate| 1.0 - decay_factor(draft.plan.dt * rate, Some(method)));
        (variable, sensitivity.to(variable), losses)
    }));
    let worst_in = |format: Format| {
        let shares = variables.iter().map(|entry @ (_, effect, losses)| {
            (losses.values().iter().map(|loss| format.dead_band(*loss) * effect).fold(0.0, f64::max), entry)
        });
        shares.filter(|(share, _)| *share > NEGLIGIBLE_BAND).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, entry)| entry)
    };
    let (variable, effect, losses) = worst_in(format)?;
    Some(DeadBand {
        population: name.into(),
        variable: (*variable).clone(),
        widths: losses.map(|loss| Some(format.dead_band(loss)).filter(|width| width * effect > NEGLIGIBLE_BAND)),
        remedy: format.finer().find(|finer| finer.holds(sensitivity.range_of_v()) && worst_in(*finer).is_none()),
    })
}

/// Reports the time constants of the model's `own` variables and, unless that is off, moves each to the nearest
/// whose decay the format holds. They are found in the equations, so their names do not matter.
pub(super) fn recalibrate(
    draft: &mut Draft,
    name: &str,
    (parameters, equations): (&mut Parameters, &mut Equations),
    method: Method,
    own: &[Increment],
) -> Result<()> {
    let mut done = Vec::new();
    for (index, increment) in own.iter().enumerate() {
        let variable = equations.system.equations[index].0.clone();
        let rate = equations.system.decay_rate(&variable);
        let tau = time_constant_of(parameters, &rate);
        let asked = parameters.evaluate(&tau.as_deref().map_or(Expr::from(1.0) / rate.clone(), Expr::name), 0);
        let has_rounded_decay = increment.own != 0.0.into() && parameters.largest(&rate) > 0.0;
        if tau.is_none() && !has_rounded_decay || tau.is_some() && done.contains(&tau) {
            continue;
        }
        if let Some(key) = parameters.changed_at(&rate).filter(|_| draft.plan.recalibrates()) {
            return Err(Error::at(key, "a phase cannot change a time constant that fixed point recalibrates")
                .help("set `recalibrate = false` in `fixed_point`"));
        }
        if let Some(asked) = asked.as_uniform() {
            draft.time_constant(format!("{name}.{}", tau.as_ref().unwrap_or(&variable)), asked, Some(method));
        }
        let used = asked.map(|tau| if tau > 0.0 { draft.plan.calibrate(tau, Some(method)).1 } else { tau });
        match &tau {
            _ if !draft.plan.recalibrates() => {}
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
    Ok(())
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
