//! Takes the phases' labels, and gives each sample's class and the names of the classes.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::spec::PhaseSpec;
use crate::data::{Labels, spelling};
use crate::error::{Error, Result, suggest};
use crate::ir::Phase;
use crate::lower::loading::loaded_run::LoadedRun;
use crate::model::{Classifier, Readout, ReadoutRole, natural_order};

const MAX_CLASSES: u32 = 65_536;

/// Fills in the phases' labels, and returns the names of the classes. `earlier` are those of a run that is loaded.
/// `samples` has the number of samples in each phase.
pub fn label(
    loaded_run: &LoadedRun,
    earlier: Vec<String>,
    specs: &[PhaseSpec],
    samples: &[u32],
    phases: &mut [Phase],
) -> Result<Vec<String>> {
    let Some(settings) = &loaded_run.model.readout else { return Ok(Vec::new()) };
    let is_refitted = phases.iter().find_map(|phase| phase.role) == Some(ReadoutRole::Label);
    let mut labelled = Vec::new();
    for ((spec, phase), samples) in specs.iter().zip(phases).zip(samples) {
        if !matches!(phase.role, None | Some(ReadoutRole::Predict)) {
            labelled.push((load(loaded_run, settings, spec, *samples as usize)?, phase));
        }
    }
    let known = if is_refitted { &[] } else { &earlier[..] };
    loaded_run.model.question(|| check_spellings(known, labelled.iter().map(|(labels, _)| labels)))?;
    let groups = if let Classifier::Groups(groups) = settings.classifier { Some(groups) } else { None };
    let is_untaught = earlier.is_empty() && labelled.iter().all(|(_, phase)| phase.role == Some(ReadoutRole::Test));
    let taught =
        (labelled.iter()).filter(|(_, phase)| phase.role != Some(ReadoutRole::Test) || is_untaught && groups.is_some());
    let mut new = Vec::from_iter(taught.flat_map(|((_, labels), _)| labels.names.clone()));
    new.sort_by_cached_key(|name| natural_order(name));
    let names = IndexSet::from_iter(earlier.into_iter().filter(|_| !is_refitted).chain(new));
    if let Some(groups) = groups.filter(|groups| !names.is_empty() && names.len() != *groups as usize) {
        let message = format!("there are {groups} groups for {} classes with names", names.len());
        return Err(Error::at("readout.classifier", message).help("give as many, or number the classes yourself"));
    }
    for ((key, labels), phase) in labelled {
        phase.labels = numbers(&key, &labels, &names, groups.unwrap_or(MAX_CLASSES))?;
    }
    Ok(Vec::from_iter(names))
}

/// Refuses names that differ only in case, spacing or Unicode form: they could be one class, or two.
fn check_spellings<'a>(earlier: &'a [String], all: impl Iterator<Item = &'a (String, Labels)>) -> Result<()> {
    let mut known = HashMap::<_, _>::from_iter(earlier.iter().map(|name| (spelling(name), name)));
    for (key, labels) in all {
        for (number, name) in labels.names.iter().enumerate() {
            let other = *known.entry(spelling(name)).or_insert(name);
            if other != name && !earlier.contains(name) {
                let sample = labels.numbers.find(0, |label| label == number as f64).unwrap_or(0);
                let message = format!(
                    "the labels {name:?} and {other:?} differ only in case, spacing or Unicode form; \
                     write one class in one way, or give two classes names that differ more"
                );
                return Err(Error::data(labels.numbers.place(key, sample), message));
            }
        }
    }
    Ok(())
}

/// Also returns their key.
fn load(loaded_run: &LoadedRun, settings: &Readout, spec: &PhaseSpec, samples: usize) -> Result<(String, Labels)> {
    let phase = &spec.phase;
    let (key, data) = match (&phase.labels, &settings.labels) {
        (Some(data), _) => (spec.key("labels"), data),
        (None, Some(data)) if phase.data.is_empty() => ("readout.labels".to_owned(), data),
        (None, Some(_)) => {
            return Err(Error::at(spec.key("data"), "the phase has its own samples, but not its own `labels`")
                .help("add the file with their classes as `labels`"));
        }
        (None, None) => {
            return Err(Error::at(spec.key("readout"), "it needs `labels`").help("give them here or in `[readout]`"));
        }
    };
    let labels = loaded_run.loader.labels(&key, data, samples)?;
    if labels.numbers.len() != samples {
        let message =
            format!("there are {} labels for the {samples} samples of phase `{}`", labels.numbers.len(), phase.name);
        return Err(
            Error::at(key, message).help("give one class for each sample; `FILE#HEADING` takes one column of a table")
        );
    }
    Ok((key, labels))
}

fn numbers(key: &str, labels: &Labels, names: &IndexSet<String>, most: u32) -> Result<Arc<[u32]>> {
    if labels.names.is_empty() != names.is_empty() {
        let (these, those) = if names.is_empty() { ("names", "numbers") } else { ("numbers", "names") };
        return Err(Error::at(key, format!("these labels are {these}, but the classes that were learned are {those}")));
    } else if names.len() > most as usize {
        return Err(Error::at(key, format!("there are {} classes, and the classifier takes {most}", names.len())));
    }
    let class = |(sample, label): (usize, f64)| {
        let class = match labels.names.get(label as usize) {
            Some(name) => (names.get_index_of(name).map(|class| class as u32))
                .ok_or_else(|| format!("no sample of the class {name:?} was learned; {}", suggest(name, names))),
            None if label.fract() == 0.0 && (0.0..most.into()).contains(&label) => Ok(label as u32),
            None => Err(format!(
                "the label {} is not a whole number from 0 to {}",
                labels.numbers.origin.quote(0, label),
                most - 1
            )),
        };
        class.map_err(|message| Error::data(labels.numbers.place(key, sample), message))
    };
    labels.numbers.iter().enumerate().map(class).collect()
}
