//! Takes a connection's `weight`, or the weights of an earlier run, and gives its initial weights and their quantum.

use std::sync::Arc;

use super::connections::Connection;
use super::connectivity::not_for_synapses;
use super::network::TargetResponse;
use crate::equations::{self, Arithmetic, Op, flush};
use crate::error::{Error, Result};
use crate::ir::{InitialWeights, PRECISION, Quantum, Slot, TRIAL, Table, Wiring};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::draws;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{self, Array, Data, Divisor, Draw, Value};
use crate::wiring::listed;

/// The largest share of a draw that a rule's bounds may clamp.
const MOST_CLAMPED: f64 = 0.1;

/// The lowest and highest weight of each trial.
type Bounds = Table<[f32; 2]>;

/// What a trial's rule tells of the sizes that its weights will have.
#[derive(Clone, Copy, PartialEq)]
pub struct WeightLimits {
    pub bounds: [f32; 2],
    /// The change that one pair of spikes makes.
    pub step: f32,
    /// The size of equal weights after normalisation.
    pub normalised: Option<f32>,
}

impl WeightLimits {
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

/// How large weights are, by their magnitudes.
#[derive(Clone, Copy)]
struct Magnitudes {
    largest: f32,
    median: f32,
}

impl Magnitudes {
    fn of(weights: &[f32]) -> Self {
        let (largest, median) = Quantum::measure(weights.iter().copied());
        Self { largest, median }
    }
}

/// What decides the weights of one projection.
pub struct Weights<'a> {
    context: &'a Context<'a>,
    settings: &'a model::Projection,
    connection: &'a Connection,
    /// Both are present if the weights learn.
    limits: Option<&'a Table<WeightLimits>>,
    bounds: Option<Bounds>,
    key: String,
    /// What `divide_by` multiplies the given weights by.
    factor: f64,
}

impl<'a> Weights<'a> {
    pub fn new(
        context: &'a Context,
        settings: &'a model::Projection,
        connection: &'a Connection,
        limits: Option<&'a Table<WeightLimits>>,
    ) -> Self {
        let has_synapses = connection.connectivity.synapses > 0;
        let factor = match settings.divide_by {
            Some(Divisor::FanIn) if has_synapses => 1.0 / connection.fan_in(),
            Some(Divisor::SqrtFanIn) if has_synapses => 1.0 / connection.fan_in().sqrt(),
            _ => 1.0,
        };
        let bounds = limits.map(|limits| limits.map(|limits| limits.bounds));
        let key = format!("projections.{}.weight", connection.name);
        Self { context, settings, connection, limits, bounds, key, factor }
    }

    /// Given weights come back in the order of users.
    pub fn plan(
        &self,
        allocator: &mut Allocator,
        loaded: Option<&[f64]>,
        response: TargetResponse,
    ) -> Result<(InitialWeights, Quantum)> {
        self.check_rows_key()?;
        let (mut weights, mut magnitudes) = match &self.connection.connectivity.weight {
            Value::Number(weight) => self.uniform(allocator, *weight)?,
            Value::Draw(draw) => self.drawn(allocator, *draw, loaded.is_some())?,
            Value::Array(data) => self.given(data)?,
            Value::PerTrial(_) | Value::At { .. } => return Err(not_for_synapses(&self.key)),
        };
        if let Some(loaded) = loaded {
            let loaded = self.loaded(loaded)?;
            // A rule keeps the quantum that it learned with. Learning can leave most weights near zero.
            if self.limits.is_none() {
                let Magnitudes { largest, median } = Magnitudes::of(&loaded);
                magnitudes = Magnitudes { largest, median: median.max(largest * Quantum::FINEST_MEDIAN) };
            }
            weights = InitialWeights::Given(loaded);
        }
        let (name, words) = (&self.connection.name, self.quantum_words(magnitudes, response)?);
        let scale = allocator.setting(format!("{name}.scale"), TRIAL, words.map(|[scale, _]| scale));
        let largest = allocator.setting(format!("{name}.largest"), TRIAL, words.map(|[_, largest]| largest));
        Ok((weights, Quantum { scale, largest }))
    }

