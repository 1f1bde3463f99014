//! Takes a population's equations, and gives the fields that hold its state.

use std::sync::Arc;

use super::solver::Solver;
use super::spec::PopulationSpec;
use super::system::{Equations, initial};
use super::winners::KWinners;
use crate::equations::{Expr, Method, TRUE, word};
use crate::error::Result;
use crate::ir::{FieldId, GroupId, Role, Table, Variable};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;
use crate::lower::synapses::connections::Connection;
use crate::lower::variations::Variations;
use crate::model::{self, WinnerTakeAll};

/// The index of a phase, with a field and the word that it gets when that phase starts.
pub type PhaseAssignment = (usize, (FieldId, u32));

/// A population's equations and fields.
pub struct NeuronGroup<'a> {
    pub settings: &'a model::Population,
    pub incoming: &'a [&'a Connection],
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
    pub k_winners: Option<KWinners>,
    /// The neurons that reach threshold, where they compete.
    pub rivals: Option<FieldId>,
    pub fired: FieldId,
    pub count: FieldId,
    pub total: FieldId,
    pub spike_hash: FieldId,
    /// The new values that phases give to kept variables.
    pub assignments: Vec<PhaseAssignment>,
}

impl<'a> NeuronGroup<'a> {
    pub fn new(
        context: &Context,
        allocator: &mut Allocator,
        variations: &Variations,
        spec: PopulationSpec<'a>,
        group: GroupId,
        solver: Solver,
    ) -> Result<Self> {
        let PopulationSpec { name, settings, incoming, .. } = spec;
        let overflows = context.fixed_point.map(|_| allocator.field(format!("{name}.overflows"), group, Role::Tally));

        // This tape is not kept. It tells which variables are slow, and whether any neuron is ever refractory.
        let mut compiler = Compiler::new(context, allocator, group, &solver.parameters).in_fixed_point(overflows);
        let mut variables = Vec::new();
        for ((variable, _), increment) in solver.equations.system.equations.iter().zip(&solver.step.increments) {
            variables.push(compiler.variable(name, variable, &increment.decay)?);
        }
        let refractory_steps = compiler.lower_steps("t_ref")?;
        let is_refractory = compiler.tape.as_constant(refractory_steps) != Some(0);

        let mut assignments = Vec::new();
        for variable in variables.iter().filter(|variable| settings.keep.contains(&variable.name)) {
            let first = solver.parameters.evaluate(&Expr::name(&initial(&variable.name)), 0);
            allocator.initial.push((variable.field, first.map(|x| stored_word(context, x))));
            assignments.extend(phase_assignments(context, variations, name, variable)?);
        }
        let k_winners = KWinners::new(allocator, name, settings, group)?;

        let is_taught = incoming.iter().any(|connection| connection.is_plastic);
        let is_read_out = context.model.readout.as_ref().is_some_and(|readout| readout.population == name);
        let is_surveyed = context.survey.is_some() && (is_taught || is_read_out);
        let places_spikes = solver.method == Method::Splitting && solver.equations.system.spike_peak.is_some();
        let competes = settings.winner_take_all != WinnerTakeAll::Off || k_winners.is_some();
        let mut field = |what: &str, role| allocator.field(format!("{name}.{what}"), group, role);
        Ok(Self {
            // Fields are made in the order of these lines.
            fired: field("spike", Role::Internal),
            above: solver.equations.fires_on_edge.then(|| field("above", Role::Internal)),
            watch: solver.can_diverge.then(|| field("diverged", Role::Tally)),
            ready_at: is_refractory.then(|| field("refractory", Role::Internal)),
            lag: places_spikes.then(|| field("spike.lag", Role::Internal)),
            rivals: competes.then(|| field("crossed", Role::Scratch)),
            answers: is_surveyed.then(|| ["answers.low", "answers.high"].map(|what| field(what, Role::Tally))),
            count: field("count", Role::Internal),
            total: field("total", Role::Tally),
            spike_hash: field("spike_hash", Role::Tally),
            overflows,
            k_winners,
            variables,
            assignments,
            settings,
            incoming,
            group,
            step_shares: solver.step_shares(),
            mute: solver.silenced.map(|is_silenced| is_silenced || !solver.has_threshold),
            silenced: solver.silenced.map(|is_silenced| if is_silenced { TRUE } else { 0 }),
            own_variables: solver.own_variables,
            parameters: solver.parameters,
            equations: solver.equations,
            method: solver.method,
        })
    }

    /// The kind, and the field of the neurons that reach threshold.
    pub fn competition(&self, frozen: bool) -> (WinnerTakeAll, FieldId) {
        match (self.rivals, &self.k_winners) {
            (Some(rivals), None) => (self.settings.winner_take_all, rivals),
            (Some(rivals), Some(_)) if !frozen => (WinnerTakeAll::On, rivals),
            _ => (WinnerTakeAll::Off, self.fired),
        }
    }

    pub fn is_kept(&self, variable: &Variable) -> bool {
        self.settings.keep.contains(&variable.name)
    }
}

/// The word in which a variable holds a number.
fn stored_word(context: &Context, x: f64) -> u32 {
    context.representable(f32::from_bits(word(x))).to_bits()
}

/// What the phases `set` a kept variable to. Its carry starts again from 0.
fn phase_assignments(
    context: &Context,
    variations: &Variations,
    owner: &str,
    variable: &Variable,
) -> Result<Vec<PhaseAssignment>> {
    let mut assignments = Vec::new();
    for (phase, value) in variations.assignments(&format!("{owner}.{}", variable.name))? {
        assignments.push((phase, (variable.field, stored_word(context, value))));
        assignments.extend(variable.carry.map(|carry| (phase, (carry, 0))));
    }
    Ok(assignments)
}
