//! The arguments that several commands share. They give a model and the options to run it with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::{Engine, Model, Options, Schedule};

#[derive(Args)]
pub struct Job {
    /// The model file
    #[arg(value_name = "MODEL.toml")]
    pub model: PathBuf,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Settings {
    /// Replace a key of the file, as in populations.out.size=1600
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Machine {
    /// Threads of the cpu engine [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Part of the name of the adapter to use, or its number in `spikelet devices`, as in #1
    #[arg(long, value_name = "NAME")]
    pub adapter: Option<String>,
    /// plain, window, workgroup or thread for gpu; neurons, slices or trials for cpu [default: the likely fastest]
    #[arg(long, value_name = "NAME")]
    pub schedule: Option<Schedule>,
}

impl Machine {
    pub fn options(&self, engine: Engine) -> Options {
        Options { threads: self.threads, adapter: self.adapter.clone(), schedule: self.schedule, ..engine.into() }
    }
}

impl Settings {
    pub fn load(&self, model: &Path, engine: Engine) -> Result<(Model, Options)> {
        Ok((Model::load_with(model, &self.set)?, self.machine.options(engine)))
    }
}
