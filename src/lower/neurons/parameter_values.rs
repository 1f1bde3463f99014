//! Takes a population's settings, and gives its parameters, with the initial values and the synapses' numbers as further ones.

use std::collections::BTreeMap;

use super::spec::PopulationSpec;
use super::system::initial;
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::lower::context::Context;
use crate::lower::expressions::expression;
use crate::lower::parameters::{Parameter, Parameters};
use crate::lower::synapses::connections::{Connection, SynapseNumber};
use crate::lower::values::{GivenValues, ValueKind};
use crate::lower::variations::Variations;
use crate::model::builtin::COMMON_PARAMS;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{NeuronModel, Population, Value};

pub fn population_parameters(
    context: &Context,
    variations: &mut Variations,
    spec: PopulationSpec,
    model: &NeuronModel,
) -> Result<Parameters> {
    let PopulationSpec { name, settings, incoming, .. } = spec;
    let (key, size) = (format!("populations.{name}"), settings.size as usize);
    let values = with_preset(&key, settings, model)?;
    let given =
        |table: &str, values, kind| GivenValues { owner: name, key: format!("{key}.{table}"), values, size, kind };
    let params = given("params", &values, ValueKind::Parameter);
    let init = given("init", &settings.init, ValueKind::InitialState);
    let own_defaults = model.params.iter().map(|(name, default)| (&**name, &**default));
    let defaults = COMMON_PARAMS.iter().copied().chain(own_defaults);
    params.check_names(&format!("`{}` parameter", settings.model_name()), defaults.clone().map(|(name, _)| name))?;
    init.check_names("variable", model.state.keys().map(String::as_str))?;
    check_kept(context, spec, model)?;

    let mut parameters = context.no_parameters(&key);
    params.define(context, variations, &mut parameters, defaults)?;
    for (variable, default) in &model.state {
        // Where a default names a variable, it means that one's initial value.
        let at_start = |expr: Expr, other: &String| expr.replace(other, &Expr::name(&initial(other)));
        let default = model.state.keys().fold(expression(&key, default)?, at_start);
        let given = init.parameter(context, variations, &parameters, variable, &default)?;
        let first = initial_value(context, variations, spec, variable, given)?;
        insert_in_range(&mut parameters, &initial(variable), first)?;
    }
    for connection in incoming {
        add_synapse_numbers(&mut parameters, connection)?;
    }
    parameters.require_not_negative("t_ref")?;
    Ok(parameters)
}

/// The population's `params`, and those of its preset that it does not give itself.
fn with_preset(key: &str, settings: &Population, model: &NeuronModel) -> Result<BTreeMap<String, Value>> {
    let mut values = settings.params.clone();
    if let Some(name) = &settings.preset {
        let unknown = || Error::unknown(format!("{key}.preset"), "preset", name, model.presets.keys());
        for (parameter, value) in model.presets.get(name).ok_or_else(unknown)? {
            values.entry(parameter.clone()).or_insert((*value).into());
        }
    }
    Ok(values)
}

fn check_kept(context: &Context, spec: PopulationSpec, model: &NeuronModel) -> Result<()> {
    let key = format!("populations.{}.keep", spec.name);
    for kept in &spec.settings.keep {
        if !model.state.contains_key(kept) {
            return Err(Error::unknown(key, "variable", kept, model.state.keys()));
        }
        if let Some(phase) = context.phases.iter().find(|phase| phase.mode.is_frozen[spec.index] && kept == "v") {
            return Err(Error::at(key, format!("the frozen phase `{}` would hold `v` still", phase.name))
                .help("do not keep `v`, or stop learning with a rule's `lr` set to 0 instead"));
        }
    }
    Ok(())
}

/// The `given` value as a loaded run, the sweep and the phases leave it. Phases assign to a kept variable instead.
fn initial_value(
    context: &Context,
    variations: &mut Variations,
    spec: PopulationSpec,
    variable: &String,
    given: Parameter,
) -> Result<Parameter> {
    let (name, size) = (spec.name, spec.settings.size as usize);
    let (is_kept, saved) = (spec.settings.keep.contains(variable), format!("{name}.{variable}.final"));
    let is_wanted = is_kept || context.loaded_run.has_array(&saved);
    let loaded = if is_wanted { context.loaded_run.trial(name, true, &saved, &[size])? } else { None };
    let first = loaded.map_or(given, |values| Parameter::new("load", Table::from_fn(1, size, |_, k| values[k])));
    if is_kept {
        Ok(variations.swept(&format!("{name}.{variable}")).unwrap_or(first))
    } else {
        variations.vary(name, variable, first)
    }
}

fn add_synapse_numbers(parameters: &mut Parameters, connection: &Connection) -> Result<()> {
    for (number, parameter) in &connection.varied {
        let name = connection.parameter_name(*number);
        insert_in_range(parameters, &name, parameter.clone())?;
        match number {
            SynapseNumber::Tau => parameters.require_positive(&name)?,
            SynapseNumber::Scale => parameters.require_not_negative(&name)?,
            SynapseNumber::Reversal => {}
        }
    }
    Ok(())
}

fn insert_in_range(parameters: &mut Parameters, name: &str, parameter: Parameter) -> Result<()> {
    parameters.insert(name, parameter);
    parameters.require(name, &Expr::name(name), in_range, out_of_range)
}
