//! Takes the width of square pulses, and gives the fields and the code that sum those under way at each target.

use crate::equations::{Arithmetic, Op, TapeBuilder, Value};
use crate::error::{Error, Result};
use crate::ir::{DelayLine, FieldId, Role, Slot};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::model::limits::{check_pulse_width, positive, whole_steps};

const MAX_PULSE_STEPS: u32 = 1024;

/// The sum of the square pulses that are under way at each target.
pub struct Pulses {
    /// Hands each target what it received a pulse ago. Until its ring has gone round, that is an earlier episode's.
    pub endings: DelayLine,
    /// The sum, and what rounding has taken from it.
    level: [FieldId; 2],
    /// The step in which the last pulse is over.
    until: FieldId,
}

impl Pulses {
    pub fn new(
        context: &Context,
        allocator: &mut Allocator,
        name: &str,
        received: FieldId,
        width: f64,
    ) -> Result<Self> {
        let (key, dt) = (format!("projections.{name}.synapse.width"), context.dt);
        let steps = whole_steps(positive(&key, width)?, dt);
        if !(1..=MAX_PULSE_STEPS).contains(&steps) {
            return Err(Error::at(key, format!("{width} ms is not from 1 to {MAX_PULSE_STEPS} steps of {dt} ms")));
        }
        context.model.question(|| check_pulse_width(&key, width, dt))?;
        let group = allocator.fields[received].group;
        let mut field = |what: &str, role| allocator.field(format!("{name}.pulse.{what}"), group, role);
        let ring: Vec<FieldId> = (0..steps).map(|slot| field(&slot.to_string(), Role::Internal)).collect();
        Ok(Self {
            endings: DelayLine { input: received, ring, output: field("ending", Role::Scratch) },
            level: ["level", "carry"].map(|what| field(what, Role::Internal)),
            until: field("until", Role::Internal),
        })
    }

    pub fn state(&self) -> [FieldId; 3] {
        [self.level[0], self.level[1], self.until]
    }

    /// Adds the pulses that start and takes away those that end. Returns the level.
    pub fn update(&self, compiler: &mut Compiler, starting: Value, unit: Value) -> Value {
        let [mut level, mut carry, until] = self.state().map(|field| compiler.load(field));
        let ended = compiler.load(self.endings.output);
        let ended = compiler.tape.op(Op::Mul, ended, unit);
        let (ended, tape, width) = (compiler.exempt(ended), &mut compiler.tape, self.endings.ring.len() as u32);
        let (step, zero) = (tape.load(Slot::Step), tape.constant(0));
        let is_stale = tape.with_bits(Op::IntLess, step, width);
        let ending = tape.select(is_stale, zero, ended);
        for change in [tape.op(Op::Sub, zero, ending), starting] {
            let (sum, lost) = exact_sum(tape, level, change);
            let lost = tape.op(Op::Add, carry, lost);
            (level, carry) = exact_sum(tape, sum, lost);
        }
        let (starts, end) = (tape.op(Op::IntLess, zero, starting), tape.with_bits(Op::IntAdd, step, width));
        let until = tape.select(starts, end, until);
        let is_on = tape.op(Op::IntLess, step, until);
        let state = [tape.select(is_on, level, zero), tape.select(is_on, carry, zero), until];
        self.state().into_iter().zip(state).for_each(|(field, value)| compiler.store(field, value));
        state[0]
    }
}

/// The rounded sum, and what rounding took from it (Knuth's two-sum).
fn exact_sum(tape: &mut TapeBuilder<Slot>, a: Value, b: Value) -> (Value, Value) {
    let sum = tape.op(Op::Add, a, b);
    let of_b = tape.op(Op::Sub, sum, a);
    let of_a = tape.op(Op::Sub, sum, of_b);
    let lost = [tape.op(Op::Sub, a, of_a), tape.op(Op::Sub, b, of_b)];
    (sum, tape.op(Op::Add, lost[0], lost[1]))
}
