//! A population's equations: those of its model and of its synapses, read, checked and given their parameters.

use super::FieldId;
use super::build::{Draft, Given, expression};
use super::limits::{in_range, out_of_range, positive};
use super::parameters::Parameters;
use super::projections::Link;
use crate::equations::{Assignment, Expr, Method, Step, System, parse_assignment, parse_derivative};
use crate::error::{Error, Result};
use crate::model::builtin::{COMMON_PARAMS, NEURON_MODELS, SOFT_RESET};
use crate::model::{Model, NeuronModel, Population, Reset, Synapse};

/// The name, in the equations, of what arrives at `"current"` synapses.
pub(super) const CURRENTS: &str = "incoming currents";
const MAX_VARIABLES: usize = 32;
/// The input, the common parameters, and what would clash with the names of recordings.
const RESERVED: [&str; 5] = ["i", "bias", "t_ref", "spikes", "counts"];

/// The name of the parameter that holds a variable's initial value.
pub(super) fn initial(variable: &str) -> String {
    format!("initial {variable}")
}

pub(super) struct Equations {
    pub system: System,
    pub threshold: Expr,
    pub reset: Vec<Assignment>,
    /// What arrives in a step, and the variable (or [`CURRENTS`]) that it adds to, in the order of the projections.
    pub arrivals: Vec<(FieldId, String)>,
}

/// The model that a population names, with the key at which its faults lie.
pub(super) fn find_model<'m>(model: &'m Model, key: &str, settings: &Population) -> Result<(&'m NeuronModel, String)> {
    let (wanted, key) = (settings.model.as_deref().unwrap_or("lif"), format!("{key}.model"));
    match (model.models.get(wanted), NEURON_MODELS.get(wanted)) {
        (Some(own), _) => Ok((own, format!("models.{wanted}"))),
        (None, Some(built_in)) => Ok((built_in, key)),
        (None, None) => Err(Error::unknown(key, "model", wanted, NEURON_MODELS.keys().chain(model.models.keys()))),
    }
}

fn check_names(key: &str, expr: &Expr, known: &[&str]) -> Result<()> {
    expr.find_name(&|name| !known.contains(&name)).map_or(Ok(()), |name| Err(Error::unknown(key, "name", name, known)))
}

/// Checks the parameters and variables, and returns their names and those that every model has.
fn declared_names<'m>(key: &str, model: &'m NeuronModel) -> Result<Vec<&'m str>> {
    if !model.state.contains_key("v") || model.state.len() > MAX_VARIABLES {
        return Err(Error::at(
            format!("{key}.state"),
            format!("give `v`, and at most {MAX_VARIABLES} variables in all"),
        ));
    }
    let mut known: Vec<&str> = COMMON_PARAMS.iter().map(|(name, _)| *name).collect();
    for (table, declared) in [("params", &model.params), ("state", &model.state)] {
        for (name, default) in declared {
            let key = format!("{key}.{table}.{name}");
            if expression(&key, name).ok() != Some(Expr::name(name)) {
                return Err(Error::at(key, "a name starts with a letter, and has only letters, digits and `_`"));
            } else if RESERVED.contains(&&**name) || known.contains(&&**name) {
                return Err(Error::at(key, format!("the name `{name}` is taken")).help("choose another"));
            }
            check_names(&key, &expression(&key, default)?, &known)?;
            known.push(name);
        }
    }
    Ok(known)
}

