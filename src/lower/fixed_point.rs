//! Takes a tape in `f32`, and gives one that computes in saturating fixed point.

use std::collections::HashSet;

use crate::equations::{Arithmetic, Node, Op, TapeBuilder, Value, math};
use crate::ir::{Field, FieldId, Format, Role, Slot, Tape, WIDE, signed_less};

/// How a population's tapes are rewritten.
pub struct FixedPointRewrite {
    pub format: Format,
    /// Counts the runs of a tape in which something saturated.
    pub overflows: FieldId,
    /// What depends on no state is worked out in `f32`, and then rounded.
    pub exempt: HashSet<Value>,
}

/// What has become of a node. The tape keeps only the forms that something uses.
#[derive(Clone, Copy)]
struct Forms {
    /// As the `f32` tape has it.
    plain: Value,
    /// As fields, masks and counters have it.
    word: Value,
    /// As a whole number. A sum saturates only where it is used.
    wide: Value,
    /// The mask of where something that it came from saturated.
    overflowed: Value,
}

impl FixedPointRewrite {
    pub fn rewrite(&self, fields: &[Field], old: &Tape) -> Tape {
        let (mut tape, mut nodes) = (TapeBuilder::default(), Vec::<Forms>::new());
        for (index, node) in old.nodes.iter().enumerate() {
            let plain = match *node {
                Node::Constant(bits) => tape.constant(bits),
                Node::Load(slot) => tape.load(slot),
                Node::Apply(op, operands) => tape.apply(op, operands.map(|operand| nodes[operand.0].plain)),
            };
            nodes.push(match *node {
                Node::Apply(op, operands) if !self.exempt.contains(&Value(index)) => {
                    Forms { plain, ..self.apply(&mut tape, op, operands.map(|operand| nodes[operand.0])) }
                }
                _ => {
                    let wide = self.format.widen(&mut tape, plain);
                    let (size, limit) = (math::abs(&mut tape, plain), tape.number(WIDE / self.format.one()));
                    // The other leaves need not be numbers at all.
                    let is_number = self.exempt.contains(&Value(index));
                    let overflowed = if is_number { tape.op(Op::Less, limit, size) } else { tape.constant(0) };
                    Forms { plain, word: plain, wide, overflowed }
                }
            });
        }
        let mut overflowed = tape.constant(0);
        for &(slot, value) in &old.stores {
            let mut forms = nodes[value.0];
            if matches!(slot, Slot::Field(field) if fields[field].role == Role::Variable) {
                forms = self.saturated(&mut tape, forms);
            }
            overflowed = tape.op(Op::Or, overflowed, forms.overflowed);
            tape.store(slot, forms.word);
        }
        let count = tape.load(Slot::Field(self.overflows));
        let count = tape.op(Op::IntSub, count, overflowed);
        tape.store(Slot::Field(self.overflows), count);
        tape.finish()
    }

    fn saturated(&self, tape: &mut TapeBuilder<Slot>, forms: Forms) -> Forms {
        let (wide, clipped) = self.format.saturate(tape, forms.wide);
        Forms {
            word: self.format.real(tape, wide),
            wide,
            overflowed: tape.op(Op::Or, forms.overflowed, clipped),
            ..forms
        }
    }

    fn apply(&self, tape: &mut TapeBuilder<Slot>, op: Op, operands: [Forms; 3]) -> Forms {
        let saturates = op.reads_floats() && !matches!(op, Op::Add | Op::Sub);
        let [a, b, c] = operands.map(|forms| if saturates { self.saturated(tape, forms) } else { forms });
        let overflowed = tape.op(Op::Or, a.overflowed, b.overflowed);
        let (is_below, is_above) = (signed_less(tape, a.wide, b.wide), signed_less(tape, b.wide, a.wide));
        let wide = match op {
            Op::Add => tape.op(Op::IntAdd, a.wide, b.wide),
            Op::Sub => tape.op(Op::IntSub, a.wide, b.wide),
            Op::Mul => self.format.multiply(tape, a.wide, b.wide),
            Op::Min => tape.select(is_below, a.wide, b.wide),
            Op::Max => tape.select(is_above, a.wide, b.wide),
            Op::Select => {
                let [word, wide, overflowed] = [[b.word, c.word], [b.wide, c.wide], [b.overflowed, c.overflowed]]
                    .map(|[then, otherwise]| tape.select(a.word, then, otherwise));
                return Forms { word, wide, overflowed, ..a };
            }
            _ => {
                let word = match op {
                    Op::Less => is_below,
                    Op::LessEqual => tape.with_bits(Op::Xor, is_above, u32::MAX),
                    _ => tape.op(op, a.word, b.word),
                };
                return Forms { word, wide: self.format.widen(tape, word), overflowed, ..a };
            }
        };
        let forms = Forms { wide, overflowed, ..a };
        Forms { word: self.saturated(tape, forms).word, ..forms }
    }
}
