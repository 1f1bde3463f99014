//! Makes a plan from a model, part by part.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::draws::{self, Draws, Key};
use super::learned::Learned;
use super::limits::{self, check_name, positive};
use super::parameters::{Parameter, Parameters};
use super::phases::{self, Outline};
use super::stimuli::check_numbers;
use super::table::Table;
use super::variations::Variations;
use super::{
    Field, FieldId, Format, Group, GroupId, GroupKind, Legend, Loader, Moment, Plan, Role, Source, Survey, TimedWord,
    classes, effects, input_data, inputs, populations, projections, readout, recordings, times,
};
use crate::equations::random::threefry;
use crate::equations::{Direct, Expr, TRUE, parse_expr, word};
use crate::error::{Error, Result};
use crate::model::{Model, Selection, Value};

/// A plan in the making.
pub(super) struct Draft<'m> {
    pub model: &'m Model,
    pub loader: &'m dyn Loader,
    pub learned: Learned<'m>,
    pub draws: Draws,
    pub variations: Variations,
    pub plan: Plan,
    /// For each population, the reversal potential above which a conductance surely excites it.
    pub exciting_reversals: Vec<f64>,
    /// For each plastic projection, the share of the way to its threshold that a weight of 1 can move a target.
    pub weight_effects: BTreeMap<String, f64>,
    /// The fields that hold coefficients, which several tapes may share.
    coefficients: Vec<usize>,
}

impl Plan {
    /// `free_memory` is in bytes. With a `part`, the plan has those of the model's trials only.
    pub fn new(model: &Model, part: Option<Range<usize>>, loader: &dyn Loader, free_memory: u64) -> Result<Self> {
        check_outline(model)?;
        let part = part.unwrap_or(0..model.total_trials());
        if part.is_empty() || part.end > model.total_trials() {
            return Err(Error::Usage(format!("{part:?} is no part of the model's {} trials", model.total_trials())));
        }
        let outlines = Outline::all(model)?;
        model.question(|| times::check_waves(model))?;
        let longest = outlines.iter().map(|outline| outline.steps).max().unwrap_or(1);
        let spare_memory = limits::check_memory(model, part.len(), longest, free_memory)?;
        let (repeats, first_trial, trials) = (model.trials.unwrap_or(1) as usize, part.start, part.len());
        let draws = Draws { seed: model.seed, first_trial, trials, repeats };

        let (learned, mut legend) = (Learned::new(model, loader)?, Legend::default());
        let earlier = learned.legend();
        let stimuli = input_data::load(&learned, &outlines, &earlier, &mut legend)?;
        let samples = |phase| stimuli.iter().map(|stimulus| stimulus.samples(phase)).max().unwrap_or(1);
        let samples = Vec::from_iter((0..outlines.len()).map(samples));
        let mut phases = phases::plan(model, &outlines, &samples, draws)?;
        let readout = readout::plan(&learned, &outlines, &phases)?;
        legend.classes = classes::label(&learned, earlier.classes, &outlines, &samples, &mut phases)?;
        let batches: Arc<[_]> =
            outlines.iter().zip(&phases).map(|(outline, phase)| (outline.phase.batch, phase.episodes)).collect();
        let variations = Variations::new(&learned, part, &outlines, &phases)?;
        let episode_key = |half: usize| -> TimedWord {
            Box::new(move |moment: Moment, _: &[u32]| {
                threefry(&mut Direct, [0, 0], [moment.phase, moment.episode])[half]
            })
        };
        let plan = Plan {
            dt: model.dt,
            seed: model.seed,
            trials,
            first_trial,
            repeats,
            sweep: variations.sweep.clone(),
            groups: vec![Group { size: 1, kind: GroupKind::Trial }],
            fields: Vec::new(),
            initial: Vec::new(),
            resets: Vec::new(),
            sources: Vec::new(),
            inputs: Vec::new(),
            populations: Vec::new(),
            levels: Vec::new(),
            projections: Vec::new(),
            survey: Survey::new(&phases),
            expected: model.expect.clone(),
            sweep_probes: Vec::new(),
            files: Vec::new(),
            has_noise: false,
            phases,
            readout,
            legend,
            probes: Vec::new(),
            recordings: Vec::new(),
            recorded_weights: Vec::new(),
            fixed_point: model.fixed_point.as_ref().map(Format::new).transpose()?,
            time_constants: Vec::new(),
            dead_bands: Vec::new(),
            // `Compiler::episode_key` reads the first two.
            timed: vec![
                episode_key(0),
                episode_key(1),
                Box::new({
                    let batches = batches.clone();
                    move |moment, _| if batches[moment.phase as usize].0.is_some() { TRUE } else { 0 }
                }),
                Box::new(move |moment, _| word(phases::batch_share(batches[moment.phase as usize], moment.episode))),
            ],
            free_memory: free_memory as f64,
            spare_memory,
        };

        let mut draft = Draft {
            model,
            loader,
            learned,
            draws,
            variations,
            plan,
            exciting_reversals: Vec::new(),
            weight_effects: BTreeMap::new(),
            coefficients: Vec::new(),
        };
        draft.add_sources();
        inputs::add(&mut draft, stimuli)?;
        let links = projections::link(&mut draft, longest)?;
        populations::add(&mut draft, &links)?;
        projections::add(&mut draft, links)?;
        draft.variations.check_targets()?;
        recordings::add(&mut draft)?;
        model.question(|| effects::check(&draft))?;
        draft.variations.finish(&mut draft.plan.legend);
        draft.learned.finish(&mut draft.plan.legend)?;
        Ok(Plan { files: loader.files(), ..draft.plan })
    }
}

