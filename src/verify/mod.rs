//! Takes a model or a device, and tells whether the fast engines give the bits that they should.

mod compare;
mod difference;
mod outcome;
pub mod self_test;

pub use compare::verify;
pub use outcome::{Check, Difference, Outcome};
