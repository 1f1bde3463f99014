//! Takes the model's inputs, and gives each one's data for each phase, with the columns and ranges that it took.

use std::cell::OnceCell;
use std::sync::Arc;

use super::columns::Columns;
use super::kind::{InputKind, check_keys};
use super::samples;
use crate::data::{Camera, Frames, Images, Legend, Loader, Pick, Scaling, SpikeEvents, Stimulus, check_axes, is_moved};
use crate::error::{Error, Result};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::lower::phases::spec::PhaseSpec;
use crate::model::limits::{check_pulse_width, positive, whole_steps};
use crate::model::{Array, Data, Input, Model, Range, SpikeTable, Wave};

/// `earlier` is the legend of a run that is loaded. Also returns the columns and ranges for this one's.
pub fn load(loaded_run: &LoadedRun, specs: &[PhaseSpec], earlier: &Legend) -> Result<(Vec<Stimulus>, Legend)> {
    let mut legend = Legend::default();
    let model = loaded_run.model;
    let has_file = |input: &Input| InputKind::all_of(input).into_iter().any(InputKind::has_file);
    let with_files = || model.inputs.iter().filter(|(_, input)| has_file(input)).map(|(name, _)| name);
    for spec in specs {
        if let Some(name) = spec.phase.data.keys().find(|name| !with_files().any(|known| known == *name)) {
            return Err(Error::unknown(spec.key(&format!("data.{name}")), "input with a file", name, with_files()));
        }
    }
    let stimuli =
        model.inputs.iter().map(|(name, input)| load_one(loaded_run, name, input, specs, earlier, &mut legend));
    let stimuli = stimuli.collect::<Result<Vec<_>>>()?;
    model.question(|| samples::check(model, specs, &stimuli))?;
    Ok((stimuli, legend))
}

fn load_one(
    loaded_run: &LoadedRun,
    name: &str,
    input: &Input,
    specs: &[PhaseSpec],
    earlier: &Legend,
    legend: &mut Legend,
) -> Result<Stimulus> {
    let (model, key) = (loaded_run.model, format!("inputs.{name}"));
    let kind = check_keys(model, &key, input)?;
    let cropped = model.resumes_first_release.then(|| input.clone().crop(true));
    let input = cropped.as_ref().unwrap_or(input);
    let window = window_steps(&key, input, model.dt)?;
    let reader = Reader { loaded_run, name, key, input, kind, specs, earlier };

    let mut stimulus = Stimulus { per_trial: input.per_trial, ..Stimulus::default() };
    if let Some(data) = input.spikes.as_ref().or(input.events.as_ref()) {
        stimulus.spikes = reader.spike_tables(data, legend)?;
    } else if let Some(data) = &input.raster {
        stimulus.spikes = reader.rasters(data)?;
    } else if let Some(data) = &input.values {
        stimulus.frames = reader.values(data)?;
    } else if let Some(wave) = &input.wave {
        let swept = swept_waves(model, name, wave);
        stimulus.is_swept = swept.is_some();
        stimulus.per_trial = swept.is_some();
        stimulus.frames = reader.waves(swept.unwrap_or(vec![wave.clone()]))?;
    } else if let Some(data) = input.images.as_ref().or(input.features.as_ref()) {
        stimulus.images = reader.images(data, window, legend)?;
    }
    // Spikes with a window are sent as their counts in it.
    if let Some(window) = window {
        let counts = stimulus.spikes.drain(..).map(|events| Arc::new(Frames::counts(events, input.size, window)));
        stimulus.frames.extend(counts);
    }
    Ok(stimulus)
}

fn window_steps(key: &str, input: &Input, dt: f64) -> Result<Option<u32>> {
    let Some(window) = input.window else { return Ok(None) };
    let key = format!("{key}.window");
    match whole_steps(positive(&key, window)?, dt) {
        0 => Err(Error::at(key, format!("{window} ms rounds to no step of {dt} ms"))),
        steps => Ok(Some(steps)),
    }
}

/// Reads one input's data. Each method gives a list with an entry for each phase.
struct Reader<'a> {
    loaded_run: &'a LoadedRun<'a>,
    name: &'a str,
    key: String,
    input: &'a Input,
    kind: InputKind,
    specs: &'a [PhaseSpec],
    /// The legend of the loaded run.
    earlier: &'a Legend,
}

