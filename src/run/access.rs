//! What a program may do between steps. Takes the model's names and the program's numbers, checks them, and reads or
//! writes the engine.
//!
//! Lists go by trial, then by neuron or synapse. Where one is given, a single trial's worth serves all trials.

use super::instance::Instance;
use super::observer::Observer;
use super::position::Position;
use super::runner::Run;
use crate::engine::Item;
use crate::equations::flush;
use crate::equations::math::ROUNDER;
use crate::error::{Error, Result};
use crate::ir::{Drive, FieldId, Plan, Projection, Quantum, Source, Variable};
use crate::model::limits::MAX_MAGNITUDE;

/// A projection's synapses, in the order of its weights.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Synapses {
    /// The source and the target of each.
    pub edges: Vec<[u32; 2]>,
    /// In steps.
    pub delays: Vec<u32>,
}

pub fn feed(run: &mut Run<impl Observer>, input: &str, values: &[f32]) -> Result<()> {
    let plan = run.driver.instance.plan.clone();
    let (source, field) = find_fed_input(&plan, input)?;
    let most = source.most_spikes;
    let is_count = |x: f32| (x + ROUNDER - ROUNDER == x) & (0.0 <= x) & (x <= most as f32);
    if !source.analog
        && let Some(x) = first_unfit(values, is_count)
    {
        return Err(Error::Usage(format!("`{input}` takes whole numbers of spikes from 0 to {most}, not {x}")));
    }
    let mut values = for_each_trial(&plan, input, values, source.size, plan.trials)?;
    if source.analog {
        round_to_format(&plan, &mut values);
    }
    run.steer(Item::Field(field), &values)
}

pub fn spikes(instance: &mut Instance, population: &str) -> Result<Vec<bool>> {
    let fired = instance.plan.populations[find_population(&instance.plan, population)?].fired;
    Ok(instance.read(Item::Field(fired))?.into_iter().map(|mask| mask != 0).collect())
}

pub fn state(run: &mut Run<impl Observer>, variable: &str) -> Result<Vec<f32>> {
    let field = find_variable(&run.driver.instance.plan, variable)?.field;
    if run.driver.position == Position::default() {
        run.begin_episode()?;
    }
    run.driver.instance.read_floats(Item::Field(field))
}

pub fn set_state(run: &mut Run<impl Observer>, variable: &str, values: &[f32]) -> Result<()> {
    let plan = run.driver.instance.plan.clone();
    let Variable { field, carry, .. } = find_variable(&plan, variable)?;
    let mut values = for_each_trial(&plan, variable, values, plan.size_of(field), plan.trials)?;
    round_to_format(&plan, &mut values);
    run.begin_episode()?;
    if let Some(carry) = carry {
        run.steer(Item::Field(carry), &vec![0.0; values.len()])?;
    }
    run.steer(Item::Field(field), &values)
}

pub fn parameter(plan: &Plan, parameter: &str) -> Result<Vec<f64>> {
    let all = plan.populations.iter().enumerate().flat_map(|(index, population)| {
        let (owner, size) = (plan.population_name(index), plan.size_of(population.v));
        population.parameters.iter().map(move |(name, table)| (format!("{owner}.{name}"), table, size))
    });
    let unknown = || Error::unknown_name("parameter", parameter, all.clone().map(|(name, ..)| name));
    let (_, table, size) = all.clone().find(|(name, ..)| name == parameter).ok_or_else(unknown)?;
    Ok((0..plan.trials * size).map(|at| table.get(at / size, at % size)).collect())
}

pub fn synapses(plan: &Plan, projection: &str) -> Result<Synapses> {
    let planned = &plan.projections[find_projection(plan, projection)?];
    if planned.convolution().is_some() {
        return Err(Error::Usage(format!("`{projection}` is a shared kernel, so a weight joins many pairs")));
    }
    Ok(Synapses { edges: planned.edges().collect(), delays: planned.listed_delays().collect() })
}

pub fn set_weights(run: &mut Run<impl Observer>, name: &str, weights: &[f32]) -> Result<()> {
    let plan = run.driver.instance.plan.clone();
    let index = find_projection(&plan, name)?;
    let projection = &plan.projections[index];
    let (synapses, copies) = (projection.synapses(), Item::Weights(index).trials(&plan).len());
    let mut weights = for_each_trial(&plan, name, weights, synapses, copies)?;
    if synapses == 0 {
        return Ok(());
    }
    if projection.rule.is_none() {
        round_to_format(&plan, &mut weights);
    }
    let quanta = new_quanta(&mut run.driver.instance, projection, &weights)?;
    let stored = Vec::from_iter(weights.chunks(synapses).flat_map(|trial| projection.to_stored(trial.to_vec())));

    run.driver.keep_original_weights(index)?;
    for (part, field) in [projection.quantum.scale, projection.quantum.largest].into_iter().enumerate() {
        let words = Vec::from_iter(quanta.iter().map(|quantum| quantum[part]).cycle().take(plan.trials));
        run.driver.instance.write(Item::Field(field), &words)?;
    }
    // The new weights take the place of what reward has earned so far.
    if let Some(pending) = projection.rule.as_ref().and_then(|rule| rule.pending) {
        run.steer(Item::Field(pending), &vec![0.0; plan.trials * projection.branches()])?;
    }
    run.steer(Item::Weights(index), &stored)
}

