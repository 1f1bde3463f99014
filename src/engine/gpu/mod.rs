//! The GPU engine. State and weights stay in storage buffers; a submission runs many steps with no word from the host.

mod access;
mod buffers;
#[cfg(feature = "cli")]
mod census;
#[cfg(feature = "cli")]
mod costs;
mod device;
mod dispatch;
mod entry;
mod homes;
mod jobs;
mod layout;
mod library;
#[cfg(test)]
#[cfg(feature = "cli")]
mod marks;
mod pace;
mod pass_jobs;
mod primitives;
mod program;
mod script;
mod senders;
mod shader;
mod shards;
mod slices;
mod synapse_jobs;
mod tape;
mod teams;
mod timer;
#[cfg(test)]
mod traffic;
mod wgsl;
mod window;
mod work;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[cfg(feature = "cli")]
pub use costs::Costs;
pub use device::{Adapter, Device, adapters, has_hardware};
pub use layout::{BUSY_WORKGROUPS, schedules_to_try};

use self::buffers::{Buffers, Wave};
use self::device::DriverLimits;
use self::dispatch::{Dispatch, When};
use self::entry::Entry;
use self::layout::Layout;
use self::pace::Pace;
use self::program::Program;
use self::script::{LOOPS_CUT, STEPS_DONE, Script};
use self::shader::Shader;
use self::timer::Timer;
use super::{Engine, Item, Observations, Profile, Schedule, Span};
use crate::error::{Error, Result};
use crate::ir::Plan;

/// Indices into a buffer, and counts of invocations, stay below 2^32.
const MAX_BUFFER_WORDS: usize = 1 << 29;
const MAX_WORKGROUPS_IN_A_ROW: usize = 65_535;

pub struct Gpu {
    device: Arc<Device>,
    plan: Arc<Plan>,
    layout: Layout,
    buffers: Buffers,
    setup: Program,
    /// For each mode.
    episodes: Vec<Program>,
    /// For each phase.
    paces: Vec<Pace>,
    compile_time: Duration,
    profile: Option<Profile>,
}

/// A way to run a plan on a device, before anything is made on it.
pub struct Design {
    layout: Layout,
    setup: Shader,
    /// For each mode.
    episodes: Vec<Shader>,
    paces: Vec<Pace>,
}

/// What a design must keep to. None of it changes a result.
#[derive(Clone, Copy, Default)]
pub struct Demands {
    pub schedule: Option<Schedule>,
    /// It lowers the adapter's own, in bytes.
    pub binding_limit: Option<u64>,
    /// To use nothing beyond WebGPU's baseline that only makes it faster.
    pub no_accelerators: bool,
    /// As [`DriverLimits::is_reversed`].
    pub is_reversed: bool,
}

impl Design {
    pub fn on(device: &Device, plan: &Plan, demands: Demands) -> Result<Self> {
        let limit = device.adapter.binding_limit.min(demands.binding_limit.unwrap_or(u64::MAX));
        let mut driver = DriverLimits { is_reversed: demands.is_reversed, ..device.driver_limits() };
        if demands.no_accelerators {
            driver.has_wide_atomics = false;
            driver.workgroup_words = driver.workgroup_words.min(DriverLimits::default().workgroup_words);
        }
        Self::new(plan, demands.schedule, limit, driver)
    }

    /// Of all its buffers.
    pub fn bytes(&self, plan: &Plan) -> u64 {
        let layout = &self.layout;
        let weights: usize = layout.banks.iter().map(|bank| bank.own.words + bank.changes.words).sum();
        let wave = (layout.state.words + layout.tallies.words + 2 * layout.all_sums.words) * layout.lanes()
            + weights * layout.trials;
        let common: usize = layout.banks.iter().map(|bank| bank.common.words).sum();
        // The script, the output and its two staging buffers.
        let transfers = 4 * pace::WORDS_PER_ROUND;
        4 * (wave * plan.trials.div_ceil(layout.trials) + common + transfers) as u64
    }

