//! Takes the connections and the planned populations, and gives the projections with their weights and rules.

use super::connections::Connection;
use super::network::Network;
use super::programs::RuleProgram;
use super::short_term::Release;
use super::weights::Weights;
use super::{rule, short_term};
use crate::error::{Error, Result};
use crate::ir::{DelayLine, InitialWeights, Projection};
use crate::lower::allocator::Allocator;
use crate::lower::context::Context;
use crate::lower::variations::Variations;
use crate::model::{self, Connect, Density, Value};

/// The parts from which a projection's passes are made.
pub struct SynapseParts {
    pub release: Option<Release>,
    pub pulse_endings: Option<DelayLine>,
    pub rule: Option<RuleProgram>,
}

pub fn lower(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    network: &Network,
    connections: Vec<Connection>,
) -> Result<(Vec<Projection>, Vec<SynapseParts>)> {
    let with_settings = context.model.projections.values().zip(connections);
    with_settings
        .map(|(settings, connection)| lower_one(context, allocator, variations, network, settings, connection))
        .collect()
}

fn lower_one(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    network: &Network,
    settings: &model::Projection,
    connection: Connection,
) -> Result<(Projection, SynapseParts)> {
    let response = network.responses[&connection.index];
    let planned_rule = rule::plan(context, allocator, variations, network, settings, &connection)?;
    let source = &network.sources[connection.source];
    let release = short_term::release(context, allocator, variations, &connection, source)?;
    let loaded = loaded_weights(context, &connection)?;
    let weights = Weights::new(context, settings, &connection, planned_rule.as_ref().map(|planned| &planned.limits));
    let (weights, quantum) = weights.plan(allocator, loaded.as_deref(), response)?;
    let shared = is_shared(context, settings, &connection, loaded.is_some())?;
    let excites = connection.excites(context, response);
    let (rule, program) = planned_rule.map(|planned| (planned.rule, planned.program)).unzip();
    let mut projection = Projection {
        name: connection.name,
        source: connection.source,
        target: connection.target,
        first: connection.first,
        sources: connection.sizes[0],
        targets: connection.sizes[1],
        wiring: connection.connectivity.wiring,
        delays: connection.connectivity.delays,
        shape: connection.connectivity.listed_shape,
        capacity: 0,
        column_group: connection.column_group,
        weights: InitialWeights::Given(Vec::new()),
        shared,
        excites,
        quantum,
        received: connection.received,
        amounts: release.as_ref().map(|release| release.amount),
        rule,
    };
    projection.capacity = capacity(settings, &projection, connection.slice_sizes);
    projection.weights = match weights {
        InitialWeights::Given(listed) => InitialWeights::Given(projection.to_stored(listed)),
        drawn => drawn,
    };
    if loaded.is_some() && projection.shape.len() == 1 {
        check_loaded_edges(context, &projection)?;
    }
    let pulse_endings = connection.pulses.map(|pulses| pulses.endings);
    Ok((projection, SynapseParts { release, pulse_endings, rule: program }))
}

/// `sizes` are those of the slices that it connects.
fn capacity(settings: &model::Projection, projection: &Projection, sizes: [usize; 2]) -> usize {
    /// One seed in a billion has so many standard deviations more synapses than the mean.
    const DEVIATIONS: f64 = 6.0;
    let Connect::Random { density: Density::Probability(chance), .. } = settings.connect else {
        return projection.stored_weights();
    };
    let pairs = sizes[0] * sizes[1];
    let mean = chance * pairs as f64;
    projection.stored_weights().max(pairs.min((mean + DEVIATIONS * mean.sqrt()).ceil() as usize))
}

/// Those of an earlier run, in the order of users, if the model loads them.
fn loaded_weights(context: &Context, connection: &Connection) -> Result<Option<Vec<f64>>> {
    let (name, run) = (&connection.name, context.loaded_run);
    let is_learned = connection.is_plastic || run.has_weights(name);
    let loaded = run.trial(name, is_learned, &format!("{name}.weights"), &connection.connectivity.listed_shape)?;
    if loaded.is_some() {
        run.check_ends(name, connection.first)?;
    }
    Ok(loaded)
}

fn check_loaded_edges(context: &Context, projection: &Projection) -> Result<()> {
    let name = &projection.name;
    let edges = context.loaded_run.whole(name, true, &format!("{name}.edges"))?;
    if edges.is_some_and(|saved| !saved.iter().eq(projection.edges().flatten().map(f64::from))) {
        return Err(Error::at(format!("projections.{name}.connect"), "the loaded weights belong to other wiring")
            .help(format!("use the same `connect`, or that run's {name}.edges.npy as the `file`")));
    }
    Ok(())
}

/// Whether one copy of the weights serves all trials.
fn is_shared(
    context: &Context,
    settings: &model::Projection,
    connection: &Connection,
    is_loaded: bool,
) -> Result<bool> {
    let is_drawn_by_trial =
        matches!(connection.connectivity.weight, Value::Draw(draw) if !draw.shared) && !context.model.has_one_network();
    let can_share = !connection.is_plastic && (is_loaded || !is_drawn_by_trial);
    if settings.shared == Some(true) && !can_share {
        return Err(Error::at(
            format!("projections.{}.shared", connection.name),
            "each trial learns or draws its own weights",
        )
        .help("to draw once for all trials, put `shared = true` in the `weight`"));
    }
    Ok(can_share && settings.shared != Some(false))
}
