//! Takes the model's populations, and gives their fields and kernels.

pub mod batches;
pub mod calibration;
pub mod definition;
pub mod group;
pub mod parameter_values;
pub mod populations;
pub mod sensitivity;
pub mod solver;
pub mod spec;
pub mod survey;
pub mod system;
pub mod tapes;
pub mod winners;
