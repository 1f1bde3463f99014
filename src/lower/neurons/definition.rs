//! Takes a neuron model's text, and gives its checked equations, threshold and reset.

use indexmap::IndexMap;

use crate::equations::{Assignment, Expr, Subject, TIME, parse_assignment, parse_equation};
use crate::error::{Error, Result, suggest};
use crate::lower::expressions::{expression, is_noise};
use crate::model::builtin::{COMMON_PARAMS, NEURON_MODELS, SOFT_RESET};
use crate::model::{Model, NeuronModel, Population, Reset};

pub const MAX_VARIABLES: usize = 32;
/// The most operations and operands in an expression, with those of the expressions that it names.
const MAX_SIZE: usize = 2000;
/// The threshold of a model that has none.
const NEVER: &str = "1 < 0";
/// Names with a meaning of their own, and those that would clash with recordings.
const RESERVED: [&str; 8] = ["i", TIME, "and", "or", "spikes", "counts", "rates", "predictions"];

/// A model's expressions, which name only parameters, variables, the time, `i` and noise.
pub struct Definition<'m> {
    pub model: &'m NeuronModel,
    /// False for the user's own, even under a built-in name.
    pub is_built_in: bool,
    /// Each variable with its derivative.
    pub equations: Vec<(String, Expr)>,
    pub threshold: Expr,
    pub reset: Vec<Assignment>,
    pub held: Vec<String>,
}

/// The names that a model has declared so far.
struct Scope<'m> {
    known: Vec<&'m str>,
    /// Each named expression with its key.
    named: IndexMap<String, (String, Expr)>,
}

impl<'m> Scope<'m> {
    fn new(key: &str, model: &'m NeuronModel) -> Result<Self> {
        if !model.state.contains_key("v") || model.state.len() > MAX_VARIABLES {
            let message = format!("call the membrane potential `v`, and give at most {MAX_VARIABLES} variables");
            return Err(Error::at(format!("{key}.state"), message));
        }
        let mut scope = Self { known: COMMON_PARAMS.iter().map(|(name, _)| *name).collect(), named: IndexMap::new() };
        for (table, declared) in [("params", &model.params), ("state", &model.state)] {
            for (name, default) in declared {
                let key = format!("{key}.{table}.{name}");
                scope.check_new(&key, name)?;
                scope.resolve(&key, &expression(&key, default)?, |_| false)?;
                scope.known.push(name);
            }
        }
        Ok(scope)
    }

    fn check_new(&self, key: &str, name: &str) -> Result<()> {
        let is_taken = RESERVED.contains(&name) || self.known.contains(&name) || self.named.contains_key(name);
        if is_taken || is_noise(name) || name == "pi" {
            return Err(Error::at(key, format!("the name `{name}` is taken")).help("choose another"));
        } else if expression(key, name).ok() != Some(Expr::name(name)) {
            return Err(Error::at(key, "a name starts with a letter, and has only letters, digits and `_`"));
        }
        Ok(())
    }

    /// Puts the named expressions in their places, and checks that each name left is known or `allowed`.
    fn resolve(&self, key: &str, expr: &Expr, allowed: impl Fn(&str) -> bool) -> Result<Expr> {
        let mut expr = expr.clone();
        for replaced in 0.. {
            let found = expr.find_name(&|name| self.named.contains_key(name));
            let Some((name, (own_key, meaning))) = found.and_then(|name| self.named.get_key_value(name)) else { break };
            expr = expr.replace(name, meaning);
            if expr.size() > MAX_SIZE || replaced > MAX_SIZE {
                let message =
                    format!("`{name}` depends on itself, or leads to over {MAX_SIZE} operations and operands");
                return Err(Error::at(own_key, message));
            }
        }
        let Some(name) = expr.find_name(&|name| !self.known.contains(&name) && !allowed(name)) else {
            return Ok(expr.without_singularities());
        };
        let user = self.named.values().find(|(_, meaning)| !is_input(name) && meaning.any_name(&|used| used == name));
        let names = self.known.iter().copied().chain(["i", TIME].into_iter().filter(|name| allowed(name)));
        let nearest = suggest(name, names.chain(self.named.keys().map(|name| &**name)));
        Err(Error::at(user.map_or(key, |(key, _)| key), format!("there is no name `{name}`")).help(format!(
            "declare it under `params` or `state`, unless it is a unit such as `mV`: drop those. Or {nearest}"
        )))
    }
}

fn is_input(name: &str) -> bool {
    name == "i" || name == TIME || is_noise(name)
}

