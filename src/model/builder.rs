//! Methods for writing a model in code. Each sets the field of its name.

use std::collections::BTreeMap;

use super::{
    Array, Batch, Bounds, Classifier, Code, Connect, Data, Divisor, Entry, Feed, Filter, FixedPoint, Input,
    LearningRule, Method, Model, NeuronModel, Normalize, Order, Pairing, Phase, Plasticity, Population, Projection,
    Ramp, Range, Readout, ReadoutRole, Record, Refractory, Reset, Reward, Rows, SameStep, Selection, ShortTerm,
    SpikeTable, Synapse, TimeUnit, Tuning, Value, Wave, WinnerTakeAll, Winners,
};

/// Defines methods that take one argument and store it in the field of the same name.
macro_rules! setters {
    ($($field:ident: $type:ty),* $(,)?) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field.into();
            self
        }
    )*};
}

impl Model {
    /// An empty model with steps of `dt` and episodes of `duration`.
    pub fn new(dt: f64, duration: f64) -> Self {
        Self { dt, duration, ..Self::default() }
    }

    setters!(episodes: u32, trials: u32, seed: u64);

    /// Sets [`fixed_point`](#structfield.fixed_point).
    pub fn fixed_point(self, settings: impl Into<FixedPoint>) -> Self {
        Self { fixed_point: Some(settings.into()), ..self }
    }

    /// Adds a kind of neuron.
    pub fn neuron_model(mut self, name: &str, model: NeuronModel) -> Self {
        self.models.insert(name.into(), model);
        self
    }

    /// Adds a learning rule.
    pub fn rule(mut self, name: &str, rule: LearningRule) -> Self {
        self.rules.insert(name.into(), rule);
        self
    }

    /// Adds an input.
    pub fn input(mut self, name: &str, input: Input) -> Self {
        self.inputs.insert(name.into(), input);
        self
    }

    /// Adds a population.
    pub fn population(mut self, name: &str, population: Population) -> Self {
        self.populations.insert(name.into(), population);
        self
    }

    /// Adds a projection.
    pub fn projection(mut self, name: &str, projection: Projection) -> Self {
        self.projections.insert(name.into(), projection);
        self
    }

    /// Adds an axis to the sweep.
    pub fn sweep(mut self, parameter: &str, values: impl Into<Vec<f64>>) -> Self {
        self.sweep.insert(parameter.into(), values.into());
        self
    }

    /// Adds a phase after the others.
    pub fn phase(mut self, phase: Phase) -> Self {
        self.phases.push(phase);
        self
    }

    /// Classifies the samples by the spikes of `population`.
    pub fn readout(mut self, population: &str, labels: impl Into<Data<Array>>) -> Self {
        self.readout =
            Some(Readout { population: population.into(), labels: Some(labels.into()), classifier: Classifier::Vote });
        self
    }

    /// Records a population's spikes.
    pub fn record_spikes(self, population: impl Into<Entry>) -> Self {
        self.record_in(|record| &mut record.spikes, population)
    }

    /// Records a population's spike counts in each episode.
    pub fn record_counts(self, population: impl Into<Entry>) -> Self {
        self.record_in(|record| &mut record.counts, population)
    }

    /// Records a population's mean rate over time.
    pub fn record_rates(self, population: impl Into<Entry>) -> Self {
        self.record_in(|record| &mut record.rates, population)
    }

    /// Records a variable, such as `out.v`, at every step.
    pub fn record_state(self, variable: impl Into<Entry>) -> Self {
        self.record_in(|record| &mut record.state, variable)
    }

    /// Records a projection's final weights.
    pub fn record_weights(self, projection: impl Into<Entry>) -> Self {
        self.record_in(|record| &mut record.weights, projection)
    }

    fn record_in(mut self, list: fn(&mut Record) -> &mut Vec<Entry>, entry: impl Into<Entry>) -> Self {
        list(self.record.get_or_insert_default()).push(entry.into());
        self
    }
}

impl Input {
    /// Plays a table of spikes.
    pub fn spikes(size: u32, table: impl Into<Data<SpikeTable>>) -> Self {
        Self { size, spikes: Some(table.into()), ..Self::default() }
    }

    /// Fires Poisson spikes.
    pub fn poisson(size: u32, rate: impl Into<Value>) -> Self {
        Self { size, poisson: Some(rate.into()), ..Self::default() }
    }

    /// Plays analog values.
    pub fn values(size: u32, values: impl Into<Data<Array>>) -> Self {
        Self { size, values: Some(values.into()), ..Self::default() }
    }

    /// Codes images as rates. It needs [`max_rate`](Self::max_rate) or [`total_rate`](Self::total_rate).
    pub fn images(size: u32, images: impl Into<Data<Array>>) -> Self {
        Self { size, images: Some(images.into()), ..Self::default() }
    }

    /// Codes rows of numbers, by default as rates.
    pub fn features(size: u32, features: impl Into<Data<Array>>) -> Self {
        Self { size, features: Some(features.into()), ..Self::default() }
    }

