//! `spikelet kernels`: compiles the GPU kernels of a workload's steps, and prints a line of JSON after each.
//! `benches/kernels.py` joins those lines with what the driver's compiler has printed before them.

use anyhow::Result;
use clap::Args;

use super::arguments::Settings;
use super::workloads;
use crate::Engine;
use crate::engine::gpu::{Design, Device};
use crate::run::BuiltModel;

#[derive(Args)]
pub struct Kernels {
    /// A model file, or the name of a workload
    workload: String,
    #[command(flatten)]
    settings: Settings,
}

impl Kernels {
    pub fn execute(self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = workloads::unpack(&self.workload, folder.path())?.unwrap_or_else(|| self.workload.into());
        let (model, options) = self.settings.load(&path, Engine::Gpu)?;
        options.implied_engine()?;
        let (built, device) = (BuiltModel::new(&model, &options)?, Device::open(options.adapter.as_deref())?);
        let design = Design::on(&device, &built.plan, options.demands())?;
        Ok(design.compile_each(&built.plan, &device, |counts| println!("{}", serde_json::json!(counts)))?)
    }
}
