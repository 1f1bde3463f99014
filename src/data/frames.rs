//! Takes rows of values, waves or counted spikes, and gives the analog values of any step.

use std::sync::Arc;

use super::spike_events::{GRID_SLACK, SpikeEvents};
use crate::equations::word;
use crate::error::{Error, Result};
use crate::model::limits::{check_numbers, check_rows, in_range, out_of_range, positive, whole_steps};
use crate::model::{Array, Dropped, Input, Wave};

/// A frame has a value for each channel, or one for all.
pub struct Frames {
    pub width: usize,
    pub samples: u32,
    /// No value is lower or higher.
    pub range: [f64; 2],
    /// The spikes or rows that `crop` dropped.
    pub dropped: Dropped,
    form: Form,
}

enum Form {
    Rows {
        array: Arc<Array>,
        rows: usize,
        per_step: f64,
    },
    /// One for each sample.
    Waves {
        waves: Vec<Wave>,
        dt: f64,
    },
    Counts {
        events: Arc<SpikeEvents>,
        window: u32,
    },
}

fn extremes(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([0.0; 2], |[low, high], x| [low.min(x), high.max(x)])
}

impl Frames {
    /// The array or the spikes that they are made from.
    pub fn data(&self) -> (Option<&Arc<Array>>, Option<&Arc<SpikeEvents>>) {
        match &self.form {
            Form::Rows { array, .. } => (Some(array), None),
            Form::Waves { .. } => (None, None),
            Form::Counts { events, .. } => (None, Some(events)),
        }
    }

    pub fn rows(key: &str, array: Arc<Array>, input: &Input, per_step: f64, steps: u32) -> Result<Self> {
        let size = input.size;
        let (samples, rows) = match array.shape[..] {
            [rows] if size == 1 => (1, rows),
            [rows, columns] if columns == size as usize => (1, rows),
            [samples, rows, columns] if samples > 0 && columns == size as usize => (samples as u32, rows),
            _ => {
                return Err(Error::at(
                    key,
                    format!("the values have the shape {:?}, but `size` is {size}", array.shape),
                )
                .help("give a row for each interval and a column for each channel, for one sample or for each"));
            }
        };
        check_rows(&array)?;
        check_numbers(key, &array)?;
        let range = extremes(array.iter());
        let form = Form::Rows { array, rows, per_step };
        let mut frames = Self { width: size as usize, samples, range, dropped: Dropped::default(), form };
        let needed = frames.number(steps - 1) + 1;
        if rows < needed {
            return Err(Error::at(key, format!("there are {rows} rows of values, but an episode needs {needed}"))
                .help("add rows, shorten `duration`, or set `interval` to the time that a row lasts"));
        } else if rows > needed && !input.crop {
            return Err(Error::at(key, format!("there are {rows} rows of values, but an episode plays only {needed}"))
                .help("lengthen `duration`, set `interval` to the time that a row lasts, or set `crop = true` to drop the rest"));
        }
        frames.dropped.rows = (rows - needed) as u64 * u64::from(samples);
        Ok(frames)
    }

    pub fn counts(events: Arc<SpikeEvents>, size: u32, window: u32) -> Self {
        let dropped = Dropped { spikes: events.cropped, ..Dropped::default() };
        Self {
            width: size as usize,
            samples: events.samples,
            range: [0.0; 2],
            dropped,
            form: Form::Counts { events, window },
        }
    }

    pub fn waves(key: &str, waves: Vec<Wave>, dt: f64) -> Result<Self> {
        let levels: Vec<Vec<f64>> = waves.iter().map(|wave| Self::levels(key, wave, dt)).collect::<Result<_>>()?;
        let (samples, range) = (waves.len() as u32, extremes(levels.into_iter().flatten()));
        Ok(Self { width: 1, samples, range, dropped: Dropped::default(), form: Form::Waves { waves, dt } })
    }