    /// Plays spike counts, by sample, step and channel.
    pub fn raster(size: u32, counts: impl Into<Data<Array>>) -> Self {
        Self { size, raster: Some(counts.into()), ..Self::default() }
    }

    /// Plays an event camera's recording, or a folder of them.
    pub fn events([width, height]: [u32; 2], path: &str) -> Self {
        let size = width.saturating_mul(height).saturating_mul(2);
        Self { size, events: Some(path.into()), sensor: Some([width, height]), ..Self::default() }
    }

    /// Plays a function of time.
    pub fn wave(size: u32, wave: Wave) -> Self {
        Self { size, wave: Some(wave), ..Self::default() }
    }

    /// Turns `values` or a `wave` into Poisson spikes, at this rate for a value of 1.
    pub fn rate(self, rate: impl Into<Value>) -> Self {
        Self { poisson: Some(rate.into()), ..self }
    }

    /// Sets [`amplitude`](#structfield.amplitude).
    pub fn amplitude(self, amplitude: impl Into<Value>) -> Self {
        Self { amplitude: Some(amplitude.into()), ..self }
    }

    /// Takes what [`Simulation::feed`](crate::Simulation::feed) gives it.
    pub fn feed(size: u32, feed: Feed) -> Self {
        Self { size, feed: Some(feed), ..Self::default() }
    }

    setters!(shape: [u32; 3], filter: Filter, per_trial: bool, cycle: bool, time_unit: TimeUnit, crop: bool, window: f64, interval: f64);
    setters!(range: Range, tuning: Tuning, code: Code, max_rate: f64, total_rate: f64, cutoff: f64);
}

impl Population {
    /// `size` neurons of the model with this name.
    pub fn new(model: &str, size: u32) -> Self {
        Self { size, model: Some(model.into()), ..Self::default() }
    }

    setters!(method: Method, reset: Reset, refractory: Refractory, winner_take_all: WinnerTakeAll, silenced: Selection);
    setters!(shape: [u32; 3], winners: Winners);

    /// Sets [`preset`](#structfield.preset).
    pub fn preset(self, name: &str) -> Self {
        Self { preset: Some(name.into()), ..self }
    }

    /// Sets a parameter.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Sets a variable's initial value.
    pub fn init(mut self, variable: &str, value: impl Into<Value>) -> Self {
        self.init.insert(variable.into(), value.into());
        self
    }

    /// Lets a variable outlive each episode.
    pub fn keep(mut self, variable: &str) -> Self {
        self.keep.push(variable.into());
        self
    }
}

impl Projection {
    /// Connects every neuron of `from` to every neuron of `to`.
    pub fn new(from: &str, to: &str, weight: impl Into<Value>) -> Self {
        Self { weight: Some(weight.into()), ..Self::edges(from, to, Connect::All) }
    }

    /// Makes the synapses of an edge list that has their weights.
    pub fn edges(from: &str, to: &str, list: impl Into<Connect>) -> Self {
        Self { from: from.into(), to: to.into(), connect: list.into(), ..Self::default() }
    }

    /// Sets [`connect`](#structfield.connect).
    pub fn connect(self, connect: impl Into<Connect>) -> Self {
        Self { connect: connect.into(), ..self }
    }

    /// Sets [`delay`](#structfield.delay).
    pub fn delay(self, delay: impl Into<Value>) -> Self {
        Self { delay: Some(delay.into()), ..self }
    }

    setters!(sign: f64, divide_by: Divisor, shared: bool, rows: Rows, synapse: Synapse);
    setters!(short_term: ShortTerm, plasticity: Plasticity, normalize: Normalize);
}

impl Plasticity {
    /// The rule of this name, with its default parameters.
    pub fn new(rule: &str) -> Self {
        let (pairing, bounds, same_step) = Default::default();
        Self { rule: rule.into(), pairing, bounds, same_step, reward: None, params: BTreeMap::new() }
    }

    /// Pair-based STDP with its default parameters.
    pub fn stdp() -> Self {
        Self::new("stdp")
    }

    setters!(pairing: Pairing, bounds: Bounds, same_step: SameStep, reward: Reward);

    /// Sets a parameter.
    pub fn param(mut self, name: &str, value: f64) -> Self {
        self.params.insert(name.into(), value);
        self
    }
}

impl Phase {
    /// A phase that learns from every sample once, in order.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    setters!(episodes: u32, duration: f64, samples: [u32; 2], order: Order, frozen: bool, frozen_noise: bool, readout: ReadoutRole);
    setters!(learn: Vec<String>, batch: Batch);

    /// Gives a parameter or variable, such as `out.theta`, a new value.
    pub fn set(mut self, parameter: &str, value: f64) -> Self {
        self.set.insert(parameter.into(), value);
        self
    }

    /// Moves a parameter from episode to episode.
    pub fn schedule(mut self, parameter: &str, ramp: Ramp) -> Self {
        self.schedule.insert(parameter.into(), ramp);
        self
    }
}

impl Entry {
    setters!(neurons: Vec<u32>, every: u32, window: f64);
}

impl FixedPoint {
    setters!(recalibrate: bool, compare: bool);
}
