//! Takes a population's settings and its connections, and gives its equations, parameters and method. It makes no fields.

use std::sync::Arc;

use super::calibration;
use super::definition::Definition;
use super::parameter_values::population_parameters;
use super::sensitivity::{self, Sensitivity};
use super::spec::PopulationSpec;
use super::system::Equations;
use crate::equations::{Method, Step};
use crate::error::Result;
use crate::ir::{DeadBand, Table, TimeConstant};
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;
use crate::lower::synapses::connections::{Connection, SynapseNumber};
use crate::lower::synapses::network::TargetResponse;
use crate::lower::values;
use crate::lower::variations::Variations;
use crate::model::builtin::LEAKY_INTEGRATORS;

/// A population's equations, ready to be written on tapes.
pub struct Solver {
    pub parameters: Arc<Parameters>,
    pub equations: Equations,
    pub method: Method,
    /// What the method makes of the equations.
    pub step: Step,
    /// How many of the variables are the model's. The others are those of synapses.
    pub own_variables: usize,
    pub silenced: Table<bool>,
    pub has_threshold: bool,
    pub can_diverge: bool,
}

/// What later stages and the reports need to know of the equations.
#[derive(Default)]
pub struct Analysis {
    /// With the index of each incoming connection.
    pub responses: Vec<(usize, TargetResponse)>,
    pub dead_bands: Vec<DeadBand>,
    pub time_constants: Vec<(String, TimeConstant)>,
}

impl Solver {
    pub fn new(context: &Context, variations: &mut Variations, spec: PopulationSpec) -> Result<(Self, Analysis)> {
        let PopulationSpec { name, settings, incoming, .. } = spec;
        let key = format!("populations.{name}");
        let definition = Definition::of(context.model, &key, settings)?;
        let Definition { model, is_built_in, .. } = definition;
        let mut parameters = population_parameters(context, variations, spec, model)?;

        let preset = settings.preset.as_ref().map(|preset| &model.presets[preset]);
        let is_given = |parameter: &str| {
            settings.params.contains_key(parameter)
                || preset.is_some_and(|preset| preset.contains_key(parameter))
                || variations.mentions(&format!("{name}.{parameter}"))
        };
        let mut equations =
            Equations::new(definition, settings, incoming, context.model.resumes_first_release, is_given)?;
        let silenced = match &settings.silenced {
            Some(neurons) => values::selected(context, &format!("{key}.silenced"), neurons, settings.size as usize)?,
            None => Table::uniform(false),
        };
        equations.check_reset(&parameters, settings, model, is_built_in)?;

        let (mut analysis, own_variables) = (Analysis::default(), model.state.len());
        if let Some(format) = context.fixed_point {
            let (method, step) = equations.method(&parameters, settings, context)?;
            let own = &step.increments[..own_variables];
            analysis.dead_bands = calibration::dead_bands(context, name, &parameters, &equations, format, method);
            analysis.time_constants =
                calibration::recalibrate(context, name, &mut parameters, &mut equations, method, own)?;
        }
        analysis.responses = responses(context, &parameters, &equations, incoming);
        let (method, step) = equations.method(&parameters, settings, context)?;

        let is_leaky = is_built_in && LEAKY_INTEGRATORS.contains(&settings.model_name());
        let has_conductance = incoming.iter().any(|connection| connection.synapse.is_conductance());
        let solver = Self {
            parameters: Arc::new(parameters),
            equations,
            method,
            step,
            own_variables,
            silenced,
            has_threshold: model.threshold.is_some(),
            can_diverge: (!is_leaky || has_conductance) && context.fixed_point.is_none(),
        };
        Ok((solver, analysis))
    }

    /// For each variable, `dt` as a share of its time constant.
    pub fn step_shares(&self) -> Vec<Table<f64>> {
        let is_solved = matches!(self.method, Method::Exact | Method::ExponentialEuler);
        let share = |decay: f64| if is_solved { -libm::log1p(decay.max(-1.0 + 1e-15)) } else { -decay };
        self.step.increments.iter().map(|step| self.parameters.evaluate(&step.decay, 0).map(share)).collect()
    }
}

fn responses(
    context: &Context,
    parameters: &Parameters,
    equations: &Equations,
    incoming: &[&Connection],
) -> Vec<(usize, TargetResponse)> {
    let exciting_reversal = sensitivity::exciting_reversal(parameters);
    let response = |(connection, arrival): (&&Connection, &String)| {
        let weight_effect = connection.is_plastic.then(|| {
            let largest_scale = parameters.largest(&connection.number(SynapseNumber::Scale, 1.0));
            Sensitivity::new(context, parameters, equations).to_arrival(arrival) * largest_scale
        });
        (connection.index, TargetResponse { exciting_reversal, weight_effect })
    };
    incoming.iter().zip(&equations.arrivals).map(response).collect()
}
