//! `spikelet run`, `resume` and `report`.

use std::io::{Write, stdout};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::arguments::{Job, Machine};
use super::progress::Bar;
use super::warnings::{show_diagnosis, warn_about};
use crate::{Engine, FixedPointSummary, Model, OutputFolder, Results, Simulation};

/// What `run` and `resume` share.
#[derive(Args)]
pub struct Running {
    /// auto, gpu, cpu or reference
    #[arg(long, default_value = "auto")]
    engine: Engine,
    /// Write report.html beside the results
    #[arg(long)]
    report: bool,
    /// The time between checkpoints, or inf [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    checkpoint: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    Ok(if seconds == f64::INFINITY { Duration::MAX } else { Duration::try_from_secs_f64(seconds)? })
}

pub fn run(job: &Job, running: &Running, out: Option<PathBuf>, overwrite: bool) -> Result<()> {
    let (model, options) = job.settings.load(&job.model, running.engine)?;
    let mut simulation = Simulation::new(&model, &options)?.with_source(&model);
    if let Some(out) = out.as_ref().filter(|_| running.report) {
        OutputFolder::report_path(out)?;
    }
    let folder = match out {
        Some(out) if overwrite => OutputFolder::overwrite(out),
        Some(out) => OutputFolder::claim(out),
        None => OutputFolder::numbered("runs", &job.model.file_stem().unwrap_or_default().to_string_lossy()),
    }?;
    simulation.record_to(&folder)?;
    finish(simulation, &folder, running)
}

pub fn resume(path: &Path, running: &Running, machine: &Machine) -> Result<()> {
    let folder = OutputFolder::reopen(path)?;
    let model = Model::load(path.join(crate::io::MODEL))?;
    finish(Simulation::resume(&model, &machine.options(running.engine), &folder)?, &folder, running)
}

/// The first Ctrl-C or SIGTERM sets the flag, and a second one ends the process.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, is_stopped.clone())?;
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    Ok(is_stopped)
}

fn finish(mut simulation: Simulation, folder: &OutputFolder, running: &Running) -> Result<()> {
    let (is_stopped, backend, mut out) = (catch_signals()?, simulation.backend().clone(), stdout());
    running.checkpoint.into_iter().for_each(|interval| simulation.checkpoint_every(interval));
    writeln!(out, "engine    {backend}")?;
    warn_about(&backend);
    let advice = format!("`spikelet resume {}` goes on", folder.path().display());
    let advised = |error: crate::Error| match error {
        crate::Error::Io { .. } | crate::Error::Device(_) => {
            anyhow::anyhow!("{error}\n  help: once that is mended, {advice}")
        }
        other => other.into(),
    };
    let flow = Bar::during(|bar| {
        simulation.advance_to_end(|progress| {
            bar.show(progress);
            if is_stopped.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    let is_done = flow.map_err(advised)?.is_continue();
    if !is_done {
        simulation.checkpoint().context("stopped, and no new checkpoint could be written")?;
    }
    ensure!(is_done, "stopped at a checkpoint; {advice}");
    let results = simulation.run().map_err(advised)?;
    results.save(folder).map_err(advised)?;
    // The results are safe, so from here on a signal ends the process at once.
    is_stopped.store(true, Ordering::Relaxed);
    if results.summary.backend.to_string() != backend.to_string() {
        writeln!(out, "engine    {}", results.summary.backend)?;
    }

    let summary = &results.summary;
    for phase in &summary.phases {
        for (input, dropped) in &phase.dropped {
            writeln!(out, "dropped   {input} in {}: {dropped}", phase.name)?;
        }
    }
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
    if running.report { write_report(&results, folder.path()) } else { Ok(()) }
}

pub fn write_report(results: &Results, folder: &Path) -> Result<()> {
    let path = OutputFolder::report_path(folder)?;
    results.save_report(&path)?;
    Ok(writeln!(stdout(), "report    {}", path.display())?)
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
