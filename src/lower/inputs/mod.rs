//! Takes the model's inputs, and gives their data and the kernels that send it.

pub mod columns;
pub mod drives;
pub mod kind;
pub mod samples;
pub mod stimuli;
