//! Where a run stands among the phases, episodes and steps of its plan.

use serde::{Deserialize, Serialize};

use crate::engine::Span;
use crate::ir::{Plan, steps_in};

/// The step that a simulation takes next. Each part counts from 0 within the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The number of phases, once the run is over.
    pub phase: usize,
    /// The episode in its phase.
    pub episode: u32,
    /// The step in its episode.
    pub step: u32,
}

impl Position {
    /// In all phases.
    pub(crate) fn steps_left(self, plan: &Plan) -> u64 {
        let episode_steps = plan.phases.get(self.phase).map_or(0, |phase| phase.steps);
        let done_in_phase = u64::from(self.episode) * u64::from(episode_steps) + u64::from(self.step);
        steps_in(&plan.phases[self.phase..]) - done_in_phase
    }

    /// Where a span that starts here leaves the run.
    pub(super) fn after(self, plan: &Plan, span: &Span) -> Self {
        let next_episode = self.episode + span.episodes.len() as u32;
        if !span.end {
            Self { step: span.steps.end, ..self }
        } else if next_episode < plan.phases[self.phase].episodes {
            Self { phase: self.phase, episode: next_episode, step: 0 }
        } else {
            Self { phase: self.phase + 1, episode: 0, step: 0 }
        }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The name of the phase under way.
    pub phase: &'a str,
    /// Steps taken.
    pub done: u64,
    /// Steps in all phases.
    pub total: u64,
}
