//! The observer that takes a population's spike counts, fits the classifier to them, and answers with it.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::linear;
use crate::error::Result;
use crate::ir::{Classes, Plan, Readout};
use crate::model::{Classifier, ReadoutRole};
use crate::run::{FinishedSpan, Instance, NamedArray, Observer, Recorded, Recording};

/// Checkpoints hold the names of its fields.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Decoder {
    /// For each trial.
    classes: Vec<Classes>,
    /// For a vote: each class seen in the labelling phase under way.
    responses: BTreeMap<u32, Response>,
    /// For a linear fit: each trial's counts in that phase, and the classes of its samples.
    counts: Vec<Vec<u16>>,
    labels: Vec<u32>,
    /// By phase, for those that answer.
    answers: BTreeMap<usize, Answers>,
    /// Whether each trial answered the last episode correctly.
    was_correct: Vec<bool>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Response {
    samples: u64,
    /// For each trial and neuron.
    spikes: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Answers {
    /// For each trial and episode; -1 for none.
    given: Vec<i32>,
    /// For each trial.
    correct: Vec<u32>,
}

impl Decoder {
    pub fn new(plan: &Plan) -> Self {
        let Some(readout) = &plan.readout else { return Self::default() };
        let classes = readout.initial.iter().flat_map(|classes| vec![classes.clone(); plan.trials]).collect();
        Self { classes, was_correct: vec![false; plan.trials], ..Self::default() }
    }

    /// Keeps each trial's `counts` in a sample of this class, one of `samples`, for a linear fit.
    fn keep_sample<'a>(&mut self, class: u32, samples: usize, counts: impl ExactSizeIterator<Item = &'a [u32]>) {
        self.labels.push(class);
        self.counts.resize_with(counts.len(), Vec::new);
        for (kept, counts) in self.counts.iter_mut().zip(counts) {
            if kept.is_empty() {
                kept.reserve_exact(samples * counts.len());
            }
            kept.extend(counts.iter().map(|count| u16::try_from(*count).unwrap_or(u16::MAX)));
        }
    }

    /// Adds each trial's `counts` to how its neurons respond to this class, for a vote.
    fn add_response<'a>(&mut self, class: u32, neurons: usize, counts: impl ExactSizeIterator<Item = &'a [u32]>) {
        let response = self.responses.entry(class).or_default();
        response.samples += 1;
        response.spikes.resize(counts.len() * neurons, 0);
        response.spikes.iter_mut().zip(counts.flatten()).for_each(|(sum, count)| *sum += u64::from(*count));
    }

    /// Classifies each trial's `counts` in an episode of a phase, whose true class may be known.
    fn classify<'a>(
        &mut self,
        plan: &Plan,
        phase: usize,
        episode: usize,
        class: Option<u32>,
        counts: impl Iterator<Item = &'a [u32]>,
    ) {
        let episodes = plan.phases[phase].episodes as usize;
        let none_yet = || Answers { given: vec![-1; plan.trials * episodes], correct: vec![0; plan.trials] };
        let answers = self.answers.entry(phase).or_insert_with(none_yet);
        for (trial, (counts, classes)) in counts.zip(&self.classes).enumerate() {
            let answer = answer(classes, counts);
            answers.given[trial * episodes + episode] = answer.map_or(-1, |class| class as i32);
            self.was_correct[trial] = answer.is_some() && answer == class;
            answers.correct[trial] += u32::from(self.was_correct[trial]);
        }
    }

    fn fit(&mut self, trials: usize, classifier: Classifier, neurons: usize) {
        let (responses, counts, labels) =
            (std::mem::take(&mut self.responses), std::mem::take(&mut self.counts), std::mem::take(&mut self.labels));
        let label = |neuron: usize| {
            let means = responses
                .iter()
                .map(|(class, response)| (*class, response.spikes[neuron] as f64 / response.samples as f64));
            strongest(means.filter(|(_, mean)| *mean > 0.0)).map_or(-1, |class| class as i32)
        };
        self.classes = match classifier {
            Classifier::Linear => {
                counts.par_iter().map(|counts| Classes::Coefficients(linear::fit(counts, neurons, &labels))).collect()
            }
            _ => (0..trials)
                .map(|trial| Classes::Labels((trial * neurons..(trial + 1) * neurons).map(label).collect()))
                .collect(),
        };
    }

    /// Each trial's share of correct answers in a phase that has labels to compare them with.
    pub fn accuracies(&self, plan: &Plan, index: usize) -> Option<Vec<f64>> {
        let (phase, answers) = (&plan.phases[index], self.answers.get(&index)?);
        let share = |correct: &u32| f64::from(*correct) / f64::from(phase.episodes);
        (!phase.labels.is_empty()).then(|| answers.correct.iter().map(share).collect())
    }
}

impl Observer for Decoder {
    type State = Self;

    fn array_names(plan: &Plan) -> Vec<String> {
        let phases = plan.phases.iter().filter(|phase| phase.role.is_some());
        let of_phases = phases.flat_map(|phase| [predictions_name(&phase.name), true_classes_name(&phase.name)]);
        of_phases.chain(plan.readout.as_ref().map(|readout| classifier_name(plan, readout))).collect()
    }

