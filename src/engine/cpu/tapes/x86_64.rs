//! Takes steps, and gives a loop in AVX2.
//!
//! One of the routine's registers is several `ymm` registers, its *parts*, so that the processor has work that does not
//! wait for the last result. `rdi` is the arena, `rsi` the position in bytes, and `rdx` the last position.

#![expect(clippy::useless_conversion, reason = "the assembler converts each register's number")]

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::executable::Executable;
use super::instruction::{Instruction, Operand, Operation, Place, Step};
use super::registers::allocate;
use super::workspace::Workspace;
use crate::engine::cpu::layout::BLOCK;
use crate::engine::cpu::vector::Vector;
use crate::equations::{Op, SMALLEST, TRUE};

/// The bytes of a vector, and of a `ymm` register.
const VECTOR: usize = size_of::<Vector>();
const PART: usize = 32;

/// The `ymm` registers below this hold results.
const RESULTS: usize = 12;
const SCRATCH: [u8; 2] = [12, 13];
const MAGNITUDE_MASK: u8 = 14;
const FLUSH_BELOW: u8 = 15;

/// `rdi`, and two registers that point into it: at the position, and at the position within a block.
const ARENA: u8 = 7;
const AT_POSITION: u8 = 8;
const WITHIN_BLOCK: u8 = 9;

/// `None` where the interpreter has to do it, or does it as well.
pub fn compile(steps: &[Step], vectors: usize, space: &mut Workspace) -> Option<Executable> {
    let level = space.processor.level;
    // The interpreter's registers are twice as wide there, which makes up for its loads on a whole block.
    if level.as_avx2().is_none() || (level.as_avx512().is_some() && vectors >= BLOCK) {
        return None;
    }
    let in_pairs = (vectors > 1).then(|| allocate(steps, RESULTS / 4, space));
    let singly = allocate(steps, RESULTS / 2, space);
    let constants = [i32::MAX as u32, SMALLEST.to_bits(), TRUE, 31].map(|bits| space.constant(bits).start * VECTOR);
    // An instruction holds an offset of 32 bits.
    i32::try_from((space.arena.vectors + BLOCK) * VECTOR).ok()?;
    let [magnitude_mask, smallest, ones, shift_mask] = constants.map(|offset| offset as i32);

    let mut writer = Writer { code: VecAssembler::new(0), ones, shift_mask };
    dynasm!(writer.code
        ; .arch x64
        ; vmovaps Ry(MAGNITUDE_MASK), [rdi + magnitude_mask]
        ; vmovaps Ry(FLUSH_BELOW), [rdi + smallest]
        ; ->next:
    );
    if let Some(instructions) = in_pairs {
        // A pair starts at an even position, so that it does not cross the end of a block.
        dynasm!(writer.code
            ; .arch x64
            ; test sil, VECTOR as i8
            ; jnz ->single
            ; lea rax, [rsi + VECTOR as i32]
            ; cmp rax, rdx
            ; je ->single
        );
        writer.iteration(&instructions, 2);
    }
    dynasm!(writer.code; .arch x64; ->single:);
    writer.iteration(&singly, 1);
    let code = writer.code.finalize().expect("all labels are defined");
    // SAFETY: that is such a function, and the processor has AVX2.
    unsafe { Executable::new(&code) }
}

/// One part of an operand.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Register(u8),
    Memory { base: u8, offset: i32 },
}

impl Part {
    fn of(operand: Operand, part: usize, parts: usize) -> Self {
        let place = match operand {
            Operand::Register(register) => return Self::Register((usize::from(register) * parts + part) as u8),
            Operand::Memory(place) => place,
        };
        let (base, part) = match (place, place.buffer().mask) {
            (Place::Constant(..), _) => (ARENA, 0),
            (Place::Temporary(_), _) => (ARENA, part),
            (_, 0) => (ARENA, part % (VECTOR / PART)),
            (_, usize::MAX) => (AT_POSITION, part),
            _ => (WITHIN_BLOCK, part),
        };
        Self::Memory { base, offset: (place.buffer().start * VECTOR + part * PART) as i32 }
    }
}

