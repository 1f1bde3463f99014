//! Takes the model and its planned projections, and refuses settings that cannot act.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::context::Context;
use super::expressions::expression;
use super::variations::Variations;
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::ir::Projection;
use crate::lower::neurons::definition::Definition;
use crate::model::builtin::{COMMON_PARAMS, RULES};
use crate::model::{Pairing, Plasticity, Population, SameStep, Value, WinnerTakeAll};

/// It runs last, when the model has passed every other check.
pub fn check(context: &Context, variations: &Variations, projections: &[Projection]) -> Result<()> {
    let model = context.model;
    for (name, population) in &model.populations {
        let definition = Definition::of(model, &format!("populations.{name}"), population)?;
        check_firing(variations, name, population, &definition)?;
        check_neuron_parameters(context, variations, name, population, &definition)?;
    }
    for (index, (name, projection)) in model.projections.iter().enumerate() {
        if let Some(plasticity) = &projection.plasticity {
            check_rule(context, variations, name, plasticity)?;
            check_changes_to_rule(context, variations, &projections[index], index)?;
        }
    }
    Ok(())
}

/// The expressions that a result depends on.
struct Uses(Vec<Expr>);

impl Uses {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|expr| expr.any_name(&|used| used == name))
    }

    /// Adds those of `formulas` that apply and are used. Each may name those before it.
    fn follow(&mut self, formulas: &IndexMap<String, String>, is_replaced: impl Fn(&str) -> bool) -> Result<()> {
        for (name, formula) in formulas.iter().rev() {
            if self.has(name) && !is_replaced(name) {
                self.0.push(expression(name, formula)?);
            }
        }
        Ok(())
    }
}

/// The values that a population or a rule gives to its parameters.
struct Settings<'a> {
    variations: &'a Variations,
    owner: &'a str,
    key: String,
    /// With the number, if it is the same for all.
    given: BTreeMap<&'a str, Option<f64>>,
}

impl Settings<'_> {
    fn replaces_default(&self, name: &str) -> bool {
        self.given.contains_key(name) || self.variations.is_swept(&format!("{}.{name}", self.owner))
    }

    /// The key that moves a parameter from its default, if there is one.
    fn key_that_moves(&self, name: &str, default: &str) -> Option<String> {
        let is_moved = self.given.get(name).is_some_and(|number| number.is_none() || *number != default.parse().ok());
        let varied = self.variations.key_of(&format!("{}.{name}", self.owner));
        varied.or(is_moved.then(|| format!("{}.{name}", self.key)))
    }
}

fn check_firing(variations: &Variations, name: &str, population: &Population, definition: &Definition) -> Result<()> {
    let has_period = population.params.contains_key("t_ref")
        || population.preset.iter().any(|preset| definition.model.presets[preset].contains_key("t_ref"))
        || variations.mentions(&format!("{name}.t_ref"));
    let never_fires = definition.model.threshold.is_none();
    let resets_v = definition.reset.iter().any(|statement| statement.variable == "v");
    const NO_THRESHOLD: &str = "the model has no `threshold`, so its neurons never compete";
    let (key, message) = if population.refractory.is_some() && !has_period {
        ("refractory", "it says what happens during `t_ref`, and the population has none")
    } else if population.winner_take_all != WinnerTakeAll::Off && never_fires {
        ("winner_take_all", NO_THRESHOLD)
    } else if population.winners.is_some() && never_fires {
        ("winners", NO_THRESHOLD)
    } else if population.winner_take_all == WinnerTakeAll::ResetAll && !resets_v {
        ("winner_take_all", "\"reset_all\" applies the reset of `v`, and the model has none")
    } else {
        return Ok(());
    };
    Err(Error::at(format!("populations.{name}.{key}"), message).help("add what is missing, or remove this key"))
}

