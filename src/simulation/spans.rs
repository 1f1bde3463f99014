//! Cuts the steps that are wanted into spans for the engine, and passes on what it saw.

use super::{Position, Simulation, clock};
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};
use crate::ir::{Episode, Form, Plan, Probe, ProbeKind, steps_in};

/// Bounds the memory of what is known ahead in one span.
const EPISODES_PER_SPAN: usize = 1 << 16;

impl Simulation {
    /// Records the weights whose history has a sample now. Returns the steps until the next one.
    pub(super) fn sample_weights(&mut self) -> Result<u64> {
        let (plan, mut until_next) = (self.plan.clone(), u64::MAX);
        for (index, recording) in plan.recordings.iter().enumerate() {
            let (Form::WeightHistory(projection), Some(every)) = (recording.form, recording.steps.map(u64::from))
            else {
                continue;
            };
            let done = steps_in(&plan.phases) - self.remaining_steps();
            if done.is_multiple_of(every) {
                let weights = self.read_weights(projection)?;
                self.recorder()?.take_weights(&plan, index, (done / every) as usize, &weights)?;
            }
            until_next = until_next.min(every - done % every);
        }
        Ok(until_next)
    }

    /// Takes up to `budget` of the `wanted` steps, within one phase. Returns how many.
    pub(super) fn run_span(&mut self, wanted: u64, budget: u64) -> Result<u64> {
        let (plan, started, Position { phase: index, episode, step }) =
            (self.plan.clone(), clock::now(), self.position);
        self.check_whole()?;
        self.recorder()?;
        let (phase, budget) = (&plan.phases[index], budget.min(self.sample_weights()?));
        let words = |every_step: bool| -> usize {
            let probes = phase.probes.iter().map(|&probe| &plan.probes[probe]).filter(|p| p.every_step() == every_step);
            // A word of spikes takes four once it is listed, but few are.
            let words =
                |probe: &Probe| plan.trials * probe.width(&plan) * if probe.kind == ProbeKind::Spikes { 2 } else { 1 };
            probes.map(|probe| words(probe).div_ceil(probe.every as usize)).sum()
        };
        let steps = wanted
            .min(budget)
            .min(Plan::WORDS_PER_SPAN.checked_div(words(true)).map_or(u64::MAX, |steps| steps.max(1) as u64));
        if self.current.is_some() || steps < phase.steps.into() {
            let end = (u64::from(step) + steps).min(phase.steps.into()) as u32;
            self.run_part(end)?;
            self.phase_times[index] += clock::now() - started;
            return Ok((end - step).into());
        }

        let whole = |steps: u64| (steps / u64::from(phase.steps)).min((phase.episodes - episode).into()) as u32;
        let fitting = whole(steps).min((Plan::WORDS_PER_SPAN / words(false).max(1)).clamp(1, EPISODES_PER_SPAN) as u32);
        let fitting = fitting.min(phase.batch.map_or(u32::MAX, |batch| batch - episode % batch));
        // The last episode runs by itself, so that the state is the one that running them in a row would leave.
        let together = fitting.min(whole(wanted) - 1);
        let side_by_side = phase.width > 1 && together > 1;
        let count = if side_by_side { together } else { fitting };
        self.enter_phase()?;
        let episodes: Vec<Episode> = (episode..episode + count).map(|episode| plan.episode(index, episode)).collect();
        let steps = 0..phase.steps;
        self.execute(&Span {
            phase: index,
            episodes: &episodes,
            first: 0,
            steps,
            begin: true,
            end: true,
            close: phase.batch.is_none(),
            side_by_side,
        })?;
        self.phase_times[index] += clock::now() - started;
        Ok(u64::from(count) * u64::from(phase.steps))
    }

    /// Runs the present episode up to the step `end`, after its reset if that is still due.
    fn run_part(&mut self, end: u32) -> Result<()> {
        let (Position { phase, episode, step }, begin) = (self.position, self.current.is_none());
        if begin {
            self.enter_phase()?;
        }
        let current = self.current.take().unwrap_or_else(|| self.plan.episode(phase, episode));
        let (episodes, ends) = (std::slice::from_ref(&current), end == self.plan.phases[phase].steps);
        self.execute(&Span {
            phase,
            episodes,
            first: 0,
            steps: step..end,
            begin,
            end: ends,
            close: ends && self.plan.phases[phase].batch.is_none(),
            side_by_side: false,
        })?;
        self.current = (!ends).then_some(current);
        Ok(())
    }

