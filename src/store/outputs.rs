//! Takes a run before its first step, and gives it a folder. A file of the user's that is in the way is found now.

use std::collections::BTreeSet;
use std::io::Write;

use super::array_writer::array_file;
use super::observers::{ObservedRun, Observers};
use super::origin::Origin;
use super::{final_state, recorder, tables};
use crate::error::{Error, Result};
use crate::io::{self, CHECKPOINT, MODEL, OutputFolder, SUMMARY};
use crate::ir::Plan;
use crate::run::Observer;

/// Sends the recordings to `folder`, and saves the model's text there.
pub fn record_to(run: &mut ObservedRun, origin: &Origin, folder: &OutputFolder) -> Result<()> {
    if run.observer.recorder.is_some() {
        return Err(Error::Usage("the recordings have begun; choose their folder before the first step".into()));
    }
    prepare(folder, &run.driver.instance.plan, origin)?;
    if let Some(text) = &origin.source {
        folder.write(MODEL, |file| file.write_all(text.as_bytes()))?;
    }
    run.observer.start_recorder(&run.driver.instance, Some(folder.clone())).map(drop)
}

/// Checks that the folder can take this run, and then clears it of one that is to be overwritten.
pub fn prepare(folder: &OutputFolder, plan: &Plan, origin: &Origin) -> Result<()> {
    let data_files = Vec::from_iter(plan.files.iter().map(|(path, _)| path.as_path()));
    let bytes = recorder::fixed_bytes(plan) + plan.final_weight_bytes();
    let begun = folder.begin(&file_names(plan), &data_files, bytes);
    begun.map_err(|error| io::locate(error, origin.model.file.as_deref()))
}

/// All that a run may write. Whatever writes a file also names it.
fn file_names(plan: &Plan) -> BTreeSet<String> {
    let arrays = Observers::array_names(plan).into_iter().chain(final_state::array_names(plan));
    let mut files = BTreeSet::from([SUMMARY, MODEL, CHECKPOINT].map(String::from));
    files.extend(arrays.map(|array| array_file(&array)));
    files.extend(recorder::scratch_files(plan));
    files.extend(tables::planned_file_names(plan));
    files
}