    fn check_rows_key(&self) -> Result<()> {
        let (settings, Connection { name, connectivity, .. }) = (self.settings, self.connection);
        let has_array = settings.weight.iter().chain(&settings.delay).any(|value| matches!(value, Value::Array(_)));
        if settings.rows.is_some() && !connectivity.is_from_matrix && !has_array {
            return Err(Error::at(format!("projections.{name}.rows"), "only a matrix of weights or delays has rows"));
        }
        Ok(())
    }

    /// A given number as a weight. The error is the reason why it cannot be one.
    fn checked(&self, given: f64) -> std::result::Result<f32, String> {
        let weight = given * self.factor;
        if !in_range(weight) {
            return Err(out_of_range(weight));
        }
        check_bounds(weight as f32, self.bounds.as_ref())?;
        Ok(flush(weight as f32))
    }

    /// Fixed point rounds static weights when they are made, and plastic ones only when they are delivered.
    fn as_stored(&self, weight: f32) -> f32 {
        if self.limits.is_none() { self.context.representable(weight) } else { weight }
    }

    fn uniform(&self, allocator: &mut Allocator, given: f64) -> Result<(InitialWeights, Magnitudes)> {
        self.context.model.question(|| check_sign(&self.key, self.connection, [given]))?;
        let weight = self.checked(given).map_err(|message| Error::at(&self.key, message))?;
        let weights = self.kernel(allocator, |compiler| compiler.tape.number(weight.into()));
        Ok((weights, Magnitudes { largest: weight.abs(), median: weight.abs() }))
    }

    fn drawn(&self, allocator: &mut Allocator, from: Draw, is_loaded: bool) -> Result<(InitialWeights, Magnitudes)> {
        let (context, key, factor) = (self.context, &self.key, self.factor);
        let [low, high] = draws::range(key, from)?;
        context.model.question(|| check_sign(key, self.connection, [low, high]))?;
        // Weights that learn are either loaded, or trained afresh.
        let keys = match self.bounds {
            None => context.network_keys(key, from.shared),
            Some(_) => context.network_draws().keys(key, from.shared),
        };
        if let Some(bounds) = &self.bounds
            && !is_loaded
        {
            context.model.question(|| check_clamping(key, from, factor, bounds))?;
        }
        let weights = self.kernel(allocator, |compiler| {
            let key = compiler.key(&keys);
            let counter = [Slot::Index, Slot::Source].map(|slot| compiler.tape.load(slot));
            let weight = draws::draw(&mut compiler.tape, from, key, counter);
            compiler.tape.with_number(Op::Mul, weight, factor)
        });
        let (_, median) = Quantum::measure(draws::sample(from));
        let largest = low.abs().max(high.abs()) as f32;
        Ok((weights, Magnitudes { largest: largest * factor as f32, median: median * factor as f32 }))
    }

    fn given(&self, data: &Data<Array>) -> Result<(InitialWeights, Magnitudes)> {
        let (key, connectivity) = (&self.key, &self.connection.connectivity);
        let array = self.context.loader.array(key, data)?;
        let places = listed(key, &array, self.settings, connectivity.shape, connectivity.synapses)?;
        let weight = |at| self.checked(array.get(at)).map_err(|message| Error::data(array.place(key, at), message));
        let mut weights: Vec<f32> = places.map(weight).collect::<Result<_>>()?;
        self.context.model.question(|| check_sign(key, self.connection, weights.iter().copied().map(f64::from)))?;
        weights.iter_mut().for_each(|weight| *weight = self.as_stored(*weight));
        let magnitudes = Magnitudes::of(&weights);
        Ok((InitialWeights::Given(weights), magnitudes))
    }

