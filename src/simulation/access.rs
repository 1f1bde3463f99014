//! What a program may do between steps.
//!
//! Lists go by trial, then by neuron or synapse. Where one is given, a single trial's worth serves all trials.

use super::{Position, Simulation};
use crate::engine::Item;
use crate::equations::{flush, mul};
use crate::error::{Error, Result};
use crate::ir::{Drive, Plan, Quantum, Rule, Variable};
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

impl Simulation {
    /// Gives an input with `feed` its spike counts for the next step, or its values from now on.
    pub fn feed(&mut self, input: &str, values: &[f32]) -> Result<()> {
        let plan = self.plan.clone();
        let fed = || {
            plan.inputs
                .iter()
                .zip(&plan.sources)
                .filter_map(|(drive, source)| if let Drive::Fed(field) = drive { Some((source, *field)) } else { None })
        };
        let unknown = || Error::unknown_name("input with `feed` called", input, fed().map(|(source, _)| &source.name));
        let (source, field) = fed().find(|(source, _)| source.name == input).ok_or_else(unknown)?;
        let is_count = |x: &&f32| x.fract() == 0.0 && (0.0..=source.most_spikes as f32).contains(*x);
        if let Some(x) = values.iter().find(|x| !source.analog && !is_count(x)) {
            return Err(Error::Usage(format!(
                "`{input}` takes whole numbers of spikes from 0 to {}, not {x}",
                source.most_spikes
            )));
        }
        let mut values = self.for_each_trial(input, values, source.size, plan.trials)?;
        values.iter_mut().filter(|_| source.analog).for_each(|x| *x = plan.representable(*x));
        self.write(Item::Field(field), &values)
    }

    /// Whether each neuron of a population fired in the last step.
    pub fn spikes(&mut self, population: &str) -> Result<Vec<bool>> {
        let names = || (0..self.plan.populations.len()).map(|index| self.plan.population_name(index));
        let index = names()
            .position(|name| name == population)
            .ok_or_else(|| Error::unknown_name("population", population, names()))?;
        let masks = self.engine.read(Item::Field(self.plan.populations[index].fired), 0..self.plan.trials)?;
        Ok(masks.into_iter().map(|mask| mask != 0).collect())
    }

    /// A variable, such as `out.v`, as the last step left it.
    pub fn state(&mut self, variable: &str) -> Result<Vec<f32>> {
        let field = find_variable(&self.plan, variable)?.field;
        if self.position == Position::default() {
            self.begin_episode()?;
        }
        self.read(Item::Field(field))
    }

    /// Sets a variable for the next step. Between episodes, the reset runs first, so that it does not undo this.
    pub fn set_state(&mut self, variable: &str, values: &[f32]) -> Result<()> {
        let Variable { field, carry, .. } = find_variable(&self.plan, variable)?;
        let mut values = self.for_each_trial(variable, values, self.plan.size_of(field), self.plan.trials)?;
        values.iter_mut().for_each(|x| *x = self.plan.representable(*x));
        self.begin_episode()?;
        carry.map_or(Ok(()), |carry| self.write(Item::Field(carry), &vec![0.0; values.len()]))?;
        self.write(Item::Field(field), &values)
    }

    /// A population's parameter or initial value, such as `out.tau_m` or `out.v`, before any phase changes it.
    pub fn parameter(&self, parameter: &str) -> Result<Vec<f64>> {
        let plan = &self.plan;
        let all = plan.populations.iter().enumerate().flat_map(|(index, population)| {
            let (owner, size) = (plan.population_name(index), plan.size_of(population.v));
            population.parameters.iter().map(move |(name, table)| (format!("{owner}.{name}"), table, size))
        });
        let unknown = || Error::unknown_name("parameter", parameter, all.clone().map(|(name, ..)| name));
        let (_, table, size) = all.clone().find(|(name, ..)| name == parameter).ok_or_else(unknown)?;
        Ok((0..plan.trials * size).map(|at| table.get(at / size, at % size)).collect())
    }

    /// The shape of one trial's weights.
    pub fn weights_shape(&self, projection: &str) -> Result<&[usize]> {
        Ok(&self.plan.projections[find_projection(&self.plan, projection)?].shape)
    }

    /// What each of a projection's weights joins, unless those are a shared kernel.
    pub fn synapses(&self, projection: &str) -> Result<Synapses> {
        let planned = &self.plan.projections[find_projection(&self.plan, projection)?];
        if planned.convolution().is_some() {
            return Err(Error::Usage(format!("`{projection}` is a shared kernel, so a weight joins many pairs")));
        }
        Ok(Synapses { edges: planned.edges().collect(), delays: planned.listed_delays().collect() })
    }

    /// A projection's present weights, by source and then target.
    pub fn weights(&mut self, projection: &str) -> Result<Vec<f32>> {
        self.read_weights(find_projection(&self.plan, projection)?)
    }

