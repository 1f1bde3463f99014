//! The two forms of a routine: steps that name each other's results, and instructions that name registers.

use crate::engine::cpu::layout::Buffer;
use crate::equations::Op;

/// Where words lie in an arena.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Buffer(Buffer),
    /// With its bits.
    Constant(Buffer, u32),
    /// It matters only while the routine is at one position, so any part of the buffer will do.
    Temporary(Buffer),
}

impl Place {
    pub fn buffer(self) -> Buffer {
        let (Self::Buffer(buffer) | Self::Constant(buffer, _) | Self::Temporary(buffer)) = self;
        buffer
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// As the tape defines it.
    Plain(Op),
    /// A product that is left as it is, however small.
    BareProduct,
}

impl Operation {
    pub fn operands(self) -> usize {
        if self == Self::Plain(Op::Select) { 3 } else { 2 }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn commutes(self) -> bool {
        use Op::{Add, And, IntAdd, IntMul, Mul, Or, Xor};
        matches!(self, Self::BareProduct | Self::Plain(Add | Mul | IntAdd | IntMul | And | Or | Xor))
    }
}

/// Gives its operand back, if it gets that twice.
pub const COPY: Operation = Operation::Plain(Op::Or);

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    /// That of the step with this number.
    Result(usize),
    Memory(Place),
}

/// An operation of two operands repeats its second.
#[derive(Clone, Copy)]
pub struct Step {
    pub operation: Operation,
    pub inputs: [Input; 3],
    pub store: Option<Buffer>,
}

impl Step {
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        let buffer = |input| if let Input::Memory(place) = input { Some(place.buffer()) } else { None };
        self.inputs.into_iter().filter_map(buffer).chain(self.store)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(u8),
    Memory(Place),
}

impl Operand {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn constant(self) -> Option<u32> {
        if let Self::Memory(Place::Constant(_, bits)) = self { Some(bits) } else { None }
    }
}

/// `register = operation(operands)`, which is then stored. The register may be one of the operands.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub operation: Operation,
    pub operands: [Operand; 3],
    pub register: u8,
    pub store: Option<Place>,
}
