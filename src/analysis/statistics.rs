//! The observer that takes the spikes of a sweep, and gives each trial's rate, first-spike time, regularity and
//! synchrony.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::engine::{Span, Volley};
use crate::error::Result;
use crate::ir::Plan;
use crate::run::{FinishedSpan, Instance, NamedArray, Observer, Recorded, Recording};

/// The columns of `POPULATION.sweep.statistics`.
pub const COLUMNS: [&str; 4] = ["rate_hz", "first_spike_ms", "isi_cv", "synchrony"];
/// Synchrony compares counts in bins about this long, in ms.
const BIN: f64 = 5.0;

/// For each population, if its spikes are seen, the sums of each trial.
#[derive(Clone, Default, Serialize, Deserialize)]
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
    fn add(&mut self, bin: u64, spikes: f64) {
        let before = if std::mem::replace(&mut self.present, bin) == bin { self.in_present } else { 0.0 };
        (self.in_present, self.sum) = (before + spikes, self.sum + spikes);
        self.squares += spikes * (2.0 * before + spikes);
    }

    fn variance(self, bins: u64) -> f64 {
        Moments { count: bins as f64, sum: self.sum, squares: self.squares }.variance()
    }
}

impl Trial {
    /// An episode has `bins` whole bins of `bin` steps. A shorter one at its end would look like a lull of all neurons.
    fn take(&mut self, span: &Span, [bin, bins]: [u32; 2], volleys: &[Volley]) {
        for volley in volleys {
            let now = (self.episodes + u64::from(volley.episode), volley.step);
            let first_bin = self.bins + u64::from(volley.episode) * u64::from(bins);
            let bin = (volley.step / bin < bins).then(|| first_bin + u64::from(volley.step / bin));
            for neuron in volley.neurons(u32::MAX) {
                let neuron = &mut self.neurons[neuron as usize];
                match neuron.last.replace(now) {
                    Some((episode, last)) if episode == now.0 => neuron.intervals.add((now.1 - last).into()),
                    _ => self.first_steps.add(now.1.into()),
                }
                bin.inspect(|bin| neuron.counts.add(*bin, 1.0));
            }
            bin.inspect(|bin| self.counts.add(*bin, volley.bits.count_ones().into()));
        }
        let ended = if span.end { span.episodes.len() as u64 } else { 0 };
        (self.episodes, self.bins) = (self.episodes + ended, self.bins + ended * u64::from(bins));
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
}

impl Observer for Statistics {
    type State = Self;

    fn array_names(plan: &Plan) -> Vec<String> {
        (0..plan.sweep_probes.len()).map(|population| array_name(plan.population_name(population))).collect()
    }

    fn observe(&mut self, &FinishedSpan { plan, threads, span, seen, .. }: &FinishedSpan) -> Result<()> {
        /// Fewer volleys than this take less time than waking the threads.
        const MANY: usize = 1 << 13;
        let phase = &plan.phases[span.phase];
        let bin = (BIN / plan.dt).round().clamp(1.0, phase.steps.into()) as u32;
        let take = |(trial, volleys): (&mut Trial, &Vec<Volley>)| trial.take(span, [bin, phase.steps / bin], volleys);
        for (trials, probe) in self.0.iter_mut().zip(&plan.sweep_probes) {
            let Some(volleys) = probe.filter(|_| phase.recorded).map(|probe| seen.volleys(probe)) else { continue };
            if volleys.iter().map(Vec::len).sum::<usize>() < MANY {
                trials.iter_mut().zip(volleys).for_each(take);
            } else {
                threads.install(|| trials.par_iter_mut().zip(volleys).for_each(take));
            }
        }
        Ok(())
    }

    fn save(&mut self, _: &Instance) -> Result<Self> {
        Ok(self.clone())
    }

    fn restore(&mut self, _: &Instance, state: &Self) -> Result<()> {
        self.clone_from(state);
        Ok(())
    }

    fn finish(self, plan: &Plan, spike_totals: &[Vec<u32>]) -> Result<Vec<NamedArray>> {
        let array = |(index, (trials, totals)): (usize, (&Vec<Trial>, &Vec<u32>))| {
            let rows = totals.chunks(totals.len() / plan.trials).enumerate().flat_map(|(trial, spikes)| {
                let rate = spikes.iter().copied().map(f64::from).sum::<f64>() / spikes.len() as f64 / plan.seconds();
                [rate].into_iter().chain(trials.get(trial).map_or([f64::NAN; 3], |trial| trial.measures(plan.dt)))
            });
            // Processors differ in the sign of the NaN that they make.
            let values = rows.map(|x| if x.is_nan() { f32::NAN } else { x as f32 }).collect();
            let recording = Recording { shape: vec![plan.trials, COLUMNS.len()], values };
            NamedArray::new(
                array_name(plan.population_name(index)),
                &["trial", "statistic"],
                Recorded::Floats(recording),
            )
        };
        Ok(self.0.iter().zip(spike_totals).enumerate().map(array).collect())
    }
}

pub fn array_name(population: &str) -> String {
    format!("{population}.sweep.statistics")
}