struct Writer {
    code: VecAssembler<X64Relocation>,
    /// The offsets of two constants in the arena.
    ones: i32,
    shift_mask: i32,
}

/// Writes `to = mnemonic(a, b)`, where `a` is a register and `b` a part.
macro_rules! binary {
    ($writer:ident: $mnemonic:ident $to:expr, $a:expr, $b:expr) => {{
        let (to, a): (u8, u8) = ($to, $a);
        match $b {
            Part::Register(b) => dynasm!($writer.code; .arch x64; $mnemonic Ry(to), Ry(a), Ry(b)),
            Part::Memory { base, offset } => {
                dynasm!($writer.code; .arch x64; $mnemonic Ry(to), Ry(a), [Rq(base) + offset])
            }
        }
    }};
}

impl Writer {
    /// Does so many vectors, and then goes on or returns.
    fn iteration(&mut self, instructions: &[Instruction], vectors: usize) {
        dynasm!(self.code
            ; .arch x64
            ; lea Rq(AT_POSITION), [rdi + rsi]
            ; mov Rq(WITHIN_BLOCK), rsi
            ; and Rq(WITHIN_BLOCK), (BLOCK * VECTOR - 1) as i32
            ; add Rq(WITHIN_BLOCK), rdi
        );
        instructions.iter().for_each(|instruction| self.instruction(instruction, vectors * VECTOR / PART));
        dynasm!(self.code
            ; .arch x64
            ; add rsi, (vectors * VECTOR) as i32
            ; cmp rsi, rdx
            ; jb ->next
            ; vzeroupper
            ; ret
        );
    }

    fn instruction(&mut self, &Instruction { operation, mut operands, register, store }: &Instruction, parts: usize) {
        // Only the second operand can be read straight from memory.
        if operation.commutes() && (matches!(operands[1], Operand::Register(_)) || operands[0].constant().is_some()) {
            operands.swap(0, 1);
        }
        for part in 0..parts {
            let to = (usize::from(register) * parts + part) as u8;
            let [a, b, c] = operands.map(|operand| Part::of(operand, part, parts));
            match (operation, operands[1].constant()) {
                (Operation::Plain(Op::Select), _) => self.select(to, [a, b, c]),
                (Operation::Plain(op @ (Op::ShiftLeft | Op::ShiftRight | Op::RotateLeft)), Some(amount)) => {
                    self.shift_by_constant(op, to, a, (amount % 32) as i8);
                }
                _ => self.arithmetic(operation, to, a, b),
            }
            if let Some(Part::Memory { base, offset }) = store.map(|at| Part::of(Operand::Memory(at), part, parts)) {
                dynasm!(self.code; .arch x64; vmovaps [Rq(base) + offset], Ry(to));
            }
        }
    }

    /// The part's register, or else `scratch` once the part is loaded into it.
    fn in_register(&mut self, part: Part, scratch: u8) -> u8 {
        match part {
            Part::Register(register) => register,
            Part::Memory { base, offset } => {
                dynasm!(self.code; .arch x64; vmovaps Ry(scratch), [Rq(base) + offset]);
                scratch
            }
        }
    }

    fn select(&mut self, to: u8, [condition, then, otherwise]: [Part; 3]) {
        let (condition, otherwise) = (self.in_register(condition, SCRATCH[0]), self.in_register(otherwise, SCRATCH[1]));
        match then {
            Part::Register(then) => {
                dynasm!(self.code; .arch x64; vblendvps Ry(to), Ry(otherwise), Ry(then), Ry(condition));
            }
            Part::Memory { base, offset } => {
                dynasm!(self.code; .arch x64; vblendvps Ry(to), Ry(otherwise), [Rq(base) + offset], Ry(condition));
            }
        }
    }

