//! Takes a tape, and finds the products that must be flushed. A flush costs three instructions, the product one.

use crate::equations::{Node, Op, Tape, Value};

/// 2^-77. A product that would be flushed is under a quarter of the last digit of this, so their sum rounds back to it.
const ABSORBING: f32 = f32::from_bits((127 - 77) << 23);

/// For each node, whether anything can tell a tiny result of it from zero.
pub fn shows_tiny_results<S>(tape: &Tape<S>) -> Vec<bool> {
    let absorbs =
        |value: Value| matches!(tape.nodes[value.0], Node::Constant(bits) if f32::from_bits(bits).abs() >= ABSORBING);
    let mut shows = vec![false; tape.nodes.len()];
    tape.stores.iter().for_each(|(_, value)| shows[value.0] = true);
    for node in &tape.nodes {
        match *node {
            Node::Apply(Op::Add | Op::Sub | Op::Less | Op::LessEqual, [a, b, _]) if absorbs(a) || absorbs(b) => {}
            Node::Apply(_, operands) => operands.iter().for_each(|operand| shows[operand.0] = true),
            Node::Constant(_) | Node::Load(_) => {}
        }
    }
    shows
}
