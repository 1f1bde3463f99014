//! Takes results, and gives those that are also written for spreadsheets: a row for each trial of a sweep, and a row
//! for each answer whose classes have names.

use super::results::Results;
use crate::analysis::readout::predictions_name;
use crate::analysis::statistics::{self, COLUMNS};
use crate::error::Result;
use crate::io::{OutputFolder, PREDICTIONS, TRIALS};
use crate::ir::Plan;
use crate::run::{Recorded, Recording};

impl Results {
    /// For a sweep, each statistic's name and its value in every trial, which is NaN where it has none.
    pub fn trial_statistics(&self) -> Result<Vec<(String, Vec<f64>)>> {
        let mut columns = Vec::new();
        for population in self.summary.network.populations.keys().filter(|_| !self.summary.sweep.is_empty()) {
            let Recorded::Floats(Recording { values: rows, .. }) =
                self.recording(&statistics::array_name(population))?.in_memory()?
            else {
                continue;
            };
            for (place, statistic) in COLUMNS.iter().enumerate() {
                let values = rows.iter().skip(place).step_by(COLUMNS.len()).copied().map(f64::from);
                columns.push((format!("{population}.{statistic}"), values.collect()));
            }
        }
        let phases = self.summary.phases.iter();
        columns.extend(
            phases.filter_map(|phase| Some((format!("{}.accuracy", phase.name), phase.accuracy_by_trial.clone()?))),
        );
        Ok(columns)
    }
}

/// A spreadsheet would take other text for a formula.
fn as_text(name: &str) -> String {
    if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.into() }
}

fn predictions_file(phase: &str) -> String {
    format!("{phase}{PREDICTIONS}")
}

/// The phases whose answers have names.
fn naming_phases(results: &Results) -> impl Iterator<Item = &str> {
    let phases = results.summary.phases.iter().filter(|_| !results.summary.legend.classes.is_empty());
    phases.map(|phase| phase.name.as_str()).filter(|phase| results.has(&predictions_name(phase)))
}

/// Those that a run of a plan may write.
pub fn planned_file_names(plan: &Plan) -> impl Iterator<Item = String> {
    let phases = plan.phases.iter().filter(|phase| phase.role.is_some() && !plan.legend.classes.is_empty());
    phases.map(|phase| predictions_file(&phase.name)).chain((!plan.sweep.is_empty()).then(|| TRIALS.into()))
}

/// Those that [`save`] writes.
pub fn file_names(results: &Results) -> impl Iterator<Item = String> {
    naming_phases(results).map(predictions_file).chain((!results.summary.sweep.is_empty()).then(|| TRIALS.into()))
}

pub fn save(results: &Results, folder: &OutputFolder) -> Result<()> {
    if !results.summary.sweep.is_empty() {
        save_trials(results, folder)?;
    }
    naming_phases(results).try_for_each(|phase| save_predictions(results, folder, phase))
}

fn save_trials(results: &Results, folder: &OutputFolder) -> Result<()> {
    let (summary, statistics) = (&results.summary, results.trial_statistics()?);
    let names = summary.sweep.keys().chain(statistics.iter().map(|(name, _)| name));
    folder.write(TRIALS, |file| {
        let mut table = csv::Writer::from_writer(file);
        table.write_record(["trial".into()].into_iter().chain(names.map(|name| as_text(name))))?;
        for trial in 0..summary.trials {
            let swept = summary.sweep.values().map(|values| values[trial]);
            let measured =
                statistics.iter().map(|(_, values)| values.get(trial).map(|x| *x as f32).filter(|x| !x.is_nan()));
            table.serialize((summary.first_trial + trial, Vec::from_iter(swept), Vec::from_iter(measured)))?;
        }
        table.flush()
    })
}

fn save_predictions(results: &Results, folder: &OutputFolder, phase: &str) -> Result<()> {
    let recorded = results.recording(&predictions_name(phase))?.in_memory()?;
    let Recorded::Signed(answers) = recorded else { return Ok(()) };
    let names = Vec::from_iter(results.summary.legend.classes.iter().map(|name| as_text(name)));
    let episodes = answers.shape.last().map_or(1, |episodes| *episodes.max(&1));
    folder.write(&predictions_file(phase), |file| {
        let mut table = csv::Writer::from_writer(file);
        table.write_record(["trial", "episode", "class"])?;
        for (at, class) in answers.values.iter().enumerate() {
            table.serialize((
                results.summary.first_trial + at / episodes,
                at % episodes,
                names.get(*class as usize),
            ))?;
        }
        table.flush()
    })
}
