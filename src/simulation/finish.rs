//! Gathers the results when the last step is done.

use std::collections::{BTreeMap, BTreeSet};

use super::results::{FORMAT_VERSION, Recorded, Recording};
use super::stamp::stamps;
use super::{Network, PhaseSummary, Results, Simulation, Summary};
use crate::engine::Item;
use crate::error::Result;
use crate::ir::{Form, Plan, Projection, recorded_episodes};
use crate::model::ReadoutRole;

/// A recording's name, the names of its axes, and its numbers.
pub(super) type Labelled = (String, Vec<&'static str>, Recorded);

impl Simulation {
    pub(super) fn into_results(mut self) -> Result<Results> {
        let (plan, trial_digests) = (self.plan.clone(), self.trial_digests()?);
        self.sample_weights()?;
        let totals =
            plan.populations.iter().map(|population| self.engine.read(Item::Field(population.total), 0..plan.trials));
        let totals: Vec<Vec<u32>> = totals.collect::<Result<_>>()?;
        let (mut summary, signs) = (self.summarise(&totals)?, self.examine(&totals)?);
        summary.tally(&trial_digests);
        summary.diagnosis = signs.findings();
        let mut arrays = self.statistics.finish(&plan, &totals);
        // Weights that a program has replaced are saved, and loaded, as those that a rule has learned are.
        let replaced = Vec::from_iter(self.replaced_weights.keys().copied());
        summary.legend.replaced = replaced.iter().map(|&index| plan.projections[index].name.clone()).collect();
        let by_default = replaced.iter().filter(|_| self.model.record.is_none());
        for &index in BTreeSet::from_iter(plan.recorded_weights.iter().chain(by_default)) {
            arrays.extend(weight_arrays(&plan, &plan.projections[index], self.read_weights(index)?));
        }
        for &field in plan.populations.iter().flat_map(|population| &population.kept) {
            let (shape, values) = (vec![plan.trials, plan.size_of(field)], self.read(Item::Field(field))?);
            let name = format!("{}.final", plan.fields[field].name);
            arrays.push((name, vec!["trial", "neuron"], Recorded::Floats(Recording { shape, values })));
        }
        arrays.extend(self.recorder.map_or(Ok(Vec::new()), |recorder| recorder.finish(&plan))?);
        arrays.extend(self.judge.finish(&plan));
        let mut recordings = BTreeMap::new();
        for (name, axes, recorded) in arrays {
            summary.axes.insert(name.clone(), axes.into_iter().map(String::from).collect());
            recordings.insert(name, recorded);
        }
        Ok(Results { summary, trial_digests, model: self.source, stamps: stamps(&recordings)?, recordings, signs })
    }

    /// Leaves out the axes, and what [`Summary::tally`] works out.
    fn summarise(&mut self, totals: &[Vec<u32>]) -> Result<Summary> {
        let plan = self.plan.clone();
        let sum = |(index, totals): (usize, &Vec<u32>)| {
            (plan.population_name(index).into(), totals.iter().copied().map(u64::from).sum())
        };
        let spikes = totals.iter().enumerate().map(sum).collect();
        let phases = plan.phases.iter().enumerate().map(|(index, phase)| PhaseSummary {
            name: phase.name.clone(),
            episodes: phase.episodes,
            steps: phase.steps,
            first_recorded_episode: phase.recorded.then(|| recorded_episodes(&plan.phases[..index])),
            loop_seconds: self.phase_times[index].as_secs_f64(),
            is_test: phase.role == Some(ReadoutRole::Test),
            accuracy: None,
            accuracy_by_trial: self.judge.accuracies(&plan, index),
            dropped: plan.dropped(index),
        });
        Ok(Summary {
            format_version: FORMAT_VERSION,
            spikelet_version: env!("CARGO_PKG_VERSION").into(),
            phases: phases.collect(),
            backend: self.backend.clone(),
            digest: String::new(),
            seed: plan.seed,
            dt: plan.dt,
            trials: plan.trials,
            first_trial: plan.first_trial,
            network: Network::new(&plan),
            legend: plan.legend.clone(),
            diagnosis: Vec::new(),
            spikes,
            rates_hz: BTreeMap::new(),
            accuracy: None,
            build_seconds: self.build_time.as_secs_f64(),
            loop_seconds: 0.0,
            sweep: plan.sweep.iter().cloned().collect(),
            axes: BTreeMap::new(),
            steps_per_row: plan
                .recordings
                .iter()
                .filter_map(|array| Some((array.name.clone(), array.steps?)))
                .collect(),
            fixed_point: plan.fixed_point.map(|format| self.report_fixed_point(format)).transpose()?,
        })
    }
}

fn weight_arrays(plan: &Plan, projection: &Projection, values: Vec<f32>) -> Vec<Labelled> {
    let (name, mut arrays) = (|what: &str| format!("{}.{what}", projection.name), Vec::new());
    let (own_axes, shape) = (synapse_axes(projection), [&[plan.trials], &projection.shape[..]].concat());
    if let [synapses] = projection.shape[..] {
        let mut ends = Vec::with_capacity(2 * synapses);
        ends.extend(projection.edges().flatten());
        let edges = Recording { shape: vec![synapses, 2], values: ends };
        arrays.push((name("edges"), vec!["synapse", "end"], Recorded::Integers(edges)));
    }
    if projection.delays.len() > 1 {
        let mut times = Vec::with_capacity(projection.synapses());
        times.extend(projection.listed_delays().map(|steps| (f64::from(steps) * plan.dt) as f32));
        let times = Recording { shape: projection.shape.clone(), values: times };
        arrays.push((name("delays"), own_axes.into(), Recorded::Floats(times)));
    }
    let axes = [&["trial"], own_axes].concat();
    if let Some(format) = plan.fixed_point {
        let whole = Recording { shape: shape.clone(), values: values.iter().map(|w| format.whole(*w)).collect() };
        arrays.push((name("integer_weights"), axes.clone(), Recorded::Signed(whole)));
    }
    arrays.push((name("weights"), axes, Recorded::Floats(Recording { shape, values })));
    arrays
}

fn synapse_axes(projection: &Projection) -> &'static [&'static str] {
    match projection.shape.len() {
        1 => &["synapse"],
        2 => &["source", "target"],
        _ => &["row", "column", "channel", "map"],
    }
}

pub(super) fn axes(plan: &Plan, form: Form) -> Vec<&'static str> {
    match form {
        Form::Spikes(_) => vec!["spike", "field"],
        Form::Counts(_) => vec!["trial", "episode", "neuron"],
        Form::Rates(_) => vec!["trial", "episode", "time"],
        Form::WindowCounts(_) | Form::State(_) => vec!["trial", "episode", "time", "neuron"],
        Form::WeightHistory(index) => [&["trial", "time"], synapse_axes(&plan.projections[index])].concat(),
    }
}
