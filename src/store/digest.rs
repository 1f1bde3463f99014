//! Takes a finished run's engine, and gives hashes that move when any spike, final variable or final weight does.

use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed, xxh3_128};

use crate::engine::{Item, read_parts};
use crate::error::Result;
use crate::ir::Role;
use crate::run::{Instance, check_finite};

/// A hash for each trial. It also finds the variables that have left the range of `f32`.
pub fn trial_digests(instance: &mut Instance) -> Result<Vec<u64>> {
    let plan = &instance.plan;
    let mut variables: Vec<_> = plan.field_ids().filter(|&id| plan.fields[id].role == Role::Variable).collect();
    variables.sort_by_key(|&id| &plan.fields[id].name);
    let spikes = plan.populations.iter().map(|population| population.spike_hash);
    let fields = variables.iter().copied().chain(spikes).map(Item::Field);
    let mut digests = vec![0; plan.trials];
    for item in fields.chain((0..plan.projections.len()).map(Item::Weights)) {
        let (size, trials, mut hasher) = (item.words(plan), item.trials(plan), Xxh3::new());
        let is_shared = trials.len() < plan.trials;
        // Static weights are hashed by themselves, so that one hash can serve all trials that share them.
        let is_static = matches!(item, Item::Weights(index) if plan.projections[index].rule.is_none());
        read_parts(&mut *instance.engine, plan, item, trials, |trial, first, words| {
            if let Item::Field(field) = item
                && plan.fields[field].role == Role::Variable
            {
                check_finite(&plan.fields[field].name, bytemuck::cast_slice(words), |at| first + at)?;
            }
            let seed = if is_static { 0 } else { digests[trial] };
            match hash_part(&mut hasher, seed, (first, size), words) {
                Some(hash) if is_static => {
                    let served = &mut digests[trial..if is_shared { plan.trials } else { trial + 1 }];
                    served.iter_mut().for_each(|digest| *digest = xxh3_64_with_seed(&hash.to_le_bytes(), *digest));
                }
                Some(hash) => digests[trial] = hash,
                None => {}
            }
            Ok(())
        })?;
    }
    Ok(digests)
}

/// Takes the words from `first` on of an item of `size`. With the last of them, it returns the hash of all.
fn hash_part(hasher: &mut Xxh3, seed: u64, (first, size): (usize, usize), words: &[u32]) -> Option<u64> {
    if words.len() == size {
        // The same hash, without the time to set up a hasher for each of many small trials.
        return Some(xxh3_64_with_seed(bytemuck::cast_slice(words), seed));
    } else if first == 0 {
        *hasher = Xxh3::with_seed(seed);
    }
    hasher.update(bytemuck::cast_slice(words));
    (first + words.len() == size).then(|| hasher.digest())
}

pub fn combine(trial_digests: &[u64]) -> String {
    format!("{:032x}", xxh3_128(bytemuck::cast_slice(trial_digests)))
}
