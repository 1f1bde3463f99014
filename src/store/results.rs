//! What a finished run gives, and how a program reads it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stamp::FileStamp;
use super::summary::Summary;
use crate::analysis::diagnosis::Evidence;
use crate::error::{Error, Result};
use crate::run::{Recorded, Recording};

/// The version of the files that [`Results::save`] writes.
pub(super) const FORMAT_VERSION: u32 = 1;

/// A finished run. Serialise it to send it to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// The contents of `summary.json`.
    pub summary: Summary,
    /// Each trial's part of the digest. It does not depend on the trials that ran beside it.
    pub trial_digests: Vec<u64>,
    /// The text of [`Simulation::with_source`](crate::Simulation::with_source), saved as `model.toml`.
    pub model: Option<String>,
    pub(crate) recordings: BTreeMap<String, Recorded>,
    /// What the diagnosis rests on, for joining parts.
    #[serde(rename = "signs")]
    pub(super) evidence: Evidence,
    /// For each recording that is in a file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) stamps: BTreeMap<String, FileStamp>,
}

impl Results {
    /// The names of the recordings, such as `out.spikes`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.recordings.keys().map(String::as_str)
    }

    /// Recorded spikes, counts or edges.
    pub fn integers(&self, name: &str) -> Result<&Recording<u32>> {
        match self.recording(name)? {
            Recorded::Integers(recording) => Ok(recording),
            other => Err(misread(name, other)),
        }
    }

    /// Recorded state or weights.
    pub fn floats(&self, name: &str) -> Result<&Recording<f32>> {
        match self.recording(name)? {
            Recorded::Floats(recording) => Ok(recording),
            other => Err(misread(name, other)),
        }
    }

    /// Predictions, the classes of neurons, or the integer weights of a run in fixed point.
    pub fn signed(&self, name: &str) -> Result<&Recording<i32>> {
        match self.recording(name)? {
            Recorded::Signed(recording) => Ok(recording),
            other => Err(misread(name, other)),
        }
    }

    /// A copy with the recordings read from their files.
    pub fn in_memory(&self) -> Result<Self> {
        let read = |name: &String| Ok((name.clone(), self.recording(name)?.in_memory()?));
        let recordings = self.recordings.keys().map(read).collect::<Result<_>>()?;
        let (summary, trial_digests, model) = (self.summary.clone(), self.trial_digests.clone(), self.model.clone());
        Ok(Self { summary, trial_digests, model, recordings, evidence: self.evidence.clone(), stamps: BTreeMap::new() })
    }

    /// A recording of any type. One whose file has since been replaced or removed is an error.
    pub fn recording(&self, name: &str) -> Result<&Recorded> {
        let recorded = self.recordings.get(name).ok_or_else(|| Error::unknown_name("recording", name, self.names()))?;
        if let (Recorded::Saved(path), Some(stamp)) = (recorded, self.stamps.get(name)) {
            stamp.check(path)?;
        }
        Ok(recorded)
    }

    /// Whether there is a recording of this name.
    pub fn has(&self, name: &str) -> bool {
        self.recordings.contains_key(name)
    }
}

/// The error for a recording that was asked for as another type.
fn misread(name: &str, recorded: &Recorded) -> Error {
    Error::Usage(match recorded {
        Recorded::Integers(_) => format!("`{name}` holds integers; read it with `integers`"),
        Recorded::Floats(_) => format!("`{name}` holds floats; read it with `floats`"),
        Recorded::Signed(_) => format!("`{name}` holds signed integers; read it with `signed`"),
        Recorded::Saved(path) => format!("`{name}` is not in memory, but in {}", path.display()),
    })
}
