//! Straight-line programs over 32-bit words. `S` names the places that they load from and store to.

use std::collections::HashMap;
use std::hash::Hash;

use super::op::{Arithmetic, FALSE, ONE, Op, TRUE};

/// The result of a node: its position on the tape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node<S> {
    Constant(u32),
    Load(S),
    /// An operation of two operands repeats its second.
    Apply(Op, [Value; 3]),
}

/// Nodes in the order of evaluation. Every load comes before any store takes effect.
#[derive(Clone, Debug)]
pub struct Tape<S> {
    pub nodes: Vec<Node<S>>,
    pub stores: Vec<(S, Value)>,
}

impl<S: Copy> Tape<S> {
    /// Leaves the word of each node in `words`.
    pub fn evaluate(&self, words: &mut Vec<u32>, load: impl Fn(S) -> u32) {
        words.clear();
        for node in &self.nodes {
            words.push(match *node {
                Node::Constant(bits) => bits,
                Node::Load(slot) => load(slot),
                Node::Apply(op, [a, b, c]) => op.apply(words[a.0], words[b.0], words[c.0]),
            });
        }
    }

    pub fn loads(&self) -> impl Iterator<Item = S> + '_ {
        self.nodes.iter().filter_map(|node| if let Node::Load(slot) = node { Some(*slot) } else { None })
    }
}

/// Writes a tape, sharing repeated nodes and folding constants.
pub struct TapeBuilder<S> {
    tape: Tape<S>,
    known: HashMap<Node<S>, Value>,
}

impl<S> Default for TapeBuilder<S> {
    fn default() -> Self {
        Self { tape: Tape { nodes: Vec::new(), stores: Vec::new() }, known: HashMap::new() }
    }
}

impl<S: Copy + Eq + Hash> TapeBuilder<S> {
    pub fn load(&mut self, slot: S) -> Value {
        self.push(Node::Load(slot))
    }

    pub fn store(&mut self, slot: S, value: Value) {
        self.tape.stores.retain(|(earlier, _)| *earlier != slot);
        if self.tape.nodes[value.0] != Node::Load(slot) {
            self.tape.stores.push((slot, value));
        }
    }

    pub fn as_constant(&self, value: Value) -> Option<u32> {
        if let Node::Constant(bits) = self.tape.nodes[value.0] { Some(bits) } else { None }
    }

    /// All that has been written, under the numbers that were handed out.
    pub fn so_far(&self) -> &Tape<S> {
        &self.tape
    }

    /// The tape, less the nodes that no store depends on.
    pub fn finish(self) -> Tape<S> {
        self.prune(&self.tape.stores)
    }

    /// A tape that only computes `value`, and stores it in `slot`.
    pub fn excerpt(&self, slot: S, value: Value) -> Tape<S> {
        self.prune(&[(slot, value)])
    }

    fn prune(&self, stores: &[(S, Value)]) -> Tape<S> {
        let nodes = &self.tape.nodes;
        let mut needed = vec![false; nodes.len()];
        stores.iter().for_each(|(_, value)| needed[value.0] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if let (true, Node::Apply(_, operands)) = (needed[index], node) {
                operands.iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        let mut moved = vec![Value(0); nodes.len()];
        let mut kept = Vec::new();
        for (index, node) in nodes.iter().copied().enumerate().filter(|(index, _)| needed[*index]) {
            moved[index] = Value(kept.len());
            kept.push(match node {
                Node::Apply(op, operands) => Node::Apply(op, operands.map(|operand| moved[operand.0])),
                leaf => leaf,
            });
        }
        Tape { nodes: kept, stores: stores.iter().map(|&(slot, value)| (slot, moved[value.0])).collect() }
    }

    fn push(&mut self, node: Node<S>) -> Value {
        *self.known.entry(node).or_insert_with(|| {
            self.tape.nodes.push(node);
            Value(self.tape.nodes.len() - 1)
        })
    }
}

impl<S: Copy + Eq + Hash> Arithmetic for TapeBuilder<S> {
    type Word = Value;

    fn constant(&mut self, bits: u32) -> Value {
        self.push(Node::Constant(bits))
    }

    fn apply(&mut self, op: Op, operands: [Value; 3]) -> Value {
        let [a, b, c] = operands;
        match (op, operands.map(|operand| self.as_constant(operand))) {
            (_, [Some(a), Some(b), Some(c)]) => self.constant(op.apply(a, b, c)),
            (Op::Add | Op::Sub | Op::IntAdd | Op::IntSub | Op::Or | Op::Xor, [_, Some(0), _]) => a,
            (Op::Add | Op::IntAdd | Op::Or | Op::Xor, [Some(0), ..]) => b,
            (Op::Mul, [_, Some(ONE), _]) | (Op::Mul | Op::And, [Some(0), ..]) => a,
            (Op::Mul, [Some(ONE), ..]) | (Op::Mul | Op::And, [_, Some(0), _]) => b,
            (Op::Select, [Some(TRUE), ..]) => b,
            (Op::Select, [Some(FALSE), ..]) => c,
            (Op::Select, _) if b == c => b,
            _ => self.push(Node::Apply(op, operands)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_identities_and_unused_nodes_leave_the_tape() {
        let mut tape = TapeBuilder::default();
        let (x, unused) = (tape.load('x'), tape.load('u'));
        tape.op(Op::Add, x, unused);
        let half = tape.number(0.5);
        let one = tape.op(Op::Add, half, half);
        let same = tape.op(Op::Mul, x, one);
        let square = tape.op(Op::Mul, same, x);
        tape.store('x', same);
        tape.store('y', square);
        let tape = tape.finish();
        assert_eq!(tape.nodes, [Node::Load('x'), Node::Apply(Op::Mul, [Value(0); 3])]);
        assert_eq!(tape.stores, [('y', Value(1))]);
    }
}