/// Checks the numbers and names that everything else builds on.
fn check_outline(model: &Model) -> Result<()> {
    positive("dt", model.dt)?;
    if model.trials == Some(0) {
        return Err(Error::at("trials", "must be at least 1"));
    }
    if let Some((target, _)) = model.sweep.iter().find(|(_, values)| values.is_empty()) {
        return Err(Error::at(format!("sweep.{target:?}"), "the list of values is empty"));
    }
    if model.populations.is_empty() {
        return Err(Error::at("populations", "the model has no neurons").help("add `[populations.NAME]` with a `size`"));
    }
    let inputs = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size));
    let populations = model.populations.iter().map(|(name, population)| ("populations", name, population.size));
    let projections = model.projections.keys().map(|name| ("projections", name, 1));
    let shapes = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size, input.shape));
    for (table, name, size, shape) in
        shapes.chain(model.populations.iter().map(|(name, p)| ("populations", name, p.size, p.shape)))
    {
        if let Some(made) =
            shape.map(|shape| shape.map(u128::from).iter().product::<u128>()).filter(|made| *made != size.into())
        {
            return Err(Error::at(format!("{table}.{name}.size"), format!("the `shape` makes {made}, not {size}")));
        }
    }
    let mut taken = BTreeMap::new();
    for (table, name, size) in inputs.chain(populations).chain(projections) {
        check_name(&format!("{table}.{name:?}"), name)?;
        let key = format!("{table}.{name}");
        if size == 0 {
            return Err(Error::at(format!("{key}.size"), "must be at least 1"));
        }
        if let Some(other) = taken.insert(name, key.clone()) {
            return Err(Error::at(key, format!("the name is taken by `{other}`")).help("rename one of them"));
        }
    }
    Ok(())
}

pub(super) fn expression(key: &str, text: &str) -> Result<Expr> {
    parse_expr(text).map_err(|message| Error::at(key, message))
}

/// Where the user may give values for some named parameters.
pub(super) struct Given<'a> {
    /// The owner's name, as sweeps and phases use it.
    pub owner: &'a str,
    pub key: String,
    pub values: &'a BTreeMap<String, Value>,
    pub size: usize,
}

impl Given<'_> {
    pub fn check_names<'n>(&self, kind: &str, known: impl Iterator<Item = &'n str> + Clone) -> Result<()> {
        match self.values.keys().find(|name| !known.clone().any(|known| known == *name)) {
            Some(name) => Err(Error::unknown(format!("{}.{name}", self.key), kind, name, known)),
            None => Ok(()),
        }
    }
}

