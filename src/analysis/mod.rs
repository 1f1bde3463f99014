//! Takes what a run's engine saw and holds, and gives what that means: the readout's answers, the statistics of a
//! sweep, the diagnosis, and what fixed point did.

pub mod diagnosis;
pub mod fixed_point;
mod linear;
pub mod readout;
pub mod statistics;