    /// `binding_limit` is in bytes.
    pub fn new(plan: &Plan, forced: Option<Schedule>, binding_limit: u64, driver: DriverLimits) -> Result<Self> {
        let limit = MAX_BUFFER_WORDS.min((binding_limit / 4) as usize);
        let mut schedules = forced.map_or_else(|| layout::candidates(plan), |schedule| vec![schedule]).into_iter();
        loop {
            match Self::with(plan, schedules.next().unwrap_or(Schedule::Plain), limit, driver, slices::MAX_STEPS) {
                Err(Error::Schedule(_)) if schedules.len() > 0 => {}
                design => return design,
            }
        }
    }

    fn with(
        plan: &Plan,
        schedule: Schedule,
        limit: usize,
        driver: DriverLimits,
        longest_window: usize,
    ) -> Result<Self> {
        if schedule == Schedule::Thread && driver.cannot_unroll {
            return Err(schedule.refuse("this driver cannot compile it"));
        }
        let layout = Layout::new(plan, schedule, limit, driver, longest_window)?;
        let episodes = Vec::from_iter((0..plan.passes.modes.len()).map(|mode| Shader::episodes(plan, &layout, mode)));
        let paces = plan
            .phases
            .iter()
            .zip(&plan.passes.mode_of_phase)
            .map(|(phase, mode)| Pace::new(plan, &layout, phase, episodes[*mode].loops, limit));
        let paces: Vec<Pace> = paces
            .collect::<Option<_>>()
            .ok_or_else(|| schedule.refuse("one step has more loops than this driver runs"))?;
        // The kernels count on whole windows, so a window must not be longer than a launch may be.
        let cut_short = paces.iter().zip(&plan.phases).filter(|(pace, phase)| pace.launch < phase.steps);
        if let Some(launch) =
            cut_short.map(|(pace, _)| pace.launch as usize).min().filter(|steps| *steps < layout.window)
        {
            return Self::with(plan, schedule, limit, driver, launch);
        }
        Ok(Self { setup: Shader::setup(plan, &layout), episodes, layout, paces })
    }

    /// The whole text of each module, that of the self-test first.
    pub fn sources(&self) -> Vec<String> {
        let used = self.episodes.iter().chain([&self.setup]).filter(|shader| !shader.entries.is_empty());
        let own = used.map(|shader| [device::ARITHMETIC, &shader.source].concat());
        [primitives::primitives_source()].into_iter().chain(own).collect()
    }
}

/// A round whose output has not been read yet.
struct InFlight<'a> {
    submission: Option<wgpu::SubmissionIndex>,
    staging: usize,
    span: Span<'a>,
    script: Arc<Script>,
    trials: Range<usize>,
}

impl Gpu {
    pub fn new(device: Arc<Device>, plan: Arc<Plan>, design: Design) -> Result<Self> {
        let Design { layout, setup, episodes, paces } = design;
        let buffers = device.checked(|| Ok(Buffers::new(&device, &plan, &layout, &paces)))?;
        let started = Instant::now();
        let compile = |shader| Program::compile(&device, &buffers.pipeline_layout, shader);
        let (setup, episodes) = device.checked(|| Ok((compile(setup), episodes.into_iter().map(compile).collect())))?;
        Ok(Self {
            device,
            plan,
            layout,
            buffers,
            setup,
            episodes,
            paces,
            compile_time: started.elapsed(),
            profile: None,
        })
    }

    fn upload_uniforms(&self, wave: &Wave, dispatches: &[Dispatch]) {
        let mut uniforms = vec![0; dispatches.len() * Dispatch::STRIDE];
        for (dispatch, room) in dispatches.iter().zip(uniforms.chunks_mut(Dispatch::STRIDE)) {
            let uniform = [Dispatch { trials: wave.trials.len() as u32, ..*dispatch }];
            let words: &[u32] = bytemuck::cast_slice(&uniform);
            room[..words.len()].copy_from_slice(words);
        }
        self.device.upload(&self.buffers.dispatches, 0, &uniforms);
    }

