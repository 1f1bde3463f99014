//! `spikelet verify`: compares the engines on a model.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};

use super::arguments::Job;
use super::progress::Bar;
use crate::Engine;

pub fn verify(job: &Job) -> Result<()> {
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
