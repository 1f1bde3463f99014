//! Names the files that a run may write, so that one of the user's that is in the way is found before the first step.

use std::collections::BTreeSet;

use crate::io::{CHECKPOINT, MODEL, OutputFolder, PREDICTIONS, SUMMARY, TRIALS};
use crate::ir::{Form, Plan, Readout};

pub fn file_names(plan: &Plan) -> BTreeSet<String> {
    let (mut arrays, mut files) = (Vec::new(), BTreeSet::from([SUMMARY, MODEL, CHECKPOINT].map(String::from)));
    for recording in &plan.recordings {
        arrays.push(recording.name.clone());
        arrays.extend(recording.neurons.as_ref().map(|_| format!("{}.neurons", recording.name)));
        files.extend(matches!(recording.form, Form::Spikes(_)).then(|| OutputFolder::unsorted(&recording.name)));
    }
    for projection in plan.recorded_weights.iter().map(|&index| &plan.projections[index]) {
        let kinds = [
            ("weights", true),
            ("edges", projection.shape.len() == 1),
            ("delays", projection.delays.len() > 1),
            ("integer_weights", plan.fixed_point.is_some()),
        ];
        arrays.extend(
            kinds.iter().filter(|(_, is_saved)| *is_saved).map(|(kind, _)| format!("{}.{kind}", projection.name)),
        );
    }
    for (index, population) in plan.populations.iter().enumerate() {
        arrays.extend(population.kept.iter().map(|&field| format!("{}.final", plan.fields[field].name)));
        if !plan.sweep.is_empty() {
            arrays.push(format!("{}.sweep.statistics", plan.population_name(index)));
            files.insert(TRIALS.into());
        }
    }
    if let Some(readout) = &plan.readout {
        arrays.push(Readout::saved_name(plan.population_name(readout.population), readout.classifier));
    }
    for phase in plan.phases.iter().filter(|phase| phase.role.is_some()) {
        arrays.extend(["predictions", "classes"].map(|kind| format!("{}.{kind}", phase.name)));
        files.extend((!plan.legend.classes.is_empty()).then(|| format!("{}{PREDICTIONS}", phase.name)));
    }
    files.into_iter().chain(arrays.iter().map(|array| format!("{array}.npy"))).collect()
}
