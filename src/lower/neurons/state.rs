//! Plans the populations: their equations, methods and fields.

use std::sync::Arc;

use super::calibration;
use super::definition::Definition;
use super::sensitivity::{Sensitivity, exciting_reversal};
use super::system::{self, Equations, initial};
use super::winners::Contest;
use crate::equations::{Expr, Method, TRUE, word};
use crate::error::Result;
use crate::ir::{FieldId, GroupId, Plan, Role, Table, Variable};
use crate::lower::builder::Draft;
use crate::lower::compiler::Compiler;
use crate::lower::fixed_point::Rewriting;
use crate::lower::parameters::Parameters;
use crate::lower::synapses::connections::Link;
use crate::model::builtin::NEURON_MODELS;
use crate::model::{self, WinnerTakeAll};

pub fn fixed_point_compiler<'d, 'm>(
    draft: &'d mut Draft<'m>,
    group: GroupId,
    parameters: &Arc<Parameters>,
    overflows: Option<FieldId>,
) -> Compiler<'d, 'm> {
    let rewriting = draft.plan.fixed_point.zip(overflows);
    let mut compiler = Compiler::new(draft, group, parameters);
    compiler.rewriting =
        rewriting.map(|(format, overflows)| Rewriting { format, overflows, exempt: Default::default() });
    compiler
}

/// A population's equations and fields.
pub struct Neurons<'a> {
    pub settings: &'a model::Population,
    pub incoming: Vec<&'a Link>,
    /// A mask.
    pub silenced: Table<u32>,
    pub mute: Table<bool>,
    pub group: GroupId,
    pub parameters: Arc<Parameters>,
    pub equations: Equations,
    pub method: Method,
    pub step_shares: Vec<Table<f64>>,
    pub answers: Option<[FieldId; 2]>,
    /// One for each equation.
    pub variables: Vec<Variable>,
    /// How many of them are the model's.
    pub own_variables: usize,
    /// Whether the threshold held in the last step, in a model with no reset.
    pub above: Option<FieldId>,
    pub watch: Option<FieldId>,
    pub overflows: Option<FieldId>,
    /// The first step in which each neuron may fire again, if any has a refractory period.
    pub ready_at: Option<FieldId>,
    /// The share of a step that each neuron has to make up after a spike, if the method places spikes within a step.
    pub lag: Option<FieldId>,
    pub contest: Option<Contest>,
    /// The neurons that reach threshold, where they compete.
    pub rivals: Option<FieldId>,
    pub fired: FieldId,
    pub count: FieldId,
    pub total: FieldId,
    pub spike_hash: FieldId,
}

