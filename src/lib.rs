//! Spiking neural networks that learn by STDP, on any GPU or on the CPU, with the same bits on both.
//!
//! Describe a network as a [`Model`], in code or with [`Model::load`], and run it as a [`Simulation`].
//!
//! ```
//! use spikelet::model::{Input, Plasticity, Population, Projection, Value};
//! use spikelet::{Model, Options, Simulation};
//!
//! let model = Model::new(1.0, 200.0)
//!     .input("x", Input::poisson(100, 20.0))
//!     .population("out", Population::new("lif", 10))
//!     .projection("learn", Projection::new("x", "out", Value::uniform(0.0, 0.1)).plasticity(Plasticity::stdp()));
//! let results = Simulation::new(&model, &Options::default())?.run()?;
//! assert!(results.summary.rates_hz["out"] > 0.0);
//! assert_eq!(results.floats("learn.weights")?.shape, [1, 100, 10]);
//! # Ok::<(), spikelet::Error>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | check a model without running it | [`outline`] |
//! | steer a run from a program | [`Simulation::feed`], [`Simulation::step`], [`Simulation::spikes`] |
//! | save a run, and open it again | [`Results::save`], [`Results::load`] |
//! | survive a crash | [`Simulation::record_to`], [`Simulation::resume`] |
//! | compare the engines | [`verify()`] |

#![warn(missing_docs)]

mod analysis;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod data;
mod engine;
mod equations;
mod error;
#[doc(hidden)]
pub mod fuzzing;
mod io;
mod ir;
mod lower;
pub mod model;
#[cfg(feature = "report")]
mod report;
mod run;
mod simulation;
mod store;
#[cfg(test)]
mod test_support;
mod verify;
mod wiring;

pub use analysis::diagnosis::Finding;
pub use analysis::fixed_point::{FixedPointSummary, RoundedWeights};
pub use data::{DrawOrigin, Legend, Varied};
pub use engine::gpu::{Adapter, adapters};
pub use engine::{KernelTime, Schedule};
pub use error::{Error, ModelError, Result};
pub use io::OutputFolder;
#[doc(hidden)]
pub use io::model_text;
pub use ir::TimeConstant;
pub use model::Model;
pub use run::{Backend, Engine, Options, Position, Progress, Recorded, Recording, Synapses, shader_sources};
pub use simulation::{Outline, Refinement, Shift, Simulation, outline, refine};
pub use store::{
    InputOutline, Network, PhaseSummary, PopulationOutline, ProjectionOutline, Results, Snapshot, Summary,
};
pub use verify::self_test::self_test;
pub use verify::{Check, Difference, Outcome, verify};

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustPage;
