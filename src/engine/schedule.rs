//! The ways in which the fast engines share out their work.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// How an engine shares out the work. It changes the speed, and never a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Schedule {
    /// GPU: one dispatch for each stage of each step.
    Plain,
    /// GPU: one or two dispatches for all the steps of the shortest delay.
    Window,
    /// GPU: a workgroup runs many steps of one trial.
    Workgroup,
    /// GPU: a thread runs many steps of one small trial.
    Thread,
    /// CPU: SIMD lanes hold neurons, and threads take whole trials.
    Neurons,
    /// CPU: SIMD lanes hold neurons, and threads take slices of each population.
    Slices,
    /// CPU: SIMD lanes hold trials.
    Trials,
}

impl Schedule {
    /// Every schedule.
    pub const ALL: [Self; 7] =
        [Self::Plain, Self::Window, Self::Workgroup, Self::Thread, Self::Neurons, Self::Slices, Self::Trials];

    /// Those of the `gpu` engine.
    pub(crate) const GPU: [Self; 4] = [Self::Plain, Self::Window, Self::Workgroup, Self::Thread];

    /// Whether it belongs to the `gpu` engine, and not to `cpu`.
    pub fn is_for_gpu(self) -> bool {
        Self::GPU.contains(&self)
    }

    pub(crate) fn refuse(self, reason: &str) -> Error {
        Error::Schedule(format!(
            "the `{self}` schedule cannot run this model: {reason}; leave the choice to the engine"
        ))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let unknown = || Error::unknown_name("schedule", name, Self::ALL.map(|schedule| schedule.to_string()));
        Self::ALL.into_iter().find(|schedule| schedule.to_string() == name).ok_or_else(unknown)
    }
}