impl Equations {
    pub fn new(
        key: &str,
        (model, model_key): (&NeuronModel, &str),
        settings: &Population,
        incoming: &[&Link],
    ) -> Result<Self> {
        let known = declared_names(model_key, model)?;
        let no_variable = |key: &str, name: &str| Error::unknown(key, "variable", name, model.state.keys());
        let mut derivatives: Vec<Option<Expr>> = vec![None; model.state.len()];
        for (index, text) in model.equations.iter().enumerate() {
            let key = format!("{model_key}.equations.{index}");
            let (variable, derivative) = parse_derivative(text).map_err(|message| Error::at(&key, message))?;
            check_names(&key, &derivative, &[&known[..], &["i"]].concat())?;
            let position = model.state.get_index_of(&variable).ok_or_else(|| no_variable(&key, &variable))?;
            if derivatives[position].replace(derivative).is_some() {
                return Err(Error::at(key, format!("`{variable}` has an equation already")));
            }
        }
        let threshold_key = format!("{model_key}.threshold");
        let threshold = expression(&threshold_key, &model.threshold)?;
        check_names(&threshold_key, &threshold, &known)?;
        if !matches!(&threshold, Expr::Binary(op, ..) if op.comparison().is_some()) {
            return Err(Error::at(threshold_key, "it must be a comparison, such as `v >= 1`"));
        }
        let is_soft = settings.reset == Reset::Soft;
        if is_soft && !(known.contains(&"v_th") && model.reset.iter().any(|text| text == SOFT_RESET[0])) {
            let message = format!("only a model with `v_th` and the reset `{}` can make it soft", SOFT_RESET[0]);
            return Err(Error::at(format!("{key}.reset"), message));
        }
        let statement = |(index, text): (usize, &String)| {
            let (key, text) = (
                format!("{model_key}.reset.{index}"),
                if is_soft && text == SOFT_RESET[0] { SOFT_RESET[1] } else { text },
            );
            let statement = parse_assignment(text).map_err(|message| Error::at(&key, message))?;
            check_names(&key, &statement.value, &known)?;
            if model.state.contains_key(&statement.variable) {
                Ok(statement)
            } else {
                Err(no_variable(&key, &statement.variable))
            }
        };
        let reset = model.reset.iter().enumerate().map(statement).collect::<Result<_>>()?;

        let uses_current = derivatives.iter().flatten().any(|derivative| derivative.any_name(&|name| name == "i"));
        let equations = model.state.keys().cloned().zip(derivatives.into_iter().map(|expr| expr.unwrap_or(0.0.into())));
        let system = System { equations: equations.collect(), inputs: &[CURRENTS] };
        let mut equations = Self { system, threshold, reset, arrivals: Vec::new() };
        equations.connect(model, incoming, uses_current)?;
        Ok(equations)
    }

    /// Adds the synapses' variables and currents. Projections with equal kinetics share a variable.
    fn connect(&mut self, model: &NeuronModel, incoming: &[&Link], uses_current: bool) -> Result<()> {
        let mut current = Expr::name("bias") + Expr::name(CURRENTS);
        for link in incoming {
            let key = format!("projections.{}.synapse", link.name);
            let first = incoming.iter().find(|other| other.synapse == link.synapse).unwrap_or(link);
            let (variable, tau) = match &link.synapse {
                Synapse::Delta => ("v".into(), None),
                Synapse::Target(name) if model.state.contains_key(name) => (name.clone(), None),
                Synapse::Target(name) => return Err(Error::unknown(key, "variable", name, model.state.keys())),
                _ if !uses_current => {
                    return Err(Error::at(key, "this makes a current, but the target's equations have no `i`"));
                }
                Synapse::Current => (CURRENTS.into(), None),
                Synapse::Exponential { tau } => (format!("{}.i", first.name), Some(*tau)),
                Synapse::Conductance { tau, .. } => (format!("{}.g", first.name), Some(*tau)),
            };
            if let Some(tau) = tau.filter(|_| first.name == link.name) {
                let state = Expr::name(&variable);
                self.system
                    .equations
                    .push((variable.clone(), state.clone() * (-1.0 / positive(&format!("{key}.tau"), tau)?)));
                current = current
                    + match link.synapse {
                        Synapse::Conductance { reversal, .. } if !in_range(reversal) => {
                            return Err(Error::at(key, out_of_range(reversal)));
                        }
                        Synapse::Conductance { reversal, .. } => state * (Expr::from(reversal) - Expr::name("v")),
                        _ => state,
                    };
            }
            if self.system.equations.len() > MAX_VARIABLES {
                return Err(Error::at(key, format!("its target would have more than {MAX_VARIABLES} variables"))
                    .help("projections with equal kinetics share one"));
            }
            self.arrivals.push((link.received, variable));
        }
        self.system.equations.iter_mut().for_each(|(_, derivative)| *derivative = derivative.replace("i", &current));
        Ok(())
    }

