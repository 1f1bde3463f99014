//! Takes a model, reads its data, and gives its plan, if that fits this machine's memory.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::memory;
use super::options::Options;
use crate::error::{Error, Result};
use crate::io::{self, Files};
use crate::ir::Plan;
use crate::model::Model;

const MAX_THREADS: usize = 4096;

/// What an engine is started with.
#[derive(Clone)]
pub struct BuiltModel {
    pub plan: Arc<Plan>,
    /// Rayon's global threads would be missing in a process that has forked.
    pub threads: Arc<ThreadPool>,
}

impl BuiltModel {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let count = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if !(1..=MAX_THREADS).contains(&count) {
            return Err(Error::Usage(format!("the number of threads must be from 1 to {MAX_THREADS}")));
        }
        let threads = ThreadPoolBuilder::new().num_threads(count).build();
        let threads = threads.map_err(|cause| Error::Usage(format!("cannot start {count} threads: {cause}")))?;
        // Each thread takes address space as it starts, which `free` must see.
        threads.broadcast(|_| ());
        let free = memory::free();
        let plan =
            threads.install(|| crate::lower::plan(model, options.trials.clone(), &Files::new(model, free), free));
        Ok(Self {
            plan: plan.map_err(|error| io::locate(error, model.file.as_deref()))?.into(),
            threads: threads.into(),
        })
    }
}
