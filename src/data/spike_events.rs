//! Takes a table or a raster of spikes, and gives them checked and sorted on the grid of steps.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::model::limits::{MAX_COUNT, check_rows};
use crate::model::{Array, Input, Model, SpikeTable};

/// A time this far before a step, in steps, still belongs to it.
pub const GRID_SLACK: f64 = 0.001;
/// For a spike, that is at most this many ms, so that times in whole microseconds keep their steps.
const LARGEST_SLACK: f64 = 0.0004;
/// From this step on, two neighbouring `f32` times may be more than a step apart.
const MAX_SINGLE_STEP: f64 = 1.0 / f32::EPSILON as f64;

#[derive(Clone, Copy)]
pub struct SpikeEvent {
    pub sample: u32,
    pub step: u32,
    pub neuron: u32,
    pub count: f32,
}

/// Sorted by sample, step and neuron.
pub struct SpikeEvents {
    events: Vec<SpikeEvent>,
    pub samples: u32,
    /// The spikes that `crop` dropped.
    pub cropped: u64,
}

/// The step of a spike. A time that was rounded to just before a step belongs to it.
fn step_of(time: f64, dt: f64, is_single_precision: bool) -> f64 {
    let rounding = if is_single_precision { time.abs() * f64::from(f32::EPSILON) } else { 0.0 };
    let slack = GRID_SLACK.min(LARGEST_SLACK / dt).max((rounding / dt).min(0.5));
    (time / dt + slack).floor()
}

impl SpikeEvents {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.events[..])
    }

    pub fn new(key: &str, table: &SpikeTable, model: &Model, input: &Input, steps: u32) -> Result<Self> {
        let (dt, size, crop) = (model.dt, input.size, input.crop);
        check_time_unit(key, table, f64::from(steps) * dt)?;
        let mut binned = Vec::with_capacity(table.spikes.len());
        for (row, spike) in table.spikes.iter().enumerate() {
            let fault = |message: String| Err(Error::data(table.origin.row(key, row), message));
            let step = match model.resumes_first_release {
                true => (spike.time / dt + GRID_SLACK).floor(),
                false => step_of(spike.time, dt, table.is_single_precision),
            };
            if spike.neuron >= size {
                return fault(format!(
                    "neuron {} is out of range: neurons count from 0 or from `{key}.first_id`, and `{key}.size` is {size}",
                    spike.neuron
                ));
            } else if table.is_single_precision && (MAX_SINGLE_STEP..f64::from(steps)).contains(&step) {
                return fault(format!(
                    "the times are 32-bit floats, which cannot tell steps of {dt} ms apart at {} ms; \
                     keep them in 64 bits, or raise `dt`",
                    spike.time
                ));
            } else if (0.0..f64::from(steps)).contains(&step) {
                binned.push((u64::from(spike.sample) << 32 | step as u64, spike.neuron, row as u32));
            } else if step.is_nan() {
                return fault("the time is not a number".into());
            } else if !crop {
                return fault(format!(
                    "the spike at {} ms is outside the episode, whose steps start from 0 to {} ms; \
                     change `duration`, or set `{key}.crop = true` to drop such spikes",
                    spike.time,
                    (f64::from(steps - 1) * dt) as f32
                ));
            }
        }
        let cropped = (table.spikes.len() - binned.len()) as u64;
        let events = count_spikes(key, table, binned)?;
        let last_sample = table.spikes.iter().map(|spike| spike.sample).max().unwrap_or(0);
        Ok(Self { events, samples: last_sample.saturating_add(1).max(table.samples), cropped })
    }

    /// From counts by sample, step and channel.
    pub fn from_raster(key: &str, array: &Array, size: u32, steps: u32, crop: bool) -> Result<Self> {
        let (samples, rows) = match array.shape[..] {
            [rows, columns] if columns == size as usize => (1, rows),
            [samples, rows, columns] if samples > 0 && columns == size as usize => (samples, rows),
            _ => {
                return Err(Error::at(
                    key,
                    format!("the raster has the shape {:?}, but `size` is {size}", array.shape),
                )
                .help("its axes are sample, step and channel; with one sample, the first may be left out"));
            }
        };
        check_rows(array)?;
        if rows > steps as usize && !crop {
            return Err(Error::at(key, format!("the raster has {rows} steps, but an episode has {steps}"))
                .help("change `duration`, or set `crop = true` to drop the rest"));
        }
        let (mut events, mut cropped) = (Vec::new(), 0);
        let next = |first: usize| array.find(first, |count| count != 0.0);
        for index in std::iter::successors(next(0), |last| next(last + 1)) {
            let count = array.get(index);
            if count.fract() != 0.0 || !(0.0..=MAX_COUNT.into()).contains(&count) {
                let message = format!("{count} is not a whole number of spikes from 0 to {MAX_COUNT}");
                return Err(Error::data(array.place(key, index), message));
            }
            let (row, neuron) = (index / size as usize, (index % size as usize) as u32);
            let event =
                SpikeEvent { sample: (row / rows) as u32, step: (row % rows) as u32, neuron, count: count as f32 };
            if event.step < steps {
                events.push(event);
            } else {
                cropped += count as u64;
            }
        }
        Ok(Self { events, samples: samples as u32, cropped })
    }

    /// A sample's events from `step` on.
    pub fn starting_at(&self, sample: u32, step: u32) -> &[SpikeEvent] {
        &self.events[self.seek(sample, step)]
    }

    pub fn largest_count(&self) -> u32 {
        self.events.iter().map(|event| event.count as u32).fold(0, u32::max)
    }

    pub fn at(&self, sample: u32, step: u32) -> &[SpikeEvent] {
        self.take(&mut self.seek(sample, step), step)
    }

    /// The positions of a sample's events, from `step` on.
    pub fn seek(&self, sample: u32, step: u32) -> Range<usize> {
        let sample = sample % self.samples;
        let first = self.events.partition_point(|event| (event.sample, event.step) < (sample, step));
        first..self.events.partition_point(|event| event.sample <= sample)
    }

    /// Takes the events of `step` from the front of `rest`.
    pub fn take(&self, rest: &mut Range<usize>, step: u32) -> &[SpikeEvent] {
        let first = rest.start;
        rest.start += self.events[rest.clone()].iter().take_while(|event| event.step == step).count();
        &self.events[first..rest.start]
    }

    pub fn most_in_a_step(&self) -> usize {
        self.events.chunk_by(|a, b| (a.sample, a.step) == (b.sample, b.step)).map(<[_]>::len).max().unwrap_or(0)
    }
}

