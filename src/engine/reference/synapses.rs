//! The passes over synapses. Each looks at every synapse, and takes no hint of where nothing can change.

use super::trial::Now;
use crate::equations::{Op, mul};
use crate::ir::{Kernel, NORM_BLOCK, Scaling, Selection, SynapseSlot, Walk, sum_to_f32};

/// Where a synapse stands.
#[derive(Clone, Copy)]
struct Synapse {
    branch: usize,
    place: usize,
    target: usize,
}

impl Now<'_> {
    /// What arrives at each branch.
    pub fn arrivals(&mut self, projection: usize) -> Vec<f32> {
        let projection = &self.plan.projections[projection];
        let branches = (0..projection.sources).flat_map(|source| projection.delays.iter().map(move |d| (source, *d)));
        let arrival = |(source, delay)| {
            self.step.checked_sub(delay).map_or(0.0, |step| self.trial.sent(projection.source, step)[source])
        };
        branches.map(arrival).collect()
    }

    /// By delay and then source.
    fn synapses_onto(&self, projection: usize, target: usize) -> Vec<Synapse> {
        let mut synapses = Vec::new();
        self.plan.projections[projection].each_onto(target, |branch, place| {
            synapses.push(Synapse { branch, place, target });
        });
        synapses
    }

    pub fn deliver(&mut self, index: usize) {
        let projection = &self.plan.projections[index];
        let arriving = match projection.amounts {
            Some(field) => bytemuck::cast_slice(&self.trial.fields[field]).to_vec(),
            None => self.arrivals(index),
        };
        let scale = self.trial.real(projection.quantum.scale, 0);
        for target in 0..projection.targets {
            let synapses = self.synapses_onto(index, target).into_iter();
            let inputs = synapses.map(|synapse| (arriving[synapse.branch], self.trial.weights[index][synapse.place]));
            let received = if self.plan.sources[projection.source].analog {
                inputs.fold(0.0, |sum, (x, weight)| sum + mul(x, weight))
            } else {
                let sum = inputs.map(|(x, weight)| x as i64 * mul(weight, scale).round_ties_even() as i64).sum();
                mul(sum_to_f32(sum), 1.0 / scale)
            };
            self.trial.fields[projection.received][target] = received.to_bits();
        }
    }

    pub fn walk(&mut self, walk: &Walk) {
        let mut words = Vec::new();
        for synapse in self.selected(walk) {
            self.run_at(walk, synapse, &mut words);
        }
    }

    fn selected(&self, walk: &Walk) -> Vec<Synapse> {
        let (projection, fields) = (&self.plan.projections[walk.projection], &self.trial.fields);
        let weights = projection.in_order();
        let weights = weights.map(|(branch, place)| Synapse { branch, place, target: projection.target_of(place) });
        match walk.over {
            Selection::All(_) => weights.collect(),
            Selection::Rows(chosen) => weights.filter(|synapse| fields[chosen][synapse.branch] != 0).collect(),
            Selection::Spikes(spikes) => {
                let fired = &fields[self.plan.populations[projection.target].fired];
                let has_spike = |at: &Synapse| fired[at.target] != 0 || fields[spikes.arrived][at.branch] != 0;
                let all = (0..projection.targets).flat_map(|target| self.synapses_onto(walk.projection, target));
                all.filter(has_spike).collect()
            }
        }
    }

    fn run_at(&mut self, walk: &Walk, Synapse { branch, place, target }: Synapse, words: &mut Vec<u32>) {
        let (index, trial) = (walk.projection, &mut *self.trial);
        let sum = |[low, high]: &[Vec<u32>; 2]| i64::from(high[place]) << 32 | i64::from(low[place]);
        walk.tape.evaluate(words, |slot| match slot {
            SynapseSlot::Weight => trial.weights[index][place].to_bits(),
            SynapseSlot::Variable(word) => trial.variables[index][word][place],
            SynapseSlot::Sum => sum_to_f32(sum(&trial.variables[index])).to_bits(),
            SynapseSlot::Source(field) => trial.fields[field][branch],
            SynapseSlot::Target(field) => trial.fields[field][target],
            SynapseSlot::Trial(field) => trial.fields[field][0],
            SynapseSlot::Timed(word) => self.episode.timed[word],
            SynapseSlot::AddToSum => unreachable!("it is only stored to"),
        });
        for &(slot, value) in &walk.tape.stores {
            let stored = words[value.0];
            match slot {
                SynapseSlot::Weight => trial.weights_mut(index)[place] = f32::from_bits(stored),
                SynapseSlot::Variable(word) => trial.variables[index][word][place] = stored,
                SynapseSlot::AddToSum => {
                    let total = sum(&trial.variables[index]) + f32::from_bits(stored).round_ties_even() as i64;
                    let [low, high] = &mut trial.variables[index];
                    (low[place], high[place]) = (total as u32, (total >> 32) as u32);
                }
                _ => unreachable!("a synapse writes only its own words"),
            }
        }
    }

    pub fn normalise(&mut self, scaling: &Scaling, factor: &Kernel) {
        let (index, projection) = (scaling.projection, &self.plan.projections[scaling.projection]);
        let mut columns = vec![Vec::new(); projection.columns()];
        for (column, places) in columns.iter_mut().enumerate() {
            projection.each_in_column(column, |_, place| places.push(place));
            let mut weights = Vec::from_iter(places.iter().map(|at| self.trial.weights[index][*at]));
            if projection.is_lateral() {
                weights.insert(column, 0.0);
            }
            let term = |w: f32| if scaling.squares { mul(w, w) } else { w.abs() };
            let blocks = weights.chunks(NORM_BLOCK).map(|block| block.iter().fold(0.0, |sum, w| sum + term(*w)));
            self.trial.fields[scaling.sum][column] = blocks.fold(0f32, |sum, block| sum + block).to_bits();
        }
        self.run(factor);
        let [low, high] = scaling.bounds.map(|bound| self.trial.fields[bound][0]);
        for (column, places) in columns.into_iter().enumerate() {
            for at in places {
                let scaled = mul(self.trial.weights[index][at], self.trial.real(scaling.factor, column));
                let bounded = Op::Min.apply(Op::Max.apply(scaled.to_bits(), low, 0), high, 0);
                self.trial.weights_mut(index)[at] = f32::from_bits(bounded);
            }
        }
    }
}
