//! Refuses times that are too short for a step. They are most often seconds where ms are meant.

use super::context::Context;
use super::draws;
use super::parameters::Parameters;
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::model::limits::whole_steps;
use crate::model::{Draw, Model, Symptom, Value, Wave};

/// The largest share of a spread of times that may round to no step. A uniform draw from 0 to two steps loses a quarter.
const MOST_LOST: f64 = 1.0 / 3.0;

/// Whether a time is above 0, and yet rounds to no step.
fn is_lost(time: f64, dt: f64) -> bool {
    time > 0.0 && whole_steps(time, dt) == 0
}

fn lost(time: f64, dt: f64) -> String {
    format!("{time} ms rounds to no step of {dt} ms")
}

pub fn check_draw(key: &str, draw: Draw, dt: f64) -> Result<()> {
    let share = draws::share(draw, |time| is_lost(time, dt));
    if share <= MOST_LOST {
        return Ok(());
    }
    Err(Error::at(key, format!("{:.0}% of the draws round to no step of {dt} ms", 100.0 * share))
        .help(format!("times are in ms; lower `dt`, or add `clip = [{dt}, inf]` to give those one step")))
}

/// Checks a parameter that is a length of time, where 0 stands for none.
pub fn check_parameter(parameters: &Parameters, name: &str, given: Option<&Value>, dt: f64) -> Result<()> {
    let time = Expr::name(name);
    match given {
        Some(Value::Draw(draw)) => return check_draw(&format!("{}.params.{name}", parameters.key), *draw, dt),
        Some(Value::Array(_)) => {
            let times = parameters.evaluate(&time, 0);
            let count = |test: &dyn Fn(f64) -> bool| times.values().iter().filter(|time| test(**time)).count() as f64;
            if count(&|time| is_lost(time, dt)) <= MOST_LOST * count(&|time| time > 0.0) {
                return Ok(());
            }
        }
        _ => {}
    }
    (parameters.require(name, &time, |time| !is_lost(time, dt), |time| lost(time, dt)))
        .map_err(|error| error.help("times are in ms; write 0 for none, or lower `dt`"))
}

/// A trace that is gone within a step leaves a rule no pairs of spikes to learn from.
pub fn check_trace(context: &Context, parameters: &Parameters, name: &str, tau: &Expr) -> Result<()> {
    if context.model.expect.contains(&Symptom::CoarseStep) {
        return Ok(());
    }
    let message = |tau| format!("the time constant of `{name}` is too short: {}", lost(tau, context.dt));
    (parameters.require(tau.find_name(&|_| true).unwrap_or_default(), tau, |tau| !is_lost(tau, context.dt), message))
        .map_err(|error| error.help("times are in ms; if it is meant, add `expect = [\"coarse_step\"]` to the model"))
}

/// Refuses a wave that has done all that it does before the first step is over.
pub fn check_waves(model: &Model) -> Result<()> {
    for (name, input) in &model.inputs {
        if let Some(Wave::Steps { points } | Wave::Ramp { points }) = &input.wave
            && let Some(&[end, _]) = points.last()
            && is_lost(end, model.dt)
        {
            return Err(Error::at(format!("inputs.{name}.wave"), format!("its last point at {}", lost(end, model.dt)))
                .help("times are in ms"));
        }
    }
    Ok(())
}
