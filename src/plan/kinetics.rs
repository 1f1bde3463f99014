//! What a synapse does to its input before the target's equations see it: short-term plasticity, and square pulses.

use std::sync::Arc;

use super::build::{Draft, Given};
use super::compiler::Compiler;
use super::limits::{check_pulse_width, positive, whole_steps};
use super::projections::Link;
use super::{Drive, Echo, FieldId, GroupId, GroupKind, Release, Role, Slot};
use crate::equations::math::ROUNDER;
use crate::equations::{Arithmetic, Binary, Expr, Op, TapeBuilder, Value};
use crate::error::{Error, Result};
use crate::model::ShortTerm;

/// A release is delivered as a whole number of these parts of the weight, so that its sums are exact too.
const PARTS: f64 = 65_536.0;
/// The tape has a release for each spike that one source can send in a step.
const MAX_SPIKES: u32 = 127;
/// What a program may feed to such synapses in a step.
const FED_SPIKES: u32 = 8;
const MAX_PULSE_STEPS: u32 = 1024;

/// The sum of the square pulses that are under way at each target.
pub(super) struct Pulses {
    pub echo: Echo,
    /// The sum, and what rounding has taken from it.
    level: [FieldId; 2],
    /// The step in which the last pulse is over.
    until: FieldId,
}

impl Pulses {
    pub fn new(draft: &mut Draft, name: &str, group: GroupId, width: f64) -> Result<Self> {
        let (key, dt) = (format!("projections.{name}.synapse.width"), draft.plan.dt);
        let steps = whole_steps(positive(&key, width)?, dt);
        if !(1..=MAX_PULSE_STEPS).contains(&steps) {
            return Err(Error::at(key, format!("{width} ms is not from 1 to {MAX_PULSE_STEPS} steps of {dt} ms")));
        }
        draft.model.question(|| check_pulse_width(&key, width, dt))?;
        let mut field = |what: &str, role| draft.field(format!("{name}.pulse.{what}"), group, role);
        let ring: Vec<FieldId> = (0..steps).map(|slot| field(&slot.to_string(), Role::Internal)).collect();
        Ok(Self {
            echo: Echo { ring: ring[0]..ring[0] + ring.len(), heard: field("ending", Role::Scratch) },
            level: ["level", "carry"].map(|what| field(what, Role::Internal)),
            until: field("until", Role::Internal),
        })
    }

    pub fn state(&self) -> [FieldId; 3] {
        [self.level[0], self.level[1], self.until]
    }

