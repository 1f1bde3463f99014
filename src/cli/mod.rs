//! The commands and their arguments.

mod bench;
mod check;
mod devices;
mod init;
mod progress;
mod run;
mod workloads;

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Parser};

use self::bench::Bench;
use self::devices::Devices;
use self::progress::Bar;
use self::run::Running;
use crate::{Backend, Engine, Model, Options, Results, Schedule};

/// Whether `auto` has left a thread that is still bringing up a GPU.
pub fn is_scouting() -> bool {
    crate::simulation::is_scouting()
}

/// A command line.
pub struct Invocation {
    /// The words that start another such process.
    pub program: Vec<OsString>,
    /// Those that follow them.
    pub arguments: Vec<OsString>,
}

impl Invocation {
    /// Returns the exit status.
    pub fn execute(&self) -> u8 {
        let command = Command::parse_from([&"spikelet".into()].into_iter().chain(&self.arguments));
        command.execute(self).inspect_err(|error| eprintln!("error: {error:#}")).is_err().into()
    }
}

/// Simulates spiking neural networks on any GPU or on the CPU, with the same bits on both
#[derive(Parser)]
#[command(name = "spikelet", version)]
enum Command {
    /// Run a model and save its results
    Run {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        running: Running,
        /// An empty or new folder for the results [default: a new one under runs/]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Remove what an earlier run wrote to that folder
        #[arg(long, requires = "out")]
        overwrite: bool,
    },
    /// Go on with a run that stopped, on any engine
    Resume {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        running: Running,
        #[command(flatten)]
        machine: Machine,
    },
    /// Check a model without running it, and show its network, its memory and the engine that it would start on
    Check {
        #[command(flatten)]
        job: Job,
        /// Run it at finer steps too, and show how far rates and spike times move
        #[arg(long)]
        dt: bool,
    },
    /// Write report.html into the folder of a finished run
    Report {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write an example into a new folder, or list the examples
    Init {
        name: Option<String>,
        /// [default: the example's name]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Print the JSON Schema of model files, for editors
    Schema,
    /// Run a model on every engine, and name the first step, neuron and variable that differ
    Verify {
        #[command(flatten)]
        job: Job,
    },
    /// Time the standard workloads, or model files
    Bench(Bench),
    /// List the adapters, their limits, and whether each passes the self-test
    Devices(Devices),
}

#[derive(Args)]
struct Job {
    /// The model file
    #[arg(value_name = "MODEL.toml")]
    model: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
struct Settings {
    /// Replace a key of the file, as in populations.out.size=1600
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Args)]
struct Machine {
    /// Threads of the cpu engine [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Part of the name of the adapter to use, or its number in `spikelet devices`, as in #1
    #[arg(long, value_name = "NAME")]
    adapter: Option<String>,
    /// plain, window, workgroup or thread for gpu; neurons, slices or trials for cpu [default: the likely fastest]
    #[arg(long, value_name = "NAME")]
    schedule: Option<Schedule>,
}

impl Machine {
    fn options(&self, engine: Engine) -> Options {
        Options { threads: self.threads, adapter: self.adapter.clone(), schedule: self.schedule, ..engine.into() }
    }
}

impl Settings {
    fn load(&self, model: &Path, engine: Engine) -> Result<(Model, Options)> {
        Ok((Model::load_with(model, &self.set)?, self.machine.options(engine)))
    }
}

impl Command {
    fn execute(self, invocation: &Invocation) -> Result<()> {
        match self {
            Self::Run { job, running, out, overwrite } => run::run(&job, &running, out, overwrite),
            Self::Resume { folder, running, machine } => run::resume(&folder, &running, &machine),
            Self::Check { job, dt } => check::check(&job, dt),
            Self::Report { folder } => run::write_report(&Results::load(&folder)?, &folder),
            Self::Init { name, folder } => name.map_or_else(init::list, |name| init::init(&name, folder)),
            Self::Schema => Ok(stdout().write_all(crate::model::json_schema().as_bytes())?),
            Self::Verify { job } => verify(&job),
            Self::Bench(bench) => bench.execute(invocation),
            Self::Devices(devices) => devices.execute(),
        }
    }
}

fn verify(job: &Job) -> Result<()> {
    let (model, options) = job.settings.load(&job.model, Engine::Auto)?;
    let checks = Bar::during(|bar| crate::verify(&model, &options, |progress| bar.show(progress)))?;
    for check in &checks {
        writeln!(stdout(), "{}: {}", check.backend, check.outcome)?;
    }
    if checks.iter().all(|check| check.backend.engine != Engine::Gpu) {
        writeln!(stdout(), "gpu: not checked, because no adapter was found")?;
    }
    ensure!(checks.iter().all(|check| check.outcome.passed()), "the engines do not agree");
    Ok(())
}

/// Says what a user would not expect of the adapter. Returns whether there was anything to say.
fn warn_about(backend: &Backend) -> bool {
    backend.warnings().inspect(|warning| eprintln!("warning: {warning}")).count() > 0
}
