//! Writes tapes as WGSL.

use crate::equations::{Node, Op, Tape, Value};

/// The statements of a tape. `load` gives a slot's expression, and `store` the statement that puts a word in it.
pub fn statements<S: Copy>(tape: &Tape<S>, load: impl Fn(S) -> String, store: impl Fn(S, &str) -> String) -> String {
    // A compiler that could see a constant would fold it into arithmetic, and change how that rounds.
    let word = |value: Value, guarded: bool| match tape.nodes[value.0] {
        Node::Constant(bits) if guarded => format!("({bits:#x}u | zero)"),
        Node::Constant(bits) => format!("{bits:#x}u"),
        _ => format!("w{}", value.0),
    };
    let mut text = String::new();
    for (index, node) in tape.nodes.iter().enumerate() {
        let expression = match *node {
            Node::Constant(_) => continue,
            Node::Load(slot) => load(slot),
            Node::Apply(op, operands) => {
                expression(op, operands.map(|value| word(value, op.reads_floats() || op == Op::Select)))
            }
        };
        text += &format!("    let w{index} = {expression};\n");
    }
    for &(slot, value) in &tape.stores {
        text += &format!("    {};\n", store(slot, &word(value, true)));
    }
    text
}

fn expression(op: Op, [a, b, c]: [String; 3]) -> String {
    let call = |function: &str| format!("bits({function}(real({a}), real({b})))");
    match op {
        Op::Add => call("add"),
        Op::Sub => call("sub"),
        Op::Mul => call("mul"),
        Op::Min => call("lesser"),
        Op::Max => call("greater"),
        Op::Less => format!("mask(real({a}) < real({b}))"),
        Op::LessEqual => format!("mask(real({a}) <= real({b}))"),
        Op::Select => format!("select({c}, {b}, {a} != 0u)"),
        Op::IntAdd => format!("{a} + {b}"),
        Op::IntSub => format!("{a} - {b}"),
        Op::IntMul => format!("{a} * {b}"),
        Op::IntLess => format!("mask({a} < {b})"),
        Op::And => format!("{a} & {b}"),
        Op::Or => format!("{a} | {b}"),
        Op::Xor => format!("{a} ^ {b}"),
        Op::ShiftLeft => format!("{a} << ({b} & 31u)"),
        Op::ShiftRight => format!("{a} >> ({b} & 31u)"),
        Op::RotateLeft => format!("rotate_left({a}, {b})"),
    }
}
