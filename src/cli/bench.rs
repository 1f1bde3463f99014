//! `spikelet bench`: times the standard workloads, or users' models.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use sysinfo::{Process, System};

use super::arguments::Settings;
use super::warnings::warn_about;
use super::workloads;
use crate::error::suggest;
use crate::run::memory::this_process;
use crate::{Engine, Error, Model, Options, Schedule, Simulation, Summary};

#[derive(Args)]
pub struct Bench {
    /// Model files, or trials, layer, coba, brunel-static, brunel, mnist, hh, song, polychronous, connectome and
    /// microcircuit [default: all of those]
    #[arg(value_name = "WORKLOAD", value_parser = name_or_file)]
    workloads: Vec<String>,
    /// auto, gpu, cpu or reference; or all, which is cpu and then every GPU schedule, and fails if two digests differ
    #[arg(long, default_value = "auto")]
    engine: Engines,
    /// Timed runs of each workload, after one that warms up
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Run once more, and give the time of each kernel
    #[arg(long)]
    profile: bool,
    /// Print a line of JSON for each measurement, in place of the table
    #[arg(long)]
    json: bool,
    /// Measure this one here, for the process that was given the other arguments
    #[arg(long, hide = true)]
    only: Option<String>,
    /// With that and `--engine all`, the GPU's schedule. Without it, the CPU is measured
    #[arg(long, hide = true)]
    only_schedule: Option<Schedule>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq)]
enum Engines {
    All,
    One(Engine),
}

impl FromStr for Engines {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if name == "all" { Ok(Self::All) } else { name.parse().map(Self::One) }
    }
}

fn name_or_file(word: &str) -> Result<String> {
    if !workloads::names().any(|name| name == word) && !Path::new(word).is_file() {
        bail!("it is neither a model file nor a workload; {}", suggest(word, workloads::names()));
    }
    Ok(word.into())
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    workload: String,
    /// Its two times are the medians, and that of the build leaves out the compiling.
    #[serde(flatten)]
    summary: Summary,
    /// In the first run, since a driver keeps what it has compiled.
    compile_seconds: f64,
    each_loop_seconds: Vec<f64>,
    peak_bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<Kernel>,
}

#[derive(Serialize, Deserialize)]
struct Kernel {
    name: String,
    seconds: f64,
    calls: u64,
}

impl Bench {
    /// `program` starts another such process, and `arguments` are those that this one was given.
    pub fn execute(self, program: &[OsString], arguments: &[OsString]) -> Result<()> {
        if let Some(workload) = &self.only {
            return self.measure_here(workload);
        }
        let schedules = self.schedules()?;
        let named = if self.workloads.is_empty() {
            workloads::names().map(String::from).collect()
        } else {
            self.workloads.clone()
        };
        let width = named.iter().map(|name| name.chars().count()).fold("workload".len(), usize::max);
        if !self.json {
            writeln!(
                stdout(),
                "{:width$}  build (s) compile (s)   loop (s)  peak (MB)  {:32}  engine",
                "workload",
                "digest"
            )?;
        }
        let (mut unequal, mut has_warned) = (Vec::new(), false);
        for workload in &named {
            let mut digests = Vec::new();
            for &schedule in &schedules {
                let Some(measurement) = measure_apart(program, arguments, workload, schedule)? else { continue };
                has_warned = has_warned || warn_about(&measurement.summary.backend);
                match self.json {
                    true => writeln!(stdout(), "{}", serde_json::to_string(&measurement)?),
                    false => measurement.show(width, &mut stdout()),
                }?;
                digests.push(measurement.summary.digest);
            }
            if digests.iter().any(|digest| *digest != digests[0]) {
                unequal.push(workload.as_str());
            }
        }
        ensure!(unequal.is_empty(), "the engines gave different digests for `{}`", unequal.join("`, `"));
        Ok(())
    }

    /// One for each measurement of a workload. `None` leaves the choice to the other arguments.
    fn schedules(&self) -> Result<Vec<Option<Schedule>>> {
        let machine = &self.settings.machine;
        if self.engine != Engines::All {
            return Ok(vec![None]);
        }
        ensure!(machine.schedule.is_none(), "`--engine all` tries every GPU schedule, so it takes no `--schedule`");
        if machine.adapter.is_none() && crate::adapters().is_empty() {
            eprintln!("warning: no GPU adapter was found, so only `cpu` is timed");
            return Ok(vec![None]);
        }
        Ok([None].into_iter().chain(Schedule::GPU.map(Some)).collect())
    }

