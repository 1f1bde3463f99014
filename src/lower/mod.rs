//! Takes a model, checks it, and gives its plan. `stages.rs` has the order of the work.

mod allocator;
mod basics;
mod compiler;
mod context;
mod draws;
mod effects;
mod expressions;
mod fixed_point;
mod inputs;
mod loading;
mod memory;
mod neurons;
mod parameters;
mod passes;
mod phases;
mod recordings;
mod schedule;
mod stages;
mod synapses;
mod times;
mod values;
mod variations;

pub use stages::plan;
