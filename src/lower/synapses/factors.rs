//! Takes a rule's terms, and gives the kernel that keeps the traces and the factors of one end of its synapses.

use std::sync::Arc;

use super::products::{End, Product, SPIKES, Terms};
use super::reward::{self, Eligibility, Signal};
use crate::equations::{Arithmetic, Expr, ONE, Op, TRUE, Value};
use crate::error::Result;
use crate::ir::{FieldId, GroupId, Kernel, Population, Role};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;
use crate::lower::times;
use crate::model::limits::{MAX_COUNT, MAX_STEPS};
use crate::model::{Bounds, Pairing, Plasticity, SameStep};

/// The factors of one end of the synapses.
pub struct Factors {
    /// Decays the traces, writes `up` and `down`, and marks the traces.
    pub kernel: Kernel,
    pub up: FieldId,
    pub down: FieldId,
    /// The steps since a factor had no value, counting that one. Absent if it always has one.
    pub watch: Option<FieldId>,
}

/// What the tapes of both ends are made from.
pub struct RuleEnds<'a> {
    pub context: &'a Context<'a>,
    pub owner: &'a str,
    pub parameters: &'a Arc<Parameters>,
    pub plasticity: &'a Plasticity,
    pub terms: &'a Terms,
    /// The source of the reward.
    pub signal: Option<Signal>,
    pub eligibility: Option<&'a Eligibility>,
}

impl RuleEnds<'_> {
    /// The source's factors, for each branch. Also tells whether `up` and `down` can differ from zero.
    pub fn source(
        &self,
        allocator: &mut Allocator,
        branches: GroupId,
        arrived: FieldId,
    ) -> Result<(Factors, [bool; 2])> {
        let mut compiler = Compiler::new(self.context, allocator, branches, self.parameters);
        let spikes = compiler.load(arrived);
        self.factors(compiler, End::Source, branches, spikes)
    }

    /// The target's factors, which may read the variables of its neurons.
    pub fn target(&self, allocator: &mut Allocator, population: &Population) -> Result<Factors> {
        let neurons = allocator.fields[population.fired].group;
        let mut compiler = Compiler::new(self.context, allocator, neurons, self.parameters);
        for variable in population.variables.iter().filter(|variable| self.parameters.get(&variable.name).is_none()) {
            let value = compiler.load(variable.field);
            compiler.bind(&variable.name, value);
        }
        let fired = compiler.load(population.fired);
        let spike = compiler.tape.with_bits(Op::And, fired, ONE);
        let (factors, _) = self.factors(compiler, End::Target, neurons, spike)?;
        Ok(factors)
    }

    fn factors(&self, mut compiler: Compiler, end: End, group: GroupId, spikes: Value) -> Result<(Factors, [bool; 2])> {
        let (prefix, most_spikes) = match end {
            End::Source => (format!("{}.source", self.owner), MAX_COUNT.into()),
            End::Target => (format!("{}.target", self.owner), 1.0),
        };
        compiler.bind(SPIKES[end as usize], spikes);
        compiler.checks.bound(spikes, 0.0, most_spikes);
        let mut marks = Vec::new();
        for (name, tau) in &self.terms.traces[end as usize] {
            let [decayed, marked] = self.trace(&mut compiler, name, tau, spikes)?;
            // These bounds spare the usual rules a check in every step.
            let steps = (self.parameters.largest(tau) / self.context.dt).min(MAX_STEPS.into());
            let highest = most_spikes * (steps + 1.0);
            compiler.bind(name, decayed);
            compiler.checks.bound(decayed, -highest, highest);
            marks.push((name, marked, highest));
        }
        let (down, down_fails) = factor(&mut compiler, &self.terms.down, end, spikes)?;
        if end == End::Source && self.plasticity.same_step == SameStep::Potentiate {
            for (name, marked, highest) in marks {
                compiler.bind(name, marked);
                compiler.checks.bound(marked, -highest, highest);
            }
        }
        let (up, up_fails) = factor(&mut compiler, &self.terms.up, end, spikes)?;

        let fails = compiler.tape.op(Op::Or, up_fails, down_fails);
        let can_fail = compiler.tape.as_constant(fails) != Some(0);
        let watch = can_fail.then(|| compiler.allocator.field(format!("{prefix}.diverged"), group, Role::Tally));
        if let Some(watch) = watch {
            compiler.count_steps_since(watch, fails);
        }
        let gain = if end == End::Source { self.gain(&mut compiler)? } else { compiler.tape.number(1.0) };
        let mut store = |what: &str, value| {
            let field = compiler.allocator.field(format!("{prefix}.{what}"), group, Role::Scratch);
            let value = compiler.tape.op(Op::Mul, value, gain);
            compiler.store(field, value);
            (field, compiler.tape.as_constant(value) != Some(0))
        };
        let (up, has_up) = store("up", up);
        let (down, has_down) = store("down", down);
        Ok((Factors { kernel: compiler.finish(), up, down, watch }, [has_up, has_down]))
    }

    /// Decays a trace, and marks it with this step's spikes. Returns its value after each of the two.
    fn trace(&self, compiler: &mut Compiler, name: &str, tau: &Expr, spikes: Value) -> Result<[Value; 2]> {
        let not_positive = |tau| format!("the time constant of `{name}` is {tau}, not above 0");
        self.parameters.require("", tau, |tau| tau > 0.0, not_positive)?;
        self.context.model.question(|| times::check_trace(self.context, self.parameters, name, tau))?;
        let (trace, decayed, carry) = compiler.trace(self.owner, name, tau.clone())?;
        let (zero, one, tape) = (compiler.tape.number(0.0), compiler.tape.number(1.0), &mut compiler.tape);
        let has_spike = tape.op(Op::Less, zero, spikes);
        let (marked, carry) = match self.plasticity.pairing {
            Pairing::All => (tape.op(Op::Add, decayed, spikes), carry),
            Pairing::Nearest => (tape.select(has_spike, one, decayed), tape.select(has_spike, zero, carry)),
        };
        compiler.store_variable(&trace, marked, carry);
        Ok([decayed, marked])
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
fn factor(compiler: &mut Compiler, product: &Product, end: End, spikes: Value) -> Result<(Value, Value)> {
    const LARGEST_FACTOR: f32 = 1e18;
    let first_fault = compiler.checks.faults.len();
    let value = compiler.lower(&product.factors[end as usize])?;
    compiler.checked().require_within(value, LARGEST_FACTOR);
    let fails = compiler.checked().take_faults(first_fault);
    let tape = &mut compiler.tape;
    let zero = tape.number(0.0);
    let is_needed = if product.needs[end as usize] { tape.op(Op::Less, zero, spikes) } else { tape.constant(TRUE) };
    Ok((tape.select(fails, zero, value), tape.op(Op::And, fails, is_needed)))
}
