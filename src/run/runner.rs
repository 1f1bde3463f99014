//! Takes a number of steps, and runs them in spans of a useful length. Between spans it reports progress, lets `auto`
//! change the engine, and goes back to the CPU if `auto`'s GPU has failed.

use std::ops::ControlFlow;
use std::time::Duration;

use super::auto::{Auto, Switch};
use super::build::BuiltModel;
use super::clock;
use super::driver::Driver;
use super::instance::Instance;
use super::observer::Observer;
use super::options::Engine;
use super::position::Progress;
use super::start::start_cpu;
use super::state::DriverState;
use crate::engine::Item;
use crate::engine::cpu::Processor;
use crate::error::{Error, Result};
use crate::ir::steps_in;

/// Spans grow until they take this long, so that progress is reported at little cost.
const REPORT_INTERVAL: Duration = Duration::from_millis(150);
/// The operations in the first span of a phase.
const FIRST_WORK: usize = 1 << 28;
/// The reference engine takes about this many times as long for that work.
const REFERENCE_SLOWDOWN: usize = 256;
/// A step on a GPU takes microseconds, however little work it has.
const FIRST_GPU_STEPS: usize = 1 << 12;

/// A driver with its observer.
pub struct Run<O: Observer> {
    pub driver: Driver,
    pub observer: O,
    /// Present while `auto` may still change the engine.
    pub auto: Option<Auto>,
    /// Spans grow until they take this long.
    span_time: Duration,
    /// Whether `auto` has taken a GPU, whose failure should not end the run.
    falls_back: bool,
    /// What the CPU would go on from. No program has steered the run since.
    recovery_point: Option<RunState<O>>,
}

/// All that a run has changed, but for the arrays that its observer has already written.
pub struct RunState<O: Observer> {
    pub driver: DriverState,
    observer: O::State,
}

impl<O: Observer> Run<O> {
    pub fn new(driver: Driver, observer: O) -> Self {
        Self { driver, observer, auto: None, span_time: REPORT_INTERVAL, falls_back: false, recovery_point: None }
    }

    /// What starts another engine for the same run.
    pub fn built_model(&self) -> BuiltModel {
        BuiltModel { plan: self.driver.instance.plan.clone(), threads: self.driver.threads.clone() }
    }

    /// Keeps spans short enough for something to be done this often.
    pub fn pause_every(&mut self, interval: Duration) {
        self.span_time = REPORT_INTERVAL.min(interval);
    }

    /// Runs the next episode's reset now, unless the episode is under way or the run is over.
    pub fn begin_episode(&mut self) -> Result<()> {
        self.driver.begin_episode(&mut self.observer)
    }

    /// Writes a program's values. Going back to an earlier state would lose them.
    pub(super) fn steer(&mut self, item: Item, values: &[f32]) -> Result<()> {
        self.driver.is_steered = true;
        self.recovery_point = None;
        self.driver.instance.write(item, bytemuck::cast_slice(values))
    }

    /// Takes steps in spans that are as long as possible.
    pub fn advance(&mut self, mut steps: u64) -> Result<()> {
        if self.auto.is_some() {
            // `auto` needs spans to time.
            return self.advance_in_timed_spans(steps);
        }
        self.check_remaining(steps)?;
        while steps > 0 {
            steps -= self.driver.run_span(&mut self.observer, steps, steps)?;
        }
        Ok(())
    }

    /// As [`advance_with`](Self::advance_with), with nothing to do between spans.
    pub fn advance_in_timed_spans(&mut self, steps: u64) -> Result<()> {
        self.advance_with(steps, &mut |_| ControlFlow::<()>::Continue(()), &mut |_| Ok(())).map(drop)
    }

