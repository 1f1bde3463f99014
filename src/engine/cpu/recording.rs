//! Logs what the probes see in a slice, and hands that over after a span.

use std::ops::Range;

use super::shared::Shared;
use super::slice::Slice;
use super::vector;
use crate::engine::{Observations, Span, Volley};
use crate::ir::ProbeKind;

impl Slice {
    /// Logs what a probe sees after a step or, if it counts spikes, after the episode.
    pub fn observe(&mut self, shared: &Shared, index: usize, episode: usize, step: u32) {
        let (plan, layout, lanes) = (&shared.plan, &shared.layout, shared.layout.lanes);
        let step = plan.probes[index].every_step().then_some(step);
        if !plan.probes[index].is_due(step) {
            return;
        }
        let (probe, log) = (&plan.probes[index], &mut self.logs[index]);
        let group = plan.fields[probe.field].group;
        let (neurons, roster) = (layout.shapes[group].elements(self.number), &self.rosters[group]);
        let rows = vector::words(&self.arena[layout.range(probe.field)]);
        if let (ProbeKind::Spikes, Some(step)) = (probe.kind, step) {
            log.volleys.resize_with(lanes, Vec::new);
            let fired = self.sent[plan.populations[probe.population].source].at(step, 0);
            fired.each(shared.level, |neuron, lane| Volley::note(&mut log.volleys[lane], episode, step, neuron));
        } else if let Some(chosen) = &probe.chosen {
            let own = chosen.neurons.iter().map(|neuron| *neuron as usize).filter(|neuron| neurons.contains(neuron));
            log.words.extend(own.flat_map(|neuron| &rows[roster.row_of(neuron - neurons.start) * lanes..][..lanes]));
        } else if let Some(places) = roster.rows() {
            log.words.extend(places.iter().map(|row| rows[*row as usize]));
        } else {
            log.words.extend(&rows[..neurons.len() * lanes]);
        }
    }

    /// Empties the logs into the observations. `trials` are those of its pack.
    pub fn report(&mut self, shared: &Shared, trials: &Range<usize>, span: &Span, seen: &mut Observations) {
        /// Rows that stay in the cache while each lane takes its words from them.
        const BLOCK_WORDS: usize = 1 << 13;
        let (plan, lanes) = (&shared.plan, shared.layout.lanes);
        for &index in &plan.phases[span.phase].probes {
            let (probe, log) = (&plan.probes[index], &mut self.logs[index]);
            if probe.kind == ProbeKind::Spikes {
                for (all, own) in seen.volleys_mut(index)[trials.clone()].iter_mut().zip(&mut log.volleys) {
                    if all.is_empty() { std::mem::swap(all, own) } else { all.append(own) }
                }
                log.volleys.iter_mut().for_each(Vec::clear);
                continue;
            }
            let neurons = shared.layout.shapes[plan.fields[probe.field].group].elements(self.number);
            let places: Option<Vec<usize>> = probe.chosen.as_ref().map(|chosen| {
                (0..chosen.neurons.len()).filter(|&place| neurons.contains(&(chosen.neurons[place] as usize))).collect()
            });
            let (width, whole) = (places.as_ref().map_or(neurons.len(), Vec::len).max(1) * lanes, probe.width(plan));
            let (mut rest, rows) = (&log.words[..], (BLOCK_WORDS / width).max(1));
            for (episode, moments) in
                (span.first..span.first + span.episodes.len()).map(|episode| (episode, span.rows(probe)))
            {
                for first in moments.clone().step_by(rows) {
                    let block = rest
                        .split_off(..rest.len().min(width * rows.min((moments.end - first) as usize)))
                        .unwrap_or_default();
                    for (lane, trial) in trials.clone().enumerate() {
                        for (row, logged) in
                            seen.rows_from(index, trial, episode, first).chunks_mut(whole).zip(block.chunks(width))
                        {
                            match &places {
                                None => vector::copy_lane(&mut row[neurons.clone()], logged, lane, lanes),
                                Some(places) => places
                                    .iter()
                                    .zip(logged.chunks(lanes))
                                    .for_each(|(place, words)| row[*place] = words[lane]),
                            }
                        }
                    }
                }
            }
            log.words.clear();
        }
    }
}