impl<'a> Neurons<'a> {
    pub fn new(
        draft: &mut Draft,
        name: &str,
        settings: &'a model::Population,
        source: usize,
        incoming: Vec<&'a Link>,
    ) -> Result<Self> {
        let key = format!("populations.{name}");
        let definition = Definition::of(draft.model, &key, settings)?;
        let (model, projections) = (definition.model, &draft.model.projections);
        let is_plastic = |link: &Link| projections[&link.name].plasticity.is_some();
        let mut parameters = system::parameters(draft, name, settings, model, &incoming)?;
        let preset = settings.preset.as_ref().map(|preset| &model.presets[preset]);
        let mut equations =
            Equations::new(definition, settings, &incoming, draft.model.resumes_first_release, |parameter| {
                settings.params.contains_key(parameter)
                    || preset.is_some_and(|preset| preset.contains_key(parameter))
                    || draft.variations.mentions(&format!("{name}.{parameter}"))
            })?;
        let silenced = match &settings.silenced {
            Some(neurons) => draft.selected(&format!("{key}.silenced"), neurons, settings.size as usize)?,
            None => Table::uniform(false),
        };
        equations.check_reset(&parameters, settings, model)?;
        if let Some(format) = draft.plan.fixed_point {
            let (method, step) = equations.method(&parameters, settings, draft)?;
            let bands = calibration::dead_bands(&draft.plan, name, (&parameters, &equations), (format, method));
            draft.plan.dead_bands.extend(bands);
            let own = &step.increments[..model.state.len()];
            calibration::recalibrate(draft, name, (&mut parameters, &mut equations), method, own)?;
        }
        let parameters = Arc::new(parameters);
        draft.exciting_reversals.push(exciting_reversal(&parameters));
        for (link, arrival) in incoming.iter().zip(&equations.arrivals).filter(|(link, _)| is_plastic(link)) {
            let effect = Sensitivity::new(&draft.plan, &parameters, &equations).to_arrival(arrival);
            draft.weight_effects.insert(link.name.clone(), effect * parameters.largest(&link.number("scale", 1.0)));
        }
        let (method, step) = equations.method(&parameters, settings, draft)?;
        // With no conductance, the leaky integrators cannot run away under a stable method, and they are spared the check.
        let is_leaky = ["lif", "alif"].iter().any(|name| std::ptr::eq(model, &NEURON_MODELS[*name]));
        let has_conductance = incoming.iter().any(|link| link.synapse.is_conductance());
        let is_watched = (!is_leaky || has_conductance) && draft.plan.fixed_point.is_none();

        let group = draft.plan.sources[source].group;
        let overflows = draft.plan.fixed_point.map(|_| draft.field(format!("{name}.overflows"), group, Role::Tally));
        let mut compiler = fixed_point_compiler(draft, group, &parameters, overflows);
        let variables = equations.system.equations.iter().zip(&step.increments);
        let variables = variables.map(|((variable, _), increment)| compiler.variable(name, variable, &increment.decay));
        let variables: Vec<Variable> = variables.collect::<Result<_>>()?;
        let refractory_steps = compiler.lower_steps("t_ref")?;
        let refractory = compiler.tape.as_constant(refractory_steps) != Some(0);

        for variable in variables.iter().filter(|variable| settings.keep.contains(&variable.name)) {
            let held = |plan: &Plan, x: f64| plan.representable(f32::from_bits(word(x))).to_bits();
            let first = parameters.evaluate(&Expr::name(&initial(&variable.name)), 0);
            draft.plan.initial.push((variable.field, first.map(|x| held(&draft.plan, x))));
            for (phase, value) in draft.variations.assignments(&format!("{name}.{}", variable.name))? {
                let (value, assignments) = (held(&draft.plan, value), &mut draft.plan.phases[phase].assignments);
                assignments.push((variable.field, value));
                assignments.extend(variable.carry.map(|carry| (carry, 0)));
            }
        }
        let is_solved = matches!(method, Method::Exact | Method::ExponentialEuler);
        let share = |decay: f64| if is_solved { -libm::log1p(decay.max(-1.0 + 1e-15)) } else { -decay };
        let step_shares = step.increments.iter().map(|step| parameters.evaluate(&step.decay, 0).map(share)).collect();
        let is_taught = incoming.iter().any(|link| is_plastic(link));
        let is_read_out = draft.model.readout.as_ref().is_some_and(|readout| readout.population == name);
        let is_surveyed = draft.plan.survey.is_some() && (is_taught || is_read_out);
        let contest = Contest::new(draft, name, settings, group)?;
        let mut field = |what: &str, role| draft.field(format!("{name}.{what}"), group, role);
        let fired = field("spike", Role::Internal);
        Ok(Self {
            above: equations.fires_on_edge.then(|| field("above", Role::Internal)),
            watch: is_watched.then(|| field("diverged", Role::Tally)),
            ready_at: refractory.then(|| field("refractory", Role::Internal)),
            lag: (method == Method::Splitting && equations.system.spike_peak.is_some())
                .then(|| field("spike.lag", Role::Internal)),
            rivals: (settings.winner_take_all != WinnerTakeAll::Off || contest.is_some())
                .then(|| field("crossed", Role::Scratch)),
            contest,
            step_shares,
            answers: is_surveyed.then(|| ["answers.low", "answers.high"].map(|what| field(what, Role::Tally))),
            count: field("count", Role::Internal),
            total: field("total", Role::Tally),
            spike_hash: field("spike_hash", Role::Tally),
            fired,
            own_variables: model.state.len(),
            overflows,
            settings,
            incoming,
            mute: silenced.map(|is_silenced| is_silenced || model.threshold.is_none()),
            silenced: silenced.map(|is_silenced| if is_silenced { TRUE } else { 0 }),
            group,
            parameters,
            variables,
            equations,
            method,
        })
    }

    /// The kind, and the field of the neurons that reach threshold.
    pub fn competition(&self, frozen: bool) -> (WinnerTakeAll, FieldId) {
        match (self.rivals, &self.contest) {
            (Some(rivals), None) => (self.settings.winner_take_all, rivals),
            (Some(rivals), Some(_)) if !frozen => (WinnerTakeAll::On, rivals),
            _ => (WinnerTakeAll::Off, self.fired),
        }
    }

    pub fn is_kept(&self, variable: &Variable) -> bool {
        self.settings.keep.contains(&variable.name)
    }
}
