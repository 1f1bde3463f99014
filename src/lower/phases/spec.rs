//! Takes the model's phases, and gives each with the length of its episodes in steps.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::model::limits::{MAX_STEPS, check_name, positive, whole_steps};
use crate::model::{self, Model};

/// A phase as the user wrote it, with the length of its episodes.
pub struct PhaseSpec {
    pub phase: model::Phase,
    pub steps: u32,
    /// The start of its keys; empty for the one phase of a model that names none.
    prefix: String,
}

impl PhaseSpec {
    pub fn all(model: &Model) -> Result<Vec<Self>> {
        let steps = episode_steps("duration", model.duration, model.dt)?;
        if model.phases.is_empty() {
            let phase = model::Phase { episodes: model.episodes, ..model::Phase::new("run") };
            return Ok(vec![Self { phase, steps, prefix: String::new() }]);
        }
        if model.episodes.is_some() {
            return Err(Error::at("episodes", "the model has phases").help("give `episodes` in each phase instead"));
        }
        let mut names = HashSet::new();
        let spec = |(index, phase): (usize, &model::Phase)| {
            let key = format!("phases.{index}.name");
            check_name(&key, &phase.name)?;
            if !names.insert(phase.name.clone()) {
                return Err(Error::at(key, format!("two phases are called `{}`", phase.name)).help("rename one"));
            }
            let prefix = format!("phases.{}.", phase.name);
            let own_steps = |duration| episode_steps(&format!("{prefix}duration"), duration, model.dt);
            Ok(Self { phase: phase.clone(), steps: phase.duration.map_or(Ok(steps), own_steps)?, prefix })
        };
        model.phases.iter().enumerate().map(spec).collect()
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

fn episode_steps(key: &str, duration: f64, dt: f64) -> Result<u32> {
    match whole_steps(positive(key, duration)?, dt) {
        0 => Err(Error::at(key, format!("{duration} ms is shorter than one step of {dt} ms")).help("times are in ms")),
        MAX_STEPS => Err(Error::at(key, format!("an episode must be shorter than {MAX_STEPS} steps"))
            .help("split the run into `episodes`, or raise `dt`")),
        steps => Ok(steps),
    }
}
