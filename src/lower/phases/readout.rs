//! Takes the model's `readout` and the phases, checks its part in each, and gives the planned readout.

use super::spec::PhaseSpec;
use crate::error::{Error, Result};
use crate::ir::{Classes, Phase, Readout};
use crate::lower::loading::loaded_run::{LoadedRun, READOUT};
use crate::model::{self, Classifier, ReadoutRole, Reward};

pub fn plan(loaded_run: &LoadedRun, specs: &[PhaseSpec], phases: &[Phase]) -> Result<Option<Readout>> {
    let model = loaded_run.model;
    for (spec, phase) in specs.iter().zip(phases) {
        check_rewards(model, spec, phase)?;
        if phase.role == Some(ReadoutRole::Predict) && spec.phase.order == model::Order::Shuffled {
            return Err(Error::at(spec.key("order"), "shuffled answers could not be matched with their samples"));
        } else if spec.phase.labels.is_some() && matches!(phase.role, None | Some(ReadoutRole::Predict)) {
            return Err(Error::at(spec.key("labels"), "the phase has no `readout` to use them"));
        }
    }
    let first = specs.iter().find(|spec| spec.phase.readout.is_some());
    let (settings, first) = match (&model.readout, first) {
        (Some(settings), Some(first)) => (settings, first),
        (None, None) => return Ok(None),
        (None, Some(spec)) => {
            return Err(Error::at(spec.key("readout"), "the model has no `[readout]`")
                .help("add that table, with `population` and `labels`"));
        }
        (Some(_), None) => {
            return Err(Error::at("readout", "no phase uses the readout")
                .help("add a phase with `readout = \"label\"` and one with `readout = \"test\"`"));
        }
    };
    if let Some((name, _)) = model.inputs.iter().find(|(_, input)| input.per_trial) {
        return Err(Error::at(format!("inputs.{name}.per_trial"), "the readout needs every trial to see every sample"));
    }
    let (name, names) = (&settings.population, || model.populations.keys());
    let population = names()
        .position(|known| known == name)
        .ok_or_else(|| Error::unknown("readout.population", "population", name, names()))?;
    let initial = initial(loaded_run, settings, first.phase.readout != Some(ReadoutRole::Label))?;
    if initial.is_none() && first.phase.readout != Some(ReadoutRole::Label) {
        return Err(Error::at(first.key("readout"), "no neuron has a label yet").help(
            "put a phase with `readout = \"label\"` before this one, `load` a run that has one, or use `groups`",
        ));
    }
    for (spec, phase) in specs.iter().zip(phases) {
        let role_key = spec.key("readout");
        match phase.role {
            Some(ReadoutRole::Test) if !spec.phase.frozen => {
                return Err(Error::at(role_key, "the network would learn from its test samples")
                    .help("add `frozen = true` to this phase"));
            }
            Some(ReadoutRole::Label) if matches!(settings.classifier, Classifier::Groups(_)) => {
                return Err(Error::at(role_key, "`groups` have their classes already"));
            }
            _ => {}
        }
    }
    Ok(Some(Readout { population, classifier: settings.classifier, initial }))
}

/// A rule that waits for the readout's verdict must get it, and a phase that gives one must have a taker.
fn check_rewards(model: &model::Model, spec: &PhaseSpec, phase: &Phase) -> Result<()> {
    let mut learning = model.projections.iter().zip(&phase.mode.learns).filter(|(_, learns)| **learns);
    let waits = |projection: &model::Projection| {
        projection.plasticity.iter().any(|rule| matches!(rule.reward, Some(Reward::Answer { .. })))
    };
    let message =
        match (learning.find(|((_, projection), _)| waits(projection)), phase.role == Some(ReadoutRole::Reward)) {
            (Some(_), true) if phase.mode.is_batched => {
                "each episode has its own reward, so they cannot form a `batch`".into()
            }
            (Some(((name, _), _)), false) => {
                format!("`{name}` learns from the answer, so the phase needs `readout = \"reward\"`")
            }
            (None, true) => "no rule that learns in this phase has `reward = { correct = ..., wrong = ... }`".into(),
            _ => return Ok(()),
        };
    Err(Error::at(spec.key("readout"), message))
}

fn initial(loaded_run: &LoadedRun, settings: &model::Readout, is_needed: bool) -> Result<Option<Classes>> {
    let size = loaded_run.model.populations[&settings.population].size as usize;
    let load = |shape: &[usize]| {
        loaded_run.trial(READOUT, is_needed, &Readout::saved_name(&settings.population, settings.classifier), shape)
    };
    Ok(match settings.classifier {
        Classifier::Groups(classes) if classes == 0 || !size.is_multiple_of(classes as usize) => {
            return Err(Error::at(
                "readout.classifier",
                format!("{size} neurons do not split evenly into {classes} groups"),
            ));
        }
        Classifier::Groups(classes) => {
            Some(Classes::Labels((0..size).map(|neuron| (neuron / (size / classes as usize)) as i32).collect()))
        }
        Classifier::Vote => {
            load(&[size])?.map(|labels| Classes::Labels(labels.into_iter().map(|label| label as i32).collect()))
        }
        Classifier::Linear => {
            load(&[0, size + 1])?.map(|rows| Classes::Coefficients(rows.into_iter().map(|x| x as f32).collect()))
        }
    })
}
