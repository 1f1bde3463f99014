//! What each trial of a sweep did: its rate, first-spike time, regularity and synchrony.

use serde::{Deserialize, Serialize};

use super::Results;
use super::finish::Labelled;
use super::recorder::set_bits;
use super::results::{Recorded, Recording};
use crate::engine::{Observations, Span};
use crate::error::Result;
use crate::io::OutputFolder;
use crate::plan::{Plan, steps_in};

/// The columns of `POPULATION.sweep.statistics`.
pub const STATISTICS: [&str; 4] = ["rate_hz", "first_spike_ms", "isi_cv", "synchrony"];
/// Synchrony compares counts in bins about this long, in ms.
const BIN: f64 = 5.0;

/// For each population, if its spikes are seen, the sums of each trial.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statistics(Vec<Vec<Trial>>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Trial {
    neurons: Vec<Neuron>,
    /// Of all neurons together.
    counts: Bins,
    episodes: u64,
    /// The bins of the episodes that have ended.
    bins: u64,
    /// The steps of each neuron's first spike in each episode.
    first_steps: Moments,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Neuron {
    /// The episode and the step of its last spike.
    last: Option<(u64, u32)>,
    intervals: Moments,
    counts: Bins,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

/// The sums of the spike counts in bins of time, and of their squares.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bins {
    present: u64,
    in_present: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, x: f64) {
        (self.count, self.sum, self.squares) = (self.count + 1.0, self.sum + x, self.squares + x * x);
    }

    fn mean(self) -> f64 {
        self.sum / self.count
    }

    fn variance(self) -> f64 {
        (self.squares / self.count - self.mean().powi(2)).max(0.0)
    }
}

impl Bins {
    fn add(&mut self, bin: u64) {
        let before = if std::mem::replace(&mut self.present, bin) == bin { self.in_present } else { 0.0 };
        (self.in_present, self.sum, self.squares) = (before + 1.0, self.sum + 1.0, self.squares + 2.0 * before + 1.0);
    }

    fn variance(self, bins: u64) -> f64 {
        Moments { count: bins as f64, sum: self.sum, squares: self.squares }.variance()
    }
}

impl Trial {
    fn add(&mut self, neuron: usize, step: u32, bin: u64) {
        let neuron = &mut self.neurons[neuron];
        match neuron.last.replace((self.episodes, step)) {
            Some((episode, last)) if episode == self.episodes => neuron.intervals.add((step - last).into()),
            _ => self.first_steps.add(step.into()),
        }
        neuron.counts.add(self.bins + bin);
        self.counts.add(self.bins + bin);
    }

    /// All but the rate. Synchrony is the measure of Golomb and Rinzel (1993).
    fn measures(&self, dt: f64) -> [f64; 3] {
        let (mut irregularity, size) = (Moments::default(), self.neurons.len() as f64);
        let trains = self.neurons.iter().map(|neuron| neuron.intervals).filter(|intervals| intervals.count >= 2.0);
        trains.for_each(|intervals| irregularity.add(intervals.variance().sqrt() / intervals.mean()));
        let own: f64 = self.neurons.iter().map(|neuron| neuron.counts.variance(self.bins)).sum();
        let synchrony = if size > 1.0 { (self.counts.variance(self.bins) / (size * own)).sqrt() } else { f64::NAN };
        [self.first_steps.mean() * dt, irregularity.mean(), synchrony]
    }
}

impl Statistics {
    pub fn new(plan: &Plan) -> Self {
        let trials = |probe: usize| {
            let neurons = vec![Neuron::default(); plan.size_of(plan.probes[probe].field)];
            vec![Trial { neurons, ..Trial::default() }; plan.trials]
        };
        Self(plan.sweep_probes.iter().map(|probe| probe.map_or(Vec::new(), trials)).collect())
    }