    /// Adds the pulses that start and takes away those that end. Returns the level.
    fn update(&self, compiler: &mut Compiler, starting: Value, unit: Value) -> Value {
        let [mut level, mut carry, until] = self.state().map(|field| compiler.load(field));
        let heard = compiler.load(self.echo.heard);
        let heard = compiler.tape.op(Op::Mul, heard, unit);
        let (heard, tape, width) = (compiler.exempt(heard), &mut compiler.tape, self.echo.ring.len() as u32);
        let (step, zero) = (tape.load(Slot::Step), tape.constant(0));
        let is_stale = tape.with_bits(Op::IntLess, step, width);
        let ending = tape.select(is_stale, zero, heard);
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

/// What a projection gives to its target's variable or current in this step.
pub(super) fn input(compiler: &mut Compiler, link: &Link) -> Result<Value> {
    let unit = compiler
        .lower(&(link.number("scale", 1.0) * (link.sign / if link.short_term.is_some() { PARTS } else { 1.0 })))?;
    let received = compiler.load(link.received);
    let amount = compiler.tape.op(Op::Mul, received, unit);
    let amount = compiler.exempt(amount);
    Ok(link.pulses.as_ref().map_or(amount, |pulses| pulses.update(compiler, amount, unit)))
}

/// Tsodyks and Markram's synapse. Its state depends on the arrivals alone, so a branch has it once.
pub(super) fn release(draft: &mut Draft, link: &Link) -> Result<Option<Release>> {
    let Some(ShortTerm { u, tau_rec, tau_facil }) = link.short_term else { return Ok(None) };
    let (name, key) = (&link.name, format!("projections.{}.short_term", link.name));
    let source = &mut draft.plan.sources[link.source];
    if let Some(Drive::Fed(_)) = draft.plan.inputs.get(link.source) {
        source.most_spikes = FED_SPIKES;
    }
    let (branches, most) = (source.size * link.wired.delays.len(), source.most_spikes);
    if source.analog || most > MAX_SPIKES {
        return Err(Error::at(
            key,
            format!("it needs a source of spikes, with at most {MAX_SPIKES} of a channel in a step"),
        ));
    }
    let values = [("u", u), ("tau_rec", tau_rec), ("tau_facil", tau_facil)].map(|(name, x)| (name.into(), x.into()));
    let mut parameters = draft.no_parameters(&key);
    let given = Given { owner: name, key, values: &values.into(), size: 1 };
    draft.define(&mut parameters, &given, ["u", "tau_rec", "tau_facil"].map(|name| (name, "0")).into_iter())?;
    parameters.require(
        "u",
        &Expr::name("u"),
        |u| u > 0.0 && u <= 1.0,
        |u| format!("must be above 0 and up to 1, but is {u}"),
    )?;
    ["tau_rec", "tau_facil"].into_iter().try_for_each(|tau| parameters.require_not_negative(tau))?;

    let (group, instant) =
        (draft.group(branches, GroupKind::Arrivals(draft.plan.projections.len())), draft.plan.dt / 1e3);
    let [arrived, amount] =
        ["arrived", "amount"].map(|what| draft.field(format!("{name}.release.{what}"), group, Role::Scratch));
    let mut compiler = Compiler::new(draft, group, &Arc::new(parameters));
    let mut trace = |variable: &str, tau: &str| -> Result<_> {
        let lasts = compiler.lower(&Expr::from(0.0).binary(Binary::Less, Expr::name(tau)))?;
        Ok((compiler.trace(name, variable, Expr::name(tau).binary(Binary::Max, instant))?, lasts))
    };
    let ((facilitation, mut raised, raised_carry), facilitates) = trace("facilitation", "tau_facil")?;
    let ((depletion, mut used, used_carry), depresses) = trace("depletion", "tau_rec")?;
    let (base, spikes) = (compiler.lower(&Expr::name("u"))?, compiler.load(arrived));
    let tape = &mut compiler.tape;
    let (zero, one) = (tape.number(0.0), tape.number(1.0));
    let mut total = zero;
    for spike in 0..most {
        let earlier = tape.number(spike.into());
        let comes = tape.op(Op::Less, earlier, spikes);
        let (room, left) = (tape.op(Op::Sub, one, raised), tape.op(Op::Sub, one, used));
        let gain = tape.op(Op::Mul, base, room);
        let gain = tape.op(Op::And, comes, gain);
        let share = tape.op(Op::Add, raised, gain);
        let released = tape.op(Op::Mul, share, left);
        let released = tape.op(Op::And, comes, released);
        let spent = tape.op(Op::Add, used, released);
        (raised, used) = (tape.op(Op::Mul, share, facilitates), tape.op(Op::Mul, spent, depresses));
        total = tape.op(Op::Add, total, released);
    }
    let parts = tape.with_number(Op::Mul, total, PARTS);
    let parts = tape.with_number(Op::Max, parts, 1.0);
    let whole = tape.with_bits(Op::Add, parts, ROUNDER.to_bits());
    let whole = tape.with_bits(Op::Sub, whole, ROUNDER.to_bits());
    let any = tape.op(Op::Less, zero, spikes);
    let whole = tape.op(Op::And, any, whole);
    compiler.store(amount, whole);
    compiler.store_variable(&facilitation, raised, raised_carry);
    compiler.store_variable(&depletion, used, used_carry);
    Ok(Some(Release { arrived, kernel: compiler.finish(), amount }))
}
