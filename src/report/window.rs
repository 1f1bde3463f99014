//! Draws a rule's STDP window by giving it one pair of spikes at each of many synapses.

use serde_json::json;

use super::figure::{Figure, line};
use crate::error::Result;
use crate::model::{Connect, Input, Population, Projection, Spike, SpikeTable};
use crate::{Engine, Model, Simulation};

/// On each side of zero.
const PAIRS: u32 = 100;

pub fn figure(model: &Model, name: &str) -> Result<Option<Figure>> {
    let Some(mut plasticity) = model.projections[name].plasticity.clone() else { return Ok(None) };
    let own = model.rules.get(&plasticity.rule).into_iter().flat_map(|rule| rule.up.iter().chain(&rule.down));
    if own.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).any(|word| word == "v") {
        return Ok(None);
    }
    let is_rewarded = plasticity.reward.take().is_some();
    plasticity.params.retain(|parameter, _| !["tau_reward", "tau_eligibility"].contains(&&**parameter));
    // A swept parameter may be the only place where a required one is given.
    let swept =
        model.sweep.iter().filter_map(|(key, values)| Some((key.strip_prefix(name)?.strip_prefix('.')?, values[0])));
    let outside = [
        "scale",
        "tau",
        "reversal",
        "norm",
        "u",
        "tau_rec",
        "tau_facil",
        "correct",
        "wrong",
        "tau_reward",
        "tau_eligibility",
    ];
    plasticity.params.extend(swept.filter(|(key, _)| !outside.contains(key)).map(|(key, value)| (key.into(), value)));
    let parameter = |key: &str, default| plasticity.params.get(key).copied().unwrap_or(default);
    let (middle, reach) = (
        f64::midpoint(parameter("w_min", 0.0), parameter("w_max", 1.0)),
        4.0 * parameter("tau_pre", 20.0).max(parameter("tau_post", 20.0)),
    );
    // The window is the same at any step, so the step can be what spreads the pairs.
    let (dt, size) = ((reach / f64::from(PAIRS) / model.dt).ceil() * model.dt, 2 * PAIRS + 1);
    let at = |step: u32, neuron| Spike { sample: 0, time: f64::from(step) * dt, neuron };
    let mut pairs = Projection::new("pre", "post", middle).connect(Connect::OneToOne).plasticity(plasticity);
    (pairs.scale, pairs.sign) = (Some(0.0), Some(-1.0));
    let mut probe = Model::new(dt, f64::from(size) * dt)
        .input("pre", Input::spikes(size, SpikeTable::from_iter((0..size).map(|k| at(2 * PAIRS - k, k)))))
        .input("teacher", Input::spikes(1, SpikeTable::from_iter([at(PAIRS, 0)])))
        .population("post", Population::new("lif", size))
        .projection("force", Projection::new("teacher", "post", 2.0))
        .projection("pairs", pairs);
    probe.rules = model.rules.clone();
    let results = Simulation::new(&probe, &Engine::Cpu.into())?.run()?;
    let changes = results.floats("pairs.weights")?.values.iter().map(|weight| weight - middle as f32);
    let points = Vec::from_iter((0..).map(|k: u32| (f64::from(k) - f64::from(PAIRS)) * dt).zip(changes));
    let side = |points: &[(f64, f32)], mode: &str| {
        let mut trace = line("change", points);
        (trace["mode"], trace["line"]) = (mode.into(), json!({ "color": "#0072B2" }));
        trace
    };
    let (zero, labels) = (PAIRS as usize, ["time from the arrival to the target's spike (ms)", "change of weight"]);
    let figure = Figure::new("Learning", format!("STDP window of {name}"), labels)
        .traces([
            side(&points[..zero], "lines"),
            side(&points[zero..=zero], "markers"),
            side(&points[zero + 1..], "lines"),
        ])
        .set("showlegend", false)
        .set("yaxis.zeroline", true);
    let reward = if is_rewarded { ", before the reward multiplies it" } else { "" };
    Ok(Some(
        figure.note(Some(format!("What one pair does to a weight in the middle of its range, at the start{reward}."))),
    ))
}
