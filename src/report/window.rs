//! Draws a rule's STDP window by giving it one pair of spikes at each of many synapses.

use std::collections::BTreeMap;

use serde_json::json;

use super::figure::{Figure, line};
use crate::error::Result;
use crate::model::builtin::{COMMON_RULE_PARAMS, RULES};
use crate::model::{Connect, Input, Population, Projection, Spike, SpikeTable, Symptom};
use crate::{Engine, Model, Simulation};

/// On each side of zero.
const PAIRS: u32 = 100;
/// For a rule whose time constants are all formulas.
const USUAL_TAU: f64 = 20.0;

pub fn figure(model: &Model, name: &str) -> Result<Option<Figure>> {
    let Some(mut plasticity) = model.projections[name].plasticity.clone() else { return Ok(None) };
    let Some(rule) = model.rules.get(&plasticity.rule).or(RULES.get(&plasticity.rule)) else { return Ok(None) };
    let mut words =
        rule.up.iter().chain(&rule.down).flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    if words.any(|word| word == "v") {
        return Ok(None);
    }
    let is_rewarded = plasticity.reward.take().is_some();
    plasticity.params.retain(|parameter, _| !["tau_reward", "tau_eligibility"].contains(&&**parameter));
    // A swept parameter may be the only place where a required one is given.
    let swept =
        model.sweep.iter().filter_map(|(key, values)| Some((key.strip_prefix(name)?.strip_prefix('.')?, values[0])));
    let own = rule.params.iter().map(|(key, default)| (&**key, &**default));
    let defaults = BTreeMap::from_iter(COMMON_RULE_PARAMS.iter().copied().chain(own));
    let is_of_rule = |key: &str| defaults.contains_key(key) || rule.required.iter().any(|required| required == key);
    plasticity.params.extend(swept.filter(|(key, _)| is_of_rule(key)).map(|(key, value)| (key.into(), value)));
    let number = |text: &str| plasticity.params.get(text).copied().or(defaults.get(text).unwrap_or(&text).parse().ok());
    let [low, high] = ["w_min", "w_max"].map(|bound| number(bound).unwrap_or_default());
    let taus = rule.source_traces.values().chain(rule.target_traces.values()).filter_map(|tau| number(tau));
    let (middle, reach) = (f64::midpoint(low, high), 4.0 * taus.reduce(f64::max).unwrap_or(USUAL_TAU));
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
    (probe.rules, probe.expect) = (model.rules.clone(), vec![Symptom::CoarseStep]);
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
