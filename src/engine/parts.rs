//! Moves an item out of an engine, or into it, a little at a time, so that no second copy of it takes memory.

use std::borrow::Cow;
use std::ops::Range;

use super::{Engine, Item};
use crate::error::Result;
use crate::ir::{InitialWeights, Plan};

/// Cuts an item's trials into runs whose words are few enough to hold at once.
fn trial_chunks(plan: &Plan, item: Item) -> impl Iterator<Item = Range<usize>> + use<> {
    chunks_of(plan, item, item.trials(plan))
}

fn chunks_of(plan: &Plan, item: Item, trials: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    const WORDS: usize = 1 << 20;
    let (end, size) = (trials.end, (WORDS / item.words(plan).max(1)).max(1));
    trials.step_by(size).map(move |first| first..end.min(first + size))
}

/// Calls `take` with a trial, the place of a word in its item, and the words from there on, all in order. A large item
/// may come in several parts for each trial.
pub fn read_parts(
    engine: &mut dyn Engine,
    plan: &Plan,
    item: Item,
    trials: Range<usize>,
    mut take: impl FnMut(usize, usize, &[u32]) -> Result<()>,
) -> Result<()> {
    let size = item.words(plan);
    for trials in chunks_of(plan, item, trials).filter(|_| size > 0) {
        if trials.len() > 1 {
            let words = engine.read(item, trials.clone())?;
            trials.zip(words.chunks(size)).try_for_each(|(trial, words)| take(trial, 0, words))?;
            continue;
        }
        let mut end = 0;
        engine.read_in_parts(item, trials.start, &mut |words| {
            end += words.len();
            take(trials.start, end - words.len(), words)
        })?;
    }
    Ok(())
}

/// Writes an item of every trial. `fill` gives its words from a place on, which is counted through all trials.
pub fn write_parts(
    engine: &mut dyn Engine,
    plan: &Plan,
    item: Item,
    mut fill: impl FnMut(usize, &mut [u32]) -> Result<()>,
) -> Result<()> {
    let (size, mut end) = (item.words(plan), 0);
    let mut fill_next = |words: &mut [u32]| {
        end += words.len();
        fill(end - words.len(), words)
    };
    for trials in trial_chunks(plan, item).filter(|_| size > 0) {
        if trials.len() > 1 {
            let mut words = vec![0; trials.len() * size];
            fill_next(&mut words)?;
            engine.write(item, trials, &words)?;
        } else {
            engine.write_in_parts(item, trials.start, size, &mut fill_next)?;
        }
    }
    Ok(())
}

/// Gives a new engine, whose memory is all zero, its first values.
pub fn initialise(engine: &mut dyn Engine, plan: &Plan) -> Result<()> {
    for (field, table) in &plan.initial {
        let size = plan.size_of(*field);
        write_parts(engine, plan, Item::Field(*field), |first, words| {
            let cells = (first / size..).flat_map(|trial| (0..size).map(move |element| table.get(trial, element)));
            words.iter_mut().zip(cells.skip(first % size)).for_each(|(word, cell)| *word = cell);
            Ok(())
        })?;
    }
    for (index, projection) in plan.projections.iter().enumerate() {
        if let InitialWeights::Given(weights) = &projection.weights {
            for trials in trial_chunks(plan, Item::Weights(index)) {
                let copies: Cow<[f32]> =
                    if trials.len() == 1 { weights.into() } else { weights.repeat(trials.len()).into() };
                engine.write(Item::Weights(index), trials, bytemuck::cast_slice(&copies))?;
            }
        }
    }
    engine.draw_weights()
}