    /// Prints the measurement as JSON, or `null` if a schedule of `--engine all` does not take the model.
    fn measure_here(&self, workload: &str) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = workloads::unpack(workload, folder.path())?.unwrap_or_else(|| workload.into());
        let (model, given) = self.settings.load(&path, Engine::Auto)?;
        let options = match (self.engine, self.only_schedule) {
            (Engines::One(engine), _) => Options { engine, ..given },
            (Engines::All, None) => Options { engine: Engine::Cpu, adapter: None, ..given },
            (Engines::All, schedule) => Options { schedule, ..given },
        };
        let measurement = match self.measure(workload, &model, &options) {
            Err(error) if self.only_schedule.is_some() && matches!(error.downcast_ref(), Some(Error::Schedule(_))) => {
                None
            }
            measurement => Some(measurement?),
        };
        Ok(writeln!(stdout(), "{}", serde_json::to_string(&measurement)?)?)
    }

    fn measure(&self, workload: &str, model: &Model, options: &Options) -> Result<Measurement> {
        let run = || {
            let simulation = Simulation::new(model, options)?;
            let compile_seconds = simulation.compile_time().as_secs_f64();
            let mut summary = simulation.run()?.summary;
            summary.build_seconds -= compile_seconds;
            Ok::<_, Error>((summary, compile_seconds))
        };
        let (first, peak_bytes) = with_peak_memory(run);
        let (first, compile_seconds) = first?;
        let timed = (0..self.runs).map(|_| Ok(run()?.0)).collect::<Result<Vec<Summary>>>()?;
        ensure!(timed.iter().all(|again| again.digest == first.digest), "two runs gave different digests");
        let each_loop_seconds = Vec::from_iter(timed.iter().map(|run| run.loop_seconds));
        let summary = Summary {
            build_seconds: median(timed.iter().map(|run| run.build_seconds).collect()),
            loop_seconds: median(each_loop_seconds.clone()),
            ..timed[timed.len() - 1].clone()
        };
        // Under `auto`, the profile is of the engine that the runs ended on.
        let ended_on =
            Options { engine: summary.backend.engine, schedule: summary.backend.schedule, ..options.clone() };
        let kernels = if self.profile { Simulation::new(model, &ended_on)?.profile()? } else { Vec::new() };
        let kernels =
            kernels.into_iter().map(|k| Kernel { name: k.name.into(), seconds: k.seconds, calls: k.calls }).collect();
        Ok(Measurement { workload: workload.into(), summary, compile_seconds, each_loop_seconds, peak_bytes, kernels })
    }
}

/// A process keeps memory that it has freed, so each measurement gets its own.
fn measure_apart(
    program: &[OsString],
    arguments: &[OsString],
    workload: &str,
    schedule: Option<Schedule>,
) -> Result<Option<Measurement>> {
    let mut child = Command::new(&program[0]);
    child.args(&program[1..]).args(["bench", &format!("--only={workload}")]);
    child.args(schedule.map(|schedule| format!("--only-schedule={schedule}"))).args(&arguments[1..]);
    let output = child.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`{workload}` was not measured");
    serde_json::from_slice(&output.stdout).with_context(|| format!("the measurement of `{workload}` cannot be read"))
}

impl Measurement {
    fn show(&self, width: usize, out: &mut impl Write) -> std::io::Result<()> {
        let Self { workload, compile_seconds, .. } = self;
        let Summary { build_seconds, loop_seconds, digest, backend, .. } = &self.summary;
        let times = format!("{build_seconds:10.3} {compile_seconds:11.3} {loop_seconds:10.4}");
        writeln!(out, "{workload:width$} {times} {:10}  {digest}  {backend}", self.peak_bytes / 1_000_000)?;
        let total: f64 = self.kernels.iter().map(|kernel| kernel.seconds).sum();
        self.kernels.iter().try_for_each(|Kernel { name, seconds, calls }| {
            writeln!(out, "  {name:22} {seconds:10.4} {:9.1}%  {calls} calls", 100.0 * seconds / total)
        })
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Samples the process's resident memory while `work` runs, which disturbs its timing.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, u64) {
    const INTERVAL: Duration = Duration::from_millis(2);
    let (working, done) = mpsc::channel::<()>();
    let sampler = std::thread::spawn(move || {
        let Ok(mut system) = System::new() else { return 0 };
        let mut peak = 0;
        loop {
            peak = peak.max(this_process(&mut system).map_or(0, Process::memory));
            if done.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return peak;
            }
        }
    });
    let result = work();
    drop(working);
    (result, sampler.join().expect("sampling does not panic"))
}
