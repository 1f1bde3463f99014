//! Takes steps, and gives a loop in NEON.
//!
//! One of the routine's registers is four `q` registers, its *parts*, which together hold a vector. `x0` is the arena,
//! `x1` the position in bytes, and `x2` the last position.

#![expect(clippy::useless_conversion, reason = "the assembler converts each register's number")]

use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::executable::Executable;
use super::instruction::{Instruction, Operand, Operation, Place, Step};
use super::registers::allocate;
use super::workspace::Workspace;
use crate::engine::cpu::layout::BLOCK;
use crate::engine::cpu::vector::Vector;
use crate::equations::{Op, SMALLEST};

const VECTOR: usize = size_of::<Vector>();
const PARTS: u8 = 4;

/// The first part of each register that holds results. A function has to keep `q8` to `q15`, so it leaves them alone.
const RESULTS: [u8; 5] = [0, 4, 16, 20, 24];
/// For a part of each operand that is in memory.
const SCRATCH: [u8; 3] = [28, 29, 30];
const FLUSH_BELOW: u8 = 31;

/// `x0`, and two registers that point into it: at the position, and at the position within a block.
const ARENA: u8 = 0;
const AT_POSITION: u8 = 3;
const WITHIN_BLOCK: u8 = 4;
/// For the address of each operand, and of the store.
const ADDRESSES: [u8; 4] = [9, 10, 11, 12];

/// `None` where the interpreter has to do it.
pub fn compile(steps: &[Step], _vectors: usize, space: &mut Workspace) -> Option<Executable> {
    space.processor.level.as_neon()?;
    let instructions = allocate(steps, RESULTS.len(), space);
    let mut writer = Writer { code: VecAssembler::new(0) };
    writer.load_number(ADDRESSES[0], SMALLEST.to_bits().into());
    dynasm!(writer.code
        ; .arch aarch64
        ; dup V(FLUSH_BELOW).s4, W(ADDRESSES[0])
        ; ->next:
        ; add X(AT_POSITION), x0, x1
        ; and XSP(WITHIN_BLOCK), x1, (BLOCK * VECTOR - 1) as u64
        ; add X(WITHIN_BLOCK), x0, X(WITHIN_BLOCK)
    );
    instructions.iter().for_each(|instruction| writer.instruction(instruction));
    // A conditional branch reaches back only 1 MB.
    dynasm!(writer.code
        ; .arch aarch64
        ; add x1, x1, VECTOR as u32
        ; cmp x1, x2
        ; b.hs ->done
        ; b ->next
        ; ->done:
        ; ret
    );
    // SAFETY: that is such a function, and the processor has NEON.
    unsafe { Executable::new(&writer.code.finalize().ok()?) }
}

struct Writer {
    code: VecAssembler<Aarch64Relocation>,
}

/// Writes `to = mnemonic(a, b)` on registers.
macro_rules! binary {
    ($writer:ident: $mnemonic:ident.$lanes:ident $to:expr, $a:expr, $b:expr) => {{
        let (to, a, b): (u8, u8, u8) = ($to, $a, $b);
        dynasm!($writer.code; .arch aarch64; $mnemonic V(to).$lanes, V(a).$lanes, V(b).$lanes)
    }};
}

impl Writer {
    fn load_number(&mut self, to: u8, number: u64) {
        let digits = [0, 16, 32].map(|shift| u32::from((number >> shift) as u16));
        dynasm!(self.code; .arch aarch64; movz X(to), digits[0]);
        if digits[1] != 0 {
            dynasm!(self.code; .arch aarch64; movk X(to), digits[1], lsl 16);
        }
        if digits[2] != 0 {
            dynasm!(self.code; .arch aarch64; movk X(to), digits[2], lsl 32);
        }
    }

    fn load_address(&mut self, to: u8, place: Place) {
        let base = match (place, place.buffer().mask) {
            (Place::Temporary(_), _) | (_, 0) => ARENA,
            (_, usize::MAX) => AT_POSITION,
            _ => WITHIN_BLOCK,
        };
        self.load_number(to, (place.buffer().start * VECTOR) as u64);
        dynasm!(self.code; .arch aarch64; add X(to), X(to), X(base));
    }

