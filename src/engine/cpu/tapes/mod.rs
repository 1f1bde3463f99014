//! Takes a tape, and gives a program that runs it on the vectors of an arena: as machine code, or else interpreted.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod executable;
mod flushes;
mod instruction;
mod interpreter;
mod program;
mod registers;
mod routine;
#[cfg(test)]
mod tests;
mod workspace;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub use program::Program;
pub use workspace::{Processor, Workspace};
