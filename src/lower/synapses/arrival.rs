//! Takes what a connection delivered in a step, and gives the input that its target's equations see.

use super::connections::{Connection, SynapseNumber};
use super::short_term::PARTS;
use crate::equations::{Arithmetic, Op, Value};
use crate::error::Result;
use crate::lower::compiler::Compiler;

/// What a projection gives to its target's variable or current in this step.
pub fn input(compiler: &mut Compiler, connection: &Connection) -> Result<Value> {
    let unit = compiler.lower(
        &(connection.number(SynapseNumber::Scale, 1.0)
            * (connection.sign / if connection.short_term.is_some() { PARTS } else { 1.0 })),
    )?;
    let received = compiler.load(connection.received);
    let amount = compiler.tape.op(Op::Mul, received, unit);
    let amount = compiler.exempt(amount);
    Ok(connection.pulses.as_ref().map_or(amount, |pulses| pulses.update(compiler, amount, unit)))
}
