//! Reruns a model at finer steps, to show how much its results owe to `dt`.

use std::collections::BTreeMap;

use super::facade::Simulation;
use crate::data::Loader;
use crate::error::{Error, Result};
use crate::io::Files;
use crate::model::slice::split_slice;
use crate::model::{Connect, Entry, Model, Record, Synapse};
use crate::run::{Options, Progress, memory};
use crate::store::Results;

/// Spike times are compared for this many neurons of each population, and rates for this many trials.
const NEURONS: u32 = 100;
const TRIALS: usize = 16;

/// A run at one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refinement {
    /// That step.
    pub dt: f64,
    /// For each population.
    pub shifts: BTreeMap<String, Shift>,
}

/// How a population differs from the run at the model's own step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Shift {
    /// Its rate in Hz.
    pub rate: f64,
    /// That less the rate at the model's step.
    pub rate_change: f64,
    /// The median and the largest distance in ms between a neuron's nth spikes of an episode. `None` if there are no
    /// such pairs, or if the model has noise, which each step draws anew.
    pub spike_times: Option<[f64; 2]>,
}

/// Runs up to 16 trials at the model's step, and at a half, a quarter and an eighth of it.
pub fn refine(model: &Model, options: &Options, mut report: impl FnMut(Progress)) -> Result<Vec<Refinement>> {
    let options = Options { trials: Some(0..model.total_trials().min(TRIALS)), ..options.clone() };
    let fixed = in_milliseconds(model)?;
    let own = Simulation::new(&Model { record: fixed.record.clone(), ..model.clone() }, &options)?;
    let (has_noise, own) = (own.plan().has_noise, own.run_with(&mut report)?);
    let mut run = |model: &Model| Simulation::new(model, &options)?.run_with(&mut report);
    let compare = |finer: &Results| {
        let shift = |(name, rate): (&String, &f64)| {
            let spike_times = if has_noise { None } else { distances(&own, finer, name)? };
            Ok((name.clone(), Shift { rate: *rate, rate_change: rate - own.summary.rates_hz[name], spike_times }))
        };
        Ok(Refinement {
            dt: finer.summary.dt,
            shifts: finer.summary.rates_hz.iter().map(shift).collect::<Result<_>>()?,
        })
    };
    let finer =
        [2.0, 4.0, 8.0].into_iter().map(|parts| compare(&run(&Model { dt: model.dt / parts, ..fixed.clone() })?));
    [compare(&own)].into_iter().chain(finer).collect()
}

/// The same model with what lasts a step written as a time, and with spikes as its only recording.
fn in_milliseconds(model: &Model) -> Result<Model> {
    let (files, mut model, dt) = (Files::new(model, memory::free()), model.clone(), model.dt);
    for (name, input) in &mut model.inputs {
        if input.raster.is_some() || input.feed.is_some() {
            return Err(Error::at(
                format!("inputs.{name}"),
                "a raster or a feed goes by steps, so it cannot take finer ones",
            ));
        }
        input.interval = input.interval.or(input.values.as_ref().map(|_| dt));
    }
    for (name, projection) in &mut model.projections {
        let input = model.inputs.get(split_slice(&projection.from).0);
        let has_own_delays = match &projection.connect {
            Connect::Edges(data) => files.edges(&format!("projections.{name}.connect"), data)?.delays.is_some(),
            _ => false,
        };
        if input.is_none() && !has_own_delays {
            projection.delay.get_or_insert(dt.into());
        }
        if projection.synapse == Some(Synapse::Current) && !input.is_some_and(|input| input.is_analog()) {
            projection.synapse = Some(Synapse::Pulse { width: dt });
        }
    }
    let entries = model.populations.iter().map(|(name, p)| Entry::from(&format!("{name}[:{}]", p.size.min(NEURONS))));
    model.record = Some(Record { spikes: entries.collect(), ..Record::nothing() });
    Ok(model)
}

fn distances(own: &Results, finer: &Results, population: &str) -> Result<Option<[f64; 2]>> {
    let trains = |results: &Results| {
        let mut trains = BTreeMap::<_, Vec<f64>>::new();
        for &[trial, episode, step, neuron] in results.integers(&format!("{population}.spikes"))?.values.as_chunks().0 {
            // A spike is found at the end of its step.
            trains.entry([trial, episode, neuron]).or_default().push(f64::from(step + 1) * results.summary.dt);
        }
        Ok::<_, Error>(trains)
    };
    let finer = trains(finer)?;
    let pairs =
        trains(own)?.into_iter().flat_map(|(key, own)| own.into_iter().zip(finer.get(&key).into_iter().flatten()));
    let mut distances = Vec::from_iter(pairs.map(|(own, finer)| (own - finer).abs()));
    distances.sort_by(f64::total_cmp);
    Ok(distances.last().map(|largest| [distances[distances.len() / 2], *largest]))
}
