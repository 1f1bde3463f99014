//! Sources of spikes and of analog values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Array, Data, SpikeTable, Value};

/// A source of spikes or analog values. It has exactly one of `spikes`, `raster`, `events`, `values`, `wave`, `images`,
/// `features` and `feed`, or `poisson` alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Input {
    /// The number of channels.
    pub size: u32,
    /// Their height, width and channels, for convolution and pooling. They go by row, then column, then channel.
    pub shape: Option<[u32; 3]>,
    /// Gives trial r the sample r in every episode.
    #[serde(default)]
    pub per_trial: bool,
    /// Starts again from its first sample where another input has more of them, which otherwise is an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cycle: bool,

    /// Spike times.
    pub spikes: Option<Data<SpikeTable>>,
    /// Spike counts, by sample, step and channel.
    pub raster: Option<Data<Array>>,
    /// An event camera's recording, or a folder with one for each sample.
    pub events: Option<Data<SpikeTable>>,
    /// The camera's width and height.
    pub sensor: Option<[u32; 2]>,
    /// That of the times in a file of `spikes` or `events`.
    pub time_unit: Option<TimeUnit>,
    /// What each column of a table of `spikes` is: `time`, `neuron`, `sample`, or `-` for one to ignore. For `images`
    /// or `features`, the headings of the columns to take.
    pub columns: Option<Vec<String>>,
    /// The number that the first channel has in that table; by default 0.
    pub first_id: Option<u32>,
    /// The names that the channels have in that table, in their order.
    pub channels: Option<Vec<String>>,
    /// Drops the data that does not fit, which otherwise is an error: spikes and rows outside the episode, samples past
    /// the last trial, and what lies well beyond the `range`.
    #[serde(default)]
    pub crop: bool,
    /// Sends, in place of the spikes, their count in each window of this length. In a latency code, the time that the
    /// spikes are spread over.
    pub window: Option<f64>,

    /// The rate of Poisson spikes, which `values` or a `wave` multiply.
    pub poisson: Option<Value>,
    /// Analog values: a row for each `interval` and a column for each channel, for one sample or for each.
    pub values: Option<Data<Array>>,
    /// How long a row of `values` lasts; by default one step.
    pub interval: Option<f64>,
    /// An analog value that is a function of time.
    pub wave: Option<Wave>,
    /// Multiplies what an analog input sends; by default 1.
    pub amplitude: Option<Value>,

    /// One image for each sample. In an array of integers, white is 255.
    pub images: Option<Data<Array>>,
    /// A row of numbers for each sample.
    pub features: Option<Data<Array>>,
    /// The numbers that stand for the weakest and the strongest stimulus.
    pub range: Option<Range>,
    /// Gives each number several channels, each tuned to part of its range.
    pub tuning: Option<Tuning>,
    /// Gives each pixel an on and an off channel.
    pub filter: Option<Filter>,
    /// How the strength of a stimulus is sent; by default as a rate.
    pub code: Option<Code>,
    /// The rate of the strongest stimulus.
    pub max_rate: Option<f64>,
    /// The rate of all channels together, shared out by strength.
    pub total_rate: Option<f64>,
    /// In a latency code, a stimulus no stronger than this sends no spike; by default 0.
    pub cutoff: Option<f64>,

    /// What a program feeds between steps.
    pub feed: Option<Feed>,
}

impl Input {
    /// Whether it sends values, and not spikes.
    pub(crate) fn is_analog(&self) -> bool {
        match self.code {
            Some(code) => code == Code::Direct,
            None if self.poisson.is_some() => false,
            None => {
                self.values.is_some() || self.wave.is_some() || self.window.is_some() || self.feed == Some(Feed::Values)
            }
        }
    }
}

/// What a program feeds to an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Feed {
    /// Spike counts, for the next step only.
    Spikes,
    /// Analog values, which hold until others are fed.
    Values,
}

/// The unit of the times in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    /// Seconds.
    S,
    /// Milliseconds.
    Ms,
    /// Microseconds.
    Us,
}

impl TimeUnit {
    pub(crate) fn to_ms(self, time: f64) -> f64 {
        match self {
            Self::S => time * 1000.0,
            Self::Ms => time,
            Self::Us => time / 1000.0,
        }
    }
}

/// A function of the time since the start of the episode.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Wave {
    /// 0 at first, and then each level from its time on.
    Steps {
        /// Times and levels.
        points: Vec<[f64; 2]>,
    },
    /// Straight lines between the points, and level before and after them.
    Ramp {
        /// Times and levels.
        points: Vec<[f64; 2]>,
    },
    /// 1 during a pulse, and 0 otherwise.
    Pulses {
        /// When the first one starts.
        #[serde(default)]
        start: f64,
        /// How long each lasts.
        width: f64,
        /// From one start to the next; with none, there is one pulse.
        period: Option<f64>,
        /// By default they go on to the end.
        count: Option<u32>,
    },
    /// `mean + sin(2*pi*frequency*t + phase)`.
    Sine {
        /// In Hz.
        frequency: f64,
        /// The level that it swings about.
        #[serde(default)]
        mean: f64,
        /// In radians.
        #[serde(default)]
        phase: f64,
    },
}

impl Wave {
    /// Those that a sweep can change, by name.
    pub(crate) fn numbers(&mut self) -> Vec<(&'static str, &mut f64)> {
        match self {
            Self::Sine { frequency, mean, phase } => vec![("frequency", frequency), ("mean", mean), ("phase", phase)],
            Self::Pulses { start, width, period, .. } => {
                [("start", start), ("width", width)].into_iter().chain(period.as_mut().map(|x| ("period", x))).collect()
            }
            Self::Steps { .. } | Self::Ramp { .. } => Vec::new(),
        }
    }
}

/// How the strength of a stimulus is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// As the rate of Poisson spikes.
    Rate,
    /// As an analog value.
    Direct,
    /// As one spike, which comes sooner the stronger the stimulus is.
    Latency,
}

/// The numbers that stand for the weakest and the strongest stimulus.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected [low, high], a list of such pairs with one for each column, or \"auto\"")]
pub enum Range {
    /// Each column's extremes in the input's own file, or those that a loaded network learned with.
    Auto,
    /// The same for every column.
    #[serde(untagged)]
    Same([f64; 2]),
    /// A pair for each column.
    #[serde(untagged)]
    Each(Vec<[f64; 2]>),
}

/// Gaussian tuning curves whose centres go evenly from one end of the range to the other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    /// How many each number has.
    pub curves: u32,
    /// Their standard deviation, as a multiple of the distance between centres; by default 1.
    pub width: Option<f64>,
}

/// A difference of Gaussians. The on channel has its positive part, and the off channel its negative part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// The standard deviations of the centre and of the surround, in pixels.
    pub dog: [f64; 2],
    /// Multiplies the difference, which is then capped at 1; by default 1.
    pub gain: Option<f64>,
}