impl<'m> Definition<'m> {
    /// That of the model which the population at `key` names.
    pub fn of(whole: &'m Model, key: &str, settings: &Population) -> Result<Self> {
        let wanted = settings.model_name();
        let (model, model_key) = match (whole.models.get(wanted), NEURON_MODELS.get(wanted)) {
            (Some(own), _) => (own, format!("models.{wanted}")),
            (None, Some(built_in)) => (built_in, format!("{key}.model")),
            (None, None) => {
                let names = NEURON_MODELS.keys().chain(whole.models.keys());
                return Err(Error::unknown(format!("{key}.model"), "model", wanted, names));
            }
        };
        let mut scope = Scope::new(&model_key, model)?;
        let equations = equations(&model_key, model, &mut scope)?;

        let threshold_key = format!("{model_key}.threshold");
        let threshold = expression(&threshold_key, model.threshold.as_deref().unwrap_or(NEVER))?;
        let threshold = scope.resolve(&threshold_key, &threshold, |name| name == TIME)?;
        if !threshold.is_comparison() {
            return Err(Error::at(threshold_key, "it must be a comparison, such as `v >= 1`"));
        } else if model.threshold.is_none() && !model.reset.is_empty() {
            return Err(Error::at(format!("{model_key}.reset"), "the model has no `threshold`, so it never resets"));
        }

        let is_soft = settings.reset == Reset::Soft;
        if is_soft && !(scope.known.contains(&"v_th") && model.reset.iter().any(|text| text == SOFT_RESET[0])) {
            let message = format!("only a model with `v_th` and the reset `{}` can make it soft", SOFT_RESET[0]);
            return Err(Error::at(format!("{key}.reset"), message));
        }
        let statement = |(index, text): (usize, &String)| {
            let key = format!("{model_key}.reset.{index}");
            let text = if is_soft && text == SOFT_RESET[0] { SOFT_RESET[1] } else { text };
            let Assignment { variable, value } = parse_assignment(text).map_err(|message| Error::at(&key, message))?;
            let value = scope.resolve(&key, &value, |name| name == TIME)?;
            position(model, &key, &variable).map(|_| Assignment { variable, value })
        };
        let reset = model.reset.iter().enumerate().map(statement).collect::<Result<_>>()?;

        let held = model.hold.clone().unwrap_or(vec!["v".into()]);
        held.iter().try_for_each(|name| position(model, &format!("{model_key}.hold"), name).map(drop))?;
        for (preset, values) in &model.presets {
            let names = || scope.known.iter().filter(|name| !model.state.contains_key(**name));
            if let Some(name) = values.keys().find(|name| !names().any(|known| known == name)) {
                return Err(Error::unknown(format!("{model_key}.presets.{preset}"), "parameter", name, names()));
            }
        }
        Ok(Self { model, is_built_in: !whole.models.contains_key(wanted), equations, threshold, reset, held })
    }
}

fn position(model: &NeuronModel, key: &str, variable: &str) -> Result<usize> {
    let unknown = || {
        let help = format!("give it a first value under `state`. Or {}", suggest(variable, model.state.keys()));
        Error::at(key, format!("there is no variable `{variable}`")).help(help)
    };
    model.state.get_index_of(variable).ok_or_else(unknown)
}

/// Also adds the named expressions to `scope`.
fn equations(model_key: &str, model: &NeuronModel, scope: &mut Scope) -> Result<Vec<(String, Expr)>> {
    let mut derivatives = vec![None; model.state.len()];
    for (index, text) in model.equations.iter().enumerate() {
        let key = format!("{model_key}.equations.{index}");
        match parse_equation(text).map_err(|message| Error::at(&key, message))? {
            (Subject::Name(name), _) if model.state.contains_key(&name) => {
                return Err(Error::at(key, format!("`{name}` is a variable")).help(format!("write `d{name}/dt = ...`")));
            }
            (Subject::Name(name), meaning) => {
                scope.check_new(&key, &name)?;
                scope.named.insert(name, (key, meaning));
            }
            (Subject::Derivative(variable), derivative) => {
                if derivatives[position(model, &key, &variable)?].replace((key.clone(), derivative)).is_some() {
                    return Err(Error::at(key, format!("`{variable}` has an equation already")));
                }
            }
        }
    }
    scope.named.values().try_for_each(|(key, meaning)| scope.resolve(key, meaning, is_input).map(drop))?;
    let resolved = |(variable, derivative): (&String, Option<(String, Expr)>)| {
        let derivative = derivative.map_or(Ok(0.0.into()), |(key, expr)| scope.resolve(&key, &expr, is_input))?;
        Ok((variable.clone(), derivative))
    };
    model.state.keys().zip(derivatives).map(resolved).collect()
}
