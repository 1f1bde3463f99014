//! Takes a connection with short-term plasticity, and gives the kernel that turns arriving spikes into a release.

use std::sync::Arc;

use super::connections::Connection;
use crate::equations::math::ROUNDER;
use crate::equations::{Arithmetic, Binary, Expr, Op, TapeBuilder, Value};
use crate::error::{Error, Result};
use crate::ir::{FieldId, GroupKind, Kernel, Role, Slot, Source};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;
use crate::lower::values::{GivenValues, ValueKind};
use crate::lower::variations::Variations;
use crate::model::ShortTerm;

/// A release is delivered as a whole number of these parts of the weight, so that its sums are exact too.
pub const PARTS: f64 = 65_536.0;

/// The tape has a release for each spike that one source can send in a step.
const MAX_SPIKES: u32 = 127;

/// Turns the spikes that arrive at each branch into the whole number that is delivered in their place.
pub struct Release {
    /// The engine fills it.
    pub arrived: FieldId,
    pub kernel: Kernel,
    /// Above zero exactly where a spike arrived.
    pub amount: FieldId,
}

/// Tsodyks and Markram's synapse. Its state depends on the arrivals alone, so a branch has it once.
pub fn release(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    connection: &Connection,
    source: &Source,
) -> Result<Option<Release>> {
    let Some(settings) = connection.short_term else { return Ok(None) };
    let (name, key) = (&connection.name, format!("projections.{}.short_term", connection.name));
    let (branches, most) = (connection.branches(), source.most_spikes);
    if source.analog || most > MAX_SPIKES {
        return Err(Error::at(
            key,
            format!("it needs a source of spikes, with at most {MAX_SPIKES} of a channel in a step"),
        ));
    }
    let parameters = parameters(context, variations, name, key, settings)?;

    let (group, instant) = (allocator.group(branches, GroupKind::Arrivals(connection.index)), context.dt / 1e3);
    allocator.groups[group].follows_source = true;
    let [arrived, amount] =
        ["arrived", "amount"].map(|what| allocator.field(format!("{name}.release.{what}"), group, Role::Scratch));
    let mut compiler = Compiler::new(context, allocator, group, &Arc::new(parameters));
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
    let whole = in_whole_parts(tape, total, spikes);
    compiler.store(amount, whole);
    compiler.store_variable(&facilitation, raised, raised_carry);
    compiler.store_variable(&depletion, used, used_carry);
    Ok(Some(Release { arrived, kernel: compiler.finish(), amount }))
}

fn parameters(
    context: &Context,
    variations: &mut Variations,
    owner: &str,
    key: String,
    settings: ShortTerm,
) -> Result<Parameters> {
    let numbers = [("u", settings.u), ("tau_rec", settings.tau_rec), ("tau_facil", settings.tau_facil)];
    let values = numbers.map(|(name, x)| (name.into(), x.into())).into();
    let mut parameters = context.no_parameters(&key);
    let given = GivenValues { owner, key, values: &values, size: 1, kind: ValueKind::Parameter };
    given.define(context, variations, &mut parameters, numbers.into_iter().map(|(name, _)| (name, "0")))?;
    let no_share = |u| format!("must be above 0 and up to 1, but is {u}");
    parameters.require("u", &Expr::name("u"), |u| u > 0.0 && u <= 1.0, no_share)?;
    parameters.require_not_negative("tau_rec")?;
    parameters.require_not_negative("tau_facil")?;
    Ok(parameters)
}

/// A release as a whole number of [`PARTS`]: at least 1 where a spike arrived, and else 0.
fn in_whole_parts(tape: &mut TapeBuilder<Slot>, total: Value, spikes: Value) -> Value {
    let zero = tape.number(0.0);
    let parts = tape.with_number(Op::Mul, total, PARTS);
    let parts = tape.with_number(Op::Max, parts, 1.0);
    let whole = tape.with_bits(Op::Add, parts, ROUNDER.to_bits());
    let whole = tape.with_bits(Op::Sub, whole, ROUNDER.to_bits());
    let any = tape.op(Op::Less, zero, spikes);
    tape.op(Op::And, any, whole)
}