    /// Each of the `chosen` dispatches launches the entry points that are `due` for it: all in one pass, unless they are
    /// timed.
    fn encode(
        &self,
        wave: &Wave,
        program: &Program,
        (dispatches, chosen): (&[Dispatch], Range<usize>),
        due: impl Fn(&Dispatch, When) -> bool,
        timer: Option<&mut Timer>,
    ) -> wgpu::CommandEncoder {
        #[cfg(test)]
        traffic::note(|traffic| traffic.submissions.push(dispatches[chosen.clone()].to_vec()));
        let launches = chosen.flat_map(|index| program.launches.iter().map(move |launch| (index, launch)));
        let launches = launches.filter(|(index, (entry, _))| due(&dispatches[*index], entry.when));
        let launch = |pass: &mut wgpu::ComputePass, index: usize, (entry, pipeline): &(Entry, _)| {
            let invocations = self.layout.trials * dispatches[index].replicas as usize * entry.invocations;
            let workgroups = invocations.div_ceil(entry.workgroup);
            let rows = workgroups.div_ceil(MAX_WORKGROUPS_IN_A_ROW);
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, &wave.bindings[entry.bank], &[(4 * index * Dispatch::STRIDE) as u32]);
            pass.dispatch_workgroups(workgroups.div_ceil(rows) as u32, rows as u32, 1);
        };
        let mut encoder = self.device.device.create_command_encoder(&Default::default());
        if let Some(timer) = timer {
            launches
                .for_each(|(index, one)| launch(&mut timer.pass(&self.device, &mut encoder, one.0.kernel), index, one));
        } else {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            launches.for_each(|(index, one)| launch(&mut pass, index, one));
        }
        encoder
    }

    fn set_up(&self, when: When, replicas: usize) {
        let dispatch = Dispatch { replicas: replicas as u32, end_episode: u32::MAX, ..Dispatch::default() };
        for wave in &self.buffers.waves {
            self.upload_uniforms(wave, &[dispatch]);
            let encoder = self.encode(wave, &self.setup, (&[dispatch], 0..1), |_, entry| entry == when, None);
            self.device.queue.submit([encoder.finish()]);
        }
    }

    /// Submits one round of a wave, whose `bytes` of output then lie in `staging`. Returns its last submission.
    fn submit_round(
        &self,
        wave: &Wave,
        phase: usize,
        dispatches: &[Dispatch],
        (staging, bytes): (&wgpu::Buffer, u64),
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        let program = &self.episodes[self.plan.passes.mode_of_phase[phase]];
        let (mut timer, mut last) = (self.profile.as_ref().map(|_| Timer::default()), None);
        self.upload_uniforms(wave, dispatches);
        let length = self.paces[phase].launches_in_a_submission();
        for first in (0..dispatches.len()).step_by(length) {
            let end = dispatches.len().min(first + length);
            let mut encoder = self.encode(wave, program, (dispatches, first..end), Dispatch::is_due, timer.as_mut());
            if end == dispatches.len() {
                encoder.copy_buffer_to_buffer(&self.buffers.output, 0, staging, 0, bytes);
                encoder.clear_buffer(&self.buffers.output, 0, Some(bytes));
            }
            last = self.device.queue.submit([encoder.finish()]);
        }
        if let Some((timer, profile)) = timer.zip(self.profile.as_ref()) {
            timer.report(&self.device, profile)?;
        }
        Ok(last)
    }

    /// Returns the pace to go on with.
    fn submit_all(&self, span: &Span, replicas: usize, seen: &mut Observations) -> Result<Pace> {
        let (buffers, mut pace, mut clock) = (&self.buffers, self.paces[span.phase], Instant::now());
        let mut finish = |last: InFlight, pace: &mut Pace| {
            let steps = last.span.episodes.len().div_ceil(replicas) * last.span.steps.len();
            self.drain(last, seen)?;
            pace.adjust(steps, std::mem::replace(&mut clock, Instant::now()).elapsed(), self.device.round_time());
            Ok(())
        };
        let lead = self.episodes[self.plan.passes.mode_of_phase[span.phase]].lead;
        let mut in_flight: Option<InFlight> = None;
        let mut cutter = span.cutter(replicas);
        while let Some(piece) = cutter.cut(pace.whole_launches()) {
            let mut written: Option<(Arc<Script>, Vec<Dispatch>)> = None;
            for wave in &buffers.waves {
                written.take_if(|_| self.layout.script.per_trial);
                let (script, dispatches) = written.get_or_insert_with(|| {
                    let script =
                        Script::new(&self.plan, &self.layout.script, self.layout.trials, wave.trials.start, &piece);
                    self.device.upload(&buffers.script, 0, &script.words);
                    let launches = piece.pieces(pace.launch, replicas);
                    let dispatches = launches.map(|launch| Dispatch::new(&piece, &launch, replicas, &script));
                    let dispatches = dispatches.flat_map(|dispatch| dispatch.with_lead_in(lead)).collect();
                    (script.into(), dispatches)
                });
                let (staging, bytes) =
                    (in_flight.as_ref().map_or(0, |last| 1 - last.staging), 4 * script.output_words as u64);
                let submission = self.submit_round(wave, span.phase, dispatches, (&buffers.staging[staging], bytes))?;
                let next = InFlight {
                    submission,
                    staging,
                    span: piece.clone(),
                    script: script.clone(),
                    trials: wave.trials.clone(),
                };
                in_flight.replace(next).map_or(Ok(()), |last| finish(last, &mut pace))?;
            }
        }
        in_flight.map_or(Ok(()), |last| finish(last, &mut pace))?;
        Ok(pace)
    }

    fn drain(
        &self,
        InFlight { submission, staging, span, script, trials }: InFlight,
        seen: &mut Observations,
    ) -> Result<()> {
        self.device.read(&self.buffers.staging[staging], script.output_words, submission, |output| {
            let (done, asked) = (output[STEPS_DONE] as usize, span.episodes.len() * span.steps.len());
            if output[LOOPS_CUT] != 0 {
                return Err(self.device.error("the driver cut a loop short; use the `cpu` engine for this model"));
            } else if done != asked {
                return Err(self.device.error(format!("the device ran {done} of {asked} steps")));
            }
            script.report(&self.plan, &span, trials, output, seen);
            Ok(())
        })?
    }
}

impl Engine for Gpu {
    fn draw_weights(&mut self) -> Result<()> {
        self.device.checked(|| {
            self.set_up(When::Draw, 1);
            Ok(())
        })
    }

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let replicas = if span.side_by_side { self.layout.replicas.min(span.episodes.len()) } else { 1 };
        self.paces[span.phase] = self.device.checked(|| {
            if replicas == 1 {
                return self.submit_all(span, 1, seen);
            }
            self.set_up(When::Fork, replicas);
            let pace = self.submit_all(span, replicas, seen)?;
            self.set_up(When::Join, replicas);
            Ok(pace)
        })?;
        Ok(())
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        self.device.checked(|| self.download(item, trials))
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        self.device.checked(|| self.upload(item, trials, words))
    }

    fn schedule(&self) -> Option<Schedule> {
        Some(self.layout.schedule)
    }

    fn compile_time(&self) -> Duration {
        self.compile_time
    }

    fn time_kernels(&mut self, profile: Profile) -> Result<()> {
        if !self.device.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(self.device.error("it has no timestamp queries, so its kernels cannot be timed"));
        }
        self.profile = Some(profile);
        Ok(())
    }
}
