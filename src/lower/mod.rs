//! Takes a model, checks it, and gives its plan. `stages.rs` has the order of the work.

mod builder;
mod compiler;
mod draws;
mod effects;
mod fixed_point;
mod inputs;
mod loading;
mod memory;
mod neurons;
mod parameters;
mod phases;
mod recordings;
mod schedule;
mod stages;
mod synapses;
mod times;
mod variations;

pub use stages::plan;
