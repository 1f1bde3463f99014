//! Checks the keys of each input, and loads its data for each phase.

use std::cell::OnceCell;
use std::sync::Arc;

use super::columns::Columns;
use super::samples;
use crate::data::{Camera, Frames, Images, Legend, Loader, Pick, Scaling, SpikeEvents, Stimulus, check_axes, is_moved};
use crate::error::{Error, Result};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::lower::phases::spec::PhaseSpec;
use crate::model::limits::{check_pulse_width, positive, whole_steps};
use crate::model::{Array, Code, Data, Input, Model, Range, Wave};

/// The keys that say where the input's data comes from.
fn kinds(input: &Input) -> Vec<&'static str> {
    let kinds = [
        ("spikes", input.spikes.is_some()),
        ("raster", input.raster.is_some()),
        ("events", input.events.is_some()),
        ("values", input.values.is_some()),
        ("wave", input.wave.is_some()),
        ("images", input.images.is_some()),
        ("features", input.features.is_some()),
        ("feed", input.feed.is_some()),
        ("poisson", input.poisson.is_some() && input.values.is_none() && input.wave.is_none()),
    ];
    kinds.into_iter().filter_map(|(kind, is_given)| is_given.then_some(kind)).collect()
}

/// `earlier` is the legend of a run that is loaded. Also returns the columns and ranges for this one's.
pub fn load(loaded_run: &LoadedRun, specs: &[PhaseSpec], earlier: &Legend) -> Result<(Vec<Stimulus>, Legend)> {
    let mut legend = Legend::default();
    let model = loaded_run.model;
    let has_file = |input: &Input| kinds(input).iter().any(|kind| !matches!(*kind, "wave" | "feed" | "poisson"));
    let with_files = || model.inputs.iter().filter(|(_, input)| has_file(input)).map(|(name, _)| name);
    for spec in specs {
        if let Some(name) = spec.phase.data.keys().find(|name| !with_files().any(|known| known == *name)) {
            return Err(Error::unknown(spec.key(&format!("data.{name}")), "input with a file", name, with_files()));
        }
    }
    let stimuli =
        model.inputs.iter().map(|(name, input)| load_one(loaded_run, name, input, specs, (earlier, &mut legend)));
    let stimuli = stimuli.collect::<Result<Vec<_>>>()?;
    model.question(|| samples::check(model, specs, &stimuli))?;
    Ok((stimuli, legend))
}

/// Returns the input's kind.
fn check_keys(model: &Model, key: &str, input: &Input) -> Result<&'static str> {
    let [kind] = kinds(input)[..] else {
        let kinds = "`spikes`, `raster`, `events`, `poisson`, `values`, `wave`, `images`, `features` and `feed`";
        return Err(
            Error::at(key, format!("give exactly one of {kinds}")).help("`poisson` may join `values` or `wave`")
        );
    };
    let (is_spikes, is_array) = (matches!(kind, "spikes" | "raster" | "events"), matches!(kind, "images" | "features"));
    let code = is_array.then(|| input.code.unwrap_or(Code::Rate));
    let (is_rate, is_latency) = (code == Some(Code::Rate), code == Some(Code::Latency));
    let has_samples = is_spikes || is_array || kind == "values";
    let can_crop = has_samples && (!is_array || input.range.is_some() || input.per_trial);
    const ARRAYS: &str = "`images` or `features`";
    for (option, is_given, is_allowed, owner) in [
        ("crop", input.crop, can_crop, "`spikes`, `raster`, `events`, `values`, a `range` or `per_trial`"),
        ("window", input.window.is_some(), is_spikes || is_latency, "`spikes`, `raster`, `events` or a latency code"),
        ("sensor", input.sensor.is_some(), kind == "events", "`events`"),
        ("time_unit", input.time_unit.is_some(), matches!(kind, "spikes" | "events"), "`spikes` or `events`"),
        ("columns", input.columns.is_some(), kind == "spikes" || is_array, "`spikes`, `images` or `features`"),
        ("first_id", input.first_id.is_some(), kind == "spikes" && input.channels.is_none(), "numbered `spikes`"),
        ("channels", input.channels.is_some(), kind == "spikes", "`spikes`"),
        ("interval", input.interval.is_some(), kind == "values", "`values`"),
        ("amplitude", input.amplitude.is_some(), input.is_analog() && kind != "feed", "analog values of its own"),
        ("range", input.range.is_some(), is_array, ARRAYS),
        ("tuning", input.tuning.is_some(), is_array, ARRAYS),
        ("filter", input.filter.is_some(), is_array, ARRAYS),
        ("code", input.code.is_some(), is_array, ARRAYS),
        ("max_rate", input.max_rate.is_some(), is_rate, "`images` or `features` in a rate code"),
        ("total_rate", input.total_rate.is_some(), is_rate, "`images` or `features` in a rate code"),
        ("cutoff", input.cutoff.is_some(), is_latency, "a latency code"),
        ("per_trial", input.per_trial, has_samples, "samples"),
        ("cycle", input.cycle, has_samples, "samples"),
    ] {
        if is_given && !is_allowed {
            return Err(Error::at(format!("{key}.{option}"), format!("only an input with {owner} takes it")));
        }
    }
    if is_rate && input.max_rate.is_some() == input.total_rate.is_some() {
        return Err(Error::at(key, "a rate code needs exactly one of `max_rate` and `total_rate`")
            .help("`max_rate` is the rate of a white pixel, and `total_rate` that of a whole image"));
    } else if input.cutoff.is_some_and(|cutoff| !(0.0..1.0).contains(&cutoff)) {
        return Err(Error::at(format!("{key}.cutoff"), "must be from 0 to just under 1"));
    } else if input.per_trial && model.trials.is_none() {
        return Err(Error::at(
            format!("{key}.per_trial"),
            "the model has one trial, so only the first sample would play",
        )
        .help("set `trials` to the number of samples"));
    }
    Ok(kind)
}

