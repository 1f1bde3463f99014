//! What a comparison of an engine with the reference can find, and how that reads.

use std::fmt;

use crate::run::{Backend, Position};

/// On a device that fails the self-test, one step may move a value this far, as a share of its array's largest.
pub const TOLERANCE: f32 = 1e-4;

/// How one engine compares with the reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The engine.
    pub backend: Backend,
    /// The verdict.
    pub outcome: Outcome,
}

/// The verdict on one engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Every bit is the same, with this digest.
    Equal(String),
    /// The device fails the self-test, but each step from the reference's state lands within 1 part in 10,000.
    Close {
        /// The largest error of a step, as a share of the largest value of its array.
        worst: f32,
        /// Steps in which a neuron at its threshold went the other way.
        borderline_steps: u64,
    },
    /// It gives another result.
    Differs(Difference),
    /// The state agrees, but this recording or figure does not.
    ResultDiffers(String),
}

/// The first word in which an engine differs from the reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The step after which it was seen.
    pub position: Position,
    /// The trial.
    pub trial: usize,
    /// Such as `out.v` or `learn.weights`.
    pub variable: String,
    /// The neuron or, for weights, the synapse, counted by source, then delay, then target.
    pub element: usize,
    /// The reference's value, then the engine's.
    pub values: [String; 2],
}

impl Outcome {
    /// Whether the engine can be trusted with this model.
    pub fn passed(&self) -> bool {
        matches!(self, Self::Equal(_) | Self::Close { .. })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal(digest) => write!(f, "equal to the reference, digest {digest}"),
            Self::Close { worst, borderline_steps } => write!(
                f,
                "the device fails the self-test, so its bits may differ; single steps are off by at most {worst:.1e} \
                 (allowed {TOLERANCE:e}), and {borderline_steps} differ in a spike"
            ),
            Self::Differs(Difference { position, trial, variable, element, values: [expected, found] }) => write!(
                f,
                "DIFFERS at phase {}, episode {}, step {}: `{variable}` of {} {element} in trial {trial} is {found}, \
                 where the reference has {expected}",
                position.phase,
                position.episode,
                position.step,
                if variable.ends_with(".weights") { "synapse" } else { "neuron" }
            ),
            Self::ResultDiffers(name) => write!(f, "DIFFERS in `{name}`, although its state is equal"),
        }
    }
}
