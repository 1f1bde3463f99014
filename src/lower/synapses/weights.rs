//! Initial weights, and the quantum to which a weight is rounded when it is delivered.

use std::sync::Arc;

use super::connections::Link;
use super::connectivity::{Wired, not_for_synapses};
use crate::equations::{Arithmetic, Op, flush};
use crate::error::{Error, Result};
use crate::ir::{InitialWeights, PRECISION, Quantum, Slot, TRIAL, Table};
use crate::lower::builder::Draft;
use crate::lower::compiler::Compiler;
use crate::lower::draws;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{self, Divisor, Draw, Value};
use crate::wiring::{Wiring, listed};

/// The largest share of a draw that a rule's bounds may clamp.
const MOST_CLAMPED: f64 = 0.1;

/// The lowest and highest weight of each trial.
type Bounds = Table<[f32; 2]>;

/// What a trial's rule tells of the sizes that its weights will have.
#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    pub bounds: [f32; 2],
    /// The change that one pair of spikes makes.
    pub step: f32,
    /// The size of equal weights after normalisation.
    pub normalised: Option<f32>,
}

impl Limits {
    /// With `is_negligible`, the initial weights together hardly move their target.
    fn quantum(self, median: f32, is_negligible: bool) -> std::result::Result<[u32; 2], String> {
        /// Weights that start at zero are taken to grow by this many steps.
        const STEPS: f32 = 100.0;
        let bound = self.bounds[0].abs().max(self.bounds[1].abs());
        let words = |size: f32| Quantum::words(bound, self.normalised.map_or(size, |normalised| normalised.min(size)));
        match words(median) {
            Ok(words) if median > 0.0 => Ok(words),
            Err(fault) if !is_negligible => Err(fault),
            _ => words(STEPS * self.step),
        }
    }
}

/// Given weights come back in the order of users.
pub fn plan(
    draft: &mut Draft,
    projection: &model::Projection,
    link: &Link,
    limits: Option<&Table<Limits>>,
    loaded: Option<&[f64]>,
) -> Result<(InitialWeights, Quantum)> {
    let (name, Wired { weight, shape, synapses, .. }) = (&link.name, &link.wired);
    let bounds = limits.map(|limits| limits.map(|limits| limits.bounds));
    let bounds = bounds.as_ref();
    let key = format!("projections.{name}.weight");
    let fan_in = link.fan_in();
    let factor = match projection.divide_by {
        Some(Divisor::FanIn) if *synapses > 0 => 1.0 / fan_in,
        Some(Divisor::SqrtFanIn) if *synapses > 0 => 1.0 / fan_in.sqrt(),
        _ => 1.0,
    };
    let checked = |given: f64| match given * factor {
        weight if in_range(weight) => check_bounds(weight as f32, bounds).map(|()| flush(weight as f32)),
        weight => Err(out_of_range(weight)),
    };
    let is_array = |value: &Value| matches!(value, Value::Array(_));
    if projection.rows.is_some()
        && !link.wired.is_from_matrix
        && !projection.weight.iter().chain(&projection.delay).any(is_array)
    {
        return Err(Error::at(format!("projections.{name}.rows"), "only a matrix of weights or delays has rows"));
    }
    let (mut weights, mut sizes) = match weight {
        Value::Number(weight) => {
            draft.model.question(|| check_sign(&key, link, [*weight]))?;
            let weight = checked(*weight).map_err(|message| Error::at(&key, message))?;
            (drawn(draft, link, bounds, |compiler| compiler.tape.number(weight.into())), (weight.abs(), weight.abs()))
        }
        &Value::Draw(from) => {
            let [low, high] = draws::range(&key, from)?;
            draft.model.question(|| check_sign(&key, link, [low, high]))?;
            // Weights that learn are either loaded, or trained afresh.
            let keys = match bounds {
                None => draft.network_keys(&key, from.shared),
                Some(_) => draft.network_draws().keys(&key, from.shared),
            };
            if let (Some(bounds), None) = (bounds, loaded) {
                draft.model.question(|| check_clamping(&key, from, factor, bounds))?;
            }
            let weights = drawn(draft, link, bounds, |compiler| {
                let (key, counter) =
                    (compiler.key(&keys), [Slot::Index, Slot::Source].map(|slot| compiler.tape.load(slot)));
                let weight = draws::draw(&mut compiler.tape, from, key, counter);
                compiler.tape.with_number(Op::Mul, weight, factor)
            });
            let (_, median) = Quantum::measure(draws::sample(from));
            (weights, (low.abs().max(high.abs()) as f32 * factor as f32, median * factor as f32))
        }
        Value::Array(data) => {
            let array = draft.loader.array(&key, data)?;
            let weight = |at| checked(array.get(at)).map_err(|message| Error::data(array.place(&key, at), message));
            let mut weights: Vec<f32> =
                listed(&key, &array, projection, *shape, *synapses)?.map(weight).collect::<Result<_>>()?;
            draft.model.question(|| check_sign(&key, link, weights.iter().map(|weight| f64::from(*weight))))?;
            weights
                .iter_mut()
                .filter(|_| limits.is_none())
                .for_each(|weight| *weight = draft.plan.representable(*weight));
            let sizes = Quantum::measure(weights.iter().copied());
            (InitialWeights::Given(weights), sizes)
        }
        Value::PerTrial(_) | Value::At { .. } => return Err(not_for_synapses(&key)),
    };
    if let Some(loaded) = loaded {
        loaded
            .iter()
            .try_for_each(|weight| check_bounds(*weight as f32, bounds))
            .map_err(|message| Error::at("load", format!("`{name}`: {message}")))?;
        let held = |weight: f32| if limits.is_none() { draft.plan.representable(weight) } else { weight };
        let loaded: Vec<f32> = loaded.iter().map(|weight| held(flush(*weight as f32))).collect();
        // A rule keeps the quantum that it learned with. Learning can leave most weights near zero.
        if limits.is_none() {
            let (largest, median) = Quantum::measure(loaded.iter().copied());
            sizes = (largest, median.max(largest * Quantum::FINEST_MEDIAN));
        }
        weights = InitialWeights::Given(loaded);
    }
    let (largest, median) = sizes;
    let effect = draft.weight_effects.get(name).map(|effect| effect * fan_in * f64::from(median));
    let is_negligible = effect.is_some_and(|effect| effect <= PRECISION);
    let words = match (draft.plan.fixed_point, limits) {
        (Some(format), _) => {
            let ends = bounds.iter().flat_map(|bounds| bounds.values()).flatten();
            if let Some(end) = ends.map(|end| f64::from(*end)).find(|end| !format.holds(*end)) {
                return Err(Error::at(
                    format!("projections.{name}.plasticity"),
                    format!("the bound {}", format.does_not_hold(end)),
                ));
            }
            Table::uniform([(format.one() as f32).to_bits(), format.ends()[0].unsigned_abs()])
        }
        (_, None) => Table::uniform(Quantum::words(largest, median).map_err(|message| {
            Error::at(&key, message)
                .help("`clip` a draw, set negligible weights to 0, or give the largest a projection of their own")
        })?),
        (_, Some(limits)) => limits.try_map(|limits| limits.quantum(median, is_negligible)).map_err(|message| {
            Error::at(format!("projections.{name}.plasticity"), message)
                .help("bring `w_min` and `w_max` nearer to the weights")
        })?,
    };
    let [scale, largest] = [("scale", 0), ("largest", 1)]
        .map(|(what, k)| draft.setting(format!("{name}.{what}"), TRIAL, words.map(|w| w[k])));
    Ok((weights, Quantum { scale, largest }))
}