/// Refuses times with no stated unit that look like seconds. `episode` is in ms.
fn check_time_unit(key: &str, table: &SpikeTable, episode: f64) -> Result<()> {
    let times = || table.spikes.iter().map(|spike| spike.time);
    let last = times().fold(0.0, f64::max);
    if table.unit_is_assumed
        && (episode / 10.0..=episode).contains(&(1000.0 * last))
        && times().any(|time| time != last)
    {
        let row = times().position(|time| time == last).unwrap_or(0);
        let message = format!(
            "the last spike is at {last}, in an episode of {} ms, so the times look like seconds; set `{key}.time_unit` to \"s\" or \"ms\"",
            episode as f32
        );
        return Err(Error::data(table.origin.row(key, row), message));
    }
    Ok(())
}

/// Sorts spikes, and counts those of one neuron in one step. Each has its sample and step in one number, its neuron,
/// and its row in the `table`.
fn count_spikes(key: &str, table: &SpikeTable, mut binned: Vec<(u64, u32, u32)>) -> Result<Vec<SpikeEvent>> {
    binned.par_sort_unstable_by_key(|&(moment, neuron, _)| u128::from(moment) << 32 | u128::from(neuron));
    let mut events = Vec::with_capacity(binned.len());
    for same in binned.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (moment, neuron, _) = same[0];
        if same.len() > MAX_COUNT as usize {
            let message = format!("neuron {neuron} has more than {MAX_COUNT} spikes in one step; use a smaller `dt`");
            let row = same.iter().map(|spike| spike.2).fold(u32::MAX, u32::min);
            return Err(Error::data(table.origin.row(key, row as usize), message));
        }
        events.push(SpikeEvent {
            sample: (moment >> 32) as u32,
            step: moment as u32,
            neuron,
            count: same.len() as f32,
        });
    }
    Ok(events)
}