    pub fn take(&mut self, plan: &Plan, span: &Span, seen: &Observations) {
        let (phase, bin) = (&plan.phases[span.phase], (BIN / plan.dt).round().max(1.0) as u32);
        for (trials, probe) in self.0.iter_mut().zip(&plan.sweep_probes) {
            let Some(probe) = probe.filter(|_| phase.recorded) else { continue };
            let all = vec![u32::MAX; plan.probes[probe].width(plan)];
            for (number, trial) in trials.iter_mut().enumerate() {
                for episode in 0..span.episodes.len() {
                    for (step, row) in span.steps.clone().zip(seen.episode(probe, number, episode).chunks(all.len())) {
                        set_bits(row, &all).for_each(|neuron| trial.add(neuron as usize, step, (step / bin).into()));
                    }
                    if span.end {
                        trial.episodes += 1;
                        trial.bins += u64::from(phase.steps.div_ceil(bin));
                    }
                }
            }
        }
    }

    /// `totals` has each population's spikes, by trial and neuron.
    pub(super) fn finish(&self, plan: &Plan, totals: &[Vec<u32>]) -> Vec<Labelled> {
        let seconds = steps_in(&plan.phases) as f64 * plan.dt / 1000.0;
        let array = |(index, (trials, totals)): (usize, (&Vec<Trial>, &Vec<u32>))| {
            let rows = totals.chunks(totals.len() / plan.trials).enumerate().flat_map(|(trial, spikes)| {
                let rate = spikes.iter().copied().map(f64::from).sum::<f64>() / spikes.len() as f64 / seconds;
                [rate].into_iter().chain(trials.get(trial).map_or([f64::NAN; 3], |trial| trial.measures(plan.dt)))
            });
            // Processors differ in the sign of the NaN that they make.
            let values = rows.map(|x| if x.is_nan() { f32::NAN } else { x as f32 }).collect();
            let recording = Recording { shape: vec![plan.trials, STATISTICS.len()], values };
            (array_name(plan.population_name(index)), vec!["trial", "statistic"], Recorded::Floats(recording))
        };
        self.0.iter().zip(totals).enumerate().map(array).collect()
    }
}

fn array_name(population: &str) -> String {
    format!("{population}.sweep.statistics")
}

impl Results {
    /// For a sweep, each statistic's name and its value in every trial, which is NaN where it has none.
    pub fn trial_statistics(&self) -> Result<Vec<(String, Vec<f64>)>> {
        let mut columns = Vec::new();
        for population in self.summary.network.populations.keys().filter(|_| !self.summary.sweep.is_empty()) {
            let Recorded::Floats(Recording { values: rows, .. }) =
                self.recording(&array_name(population))?.in_memory()?
            else {
                continue;
            };
            for (place, statistic) in STATISTICS.iter().enumerate() {
                let values = rows.iter().skip(place).step_by(STATISTICS.len()).copied().map(f64::from);
                columns.push((format!("{population}.{statistic}"), values.collect()));
            }
        }
        let phases = self.summary.phases.iter();
        columns.extend(
            phases.filter_map(|phase| Some((format!("{}.accuracy", phase.name), phase.accuracy_by_trial.clone()?))),
        );
        Ok(columns)
    }

    pub(super) fn save_trials(&self, folder: &OutputFolder) -> Result<()> {
        let (summary, statistics) = (&self.summary, self.trial_statistics()?);
        let names = summary.sweep.keys().chain(statistics.iter().map(|(name, _)| name));
        // A spreadsheet would take a name with a leading minus for a formula.
        let headings =
            names.map(|name| if name.starts_with(char::is_alphanumeric) { name.clone() } else { format!("'{name}") });
        folder.write("trials.csv", |file| {
            let mut table = csv::Writer::from_writer(file);
            table.write_record(["trial".into()].into_iter().chain(headings))?;
            for trial in 0..summary.trials {
                let swept = summary.sweep.values().map(|values| values[trial]);
                let measured =
                    statistics.iter().map(|(_, values)| values.get(trial).map(|x| *x as f32).filter(|x| !x.is_nan()));
                table.serialize((summary.first_trial + trial, Vec::from_iter(swept), Vec::from_iter(measured)))?;
            }
            table.flush()
        })
    }
}
