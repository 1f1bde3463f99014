//! Takes steps, and gives a loop over vectors: machine code where the system allows it, and else interpreted.

use std::ops::Range;

#[cfg(target_arch = "aarch64")]
use super::aarch64::compile;
use super::instruction::Step;
use super::interpreter::Sequence;
use super::workspace::Workspace;
#[cfg(target_arch = "x86_64")]
use super::x86_64::compile;
use crate::engine::cpu::layout::Buffer;
use crate::engine::cpu::vector::Vector;

pub struct Routine {
    code: Code,
    /// The positions at which it may run end here.
    vectors: usize,
    /// No arena that is shorter holds all of its buffers.
    reach: usize,
}

enum Code {
    Interpreted(Sequence),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Generated(super::executable::Executable),
}

impl Routine {
    pub fn new(steps: &[Step], vectors: usize, space: &mut Workspace) -> Self {
        let generated = if space.processor.generates_code { generate(steps, vectors, space) } else { None };
        let code = generated.unwrap_or_else(|| Code::Interpreted(Sequence::new(steps, space)));
        let end = |buffer: Buffer| if buffer.repeats() { buffer.room().end } else { buffer.start + vectors };
        let furthest = steps.iter().flat_map(Step::buffers).map(end).fold(0, usize::max);
        Self { code, vectors, reach: furthest.max(space.arena.vectors) }
    }

    pub fn is_generated(&self) -> bool {
        !matches!(self.code, Code::Interpreted(_))
    }

    /// The ranges count vectors.
    #[inline]
    pub fn run(&self, arena: &mut [Vector], ranges: &[Range<usize>]) {
        assert!(self.reach <= arena.len() && ranges.iter().all(|range| range.end <= self.vectors));
        // SAFETY: that covers every buffer at every position.
        unsafe {
            match &self.code {
                Code::Interpreted(sequence) => sequence.run(arena.as_mut_ptr(), ranges),
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                Code::Generated(executable) => executable.run(arena.as_mut_ptr(), ranges),
            }
        }
    }
}

fn generate(steps: &[Step], vectors: usize, space: &mut Workspace) -> Option<Code> {
    cfg_select! {
        any(target_arch = "x86_64", target_arch = "aarch64") => compile(steps, vectors, space).map(Code::Generated),
        _ => {
            _ = (steps, vectors, space);
            None
        }
    }
}
