//! Takes images or rows of features, which hold for an episode, and gives the word that each channel gets.

use std::sync::Arc;

use rayon::prelude::*;

use super::filter::Retina;
use crate::equations::word;
use crate::error::{Error, Result};
use crate::model::limits::{check_numbers, check_rows, in_range, positive};
use crate::model::{Array, Code, Input, Numbers, Range};

/// A number this many widths of its range beyond it is no mere outlier.
const FAR: f64 = 3.0;
/// Among fewer numbers than this, most may lie outside their range by chance.
const FEW: usize = 10;

/// From a sample's numbers to each channel's strength, which lies from 0 to 1 unless the code takes any number.
#[derive(Clone)]
pub struct Scaling {
    /// The numbers for 0 and for 1: a pair for each column, or one for all, or none.
    pub ranges: Vec<[f64; 2]>,
    /// The number of tuning curves, and their width.
    tuning: Option<(usize, f64)>,
    retina: Option<Retina>,
}

impl Scaling {
    /// An automatic range is the `earlier` one that a loaded network learned with, or else that of the input's `own` array.
    pub fn new(key: &str, input: &Input, own: &Array, earlier: Option<&Vec<[f64; 2]>>) -> Result<Self> {
        let (rows, columns) = own.rows_and_columns();
        let ranges = match &input.range {
            None => Vec::new(),
            Some(Range::Same(range)) => vec![*range],
            Some(Range::Each(ranges)) if ranges.len() == columns => ranges.clone(),
            Some(Range::Each(ranges)) => {
                return Err(Error::at(
                    format!("{key}.range"),
                    format!("there are {} ranges for {columns} columns", ranges.len()),
                ));
            }
            Some(Range::Auto) if earlier.is_some() => earlier.cloned().unwrap_or_default(),
            Some(Range::Auto) => {
                check_numbers(key, own)?;
                let mut extremes = vec![[f64::MAX, f64::MIN]; columns];
                for first in (0..rows).map(|row| row * columns) {
                    for (at, [low, high]) in (first..).zip(&mut extremes) {
                        (*low, *high) = (low.min(own.get(at)), high.max(own.get(at)));
                    }
                }
                extremes.into_iter().map(|[low, high]| [low, if high > low { high } else { low + 1.0 }]).collect()
            }
        };
        if !ranges.iter().all(|&[low, high]| low < high && in_range(low) && in_range(high)) {
            return Err(Error::at(format!("{key}.range"), "give a low end, and then a higher one"));
        }
        let tuning = match input.tuning {
            Some(tuning) if tuning.curves < 2 => {
                return Err(Error::at(format!("{key}.tuning.curves"), "must be at least 2"));
            }
            Some(tuning) => {
                Some((tuning.curves as usize, positive(&format!("{key}.tuning.width"), tuning.width.unwrap_or(1.0))?))
            }
            None => None,
        };
        Ok(Self { ranges, tuning, retina: Retina::new(key, input)? })
    }

    /// Counts the numbers that are clipped to their range. New data has a few of them. Many mean another unit or offset,
    /// which would leave the samples all alike, so they need `crop`.
    fn count_clipped(&self, key: &str, array: &Array, input: &Input) -> Result<u64> {
        #[derive(Clone, Default)]
        struct Tally {
            all: usize,
            outside: usize,
            far: usize,
            first: Option<usize>,
        }
        if self.ranges.is_empty() {
            return Ok(0);
        }
        // Pixels share a unit, while each feature may have its own.
        let mut tallies = vec![Tally::default(); if input.images.is_some() { 1 } else { array.rows_and_columns().1 }];
        let places = (0..tallies.len()).cycle().zip(self.ranges.iter().cycle());
        for (at, (x, (column, [low, high]))) in array.iter().zip(places).enumerate() {
            let (tally, beyond) = (&mut tallies[column], (low - x).max(x - high));
            tally.all += 1;
            if beyond > 0.0 {
                tally.outside += 1;
                tally.far += usize::from(beyond > FAR * (high - low));
                tally.first.get_or_insert(at);
            }
        }
        let is_off = |tally: &&Tally| tally.all >= FEW && 2 * tally.outside > tally.all || 10 * tally.far > tally.all;
        if let Some(&Tally { all, outside, first: Some(at), .. }) = tallies.iter().find(is_off).filter(|_| !input.crop)
        {
            let (column, [low, high]) = (at % tallies.len(), self.ranges[at % self.ranges.len()]);
            let numbers = match array.headings.get(column) {
                _ if input.images.is_some() => "pixels".into(),
                Some(heading) => format!("numbers in the column {heading:?}"),
                None => format!("numbers in column {}", column + 1),
            };
            let message = format!(
                "{outside} of the {all} {numbers} lie outside their range, as {} does that from {low} to {high}; \
                 check their unit, give another `range`, or set the input's `crop = true` to clip them",
                array.get(at)
            );
            return Err(Error::data(array.place(key, at), message));
        }
        Ok(tallies.iter().map(|tally| tally.outside as u64).sum())
    }
}

pub struct Images {
    array: Arc<Array>,
    columns: usize,
    scaling: Scaling,
    /// What turns each sample's numbers into strengths.
    scales: Vec<f64>,
    /// The step of the weakest stimulus, and the strength that sends no spike.
    latency: Option<(u32, f64)>,
    pub brightest: f64,
    /// The numbers that lie outside their range.
    pub clipped: u64,
}

