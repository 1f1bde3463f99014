//! Three ways to walk a plan, all giving the same bits.

pub mod cpu;
pub mod gpu;
mod interface;
mod observations;
mod parts;
mod profile;
pub mod reference;
mod schedule;
mod span;

pub use interface::{Engine, Fill, Item, Take};
pub use observations::{Observations, Volley};
pub use parts::{initialise, read_parts, write_parts};
pub use profile::{KernelTime, Profile};
pub use schedule::Schedule;
pub use span::{Cutter, Span};
