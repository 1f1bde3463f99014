//! Takes the populations of a model and the connections onto them, and gives their fields and kernels.

use std::collections::BTreeMap;

use super::batches;
use super::group::{NeuronGroup, PhaseAssignment};
use super::solver::Solver;
use super::spec::PopulationSpec;
use super::system::initial;
use crate::data::Stimulus;
use crate::equations::Expr;
use crate::error::Result;
use crate::ir::{DeadBand, Dynamics, GroupKind, Population, Source, Table, TimeConstant};
use crate::lower::allocator::Allocator;
use crate::lower::context::Context;
use crate::lower::parameters::Parameters;
use crate::lower::synapses::connections::Connection;
use crate::lower::synapses::network::TargetResponse;
use crate::lower::variations::Variations;
use crate::model::{self, Model};

/// The planned populations, and what they mean for the rest of the plan.
#[derive(Default)]
pub struct Populations {
    pub populations: Vec<Population>,
    /// By the index of each connection.
    pub responses: BTreeMap<usize, TargetResponse>,
    pub assignments: Vec<PhaseAssignment>,
    pub dead_bands: Vec<DeadBand>,
    pub time_constants: Vec<(String, TimeConstant)>,
}

/// Each population as a source of spikes, which is all that connections need of it.
pub fn sources(model: &Model, allocator: &mut Allocator) -> Vec<Source> {
    let source = |(name, population): (&String, &model::Population)| Source {
        name: name.clone(),
        size: population.size as usize,
        shape: population.shape,
        group: allocator.group(population.size as usize, GroupKind::Population),
        analog: false,
        max_delay: 0,
        most_spikes: 1,
        stimulus: Stimulus::default(),
    };
    model.populations.iter().map(source).collect()
}

pub fn lower(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    sources: &[Source],
    connections: &[Connection],
) -> Result<Populations> {
    let mut all = Populations::default();
    for (index, (name, settings)) in context.model.populations.iter().enumerate() {
        let incoming = Vec::from_iter(connections.iter().filter(|connection| connection.target == index));
        let spec = PopulationSpec { index, name, settings, incoming: &incoming };
        let (solver, analysis) = Solver::new(context, variations, spec)?;
        all.responses.extend(analysis.responses);
        all.dead_bands.extend(analysis.dead_bands);
        all.time_constants.extend(analysis.time_constants);

        let source = context.model.inputs.len() + index;
        let neurons = NeuronGroup::new(context, allocator, variations, spec, sources[source].group, solver)?;
        all.assignments.extend(&neurons.assignments);
        all.populations.push(with_kernels(context, allocator, name, source, neurons)?);
    }
    Ok(all)
}

/// Writes the kernels that advance the neurons, which completes the population.
fn with_kernels(
    context: &Context,
    allocator: &mut Allocator,
    name: &str,
    source: usize,
    neurons: NeuronGroup,
) -> Result<Population> {
    neurons.reset(context, allocator)?;
    let mut dynamics = |frozen| -> Result<Dynamics> {
        let (competition, crossed) = neurons.competition(frozen);
        let integrate = neurons.integrate(context, allocator, frozen)?;
        let fire = neurons.fire(context, allocator, frozen)?;
        Ok(Dynamics { competition, crossed, integrate, fire })
    };
    let dynamics = [dynamics(false)?, dynamics(true)?];
    let kept = || neurons.variables.iter().filter(|variable| neurons.is_kept(variable));
    let has_batches = context.phases.iter().any(|phase| phase.mode.is_batched);
    Ok(Population {
        source,
        incoming: neurons.incoming.iter().map(|connection| connection.index).collect(),
        dynamics,
        announcement: neurons.k_winners.as_ref().map(|k_winners| k_winners.announcement),
        carryover: has_batches.then(|| batches::carryover(context, allocator, name, neurons.count, kept())),
        kept: kept().map(|variable| variable.field).collect(),
        kind: neurons.settings.model_name().into(),
        method: neurons.method,
        mute: neurons.mute,
        step_shares: neurons.step_shares,
        answers: neurons.answers,
        parameters: values_before_phases(&neurons.parameters),
        v: neurons.variables.iter().find(|variable| variable.name == "v").expect("every model has `v`").field,
        variables: neurons.variables,
        fired: neurons.fired,
        count: neurons.count,
        total: neurons.total,
        spike_hash: neurons.spike_hash,
        watch: neurons.watch,
        overflows: neurons.overflows,
    })
}

/// Each parameter, and each variable's initial value under the variable's name.
fn values_before_phases(parameters: &Parameters) -> Vec<(String, Table<f64>)> {
    let entry =
        |name: &str| (name.trim_start_matches(&initial("")).into(), parameters.evaluate(&Expr::name(name), None));
    parameters.names().into_iter().map(entry).collect()
}
