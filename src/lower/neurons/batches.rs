//! Plans what a population carries from one mini-batch to the next.
//!
//! Every episode of a batch starts from the same kept variables. Their changes add up as integers, so the episodes can
//! run in any order, and the sum is applied when the batch closes.

use std::sync::Arc;

use crate::equations::math::{self, ROUNDER};
use crate::equations::{Arithmetic, Op, TapeBuilder, Value};
use crate::ir::{BATCH_SHARE, Carryover, FieldId, IN_BATCH, Kernel, Role, Slot, Variable};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;

/// A change is summed in parts of 21 bits, as multiples of these powers of two. Together they span the numbers that a
/// variable can hold, so its unit does not matter.
const PARTS: [(&str, i32); 7] = [
    ("change.highest", 34),
    ("change.higher", 13),
    ("change.high", -8),
    ("change.low", -29),
    ("change.lower", -50),
    ("change.tiny", -71),
    ("change.tiniest", -92),
];
/// The most that the first part holds, which is more than any variable may be.
const MAX_CHANGE: f64 = (1u64 << 54) as f64;
/// What is left after a part is dropped where the variable is this many of that part's units, and so all but rounds it away.
const DIGITS: f64 = (1 << 21) as f64;

struct Kept {
    /// The variable and its carry, each with its value when the episode began.
    words: Vec<[FieldId; 2]>,
    sums: [FieldId; PARTS.len()],
}

/// `count` has the spikes of an episode.
pub fn carryover<'a>(
    context: &Context,
    allocator: &mut Allocator,
    owner: &str,
    count: FieldId,
    kept: impl Iterator<Item = &'a Variable>,
) -> Carryover {
    let (group, parameters) = (allocator.fields[count].group, Arc::new(context.no_parameters(owner)));
    let recent = allocator.field(format!("{owner}.count.batch"), group, Role::Tally);
    let mut beside = |field: FieldId, what: &str, role| {
        allocator.field(format!("{}.{what}", allocator.fields[field].name), group, role)
    };
    let kept = Vec::from_iter(kept.map(|variable| {
        Kept {
            words: [variable.field]
                .into_iter()
                .chain(variable.carry)
                .map(|field| [field, beside(field, "start", Role::Internal)])
                .collect(),
            sums: PARTS.map(|(what, _)| beside(variable.field, what, Role::Tally)),
        }
    }));

    let mut reset = Compiler::new(context, allocator, group, &parameters);
    for &[field, start] in kept.iter().flat_map(|kept| &kept.words) {
        let value = reset.load(field);
        reset.store(start, value);
    }
    reset.finish_reset();

    let ending = sum_changes(Compiler::new(context, allocator, group, &parameters), &kept, count, recent);
    let closing = apply_changes(Compiler::new(context, allocator, group, &parameters), &kept, recent);
    Carryover { ending, closing, recent }
}

/// At the end of an episode of a batch, adds each variable's change to its sums, and restores the variable.
fn sum_changes(mut compiler: Compiler, kept: &[Kept], count: FieldId, recent: FieldId) -> Kernel {
    let (in_batch, spikes) = (compiler.tape.load(Slot::Timed(IN_BATCH)), compiler.load(count));
    add_to(&mut compiler, recent, spikes);
    for Kept { words, sums } in kept {
        let (mut change, value) = (compiler.tape.constant(0), compiler.load(words[0][0]));
        let size = math::abs(&mut compiler.tape, value);
        for &[field, start] in words {
            let (now, before) = (compiler.load(field), compiler.load(start));
            let (difference, restored) =
                (compiler.tape.op(Op::Sub, now, before), compiler.tape.select(in_batch, before, now));
            change = compiler.tape.op(Op::Add, change, difference);
            compiler.store(field, restored);
        }
        let raised = compiler.tape.with_number(Op::Max, change, -MAX_CHANGE);
        let bounded = compiler.tape.with_number(Op::Min, raised, MAX_CHANGE);
        let mut rest = compiler.tape.op(Op::And, in_batch, bounded);
        for (sum, unit) in sums.iter().zip(units()) {
            let whole;
            (whole, rest) = take_multiple(&mut compiler.tape, rest, unit);
            add_to(&mut compiler, *sum, whole);
            let is_significant = compiler.tape.with_number(Op::Less, size, DIGITS * unit);
            rest = compiler.tape.op(Op::And, is_significant, rest);
        }
    }
    compiler.finish()
}

/// When a batch closes, adds its share of the summed changes to each variable.
fn apply_changes(mut compiler: Compiler, kept: &[Kept], recent: FieldId) -> Kernel {
    for Kept { words, sums } in kept {
        let mut change = compiler.tape.constant(0);
        for (sum, unit) in sums.iter().zip(units()) {
            let sum = compiler.load(*sum);
            let part = signed_multiple(&mut compiler.tape, sum, unit);
            change = compiler.tape.op(Op::Add, change, part);
        }
        let (share, old) = (compiler.tape.load(Slot::Timed(BATCH_SHARE)), compiler.load(words[0][0]));
        let change = compiler.tape.op(Op::Mul, change, share);
        let new = compiler.tape.op(Op::Add, old, change);
        let new = compiler.context.fixed_point.map_or(new, |format| format.round(&mut compiler.tape, new));
        compiler.store(words[0][0], new);
        compiler.clear(*sums);
    }
    compiler.clear([recent]);
    compiler.finish()
}

fn units() -> [f64; PARTS.len()] {
    PARTS.map(|(_, exponent)| libm::scalbn(1.0, exponent))
}

fn add_to(compiler: &mut Compiler, tally: FieldId, amount: Value) {
    let old = compiler.load(tally);
    let new = compiler.tape.op(Op::IntAdd, old, amount);
    compiler.store(tally, new);
}

/// The nearest whole number of units in `x`, and what is left.
fn take_multiple(tape: &mut TapeBuilder<Slot>, x: Value, unit: f64) -> (Value, Value) {
    let units = tape.with_number(Op::Mul, x, 1.0 / unit);
    let rounded = tape.with_bits(Op::Add, units, ROUNDER.to_bits());
    let taken = tape.with_bits(Op::Sub, rounded, ROUNDER.to_bits());
    let taken = tape.with_number(Op::Mul, taken, unit);
    (tape.with_bits(Op::IntSub, rounded, ROUNDER.to_bits()), tape.op(Op::Sub, x, taken))
}

fn signed_multiple(tape: &mut TapeBuilder<Slot>, count: Value, unit: f64) -> Value {
    let (zero, largest) = (tape.constant(0), tape.constant(i32::MAX as u32));
    let (is_negative, negated) = (tape.op(Op::IntLess, largest, count), tape.op(Op::IntSub, zero, count));
    let size = tape.select(is_negative, negated, count);
    let size = math::multiple(tape, size, unit);
    let negated = tape.op(Op::Sub, zero, size);
    tape.select(is_negative, negated, size)
}
