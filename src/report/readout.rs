//! Figures of the readout's answers.

use serde_json::json;

use super::figure::{Figure, block_map, line, text};
use super::run::Run;
use crate::error::Result;

const SECTION: &str = "Accuracy";
/// Up to this many classes, each cell has room for its number.
const LABELLED: usize = 12;

pub fn figures(run: &Run) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for phase in &run.summary.phases {
        let (name, Some(accuracy)) = (&phase.name, phase.accuracy) else { continue };
        let Some((answers, truths)) =
            run.array(&format!("{name}.predictions"))?.zip(run.array(&format!("{name}.classes"))?)
        else {
            continue;
        };
        let (answers, truths): (&[i32], &[i32]) =
            (bytemuck::cast_slice(answers.words()), bytemuck::cast_slice(truths.words()));
        let pairs = || truths.iter().cycle().zip(answers).filter(|(truth, answer)| **truth >= 0 && **answer >= 0);
        let classes = truths.iter().chain(answers).fold(0, |most, class| most.max(*class)) as usize + 1;
        let mut counts = std::collections::BTreeMap::<_, f32>::new();
        let all = (0..classes.min(run.points.isqrt()))
            .flat_map(|row| (0..classes.min(run.points.isqrt())).map(move |column| [row, column]));
        counts.extend(all.map(|cell| (cell, 0.0)));
        pairs().for_each(|(truth, answer)| *counts.entry([*truth as usize, *answer as usize]).or_default() += 1.0);
        let (mut map, note) = block_map("samples", [classes; 2], run.points, counts.into_iter());
        map["texttemplate"] = (classes <= LABELLED).then_some("%{z}").into();
        let silent = answers.len() - pairs().count();
        let confusion =
            Figure::new(SECTION, format!("{name}: {:.2}% correct", 100.0 * accuracy), ["answer", "true class"]);
        let names = &run.summary.legend.classes;
        let tick = |class: usize| names.get(class).map_or(class.to_string(), |name| text(name));
        let axes = ["xaxis", "yaxis"].into_iter().filter(|_| classes <= 2 * LABELLED);
        let confusion = axes.fold(confusion, |figure, axis| {
            (figure.set(&format!("{axis}.tickvals"), Vec::from_iter(0..classes)))
                .set(&format!("{axis}.ticktext"), Vec::from_iter((0..classes).map(tick)))
                .set(&format!("{axis}.automargin"), true)
        });
        figures.push(
            confusion
                .trace(map)
                .set("yaxis.autorange", "reversed")
                .note(note)
                .note((run.summary.trials > 1).then(|| "Summed over the trials.".into()))
                .note((silent > 0).then(|| format!("{silent} samples got no answer."))),
        );

        let stretch = truths.len().div_ceil(50).max(100);
        let share = |first: usize| {
            let own = first..truths.len().min(first + stretch);
            let trials = answers.chunks_exact(truths.len());
            let correct = trials.flat_map(|trial| own.clone().filter(|at| trial[*at] == truths[*at])).count();
            ((own.start + own.end) as f64 / 2.0, 100.0 * correct as f32 / (own.len() * run.summary.trials) as f32)
        };
        let course = Figure::new(SECTION, format!("Accuracy through {name}"), ["episode", "correct (%)"]);
        let course =
            course.set("yaxis.range", json!([0, 101])).note(Some(format!("In stretches of {stretch} episodes.")));
        let points = Vec::from_iter((0..truths.len()).step_by(stretch).map(share));
        figures.extend((points.len() > 2).then(|| course.trace(line("correct", &points))));
    }
    Ok(figures)
}