    /// Runs the next episode's reset now, unless the episode is under way or the run is over.
    pub(super) fn begin_episode(&mut self) -> Result<()> {
        if self.current.is_none() && self.remaining_steps() > 0 { self.run_part(0) } else { Ok(()) }
    }

    fn enter_phase(&mut self) -> Result<()> {
        let plan = &self.plan;
        for &(field, word) in plan.phases[self.position.phase].assignments.iter().filter(|_| self.position.episode == 0)
        {
            self.engine.write(Item::Field(field), 0..plan.trials, &vec![word; plan.trials * plan.size_of(field)])?;
        }
        Ok(())
    }

    /// Gives the rules their verdict on the episode that `last` has ended, and applies the changes that wait.
    fn close_batch(&mut self, last: &Span) -> Result<()> {
        let plan = self.plan.clone();
        for (_, _, rule) in plan.learning(&plan.phases[last.phase].mode) {
            let Some(verdicts) = &rule.verdicts else { continue };
            let words = verdicts.words(plan.phases[last.phase].start + self.position.episode, &self.judge.was_correct);
            self.engine.write(Item::Field(rule.verdict), 0..plan.trials, &words)?;
        }
        let (episodes, steps) = (&last.episodes[last.episodes.len() - 1..], last.steps.end..last.steps.end);
        let span = Span { episodes, steps, begin: false, end: false, close: true, side_by_side: false, ..*last };
        self.engine.run(&span, &mut Observations::new(&plan, &span))
    }

    pub(super) fn check_whole(&self) -> Result<()> {
        const TORN: &str =
            "the run failed in the middle of its steps; resume it from its folder, or restore a snapshot";
        if self.is_torn { Err(Error::Usage(TORN.into())) } else { Ok(()) }
    }

    fn execute(&mut self, span: &Span) -> Result<()> {
        self.check_whole()?;
        self.is_torn = true;
        let mut seen = Observations::new(&self.plan, span);
        self.engine.run(span, &mut seen)?;
        self.check_divergence(span)?;
        seen.sort();
        if let Some(recorder) = &mut self.recorder {
            recorder.take(&self.plan, span, self.position.episode, &seen)?;
        }
        self.statistics.take(&self.plan, &self.threads, span, &seen);
        self.judge.take(&self.plan, &self.threads, span, self.position.episode, &seen);
        let Position { phase, episode, .. } = self.position;
        let (done, planned) = (episode + span.episodes.len() as u32, &self.plan.phases[phase]);
        if span.end && planned.batch.is_some_and(|batch| done.is_multiple_of(batch) || done == planned.episodes) {
            self.close_batch(span)?;
        }
        self.position = match done {
            _ if !span.end => Position { phase, episode, step: span.steps.end },
            episode if episode < self.plan.phases[phase].episodes => Position { phase, episode, step: 0 },
            _ => Position { phase: phase + 1, episode: 0, step: 0 },
        };
        self.is_torn = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Input, Population, Projection, Wave};
    use crate::{Engine, Model, Simulation, adapters};

    /// It starts at a late episode, since the steps before that would take minutes.
    #[test]
    fn the_same_input_gives_the_same_answer_across_step_two_to_the_32() {
        const STEPS: u32 = 100_000;
        let (late, before) = (u32::MAX / STEPS, u64::from(u32::MAX % STEPS) - 50);
        let pulses = Wave::Pulses { start: 0.0, width: 0.7, period: Some(1.3), count: None };
        let model = Model::new(0.1, f64::from(STEPS) * 0.1)
            .episodes(late + 1)
            .input("x", Input::wave(1, pulses))
            .population("out", Population::new("lif", 1).param("t_ref", 0.9))
            .projection("p", Projection::new("x", "out", 30.0).delay(0.4));
        let gpu = (!adapters().is_empty()).then_some(Engine::Gpu);
        for engine in [Engine::Reference, Engine::Cpu].into_iter().chain(gpu) {
            let [first, last] = [0, late].map(|episode| {
                let mut simulation = Simulation::new(&model, &engine.into()).unwrap();
                simulation.position.episode = episode;
                simulation.advance(before).unwrap();
                Vec::from_iter((0..100).map(|_| {
                    simulation.step().unwrap();
                    (simulation.state("out.v").unwrap()[0].to_bits(), simulation.spikes("out").unwrap()[0])
                }))
            });
            assert!(first.iter().filter(|(_, spike)| f32::from(*spike) > 0.0).count() > 3, "{engine}");
            assert_eq!(first, last, "{engine}");
        }
    }
}
