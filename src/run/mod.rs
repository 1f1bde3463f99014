//! Takes a model and the options of a run. Chooses and starts an engine, drives it through the phases, and tells an
//! [`Observer`] what happened. It does not know which observers exist.

pub mod access;
mod array;
pub mod auto;
mod build;
pub mod cache;
pub mod clock;
mod divergence;
mod driver;
mod instance;
pub mod memory;
mod observer;
mod options;
mod position;
mod runner;
mod start;
mod state;

pub use access::Synapses;
pub use array::{NamedArray, Recorded, Recording};
pub use build::BuiltModel;
pub use divergence::check_finite;
pub use driver::Driver;
pub use instance::Instance;
pub use observer::{FinishedSpan, Observer};
pub use options::{Backend, Engine, Options};
pub use position::{Position, Progress};
pub use runner::{Run, RunState};
#[cfg(test)]
pub use start::start_gpu;
pub use start::{foresee_backend, shader_sources, start_cpu, start_engine, start_reference, start_untested_gpu};
pub use state::{DriverState, SavedItems, items_to_save};
