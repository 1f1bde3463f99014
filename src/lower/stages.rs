//! Takes a model, runs the stages of lowering in order, and gives the plan that their results make up.
//!
//! A stage reads the [`Context`] and the results of earlier stages. It asks the [`Allocator`] for fields, and
//! [`Variations`] for what the sweep and the phases make of each parameter. The order of the stages decides the order of
//! the fields, and which of several faults is reported.

use std::ops::Range;

use super::allocator::Allocator;
use super::context::Context;
use super::draws::Draws;
use super::memory::check_memory;
use super::variations::Variations;
use super::{basics, effects, passes, recordings, times};
use crate::data::{Loader, Stimulus};
use crate::error::{Error, Result};
use crate::ir::{Format, Passes, Plan};
use crate::lower::inputs::{drives, stimuli};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::lower::neurons::{populations, survey};
use crate::lower::phases::spec::PhaseSpec;
use crate::lower::phases::{classes, episodes, readout};
use crate::lower::synapses::network::Network;
use crate::lower::synapses::{connections, order, projections};
use crate::model::Model;

/// `free_memory` is in bytes. With a `part`, the plan has those of the model's trials only.
pub fn plan(model: &Model, part: Option<Range<usize>>, loader: &dyn Loader, free_memory: u64) -> Result<Plan> {
    // What can be checked before anything large is read or allocated.
    basics::check(model)?;
    let part = chosen_trials(model, part)?;
    let specs = PhaseSpec::all(model)?;
    model.question(|| times::check_waves(model))?;
    let longest_episode = specs.iter().map(|spec| spec.steps).max().unwrap_or(1);
    let spare_memory = check_memory(model, part.len(), longest_episode, free_memory)?;

    // The experiment: the data, and the episodes that play it.
    let repeats = model.trials.unwrap_or(1) as usize;
    let draws = Draws { seed: model.seed, first_trial: part.start, trials: part.len(), repeats };
    let loaded_run = LoadedRun::new(model, loader)?;
    let earlier_legend = loaded_run.legend();
    let (input_data, mut legend) = stimuli::load(&loaded_run, &specs, &earlier_legend)?;
    let sample_counts = samples_in_each_phase(&input_data, specs.len());
    let mut phases = episodes::plan(model, &specs, &sample_counts, draws)?;
    let readout = readout::plan(&loaded_run, &specs, &phases)?;
    legend.classes = classes::label(&loaded_run, earlier_legend.classes, &specs, &sample_counts, &mut phases)?;
    let mut variations = Variations::new(&loaded_run, part, &specs, &phases)?;

    // The network.
    let context = Context {
        model,
        loader,
        loaded_run: &loaded_run,
        draws,
        dt: model.dt,
        phases: &phases,
        survey: survey::plan(&phases),
        fixed_point: model.fixed_point.as_ref().map(Format::new).transpose()?,
    };
    let mut allocator = Allocator::new(episodes::standard_timed_words(&specs, &phases));
    let (mut sources, inputs) = drives::lower(&context, &mut allocator, &mut variations, input_data)?;
    sources.extend(populations::sources(model, &mut allocator));
    let connections = connections::lower(&context, &mut allocator, &mut variations, &sources, spare_memory)?;
    let levels = order::levels(model, &connections)?;
    let max_delays = connections::max_delays(&connections, sources.len(), longest_episode);
    sources.iter_mut().zip(max_delays).for_each(|(source, delay)| source.max_delay = delay);
    let mut time_constants = Vec::from_iter(connections.iter().filter_map(|each| each.time_constant.clone()));
    let neurons = populations::lower(&context, &mut allocator, &mut variations, &sources, &connections)?;
    let network = Network { sources: &sources, populations: &neurons.populations, responses: &neurons.responses };
    let (projections, synapse_parts) =
        projections::lower(&context, &mut allocator, &mut variations, &network, connections)?;
    variations.check_targets()?;

    // What is recorded, and the checks that need the whole network.
    let recorded = recordings::lower(&context, &mut allocator, &neurons.populations, &projections, readout.as_ref())?;
    model.question(|| effects::check(&context, &variations, &projections))?;

    let Context { survey, fixed_point, .. } = context;
    for (phase, assignment) in neurons.assignments {
        phases[phase].assignments.push(assignment);
    }
    for (phase, recording) in phases.iter_mut().zip(recorded.phases) {
        phase.recorded = recording.is_recorded;
        phase.recorded_before = recording.episodes_before;
        phase.probes = recording.probes;
    }
    time_constants.extend(neurons.time_constants);
    let sweep = variations.sweep.clone();
    variations.finish(&mut legend);
    loaded_run.finish(&mut legend)?;
    let plan = Plan {
        passes: Passes::default(),
        dt: model.dt,
        seed: model.seed,
        trials: draws.trials,
        first_trial: draws.first_trial,
        repeats,
        sweep,
        groups: allocator.groups,
        fields: allocator.fields,
        initial: allocator.initial,
        resets: allocator.resets,
        timed: allocator.timed,
        has_noise: allocator.has_noise,
        sources,
        inputs,
        populations: neurons.populations,
        levels,
        projections,
        phases,
        readout,
        legend,
        probes: recorded.probes,
        recordings: recorded.arrays,
        recorded_weights: recorded.weights,
        sweep_probes: recorded.sweep_probes,
        files: loader.files(),
        survey,
        expected: model.expect.clone(),
        fixed_point,
        time_constants,
        dead_bands: neurons.dead_bands,
        free_memory: free_memory as f64,
        spare_memory,
    };
    Ok(Plan { passes: passes::order(&plan, &synapse_parts), ..plan })
}

fn chosen_trials(model: &Model, part: Option<Range<usize>>) -> Result<Range<usize>> {
    let part = part.unwrap_or(0..model.total_trials());
    if part.is_empty() || part.end > model.total_trials() {
        return Err(Error::Usage(format!("{part:?} is no part of the model's {} trials", model.total_trials())));
    }
    Ok(part)
}

/// The most that any input has.
fn samples_in_each_phase(stimuli: &[Stimulus], phases: usize) -> Vec<u32> {
    (0..phases).map(|phase| stimuli.iter().map(|stimulus| stimulus.samples(phase)).max().unwrap_or(1)).collect()
}