fn check_neuron_parameters(
    context: &Context,
    variations: &Variations,
    name: &str,
    population: &Population,
    definition: &Definition,
) -> Result<()> {
    let Definition { model, equations, threshold, reset, .. } = definition;
    let number = |value: &Value| if let Value::Number(number) = value { Some(*number) } else { None };
    let given = population.params.iter().map(|(name, value)| (&**name, number(value))).collect();
    let settings = Settings { variations, owner: name, key: format!("populations.{name}.params"), given };
    let preset = population.preset.as_ref().map(|preset| &model.presets[preset]);
    let is_given = |name: &str| settings.replaces_default(name) || preset.is_some_and(|set| set.contains_key(name));

    let derivatives = equations.iter().map(|(_, derivative)| derivative);
    let resets = reset.iter().map(|statement| &statement.value);
    let mut uses = Uses(derivatives.chain(resets).chain([threshold]).cloned().collect());
    uses.0.extend(model.state.keys().map(|variable| Expr::name(variable)));
    uses.follow(&model.state, |variable| population.init.contains_key(variable))?;
    uses.follow(&model.params, is_given)?;

    let has_rise = is_given("rel_rise") || variations.mentions(&format!("{name}.rel_rise"));
    let own = model.params.iter().map(|(name, default)| (&**name, &**default));
    for (parameter, default) in COMMON_PARAMS.iter().copied().chain(own).filter(|(name, _)| !uses.has(name)) {
        let (acts, cause) = match parameter {
            "bias" | "i_noise" => (uses.has("i"), "it adds to the current `i`, which the equations do not use"),
            "t_ref" => (model.threshold.is_some(), "the model has no `threshold`, so it is never refractory"),
            "rel_rise" => (threshold.any_name(&|name| name == "v"), "the model has no `threshold` on `v` to raise"),
            "tau_rel" => (has_rise, "it is the time constant of `rel_rise`, which is not given"),
            // The layers of a NIR graph all state the step that they were trained with.
            "step" if settings.given.get(parameter) == Some(&Some(context.dt)) => continue,
            _ => (false, "no equation, threshold, reset or default that applies uses it"),
        };
        if let Some(key) = settings.key_that_moves(parameter, default).filter(|_| !acts) {
            return Err(does_nothing(key, parameter, cause));
        }
    }
    Ok(())
}

fn does_nothing(key: String, parameter: &str, cause: &str) -> Error {
    Error::at(key, format!("`{parameter}` would do nothing: {cause}")).help("add what is missing, or remove this key")
}

fn check_rule(context: &Context, variations: &Variations, name: &str, plasticity: &Plasticity) -> Result<()> {
    let key = format!("projections.{name}.plasticity");
    let rule = context.model.rules.get(&plasticity.rule).unwrap_or_else(|| &RULES[&plasticity.rule]);
    let product = |text: &Option<String>| expression(&key, text.as_deref().unwrap_or("0"));
    let (up, down) = (product(&rule.up)?, product(&rule.down)?);
    let potentiates_by_trace = up.any_name(&|name| rule.source_traces.contains_key(name));
    let mut uses = Uses(vec![up, down]);
    let has_traces = rule.source_traces.keys().chain(rule.target_traces.keys()).any(|trace| uses.has(trace));
    if plasticity.pairing != Pairing::All && !has_traces {
        return Err(does_nothing(format!("{key}.pairing"), "pairing", "the rule uses no trace"));
    } else if plasticity.same_step != SameStep::Ignore && !potentiates_by_trace {
        return Err(does_nothing(format!("{key}.same_step"), "same_step", "`up` uses no trace of the source"));
    }

    let given = plasticity.params.iter().map(|(name, number)| (&**name, Some(*number))).collect();
    let settings = Settings { variations, owner: name, key, given };
    uses.follow(&rule.source_traces, |_| false)?;
    uses.follow(&rule.target_traces, |_| false)?;
    uses.follow(&rule.params, |name| settings.replaces_default(name))?;
    let required = rule.required.iter().map(|name| (&**name, ""));
    for (parameter, default) in required.chain(rule.params.iter().map(|(name, default)| (&**name, &**default))) {
        if let Some(key) = settings.key_that_moves(parameter, default).filter(|_| !uses.has(parameter)) {
            return Err(does_nothing(key, parameter, "neither `up` nor `down` depends on it"));
        }
    }
    Ok(())
}

/// Refuses a sweep of a rule that never learns, and a phase's change to one that has stopped for good.
fn check_changes_to_rule(
    context: &Context,
    variations: &Variations,
    projection: &Projection,
    index: usize,
) -> Result<()> {
    let name = &projection.name;
    let last = context.phases.iter().rfind(|phase| phase.mode.learns[index]);
    let end = last.map_or(0, |phase| phase.start + phase.episodes);
    let parameters = projection.rule.iter().flat_map(|rule| &rule.parameters);
    for parameter in parameters.map(String::as_str).chain(["norm"]) {
        let target = format!("{name}.{parameter}");
        if let Some(key) = variations.key_of(&target).filter(|_| last.is_none()) {
            return Err(does_nothing(key, parameter, &format!("`{name}` does not learn in any phase")));
        }
        if let Some((_, key)) = variations.changes(&target).into_iter().find(|(episode, _)| *episode >= end) {
            return Err(does_nothing(key.into(), parameter, &format!("`{name}` does not learn from this phase on")));
        }
    }
    Ok(())
}
