//! Where an engine's time goes.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

/// The time of one kernel in a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelTime {
    /// What it does.
    pub name: &'static str,
    /// Summed over the CPU's threads, or by the GPU's own clock.
    pub seconds: f64,
    /// How often it ran. On a GPU, each is a dispatch.
    pub calls: u64,
}

/// Sums that an engine adds to. Clones share them.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<Vec<KernelTime>>>);

impl Profile {
    pub fn add(&self, times: impl IntoIterator<Item = (&'static str, f64)>) {
        let mut kernels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, seconds) in times {
            match kernels.iter_mut().find(|kernel| kernel.name == name) {
                Some(kernel) => (kernel.seconds, kernel.calls) = (kernel.seconds + seconds, kernel.calls + 1),
                None => kernels.push(KernelTime { name, seconds, calls: 1 }),
            }
        }
    }

    pub fn slowest_first(&self) -> Vec<KernelTime> {
        let mut kernels = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        kernels
    }
}