/// For each trial of `weights`, the words `scale` and `largest` of the quantum that suits them.
fn new_quanta(instance: &mut Instance, projection: &Projection, weights: &[f32]) -> Result<Vec<[u32; 2]>> {
    let name = &projection.name;
    let bounds = projection.rule.as_ref().map(|rule| instance.weight_bounds(rule)).transpose()?;
    let scales = instance.read(Item::Field(projection.quantum.scale))?;
    let largest = instance.read(Item::Field(projection.quantum.largest))?;
    let mut quanta = Vec::new();
    for (trial, weights) in weights.chunks(projection.synapses()).enumerate() {
        let (mut bound, mut median) = Quantum::measure(weights.iter().copied());
        if let Some([low, high]) = bounds.as_ref().map(|[low, high]| [low[trial], high[trial]]) {
            if let Some(w) = weights.iter().find(|w| !(low..=high).contains(*w)) {
                return Err(Error::Usage(format!(
                    "the weight {w} is outside the bounds of `{name}`, {low} and {high}"
                )));
            }
            bound = low.abs().max(high.abs());
            // Learning can leave most weights near zero, and what was read must be accepted back.
            median = if median > 0.0 { median.max(bound * Quantum::FINEST_MEDIAN) } else { 0.0 };
        }
        let fitted = Quantum::words(bound, median).map_err(|cause| Error::Usage(format!("`{name}`: {cause}")))?;
        // A rule's bounds have not moved, so its quantum only ever needs to get finer.
        let stays = instance.plan.fixed_point.is_some() || bounds.is_some() && scales[trial] > fitted[0];
        quanta.push(if stays { [scales[trial], largest[trial]] } else { fitted });
    }
    Ok(quanta)
}

/// That of fixed point, if the plan has one.
fn round_to_format(plan: &Plan, values: &mut [f32]) {
    values.iter_mut().for_each(|x| *x = plan.representable(*x));
}

/// Checks a program's values, and returns them for as many trials as have `copies` of their own.
fn for_each_trial(plan: &Plan, name: &str, values: &[f32], size: usize, copies: usize) -> Result<Vec<f32>> {
    let all = size * plan.trials;
    if values.len() != size && values.len() != all {
        let or_all = if all == size { String::new() } else { format!(", or {all} to give each trial its own") };
        return Err(Error::Usage(format!("`{name}` takes {size} values{or_all}, not {}", values.len())));
    }
    if let Some(x) = first_unfit(values, |x| f64::from(x.abs()) <= MAX_MAGNITUDE) {
        return Err(Error::Usage(format!("`{name}` takes numbers up to {MAX_MAGNITUDE:e} in size, not {x}")));
    }
    if copies < plan.trials && values.chunks(size.max(1)).any(|trial| trial != &values[..size]) {
        return Err(Error::Usage(format!(
            "all trials share the weights of `{name}`; set `shared = false` in the projection to give each its own"
        )));
    }
    let flushed = Vec::from_iter(values.iter().take(size * copies).copied().map(flush));
    Ok(if flushed.len() < size * copies { flushed.repeat(copies) } else { flushed })
}

/// A loop that cannot end early becomes SIMD, so one such comes before the search.
fn first_unfit(values: &[f32], fits: impl Fn(f32) -> bool) -> Option<f32> {
    let all_fit = values.iter().fold(true, |all, x| all & fits(*x));
    if all_fit { None } else { values.iter().copied().find(|x| !fits(*x)) }
}

fn find_fed_input<'a>(plan: &'a Plan, name: &str) -> Result<(&'a Source, FieldId)> {
    let fed = plan.inputs.iter().zip(&plan.sources).filter_map(|(drive, source)| match drive {
        Drive::Fed(field) => Some((source, *field)),
        _ => None,
    });
    let unknown = || Error::unknown_name("input with `feed` called", name, fed.clone().map(|(source, _)| &source.name));
    fed.clone().find(|(source, _)| source.name == name).ok_or_else(unknown)
}

fn find_population(plan: &Plan, name: &str) -> Result<usize> {
    let names = || (0..plan.populations.len()).map(|index| plan.population_name(index));
    names().position(|known| known == name).ok_or_else(|| Error::unknown_name("population", name, names()))
}

fn find_variable(plan: &Plan, name: &str) -> Result<Variable> {
    let variables = || plan.populations.iter().flat_map(|population| &population.variables);
    let unknown =
        || Error::unknown_name("variable", name, variables().map(|variable| &plan.fields[variable.field].name));
    variables().find(|variable| plan.fields[variable.field].name == name).cloned().ok_or_else(unknown)
}

pub fn find_projection(plan: &Plan, name: &str) -> Result<usize> {
    let names = || plan.projections.iter().map(|projection| &projection.name);
    names().position(|known| known == name).ok_or_else(|| Error::unknown_name("projection", name, names()))
}