    fn observe(&mut self, &FinishedSpan { plan, threads, span, first_episode, seen }: &FinishedSpan) -> Result<()> {
        let phase = &plan.phases[span.phase];
        let (Some(readout), Some(role), true) = (&plan.readout, phase.role, span.end) else { return Ok(()) };
        let field = plan.populations[readout.population].count;
        let Some(&probe) = phase.probes.iter().find(|&&probe| plan.probes[probe].field == field) else { return Ok(()) };
        let (neurons, episodes) = (plan.size_of(field), phase.episodes as usize);
        for (offset, episode) in span.episodes.iter().enumerate() {
            let class = phase.labels.get(episode.sample as usize).copied();
            let counts = (0..plan.trials).map(|trial| seen.episode(probe, trial, offset));
            match class.filter(|_| role == ReadoutRole::Label) {
                Some(class) if readout.classifier == Classifier::Linear => self.keep_sample(class, episodes, counts),
                Some(class) => self.add_response(class, neurons, counts),
                None => self.classify(plan, span.phase, first_episode as usize + offset, class, counts),
            }
        }
        if role == ReadoutRole::Label && first_episode as usize + span.episodes.len() == episodes {
            threads.install(|| self.fit(plan.trials, readout.classifier, neurons));
        }
        Ok(())
    }

    fn correct_answers(&self) -> &[bool] {
        &self.was_correct
    }

    fn save(&mut self, _: &Instance) -> Result<Self> {
        Ok(self.clone())
    }

    fn restore(&mut self, _: &Instance, state: &Self) -> Result<()> {
        self.clone_from(state);
        Ok(())
    }

    /// The answers, the true classes, and what the classifier knows.
    fn finish(self, plan: &Plan, _: &[Vec<u32>]) -> Result<Vec<NamedArray>> {
        let Some(readout) = &plan.readout else { return Ok(Vec::new()) };
        let mut arrays = vec![classifier_array(plan, readout, self.classes)];
        for (phase, Answers { given, .. }) in self.answers {
            let given = Recording { shape: vec![plan.trials, given.len() / plan.trials], values: given };
            let name = predictions_name(&plan.phases[phase].name);
            arrays.push(NamedArray::new(name, &["trial", "episode"], Recorded::Signed(given)));
        }
        for (index, phase) in plan.phases.iter().enumerate() {
            if phase.role != Some(ReadoutRole::Label) && !phase.labels.is_empty() {
                let class = |episode| phase.labels[plan.episode(index, episode).sample as usize] as i32;
                let values = (0..phase.episodes).map(class).collect();
                let classes = Recorded::Signed(Recording { shape: vec![phase.episodes as usize], values });
                arrays.push(NamedArray::new(true_classes_name(&phase.name), &["episode"], classes));
            }
        }
        Ok(arrays)
    }
}

pub fn predictions_name(phase: &str) -> String {
    format!("{phase}.predictions")
}

fn true_classes_name(phase: &str) -> String {
    format!("{phase}.classes")
}

fn classifier_name(plan: &Plan, readout: &Readout) -> String {
    Readout::saved_name(plan.population_name(readout.population), readout.classifier)
}

/// What each trial's classifier knows: each neuron's class, or each class's coefficients.
fn classifier_array(plan: &Plan, readout: &Readout, of_trials: Vec<Classes>) -> NamedArray {
    let (mut labels, mut coefficients) = (Vec::new(), Vec::new());
    for classes in of_trials {
        match classes {
            Classes::Labels(own) => labels.extend(own),
            Classes::Coefficients(own) => coefficients.extend(own),
        }
    }
    let (name, neurons) = (classifier_name(plan, readout), plan.size_of(plan.populations[readout.population].count));
    match coefficients.len() / (plan.trials * (neurons + 1)) {
        0 => {
            let labels = Recording { shape: vec![plan.trials, neurons], values: labels };
            NamedArray::new(name, &["trial", "neuron"], Recorded::Signed(labels))
        }
        classes => {
            let coefficients = Recording { shape: vec![plan.trials, classes, neurons + 1], values: coefficients };
            NamedArray::new(name, &["trial", "class", "coefficient"], Recorded::Floats(coefficients))
        }
    }
}

fn answer(classes: &Classes, counts: &[u32]) -> Option<u32> {
    match classes {
        Classes::Coefficients(coefficients) => {
            strongest((0..).zip(linear::scores(coefficients, counts).map(f64::from)))
        }
        Classes::Labels(labels) => {
            let mut votes = BTreeMap::new();
            for (count, class) in counts.iter().zip(labels).filter(|(count, class)| **count > 0 && **class >= 0) {
                *votes.entry(*class as u32).or_insert(0.0) += f64::from(*count);
            }
            strongest(votes.into_iter())
        }
    }
}

/// The first class with the highest score.
fn strongest(scores: impl Iterator<Item = (u32, f64)>) -> Option<u32> {
    scores.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(class, _)| class)
}
