//! Input data, checked and put on the grid of steps.

use std::ops::Range;
use std::sync::Arc;

use super::limits::{MAX_COUNT, in_range, out_of_range};
use crate::equations::{flush, word};
use crate::error::{Error, Result};
use crate::model::{Array, Numbers, SpikeTable};

/// A time this far before a step, in steps, still belongs to it.
const GRID_SLACK: f64 = 0.001;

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
}

impl SpikeEvents {
    pub(super) fn new(key: &str, table: &SpikeTable, size: u32, dt: f64, steps: u32, crop: bool) -> Result<Self> {
        let mut binned = Vec::with_capacity(table.spikes.len());
        for (row, spike) in table.spikes.iter().enumerate() {
            let fault = |message: String| Err(Error::data(table.origin.row(key, row), message));
            let step = (spike.time / dt + GRID_SLACK).floor();
            if spike.neuron >= size {
                return fault(format!(
                    "neuron {} is out of range: neurons count from 0, and `{key}.size` is {size}",
                    spike.neuron
                ));
            } else if (0.0..f64::from(steps)).contains(&step) {
                binned.push((spike.sample, step as u32, spike.neuron, row));
            } else if step.is_nan() {
                return fault("the time is not a number".into());
            } else if !crop {
                return fault(format!(
                    "the spike at {} ms is outside the episode, which runs from 0 to just under {} ms; \
                     change `duration`, or set `{key}.crop = true` to drop such spikes",
                    spike.time,
                    (f64::from(steps) * dt) as f32
                ));
            }
        }
        binned.sort_unstable();
        let mut events = Vec::with_capacity(binned.len());
        for same in binned.chunk_by(|a, b| (a.0, a.1, a.2) == (b.0, b.1, b.2)) {
            let (sample, step, neuron, row) = same[0];
            if same.len() > MAX_COUNT as usize {
                let message =
                    format!("neuron {neuron} has more than {MAX_COUNT} spikes in one step; use a smaller `dt`");
                return Err(Error::data(table.origin.row(key, row), message));
            }
            events.push(SpikeEvent { sample, step, neuron, count: same.len() as f32 });
        }
        let last_sample = table.spikes.iter().map(|spike| spike.sample).max().unwrap_or(0);
        Ok(Self { events, samples: last_sample.saturating_add(1) })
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

/// Rows of analog values.
pub struct Frames {
    values: Vec<f32>,
    size: usize,
    rows_per_step: f64,
}

impl Frames {
    pub(super) fn new(key: &str, array: &Array, size: u32, rows_per_step: f64, steps: u32) -> Result<Self> {
        let (rows, columns) = array.rows_and_columns();
        if columns != size as usize || array.shape.len() > 2 {
            return Err(Error::at(key, format!("the values have the shape {:?}, but `size` is {size}", array.shape))
                .help("give a row for each interval and a column for each channel"));
        }
        check_rows(array)?;
        check_numbers(key, array)?;
        let values = array.iter().map(|x| flush(x as f32)).collect();
        let frames = Self { values, size: columns, rows_per_step };
        let needed = frames.row(steps - 1) + 1;
        if rows < needed {
            return Err(Error::at(key, format!("there are {rows} rows of values, but an episode needs {needed}"))
                .help("add rows, shorten `duration`, or set `interval` to the time that a row lasts"));
        }
        Ok(frames)
    }

    fn row(&self, step: u32) -> usize {
        ((f64::from(step) + GRID_SLACK) * self.rows_per_step) as usize
    }

    pub fn at(&self, step: u32) -> &[f32] {
        &self.values[self.row(step) * self.size..][..self.size]
    }
}

/// Images whose pixels scale a rate.
pub struct Images {
    array: Arc<Array>,
    size: usize,
    /// What turns each image's numbers into brightness.
    scales: Vec<f64>,
    pub(super) brightest: f64,
}

impl Images {
    /// With `share_out` each image's brightness sums to 1. Otherwise white is 1.
    pub(super) fn new(key: &str, array: Arc<Array>, size: u32, share_out: bool) -> Result<Self> {
        let (count, pixels) = array.rows_and_columns();
        if count == 0 || pixels != size as usize {
            return Err(Error::at(key, format!("the images have the shape {:?}, but `size` is {size}", array.shape))
                .help("the first axis counts images, and the others hold one pixel for each channel"));
        }
        check_rows(&array)?;
        let (white, sums_and_peaks): (f64, Vec<(f64, f64)>) = match &array.numbers {
            Numbers::Bytes(bytes) => {
                let measure = |image: &[u8]| {
                    let sum: u64 = image.iter().map(|&pixel| u64::from(pixel)).sum();
                    (sum as f64, f64::from(image.iter().copied().fold(0, u8::max)))
                };
                (255.0, bytes.chunks(pixels).map(measure).collect())
            }
            Numbers::Floats(floats) => {
                check_numbers(key, &array)?;
                if let Some(index) = floats.iter().position(|&x| x < 0.0 || (x > 1.0 && !share_out)) {
                    let message = format!(
                        "the pixel {} is out of range; scale floats to lie from 0 to 1, or save the images as uint8",
                        floats[index]
                    );
                    return Err(Error::data(array.place(key, index), message));
                }
                let measure = |image: &[f64]| (image.iter().sum(), image.iter().copied().fold(0.0, f64::max));
                (1.0, floats.chunks(pixels).map(measure).collect())
            }
        };
        if !share_out && white > 1.0 && sums_and_peaks.iter().map(|(_, peak)| *peak).fold(0.0, f64::max) == 1.0 {
            return Err(Error::at(key, "the pixels are all 0 or 1, but white is 255 in an array of bytes")
                .help("save the images as floats or booleans, or multiply them by 255"));
        }
        let scale = |&(sum, _): &(f64, f64)| 1.0 / if share_out { sum.max(f64::MIN_POSITIVE) } else { white };
        let scales: Vec<f64> = sums_and_peaks.iter().map(scale).collect();
        let brightest = sums_and_peaks.iter().zip(&scales).map(|((_, peak), scale)| peak * scale).fold(0.0, f64::max);
        Ok(Self { array, size: pixels, scales, brightest })
    }

    pub fn samples(&self) -> u32 {
        self.scales.len() as u32
    }

    /// The brightness of each pixel, as words.
    pub fn pixels(&self, sample: u32) -> impl Iterator<Item = u32> + '_ {
        let image = (sample % self.samples()) as usize;
        (0..self.size).map(move |pixel| word(self.array.get(image * self.size + pixel) * self.scales[image]))
    }
}

fn check_rows(array: &Array) -> Result<()> {
    let doubt = array.origin.file.as_ref().zip(array.origin.doubt);
    doubt.map_or(Ok(()), |(file, (line, why))| Err(Error::data(format!("{}:{line}", file.display()), why)))
}

pub(super) fn check_numbers(key: &str, array: &Array) -> Result<()> {
    match array.iter().position(|x| !in_range(x)) {
        Some(index) => Err(Error::data(array.place(key, index), out_of_range(array.get(index)))),
        None => Ok(()),
    }
}
