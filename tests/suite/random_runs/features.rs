//! Takes a model, and gives the names of its features. A new feature is one more line of [`FEATURES`].

use std::collections::BTreeSet;

use spikelet::model::*;
use spikelet::{Results, Schedule};

use self::Place::{APopulation, AProjection, ARule, AnInput, TheModel};

pub type Features = BTreeSet<&'static str>;

/// Where a feature shows, and how to tell.
enum Place {
    AnInput(fn(&Input) -> bool),
    APopulation(fn(&Population) -> bool),
    AProjection(fn(&Projection) -> bool),
    ARule(fn(&Plasticity) -> bool),
    TheModel(fn(&Model) -> bool),
}

#[rustfmt::skip]
const FEATURES: &[(&str, Place)] = &[
    ("input: spike table", AnInput(|input| input.spikes.is_some())),
    ("input: raster", AnInput(|input| input.raster.is_some() && input.window.is_none())),
    ("input: counts in windows", AnInput(|input| input.window.is_some())),
    ("input: poisson", AnInput(|input| input.poisson.is_some() && input.wave.is_none())),
    ("input: values", AnInput(|input| input.values.is_some())),
    ("input: wave", AnInput(|input| input.wave.is_some() && input.poisson.is_none())),
    ("input: wave as a rate", AnInput(|input| input.wave.is_some() && input.poisson.is_some())),
    ("input: rate code", AnInput(|input| input.images.is_some())),
    ("input: direct code", AnInput(|input| input.code == Some(Code::Direct))),
    ("input: latency code", AnInput(|input| input.code == Some(Code::Latency))),
    ("input: fed spikes", AnInput(|input| input.feed == Some(Feed::Spikes))),
    ("input: fed values", AnInput(|input| input.feed == Some(Feed::Values))),
    ("input: for each trial", AnInput(|input| input.per_trial)),

    ("wiring: all", AProjection(|p| matches!(p.connect, Connect::All))),
    ("wiring: one to one", AProjection(|p| matches!(p.connect, Connect::OneToOne))),
    ("wiring: others", AProjection(|p| matches!(p.connect, Connect::Others))),
    ("wiring: probability", AProjection(|p| matches!(density(p), Some(Density::Probability(_))))),
    ("wiring: in-degree", AProjection(|p| matches!(density(p), Some(Density::InDegree(_))))),
    ("wiring: total", AProjection(|p| matches!(density(p), Some(Density::Total(_))))),
    ("wiring: edge list", AProjection(|p| matches!(p.connect, Connect::Edges(_)))),
    ("wiring: convolution", AProjection(is_convolution)),
    ("wiring: pool", AProjection(|p| matches!(p.connect, Connect::Pool { .. }))),
    ("wiring: part of a group", AProjection(|p| p.from.contains('['))),

    ("synapse: delta", AProjection(|p| matches!(p.synapse, Some(Synapse::Delta)))),
    ("synapse: current", AProjection(|p| matches!(p.synapse, Some(Synapse::Current)))),
    ("synapse: onto a variable", AProjection(|p| matches!(p.synapse, Some(Synapse::Target(_))))),
    ("synapse: exponential", AProjection(|p| matches!(p.synapse, Some(Synapse::Exponential { .. })))),
    ("synapse: conductance", AProjection(|p| matches!(p.synapse, Some(Synapse::Conductance { .. })))),
    ("synapse: alpha", AProjection(|p| matches!(p.synapse, Some(Synapse::Alpha { .. })))),
    ("synapse: pulse", AProjection(|p| matches!(p.synapse, Some(Synapse::Pulse { .. })))),
    ("short-term plasticity", AProjection(|p| p.short_term.is_some())),
    ("own delays", AProjection(has_own_delays)),

    ("rule: stdp", ARule(|rule| rule.rule == "stdp")),
    ("rule: triplet", ARule(|rule| rule.rule == "triplet")),
    ("rule: own", ARule(|rule| rule.rule == "own")),
    ("rule: nearest pairs", ARule(|rule| rule.pairing == Pairing::Nearest)),
    ("rule: soft bounds", ARule(|rule| rule.bounds == Bounds::Soft)),
    ("rule: saturation", ARule(|rule| rule.params.contains_key("saturation"))),
    ("rule: on dense wiring", AProjection(|p| learns(p) && matches!(p.connect, Connect::All) && !has_own_delays(p))),
    ("rule: on sparse wiring", AProjection(|p| learns(p) && density(p).is_some())),
    ("rule: on a shared kernel", AProjection(|p| learns(p) && is_convolution(p))),
    ("rule: with own delays", AProjection(|p| learns(p) && has_own_delays(p))),
    ("reward signal", ARule(|rule| matches!(rule.reward, Some(Reward::Signal(_))))),
    ("reward from the answer", ARule(|rule| matches!(rule.reward, Some(Reward::Answer { .. })))),
    ("eligibility", ARule(|rule| rule.params.contains_key("tau_eligibility"))),
    ("batch", TheModel(|model| has_batch(model) && model.projections.values().any(learns))),
    ("normalisation: l1", AProjection(|p| p.normalize.as_ref().is_some_and(|to| to.norm == Norm::L1))),
    ("normalisation: l2", AProjection(|p| p.normalize.as_ref().is_some_and(|to| to.norm == Norm::L2))),

    ("winner-take-all", APopulation(|cells| cells.size > 1 && cells.winner_take_all != WinnerTakeAll::Off)),
    ("winners in maps", APopulation(|cells| cells.winners.is_some())),
    ("fixed point", TheModel(|model| model.fixed_point.is_some() && !model.projections.is_empty())),
    ("sweep", TheModel(|model| !model.sweep.is_empty())),
    ("over 256 neurons", APopulation(|cells| cells.size > 256)),
    ("over 256 channels", AnInput(|input| input.size > 256)),
    ("over 16 trials", TheModel(|model| model.total_trials() > 16)),
];

