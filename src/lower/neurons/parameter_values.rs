//! Takes a population's settings, and gives its parameters, with the initial values and the synapses' numbers as further ones.

use super::system::initial;
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::lower::context::Context;
use crate::lower::expressions::expression;
use crate::lower::parameters::{Parameter, Parameters};
use crate::lower::synapses::connections::{Connection, SynapseNumber};
use crate::lower::values::{GivenValues, Purpose};
use crate::lower::variations::Variations;
use crate::model::builtin::COMMON_PARAMS;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{NeuronModel, Population};

/// The model's parameters, and its initial values as further ones.
pub fn population_parameters(
    context: &Context,
    variations: &mut Variations,
    index: usize,
    name: &str,
    settings: &Population,
    model: &NeuronModel,
    incoming: &[&Connection],
) -> Result<Parameters> {
    let key = format!("populations.{name}");
    let size = settings.size as usize;
    let mut values = settings.params.clone();
    if let Some(name) = &settings.preset {
        let unknown = || Error::unknown(format!("{key}.preset"), "preset", name, model.presets.keys());
        for (parameter, value) in model.presets.get(name).ok_or_else(unknown)? {
            values.entry(parameter.clone()).or_insert((*value).into());
        }
    }
    let params =
        GivenValues { owner: name, key: format!("{key}.params"), values: &values, size, purpose: Purpose::Parameter };
    let init = GivenValues {
        owner: name,
        key: format!("{key}.init"),
        values: &settings.init,
        size,
        purpose: Purpose::InitialState,
    };
    let defaults =
        COMMON_PARAMS.iter().copied().chain(model.params.iter().map(|(name, default)| (&**name, &**default)));
    let variables = || model.state.keys().map(String::as_str);
    let kind = format!("`{}` parameter", settings.model_name());
    params.check_names(&kind, defaults.clone().map(|(name, _)| name))?;
    init.check_names("variable", variables())?;
    for kept in &settings.keep {
        if !model.state.contains_key(kept) {
            return Err(Error::unknown(format!("{key}.keep"), "variable", kept, variables()));
        }
        if let Some(phase) = context.phases.iter().find(|phase| phase.mode.is_frozen[index] && kept == "v") {
            return Err(Error::at(
                format!("{key}.keep"),
                format!("the frozen phase `{}` would hold `v` still", phase.name),
            )
            .help("do not keep `v`, or stop learning with a rule's `lr` set to 0 instead"));
        }
    }

    let mut parameters = context.no_parameters(&key);
    params.define(context, variations, &mut parameters, defaults)?;
    for (variable, default) in &model.state {
        let default = variables()
            .fold(expression(&key, default)?, |expr, other| expr.replace(other, &Expr::name(&initial(other))));
        let first = init.parameter(context, variations, &parameters, variable, &default)?;
        let (is_kept, saved) = (settings.keep.contains(variable), format!("{name}.{variable}.final"));
        let is_wanted = is_kept || context.loaded_run.has_array(&saved);
        let loaded = if is_wanted { context.loaded_run.trial(name, true, &saved, &[size])? } else { None };
        let first = loaded.map_or(first, |values| Parameter::new("load", Table::from_fn(1, size, |_, k| values[k])));
        let first = match is_kept {
            true => variations.swept(&format!("{name}.{variable}")).unwrap_or(first),
            false => variations.vary(name, variable, first)?,
        };
        let name = initial(variable);
        parameters.insert(&name, first);
        parameters.require(&name, &Expr::name(&name), in_range, out_of_range)?;
    }
    for (connection, (number, parameter)) in
        incoming.iter().flat_map(|connection| connection.varied.iter().map(move |own| (connection, own)))
    {
        let name = connection.parameter_name(*number);
        parameters.insert(&name, parameter.clone());
        parameters.require(&name, &Expr::name(&name), in_range, out_of_range)?;
        match *number {
            SynapseNumber::Tau => parameters.require(
                &name,
                &Expr::name(&name),
                |x| x > 0.0,
                |x| format!("must be above 0, but is {x}"),
            )?,
            SynapseNumber::Scale => parameters.require_not_negative(&name)?,
            SynapseNumber::Reversal => {}
        }
    }
    parameters.require_not_negative("t_ref")?;
    Ok(parameters)
}