fn load_one(
    loaded_run @ LoadedRun { model, loader, .. }: &LoadedRun,
    name: &str,
    input: &Input,
    specs: &[PhaseSpec],
    (earlier, legend): (&Legend, &mut Legend),
) -> Result<Stimulus> {
    let (key, dt, size) = (format!("inputs.{name}"), model.dt, input.size);
    let (kind, window_key) = (check_keys(model, &key, input)?, format!("{key}.window"));
    let cropped = model.resumes_first_release.then(|| input.clone().crop(true));
    let input = cropped.as_ref().unwrap_or(input);
    let window = match input.window.map(|window| positive(&window_key, window)).transpose()? {
        Some(window) if whole_steps(window, dt) == 0 => {
            return Err(Error::at(window_key, format!("{window} ms rounds to no step of {dt} ms")));
        }
        window => window.map(|window| whole_steps(window, dt)),
    };
    let (mut stimulus, mut spikes) = (Stimulus { per_trial: input.per_trial, ..Stimulus::default() }, Vec::new());
    let (phases, first_headings) = (Phases { input: name, kind, specs }, OnceCell::new());
    let array = |key: &str, data: &_| load_by_heading(*loader, key, data, &first_headings);
    if let Some(data) = input.spikes.as_ref().or(input.events.as_ref()) {
        let camera = (kind == "events").then(|| camera(&key, input)).transpose()?;
        let learned_names = earlier.columns.get(name).filter(|_| input.channels.is_none());
        let names = learned_names.cloned().map(OnceCell::from).unwrap_or_default();
        let load = |key: &str, data: &_| {
            let table =
                camera.map_or_else(|| loader.spikes(key, data, input), |camera| loader.events(key, data, camera))?;
            check_channel_names(key, &table.channels, &names).map(|()| table)
        };
        spikes = phases.each(data, load, |_, table, steps| SpikeEvents::new(&key, table, model, input, steps))?;
        legend.columns.extend(names.into_inner().map(|names| (name.into(), names)));
    } else if let Some(data) = &input.raster {
        spikes = phases
            .each(data, array, |key, raster, steps| SpikeEvents::from_raster(key, raster, size, steps, input.crop))?;
    } else if let Some(data) = &input.values {
        let interval_key = format!("{key}.interval");
        let interval = positive(&interval_key, input.interval.unwrap_or(dt))?;
        if interval < dt * (1.0 - 1e-9) {
            return Err(Error::at(interval_key, format!("rows of {interval} ms would be skipped by steps of {dt} ms"))
                .help("lower `dt`, or average the rows first"));
        }
        stimulus.frames = phases
            .each(data, array, |key, rows, steps| Frames::rows(key, rows.clone(), input, dt / interval, steps))?;
    } else if let Some(wave) = &input.wave {
        let swept = swept_waves(model, name, wave);
        (stimulus.is_swept, stimulus.per_trial) = (swept.is_some(), swept.is_some());
        let (key, waves) = (format!("{key}.wave"), swept.unwrap_or(vec![wave.clone()]));
        let frames = Arc::new(Frames::waves(&key, waves.clone(), dt)?);
        for wave in waves {
            if let Wave::Pulses { width, .. } = wave {
                model.question(|| check_pulse_width(&format!("{key}.width"), width, dt))?;
            }
        }
        stimulus.frames = vec![frames; specs.len()];
    } else if let Some(data) = input.images.as_ref().or(input.features.as_ref()) {
        let columns = Columns::new(loaded_run, &key, input, earlier.columns.get(name))?;
        let own = loader.samples(&format!("{key}.{kind}"), data, columns.of_own_table())?;
        let scaling = Scaling::new(&key, input, &own, earlier.ranges.get(name))?;
        legend.columns.extend(columns.taken(&own).map(|headings| (name.into(), headings.clone())));
        legend.ranges.extend(matches!(input.range, Some(Range::Auto)).then(|| (name.into(), scaling.ranges.clone())));
        let load = |key: &str, other: &Data<Array>| match other.path() == data.path() {
            true => Ok(own.clone()),
            false => loader.samples(key, other, columns.like(&own)),
        };
        stimulus.images = phases.each(data, load, |key, samples, steps| match window.unwrap_or(steps) {
            window if window > steps => {
                Err(Error::at(&window_key, "it is longer than an episode, so late spikes would be lost"))
            }
            window => {
                let images = Images::new(key, samples.clone(), input, &scaling, window)?;
                model.question(|| check_axes(key, samples, input)).map(|()| images)
            }
        })?;
    }
    match window {
        Some(window) => {
            stimulus.frames.extend(spikes.into_iter().map(|events| Arc::new(Frames::counts(events, size, window))))
        }
        None => stimulus.spikes = spikes,
    }
    Ok(stimulus)
}

