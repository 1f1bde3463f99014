//! The names of the files that every run may write.

pub const SUMMARY: &str = "summary.json";
pub const MODEL: &str = "model.toml";
pub const CHECKPOINT: &str = "checkpoint.bin";
pub const TRIALS: &str = "trials.csv";
/// It follows a phase's name.
pub const PREDICTIONS: &str = ".predictions.csv";
pub const REPORT: &str = "report.html";
