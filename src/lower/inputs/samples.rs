//! Takes the inputs' data, and refuses samples that do not line up with each other or with the trials.

use crate::data::Stimulus;
use crate::error::{Error, Result};
use crate::lower::phases::spec::PhaseSpec;
use crate::model::{Input, Model};

pub fn check(model: &Model, specs: &[PhaseSpec], stimuli: &[Stimulus]) -> Result<()> {
    let trials = model.trials.unwrap_or(1);
    for (phase, spec) in specs.iter().enumerate() {
        let counts = stimuli.iter().map(|stimulus| stimulus.held_samples(phase));
        // One sample goes with every other, and a wave has none of its own.
        let inputs = model.inputs.iter().zip(counts).filter(|((_, input), count)| *count > 1 && input.wave.is_none());
        for ((name, input), count) in inputs.clone() {
            let key = match spec.phase.data.contains_key(name) {
                true => spec.key(&format!("data.{name}")),
                false => format!("inputs.{name}"),
            };
            let is_longer = |((_, other), more): &((_, &Input), u32)| {
                other.per_trial == input.per_trial && *more > count && (!input.per_trial || trials > count)
            };
            if input.per_trial && count > trials && !input.crop {
                return Err(Error::at(
                    key,
                    format!("there are {count} samples, but only {trials} trials to play them"),
                )
                .help(format!("set `trials = {count}`, or the input's `crop = true` to drop the rest")));
            } else if input.cycle {
                continue;
            } else if let Some(((other, _), more)) = inputs.clone().find(is_longer) {
                return Err(Error::at(key, format!("there are {count} samples, but `{other}` has {more}"))
                    .help("give both as many, or set this input's `cycle = true` to start it again when it runs out"));
            } else if input.per_trial && count < trials && !trials.is_multiple_of(count) {
                return Err(Error::at(key, format!("{count} samples do not go evenly into {trials} trials"))
                    .help(format!("set `trials = {count}`, or the input's `cycle = true` to start it again")));
            }
        }
    }
    Ok(())
}
