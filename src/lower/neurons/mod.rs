//! Takes the model's populations, and gives their fields and kernels.

pub mod batches;
pub mod calibration;
pub mod definition;
pub mod populations;
pub mod sensitivity;
pub mod state;
pub mod survey;
pub mod system;
pub mod tapes;
pub mod winners;
