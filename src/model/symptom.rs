//! What a diagnosis can find.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Symptom {
    /// A population never fires.
    Silent,
    /// A population hardly fires, although the one that drives it does.
    DiesOut,
    /// A population fires about as fast as it can.
    Saturated,
    /// Many neurons never fire, while the others fire often.
    DeadNeurons,
    /// One neuron fires most of a population's spikes.
    OneWinner,
    /// Many samples evoke no spike.
    Unanswered,
    /// The neurons all answer the same samples.
    SameAnswers,
    /// Nearly all weights have run into one bound.
    AtBound,
    /// Plastic weights have not moved.
    NotLearning,
    /// The step is long for a time constant.
    CoarseStep,
    /// In fixed point, a variable can stop well short of its steady level.
    DeadBand,
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