    /// Takes steps in spans that grow to a fraction of a second. Before each, it calls `report`, which may break off,
    /// and then `before_span`.
    pub fn advance_with<B>(
        &mut self,
        steps: u64,
        report: &mut dyn FnMut(Progress) -> ControlFlow<B>,
        before_span: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<ControlFlow<B>> {
        self.check_remaining(steps)?;
        let plan = self.driver.instance.plan.clone();
        let (total, left_at_end) = (steps_in(&plan.phases), self.driver.remaining_steps() - steps);
        while self.driver.remaining_steps() > left_at_end {
            let phase = self.driver.position.phase;
            let mut budget = self.first_budget(phase);
            while self.driver.position.phase == phase && self.driver.remaining_steps() > left_at_end {
                let left = self.driver.remaining_steps();
                if let stop @ ControlFlow::Break(_) =
                    report(Progress { phase: &plan.phases[phase].name, done: total - left, total })
                {
                    return Ok(stop);
                }
                match before_span(self).and_then(|()| self.run_timed_span(left - left_at_end, budget)) {
                    Ok(next_budget) => budget = next_budget,
                    Err(error) => self.fall_back(error)?,
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn check_remaining(&self, steps: u64) -> Result<()> {
        match self.driver.remaining_steps() {
            remaining if steps > remaining => Err(Error::Usage(format!(
                "the run has {remaining} steps left, not {steps}; raise the model's `duration` or `episodes`"
            ))),
            _ => Ok(()),
        }
    }

    /// The most steps in the first span of a phase.
    fn first_budget(&self, phase: usize) -> u64 {
        let plan = &self.driver.instance.plan;
        let steps = FIRST_WORK / (plan.work_per_step() * plan.trials);
        let usual = match self.driver.instance.backend.engine {
            Engine::Reference => steps / REFERENCE_SLOWDOWN,
            Engine::Gpu => steps.min(FIRST_GPU_STEPS),
            _ => steps,
        };
        let usual = usual.max(1) as u64;
        self.auto.as_ref().map_or(usual, |auto| auto.first_span(phase, usual))
    }

    /// Takes up to `budget` of the `wanted` steps, and returns the budget of the next span.
    fn run_timed_span(&mut self, wanted: u64, budget: u64) -> Result<u64> {
        let (phase, started) = (self.driver.position.phase, clock::now());
        let taken = self.driver.run_span(&mut self.observer, wanted, budget)?;
        let time = clock::now() - started;
        let longest = self.auto.as_ref().map_or(self.span_time, |auto| auto.span_time(phase, self.span_time));
        if let Some(mut auto) = self.auto.take() {
            let switched = self.consult(&mut auto, phase, taken, time);
            self.auto = (!auto.tuner.is_off()).then_some(auto);
            if let Some(first_span) = switched? {
                return Ok(first_span);
            }
        }
        Ok(if time < longest && 2 * taken > budget { 2 * budget } else { budget })
    }

    /// Tells `auto` what a span of a phase took. If the run then switches to another engine, this returns the steps for
    /// the first span there.
    fn consult(&mut self, auto: &mut Auto, phase: usize, steps: u64, time: Duration) -> Result<Option<u64>> {
        let span = auto.describe_span(&self.driver.instance.plan, self.driver.position, phase, steps, time);
        if !auto.tuner.time(&span) {
            return Ok(None);
        }
        let first_span = match auto.tuner.decide(&span) {
            Some(switch) => self.switch_engine(auto, switch, phase)?,
            None => None,
        };
        if let Some(reason) = auto.tuner.reason(span.kind) {
            self.driver.instance.backend.chosen_because = Some(reason);
        }
        Ok(first_span)
    }

    /// If the new engine fails to take the state, the run stays where it is.
    fn switch_engine(&mut self, auto: &mut Auto, switch: Switch, phase: usize) -> Result<Option<u64>> {
        let (started, state) = (clock::now(), self.save()?);
        let former = self.exchange(switch.instance);
        let written = state.driver.write_to(&mut self.driver);
        let time = clock::now() - started;
        self.driver.phase_times[phase] += time;
        if let Err(error) = written {
            self.exchange(former);
            let Error::Device(reason) = error else { return Err(error) };
            auto.tuner.failed(switch.to, reason);
            return Ok(None);
        }
        auto.tuner.switched(switch.to, former, time.as_secs_f64());
        self.fall_back_to((self.driver.instance.backend.engine == Engine::Gpu).then_some(state));
        Ok(Some(switch.steps))
    }

    fn exchange(&mut self, mut instance: Instance) -> Instance {
        instance.backend.chosen_because = Some("`auto` is timing it".into());
        std::mem::replace(&mut self.driver.instance, instance)
    }

    pub fn save(&mut self) -> Result<RunState<O>> {
        let driver = DriverState::read(&mut self.driver)?;
        Ok(RunState { driver, observer: self.observer.save(&self.driver.instance)? })
    }

    pub fn restore(&mut self, state: &RunState<O>) -> Result<()> {
        self.recovery_point = None;
        self.observer.restore(&self.driver.instance, &state.observer)?;
        state.driver.write_to(&mut self.driver)
    }

    /// With a state, `auto` has just moved the run from there to a GPU. With none, it is on the CPU.
    pub fn fall_back_to(&mut self, state: Option<RunState<O>>) {
        (self.falls_back, self.recovery_point) = (state.is_some(), state);
    }

    /// Whether it keeps a recovery point.
    pub fn falls_back(&self) -> bool {
        self.falls_back
    }

    /// After this, a failure of `auto`'s GPU loses only the steps from here on.
    pub fn renew_recovery_point(&mut self) -> Result<()> {
        if self.falls_back {
            self.recovery_point = Some(self.save()?);
        }
        Ok(())
    }

    /// If the GPU that `auto` took has failed, goes back to the recovery point, on the CPU. Other errors stand.
    fn fall_back(&mut self, error: Error) -> Result<()> {
        let Error::Device(cause) = &error else { return Err(error) };
        let Some(state) = self.recovery_point.take() else { return Err(error) };
        self.auto = None;
        self.driver.instance = start_cpu(&self.built_model(), None, Processor::default())?;
        self.driver.instance.backend.chosen_because = Some(format!("the GPU failed part-way: {cause}"));
        self.falls_back = false;
        self.restore(&state)
    }
}
