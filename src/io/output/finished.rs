//! Tells the files of a finished run from a user's own in the same folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::names::{MODEL, PREDICTIONS, REPORT, SUMMARY, TRIALS};

/// What tells a run's summary from any other `summary.json`, and decides which files go with it.
#[derive(Deserialize)]
struct Contents {
    #[serde(rename = "spikelet_version")]
    _version: IgnoredAny,
    axes: BTreeMap<String, IgnoredAny>,
    sweep: Option<IgnoredAny>,
    classes: Option<IgnoredAny>,
}

/// `None` if the folder holds no finished run.
pub fn files(folder: &Path) -> Option<BTreeSet<String>> {
    let Contents { axes, sweep, classes, .. } = serde_json::from_slice(&fs::read(folder.join(SUMMARY)).ok()?).ok()?;
    let arrays = axes.keys().map(|array| format!("{array}.npy"));
    let tables = axes.keys().map(|array| format!("{array}.csv"));
    let tables = tables.filter(|name| classes.is_some() && name.ends_with(PREDICTIONS));
    // A run saves its model with the folder that the model's paths start at.
    let has_model =
        fs::read_to_string(folder.join(MODEL)).is_ok_and(|text| text.lines().any(|line| line.starts_with("folder = ")));
    let others =
        [(SUMMARY, true), (MODEL, has_model), (TRIALS, sweep.is_some()), (REPORT, is_report(&folder.join(REPORT)))];
    let others = others.into_iter().filter(|(_, is_written)| *is_written).map(|(name, _)| name.into());
    Some(arrays.chain(tables).chain(others).collect())
}

pub fn is_report(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(1024).read_to_end(&mut head)).is_ok()
        && String::from_utf8_lossy(&head).contains("<title>Spikelet report</title>")
}
