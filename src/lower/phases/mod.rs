//! Takes the model's phases, and gives their episodes, labels and readout.

pub mod classes;
pub mod episodes;
pub mod readout;
pub mod spec;
