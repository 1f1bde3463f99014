//! Takes a projection's `normalize`, and gives the kernel that scales each neuron's weights to a norm.

use super::connections::Connection;
use crate::equations::{Arithmetic, Expr, Op, math};
use crate::error::{Error, Result};
use crate::ir::{FieldId, Kernel, Role, Table, Wiring};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::{Parameter, Parameters};
use crate::lower::variations::Variations;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{self, Connect, Neurons, Norm, Normalize};

/// On closing, `w = clamp(w * factor[column], low, high)`.
pub struct Normalization {
    pub norm: Norm,
    /// The sum of the magnitudes or squares of each target's weights. The engine fills it.
    pub sum: FieldId,
    /// Turns `sum` into `factor`.
    pub kernel: Kernel,
    pub factor: FieldId,
    /// The factor is 1 for each target whose value in this field is zero.
    pub only_where: Option<FieldId>,
}

/// Weights whose sum is below this have no direction to scale along.
const EMPTY: f64 = 1e-28;

pub fn check(projection: &model::Projection, connection: &Connection) -> Result<()> {
    let message = match projection.normalize {
        Some(_) if projection.plasticity.is_none() || matches!(projection.connect, Connect::OneToOne) => {
            "only plastic weights with many sources for each target can be normalised; remove it"
        }
        Some(Normalize { neurons: Neurons::Fired, .. })
            if matches!(connection.connectivity.wiring, Wiring::Convolution(_)) =>
        {
            "a kernel belongs to a whole map, so `neurons` must be \"all\""
        }
        _ => return Ok(()),
    };
    Err(Error::at(format!("projections.{}.normalize", connection.name), message))
}

/// The norm of so many weights of 1.
fn norm_of_ones(norm: Norm, count: f64) -> f64 {
    if norm == Norm::L1 { count } else { count.sqrt() }
}

/// Also returns the size that equal weights have after the first episode, in each trial.
pub fn plan(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    connection: &Connection,
    normalize: Normalize,
    bounds: &Table<[f32; 2]>,
    fired: FieldId,
) -> Result<(Normalization, Table<f64>)> {
    let (name, columns) = (&connection.name, connection.column_group);
    let key = format!("projections.{name}.normalize.to");
    let (mut parameters, to) = (context.no_parameters(&key), Expr::name("norm"));
    parameters.insert("norm", variations.vary(name, "norm", Parameter::new(&key, Table::uniform(normalize.to)))?);
    parameters.require_positive("norm")?;
    parameters.require("norm", &to, in_range, out_of_range)?;
    let least = 10.0 * norm_of_ones(normalize.norm, EMPTY);
    let too_small = |x| format!("{x:e} is too small to be measured in f32; give the weights a smaller unit");
    parameters.require("norm", &to, |x| x >= least, too_small)?;
    context.model.question(|| check_reach(&mut parameters, connection, normalize.norm, bounds))?;
    let sizes = parameters.evaluate(&(to.clone() / norm_of_ones(normalize.norm, connection.fan_in().max(1.0))), 0);

    let mut compiler = Compiler::new(context, allocator, columns, &parameters.into());
    let to = compiler.lower(&to)?;
    let [sum, factor] =
        ["sum", "factor"].map(|what| compiler.allocator.field(format!("{name}.norm.{what}"), columns, Role::Scratch));
    let only_where = (normalize.neurons == Neurons::Fired).then_some(fired);
    let total = compiler.load(sum);
    let [zero, one] = [0.0, 1.0].map(|x| compiler.tape.number(x));
    let spikes = only_where.map_or(one, |field| compiler.load(field));
    let tape = &mut compiler.tape;
    let empty = tape.with_number(Op::Less, total, EMPTY);
    let total = tape.select(empty, one, total);
    // The square of the inverse root stays in range over all of f32, where the reciprocal does not.
    let inverse_root = math::inverse_sqrt(tape, total);
    let mut scale = tape.op(Op::Mul, inverse_root, to);
    if normalize.norm == Norm::L1 {
        scale = tape.op(Op::Mul, scale, inverse_root);
    }
    let chosen = tape.op(Op::IntLess, zero, spikes);
    let scale = tape.select(chosen, scale, one);
    let scale = tape.select(empty, one, scale);
    compiler.store(factor, scale);
    Ok((Normalization { norm: normalize.norm, sum, kernel: compiler.finish(), factor, only_where }, sizes))
}

/// Refuses a norm that no weights within the bounds have, since the clamp would undo it.
fn check_reach(
    parameters: &mut Parameters,
    connection: &Connection,
    norm: Norm,
    bounds: &Table<[f32; 2]>,
) -> Result<()> {
    const ROUNDING: f64 = 1e-6;
    let Some([few, many]) = usual_fan_ins(connection) else { return Ok(()) };
    let largest = bounds.map(|[low, high]| f64::from(low.abs().max(high.abs())));
    let smallest = bounds.map(|[low, high]| f64::from(low.max(-high).max(0.0)));
    for (name, sizes) in [("largest", largest), ("smallest", smallest)] {
        parameters.insert(name, Parameter::new(name, sizes));
    }
    let ratio = |size, count| Expr::name("norm") / (Expr::name(size) * norm_of_ones(norm, count));
    let bounds = "between `w_min` and `w_max`";
    let too_high = |x| format!("it is {x:.3} times the largest norm that a neuron's {few} weights can have {bounds}");
    let too_low = |x| format!("it is {x:.3} of the smallest norm that a neuron's {many} weights can have {bounds}");
    (parameters.require("norm", &ratio("largest", few), |x| x <= 1.0 + ROUNDING, too_high))
        .and_then(|()| parameters.require("norm", &ratio("smallest", many), |x| x >= 1.0 - ROUNDING, too_low))
        .map_err(|error| error.help("change the norm, or widen the rule's bounds"))
}

/// The fewest and the most synapses onto a target that has any, leaving out the tenth of the targets at either end.
fn usual_fan_ins(connection: &Connection) -> Option<[f64; 2]> {
    let Wiring::Sparse(sparse) = &connection.connectivity.wiring else {
        return Some([connection.fan_in(); 2]).filter(|[n, _]| *n > 0.0);
    };
    let mut counts = vec![0u32; connection.first[1] + connection.connectivity.shape[1]];
    (0..sparse.len()).for_each(|place| counts[sparse.target(place)] += 1);
    counts.retain(|count| *count > 0);
    counts.sort_unstable();
    let (tenth, last) = (counts.len() / 10, counts.len().checked_sub(1)?);
    Some([counts[tenth], counts[last - tenth]].map(f64::from))
}
