//! Takes a rule's terms, and gives the kernel that keeps the traces and the factors of one end of its synapses.

use super::products::{Product, SPIKES, Terms};
use super::reward::{self, Signal};
use crate::equations::{Arithmetic, Expr, Op, TRUE, Value};
use crate::error::Result;
use crate::ir::{Eligibility, Factors, GroupId, Role};
use crate::lower::compiler::Compiler;
use crate::lower::times;
use crate::model::limits::{MAX_COUNT, MAX_STEPS};
use crate::model::{Bounds, Pairing, Plasticity, SameStep};

/// What the tapes of both ends are made from.
pub struct RuleEnds<'a> {
    pub owner: &'a str,
    pub plasticity: &'a Plasticity,
    pub terms: &'a Terms,
    /// The source of the reward.
    pub signal: Option<Signal>,
    pub eligibility: Option<&'a Eligibility>,
}

impl RuleEnds<'_> {
    /// `side` is 0 for the source and 1 for the target. Also tells whether `up` and `down` can differ from zero.
    pub fn factors(
        &self,
        mut compiler: Compiler,
        side: usize,
        group: GroupId,
        spikes: Value,
    ) -> Result<(Factors, [bool; 2])> {
        compiler.bind(SPIKES[side], spikes);
        let most_spikes = if side == 0 { MAX_COUNT.into() } else { 1.0 };
        compiler.checks.bound(spikes, 0.0, most_spikes);
        let mut marks = Vec::new();
        for (name, tau) in &self.terms.traces[side] {
            compiler.parameters().require(
                "",
                tau,
                |tau| tau > 0.0,
                |tau| format!("the time constant of `{name}` is {tau}, not above 0"),
            )?;
            compiler
                .context
                .model
                .question(|| times::check_trace(compiler.context, compiler.parameters(), name, tau))?;
            let (trace, decayed, carry) = compiler.trace(self.owner, name, tau.clone())?;
            let (zero, one, tape) = (compiler.tape.number(0.0), compiler.tape.number(1.0), &mut compiler.tape);
            let has_spike = tape.op(Op::Less, zero, spikes);
            let (marked, carry) = match self.plasticity.pairing {
                Pairing::All => (tape.op(Op::Add, decayed, spikes), carry),
                Pairing::Nearest => (tape.select(has_spike, one, decayed), tape.select(has_spike, zero, carry)),
            };
            compiler.store_variable(&trace, marked, carry);
            // These bounds spare the usual rules a check in every step.
            let steps = (compiler.parameters().largest(tau) / compiler.context.dt).min(MAX_STEPS.into());
            let highest = most_spikes * (steps + 1.0);
            compiler.bind(name, decayed);
            compiler.checks.bound(decayed, -highest, highest);
            marks.push((name, marked, highest));
        }
        let (down, down_fails) = factor(&mut compiler, &self.terms.down, side, spikes)?;
        if side == 0 && self.plasticity.same_step == SameStep::Potentiate {
            for (name, marked, highest) in marks {
                compiler.bind(name, marked);
                compiler.checks.bound(marked, -highest, highest);
            }
        }
        let (up, up_fails) = factor(&mut compiler, &self.terms.up, side, spikes)?;
        let end = format!("{}.{}", self.owner, ["source", "target"][side]);
        let fails = compiler.tape.op(Op::Or, up_fails, down_fails);
        let watch = (compiler.tape.as_constant(fails) != Some(0))
            .then(|| compiler.allocator.field(format!("{end}.diverged"), group, Role::Tally));
        watch.into_iter().for_each(|watch| compiler.count_steps_since(watch, fails));
        let gain = if side == 0 { self.gain(&mut compiler)? } else { compiler.tape.number(1.0) };
        let [(up, has_up), (down, has_down)] = [("up", up), ("down", down)].map(|(what, value)| {
            let name = format!("{end}.{what}");
            let (field, value) =
                (compiler.allocator.field(name, group, Role::Scratch), compiler.tape.op(Op::Mul, value, gain));
            compiler.store(field, value);
            (field, compiler.tape.as_constant(value) != Some(0))
        });
        Ok((Factors { kernel: compiler.finish(), up, down, watch }, [has_up, has_down]))
    }

    /// What soft bounds and reward multiply both products by.
    fn gain(&self, compiler: &mut Compiler) -> Result<Value> {
        let range = Expr::name("w_max") - Expr::name("w_min");
        let softness = compiler.lower(&if self.plasticity.bounds == Bounds::Soft {
            Expr::Where([range.clone(), Expr::from(1.0) / range, 1.0.into()].into())
        } else {
            1.0.into()
        })?;
        let level = self
            .signal
            .map(|signal| reward::level(compiler, self.owner, signal, self.eligibility.is_some()))
            .transpose()?;
        let zero = compiler.tape.number(0.0);
        Ok(match (self.eligibility, level) {
            (Some(eligibility), level) => eligibility.advance(compiler, level.unwrap_or(zero))?,
            (None, Some(level)) => compiler.tape.op(Op::Mul, softness, level),
            (None, None) => softness,
        })
    }
}

/// One end's factor of a product, and the mask of where it is needed and fails: it has no value, or is so large that
/// the product could overflow.
///
/// Where it fails it is 0, so that no engine meets a NaN. With no spike to multiply it, that is also right.
fn factor(compiler: &mut Compiler, product: &Product, side: usize, spikes: Value) -> Result<(Value, Value)> {
    const LARGEST_FACTOR: f32 = 1e18;
    let first_fault = compiler.checks.faults.len();
    let value = compiler.lower(&product.factors[side])?;
    compiler.checked().require_within(value, LARGEST_FACTOR);
    let fails = compiler.checked().take_faults(first_fault);
    let tape = &mut compiler.tape;
    let zero = tape.number(0.0);
    let is_needed = if product.needs[side] { tape.op(Op::Less, zero, spikes) } else { tape.constant(TRUE) };
    Ok((tape.select(fails, zero, value), tape.op(Op::And, fails, is_needed)))
}
