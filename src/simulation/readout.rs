//! Label and vote: neurons take the class that they fire most for, and their spikes then vote on new samples.

use std::collections::BTreeMap;

use crate::engine::{Observations, Span};
use crate::model::ReadoutRole;
use crate::plan::Plan;

pub struct Voters {
    /// For each class seen in the labelling phase under way.
    responses: BTreeMap<u32, Response>,
    /// For each trial and neuron; `None` for one that never fired.
    labels: Vec<Option<u32>>,
    /// The samples classified correctly, for each phase and trial. Empty for a phase that does not test.
    correct: Vec<Vec<u32>>,
}

#[derive(Default)]
struct Response {
    samples: u64,
    /// For each trial and neuron.
    spikes: Vec<u64>,
}

impl Voters {
    pub fn new(plan: &Plan) -> Self {
        Self { responses: BTreeMap::new(), labels: Vec::new(), correct: vec![Vec::new(); plan.phases.len()] }
    }

    /// `first_episode` is the span's, counted within its phase.
    pub fn take(&mut self, plan: &Plan, span: &Span, first_episode: u32, seen: &Observations) {
        let phase = &plan.phases[span.phase];
        let Some(readout) = phase.readout.as_ref().filter(|_| span.end) else { return };
        let field = plan.populations[readout.population].count;
        let Some(&probe) = phase.probes.iter().find(|&&probe| plan.probes[probe].field == field) else { return };
        let neurons = plan.size_of(field);
        for (offset, episode) in span.episodes.iter().enumerate() {
            let class = readout.labels[episode.sample as usize];
            let counts = (0..plan.trials).map(|trial| seen.episode(probe, trial, offset));
            if readout.role == ReadoutRole::Label {
                let response = self.responses.entry(class).or_default();
                response.samples += 1;
                response.spikes.resize(plan.trials * neurons, 0);
                response.spikes.iter_mut().zip(counts.flatten()).for_each(|(sum, count)| *sum += u64::from(*count));
            } else {
                let correct = &mut self.correct[span.phase];
                correct.resize(plan.trials, 0);
                for ((correct, counts), labels) in correct.iter_mut().zip(counts).zip(self.labels.chunks(neurons)) {
                    *correct += u32::from(vote(counts, labels) == Some(class));
                }
            }
        }
        if readout.role == ReadoutRole::Label && first_episode + span.episodes.len() as u32 == phase.episodes {
            let responses = std::mem::take(&mut self.responses);
            let mean = |neuron: usize| {
                responses.iter().map(move |(class, r)| (*class, r.spikes[neuron] as f64 / r.samples as f64))
            };
            self.labels = (0..plan.trials * neurons).map(|neuron| strongest(mean(neuron))).collect();
        }
    }

    /// Each trial's share of correct answers in a phase that tests.
    pub fn accuracies(&self, plan: &Plan, phase: usize) -> Option<Vec<f64>> {
        let share = |correct: &u32| f64::from(*correct) / f64::from(plan.phases[phase].episodes);
        Some(self.correct[phase].iter().map(share).collect::<Vec<_>>()).filter(|shares| !shares.is_empty())
    }
}

fn vote(counts: &[u32], labels: &[Option<u32>]) -> Option<u32> {
    let mut votes = BTreeMap::new();
    for (count, class) in
        counts.iter().zip(labels).filter(|(count, _)| **count > 0).filter_map(|(n, label)| Some((n, (*label)?)))
    {
        *votes.entry(class).or_insert(0.0) += f64::from(*count);
    }
    strongest(votes.into_iter())
}

/// The first class with the highest score, if any is above zero.
fn strongest(scores: impl Iterator<Item = (u32, f64)>) -> Option<u32> {
    scores
        .filter(|(_, score)| *score > 0.0)
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map(|(class, _)| class)
}