/// The features that a schedule never accepts. The tests fail if it does accept one, so the list cannot grow stale.
pub fn refused_by(schedule: Schedule) -> Features {
    let refused: &[&str] = match schedule {
        Schedule::Window => &["winner-take-all", "winners in maps", "eligibility"],
        Schedule::Slices => &["winner-take-all", "winners in maps", "wiring: convolution", "rule: on a shared kernel"],
        Schedule::Thread => &["over 256 neurons", "over 256 channels"],
        _ => &[],
    };
    refused.iter().copied().collect()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|(name, _)| *name)
}

pub fn of(model: &Model) -> Features {
    let is_shown = |place: &Place| match *place {
        AnInput(test) => model.inputs.iter().any(|(name, input)| test(input) && sends(model, name)),
        APopulation(test) => model.populations.values().any(test),
        AProjection(test) => model.projections.values().any(test),
        ARule(test) => model.projections.values().flat_map(|p| &p.plasticity).any(test),
        TheModel(test) => test(model),
    };
    FEATURES.iter().filter(|(_, place)| is_shown(place)).map(|(name, _)| *name).collect()
}

/// Leaves out silent populations, inputs that were never fed, and their projections: a fault there could go unseen.
pub fn at_work(model: &Model, results: &Results, was_fed: bool) -> Features {
    let (mut active, summary) = (model.clone(), &results.summary);
    active.populations.retain(|name, _| summary.spikes[name] > 0);
    active.inputs.retain(|_, input| was_fed || input.feed.is_none());
    let is_active = |end| active.populations.contains_key(end) || active.inputs.contains_key(end);
    let mut projections = model.projections.clone();
    for (name, p) in &model.projections {
        if !is_active(group(&p.from)) || !is_active(group(&p.to)) || summary.network.projections[name].weights == 0 {
            projections.remove(name);
        }
    }
    active.projections = projections;
    if active.populations.is_empty() { Features::new() } else { of(&active) }
}

/// The input or population at one end of a projection, without the range that may follow its name.
pub fn group(end: &str) -> &str {
    end.split('[').next().unwrap()
}

fn sends(model: &Model, name: &str) -> bool {
    model.projections.values().any(|projection| group(&projection.from) == name)
}

fn density(projection: &Projection) -> Option<&Density> {
    if let Connect::Random { density, .. } = &projection.connect { Some(density) } else { None }
}

fn is_convolution(projection: &Projection) -> bool {
    matches!(projection.connect, Connect::Convolution { .. })
}

fn has_own_delays(projection: &Projection) -> bool {
    matches!(projection.delay, Some(Value::Draw(_)))
}

fn learns(projection: &Projection) -> bool {
    projection.plasticity.is_some()
}

fn has_batch(model: &Model) -> bool {
    model.phases.iter().flat_map(|phase| &phase.batch).any(|batch| batch.size > 1)
}
