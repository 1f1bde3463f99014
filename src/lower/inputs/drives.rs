//! Takes the inputs and their data, and gives each as a source, with what turns its data into what it sends.

use std::sync::Arc;

use crate::data::Stimulus;
use crate::equations::random::{MAX_POISSON_MEAN, poisson_reach, poisson_thresholds};
use crate::equations::{self, Arithmetic, Expr, ONE, Op, TapeBuilder, math};
use crate::error::{Error, Result};
use crate::ir::{Drive, GroupId, GroupKind, Kernel, Poisson, Role, Slot, Source, Threshold};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::{Parameter, Parameters};
use crate::lower::values::{ValueKind, per_neuron};
use crate::lower::variations::Variations;
use crate::model::limits::{MAX_COUNT, in_range, out_of_range};
use crate::model::slice::split_slice;
use crate::model::{Code, Input, Value, Wave};

/// The name, in an input's expressions, of a channel's present datum.
const STRENGTH: &str = "strength";

/// What a program may feed in a step to a channel whose synapses have short-term plasticity.
const FED_SPIKES: u32 = 8;

/// Returns a source and a drive for each input.
pub fn lower(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    stimuli: Vec<Stimulus>,
) -> Result<(Vec<Source>, Vec<Drive>)> {
    let (mut sources, mut drives) = (Vec::new(), Vec::new());
    for (index, ((name, input), stimulus)) in context.model.inputs.iter().zip(stimuli).enumerate() {
        for (number, _) in input.wave.clone().iter_mut().flat_map(Wave::numbers) {
            variations.acknowledge(format!("{name}.{number}"));
        }
        let size = input.size as usize;
        let group = allocator.group(size, GroupKind::Input(index));
        let channels = Channels { context, index, name, input, group, stimulus: &stimulus };
        let (drive, most_spikes) = channels.drive(allocator, variations)?;
        drives.push(drive);
        sources.push(Source {
            name: name.clone(),
            size,
            shape: input.shape,
            group,
            analog: input.is_analog(),
            max_delay: 0,
            most_spikes,
            stimulus,
        });
    }
    Ok((sources, drives))
}

/// The channels of one input.
struct Channels<'a> {
    context: &'a Context<'a>,
    index: usize,
    name: &'a str,
    input: &'a Input,
    group: GroupId,
    stimulus: &'a Stimulus,
}

