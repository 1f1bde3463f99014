//! The results that are also written for spreadsheets.

use super::Results;
use super::results::Recorded;
use crate::error::Result;
use crate::io::{OutputFolder, PREDICTIONS, TRIALS};

/// A spreadsheet would take other text for a formula.
fn as_text(name: &str) -> String {
    if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.into() }
}

impl Results {
    /// The phases whose answers have names.
    fn naming_phases(&self) -> impl Iterator<Item = &String> {
        let phases = self.summary.phases.iter().filter(|_| !self.summary.legend.classes.is_empty());
        phases.map(|phase| &phase.name).filter(|phase| self.has(&format!("{phase}.predictions")))
    }

    pub(super) fn table_names(&self) -> impl Iterator<Item = String> {
        let trials = (!self.summary.sweep.is_empty()).then(|| TRIALS.into());
        self.naming_phases().map(|phase| format!("{phase}{PREDICTIONS}")).chain(trials)
    }

    pub(super) fn save_tables(&self, folder: &OutputFolder) -> Result<()> {
        if !self.summary.sweep.is_empty() {
            self.save_trials(folder)?;
        }
        self.naming_phases().try_for_each(|phase| self.save_predictions(folder, phase))
    }

    fn save_trials(&self, folder: &OutputFolder) -> Result<()> {
        let (summary, statistics) = (&self.summary, self.trial_statistics()?);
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

    fn save_predictions(&self, folder: &OutputFolder, phase: &str) -> Result<()> {
        let recorded = self.recording(&format!("{phase}.predictions"))?.in_memory()?;
        let Recorded::Signed(answers) = recorded else { return Ok(()) };
        let names = Vec::from_iter(self.summary.legend.classes.iter().map(|name| as_text(name)));
        let episodes = answers.shape.last().map_or(1, |episodes| *episodes.max(&1));
        folder.write(&format!("{phase}{PREDICTIONS}"), |file| {
            let mut table = csv::Writer::from_writer(file);
            table.write_record(["trial", "episode", "class"])?;
            for (at, class) in answers.values.iter().enumerate() {
                table.serialize((
                    self.summary.first_trial + at / episodes,
                    at % episodes,
                    names.get(*class as usize),
                ))?;
            }
            table.flush()
        })
    }
}
