//! Gathers what the probes see into the recorded arrays.

use std::collections::BTreeMap;

use super::results::{Recorded, Recording};
use crate::engine::{Observations, Span};
use crate::error::Result;
use crate::plan::{Phase, Plan, ProbeKind};

pub struct Recorder {
    /// For each probe. Spikes have a list for each trial; the others have one list, of their full size.
    words: Vec<Vec<Vec<u32>>>,
    spike_words: usize,
}

/// The number of recorded episodes in some phases.
pub fn recorded_episodes(phases: &[Phase]) -> usize {
    phases.iter().filter(|phase| phase.recorded).map(|phase| phase.episodes as usize).sum()
}

/// The shape of a probe's array, unless it lists spikes.
fn shape(plan: &Plan, probe: usize) -> Vec<usize> {
    let probe = &plan.probes[probe];
    let steps = plan.phases.iter().find(|phase| phase.recorded).map_or(0, |phase| phase.steps as usize);
    let steps = probe.every_step().then_some(steps);
    [plan.trials, recorded_episodes(&plan.phases)].into_iter().chain(steps).chain([plan.size_of(probe.field)]).collect()
}

impl Recorder {
    pub fn new(plan: &Plan) -> Self {
        let words = plan.probes.iter().enumerate().map(|(index, probe)| match probe.kind {
            _ if probe.recording.is_none() => Vec::new(),
            ProbeKind::Spikes => vec![Vec::new(); plan.trials],
            ProbeKind::State | ProbeKind::Counts => vec![vec![0; shape(plan, index).iter().product()]],
        });
        Self { words: words.collect(), spike_words: 0 }
    }

    /// `first_episode` is the span's, counted within its phase.
    pub fn take(&mut self, plan: &Plan, span: &Span, first_episode: u32, seen: &Observations) -> Result<()> {
        let phase = &plan.phases[span.phase];
        for &index in phase.probes.iter().filter(|&&index| phase.recorded && plan.probes[index].recording.is_some()) {
            let (probe, lists) = (&plan.probes[index], &mut self.words[index]);
            let (first, episodes) = (
                recorded_episodes(&plan.phases[..span.phase]) + first_episode as usize,
                recorded_episodes(&plan.phases),
            );
            let neurons = plan.size_of(probe.field);
            for (trial, offset) in (0..plan.trials).flat_map(|trial| (0..span.episodes.len()).map(move |e| (trial, e)))
            {
                let (rows, episode) = (seen.episode(index, trial, offset), first + offset);
                let row = match probe.kind {
                    ProbeKind::Counts => trial * episodes + episode,
                    ProbeKind::State => (trial * episodes + episode) * phase.steps as usize + span.steps.start as usize,
                    ProbeKind::Spikes => {
                        self.spike_words += 4 * rows.iter().map(|word| word.count_ones() as usize).sum::<usize>();
                        // The trials' lists are joined at the end, which takes their size again.
                        plan.check_recording_memory(8.0 * self.spike_words as f64)?;
                        for (step, row) in span.steps.clone().zip(rows.chunks(probe.words(neurons))) {
                            lists[trial]
                                .extend(set_bits(row).flat_map(|neuron| [trial as u32, episode as u32, step, neuron]));
                        }
                        continue;
                    }
                };
                lists[0][row * neurons..][..rows.len()].copy_from_slice(rows);
            }
        }
        Ok(())
    }

    pub fn finish(self, plan: &Plan) -> BTreeMap<String, Recorded> {
        let recordings = plan.probes.iter().zip(self.words).enumerate().filter_map(|(index, (probe, mut lists))| {
            let words = if lists.len() == 1 { lists.remove(0) } else { lists.concat() };
            let recorded = match probe.kind {
                ProbeKind::Spikes => Recorded::Integers(Recording { shape: vec![words.len() / 4, 4], values: words }),
                ProbeKind::Counts => Recorded::Integers(Recording { shape: shape(plan, index), values: words }),
                ProbeKind::State => Recorded::Floats(Recording {
                    shape: shape(plan, index),
                    values: words.into_iter().map(f32::from_bits).collect(),
                }),
            };
            Some((probe.recording.clone()?, recorded))
        });
        recordings.collect()
    }
}

fn set_bits(words: &[u32]) -> impl Iterator<Item = u32> + '_ {
    (0..).step_by(32).zip(words).filter(|(_, word)| **word != 0).flat_map(|(first, &word)| {
        std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|rest| *rest != 0))
            .map(move |rest| first + rest.trailing_zeros())
    })
}
