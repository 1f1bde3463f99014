//! Plans how each input turns its data into what it sends.

use std::sync::Arc;

use crate::data::Stimulus;
use crate::equations::random::{MAX_POISSON_MEAN, poisson_reach, poisson_thresholds};
use crate::equations::{self, Arithmetic, Expr, ONE, Op, math};
use crate::error::{Error, Result};
use crate::ir::{Drive, Kernel, Poisson, Role, Slot, Threshold};
use crate::lower::builder::Draft;
use crate::lower::compiler::Compiler;
use crate::lower::parameters::{Parameter, Parameters};
use crate::model::limits::{MAX_COUNT, in_range, out_of_range};
use crate::model::{Code, Input, Value, Wave};

/// The name, in an input's expressions, of a channel's present datum.
const STRENGTH: &str = "strength";

pub fn add(draft: &mut Draft, stimuli: Vec<Stimulus>) -> Result<()> {
    for (index, (input, stimulus)) in draft.model.inputs.values().zip(stimuli).enumerate() {
        draft.plan.sources[index].stimulus = stimulus;
        for (number, _) in input.wave.clone().iter_mut().flat_map(Wave::numbers) {
            draft.variations.acknowledge(format!("{}.{number}", draft.plan.sources[index].name));
        }
        let (drive, most_spikes) = drive(draft, index, input)?;
        draft.plan.inputs.push(drive);
        draft.plan.sources[index].most_spikes = most_spikes;
    }
    Ok(())
}

/// Also returns the most spikes that a channel can send in a step.
fn drive(draft: &mut Draft, index: usize, input: &Input) -> Result<(Drive, u32)> {
    let source = &draft.plan.sources[index];
    let rates = [
        ("poisson", input.poisson.clone()),
        ("max_rate", input.max_rate.map(Value::from)),
        ("total_rate", input.total_rate.map(Value::from)),
    ];
    if let Some((name, rate)) = rates.into_iter().find_map(|(name, rate)| Some((name, rate?))) {
        return poisson(draft, index, name, &rate);
    } else if input.feed.is_some() {
        return Ok((Drive::Fed(draft.field(format!("{}.fed", source.name), source.group, Role::Internal)), MAX_COUNT));
    } else if let Some(most) = source.stimulus.spikes.iter().map(|table| table.largest_count()).max() {
        return Ok((Drive::Spikes, most));
    } else if input.code == Some(Code::Latency) {
        let parameters = Arc::new(draft.no_parameters(""));
        let mut compiler = compiler(draft, index, &parameters);
        let (due, step) = (compiler.tape.load(Slot::Pixel(index)), compiler.tape.load(Slot::Step));
        let difference = compiler.tape.op(Op::Xor, due, step);
        let is_due = compiler.tape.with_bits(Op::IntLess, difference, 1);
        let spike = compiler.tape.with_bits(Op::And, is_due, ONE);
        return Ok((Drive::Computed(finish(compiler, spike)), 1));
    }
    let parameters = parameter(draft, index, "amplitude", input.amplitude.as_ref().unwrap_or(&1.0.into()))?;
    parameters.require("amplitude", &Expr::name("amplitude"), in_range, out_of_range)?;
    let mut compiler = compiler(draft, index, &parameters);
    let value = compiler.lower(&(Expr::name(STRENGTH) * Expr::name("amplitude")))?;
    let value = compiler.draft.plan.fixed_point.map_or(value, |format| format.round_wide(&mut compiler.tape, value));
    Ok((Drive::Computed(finish(compiler, value)), 0))
}

/// An input's one parameter, which sweeps and phases may change.
fn parameter(draft: &mut Draft, input: usize, name: &str, value: &Value) -> Result<Arc<Parameters>> {
    let (owner, size) = (draft.plan.sources[input].name.clone(), draft.plan.sources[input].size);
    let key = format!("inputs.{owner}.{name}");
    let (given, mut parameters) =
        (Parameter::new(&key, draft.per_neuron(&key, value, size)?), draft.no_parameters(&key));
    parameters.insert(name, draft.vary(&owner, name, given)?);
    Ok(parameters.into())
}

