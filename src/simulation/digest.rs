//! Hashes that move when any spike, final variable or final weight does.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::Simulation;
use crate::engine::{Item, trial_chunks};
use crate::error::{Error, Result};
use crate::plan::Role;

impl Simulation {
    /// A hash for each trial. It also finds the variables that have left the range of `f32`.
    pub(super) fn trial_digests(&mut self) -> Result<Vec<u64>> {
        let plan = &self.plan;
        let mut variables: Vec<usize> =
            (0..plan.fields.len()).filter(|&id| plan.fields[id].role == Role::Variable).collect();
        variables.sort_by_key(|&id| &plan.fields[id].name);
        let spikes = plan.populations.iter().map(|population| population.spike_hash);
        let fields = variables.iter().copied().chain(spikes).map(Item::Field);
        let mut digests = vec![0; plan.trials];
        for item in fields.chain((0..plan.projections.len()).map(Item::Weights)) {
            let size = item.words(plan);
            for trials in trial_chunks(plan, item) {
                let words = self.engine.read(item, trials.clone())?;
                if let Item::Field(field) = item
                    && variables.contains(&field)
                {
                    check_finite(&plan.fields[field].name, bytemuck::cast_slice(&words), |at| at % size)?;
                }
                let is_shared = item.trials(plan).len() < plan.trials;
                for (trial, words) in trials.zip(words.chunks(size.max(1))) {
                    // Static weights are hashed by themselves, so that one hash can serve all trials that share them.
                    let hash;
                    let mut bytes = bytemuck::cast_slice(words);
                    if matches!(item, Item::Weights(index) if plan.projections[index].rule.is_none()) {
                        hash = xxh3_64(bytes).to_le_bytes();
                        bytes = &hash;
                    }
                    for digest in &mut digests[trial..if is_shared { plan.trials } else { trial + 1 }] {
                        *digest = xxh3_64_with_seed(bytes, *digest);
                    }
                }
            }
        }
        Ok(digests)
    }
}

pub fn check_finite(variable: &str, values: &[f32], neuron: impl Fn(usize) -> usize) -> Result<()> {
    values.iter().position(|x| !x.is_finite()).map_or(Ok(()), |at| {
        let neuron = neuron(at);
        Err(Error::Diverged(format!(
            "`{variable}` of neuron {neuron} grew past the range of f32; use smaller weights or inputs"
        )))
    })
}

pub fn combine(trial_digests: &[u64]) -> String {
    format!("{:032x}", xxh3_128(bytemuck::cast_slice(trial_digests)))
}
