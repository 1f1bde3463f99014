//! Plans how reward reaches a rule: at once, or through an eligibility trace.
//!
//! The eligibility `E` of a synapse is stored as it stood when its branch was last brought up to date. The branch keeps
//! `decay`, the share of that which is left, and `owed`, the sum since then of reward times `decay`. The weight is
//! then `w + E*owed`, and no synapse needs a visit between its events.

use std::sync::Arc;

use crate::equations::{Arithmetic, Binary, Expr, Op, Unary, Value, math};
use crate::error::{Error, Result};
use crate::ir::{FieldId, GroupId, Kernel, Role, Slot, Source, Verdicts};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;

pub const TAU_REWARD: &str = "tau_reward";
pub const TAU_ELIGIBILITY: &str = "tau_eligibility";
/// A branch is brought up to date once less than this is left, since what joins `E` is divided by it.
const LEAST_DECAY: f64 = 1.0 / 64.0;
/// In steps. Past this, `f32` would round the decay of a step by over 1%.
const LONGEST_TAU: f64 = 131_072.0;

/// The parameters that reward a correct and a wrong answer.
pub const VERDICTS: [&str; 2] = ["correct", "wrong"];

/// Before delivery, `kernel` runs. Where `due` is then true, `w = clamp(w + E * old_owed)` and `E *= old_decay`.
/// Each field has an element for each branch.
pub struct Eligibility {
    pub kernel: Kernel,
    pub due: FieldId,
    pub decay: FieldId,
    pub owed: FieldId,
    pub old_decay: FieldId,
    pub old_owed: FieldId,
}

/// The reward in this step, from `signal`. With `per_ms`, what lasts counts for the length of a step.
pub fn level(compiler: &mut Compiler, owner: &str, signal: Signal, per_ms: bool) -> Result<Value> {
    let (dt, is_analog) = (compiler.context.dt, signal.is_analog);
    let (sent, tau) = (compiler.tape.load(Slot::Sent(signal.source)), Expr::name(TAU_REWARD));
    let (trace, decayed, carry) = compiler.trace(owner, "reward", tau.clone().binary(Binary::Max, dt / 1e3))?;
    let level = compiler.tape.op(Op::Add, decayed, sent);
    compiler.store_variable(&trace, level, carry);
    let lasts = Expr::from(f64::from(is_analog)).binary(Binary::Max, tau).truth();
    let length =
        compiler.lower(&if per_ms { Expr::Where([lasts, dt.into(), 1.0.into()].into()) } else { 1.0.into() })?;
    Ok(compiler.tape.op(Op::Mul, level, length))
}

pub fn eligibility(
    context: &Context,
    allocator: &mut Allocator,
    owner: &str,
    branches: GroupId,
    arrived: FieldId,
    parameters: &Arc<Parameters>,
) -> Result<Eligibility> {
    let dt = context.dt;
    let is_usable = |tau: f64| tau == f64::INFINITY || (dt..=LONGEST_TAU * dt).contains(&tau);
    let unusable = |tau| format!("must last from 1 to {LONGEST_TAU} steps, or be inf, but is {tau} ms");
    parameters.require(TAU_ELIGIBILITY, &Expr::name(TAU_ELIGIBILITY), is_usable, unusable)?;
    let mut field = |what: &str, role| allocator.field(format!("{owner}.eligibility.{what}"), branches, role);
    let [decay, owed] = ["decay", "owed"].map(|what| field(what, Role::Internal));
    let [due, old_decay, old_owed] = ["due", "old_decay", "old_owed"].map(|what| field(what, Role::Scratch));

    let mut reset = Compiler::new(context, allocator, branches, parameters);
    let one = reset.tape.number(1.0);
    reset.store(decay, one);
    reset.clear([owed]);
    reset.finish_reset();

    let mut compiler = Compiler::new(context, allocator, branches, parameters);
    let [spikes, left, sum] = [arrived, decay, owed].map(|field| compiler.load(field));
    let tape = &mut compiler.tape;
    let (zero, one) = (tape.number(0.0), tape.number(1.0));
    let (arrives, has_faded) = (tape.op(Op::Less, zero, spikes), tape.with_number(Op::Less, left, LEAST_DECAY));
    let is_due = tape.op(Op::Or, arrives, has_faded);
    let (new_left, new_sum) = (tape.select(is_due, one, left), tape.select(is_due, zero, sum));
    for (field, value) in [(due, is_due), (old_decay, left), (old_owed, sum), (decay, new_left), (owed, new_sum)] {
        compiler.store(field, value);
    }
    Ok(Eligibility { kernel: compiler.finish(), due, decay, owed, old_decay, old_owed })
}

impl Eligibility {
    /// Takes a step, in which `reward` comes. Returns what the source's factors are multiplied by.
    pub fn advance(&self, compiler: &mut Compiler, reward: Value) -> Result<Value> {
        let kept =
            compiler.lower(&(Expr::from(-compiler.context.dt) / Expr::name(TAU_ELIGIBILITY)).unary(Unary::Exp))?;
        let (left, sum) = (compiler.load(self.decay), compiler.load(self.owed));
        let left = compiler.tape.op(Op::Mul, left, kept);
        let more = compiler.tape.op(Op::Mul, reward, left);
        let new_sum = compiler.tape.op(Op::Add, sum, more);
        for (field, value) in [(self.old_owed, sum), (self.decay, left), (self.owed, new_sum)] {
            compiler.store(field, value);
        }
        Ok(math::reciprocal(&mut compiler.tape, left))
    }
}

/// What sends a reward.
#[derive(Clone, Copy)]
pub struct Signal {
    pub source: usize,
    is_analog: bool,
}

/// The source that a rule's `reward` names.
pub fn find_signal(sources: &[Source], key: &str, name: &str) -> Result<Signal> {
    let names = || sources.iter().map(|source| &source.name);
    match names().position(|known| known == name) {
        Some(index) if sources[index].size == 1 => Ok(Signal { source: index, is_analog: sources[index].analog }),
        Some(_) => Err(Error::at(key, format!("`{name}` must have the size 1 to be a reward"))),
        None => Err(Error::unknown(key, "input or population", name, names())),
    }
}

/// The rewards for a correct and a wrong answer, from the parameters of a rule that the readout rewards.
pub fn verdicts(parameters: Arc<Parameters>) -> Verdicts {
    Verdicts(Box::new(move |episode| VERDICTS.map(|name| parameters.evaluate(&Expr::name(name), episode))))
}