/// One that knows [`STRENGTH`], which is 1 for an input with no data.
fn compiler<'a, 'm>(draft: &'a mut Draft<'m>, input: usize, parameters: &Arc<Parameters>) -> Compiler<'a, 'm> {
    let (group, stimulus) = (draft.plan.sources[input].group, &draft.plan.sources[input].stimulus);
    let slot =
        stimulus.images.first().map(|_| Slot::Pixel(input)).or(stimulus.frames.first().map(|_| Slot::Frame(input)));
    let mut compiler = Compiler::new(draft, group, parameters);
    let strength = match slot {
        Some(slot) => compiler.tape.load(slot),
        None => compiler.tape.number(1.0),
    };
    compiler.bind(STRENGTH, strength);
    compiler
}

fn finish(mut compiler: Compiler, sent: equations::Value) -> Kernel {
    compiler.tape.store(Slot::Result(0), sent);
    compiler.finish()
}

fn poisson(draft: &mut Draft, input: usize, rate_name: &str, rate: &Value) -> Result<(Drive, u32)> {
    let parameters = parameter(draft, input, rate_name, rate)?;
    parameters.require_not_negative(rate_name)?;
    let source = &draft.plan.sources[input];
    let (name, group, Stimulus { frames, images, .. }) = (source.name.clone(), source.group, &source.stimulus);
    if let Some(lowest) = frames.iter().map(|frames| frames.range[0]).find(|lowest| *lowest < 0.0) {
        return Err(Error::at(
            &parameters.key,
            format!("a rate cannot be negative, but what multiplies it falls to {lowest}"),
        ));
    }
    let peaks = images.iter().map(|images| images.brightest).chain(frames.iter().map(|frames| frames.range[1]));
    let (mean, varies) = (Expr::name(rate_name) * (draft.plan.dt / 1000.0), !frames.is_empty());
    let peak = mean.clone() * peaks.reduce(f64::max).unwrap_or(1.0);
    let too_high = |x| format!("one channel would average {x:.1} spikes a step, and the limit is {MAX_POISSON_MEAN}");
    (parameters.require(rate_name, &peak, |x| x <= MAX_POISSON_MEAN, too_high))
        .map_err(|error| error.help("rates are in Hz; lower the rate or `dt`"))?;
    let reach = poisson_reach(parameters.largest(&peak));

    let mut rates = compiler(draft, input, &parameters);
    let mean = rates.lower(&(Expr::name(STRENGTH) * mean))?;
    let values = poisson_thresholds(&mut rates.tape, mean, reach);
    let draw = |compiler: &mut Compiler| {
        let step = compiler.tape.load(Slot::Step);
        let pair = compiler.tape.with_bits(Op::ShiftRight, step, 1);
        compiler.random_words(&format!("inputs.{name}"), pair)
    };
    if varies {
        let ([even, odd], tape) = (draw(&mut rates), &mut rates.tape);
        let (step, zero) = (tape.load(Slot::Step), tape.constant(0));
        let parity = tape.with_bits(Op::And, step, 1);
        let is_odd = tape.op(Op::IntSub, zero, parity);
        let word = tape.select(is_odd, odd, even);
        let count = values.into_iter().fold(zero, |count, threshold| {
            let is_below = tape.op(Op::IntLess, word, threshold);
            tape.op(Op::IntSub, count, is_below)
        });
        let count = math::from_whole(tape, count);
        return Ok((Drive::Computed(finish(rates, count)), reach as u32));
    }
    let keep = |(k, value)| match rates.tape.as_constant(value) {
        Some(bits) => Threshold::Constant(bits),
        None => {
            let field = rates.draft.field(format!("{name}.threshold.{k}"), group, Role::Setting);
            rates.store(field, value);
            Threshold::Field(field)
        }
    };
    let thresholds = values.into_iter().enumerate().map(keep).collect();
    rates.finish_reset();
    let mut words = Compiler::new(draft, group, &parameters);
    for (half, word) in draw(&mut words).into_iter().enumerate() {
        words.tape.store(Slot::Result(half), word);
    }
    Ok((Drive::Poisson(Poisson { draw: words.finish(), thresholds }), reach as u32))
}
