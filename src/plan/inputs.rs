//! Plans the inputs.

use std::sync::Arc;

use super::build::{Draft, Loader};
use super::compiler::Compiler;
use super::limits::positive;
use super::parameters::Parameter;
use super::phases::Outline;
use super::stimuli::{Frames, Images, SpikeEvents};
use super::{Drive, Poisson, Role, Slot, Threshold};
use crate::equations::random::{MAX_POISSON_MEAN, poisson_reach, poisson_thresholds, threefry};
use crate::equations::{Arithmetic, Expr, Op};
use crate::error::{Error, Result};
use crate::model::{Data, Input, Model, Value};

/// An input with its data for each phase.
pub(super) enum Stimulus {
    Spikes(Vec<Arc<SpikeEvents>>),
    Values(Vec<Arc<Frames>>),
    /// `rate_name` is the key that gives the rate.
    Rates {
        rate_name: &'static str,
        rate: Value,
        images: Vec<Arc<Images>>,
    },
    Fed,
}

impl Stimulus {
    pub fn samples(&self, phase: usize) -> u32 {
        match self {
            Self::Spikes(tables) => tables[phase].samples,
            Self::Rates { images, .. } => images.get(phase).map_or(1, |images| images.samples()),
            Self::Values(_) | Self::Fed => 1,
        }
    }
}

pub(super) fn load(model: &Model, outlines: &[Outline], loader: &dyn Loader) -> Result<Vec<Stimulus>> {
    let has_file = |input: &Input| input.spikes.is_some() || input.values.is_some() || input.images.is_some();
    let with_files = || model.inputs.iter().filter(|(_, input)| has_file(input)).map(|(name, _)| name);
    for outline in outlines {
        if let Some(name) = outline.phase.data.keys().find(|name| !with_files().any(|known| known == *name)) {
            return Err(Error::unknown(outline.key(&format!("data.{name}")), "input with a file", name, with_files()));
        }
    }
    model.inputs.iter().map(|(name, input)| load_one(model.dt, name, input, outlines, loader)).collect()
}

fn load_one(dt: f64, name: &str, input: &Input, outlines: &[Outline], loader: &dyn Loader) -> Result<Stimulus> {
    let key = format!("inputs.{name}");
    for (option, given, owner, allowed) in [
        ("crop", input.crop, "spikes", input.spikes.is_some()),
        ("interval", input.interval.is_some(), "values", input.values.is_some()),
        ("max_rate", input.max_rate.is_some(), "images", input.images.is_some()),
        ("total_rate", input.total_rate.is_some(), "images", input.images.is_some()),
    ] {
        if given && !allowed {
            return Err(Error::at(format!("{key}.{option}"), format!("only an input with `{owner}` takes it")));
        }
    }
    Ok(match (&input.spikes, &input.values, &input.images, &input.poisson, input.feed) {
        (Some(data), None, None, None, None) => {
            Stimulus::Spikes(each_phase(name, "spikes", data, outlines, |file_key, data, steps| {
                SpikeEvents::new(&key, &*loader.spikes(file_key, data)?, input.size, dt, steps, input.crop)
            })?)
        }
        (None, Some(data), None, None, None) => {
            let interval_key = format!("{key}.interval");
            let interval = positive(&interval_key, input.interval.unwrap_or(dt))?;
            if interval < dt * (1.0 - 1e-9) {
                return Err(Error::at(
                    interval_key,
                    format!("rows of {interval} ms would be skipped by steps of {dt} ms"),
                )
                .help("lower `dt`, or average the rows first"));
            }
            Stimulus::Values(each_phase(name, "values", data, outlines, |key, data, steps| {
                Frames::new(key, &*loader.array(key, data)?, input.size, dt / interval, steps)
            })?)
        }
        (None, None, Some(data), None, None) => {
            let (rate_name, rate) = match (input.max_rate, input.total_rate) {
                (Some(rate), None) => ("max_rate", rate),
                (None, Some(rate)) => ("total_rate", rate),
                _ => {
                    return Err(Error::at(key, "images need exactly one of `max_rate` and `total_rate`")
                        .help("`max_rate` is the rate of a white pixel, and `total_rate` that of a whole image"));
                }
            };
            let images = each_phase(name, "images", data, outlines, |key, data, _| {
                Images::new(key, loader.array(key, data)?, input.size, input.total_rate.is_some())
            })?;
            Stimulus::Rates { rate_name, rate: rate.into(), images }
        }
        (None, None, None, Some(rate), None) => {
            Stimulus::Rates { rate_name: "poisson", rate: rate.clone(), images: Vec::new() }
        }
        (None, None, None, None, Some(_)) => Stimulus::Fed,
        _ => return Err(Error::at(key, "give exactly one of `spikes`, `poisson`, `values`, `images` and `feed`")),
    })
}