impl Draft<'_> {
    fn add_sources(&mut self) {
        let inputs =
            self.model.inputs.iter().enumerate().map(|(index, (name, input))| {
                (name, input.size, input.shape, GroupKind::Input(index), input.is_analog())
            });
        let populations =
            self.model.populations.iter().map(|(name, p)| (name, p.size, p.shape, GroupKind::Population, false));
        for (name, size, shape, kind, analog) in inputs.chain(populations) {
            let group = self.group(size as usize, kind);
            self.plan.sources.push(Source {
                name: name.clone(),
                size: size as usize,
                shape,
                group,
                analog,
                max_delay: 0,
                most_spikes: 1,
                stimulus: Default::default(),
            });
        }
    }

    /// The draws of the network and its initial state, as against those of noise.
    pub fn network_draws(&self) -> Draws {
        if self.model.has_one_network() {
            Draws { first_trial: 0, trials: 1, repeats: 1, ..self.draws }
        } else {
            self.draws
        }
    }

    /// Each trial's key for a draw that shapes the network.
    pub fn network_keys(&self, name: &str, shared: bool) -> Table<Key> {
        self.learned.keys(self.network_draws(), name, shared)
    }

    pub fn group(&mut self, size: usize, kind: GroupKind) -> GroupId {
        self.plan.groups.push(Group { size, kind });
        self.plan.groups.len() - 1
    }

    pub fn field(&mut self, name: String, group: GroupId, role: Role) -> FieldId {
        self.plan.fields.push(Field { name, group, role });
        self.plan.fields.len() - 1
    }

    pub fn setting(&mut self, name: String, group: GroupId, words: Table<u32>) -> FieldId {
        let field = self.field(name, group, Role::Setting);
        self.plan.initial.push((field, words));
        field
    }

    /// A field that holds `words` and never changes.
    pub fn coefficient(&mut self, group: GroupId, words: Table<u32>) -> FieldId {
        let mut known = self.coefficients.iter().map(|&index| &self.plan.initial[index]);
        if let Some((field, _)) =
            known.find(|(field, table)| self.plan.fields[*field].group == group && *table == words)
        {
            return *field;
        }
        self.coefficients.push(self.plan.initial.len());
        self.setting(format!("coefficient.{}", self.coefficients.len()), group, words)
    }

    pub fn no_parameters(&self, key: &str) -> Parameters {
        let ends = |phase: &phases::Phase| [phase.start, phase.start + phase.episodes - 1];
        Parameters::new(key, self.plan.phases.iter().flat_map(ends).collect())
    }

    /// Adds parameters, each from the user's value or else its default.
    pub fn define<'d>(
        &mut self,
        parameters: &mut Parameters,
        given: &Given,
        defaults: impl Iterator<Item = (&'d str, &'d str)>,
    ) -> Result<()> {
        for (name, default) in defaults {
            let parameter = self.parameter(parameters, given, name, &expression(&given.key, default)?)?;
            let parameter = self.vary(given.owner, name, parameter)?;
            parameters.insert(name, parameter);
            // Where the default of a time constant is 0, that stands for no such process.
            let must_be_positive = name.starts_with("tau_") && default != "0";
            let allowed = |x: f64| if must_be_positive { x > 0.0 } else { limits::in_range(x) };
            let message =
                |x| if must_be_positive { format!("must be above 0, but is {x}") } else { limits::out_of_range(x) };
            parameters.require(name, &Expr::name(name), allowed, message)?;
            if name == "t_ref" || name.starts_with("tau_") && !must_be_positive {
                self.model
                    .question(|| times::check_parameter(parameters, name, given.values.get(name), self.plan.dt))?;
            }
        }
        Ok(())
    }

    /// The user's value, or else the default, before the sweep and the phases act on it.
    pub fn parameter(&self, earlier: &Parameters, given: &Given, name: &str, default: &Expr) -> Result<Parameter> {
        let key = format!("{}.{name}", given.key);
        if let Some(value) = given.values.get(name) {
            return Ok(Parameter::new(&key, self.per_neuron(&key, value, given.size)?));
        } else if self.model.resumes_first_release && !matches!(default, Expr::Name(_)) {
            // When that run began, a formula was worked out once.
            return Ok(Parameter::new(&key, earlier.evaluate(default, None)));
        }
        let own_start = self.variations.changes(&format!("{}.{name}", given.owner)).first().map(|(start, _)| *start);
        Ok(Parameter {
            changed_at: earlier.changed_at(default).map(String::from),
            formula: Some(default.clone()),
            ..Parameter::new(&key, earlier.evaluate(default, own_start))
        })
    }

    pub fn vary(&mut self, owner: &str, name: &str, parameter: Parameter) -> Result<Parameter> {
        self.variations.vary(&format!("{owner}.{name}"), parameter)
    }

    /// A number that is no parameter unless the sweep or a phase changes it.
    pub fn varied(&mut self, owner: &str, name: &str, key: &str, given: f64) -> Result<Option<Parameter>> {
        let parameter = self.vary(owner, name, Parameter::new(key, Table::uniform(given)))?;
        Ok(self.variations.mentions(&format!("{owner}.{name}")).then_some(parameter))
    }

    fn check_rows_for_trials(&self, key: &str, rows: usize) -> Result<()> {
        if rows == self.draws.repeats {
            return Ok(());
        }
        Err(Error::at(key, format!("there are entries for {rows} trials, but `trials` is {}", self.draws.repeats))
            .help("give one for each trial; the points of a sweep share them"))
    }

    /// Whether each neuron of each trial is in the selection.
    pub fn selected(&self, key: &str, selection: &Selection, size: usize) -> Result<Table<bool>> {
        let (lists, trials) = match selection {
            Selection::Same(list) => (std::slice::from_ref(list), 1),
            Selection::PerTrial(lists) => {
                self.check_rows_for_trials(key, lists.len())?;
                (&lists[..], self.plan.trials)
            }
        };
        let mut chosen = vec![false; lists.len() * size];
        for (chosen, list) in chosen.chunks_mut(size).zip(lists) {
            for &neuron in list {
                let outside = || Error::at(key, format!("there is no neuron {neuron}: they go from 0 to {}", size - 1));
                *chosen.get_mut(neuron as usize).ok_or_else(outside)? = true;
            }
        }
        Ok(Table::from_fn(trials, size, |trial, neuron| chosen[self.draws.repeat(trial) % lists.len() * size + neuron]))
    }

    pub fn per_neuron(&self, key: &str, value: &Value, size: usize) -> Result<Table<f64>> {
        match value {
            Value::Number(number) => Ok(Table::uniform(*number)),
            Value::Draw(draw) if key.split('.').nth(2) == Some("init") => {
                draws::table(key, *draw, &self.network_draws().keys(key, draw.shared), size)
            }
            Value::Draw(draw) => draws::table(key, *draw, &self.network_keys(key, draw.shared), size),
            Value::At { neurons, value, otherwise } => {
                Ok(self.selected(key, neurons, size)?.map(|is_chosen| if is_chosen { *value } else { *otherwise }))
            }
            Value::PerTrial(data) => {
                let array = self.loader.array(key, data)?;
                let (rows, columns) = array.rows_and_columns();
                self.check_rows_for_trials(key, rows)?;
                if columns != 1 && columns != size {
                    return Err(Error::at(key, format!("a row has {columns} values for {size} neurons"))
                        .help("give each trial one for each neuron, or a single number for all"));
                }
                check_numbers(key, &array)?;
                Ok(Table::from_fn(self.plan.trials, columns, |trial, k| {
                    array.get(self.draws.repeat(trial) * columns + k)
                }))
            }
            Value::Array(data) => {
                let array = self.loader.array(key, data)?;
                if array.len() != size {
                    return Err(Error::at(key, format!("there are {} values for {size} neurons", array.len()))
                        .help("give one for each neuron, or a single number for all"));
                }
                check_numbers(key, &array)?;
                Ok(Table::from_fn(1, size, |_, neuron| array.get(neuron)))
            }
        }
    }
}
