//! Takes a neuron model and the connections onto it, and gives one system of equations for both, and its method.

use super::definition::{Definition, MAX_VARIABLES};
use crate::equations::{Assignment, Binary, Expr, Method, SpikePeak, Step, System, TIME};
use crate::error::{Error, Result};
use crate::lower::context::Context;
use crate::lower::expressions::is_noise;
use crate::lower::parameters::Parameters;
use crate::lower::synapses::connections::{Connection, SynapseNumber};
use crate::model::limits::{in_range, out_of_range};
use crate::model::{NeuronModel, Population, Refractory, Reset, Synapse};

/// The name, in the equations, of what arrives at `"current"` and pulse synapses.
pub const CURRENTS: &str = "incoming currents";
/// The noise that `i_noise` scales.
const CURRENT_NOISE: &str = "xi_ of the current";
/// The variable by which the threshold is raised in relative refractoriness.
const RISE: &str = "rel.rise";

/// The name of the parameter that holds a variable's initial value.
pub fn initial(variable: &str) -> String {
    format!("initial {variable}")
}

pub struct Equations {
    pub system: System,
    pub threshold: Expr,
    pub reset: Vec<Assignment>,
    /// No reset of the model changes what its threshold sees, so a neuron fires only when its threshold turns true.
    pub fires_on_edge: bool,
    /// The variables that stand still while a neuron is refractory.
    pub held: Vec<String>,
    /// For each incoming projection, the variable (or [`CURRENTS`]) that it adds to.
    pub arrivals: Vec<String>,
}

impl Equations {
    /// `is_given` tells whether the model, its sweep or a phase gives a value to a parameter.
    pub fn new(
        definition: Definition,
        settings: &Population,
        incoming: &[&Connection],
        resumes_first_release: bool,
        is_given: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let Definition { model, equations, threshold, reset, held, .. } = definition;
        let fires_on_edge =
            reset.is_empty() || !resumes_first_release && leaves_threshold_alone(model, &reset, &threshold);
        let holds = settings.refractory.map_or(!fires_on_edge || model.hold.is_some(), |mode| mode == Refractory::Hold);
        let mut equations = Self {
            system: System { equations, inputs: vec![CURRENTS.into(), TIME.into()], ..System::default() },
            threshold,
            fires_on_edge,
            reset,
            held: if holds { held } else { Vec::new() },
            arrivals: Vec::new(),
        };
        let mut current = Expr::name("bias") + Expr::name(CURRENTS);
        if is_given("i_noise") {
            current = current + Expr::name("i_noise") * Expr::name(CURRENT_NOISE);
        }
        equations.connect(model, incoming, current)?;
        equations.system.spike_peak = equations.spike_peak();
        if is_given("rel_rise") {
            let rise = Expr::name(RISE);
            if let Some(peak) = &mut equations.system.spike_peak {
                peak.level = peak.level.clone() + rise.clone();
            }
            equations.system.equations.push((RISE.into(), rise.clone() * -1.0 / Expr::name("tau_rel")));
            equations.threshold = equations.threshold.replace("v", &(Expr::name("v") - rise));
            equations.reset.push(Assignment { variable: RISE.into(), value: Expr::name("rel_rise") });
            equations.held.push(RISE.into());
        }
        let System { equations: derivatives, inputs, .. } = &mut equations.system;
        for (_, derivative) in derivatives {
            while let Some(noise) =
                derivative.find_name(&|name| is_noise(name) && !inputs.iter().any(|known| known == name))
            {
                inputs.push(noise.into());
            }
        }
        Ok(equations)
    }

    /// Adds the synapses' variables and currents. Projections with equal kinetics share their variables.
    fn connect(&mut self, model: &NeuronModel, incoming: &[&Connection], mut current: Expr) -> Result<()> {
        let uses_current = self.system.equations.iter().any(|(_, derivative)| derivative.any_name(&|name| name == "i"));
        for connection in incoming {
            let key = format!("projections.{}.synapse", connection.name);
            let first = incoming.iter().find(|other| other.has_kinetics_of(connection)).unwrap_or(connection);
            let (tau, reversal) = match connection.synapse.kinetics() {
                Some(kinetics) if uses_current => kinetics,
                _ => {
                    self.arrivals.push(plain_arrival(&key, model, &connection.synapse, uses_current)?);
                    continue;
                }
            };
            let output = format!("{}.{}", first.name, if reversal.is_some() { "g" } else { "i" });
            let onset = matches!(connection.synapse, Synapse::Alpha { .. }).then(|| format!("{}.onset", first.name));
            self.arrivals.push(onset.clone().unwrap_or(output.clone()));
            if first.name != connection.name {
                continue;
            }
            let (state, rate) = (Expr::name(&output), Expr::from(1.0) / connection.number(SynapseNumber::Tau, tau));
            let decay = rate.clone() * -1.0;
            let mut derivative = state.clone() * decay.clone();
            if let Some(onset) = onset {
                derivative = derivative + Expr::name(&onset) * (rate * std::f64::consts::E);
                self.system.always_exact.extend([onset.clone(), output.clone()]);
                self.system.equations.push((onset.clone(), Expr::name(&onset) * decay));
            }
            self.system.equations.push((output, derivative));
            current = match reversal {
                Some(reversal) if !in_range(reversal) => return Err(Error::at(key, out_of_range(reversal))),
                Some(reversal) => {
                    current + state * (connection.number(SynapseNumber::Reversal, reversal) - Expr::name("v"))
                }
                None => current + state,
            };
            if self.system.equations.len() > MAX_VARIABLES {
                return Err(Error::at(key, format!("its target would have more than {MAX_VARIABLES} variables"))
                    .help("projections with equal kinetics share theirs"));
            }
        }
        self.system.equations.iter_mut().for_each(|(_, derivative)| *derivative = derivative.replace("i", &current));
        Ok(())
    }