/// Prepares the input's own data, or the phase's stand-in, for each phase.
fn each_phase<T, U>(
    input: &str,
    kind: &str,
    own: &Data<T>,
    outlines: &[Outline],
    prepare: impl Fn(&str, &Data<T>, u32) -> Result<U>,
) -> Result<Vec<Arc<U>>> {
    let prepared = |outline: &Outline| match outline.phase.data.get(input) {
        Some(path) => prepare(&outline.key(&format!("data.{input}")), &Data::File(path.clone()), outline.steps),
        None => prepare(&format!("inputs.{input}.{kind}"), own, outline.steps),
    };
    outlines.iter().map(|outline| prepared(outline).map(Arc::new)).collect()
}

pub(super) fn add(draft: &mut Draft, stimuli: Vec<Stimulus>) -> Result<()> {
    for (index, stimulus) in stimuli.into_iter().enumerate() {
        let drive = match stimulus {
            Stimulus::Spikes(tables) => Drive::Spikes(tables),
            Stimulus::Values(frames) => Drive::Values(frames),
            Stimulus::Rates { rate_name, rate, images } => {
                Drive::Poisson(poisson(draft, index, rate_name, &rate, images)?)
            }
            Stimulus::Fed => {
                let source = &draft.plan.sources[index];
                Drive::Fed(draft.field(format!("{}.fed", source.name), source.group, Role::Internal))
            }
        };
        draft.plan.inputs.push(drive);
    }
    Ok(())
}

fn poisson(
    draft: &mut Draft,
    input: usize,
    rate_name: &str,
    rate: &Value,
    images: Vec<Arc<Images>>,
) -> Result<Poisson> {
    let source = &draft.plan.sources[input];
    let (name, group) = (source.name.clone(), source.group);
    let key = format!("inputs.{name}.{rate_name}");
    let rate = Parameter::new(&key, draft.per_neuron(&key, rate, source.size)?);
    let mut parameters = draft.no_parameters(&key);
    parameters.insert(rate_name, draft.vary(&name, rate_name, rate)?);
    parameters.require_not_negative(rate_name)?;

    let mean = Expr::name(rate_name) * (draft.plan.dt / 1000.0);
    let peak = mean.clone() * images.iter().map(|images| images.brightest).reduce(f64::max).unwrap_or(1.0);
    let too_high = |x| format!("one channel would average {x:.1} spikes a step, and the limit is {MAX_POISSON_MEAN}");
    (parameters.require(rate_name, &peak, |x| x <= MAX_POISSON_MEAN, too_high))
        .map_err(|error| error.help("rates are in Hz; lower the rate or `dt`"))?;
    let reach = poisson_reach(parameters.largest(&peak));
    let parameters = Arc::new(parameters);

    let mut reset = Compiler::new(draft, group, &parameters);
    let brightness = if images.is_empty() { reset.tape.number(1.0) } else { reset.tape.load(Slot::Pixel(input)) };
    reset.bind("brightness", brightness);
    let mean = reset.lower(&(Expr::name("brightness") * mean))?;
    let values = poisson_thresholds(&mut reset.tape, mean, reach);
    let keep = |(k, value)| match reset.tape.as_constant(value) {
        Some(bits) => Threshold::Constant(bits),
        None => {
            let field = reset.draft.field(format!("{name}.threshold.{k}"), group, Role::Setting);
            reset.store(field, value);
            Threshold::Field(field)
        }
    };
    let thresholds = values.into_iter().enumerate().map(keep).collect();
    reset.finish_reset();

    let keys = draft.draws.keys(&format!("inputs.{name}"), false);
    let mut draw = Compiler::new(draft, group, &parameters);
    let (trial_key, episode_key) = (draw.key(&keys), draw.episode_key());
    let tape = &mut draw.tape;
    let key = [0, 1].map(|half| tape.op(Op::Xor, trial_key[half], episode_key[half]));
    let (neuron, step) = (tape.load(Slot::Index), tape.load(Slot::Step));
    let pair = tape.with_bits(Op::ShiftRight, step, 1);
    for (half, word) in threefry(tape, key, [neuron, pair]).into_iter().enumerate() {
        tape.store(Slot::Result(half), word);
    }
    Ok(Poisson { draw: draw.finish(), thresholds, images })
}
