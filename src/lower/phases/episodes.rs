//! The order of the episodes, and the sample that each plays.

use std::sync::Arc;

use super::outline::Outline;
use crate::error::{Error, Result};
use crate::ir::{Mode, Phase, Samples, steps_in};
use crate::lower::draws::Draws;
use crate::model::limits::MAX_BATCH;
use crate::model::slice::split_slice;
use crate::model::{Batch, Model, Order, ReadoutRole, Reduce};

/// A shuffled order is held in memory.
const MAX_SHUFFLED: u32 = 1 << 28;

fn mode(model: &Model, outline: &Outline) -> Result<Mode> {
    let (phase, plastic) = (&outline.phase, model.projections.iter().filter(|(_, p)| p.plasticity.is_some()));
    let names = || plastic.clone().map(|(name, _)| name);
    if let Some(name) = phase.learn.iter().flatten().find(|name| !names().any(|known| known == *name)) {
        return Err(Error::unknown(outline.key("learn"), "plastic projection", name, names()));
    } else if phase.frozen && (phase.learn.is_some() || phase.batch.is_some()) {
        return Err(Error::at(outline.key("frozen"), "a frozen phase takes neither `learn` nor `batch`"));
    } else if phase.batch.is_some_and(|batch| !(1..=MAX_BATCH).contains(&batch.size)) {
        return Err(Error::at(outline.key("batch.size"), format!("must be from 1 to {MAX_BATCH}")));
    }
    let learns = |name: &String| !phase.frozen && phase.learn.as_ref().is_none_or(|names| names.contains(name));
    let is_taught =
        |population: &String| plastic.clone().any(|(name, p)| learns(name) && split_slice(&p.to).0 == population);
    Ok(Mode {
        learns: model.projections.iter().map(|(name, p)| p.plasticity.is_some() && learns(name)).collect(),
        is_frozen: model
            .populations
            .keys()
            .map(|name| phase.frozen || (phase.learn.is_some() && !is_taught(name)))
            .collect(),
        is_batched: phase.batch.is_some(),
    })
}

/// What the changes of an episode are multiplied by, in a phase with this batch and this many episodes.
pub fn batch_share((batch, episodes): (Option<Batch>, u32), episode: u32) -> f64 {
    match batch {
        Some(Batch { size, reduce: Reduce::Mean }) => 1.0 / f64::from(size.min(episodes - episode / size * size)),
        _ => 1.0,
    }
}

/// `available` has the number of samples in each phase.
pub fn plan(model: &Model, outlines: &[Outline], available: &[u32], draws: Draws) -> Result<Vec<Phase>> {
    let fed = model.inputs.values().any(|input| input.feed.is_some());
    let mut phases: Vec<Phase> = Vec::new();
    let mut start = 0u32;
    for (index, (outline, &available)) in outlines.iter().zip(available).enumerate() {
        let (episodes, samples) = samples(outline, available, |pass, samples| draws.shuffle(index, pass, samples))?;
        let (mode, batch) = (mode(model, outline)?, outline.phase.batch.map(|batch| batch.size));
        let width = if outline.phase.frozen { episodes } else { batch.unwrap_or(1).min(episodes) };
        phases.push(Phase {
            name: outline.phase.name.clone(),
            start,
            steps_before: steps_in(&phases),
            recorded_before: start as usize,
            episodes,
            steps: outline.steps,
            different_samples: outline.phase.samples.map_or(available, |[first, end]| end - first),
            mode,
            width: if fed { 1 } else { width },
            batch: batch.or((outline.phase.readout == Some(ReadoutRole::Reward)).then_some(1)),
            assignments: Vec::new(),
            role: outline.phase.readout,
            labels: Arc::new([]),
            probes: Vec::new(),
            recorded: true,
            samples,
        });
        let too_many = || Error::at(outline.key("episodes"), format!("a run has at most {} episodes", u32::MAX));
        start = start.checked_add(episodes).ok_or_else(too_many)?;
    }
    Ok(phases)
}

fn samples(outline: &Outline, available: u32, shuffle: impl Fn(usize, &mut [u32])) -> Result<(u32, Samples)> {
    let phase = &outline.phase;
    let [first, end] = phase.samples.unwrap_or([0, available]);
    if first >= end || end > available {
        return Err(Error::at(
            outline.key("samples"),
            format!("[{first}, {end}] is no range within {available} samples"),
        )
        .help("give the first sample, counted from 0, and the one after the last"));
    }
    let count = end - first;
    let episodes = phase.episodes.unwrap_or(count);
    if episodes == 0 {
        return Err(Error::at(outline.key("episodes"), "must be at least 1"));
    }
    let samples = match phase.order {
        // Inputs with different numbers of samples each keep their own cycle, unless they share labels.
        Order::Sequential if phase.samples.is_none() && phase.readout.is_none() => {
            Samples::Cycle { first, count: episodes }
        }
        Order::Sequential => Samples::Cycle { first, count },
        Order::Shuffled if episodes.max(count) > MAX_SHUFFLED => {
            return Err(Error::at(outline.key("order"), format!("at most {MAX_SHUFFLED} episodes can be shuffled")));
        }
        Order::Shuffled => {
            let mut order: Vec<u32> = (0..episodes.next_multiple_of(count)).map(|e| first + e % count).collect();
            order.chunks_mut(count as usize).enumerate().for_each(|(pass, samples)| shuffle(pass, samples));
            Samples::Listed(order)
        }
    };
    Ok((episodes, samples))
}
