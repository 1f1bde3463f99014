//! The `auto` engine. A run starts on the CPU at once. If it turns out to be long, the GPU comes up meanwhile, each of
//! its schedules takes a few of the run's own spans, and the fastest engine goes on. All give the same bits.

mod launcher;
mod phases;
mod timing;
mod tuner;

#[cfg(feature = "cli")]
pub use launcher::is_launching_gpu;
#[cfg(test)]
pub use launcher::{BackgroundLauncher, GpuInfo, GpuRequest, Launcher, Pending};
pub use phases::Auto;
pub use tuner::Switch;