fn check_bounds(weight: f32, bounds: Option<&Bounds>) -> std::result::Result<(), String> {
    match bounds.and_then(|bounds| bounds.values().iter().find(|[low, high]| !(*low..=*high).contains(&weight))) {
        Some([low, high]) => {
            Err(format!("the weight {weight} is outside `w_min` and `w_max`, which are {low} and {high}"))
        }
        None => Ok(()),
    }
}

/// The tail of a draw is clamped to a rule's bounds, but not its body.
fn check_clamping(key: &str, from: Draw, factor: f64, bounds: &Bounds) -> Result<()> {
    // The narrowest that any trial has.
    let ends = bounds.values().iter().map(|ends| ends.map(f64::from));
    let [low, high] = ends.fold([f64::MIN, f64::MAX], |[low, high], ends| [low.max(ends[0]), high.min(ends[1])]);
    let rounding = 1e-6 * low.abs().max(high.abs());
    let clamped = draws::share(from, |weight| !(low - rounding..=high + rounding).contains(&(weight * factor)));
    if clamped <= MOST_CLAMPED {
        return Ok(());
    }
    let (percent, [low, high]) = (100.0 * clamped, [low, high].map(|end| end as f32));
    Err(Error::at(
        key,
        format!("{percent:.0}% of the draws are outside `w_min` and `w_max`, which are {low} and {high}"),
    )
    .help("widen the rule's bounds, or give the draw a `clip` if its weights are meant to start at them"))
}

/// Where weights are magnitudes, negative ones would turn inhibition into excitation.
fn check_sign(key: &str, link: &Link, weights: impl IntoIterator<Item = f64>) -> Result<()> {
    let help = match link.synapse.is_conductance() {
        true => "a conductance is positive, and its `reversal` makes it inhibit",
        false if link.sign < 0.0 => "with `sign = -1` they would excite; make them positive, or remove `sign`",
        false => return Ok(()),
    };
    let [low, high] = weights.into_iter().fold([0.0, 0.0], |[low, high], weight| [weight.min(low), weight.max(high)]);
    if low < 0.0 && high <= 0.0 { Err(Error::at(key, "the weights are negative").help(help)) } else { Ok(()) }
}

fn drawn(
    draft: &mut Draft,
    link: &Link,
    clamp: Option<&Bounds>,
    weight: impl FnOnce(&mut Compiler) -> crate::equations::Value,
) -> InitialWeights {
    let (group, parameters) = (link.column_group, Arc::new(draft.no_parameters(&link.name)));
    let mut compiler = Compiler::new(draft, group, &parameters);
    let mut weight = weight(&mut compiler);
    if let Some(bounds) = clamp {
        for (op, end) in [(Op::Max, 0), (Op::Min, 1)] {
            let bound = compiler.table(bounds.map(|ends| ends[end].to_bits()));
            weight = compiler.tape.op(op, weight, bound);
        }
    } else if let Some(format) = compiler.draft.plan.fixed_point {
        weight = format.round(&mut compiler.tape, weight);
    }
    let tape = &mut compiler.tape;
    if matches!(link.wired.wiring, Wiring::Others) {
        let (source, target, zero) = (tape.load(Slot::Source), tape.load(Slot::Index), tape.constant(0));
        let difference = tape.op(Op::Xor, source, target);
        let distinct = tape.op(Op::IntLess, zero, difference);
        weight = tape.op(Op::And, distinct, weight);
    }
    tape.store(Slot::Result(0), weight);
    InitialWeights::Drawn(compiler.finish())
}
