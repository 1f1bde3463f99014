//! Tells whether a device gives the CPU's bits: on the primitive operations, and on networks under each schedule.

mod networks;
#[cfg(feature = "cli")]
pub mod report;
#[cfg(test)]
mod tests;
mod verdict;

#[cfg(test)]
pub use networks::small_network;
pub use verdict::{passes, self_test};
