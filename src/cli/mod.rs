//! The commands and their arguments.

mod arguments;
mod bench;
mod check;
mod devices;
mod init;
mod kernels;
mod progress;
mod run;
mod verify;
mod warnings;
mod workloads;

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use self::arguments::{Job, Machine};
use self::bench::Bench;
use self::devices::Devices;
use self::kernels::Kernels;
use self::run::Running;
use crate::Results;

/// Whether `auto` has left a thread that is still bringing up a GPU.
pub fn is_launching_gpu() -> bool {
    crate::run::auto::is_launching_gpu()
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
    /// Compile the GPU kernels of a model, and print their counts
    #[command(hide = true)]
    Kernels(Kernels),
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

impl Command {
    fn execute(self, invocation: &Invocation) -> Result<()> {
        match self {
            Self::Run { job, running, out, overwrite } => run::run(&job, &running, out, overwrite),
            Self::Resume { folder, running, machine } => run::resume(&folder, &running, &machine),
            Self::Check { job, dt } => check::check(&job, dt),
            Self::Report { folder } => run::write_report(&Results::load(&folder)?, &folder),
            Self::Init { name, folder } => name.map_or_else(init::list, |name| init::init(&name, folder)),
            Self::Kernels(kernels) => kernels.execute(),
            Self::Schema => Ok(stdout().write_all(crate::model::json_schema().as_bytes())?),
            Self::Verify { job } => verify::verify(&job),
            Self::Bench(bench) => bench.execute(&invocation.program, &invocation.arguments),
            Self::Devices(devices) => devices.execute(),
        }
    }
}
