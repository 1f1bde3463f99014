//! Decides, from the time of each span, which engine takes the next one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::launcher::{GpuInfo, Launcher, Pending};
use super::timing::{LAP, Timing};
use crate::engine::Schedule;
use crate::run::cache;
use crate::run::instance::Instance;

/// With fewer seconds than this left, a GPU would come up too late to gain anything.
const LONG_RUN: f64 = 1.5;
/// Trying an engine may cost this share of the time that is left.
const TRYING_SHARE: f64 = 0.04;
/// An engine gets this share of the time that is left to reach its best pace, and no more than these seconds.
const WARM_UP_SHARE: f64 = 0.01;
const LONGEST_WARM_UP: f64 = 2.0;
/// An untried engine may be very slow, so its first span is what the fastest so far does in these seconds.
const FIRST_SPAN: f64 = 1e-4;
/// An engine has to save this share of the time to take over, so that noise does not move the run to and fro.
const MARGIN: f64 = 0.05;
/// A remembered winner holds while the CPU's pace is within this factor of what it was then.
const SIMILAR_PACE: f64 = 2.0;
const CPU: usize = 0;

/// A span that has just run.
pub struct TimedSpan {
    /// Phases of one kind run the same kernels, so an engine has one pace in all of them.
    pub kind: usize,
    pub steps: u64,
    pub seconds: f64,
    /// Shorter spans than this do not show what an engine can do.
    pub telling_steps: u64,
    /// The steps still to come in phases of this kind.
    pub steps_left: u64,
}

/// The engine to go on with, and the steps of its first span.
pub struct Switch {
    pub to: usize,
    pub instance: Instance,
    pub steps: u64,
}

/// An engine and schedule that may take the run.
struct Candidate {
    /// `None` for the CPU.
    schedule: Option<Schedule>,
    /// Its engine, while that is up and another one runs.
    parked: Option<Instance>,
    /// Why it cannot run.
    failure: Option<String>,
    /// For each kind of phase.
    timings: BTreeMap<usize, Timing>,
    /// The seconds that it would have saved lately, had it been running.
    regret: f64,
}

/// What the launcher is working on.
enum Job {
    FindGpu(Pending<GpuInfo>),
    Launch(usize, Pending<Instance>),
}

/// What one run leaves for later runs of the same shape on the same device.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Winner {
    schedule: Option<Schedule>,
    cpu_pace: f64,
}

pub struct Tuner {
    launcher: Box<dyn Launcher>,
    /// The CPU, and once a GPU is found its schedules, the likely fastest first.
    candidates: Vec<Candidate>,
    running: usize,
    /// There is one at a time, so that one untried engine at most takes memory.
    job: Option<Job>,
    /// The device's identity, or why there is none to try.
    device: Option<Result<String, String>>,
    /// For each kind of phase, a description of its work.
    shapes: Vec<String>,
    /// For each kind of phase that has been looked up.
    winners: BTreeMap<usize, Option<Winner>>,
    /// What it takes to move the state to another engine.
    switch_seconds: f64,
}

impl Candidate {
    fn new(schedule: Option<Schedule>) -> Self {
        Self { schedule, parked: None, failure: None, timings: BTreeMap::new(), regret: 0.0 }
    }

    fn pace(&self, kind: usize) -> Option<f64> {
        self.timings.get(&kind).filter(|_| self.failure.is_none())?.pace
    }

    fn is_untried(&self, kind: usize) -> bool {
        self.failure.is_none() && self.pace(kind).is_none()
    }
}

impl Tuner {
    /// The CPU is running. `switch_seconds` is an estimate, which the first switch replaces.
    pub fn new(launcher: Box<dyn Launcher>, shapes: Vec<String>, switch_seconds: f64) -> Self {
        let (candidates, winners) = (vec![Candidate::new(None)], BTreeMap::new());
        Self { launcher, candidates, running: CPU, job: None, device: None, shapes, winners, switch_seconds }
    }

    /// Whether there has turned out to be no GPU to try.
    pub fn is_off(&self) -> bool {
        matches!(self.device, Some(Err(_)))
    }

