//! `spikelet check`: shows what a model would do, and how much its step matters.

use std::io::{Write, stdout};

use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount};

use super::arguments::Job;
use super::progress::Bar;
use super::warnings::show_diagnosis;
use crate::{Engine, Outline};

pub fn check(job: &Job, refines: bool) -> Result<()> {
    let (model, options) = job.settings.load(&job.model, Engine::Auto)?;
    let (outline, mut out) = (crate::outline(&model, &options)?, stdout());
    show(&outline, model.dt, &mut out)?;
    if !refines {
        return Ok(());
    }
    let runs = Bar::during(|bar| crate::refine(&model, &options, |progress| bar.show(progress)))?;
    writeln!(
        out,
        "\n{:12} {:>8} {:>10} {:>10}  spike times move by (ms)",
        "population", "dt (ms)", "rate (Hz)", "change"
    )?;
    for name in outline.network.populations.keys() {
        for (number, (run, shift)) in runs.iter().map(|run| (run, run.shifts[name])).enumerate() {
            write!(out, "{name:12} {:8} {:10.2}", run.dt, shift.rate)?;
            match shift.spike_times {
                _ if number == 0 => writeln!(out),
                Some([median, most]) => {
                    writeln!(out, " {:+10.2}  {median:.3} as a median, {most:.3} at most", shift.rate_change)
                }
                None => writeln!(out, " {:+10.2}  not compared: there is noise, or no spike", shift.rate_change),
            }?;
        }
    }
    Ok(())
}

fn show(outline: &Outline, dt: f64, out: &mut impl Write) -> std::io::Result<()> {
    let count = |count: usize| HumanCount(count as u64);
    for (name, input) in &outline.network.inputs {
        let what = if input.analog { "analog values" } else { "spikes" };
        writeln!(out, "input       {name}: {} channels of {what}", count(input.size))?;
    }
    for (name, population) in &outline.network.populations {
        let method = serde_json::to_string(&population.method)?;
        writeln!(out, "population  {name}: {} {} neurons, method {method}", count(population.size), population.model)?;
    }
    for (name, projection) in &outline.network.projections {
        let [shortest, longest] = projection.delays.map(|steps| (f64::from(steps) * dt) as f32);
        let delay = if shortest == longest { format!("{shortest}") } else { format!("{shortest} to {longest}") };
        let rule = projection.rule.as_ref().map(|rule| format!(", rule {rule}")).unwrap_or_default();
        let (from, to, weights) = (&projection.from, &projection.to, count(projection.weights));
        writeln!(out, "projection  {name}: {from} -> {to}, {weights} weights, delay {delay} ms{rule}")?;
    }
    for (name, episodes, steps) in &outline.phases {
        writeln!(
            out,
            "phase       {name}: {} x {} steps of {dt} ms",
            count(*episodes as usize),
            count(*steps as usize)
        )?;
    }
    writeln!(out, "trials      {}", count(outline.trials))?;
    let [memory, recorded] = [outline.memory, outline.recorded].map(|bytes| DecimalBytes(bytes as u64));
    writeln!(out, "memory      about {memory}, and {recorded} of recordings besides any spikes")?;
    writeln!(out, "engine      {}", outline.backend)?;
    show_diagnosis(&outline.diagnosis, 11, out)
}
