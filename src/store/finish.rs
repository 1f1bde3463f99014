//! Takes a run whose last step is done, and gives its results.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::network::Network;
use super::observers::ObservedRun;
use super::results::{FORMAT_VERSION, Results};
use super::stamp::stamps;
use super::summary::{PhaseSummary, Summary};
use super::{digest, final_state};
use crate::analysis::diagnosis::examine_run;
use crate::analysis::fixed_point::{self, FloatBaseline};
use crate::analysis::readout::Decoder;
use crate::engine::Item;
use crate::error::Result;
use crate::ir::recorded_episodes;
use crate::model::ReadoutRole;
use crate::run::{Driver, Instance, NamedArray, Observer};

/// What the results hold, and the run itself does not know.
#[derive(Default)]
pub struct RunFacts {
    /// The model's text.
    pub source: Option<String>,
    pub build_time: Duration,
    /// Whether weights that a program has replaced are saved, as those that a rule has learned are.
    pub saves_replaced_weights: bool,
    pub float_baseline: FloatBaseline,
}

pub fn finish(run: ObservedRun, facts: RunFacts) -> Result<Results> {
    let (mut driver, mut observers) = (run.driver, run.observer);
    let plan = driver.instance.plan.clone();
    let trial_digests = digest::trial_digests(&mut driver.instance)?;
    observers.between_spans(&mut driver.instance, driver.position)?;
    let totals = spike_totals(&mut driver.instance)?;

    let mut summary = summarise(&driver, &observers.decoder, &totals, facts.build_time);
    if let Some(format) = plan.fixed_point {
        summary.fixed_point = Some(fixed_point::report(&mut driver.instance, format, facts.float_baseline)?);
    }
    let evidence = examine_run(&mut driver.instance, &totals, &observers.initial_weights)?;
    summary.derive_figures(&trial_digests);
    summary.diagnosis = evidence.findings();

    let replaced = driver.original_weights.keys().filter(|_| facts.saves_replaced_weights);
    let saved_weights = BTreeSet::from_iter(plan.recorded_weights.iter().chain(replaced).copied());
    let mut arrays = final_state::arrays(&mut driver.instance, saved_weights)?;
    arrays.extend(observers.finish(&plan, &totals)?);
    let mut recordings = BTreeMap::new();
    for NamedArray { name, axes, values } in arrays {
        summary.axes.insert(name.clone(), axes.into_iter().map(String::from).collect());
        recordings.insert(name, values);
    }
    Ok(Results { summary, trial_digests, model: facts.source, stamps: stamps(&recordings)?, recordings, evidence })
}

/// Each population's spikes, by trial and neuron.
fn spike_totals(instance: &mut Instance) -> Result<Vec<Vec<u32>>> {
    let plan = instance.plan.clone();
    plan.populations.iter().map(|population| instance.read(Item::Field(population.total))).collect()
}

/// Leaves out the axes, the diagnosis, fixed point, and what [`Summary::derive_figures`] works out.
fn summarise(driver: &Driver, decoder: &Decoder, totals: &[Vec<u32>], build_time: Duration) -> Summary {
    let plan = &driver.instance.plan;
    let mut legend = plan.legend.clone();
    legend.replaced = driver.original_weights.keys().map(|&index| plan.projections[index].name.clone()).collect();
    let sum = |(index, totals): (usize, &Vec<u32>)| {
        (plan.population_name(index).into(), totals.iter().copied().map(u64::from).sum())
    };
    let spikes = totals.iter().enumerate().map(sum).collect();
    let phases = plan.phases.iter().enumerate().map(|(index, phase)| PhaseSummary {
        name: phase.name.clone(),
        episodes: phase.episodes,
        steps: phase.steps,
        first_recorded_episode: phase.recorded.then(|| recorded_episodes(&plan.phases[..index])),
        loop_seconds: driver.phase_times[index].as_secs_f64(),
        is_test: phase.role == Some(ReadoutRole::Test),
        accuracy: None,
        accuracy_by_trial: decoder.accuracies(plan, index),
        dropped: plan.dropped(index),
    });
    Summary {
        format_version: FORMAT_VERSION,
        spikelet_version: env!("CARGO_PKG_VERSION").into(),
        phases: phases.collect(),
        backend: driver.instance.backend.clone(),
        digest: String::new(),
        seed: plan.seed,
        dt: plan.dt,
        trials: plan.trials,
        first_trial: plan.first_trial,
        network: Network::new(plan),
        legend,
        diagnosis: Vec::new(),
        spikes,
        rates_hz: BTreeMap::new(),
        accuracy: None,
        build_seconds: build_time.as_secs_f64(),
        loop_seconds: 0.0,
        sweep: plan.sweep.iter().cloned().collect(),
        axes: BTreeMap::new(),
        steps_per_row: plan.recordings.iter().filter_map(|array| Some((array.name.clone(), array.steps?))).collect(),
        fixed_point: None,
    }
}