    /// The seconds up to which spans should grow, if not as usual.
    pub fn span_seconds(&self, kind: usize) -> Option<f64> {
        let is_settled = self.candidates[self.running].timings.get(&kind).is_some_and(|timing| timing.is_settled);
        if !is_settled && self.running != CPU {
            // A GPU may take as long for one episode as for a thousand.
            return Some(LONGEST_WARM_UP);
        }
        // Short spans notice soon that an engine has come up.
        self.job.is_some().then_some(LAP)
    }

    /// Of the running engine.
    pub fn longest_span(&self, kind: usize) -> u64 {
        self.candidates[self.running].timings.get(&kind).map_or(0, |timing| timing.longest_span)
    }

    /// The candidate with the best pace, and that pace.
    fn fastest(&self, kind: usize) -> Option<(usize, f64)> {
        let timed =
            self.candidates.iter().enumerate().filter_map(|(index, candidate)| Some((index, candidate.pace(kind)?)));
        timed.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Takes the time of a span. Returns whether there is a reason to [`decide`](Self::decide) again.
    pub fn time(&mut self, &TimedSpan { kind, steps, seconds, telling_steps, steps_left }: &TimedSpan) -> bool {
        let seconds_left = self.fastest(kind).map_or(f64::INFINITY, |(_, pace)| pace * steps_left as f64);
        let patience = (WARM_UP_SHARE * seconds_left).min(LONGEST_WARM_UP);
        for candidate in &mut self.candidates {
            let saving = candidate.pace(kind).map_or(0.0, |pace| (1.0 - MARGIN) * seconds - pace * steps as f64);
            candidate.regret = (candidate.regret + saving).max(0.0);
        }
        let timing = self.candidates[self.running].timings.entry(kind).or_default();
        timing.add(steps, seconds, telling_steps, patience) && timing.is_settled
    }

    pub fn decide(&mut self, &TimedSpan { kind, steps_left, .. }: &TimedSpan) -> Option<Switch> {
        self.finish_job();
        self.drop_losers();
        let (fastest, best_pace) = self.fastest(kind)?;
        let own_pace = self.candidates[self.running].pace(kind)?;
        // Once waiting has cost as much as a switch does, and the rest of the run pays for one, the faster one takes
        // over.
        let takes_over = self.candidates[fastest].regret > self.switch_seconds
            && (own_pace - best_pace) * steps_left as f64 > self.switch_seconds;
        let seconds_left = best_pace * steps_left as f64;
        if takes_over {
            let steps = self.candidates[fastest].timings[&kind].longest_span.min((8.0 * LAP / best_pace) as u64);
            return self.request(fastest, steps, seconds_left);
        } else if own_pace * (1.0 - MARGIN) > best_pace {
            return None;
        } else if self.device.is_none() && self.job.is_none() && seconds_left > LONG_RUN {
            self.job = Some(Job::FindGpu(self.launcher.find_gpu()));
        }
        let untried = self.next_to_try(kind, fastest)?;
        let can_afford = 2.0 * self.switch_seconds + LAP < TRYING_SHARE * seconds_left;
        can_afford.then(|| self.request(untried, (FIRST_SPAN / best_pace) as u64, seconds_left))?
    }

    /// Hands out a candidate's engine if that is up, and otherwise has it launched.
    fn request(&mut self, index: usize, steps: u64, seconds_left: f64) -> Option<Switch> {
        let candidate = &mut self.candidates[index];
        if let Some(instance) = candidate.parked.take() {
            return Some(Switch { to: index, instance, steps: steps.max(1) });
        } else if self.job.is_none() && seconds_left > LONG_RUN {
            self.job = Some(Job::Launch(index, self.launcher.launch(candidate.schedule?)));
        }
        None
    }

    fn finish_job(&mut self) {
        match &mut self.job {
            Some(Job::FindGpu(pending)) => {
                let Some(gpu) = pending() else { return };
                let schedules = gpu.iter().flat_map(|gpu| &gpu.schedules);
                self.candidates.extend(schedules.map(|schedule| Candidate::new(Some(*schedule))));
                self.device = Some(gpu.map(|gpu| gpu.device));
            }
            Some(Job::Launch(index, pending)) => match pending() {
                Some(Ok(instance)) => self.candidates[*index].parked = Some(instance),
                Some(Err(reason)) => self.candidates[*index].failure = Some(reason),
                None => return,
            },
            None => {}
        }
        self.job = None;
    }

    /// Frees each GPU engine that has been tried, and is the fastest in no kind of phase.
    fn drop_losers(&mut self) {
        for index in CPU + 1..self.candidates.len() {
            let timings = &self.candidates[index].timings;
            let may_win = |kind: &usize| self.fastest(*kind).is_none_or(|(fastest, _)| fastest == index);
            let is_wanted =
                timings.is_empty() || timings.iter().any(|(kind, timing)| timing.pace.is_none() || may_win(kind));
            if !is_wanted {
                self.candidates[index].parked = None;
            }
        }
    }

    /// The candidate to time next. When none is left, the winner is remembered.
    fn next_to_try(&mut self, kind: usize, fastest: usize) -> Option<usize> {
        let key = format!("fastest for {} on {}", self.shapes[kind], self.device.as_ref()?.as_ref().ok()?);
        let Some(cpu_pace) = self.candidates[CPU].pace(kind) else { return Some(CPU) };
        let remembered = self.winners.entry(kind).or_insert_with(|| {
            let is_similar = |winner: &Winner| (winner.cpu_pace / cpu_pace).ln().abs() < SIMILAR_PACE.ln();
            cache::recall(&key).filter(is_similar)
        });
        let found = Winner { schedule: self.candidates[fastest].schedule, cpu_pace };
        if remembered.is_some_and(|winner| winner.schedule == found.schedule) {
            return None;
        }
        let is_remembered =
            |candidate: &Candidate| remembered.is_some_and(|winner| winner.schedule == candidate.schedule);
        let untried = self.candidates.iter().enumerate().filter(|(_, candidate)| candidate.is_untried(kind));
        let next = untried.min_by_key(|(_, candidate)| (!is_remembered(candidate), candidate.parked.is_none()));
        if next.is_none() {
            *remembered = Some(found);
            // A lack of memory may be over by the next run.
            if self.candidates[CPU + 1..].iter().any(|candidate| candidate.pace(kind).is_some()) {
                cache::remember(&key, &found);
            }
        }
        let (index, _) = next?;
        // It is wanted for this kind of phase, even if it has lost in another.
        self.candidates[index].timings.entry(kind).or_default();
        Some(index)
    }

    /// The run has gone over to the candidate `to`, in `seconds`, and has left `former`.
    pub fn switched(&mut self, to: usize, former: Instance, seconds: f64) {
        self.candidates[std::mem::replace(&mut self.running, to)].parked = Some(former);
        self.candidates.iter_mut().for_each(|candidate| candidate.regret = 0.0);
        self.switch_seconds = seconds;
    }

    pub fn failed(&mut self, index: usize, reason: String) {
        self.candidates[index].failure = Some(reason);
    }

    /// Why the running engine has the run, if anything has been found out.
    pub fn reason(&self, kind: usize) -> Option<String> {
        if let Err(reason) = self.device.as_ref()? {
            return Some(reason.clone());
        }
        let (rivals, name) = match self.running {
            CPU => (&self.candidates[CPU + 1..], "the GPU"),
            _ => (&self.candidates[..=CPU], "the CPU"),
        };
        let rival = rivals.iter().filter_map(|candidate| candidate.pace(kind)).reduce(f64::min);
        if let Some((theirs, own)) = rival.zip(self.candidates[self.running].pace(kind)) {
            return Some(format!("measured at {:.2} times the speed of {name}", theirs / own));
        }
        let won_before = self.winners.get(&kind).copied().flatten().is_some_and(|winner| winner.schedule.is_none());
        let failure = rivals.iter().find_map(|candidate| candidate.failure.clone());
        failure.or(won_before.then(|| "faster than the GPU in an earlier run of this shape".into()))
    }
}
