//! The count of an input's data that is not played as it is.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a phase leaves out of an input's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dropped {
    /// Spikes outside the episode.
    pub spikes: u64,
    /// Rows of values past the episode's end.
    pub rows: u64,
    /// Samples past the last episode or, with `per_trial`, past the last trial.
    pub samples: u64,
    /// Numbers that were clipped to their range.
    pub clipped: u64,
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = [
            (self.spikes, "spikes cropped"),
            (self.rows, "rows cropped"),
            (self.samples, "samples not reached"),
            (self.clipped, "numbers clipped"),
        ];
        let parts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}