impl Reader<'_> {
    fn spike_tables(&self, data: &Data<SpikeTable>, legend: &mut Legend) -> Result<Vec<Arc<SpikeEvents>>> {
        let (LoadedRun { model, loader, .. }, input) = (self.loaded_run, self.input);
        let camera = (self.kind == InputKind::Events).then(|| camera(&self.key, input)).transpose()?;
        let earlier_names = self.earlier.columns.get(self.name).filter(|_| input.channels.is_none());
        let names = earlier_names.cloned().map(OnceCell::from).unwrap_or_default();
        let load = |key: &str, data: &_| {
            let table = match camera {
                Some(camera) => loader.events(key, data, camera)?,
                None => loader.spikes(key, data, input)?,
            };
            check_channel_names(key, &table.channels, &names)?;
            Ok(table)
        };
        let spikes =
            self.for_each_phase(data, load, |_, table, steps| SpikeEvents::new(&self.key, table, model, input, steps))?;
        legend.columns.extend(names.into_inner().map(|names| (self.name.into(), names)));
        Ok(spikes)
    }

    fn rasters(&self, data: &Data<Array>) -> Result<Vec<Arc<SpikeEvents>>> {
        let Input { size, crop, .. } = *self.input;
        self.arrays(data, |key, raster, steps| SpikeEvents::from_raster(key, raster, size, steps, crop))
    }

    fn values(&self, data: &Data<Array>) -> Result<Vec<Arc<Frames>>> {
        let (key, dt) = (format!("{}.interval", self.key), self.loaded_run.model.dt);
        let interval = positive(&key, self.input.interval.unwrap_or(dt))?;
        if interval < dt * (1.0 - 1e-9) {
            return Err(Error::at(key, format!("rows of {interval} ms would be skipped by steps of {dt} ms"))
                .help("lower `dt`, or average the rows first"));
        }
        self.arrays(data, |key, rows, steps| Frames::rows(key, rows.clone(), self.input, dt / interval, steps))
    }

    fn waves(&self, waves: Vec<Wave>) -> Result<Vec<Arc<Frames>>> {
        let (key, model) = (format!("{}.wave", self.key), self.loaded_run.model);
        let frames = Arc::new(Frames::waves(&key, waves.clone(), model.dt)?);
        for wave in waves {
            if let Wave::Pulses { width, .. } = wave {
                model.question(|| check_pulse_width(&format!("{key}.width"), width, model.dt))?;
            }
        }
        Ok(vec![frames; self.specs.len()])
    }

    /// Images, or rows of features. A latency code spreads its spikes over `window` steps, or else the episode.
    fn images(&self, data: &Data<Array>, window: Option<u32>, legend: &mut Legend) -> Result<Vec<Arc<Images>>> {
        let (LoadedRun { model, loader, .. }, input, name) = (self.loaded_run, self.input, self.name);
        let columns = Columns::new(self.loaded_run, &self.key, input, self.earlier.columns.get(name))?;
        let own = loader.samples(&format!("{}.{}", self.key, self.kind.key()), data, columns.of_own_table())?;
        let scaling = Scaling::new(&self.key, input, &own, self.earlier.ranges.get(name))?;
        legend.columns.extend(columns.taken(&own).map(|headings| (name.into(), headings.clone())));
        if matches!(input.range, Some(Range::Auto)) {
            legend.ranges.insert(name.into(), scaling.ranges.clone());
        }
        let load = |key: &str, other: &Data<Array>| match other.path() == data.path() {
            true => Ok(own.clone()),
            false => loader.samples(key, other, columns.like(&own)),
        };
        self.for_each_phase(data, load, |key, samples, steps| {
            let window = window.unwrap_or(steps);
            if window > steps {
                let message = "it is longer than an episode, so late spikes would be lost";
                return Err(Error::at(format!("{}.window", self.key), message));
            }
            let images = Images::new(key, samples.clone(), input, &scaling, window)?;
            model.question(|| check_axes(key, samples, input))?;
            Ok(images)
        })
    }

    /// For arrays with a column for each channel.
    fn arrays<U>(
        &self,
        own: &Data<Array>,
        prepare: impl Fn(&str, &Arc<Array>, u32) -> Result<U>,
    ) -> Result<Vec<Arc<U>>> {
        let first_headings = OnceCell::new();
        self.for_each_phase(
            own,
            |key, data| load_by_heading(self.loaded_run.loader, key, data, &first_headings),
            prepare,
        )
    }

    /// Loads the input's own data, or the phase's stand-in, and prepares it for each phase's steps. Nothing is done twice.
    fn for_each_phase<T, U>(
        &self,
        own: &Data<T>,
        load: impl Fn(&str, &Data<T>) -> Result<Arc<T>>,
        prepare: impl Fn(&str, &Arc<T>, u32) -> Result<U>,
    ) -> Result<Vec<Arc<U>>> {
        let (input, mut done) = (self.name, Vec::<(&PhaseSpec, Arc<T>, Arc<U>)>::new());
        for spec in self.specs {
            let stand_in = spec.phase.data.get(input);
            let (key, data) = match stand_in {
                Some(path) => (spec.key(&format!("data.{input}")), Data::File(path.clone())),
                None => (format!("inputs.{input}.{}", self.kind.key()), own.clone()),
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