    fn shift_by_constant(&mut self, op: Op, to: u8, a: Part, amount: i8) {
        let (a, spare) = (self.in_register(a, SCRATCH[0]), SCRATCH[1]);
        match op {
            Op::ShiftLeft => dynasm!(self.code; .arch x64; vpslld Ry(to), Ry(a), amount),
            Op::ShiftRight => dynasm!(self.code; .arch x64; vpsrld Ry(to), Ry(a), amount),
            _ => dynasm!(self.code
                ; .arch x64
                ; vpslld Ry(spare), Ry(a), amount
                ; vpsrld Ry(to), Ry(a), 32 - amount
                ; vpor Ry(to), Ry(to), Ry(spare)
            ),
        }
    }

    fn arithmetic(&mut self, operation: Operation, to: u8, a: Part, b: Part) {
        let (a, spare) = (self.in_register(a, SCRATCH[0]), SCRATCH[1]);
        let [ones, shift_mask] = [self.ones, self.shift_mask].map(|offset| Part::Memory { base: ARENA, offset });
        let Operation::Plain(op) = operation else { return binary!(self: vmulps to, a, b) };
        match op {
            Op::Add => binary!(self: vaddps to, a, b),
            Op::Sub => binary!(self: vsubps to, a, b),
            Op::Mul => {
                binary!(self: vmulps to, a, b);
                // "Not less" holds for NaN, which stays.
                binary!(self: vandps spare, to, Part::Register(MAGNITUDE_MASK));
                binary!(self: vcmpnltps spare, spare, Part::Register(FLUSH_BELOW));
                binary!(self: vandps to, to, Part::Register(spare));
            }
            Op::Min => binary!(self: vminps to, a, b),
            Op::Max => binary!(self: vmaxps to, a, b),
            Op::Less => binary!(self: vcmpltps to, a, b),
            Op::LessEqual => binary!(self: vcmpleps to, a, b),
            Op::IntAdd => binary!(self: vpaddd to, a, b),
            Op::IntSub => binary!(self: vpsubd to, a, b),
            Op::IntMul => binary!(self: vpmulld to, a, b),
            Op::IntLess => {
                // AVX2 compares only with a sign, but has a maximum without one.
                binary!(self: vpmaxud spare, a, b);
                binary!(self: vpcmpeqd spare, spare, Part::Register(a));
                binary!(self: vpxor to, spare, ones);
            }
            Op::And => binary!(self: vpand to, a, b),
            Op::Or => binary!(self: vpor to, a, b),
            Op::Xor => binary!(self: vpxor to, a, b),
            Op::ShiftLeft | Op::ShiftRight | Op::RotateLeft => {
                let amount = self.in_register(b, spare);
                binary!(self: vpand spare, amount, shift_mask);
                self.shift(op, to, a, shift_mask);
            }
            Op::Select => unreachable!("it has three operands"),
        }
    }

    /// The second scratch register holds each word's amount, from 0 to 31.
    fn shift(&mut self, op: Op, to: u8, a: u8, shift_mask: Part) {
        let [left, amount] = SCRATCH;
        match op {
            Op::ShiftLeft => binary!(self: vpsllvd to, a, Part::Register(amount)),
            Op::ShiftRight => binary!(self: vpsrlvd to, a, Part::Register(amount)),
            _ => {
                // `a` may be either of the registers that are about to be written.
                dynasm!(self.code; .arch x64; vmovaps Ry(to), Ry(a));
                binary!(self: vpsllvd left, to, Part::Register(amount));
                // The bits that come round move by 32 - amount, which is 1 + (31 - amount).
                binary!(self: vpxor amount, amount, shift_mask);
                binary!(self: vpsrlvd to, to, Part::Register(amount));
                dynasm!(self.code; .arch x64; vpsrld Ry(to), Ry(to), 1);
                binary!(self: vpor to, to, Part::Register(left));
            }
        }
    }
}
