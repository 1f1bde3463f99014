//! How many steps go into one launch, one submission and one round.
//!
//! A *round* uploads one script, makes one or more submissions, and reads one output back.

use std::time::Duration;

use super::layout::Layout;
use super::script::Traffic;
use super::work;
use crate::engine::Schedule;
use crate::ir::{Phase, Plan};

/// The most loop iterations that one invocation after another may make in a submission. Each can wait for memory.
const LOOPS_IN_A_ROW: usize = 1 << 20;
/// The first round is this share of a submission.
const FIRST_SHARE: usize = 4;
const MAX_GROWTH: u32 = 8;
pub const WORDS_PER_ROUND: usize = 1 << 22;
const PLAIN_STEPS: usize = 512;
const LOOPED_STEPS: usize = 8192;

/// Steps in a row, in one phase.
#[derive(Clone, Copy)]
pub struct Pace {
    pub launch: u32,
    /// So few that no activity of the network keeps the GPU busy for long.
    pub submission: u32,
    /// It follows the time that rounds take, so that a desktop stays responsive.
    pub round: u32,
    /// What the buffers have room for.
    pub longest_round: u32,
}

impl Pace {
    /// `None` if one step alone would pass the driver's budget of loops. `limit` is the most words in a buffer.
    pub fn new(plan: &Plan, layout: &Layout, phase: &Phase, loops: [usize; 2], limit: usize) -> Option<Self> {
        let replicas = layout.replicas_in(phase);
        let (lanes, words) = (layout.trials * replicas, WORDS_PER_ROUND.min(limit - layout.script.header_words()));
        let loops_episodes = matches!(layout.schedule, Schedule::Workgroup | Schedule::Thread);
        let longest = (if !loops_episodes { PLAIN_STEPS * layout.window } else { LOOPED_STEPS })
            .min(
                layout.script.input.steps_within(words / (replicas * layout.script.copies(layout.trials)), phase.steps),
            )
            .min(layout.script.output.steps_within(words / lanes, phase.steps))
            .max(1);
        let iterations = Traffic { step: loops[0], episode: loops[1] };
        let launch = match layout.driver.loops {
            Some(budget) if iterations.words(1, 1) > budget => return None,
            Some(budget) => iterations.steps_within(budget, phase.steps).clamp(1, longest),
            None => longest,
        };
        let launch = if loops_episodes { launch } else { launch.min(layout.window).min(phase.steps as usize) };
        let submission = work::most_events(plan, layout.schedule)
            .steps_within(layout.driver.events / lanes, phase.steps)
            .min(iterations.steps_within(LOOPS_IN_A_ROW, phase.steps))
            .clamp(1, longest);
        let launch = launch.min(submission);
        let round = (submission / FIRST_SHARE).max(launch.min(layout.window));
        Some(Self {
            launch: launch as u32,
            submission: submission as u32,
            round: round as u32,
            longest_round: longest as u32,
        })
    }

    pub fn launches_in_a_submission(&self) -> usize {
        (self.submission / self.launch) as usize
    }

    /// The steps of the next round, so that it does not end in a short launch.
    pub fn whole_launches(&self) -> u32 {
        self.round - if self.round > self.launch { self.round % self.launch } else { 0 }
    }

    /// Aims at the `target`, now that a round of `steps` is known to have taken `time`.
    pub fn adjust(&mut self, steps: usize, time: Duration, target: Duration) {
        let fitting = (steps as f64 * target.div_duration_f64(time)) as u32;
        // A short round is mostly overhead, so it is no reason to slow down.
        let least = if time > target { 1 } else { self.round };
        self.round = fitting.clamp(least, self.longest_round.min(self.round * MAX_GROWTH));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_grow_while_quick_and_shrink_when_slow() {
        let mut pace = Pace { launch: 1, longest_round: 512, round: 10, submission: 1 };
        let mut after = |steps, millis| {
            pace.adjust(steps, Duration::from_millis(millis), Duration::from_millis(50));
            pace.round
        };
        assert_eq!(
            [after(10, 1), after(1, 10), after(80, 1), after(512, 200), after(128, 60_000)],
            [80, 80, 512, 128, 1]
        );
    }
}
