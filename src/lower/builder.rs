//! The plan while it is made.

use std::collections::BTreeMap;

use super::draws::{self, Draws};
use super::parameters::{Parameter, Parameters};
use super::times;
use super::variations::Variations;
use crate::data::Loader;
use crate::equations::{Expr, Key, parse_expr};
use crate::error::{Error, Result};
use crate::ir::{Field, FieldId, Group, GroupId, GroupKind, Phase, Plan, Role, Source, Table};
use crate::lower::loading::learned::Learned;
use crate::model::limits::{check_numbers, in_range, out_of_range};
use crate::model::{Model, Selection, Value};

/// A plan in the making.
pub struct Draft<'m> {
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
    pub coefficients: Vec<usize>,
}

pub fn expression(key: &str, text: &str) -> Result<Expr> {
    parse_expr(text).map_err(|message| Error::at(key, message))
}

/// Where the user may give values for some named parameters.
pub struct Given<'a> {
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
    pub fn add_sources(&mut self) {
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
        GroupId(self.plan.groups.len() - 1)
    }

    pub fn field(&mut self, name: String, group: GroupId, role: Role) -> FieldId {
        self.plan.fields.push(Field { name, group, role });
        FieldId(self.plan.fields.len() - 1)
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
        let ends = |phase: &Phase| [phase.start, phase.start + phase.episodes - 1];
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
            let allowed = |x: f64| if must_be_positive { x > 0.0 } else { in_range(x) };
            let message = |x| if must_be_positive { format!("must be above 0, but is {x}") } else { out_of_range(x) };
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
