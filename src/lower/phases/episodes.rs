//! Takes the phases and their numbers of samples, and gives the order of the episodes and the sample that each plays.

use std::sync::Arc;

use super::spec::PhaseSpec;
use crate::equations::random::threefry;
use crate::equations::{Direct, TRUE, word};
use crate::error::{Error, Result};
use crate::ir::{Mode, Phase, Samples, TimedWord, steps_in};
use crate::lower::draws::Draws;
use crate::model::limits::MAX_BATCH;
use crate::model::slice::split_slice;
use crate::model::{Batch, Model, Order, ReadoutRole, Reduce};

/// A shuffled order is held in memory.
const MAX_SHUFFLED: u32 = 1 << 28;

fn mode(model: &Model, spec: &PhaseSpec) -> Result<Mode> {
    let (phase, plastic) = (&spec.phase, model.projections.iter().filter(|(_, p)| p.plasticity.is_some()));
    let names = || plastic.clone().map(|(name, _)| name);
    if let Some(name) = phase.learn.iter().flatten().find(|name| !names().any(|known| known == *name)) {
        return Err(Error::unknown(spec.key("learn"), "plastic projection", name, names()));
    } else if phase.frozen && (phase.learn.is_some() || phase.batch.is_some()) {
        return Err(Error::at(spec.key("frozen"), "a frozen phase takes neither `learn` nor `batch`"));
    } else if phase.batch.is_some_and(|batch| !(1..=MAX_BATCH).contains(&batch.size)) {
        return Err(Error::at(spec.key("batch.size"), format!("must be from 1 to {MAX_BATCH}")));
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
fn batch_share((batch, episodes): (Option<Batch>, u32), episode: u32) -> f64 {
    match batch {
        Some(Batch { size, reduce: Reduce::Mean }) => 1.0 / f64::from(size.min(episodes - episode / size * size)),
        _ => 1.0,
    }
}

/// `available` has the number of samples in each phase.
pub fn plan(model: &Model, specs: &[PhaseSpec], available: &[u32], draws: Draws) -> Result<Vec<Phase>> {
    let fed = model.inputs.values().any(|input| input.feed.is_some());
    let mut phases: Vec<Phase> = Vec::new();
    let mut start = 0u32;
    for (index, (spec, &available)) in specs.iter().zip(available).enumerate() {
        let (episodes, samples) = samples(spec, available, |pass, samples| draws.shuffle(index, pass, samples))?;
        let (mode, batch) = (mode(model, spec)?, spec.phase.batch.map(|batch| batch.size));
        let width = if spec.phase.frozen { episodes } else { batch.unwrap_or(1).min(episodes) };
        phases.push(Phase {
            name: spec.phase.name.clone(),
            start,
            steps_before: steps_in(&phases),
            recorded_before: start as usize,
            episodes,
            steps: spec.steps,
            different_samples: spec.phase.samples.map_or(available, |[first, end]| end - first),
            mode,
            width: if fed { 1 } else { width },
            batch: batch.or((spec.phase.readout == Some(ReadoutRole::Reward)).then_some(1)),
            assignments: Vec::new(),
            role: spec.phase.readout,
            labels: Arc::new([]),
            probes: Vec::new(),
            recorded: true,
            samples,
        });
        let too_many = || Error::at(spec.key("episodes"), format!("a run has at most {} episodes", u32::MAX));
        start = start.checked_add(episodes).ok_or_else(too_many)?;
    }
    Ok(phases)
}

fn samples(spec: &PhaseSpec, available: u32, shuffle: impl Fn(usize, &mut [u32])) -> Result<(u32, Samples)> {
    let phase = &spec.phase;
    let [first, end] = phase.samples.unwrap_or([0, available]);
    if first >= end || end > available {
        return Err(Error::at(spec.key("samples"), format!("[{first}, {end}] is no range within {available} samples"))
            .help("give the first sample, counted from 0, and the one after the last"));
    }
    let count = end - first;
    let episodes = phase.episodes.unwrap_or(count);
    if episodes == 0 {
        return Err(Error::at(spec.key("episodes"), "must be at least 1"));
    }
    let samples = match phase.order {
        // Inputs with different numbers of samples each keep their own cycle, unless they share labels.
        Order::Sequential if phase.samples.is_none() && phase.readout.is_none() => {
            Samples::Cycle { first, count: episodes }
        }
        Order::Sequential => Samples::Cycle { first, count },
        Order::Shuffled if episodes.max(count) > MAX_SHUFFLED => {
            return Err(Error::at(spec.key("order"), format!("at most {MAX_SHUFFLED} episodes can be shuffled")));
        }
        Order::Shuffled => {
            let mut order: Vec<u32> = (0..episodes.next_multiple_of(count)).map(|e| first + e % count).collect();
            order.chunks_mut(count as usize).enumerate().for_each(|(pass, samples)| shuffle(pass, samples));
            Samples::Listed(order)
        }
    };
    Ok((episodes, samples))
}

/// The timed words that every plan has: [`EPISODE_KEY`](crate::ir::EPISODE_KEY), [`IN_BATCH`](crate::ir::IN_BATCH) and
/// [`BATCH_SHARE`](crate::ir::BATCH_SHARE), in that order.
pub fn standard_timed_words(specs: &[PhaseSpec], phases: &[Phase]) -> Vec<TimedWord> {
    let episode_key = |half: usize| -> TimedWord {
        Box::new(move |moment, _| threefry(&mut Direct, [0, 0], [moment.phase, moment.episode])[half])
    };
    let masks = Vec::from_iter(phases.iter().map(|phase| if phase.mode.is_batched { TRUE } else { 0 }));
    let batches = Vec::from_iter(specs.iter().zip(phases).map(|(spec, phase)| (spec.phase.batch, phase.episodes)));
    vec![
        episode_key(0),
        episode_key(1),
        Box::new(move |moment, _| masks[moment.phase as usize]),
        Box::new(move |moment, _| word(batch_share(batches[moment.phase as usize], moment.episode))),
    ]
}