    /// The method asked for, or else the most exact one that applies, with its step.
    pub fn method(&self, parameters: &Parameters, asked: Option<Method>, dt: f64) -> Result<(Method, Step)> {
        let key = format!("{}.method", parameters.key);
        let applies = |method: &Method| self.system.step(*method, dt).is_some();
        let best = || [Method::Exact, Method::ExponentialEuler].into_iter().find(applies).unwrap_or(Method::Euler);
        let method = asked.unwrap_or_else(best);
        let step = self.system.step(method, dt).ok_or_else(|| {
            Error::at(&key, "the equations are not linear enough for this method").help("leave it out, or use \"rk4\"")
        })?;
        // Past these multiples of a time constant a decay grows instead, and resets could hide that as spikes.
        let stable_up_to = match method {
            Method::Euler => 2.0,
            Method::Rk4 => 2.78,
            Method::Exact | Method::ExponentialEuler => return Ok((method, step)),
        };
        for (increment, (variable, _)) in step.increments.iter().zip(&self.system.equations) {
            if parameters.largest(&(Expr::from(0.0) - increment.decay.clone())) >= stable_up_to {
                let message =
                    format!("`{variable}` would blow up: `dt` is at least {stable_up_to} times its time constant");
                return Err(Error::at(key, message)
                    .help("use a smaller `dt`, or \"exact\" or \"exponential_euler\" if they apply"));
            }
        }
        Ok((method, step))
    }

    /// Refuses a reset that leaves `v` at its threshold, where the parameters alone tell.
    pub fn check_reset(&self, parameters: &Parameters, settings: &Population) -> Result<()> {
        let message = |_| "the reset is not below the threshold, so a neuron that fires would never stop".into();
        let built_in = NEURON_MODELS.get(settings.model.as_deref().unwrap_or("lif"));
        if built_in.is_some_and(|model| model.params.contains_key("v_reset")) {
            let blamed =
                ["v_reset", "v_rest"].into_iter().find(|name| settings.params.contains_key(*name)).unwrap_or("v_th");
            return (parameters.require(
                blamed,
                &(Expr::name("v_th") - Expr::name("v_reset")),
                |gap| gap > 0.0,
                message,
            ))
            .map_err(|error| error.help("`v_reset` is `v_rest` unless given, and `v_th` is 1"));
        }
        let Some(last) = self.reset.iter().rfind(|statement| statement.variable == "v") else { return Ok(()) };
        let still_crossed = self.threshold.replace("v", &last.value);
        if still_crossed.any_name(&|name| parameters.get(name).is_none()) {
            return Ok(());
        }
        parameters.require("", &still_crossed, |holds| holds == 0.0, message)
    }
}

/// The model's parameters, and its initial values as further ones.
pub(super) fn parameters(
    draft: &mut Draft,
    name: &str,
    settings: &Population,
    model: &NeuronModel,
) -> Result<Parameters> {
    let key = format!("populations.{name}");
    let size = settings.size as usize;
    let params = Given { owner: name, key: format!("{key}.params"), values: &settings.params, size };
    let init = Given { owner: name, key: format!("{key}.init"), values: &settings.init, size };
    let defaults =
        COMMON_PARAMS.iter().copied().chain(model.params.iter().map(|(name, default)| (&**name, &**default)));
    let variables = || model.state.keys().map(String::as_str);
    let kind = format!("`{}` parameter", settings.model.as_deref().unwrap_or("lif"));
    params.check_names(&kind, defaults.clone().map(|(name, _)| name))?;
    init.check_names("variable", variables())?;
    for kept in &settings.keep {
        if !model.state.contains_key(kept) {
            return Err(Error::unknown(format!("{key}.keep"), "variable", kept, variables()));
        }
        if let Some(phase) = draft.plan.phases.iter().find(|phase| phase.frozen && kept == "v") {
            return Err(Error::at(
                format!("{key}.keep"),
                format!("the frozen phase `{}` would hold `v` still", phase.name),
            )
            .help("do not keep `v`, or stop learning with a rule's `lr` set to 0 instead"));
        }
    }

    let mut parameters = draft.no_parameters(&key);
    draft.define(&mut parameters, &params, defaults)?;
    for (variable, default) in &model.state {
        let default = variables()
            .fold(expression(&key, default)?, |expr, other| expr.replace(other, &Expr::name(&initial(other))));
        let first = draft.parameter(&parameters, &init, variable, &default)?;
        let first = if settings.keep.contains(variable) {
            draft.variations.swept(&format!("{name}.{variable}")).unwrap_or(first)
        } else {
            draft.vary(name, variable, first)?
        };
        let name = initial(variable);
        parameters.insert(&name, first);
        parameters.require(&name, &Expr::name(&name), in_range, out_of_range)?;
    }
    parameters.require_not_negative("t_ref")?;
    Ok(parameters)
}