    /// Replaces a projection's weights. Those of a plastic one must lie within its bounds.
    pub fn set_weights(&mut self, projection: &str, weights: &[f32]) -> Result<()> {
        let (plan, index) = (self.plan.clone(), find_projection(&self.plan, projection)?);
        let planned = &plan.projections[index];
        let (synapses, copies) = (planned.synapses(), Item::Weights(index).trials(&plan).len());
        let mut weights = self.for_each_trial(projection, weights, synapses, copies)?;
        if synapses == 0 {
            return Ok(());
        }
        weights.iter_mut().filter(|_| planned.rule.is_none()).for_each(|weight| *weight = plan.representable(*weight));
        let bounds = planned
            .rule
            .as_ref()
            .map(|rule| Ok::<_, Error>([self.read(Item::Field(rule.low))?, self.read(Item::Field(rule.high))?]));
        let bounds = bounds.transpose()?;
        let mut stored = Vec::new();
        let (mut quanta, fields) = (Vec::new(), [planned.quantum.scale, planned.quantum.largest]);
        let scales = self.engine.read(Item::Field(fields[0]), 0..plan.trials)?;
        let largest = self.engine.read(Item::Field(fields[1]), 0..plan.trials)?;
        for trial in 0..copies {
            let weights = &weights[trial * synapses..][..synapses];
            let (mut bound, mut median) = Quantum::measure(weights.iter().copied());
            if let Some([low, high]) = bounds.as_ref().map(|[low, high]| [low[trial], high[trial]]) {
                if let Some(w) = weights.iter().find(|w| !(low..=high).contains(*w)) {
                    return Err(Error::Usage(format!(
                        "the weight {w} is outside the bounds of `{projection}`, {low} and {high}"
                    )));
                }
                bound = low.abs().max(high.abs());
                // Learning can leave most weights near zero, and what was read must be accepted back.
                median = if median > 0.0 { median.max(bound * Quantum::FINEST_MEDIAN) } else { 0.0 };
            }
            let mut words =
                Quantum::words(bound, median).map_err(|cause| Error::Usage(format!("`{projection}`: {cause}")))?;
            // A rule's bounds have not moved, so its quantum only ever needs to get finer.
            if plan.fixed_point.is_some() || bounds.is_some() && scales[trial] > words[0] {
                words = [scales[trial], largest[trial]];
            }
            quanta.push(words);
            stored.extend(planned.to_stored(weights.to_vec()));
        }
        self.keep_original_weights(index)?;
        for (part, field) in fields.into_iter().enumerate() {
            self.engine.write(
                Item::Field(field),
                0..plan.trials,
                &Vec::from_iter(quanta.iter().map(|words| words[part]).cycle().take(plan.trials)),
            )?;
        }
        // The new weights take the place of what reward has earned so far.
        if let Some(eligibility) = planned.rule.as_ref().and_then(|rule| rule.eligibility.as_ref()) {
            self.write(Item::Field(eligibility.owed), &vec![0.0; plan.trials * planned.branches()])?;
        }
        self.write(Item::Weights(index), &stored)
    }

    pub(super) fn read_weights(&mut self, index: usize) -> Result<Vec<f32>> {
        let item = Item::Weights(index);
        let (plan, mut stored) = (self.plan.clone(), self.read(item)?);
        let projection = &plan.projections[index];
        if let Some(rule @ Rule { eligibility: Some(eligibility), .. }) = &projection.rule {
            let [owed, low, high] = [eligibility.owed, rule.low, rule.high].map(|field| self.read(Item::Field(field)));
            let (owed, low, high, traces) =
                (owed?, low?, high?, self.read(Item::Changes { projection: index, high: false })?);
            for (trial, (branch, place)) in
                (0..plan.trials).flat_map(|trial| projection.in_order().map(move |at| (trial, at)))
            {
                let at = trial * projection.stored_weights() + place;
                stored[at] = (stored[at] + mul(traces[at], owed[trial * projection.branches() + branch]))
                    .clamp(low[trial], high[trial]);
            }
        }
        let listed = projection.to_listed(stored);
        Ok(if item.trials(&self.plan).len() < self.plan.trials { listed.repeat(self.plan.trials) } else { listed })
    }

    pub(super) fn read(&mut self, item: Item) -> Result<Vec<f32>> {
        self.engine.read(item, item.trials(&self.plan)).map(|words| words.into_iter().map(f32::from_bits).collect())
    }

    fn write(&mut self, item: Item, values: &[f32]) -> Result<()> {
        self.is_steered = true;
        self.safeguards.forget();
        self.engine.write(item, item.trials(&self.plan), bytemuck::cast_slice(values))
    }

    /// Checks a program's values, and returns them for as many trials as have `copies` of their own.
    fn for_each_trial(&self, name: &str, values: &[f32], size: usize, copies: usize) -> Result<Vec<f32>> {
        let all = size * self.plan.trials;
        if values.len() != size && values.len() != all {
            let or_all = if all == size { String::new() } else { format!(", or {all} to give each trial its own") };
            return Err(Error::Usage(format!("`{name}` takes {size} values{or_all}, not {}", values.len())));
        }
        if let Some(x) = values.iter().find(|x| !x.is_finite() || f64::from(x.abs()) > MAX_MAGNITUDE) {
            return Err(Error::Usage(format!("`{name}` takes numbers up to {MAX_MAGNITUDE:e} in size, not {x}")));
        }
        if copies < self.plan.trials && values.chunks(size.max(1)).any(|trial| trial != &values[..size]) {
            return Err(Error::Usage(format!(
                "all trials share the weights of `{name}`; set `shared = false` in the projection to give each its own"
            )));
        }
        Ok(values.iter().copied().map(flush).cycle().take(size * copies).collect())
    }
}

fn find_variable(plan: &Plan, name: &str) -> Result<Variable> {
    let variables = || plan.populations.iter().flat_map(|population| &population.variables);
    let unknown =
        || Error::unknown_name("variable", name, variables().map(|variable| &plan.fields[variable.field].name));
    variables().find(|variable| plan.fields[variable.field].name == name).cloned().ok_or_else(unknown)
}

fn find_projection(plan: &Plan, name: &str) -> Result<usize> {
    let names = || plan.projections.iter().map(|projection| &projection.name);
    names().position(|known| known == name).ok_or_else(|| Error::unknown_name("projection", name, names()))
}