impl Channels<'_> {
    /// Also returns the most spikes that a channel can send in a step.
    fn drive(&self, allocator: &mut Allocator, variations: &mut Variations) -> Result<(Drive, u32)> {
        let input = self.input;
        let rates = [
            ("poisson", input.poisson.clone()),
            ("max_rate", input.max_rate.map(Value::from)),
            ("total_rate", input.total_rate.map(Value::from)),
        ];
        if let Some((name, rate)) = rates.into_iter().find_map(|(name, rate)| Some((name, rate?))) {
            self.poisson(allocator, name, &self.parameter(variations, name, &rate)?)
        } else if input.feed.is_some() {
            let field = allocator.field(format!("{}.fed", self.name), self.group, Role::Internal);
            Ok((Drive::Fed(field), if self.has_short_term_plasticity() { FED_SPIKES } else { MAX_COUNT }))
        } else if let Some(most) = self.stimulus.spikes.iter().map(|table| table.largest_count()).max() {
            Ok((Drive::Spikes, most))
        } else if input.code == Some(Code::Latency) {
            Ok((Drive::Computed(self.latency_code(allocator)), 1))
        } else {
            Ok((Drive::Computed(self.analog(allocator, variations)?), 0))
        }
    }

    fn has_short_term_plasticity(&self) -> bool {
        let mut projections = self.context.model.projections.values();
        projections.any(|projection| projection.short_term.is_some() && split_slice(&projection.from).0 == self.name)
    }

    /// The input's one parameter, which sweeps and phases may change.
    fn parameter(&self, variations: &mut Variations, name: &str, value: &Value) -> Result<Arc<Parameters>> {
        let key = format!("inputs.{}.{name}", self.name);
        let given = per_neuron(self.context, &key, value, self.input.size as usize, ValueKind::Parameter)?;
        let mut parameters = self.context.no_parameters(&key);
        parameters.insert(name, variations.vary(self.name, name, Parameter::new(&key, given))?);
        Ok(parameters.into())
    }

    /// One that knows [`STRENGTH`], which is 1 for an input with no data.
    fn compiler<'c>(&'c self, allocator: &'c mut Allocator, parameters: &Arc<Parameters>) -> Compiler<'c> {
        let mut compiler = Compiler::new(self.context, allocator, self.group, parameters);
        let strength = if !self.stimulus.images.is_empty() {
            compiler.tape.load(Slot::Pixel(self.index))
        } else if !self.stimulus.frames.is_empty() {
            compiler.tape.load(Slot::Frame(self.index))
        } else {
            compiler.tape.number(1.0)
        };
        compiler.bind(STRENGTH, strength);
        compiler
    }

    /// Each channel fires once, in the step that its pixel names.
    fn latency_code(&self, allocator: &mut Allocator) -> Kernel {
        let mut compiler = self.compiler(allocator, &Arc::new(self.context.no_parameters("")));
        let (due, step) = (compiler.tape.load(Slot::Pixel(self.index)), compiler.tape.load(Slot::Step));
        let difference = compiler.tape.op(Op::Xor, due, step);
        let is_due = compiler.tape.with_bits(Op::IntLess, difference, 1);
        let spike = compiler.tape.with_bits(Op::And, is_due, ONE);
        finish(compiler, spike)
    }

    fn analog(&self, allocator: &mut Allocator, variations: &mut Variations) -> Result<Kernel> {
        let parameters =
            self.parameter(variations, "amplitude", self.input.amplitude.as_ref().unwrap_or(&1.0.into()))?;
        parameters.require("amplitude", &Expr::name("amplitude"), in_range, out_of_range)?;
        let mut compiler = self.compiler(allocator, &parameters);
        let value = compiler.lower(&(Expr::name(STRENGTH) * Expr::name("amplitude")))?;
        let value = self.context.fixed_point.map_or(value, |format| format.round_wide(&mut compiler.tape, value));
        Ok(finish(compiler, value))
    }

    fn poisson(&self, allocator: &mut Allocator, rate: &str, parameters: &Arc<Parameters>) -> Result<(Drive, u32)> {
        let mean = Expr::name(rate) * (self.context.dt / 1000.0);
        let most_spikes = self.most_poisson_spikes(rate, &mean, parameters)?;
        let mut compiler = self.compiler(allocator, parameters);
        let mean = compiler.lower(&(Expr::name(STRENGTH) * mean))?;
        let thresholds = poisson_thresholds(&mut compiler.tape, mean, most_spikes);
        if !self.stimulus.frames.is_empty() {
            // The rate changes within an episode, so each step works its thresholds out anew.
            let words = self.random_words(&mut compiler);
            let count = count_above(&mut compiler.tape, words, thresholds);
            return Ok((Drive::Computed(finish(compiler, count)), most_spikes as u32));
        }
        let keep = |(k, value)| match compiler.tape.as_constant(value) {
            Some(bits) => Threshold::Constant(bits),
            None => {
                let field = compiler.allocator.field(format!("{}.threshold.{k}", self.name), self.group, Role::Setting);
                compiler.store(field, value);
                Threshold::Field(field)
            }
        };
        let thresholds = thresholds.into_iter().enumerate().map(keep).collect();
        compiler.finish_reset();

        let mut draw = Compiler::new(self.context, allocator, self.group, parameters);
        for (half, bits) in self.random_words(&mut draw).into_iter().enumerate() {
            draw.tape.store(Slot::Result(half), bits);
        }
        Ok((Drive::Poisson(Poisson { draw: draw.finish(), thresholds }), most_spikes as u32))
    }

    /// Checks the rate. `mean` is the mean count in a step, at a strength of 1.
    fn most_poisson_spikes(&self, rate: &str, mean: &Expr, parameters: &Parameters) -> Result<usize> {
        parameters.require_not_negative(rate)?;
        let Stimulus { frames, images, .. } = self.stimulus;
        if let Some(lowest) = frames.iter().map(|frames| frames.range[0]).find(|lowest| *lowest < 0.0) {
            return Err(Error::at(
                &parameters.key,
                format!("a rate cannot be negative, but what multiplies it falls to {lowest}"),
            ));
        }
        let peaks = images.iter().map(|images| images.brightest).chain(frames.iter().map(|frames| frames.range[1]));
        let peak = mean.clone() * peaks.reduce(f64::max).unwrap_or(1.0);
        let too_high =
            |x| format!("one channel would average {x:.1} spikes a step, and the limit is {MAX_POISSON_MEAN}");
        (parameters.require(rate, &peak, |x| x <= MAX_POISSON_MEAN, too_high))
            .map_err(|error| error.help("rates are in Hz; lower the rate or `dt`"))?;
        Ok(poisson_reach(parameters.largest(&peak)))
    }

    /// One for an even step, and one for the odd step that follows.
    fn random_words(&self, compiler: &mut Compiler) -> [equations::Value; 2] {
        let step = compiler.tape.load(Slot::Step);
        let pair = compiler.tape.with_bits(Op::ShiftRight, step, 1);
        compiler.random_words(&format!("inputs.{}", self.name), pair)
    }
}

/// The number of thresholds above this step's random word, as a float.
fn count_above(
    tape: &mut TapeBuilder<Slot>,
    [even, odd]: [equations::Value; 2],
    thresholds: Vec<equations::Value>,
) -> equations::Value {
    let (step, zero) = (tape.load(Slot::Step), tape.constant(0));
    let parity = tape.with_bits(Op::And, step, 1);
    let is_odd = tape.op(Op::IntSub, zero, parity);
    let word = tape.select(is_odd, odd, even);
    let count = thresholds.into_iter().fold(zero, |count, threshold| {
        let is_below = tape.op(Op::IntLess, word, threshold);
        tape.op(Op::IntSub, count, is_below)
    });
    math::from_whole(tape, count)
}

fn finish(mut compiler: Compiler, sent: equations::Value) -> Kernel {
    compiler.tape.store(Slot::Result(0), sent);
    compiler.finish()
}