    fn loaded(&self, saved: &[f64]) -> Result<Vec<f32>> {
        for weight in saved {
            check_bounds(*weight as f32, self.bounds.as_ref())
                .map_err(|message| Error::at("load", format!("`{}`: {message}", self.connection.name)))?;
        }
        Ok(saved.iter().map(|weight| self.as_stored(flush(*weight as f32))).collect())
    }

    /// Each trial's words for the fields of the [`Quantum`].
    fn quantum_words(&self, magnitudes: Magnitudes, response: TargetResponse) -> Result<Table<[u32; 2]>> {
        let Magnitudes { largest, median } = magnitudes;
        let rule_key = format!("projections.{}.plasticity", self.connection.name);
        if let Some(format) = self.context.fixed_point {
            let ends = self.bounds.iter().flat_map(|bounds| bounds.values()).flatten();
            if let Some(end) = ends.map(|end| f64::from(*end)).find(|end| !format.holds(*end)) {
                return Err(Error::at(rule_key, format!("the bound {}", format.does_not_hold(end))));
            }
            return Ok(Table::uniform([(format.one() as f32).to_bits(), format.ends()[0].unsigned_abs()]));
        }
        let Some(limits) = self.limits else {
            return Quantum::words(largest, median).map(Table::uniform).map_err(|message| {
                Error::at(&self.key, message)
                    .help("`clip` a draw, set negligible weights to 0, or give the largest a projection of their own")
            });
        };
        let effect = response.weight_effect.map(|effect| effect * self.connection.fan_in() * f64::from(median));
        let is_negligible = effect.is_some_and(|effect| effect <= PRECISION);
        (limits.try_map(|limits| limits.quantum(median, is_negligible)))
            .map_err(|message| Error::at(rule_key, message).help("bring `w_min` and `w_max` nearer to the weights"))
    }

    /// The kernel that makes each weight: `weight`, then clamped or rounded, and zero where there is no synapse.
    fn kernel(
        &self,
        allocator: &mut Allocator,
        weight: impl FnOnce(&mut Compiler) -> equations::Value,
    ) -> InitialWeights {
        let parameters = Arc::new(self.context.no_parameters(&self.connection.name));
        let mut compiler = Compiler::new(self.context, allocator, self.connection.column_group, &parameters);
        let mut weight = weight(&mut compiler);
        if let Some(bounds) = &self.bounds {
            for (op, end) in [(Op::Max, 0), (Op::Min, 1)] {
                let bound = compiler.table(bounds.map(|ends| ends[end].to_bits()));
                weight = compiler.tape.op(op, weight, bound);
            }
        } else if let Some(format) = compiler.context.fixed_point {
            weight = format.round(&mut compiler.tape, weight);
        }
        let tape = &mut compiler.tape;
        if matches!(self.connection.connectivity.wiring, Wiring::Others) {
            let (source, target, zero) = (tape.load(Slot::Source), tape.load(Slot::Index), tape.constant(0));
            let difference = tape.op(Op::Xor, source, target);
            let distinct = tape.op(Op::IntLess, zero, difference);
            weight = tape.op(Op::And, distinct, weight);
        }
        tape.store(Slot::Result(0), weight);
        InitialWeights::Drawn(compiler.finish())
    }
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
fn check_sign(key: &str, connection: &Connection, weights: impl IntoIterator<Item = f64>) -> Result<()> {
    let help = match connection.synapse.is_conductance() {
        true => "a conductance is positive, and its `reversal` makes it inhibit",
        false if connection.sign < 0.0 => "with `sign = -1` they would excite; make them positive, or remove `sign`",
        false => return Ok(()),
    };
    let [low, high] = weights.into_iter().fold([0.0, 0.0], |[low, high], weight| [weight.min(low), weight.max(high)]);
    if low < 0.0 && high <= 0.0 { Err(Error::at(key, "the weights are negative").help(help)) } else { Ok(()) }
}
