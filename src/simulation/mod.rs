//! Takes a model and options, and puts the run, the store, the analysis and the self-test together for a program.

mod facade;
mod outline;
mod refinement;
#[cfg(test)]
mod tests;

pub use facade::Simulation;
pub use outline::{Outline, outline};
pub use refinement::{Refinement, Shift, refine};
