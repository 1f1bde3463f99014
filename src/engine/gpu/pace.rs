//! How many steps go into one launch and one submission.

use std::time::Duration;

use super::layout::Layout;
use super::script::Traffic;
use crate::engine::Schedule;
use crate::plan::{Phase, Plan};

/// With every source firing, a first submission has at most this many synapses, and loop iterations in a row.
const FIRST_SYNAPSES: usize = 1 << 30;
const FIRST_LOOPS: usize = 1 << 17;
const MAX_GROWTH: u32 = 8;
const WORDS_PER_SUBMISSION: usize = 1 << 22;
const PLAIN_STEPS: usize = 512;
const LOOPED_STEPS: usize = 8192;

/// Steps in a row, in one phase.
#[derive(Clone, Copy)]
pub struct Pace {
    pub launch: u32,
    /// What the buffers have room for.
    pub longest_submission: u32,
    /// It follows the time that submissions take, because a desktop resets a GPU that stays busy for seconds.
    pub submission: u32,
}

impl Pace {
    /// `None` if one step alone would pass the driver's `loop_budget`. `limit` is the most words in a buffer.
    pub fn new(
        plan: &Plan,
        layout: &Layout,
        phase: &Phase,
        loops: [usize; 2],
        loop_budget: Option<usize>,
        limit: usize,
    ) -> Option<Self> {
        let replicas = layout.replicas_in(phase);
        let (lanes, words) = (layout.trials * replicas, WORDS_PER_SUBMISSION.min(limit - layout.script.header_words()));
        let loops_episodes = matches!(layout.schedule, Schedule::Workgroup | Schedule::Thread);
        let longest = (if !loops_episodes { PLAIN_STEPS * layout.window } else { LOOPED_STEPS })
            .min(
                layout.script.input.steps_within(words / (replicas * layout.script.copies(layout.trials)), phase.steps),
            )
            .min(layout.script.output.steps_within(words / lanes, phase.steps))
            .max(1);
        let iterations = Traffic { step: loops[0], episode: loops[1] };
        let launch = match loop_budget {
            Some(budget) if iterations.words(1, 1) > budget => return None,
            Some(budget) => iterations.steps_within(budget, phase.steps).clamp(1, longest),
            None => longest,
        };
        let launch = if loops_episodes { launch } else { launch.min(layout.window).min(phase.steps as usize) };
        let first = (FIRST_SYNAPSES / ((plan.work_per_step() + plan.connections()) * lanes))
            .min(iterations.steps_within(FIRST_LOOPS, phase.steps))
            .clamp(1, longest)
            .max(launch.min(layout.window));
        Some(Self { launch: launch as u32, longest_submission: longest as u32, submission: first as u32 })
    }

    /// The steps of the next submission, so that it does not end in a short launch.
    pub fn whole_launches(&self) -> u32 {
        self.submission - if self.submission > self.launch { self.submission % self.launch } else { 0 }
    }

    /// Aims at the `target`, now that a submission of `steps` is known to have taken `time`.
    pub fn adjust(&mut self, steps: usize, time: Duration, target: Duration) {
        let fitting = (steps as f64 * target.div_duration_f64(time)) as u32;
        // A short submission is mostly overhead, so it is no reason to slow down.
        let least = if time > target { 1 } else { self.submission };
        self.submission = fitting.clamp(least, self.longest_submission.min(self.submission * MAX_GROWTH));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submissions_grow_while_quick_and_shrink_when_slow() {
        let mut pace = Pace { launch: 1, longest_submission: 512, submission: 10 };
        let mut after = |steps, millis| {
            pace.adjust(steps, Duration::from_millis(millis), Duration::from_millis(50));
            pace.submission
        };
        assert_eq!(
            [after(10, 1), after(1, 10), after(80, 1), after(512, 200), after(128, 60_000)],
            [80, 80, 512, 128, 1]
        );
    }
}