    /// The level of a threshold such as `v >= 30`, if `v` is not linear and is reset there.
    fn spike_peak(&self) -> Option<SpikePeak> {
        let Expr::Binary(Binary::Less | Binary::LessEqual, level, v) = &self.threshold else { return None };
        let names_v = |expr: &Expr| expr.any_name(&|name| name == "v");
        let reset = self.reset.iter().position(|statement| statement.variable == "v")?;
        let is_read = self.reset[..=reset].iter().any(|statement| names_v(&statement.value));
        let is_cut_off = **v == Expr::name("v") && !names_v(level) && !self.system.is_linear_in_itself("v");
        is_cut_off.then(|| SpikePeak { level: (**level).clone(), is_read })
    }

    fn default_method(&self, context: &Context) -> Method {
        // Fixed point stands for a chip, which takes one plain step.
        if context.fixed_point.is_none() && !context.model.resumes_first_release {
            return if self.system.has_exact_solution() { Method::Exact } else { Method::Splitting };
        }
        let applies = |method: &Method| self.system.step(*method, context.dt).is_some();
        [Method::Exact, Method::ExponentialEuler].into_iter().find(applies).unwrap_or(Method::Euler)
    }

    /// The method asked for, or else the most exact one that applies, with its step.
    pub fn method(
        &mut self,
        parameters: &Parameters,
        settings: &Population,
        context: &Context,
    ) -> Result<(Method, Step)> {
        let (key, asked, dt) = (format!("{}.method", parameters.key), settings.method, context.dt);
        let is_scheduled = |name: &&str| parameters.get(name).is_some_and(|parameter| !parameter.is_constant());
        self.system.scheduled = parameters.names().into_iter().filter(is_scheduled).map(String::from).collect();
        // Finding a spike's time within a step takes a division, which fixed point does not have.
        self.system.spike_peak.take_if(|_| context.fixed_point.is_some());
        if asked.is_none() && self.system.multiplies(is_noise) {
            return Err(Error::at(key, "the noise depends on the state, so the method decides what it means")
                .help("set \"euler\" for Itô's meaning, or \"rk4\" for Stratonovich's"));
        }
        let method = asked.unwrap_or_else(|| self.default_method(context));
        let step = self.system.step(method, dt).ok_or_else(|| {
            Error::at(&key, "the equations are not linear enough for this method").help("leave it out, or use \"rk4\"")
        })?;
        // Past these multiples of a time constant a decay grows instead, and resets could hide that as spikes.
        let stable_up_to = match method {
            Method::Euler => 2.0,
            Method::Rk4 => 2.78,
            Method::Exact | Method::ExponentialEuler | Method::Splitting => return Ok((method, step)),
        };
        for (increment, (variable, _)) in step.increments.iter().zip(&self.system.equations) {
            if parameters.largest(&(Expr::from(0.0) - increment.decay.clone())) >= stable_up_to {
                let message =
                    format!("`{variable}` would blow up: `dt` is at least {stable_up_to} times its time constant");
                return Err(Error::at(key, message).help("use a smaller `dt`, or leave the method out"));
            }
        }
        Ok((method, step))
    }

    /// Refuses a reset that leaves `v` at its threshold, where the parameters alone tell, unless `v` can fall
    /// while the neuron is refractory.
    pub fn check_reset(
        &self,
        parameters: &Parameters,
        settings: &Population,
        model: &NeuronModel,
        is_built_in: bool,
    ) -> Result<()> {
        let is_always_refractory = parameters.largest(&(Expr::name("t_ref") * -1.0)) < 0.0;
        if is_always_refractory && settings.reset == Reset::Hard && !self.held.iter().any(|held| held == "v") {
            return Ok(());
        }
        let message = |_| "the reset is not below the threshold, so a neuron that fires would never stop".into();
        if is_built_in && model.params.contains_key("v_reset") {
            let blamed =
                ["v_reset", "v_rest"].into_iter().find(|name| settings.params.contains_key(*name)).unwrap_or("v_th");
            (parameters.require(blamed, &(Expr::name("v_th") - Expr::name("v_reset")), |gap| gap > 0.0, message))
                .map_err(|error| {
                    error.help(format!(
                        "unless given, `v_reset` is {} and `v_th` is {}",
                        model.params["v_reset"], model.params["v_th"]
                    ))
                })?;
        }
        let Some(last) = self.reset.iter().rfind(|statement| statement.variable == "v") else { return Ok(()) };
        let still_crossed = self.threshold.replace("v", &last.value);
        if still_crossed.any_name(&|name| parameters.get(name).is_none()) {
            return Ok(());
        }
        parameters.require("", &still_crossed, |holds| holds == 0.0, message)
    }
}

/// Whether a spike changes none of the variables that the threshold compares, so that it would stay true.
fn leaves_threshold_alone(model: &NeuronModel, reset: &[Assignment], threshold: &Expr) -> bool {
    let compares = |variable: &String| threshold.any_name(&|name| name == variable);
    model.state.keys().any(compares) && !reset.iter().any(|statement| compares(&statement.variable))
}

/// Where a synapse with no variable of its own adds.
fn plain_arrival(key: &str, model: &NeuronModel, synapse: &Synapse, uses_current: bool) -> Result<String> {
    let name = match synapse {
        Synapse::Delta => "v",
        Synapse::Target(name) => name,
        _ if uses_current => return Ok(CURRENTS.into()),
        _ => return Err(Error::at(key, "this makes a current, but the target's equations have no `i`")),
    };
    let unknown = || Error::unknown(key, "variable", name, model.state.keys());
    model.state.contains_key(name).then(|| name.into()).ok_or_else(unknown)
}