    /// Checks a wave, and returns levels among which are its extremes.
    fn levels(key: &str, wave: &Wave, dt: f64) -> Result<Vec<f64>> {
        let fault = |message: String| Err(Error::at(key, message));
        let (numbers, levels) = match *wave {
            Wave::Steps { ref points } | Wave::Ramp { ref points } => {
                if points.is_empty() || points[0][0] < 0.0 || !points.is_sorted_by(|a, b| a[0] <= b[0]) {
                    return fault("`points` must list pairs of time and level, in the order of time from 0 on".into());
                }
                let is_lost = |pair: &&[[f64; 2]]| whole_steps(pair[0][0], dt) == whole_steps(pair[1][0], dt);
                if let (Wave::Steps { .. }, Some(pair)) = (wave, points.windows(2).find(is_lost)) {
                    return fault(format!("the level at {} ms would last no step of {dt} ms", pair[0][0]));
                }
                (points.concat(), points.iter().map(|[_, level]| *level).collect())
            }
            Wave::Pulses { start, width, period, count } => {
                if whole_steps(positive(&format!("{key}.width"), width)?, dt) == 0 {
                    return fault(format!("a `width` of {width} ms rounds to no step of {dt} ms"));
                } else if start < 0.0
                    || period.map_or(count.is_some_and(|count| count != 1), |period| period < width.max(dt))
                {
                    return fault(
                        "pulses need a `start` of 0 or more, and to repeat, a `period` of at least their `width`"
                            .into(),
                    );
                }
                if period
                    .is_some_and(|period| period > width && (period / dt + GRID_SLACK) as u32 <= whole_steps(width, dt))
                {
                    return fault(format!("the gap between two pulses could round to no step of {dt} ms; lower `dt`"));
                }
                (vec![start, period.unwrap_or(0.0)], vec![1.0])
            }
            Wave::Sine { frequency, .. } if frequency.abs() * dt >= 500.0 => {
                return fault(format!("steps of {dt} ms cannot follow {frequency} Hz; lower `dt`"));
            }
            Wave::Sine { frequency, mean, phase } => (vec![frequency, mean, phase], vec![mean - 1.0, mean + 1.0]),
        };
        if let Some(number) = numbers.into_iter().find(|number| !in_range(*number)) {
            return fault(out_of_range(number));
        }
        Ok(levels)
    }

    /// Which frame a step shows.
    pub fn number(&self, step: u32) -> usize {
        match self.form {
            Form::Rows { per_step, .. } => ((f64::from(step) + GRID_SLACK) * per_step) as usize,
            Form::Waves { .. } => step as usize,
            Form::Counts { window, .. } => (step / window) as usize,
        }
    }

    /// Appends the words of a step's frame.
    pub fn append(&self, sample: u32, step: u32, words: &mut Vec<u32>) {
        match &self.form {
            Form::Rows { array, rows, .. } => {
                let first = ((sample % self.samples) as usize * rows + self.number(step)) * self.width;
                words.extend((first..first + self.width).map(|index| word(array.get(index))));
            }
            Form::Waves { waves, dt } => words.push(word(level(&waves[(sample % self.samples) as usize], step, *dt))),
            Form::Counts { events, window } => {
                let (start, first) = (words.len(), step - step % window);
                words.resize(start + self.width, 0);
                let counts: &mut [f32] = bytemuck::cast_slice_mut(&mut words[start..]);
                let events = events.starting_at(sample, first).iter().take_while(|event| event.step - first < *window);
                events.for_each(|event| counts[event.neuron as usize] += event.count);
            }
        }
    }
}

fn level(wave: &Wave, step: u32, dt: f64) -> f64 {
    let (time, has_come) = (f64::from(step) * dt, |time: f64| whole_steps(time, dt) <= step);
    match *wave {
        Wave::Steps { ref points } => {
            points[..points.partition_point(|point| has_come(point[0]))].last().map_or(0.0, |p| p[1])
        }
        Wave::Ramp { ref points } => {
            match points.split_at(points.partition_point(|point| point[0] <= time + GRID_SLACK * dt)) {
                ([.., from], [to, ..]) => from[1] + (to[1] - from[1]) * ((time - from[0]) / (to[0] - from[0])).max(0.0),
                ([.., only], []) | ([], [only, ..]) => only[1],
                ([], []) => 0.0,
            }
        }
        Wave::Pulses { start, width, period, count } => {
            let last = period.map_or(0.0, |_| count.map_or(f64::MAX, |count| f64::from(count) - 1.0));
            let onset = |number: f64| start + number * period.unwrap_or(0.0);
            let next = period.map_or(0.0, |period| ((time - start) / period).floor() + 1.0);
            let is_on = |number: f64| {
                (0.0..=last).contains(&number)
                    && has_come(onset(number))
                    && step - whole_steps(onset(number), dt) < whole_steps(width, dt)
            };
            f64::from(is_on(next) || is_on(next - 1.0))
        }
        Wave::Sine { frequency, mean, phase } => {
            mean + libm::sin(std::f64::consts::TAU * frequency * time / 1000.0 + phase)
        }
    }
}
