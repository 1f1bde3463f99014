//! Takes the numbers, arrays and draws that a model gives, and gives parameters with a value for each trial and neuron.

use std::collections::BTreeMap;

use super::context::Context;
use super::expressions::expression;
use super::parameters::{Parameter, Parameters};
use super::variations::Variations;
use super::{draws, times};
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::model::limits::{check_numbers, in_range, out_of_range};
use crate::model::{Selection, Value};

/// Where the user may give values for some named parameters.
pub struct GivenValues<'a> {
    /// The owner's name, as sweeps and phases use it.
    pub owner: &'a str,
    pub key: String,
    pub values: &'a BTreeMap<String, Value>,
    pub size: usize,
    pub kind: ValueKind,
}

impl GivenValues<'_> {
    /// Adds parameters, each from the user's value or else its default.
    pub fn define<'d>(
        &self,
        context: &Context,
        variations: &mut Variations,
        parameters: &mut Parameters,
        defaults: impl Iterator<Item = (&'d str, &'d str)>,
    ) -> Result<()> {
        for (name, default) in defaults {
            let parameter = self.parameter(context, variations, parameters, name, &expression(&self.key, default)?)?;
            let parameter = variations.vary(self.owner, name, parameter)?;
            parameters.insert(name, parameter);
            // Where the default of a time constant is 0, that stands for no such process.
            let must_be_positive = name.starts_with("tau_") && default != "0";
            let allowed = |x: f64| if must_be_positive { x > 0.0 } else { in_range(x) };
            let message = |x| if must_be_positive { format!("must be above 0, but is {x}") } else { out_of_range(x) };
            parameters.require(name, &Expr::name(name), allowed, message)?;
            if name == "t_ref" || name.starts_with("tau_") && !must_be_positive {
                context
                    .model
                    .question(|| times::check_parameter(parameters, name, self.values.get(name), context.dt))?;
            }
        }
        Ok(())
    }

    /// The user's value, or else the default, before the sweep and the phases act on it.
    pub fn parameter(
        &self,
        context: &Context,
        variations: &Variations,
        earlier: &Parameters,
        name: &str,
        default: &Expr,
    ) -> Result<Parameter> {
        let key = format!("{}.{name}", self.key);
        if let Some(value) = self.values.get(name) {
            return Ok(Parameter::new(&key, per_neuron(context, &key, value, self.size, self.kind)?));
        } else if context.model.resumes_first_release && !matches!(default, Expr::Name(_)) {
            // When that run began, a formula was worked out once.
            return Ok(Parameter::new(&key, earlier.evaluate(default, None)));
        }
        let own_start = variations.changes(&format!("{}.{name}", self.owner)).first().map(|(start, _)| *start);
        Ok(Parameter {
            changed_at: earlier.changed_at(default).map(String::from),
            formula: Some(default.clone()),
            ..Parameter::new(&key, earlier.evaluate(default, own_start))
        })
    }

    pub fn check_names<'n>(&self, kind: &str, known: impl Iterator<Item = &'n str> + Clone) -> Result<()> {
        match self.values.keys().find(|name| !known.clone().any(|known| known == *name)) {
            Some(name) => Err(Error::unknown(format!("{}.{name}", self.key), kind, name, known)),
            None => Ok(()),
        }
    }
}

/// What values are for, which decides where their random draws come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    /// They shape the network, so a model that loads a run repeats that run's draws.
    Parameter,
    /// Every run draws its own.
    InitialState,
}

fn check_rows_for_trials(context: &Context, key: &str, rows: usize) -> Result<()> {
    if rows == context.draws.repeats {
        return Ok(());
    }
    Err(Error::at(key, format!("there are entries for {rows} trials, but `trials` is {}", context.draws.repeats))
        .help("give one for each trial; the points of a sweep share them"))
}

/// Whether each neuron of each trial is in the selection.
pub fn selected(context: &Context, key: &str, selection: &Selection, size: usize) -> Result<Table<bool>> {
    let (lists, trials) = match selection {
        Selection::Same(list) => (std::slice::from_ref(list), 1),
        Selection::PerTrial(lists) => {
            check_rows_for_trials(context, key, lists.len())?;
            (&lists[..], context.draws.trials)
        }
    };
    let mut chosen = vec![false; lists.len() * size];
    for (chosen, list) in chosen.chunks_mut(size).zip(lists) {
        for &neuron in list {
            let outside = || Error::at(key, format!("there is no neuron {neuron}: they go from 0 to {}", size - 1));
            *chosen.get_mut(neuron as usize).ok_or_else(outside)? = true;
        }
    }
    Ok(Table::from_fn(trials, size, |trial, neuron| chosen[context.draws.repeat(trial) % lists.len() * size + neuron]))
}

/// A value for each neuron of each trial.
pub fn per_neuron(context: &Context, key: &str, value: &Value, size: usize, kind: ValueKind) -> Result<Table<f64>> {
    match value {
        Value::Number(number) => Ok(Table::uniform(*number)),
        Value::Draw(draw) if kind == ValueKind::InitialState => {
            draws::table(key, *draw, &context.network_draws().keys(key, draw.shared), size)
        }
        Value::Draw(draw) => draws::table(key, *draw, &context.network_keys(key, draw.shared), size),
        Value::At { neurons, value, otherwise } => {
            Ok(selected(context, key, neurons, size)?.map(|is_chosen| if is_chosen { *value } else { *otherwise }))
        }
        Value::PerTrial(data) => {
            let array = context.loader.array(key, data)?;
            let (rows, columns) = array.rows_and_columns();
            check_rows_for_trials(context, key, rows)?;
            if columns != 1 && columns != size {
                return Err(Error::at(key, format!("a row has {columns} values for {size} neurons"))
                    .help("give each trial one for each neuron, or a single number for all"));
            }
            check_numbers(key, &array)?;
            Ok(Table::from_fn(context.draws.trials, columns, |trial, k| {
                array.get(context.draws.repeat(trial) * columns + k)
            }))
        }
        Value::Array(data) => {
            let array = context.loader.array(key, data)?;
            if array.len() != size {
                return Err(Error::at(key, format!("there are {} values for {size} neurons", array.len()))
                    .help("give one for each neuron, or a single number for all"));
            }
            check_numbers(key, &array)?;
            Ok(Table::from_fn(1, size, |_, neuron| array.get(neuron)))
        }
    }
}
