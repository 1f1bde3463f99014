//! `spikelet bench`: times the standard workloads, which the binary carries.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use xxhash_rust::xxh3::xxh3_64;

use super::{Invocation, Settings};
use crate::{Engine, KernelTime, Model, Options, Simulation, Summary};

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Workload {
    Trials,
    Layer,
    Coba,
    BrunelStatic,
    Brunel,
    Mnist,
    Microcircuit,
}

#[derive(Args)]
pub struct Bench {
    /// [default: all of them]
    workloads: Vec<Workload>,
    /// auto, gpu, cpu or reference
    #[arg(long, default_value = "auto")]
    engine: Engine,
    /// Timed runs of each workload, after one that warms up
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Run once more, and give the time of each kernel
    #[arg(long)]
    profile: bool,
    /// Print a line of JSON for each workload, in place of the table
    #[arg(long)]
    json: bool,
    /// Measure this one here, for the process that was given the other arguments
    #[arg(long, hide = true)]
    only: Option<Workload>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Measurement {
    workload: Workload,
    /// Its two times are the medians.
    #[serde(flatten)]
    summary: Summary,
    each_loop_seconds: Vec<f64>,
    peak_bytes: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<KernelTime>,
}

impl Workload {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Writes its files, and returns the model's path.
    fn unpack(self, folder: &Path) -> std::io::Result<PathBuf> {
        let text = match self {
            Self::Trials => {
                std::fs::write(folder.join("patterns.csv"), include_str!("../../workloads/patterns.csv"))?;
                include_str!("../../workloads/trials.toml")
            }
            Self::Layer => include_str!("../../workloads/layer.toml"),
            Self::Coba => include_str!("../../workloads/coba.toml"),
            Self::BrunelStatic => include_str!("../../workloads/brunel-static.toml"),
            Self::Brunel => include_str!("../../workloads/brunel.toml"),
            Self::Mnist => {
                std::fs::write(folder.join("images.idx"), random_images())?;
                include_str!("../../workloads/mnist.toml")
            }
            Self::Microcircuit => include_str!("../../examples/microcircuit.toml"),
        };
        let path = folder.join(self.name() + ".toml");
        std::fs::write(&path, text).map(|()| path)
    }
}

/// An IDX file of images with as many lit pixels as MNIST's have, and as bright.
fn random_images() -> Vec<u8> {
    const IMAGES: u32 = 1024;
    let header = [0x803, IMAGES, 28, 28].into_iter().flat_map(u32::to_be_bytes);
    let pixels = (0..IMAGES * 784).map(|pixel| if xxh3_64(&pixel.to_le_bytes()) % 100 < 19 { 173 } else { 0 });
    header.chain(pixels).collect()
}

impl Bench {
    pub fn execute(self, Invocation { program, arguments }: &Invocation) -> Result<()> {
        if let Some(workload) = self.only {
            return self.report(workload);
        } else if !self.json {
            writeln!(stdout(), "workload       build (s)   loop (s)  peak (MB)  {:32}  engine", "digest")?;
        }
        // A process keeps memory that it has freed, so each workload gets its own.
        for workload in if self.workloads.is_empty() { Workload::value_variants() } else { &self.workloads } {
            let mut child = Command::new(&program[0]);
            child.args(&program[1..]).args(["bench", "--only", &workload.name()]).args(&arguments[1..]);
            ensure!(child.status()?.success(), "`{}` was not measured", workload.name());
        }
        Ok(())
    }

    fn report(&self, workload: Workload) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (model, options) = self.settings.load(&workload.unpack(folder.path())?, self.engine)?;
        let measurement = self.measure(workload, &model, &options)?;
        Ok(match self.json {
            true => writeln!(stdout(), "{}", serde_json::to_string(&measurement)?),
            false => measurement.show(&mut stdout()),
        }?)
    }

    fn measure(&self, workload: Workload, model: &Model, options: &Options) -> Result<Measurement> {
        let run = || Ok(Simulation::new(model, options)?.run()?.summary);
        let (first, peak_bytes) = with_peak_memory(run);
        let (mut summary, timed) = (first?, (0..self.runs).map(|_| run()).collect::<Result<Vec<Summary>>>()?);
        ensure!(timed.iter().all(|again| again.digest == summary.digest), "two runs gave different digests");
        let each_loop_seconds = Vec::from_iter(timed.iter().map(|run| run.loop_seconds));
        summary.build_seconds = median(timed.iter().map(|run| run.build_seconds).collect());
        summary.loop_seconds = median(each_loop_seconds.clone());
        let kernels = if self.profile { Simulation::new(model, options)?.profile()? } else { Vec::new() };
        Ok(Measurement { workload, summary, each_loop_seconds, peak_bytes, kernels })
    }
}

impl Measurement {
    fn show(&self, out: &mut impl Write) -> std::io::Result<()> {
        let Summary { build_seconds, loop_seconds, digest, backend, .. } = &self.summary;
        let (name, megabytes) = (self.workload.name(), self.peak_bytes / 1_000_000);
        writeln!(out, "{name:13} {build_seconds:10.3} {loop_seconds:10.3} {megabytes:10}  {digest}  {backend}")?;
        let total: f64 = self.kernels.iter().map(|kernel| kernel.seconds).sum();
        self.kernels.iter().try_for_each(|KernelTime { name, seconds, calls, .. }| {
            writeln!(out, "  {name:22} {seconds:10.3} {:9.1}%  {calls} calls", 100.0 * seconds / total)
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
        let (mut system, process, mut peak) = (System::new(), sysinfo::Pid::from_u32(std::process::id()), 0);
        loop {
            let memory = ProcessRefreshKind::nothing().with_memory().without_tasks();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, memory);
            peak = peak.max(system.process(process).map_or(0, sysinfo::Process::memory));
            if done.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return peak;
            }
        }
    });
    let result = work();
    drop(working);
    (result, sampler.join().expect("sampling does not panic"))
}
