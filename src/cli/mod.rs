//! The commands and their arguments.

mod bench;
mod check;
mod init;
mod progress;

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Parser};

use self::bench::Bench;
use self::progress::Bar;
use crate::{Engine, Finding, FixedPointSummary, Model, Options, OutputFolder, Results, Schedule, Simulation};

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
        /// auto, gpu, cpu or reference
        #[arg(long, default_value = "auto")]
        engine: Engine,
        /// An empty or new folder for the results [default: a new one under runs/]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Write report.html there too
        #[arg(long)]
        report: bool,
    },
    /// Check a model without running it, and show its network, its memory and the engine that auto would take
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
    /// Time the standard workloads
    Bench(Bench),
    /// List the adapters, their limits, and whether each passes the self-test
    Devices,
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

impl Settings {
    fn load(&self, model: &Path, engine: Engine) -> Result<(Model, Options)> {
        let mut options = Options::from(engine);
        (options.threads, options.adapter, options.schedule) = (self.threads, self.adapter.clone(), self.schedule);
        Ok((Model::load_with(model, &self.set)?, options))
    }
}

impl Command {
    fn execute(self, invocation: &Invocation) -> Result<()> {
        match self {
            Self::Run { job, engine, out, report } => run(&job, engine, out, report),
            Self::Check { job, dt } => check::check(&job, dt),
            Self::Report { folder } => write_report(&Results::load(&folder)?, &folder),
            Self::Init { name, folder } => name.map_or_else(init::list, |name| init::init(&name, folder)),
            Self::Schema => Ok(stdout().write_all(crate::model::json_schema().as_bytes())?),
            Self::Verify { job } => verify(&job),
            Self::Bench(bench) => bench.execute(invocation),
            Self::Devices => devices(),
        }
    }
}

fn run(job: &Job, engine: Engine, out: Option<PathBuf>, report: bool) -> Result<()> {
    let (model, options) = job.settings.load(&job.model, engine)?;
    let mut simulation = Simulation::new(&model, &options)?;
    let name = job.model.file_stem().unwrap_or_default().to_string_lossy();
    let folder = out.map_or_else(|| OutputFolder::numbered("runs", &name), OutputFolder::claim)?;
    simulation.record_to(&folder)?;
    let mut out = stdout();
    writeln!(out, "engine    {}", simulation.backend())?;
    if simulation.backend().bits_may_differ {
        eprintln!("warning: this device fails the self-test, so its bits may differ from those of other engines");
    }
    let mut results = Bar::during(|bar| simulation.run_with(|progress| bar.show(progress)))?;
    results.model = model.source();
    results.save(&folder)?;

    let summary = &results.summary;
    for (population, rate) in &summary.rates_hz {
        writeln!(out, "rate      {population}: {rate:.2} Hz")?;
    }
    summary.fixed_point.iter().try_for_each(|report| show_fixed_point(report, &mut out))?;
    for (phase, accuracy) in summary.phases.iter().filter_map(|phase| Some((&phase.name, phase.accuracy?))) {
        writeln!(out, "accuracy  {phase}: {:.2}%", 100.0 * accuracy)?;
    }
    writeln!(out, "time      {:.3} s to build, {:.3} s to run", summary.build_seconds, summary.loop_seconds)?;
    writeln!(out, "digest    {}", summary.digest)?;
    show_diagnosis(&summary.diagnosis, 9, &mut out)?;
    writeln!(out, "results   {}", folder.path().display())?;
    if report { write_report(&results, folder.path()) } else { Ok(()) }
}

fn write_report(results: &Results, folder: &Path) -> Result<()> {
    let path = folder.join("report.html");
    results.save_report(&path)?;
    Ok(writeln!(stdout(), "report    {}", path.display())?)
}

/// `width` is that of the first column.
fn show_diagnosis(findings: &[Finding], width: usize, out: &mut impl Write) -> std::io::Result<()> {
    findings
        .iter()
        .try_for_each(|finding| writeln!(out, "{:width$} {finding}", if finding.expected { "note" } else { "warning" }))
}

fn show_fixed_point(report: &FixedPointSummary, out: &mut impl Write) -> std::io::Result<()> {
    let mut line = |text: String| writeln!(out, "{:9} {text}", report.format);
    for (population, overflows) in &report.overflows {
        let shift = report.rate_shift_hz.get(population).map(|shift| format!("{shift:+.2} Hz against f32, "));
        line(format!("{population}: {}{overflows} overflows", shift.unwrap_or_default()))?;
    }
    for (name, time) in &report.time_constants {
        let effect = time.effective.map_or("no decay at all".into(), |tau| format!("{tau:.2} ms"));
        line(format!("{name}: {} ms acts as {effect}", time.asked))?;
    }
    for (name, weights) in report.weights.iter().filter(|(_, weights)| weights.zero + weights.at_limit > 0) {
        line(format!(
            "{name}: of {} weights, {} are 0 and {} at the limit",
            weights.total, weights.zero, weights.at_limit
        ))?;
    }
    report.not_compared.iter().try_for_each(|reason| line(format!("not compared with f32: {reason}")))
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

fn devices() -> Result<()> {
    let (adapters, mut out) = (crate::adapters(), stdout());
    if adapters.is_empty() {
        writeln!(out, "No GPU adapter was found. The cpu engine needs none.")?;
    }
    for (number, adapter) in adapters.iter().enumerate() {
        let verdict = match crate::self_test(&format!("#{number}")) {
            Ok(true) => "passed".into(),
            Ok(false) => "FAILED, so its bits may differ from the CPU's".into(),
            Err(error) => format!("could not run: {error}"),
        };
        writeln!(out, "#{number} {}", adapter.name)?;
        writeln!(out, "  kind       {}", if adapter.software { "software" } else { "hardware" })?;
        writeln!(out, "  driver     {}", adapter.driver)?;
        writeln!(
            out,
            "  limits     {} storage buffers of {} MiB",
            adapter.storage_buffers,
            adapter.binding_limit >> 20
        )?;
        writeln!(out, "  self-test  {verdict}")?;
    }
    Ok(())
}