    fn instruction(&mut self, &Instruction { operation, operands, register, store }: &Instruction) {
        let shift = match operation {
            Operation::Plain(op @ (Op::ShiftLeft | Op::ShiftRight | Op::RotateLeft)) => {
                operands[1].constant().map(|amount| (op, amount % 32))
            }
            _ => None,
        };
        let operands = &operands[..if shift.is_some() { 1 } else { operation.operands() }];
        for (operand, address) in operands.iter().zip(ADDRESSES) {
            if let Operand::Memory(place) = operand {
                self.load_address(address, *place);
            }
        }
        store.into_iter().for_each(|place| self.load_address(ADDRESSES[3], place));
        for part in 0..PARTS {
            let (to, offset) = (RESULTS[usize::from(register)] + part, 16 * u32::from(part));
            let mut registers = SCRATCH;
            for ((operand, register), address) in operands.iter().zip(&mut registers).zip(ADDRESSES) {
                match *operand {
                    Operand::Register(held) => *register = RESULTS[usize::from(held)] + part,
                    Operand::Memory(_) => dynasm!(self.code; .arch aarch64; ldr Q(*register), [XSP(address), offset]),
                }
            }
            match shift {
                Some((op, amount)) => self.shift_by_constant(op, to, registers[0], amount),
                None => self.arithmetic(operation, to, registers),
            }
            if store.is_some() {
                dynasm!(self.code; .arch aarch64; str Q(to), [XSP(ADDRESSES[3]), offset]);
            }
        }
    }

    fn copy(&mut self, to: u8, from: u8) {
        if to != from {
            binary!(self: orr.b16 to, from, from);
        }
    }

    fn shift_by_constant(&mut self, op: Op, to: u8, a: u8, amount: u32) {
        let spare = SCRATCH[2];
        match op {
            _ if amount == 0 => self.copy(to, a),
            Op::ShiftLeft => dynasm!(self.code; .arch aarch64; shl V(to).s4, V(a).s4, amount),
            Op::ShiftRight => dynasm!(self.code; .arch aarch64; ushr V(to).s4, V(a).s4, amount),
            _ => {
                dynasm!(self.code
                    ; .arch aarch64
                    ; shl V(spare).s4, V(a).s4, amount
                    ; sri V(spare).s4, V(a).s4, 32 - amount
                );
                self.copy(to, spare);
            }
        }
    }

    /// `mask` is a scratch register, and is overwritten.
    fn select(&mut self, to: u8, [mask, then, otherwise]: [u8; 3]) {
        binary!(self: bsl.b16 mask, then, otherwise);
        self.copy(to, mask);
    }

    fn arithmetic(&mut self, operation: Operation, to: u8, [a, b, c]: [u8; 3]) {
        let spare = SCRATCH[2];
        let Operation::Plain(op) = operation else { return binary!(self: fmul.s4 to, a, b) };
        match op {
            Op::Add => binary!(self: fadd.s4 to, a, b),
            Op::Sub => binary!(self: fsub.s4 to, a, b),
            Op::Mul => {
                binary!(self: fmul.s4 to, a, b);
                binary!(self: facgt.s4 spare, FLUSH_BELOW, to);
                binary!(self: bic.b16 to, to, spare);
            }
            // NEON's own minimum and maximum differ from the tape's for NaN and for zeros.
            Op::Min => {
                binary!(self: fcmgt.s4 spare, b, a);
                self.select(to, [spare, a, b]);
            }
            Op::Max => {
                binary!(self: fcmgt.s4 spare, a, b);
                self.select(to, [spare, a, b]);
            }
            Op::Less => binary!(self: fcmgt.s4 to, b, a),
            Op::LessEqual => binary!(self: fcmge.s4 to, b, a),
            Op::Select => {
                self.copy(SCRATCH[0], a);
                self.select(to, [SCRATCH[0], b, c]);
            }
            Op::IntAdd => binary!(self: add.s4 to, a, b),
            Op::IntSub => binary!(self: sub.s4 to, a, b),
            Op::IntMul => binary!(self: mul.s4 to, a, b),
            Op::IntLess => binary!(self: cmhi.s4 to, b, a),
            Op::And => binary!(self: and.b16 to, a, b),
            Op::Or => binary!(self: orr.b16 to, a, b),
            Op::Xor => binary!(self: eor.b16 to, a, b),
            Op::ShiftLeft | Op::ShiftRight | Op::RotateLeft => self.shift(op, to, a, b),
        }
    }

    /// `ushl` shifts to the right by a negative amount.
    fn shift(&mut self, op: Op, to: u8, a: u8, b: u8) {
        let [_, amount, spare] = SCRATCH;
        dynasm!(self.code; .arch aarch64; movi V(spare).s4, 31);
        binary!(self: and.b16 amount, b, spare);
        match op {
            Op::ShiftLeft => binary!(self: ushl.s4 to, a, amount),
            Op::ShiftRight => {
                dynasm!(self.code; .arch aarch64; neg V(amount).s4, V(amount).s4);
                binary!(self: ushl.s4 to, a, amount);
            }
            _ => {
                dynasm!(self.code; .arch aarch64; movi V(spare).s4, 32);
                binary!(self: sub.s4 spare, amount, spare);
                binary!(self: ushl.s4 spare, a, spare);
                binary!(self: ushl.s4 to, a, amount);
                binary!(self: orr.b16 to, to, spare);
            }
        }
    }
}
