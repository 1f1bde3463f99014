//! Fits the classifier to a population's spike counts, and answers with it.

use std::collections::BTreeMap;

use rayon::ThreadPool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::finish::Labelled;
use super::linear;
use super::results::{Recorded, Recording};
use crate::engine::{Observations, Span};
use crate::ir::{Classes, Plan, Readout};
use crate::model::{Classifier, ReadoutRole};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Judge {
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
    pub was_correct: Vec<bool>,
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

impl Judge {
    pub fn new(plan: &Plan) -> Self {
        let Some(readout) = &plan.readout else { return Self::default() };
        let classes = readout.initial.iter().flat_map(|classes| vec![classes.clone(); plan.trials]).collect();
        Self { classes, was_correct: vec![false; plan.trials], ..Self::default() }
    }

    /// `first_episode` is the span's, counted within its phase.
    pub fn take(&mut self, plan: &Plan, threads: &ThreadPool, span: &Span, first_episode: u32, seen: &Observations) {
        let phase = &plan.phases[span.phase];
        let (Some(readout), Some(role), true) = (&plan.readout, phase.role, span.end) else { return };
        let field = plan.populations[readout.population].count;
        let Some(&probe) = phase.probes.iter().find(|&&probe| plan.probes[probe].field == field) else { return };
        let (neurons, episodes) = (plan.size_of(field), phase.episodes as usize);
        for (offset, episode) in span.episodes.iter().enumerate() {
            let class = phase.labels.get(episode.sample as usize).copied();
            let counts = (0..plan.trials).map(|trial| seen.episode(probe, trial, offset));
            match (role, class, readout.classifier) {
                (ReadoutRole::Label, Some(class), Classifier::Linear) => {
                    self.labels.push(class);
                    self.counts.resize_with(plan.trials, || Vec::with_capacity(episodes * neurons));
                    for (kept, counts) in self.counts.iter_mut().zip(counts) {
                        kept.extend(counts.iter().map(|count| u16::try_from(*count).unwrap_or(u16::MAX)));
                    }
                }
                (ReadoutRole::Label, Some(class), _) => {
                    let response = self.responses.entry(class).or_default();
                    response.samples += 1;
                    response.spikes.resize(plan.trials * neurons, 0);
                    response.spikes.iter_mut().zip(counts.flatten()).for_each(|(sum, count)| *sum += u64::from(*count));
                }
                _ => {
                    let new = || Answers { given: vec![-1; plan.trials * episodes], correct: vec![0; plan.trials] };
                    let answers = self.answers.entry(span.phase).or_insert_with(new);
                    for (trial, (counts, classes)) in counts.zip(&self.classes).enumerate() {
                        let answer = answer(classes, counts);
                        answers.given[trial * episodes + first_episode as usize + offset] =
                            answer.map_or(-1, |class| class as i32);
                        self.was_correct[trial] = answer.is_some() && answer == class;
                        answers.correct[trial] += u32::from(self.was_correct[trial]);
                    }
                }
            }
        }
        if role == ReadoutRole::Label && first_episode as usize + span.episodes.len() == episodes {
            threads.install(|| self.fit(plan.trials, readout.classifier, neurons));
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

    /// The answers, and what the classifier knows.
    pub fn finish(self, plan: &Plan) -> Vec<Labelled> {
        let Some(readout) = &plan.readout else { return Vec::new() };
        let (mut labels, mut coefficients) = (Vec::new(), Vec::new());
        for classes in self.classes {
            match classes {
                Classes::Labels(own) => labels.extend(own),
                Classes::Coefficients(own) => coefficients.extend(own),
            }
        }
        let neurons = plan.size_of(plan.populations[readout.population].count);
        let (axes, known) = match coefficients.len() / (plan.trials * (neurons + 1)) {
            0 => (
                vec!["trial", "neuron"],
                Recorded::Signed(Recording { shape: vec![plan.trials, neurons], values: labels }),
            ),
            classes => {
                let shape = vec![plan.trials, classes, neurons + 1];
                (vec!["trial", "class", "coefficient"], Recorded::Floats(Recording { shape, values: coefficients }))
            }
        };
        let answers = self.answers.into_iter().map(|(index, Answers { given, .. })| {
            let (phase, shape) = (&plan.phases[index], vec![plan.trials, given.len() / plan.trials]);
            (
                format!("{}.predictions", phase.name),
                vec!["trial", "episode"],
                Recorded::Signed(Recording { shape, values: given }),
            )
        });
        let tests = plan
            .phases
            .iter()
            .enumerate()
            .filter(|(_, phase)| phase.role != Some(ReadoutRole::Label) && !phase.labels.is_empty());
        let truths = tests.map(|(index, phase)| {
            let class = |episode| phase.labels[plan.episode(index, episode).sample as usize] as i32;
            let classes =
                Recording { shape: vec![phase.episodes as usize], values: (0..phase.episodes).map(class).collect() };
            (format!("{}.classes", phase.name), vec!["episode"], Recorded::Signed(classes))
        });
        answers
            .chain(truths)
            .chain([(Readout::saved_name(plan.population_name(readout.population), readout.classifier), axes, known)])
            .collect()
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