/// Refuses images whose axes are those of the input's `shape` in another order, as PyTorch has the channels first.
pub fn check_axes(key: &str, array: &Array, input: &Input) -> Result<()> {
    let Some(shape) = input.shape else { return Ok(()) };
    let long_axes = |axes: &[usize]| Vec::from_iter(axes.iter().copied().filter(|length| *length > 1));
    let [height, width, channels] = shape.map(|length| length as usize);
    let own_channels = array.rows_and_columns().1 / (height * width);
    let (wanted, given) =
        (long_axes(&[height, width, own_channels.min(channels)]), long_axes(array.shape.get(1..).unwrap_or_default()));
    let sorted = |mut axes: Vec<usize>| {
        axes.sort_unstable();
        axes
    };
    if given != wanted && sorted(given) == sorted(wanted) {
        return Err(Error::at(key, format!("the images have the shape {:?}, but `shape` is {shape:?}", array.shape))
            .help("transpose them, so that their axes are sample, row, column and channel"));
    }
    Ok(())
}

impl Images {
    pub fn array(&self) -> &Arc<Array> {
        &self.array
    }

    /// A latency code spreads its spikes over `steps`.
    pub fn new(key: &str, array: Arc<Array>, input: &Input, scaling: &Scaling, steps: u32) -> Result<Self> {
        let ((count, columns), size) = (array.rows_and_columns(), input.size as usize);
        let (channels, ranges) = (
            columns * scaling.tuning.map_or(1 + usize::from(input.filter.is_some()), |(curves, _)| curves),
            scaling.ranges.len(),
        );
        if count == 0 || channels != size || (ranges > 1 && ranges != columns) {
            let message = format!("the shape {:?} makes {channels} channels, but `size` is {size}", array.shape);
            return Err(
                Error::at(key, message).help("the first axis counts samples, and the others hold their numbers")
            );
        }
        check_rows(&array)?;
        let (share_out, is_plain) =
            (input.total_rate.is_some(), scaling.tuning.is_none() && input.filter.is_none() && ranges == 0);
        let white = match &array.numbers {
            Numbers::Bytes(bytes) if input.images.is_some() && ranges == 0 => {
                if !(share_out && is_plain) && bytes.iter().copied().fold(0, u8::max) == 1 {
                    return Err(Error::at(key, "the pixels are all 0 or 1, but white is 255 in an array of bytes")
                        .help("save the images as floats or booleans, or multiply them by 255"));
                }
                255.0
            }
            _ => {
                check_numbers(key, &array)?;
                let takes_any = ranges > 0 || (is_plain && input.code == Some(Code::Direct));
                let is_outside = |x: f64| !takes_any && (x < 0.0 || (x > 1.0 && !(share_out && is_plain)));
                if let Some(index) = array.find(0, is_outside) {
                    let x = array.get(index);
                    let message =
                        format!("{x} is out of range; give numbers from 0 to 1, or a `range`, which may be \"auto\"");
                    return Err(Error::data(array.place(key, index), message));
                }
                1.0
            }
        };
        let (clipped, mut scaling) = (scaling.count_clipped(key, &array, input)?, scaling.clone());
        scaling.ranges.extend((ranges == 0 && !is_plain).then_some([0.0, white]));
        let latency = (input.code == Some(Code::Latency)).then(|| (steps - 1, input.cutoff.unwrap_or(0.0)));
        let mut images = Self { array, columns, scaling, scales: Vec::new(), latency, brightest: 0.0, clipped };
        let measure = |sample| if is_plain || share_out { images.sum_and_peak(sample) } else { (1.0, 1.0) };
        for (sum, peak) in (0..count).into_par_iter().map(measure).collect::<Vec<_>>() {
            let scale = 1.0
                / if share_out {
                    sum.max(f64::MIN_POSITIVE)
                } else if is_plain {
                    white
                } else {
                    1.0
                };
            images.scales.push(scale);
            images.brightest = images.brightest.max(peak * scale);
        }
        Ok(images)
    }

    fn sum_and_peak(&self, sample: usize) -> (f64, f64) {
        if let (Numbers::Bytes(bytes), []) = (&self.array.numbers, &self.scaling.ranges[..]) {
            let image = &bytes[sample * self.columns..][..self.columns];
            return (
                image.iter().map(|&pixel| u64::from(pixel)).sum::<u64>() as f64,
                image.iter().copied().fold(0, u8::max).into(),
            );
        }
        self.unscaled(sample).into_iter().fold((0.0, 0.0), |(sum, peak), x| (sum + x, x.max(peak)))
    }

    fn unscaled(&self, sample: usize) -> Vec<f64> {
        let Scaling { ranges, tuning, retina } = &self.scaling;
        let shares = (0..self.columns).map(|column| {
            let x = self.array.get(sample * self.columns + column);
            ranges.get(column).or(ranges.first()).map_or(x, |[low, high]| ((x - low) / (high - low)).clamp(0.0, 1.0))
        });
        match (*tuning, retina) {
            (Some((curves, width)), _) => {
                let distances = shares.flat_map(|share| {
                    (0..curves).map(move |curve| (share * (curves - 1) as f64 - curve as f64) / width)
                });
                distances.map(|distance| libm::exp(-0.5 * distance * distance)).collect()
            }
            (None, Some(retina)) => retina.respond(&Vec::from_iter(shares.map(|share| share as f32))),
            (None, None) => shares.collect(),
        }
    }

    pub fn samples(&self) -> u32 {
        self.scales.len() as u32
    }

    /// Each channel's strength. In a latency code, the step of its spike.
    pub fn pixels(&self, sample: u32) -> impl Iterator<Item = u32> + '_ {
        let sample = (sample % self.samples()) as usize;
        self.unscaled(sample).into_iter().map(move |x| match (x * self.scales[sample], self.latency) {
            (strength, None) => word(strength),
            (strength, Some((_, cutoff))) if strength <= cutoff => u32::MAX,
            (strength, Some((last, _))) => ((1.0 - strength) * f64::from(last)).round() as u32,
        })
    }
}