/// Loads an array with a column for each channel. Where an input's tables have the same headings in different orders,
/// the `first` one's order holds.
fn load_by_heading(
    loader: &dyn Loader,
    key: &str,
    data: &Data<Array>,
    first: &OnceCell<Vec<String>>,
) -> Result<Arc<Array>> {
    let array = loader.array(key, data)?;
    if array.headings.is_empty() {
        return Ok(array);
    }
    let wanted = first.get_or_init(|| array.headings.clone());
    let needs_matching = array.headings.len() == wanted.len() && is_moved(&array.headings, wanted);
    if needs_matching { loader.samples(key, data, Pick::Like(wanted)) } else { Ok(array) }
}

/// Each spike table numbers its named channels by itself, so all of an input's tables need the names of the `first`.
fn check_channel_names(key: &str, names: &[String], first: &OnceCell<Vec<String>>) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let mut pairs = names.iter().zip(first.get_or_init(|| names.to_vec()));
    pairs.find(|(name, known)| name != known).map_or(Ok(()), |(name, known)| {
        Err(Error::at(key, format!("the channel {name:?} would play in the place of {known:?}"))
            .help("list the names of all channels, in the network's order, as the input's `channels`"))
    })
}

/// The wave at each point of the sweep, if that changes it.
fn swept_waves(model: &Model, input: &str, wave: &Wave) -> Option<Vec<Wave>> {
    let position = |number: &str| model.sweep.get_index_of(&format!("{input}.{number}"));
    let at_point = |point| {
        let mut wave = wave.clone();
        for (name, number) in wave.numbers() {
            *number = position(name).map_or(*number, |position| model.swept_value(position, point));
        }
        wave
    };
    let points = 0..model.total_trials() / model.trials.unwrap_or(1) as usize;
    wave.clone().numbers().iter().any(|(name, _)| position(name).is_some()).then(|| points.map(at_point).collect())
}

fn camera(key: &str, input: &Input) -> Result<Camera> {
    let missing =
        || Error::at(key, "`events` need a `sensor`").help("give its width and height, which are [34, 34] in N-MNIST");
    let sensor = input.sensor.ok_or_else(missing)?;
    match 2 * u128::from(sensor[0]) * u128::from(sensor[1]) {
        channels if channels == input.size.into() => Ok(Camera { sensor, time_unit: input.time_unit }),
        channels => Err(Error::at(format!("{key}.size"), format!("must be {channels}: two polarities for each pixel"))),
    }
}

/// The phases that an input plays in.
struct Phases<'a> {
    input: &'a str,
    kind: &'a str,
    specs: &'a [PhaseSpec],
}

impl Phases<'_> {
    /// Loads the input's own data, or the phase's stand-in, and prepares it for each phase's steps. Nothing is done twice.
    fn each<T, U>(
        &self,
        own: &Data<T>,
        load: impl Fn(&str, &Data<T>) -> Result<Arc<T>>,
        prepare: impl Fn(&str, &Arc<T>, u32) -> Result<U>,
    ) -> Result<Vec<Arc<U>>> {
        let (input, mut done) = (self.input, Vec::<(&PhaseSpec, Arc<T>, Arc<U>)>::new());
        for spec in self.specs {
            let stand_in = spec.phase.data.get(input);
            let (key, data) = match stand_in {
                Some(path) => (spec.key(&format!("data.{input}")), Data::File(path.clone())),
                None => (format!("inputs.{input}.{}", self.kind), own.clone()),
            };
            let mut alike = done.iter().filter(|(other, ..)| other.phase.data.get(input) == stand_in);
            let loaded = alike.clone().next().map_or_else(|| load(&key, &data), |(_, loaded, _)| Ok(loaded.clone()))?;
            let prepared = match alike.find(|(other, ..)| other.steps == spec.steps) {
                Some((.., prepared)) => prepared.clone(),
                None => prepare(&key, &loaded, spec.steps)?.into(),
            };
            done.push((spec, loaded, prepared));
        }
        Ok(done.into_iter().map(|(.., prepared)| prepared).collect())
    }
}
