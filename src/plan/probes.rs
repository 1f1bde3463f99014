//! What the engines report while they run, for the recordings and the readout.

use super::{FieldId, Plan};
use crate::error::{Error, Result};
use crate::model::Model;

pub struct Probe {
    pub kind: ProbeKind,
    pub field: FieldId,
    pub population: usize,
    /// The name of its recording, such as `out.spikes`. The readout's own probe has none.
    pub recording: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProbeKind {
    /// A bit for each neuron after each step.
    Spikes,
    /// A word for each neuron after each step.
    State,
    /// A word for each neuron after each episode.
    Counts,
}

impl Probe {
    /// The words that it gives each time, for a population of `neurons`.
    pub fn words(&self, neurons: usize) -> usize {
        if self.kind == ProbeKind::Spikes { neurons.div_ceil(32) } else { neurons }
    }

    pub fn every_step(&self) -> bool {
        self.kind != ProbeKind::Counts
    }
}

pub(super) fn add(model: &Model, plan: &mut Plan) -> Result<()> {
    match &model.record {
        None => plan.recorded_weights = plan.rules().map(|(index, ..)| index).collect(),
        Some(record) => {
            let populations = || model.populations.keys();
            for (list, names, kind) in
                [("spikes", &record.spikes, ProbeKind::Spikes), ("counts", &record.counts, ProbeKind::Counts)]
            {
                for population in choose(list, "population", names, populations())? {
                    let planned = &plan.populations[population];
                    let field = if kind == ProbeKind::Spikes { planned.fired } else { planned.count };
                    let recording = Some(format!("{}.{list}", plan.population_name(population)));
                    plan.probes.push(Probe { kind, field, population, recording });
                }
            }
            let variables: Vec<(usize, FieldId)> = (plan.populations.iter().enumerate())
                .flat_map(|(index, population)| {
                    population.variables.iter().map(move |variable| (index, variable.field))
                })
                .collect();
            let names = variables.iter().map(|(_, field)| &plan.fields[*field].name);
            for (population, field) in choose("state", "variable", &record.state, names)?.map(|index| variables[index])
            {
                let recording = Some(plan.fields[field].name.clone());
                plan.probes.push(Probe { kind: ProbeKind::State, field, population, recording });
            }
            plan.recorded_weights =
                choose("weights", "projection", &record.weights, model.projections.keys())?.collect();
            if let Some(names) = &record.phases {
                let chosen: Vec<usize> =
                    choose("phases", "phase", names, plan.phases.iter().map(|p| &p.name))?.collect();
                plan.phases.iter_mut().enumerate().for_each(|(index, phase)| phase.recorded = chosen.contains(&index));
            }
        }
    }
    check_recordings(plan)?;
    let recorded = plan.probes.len();
    for phase in &mut plan.phases {
        phase.probes = (0..if phase.recorded { recorded } else { 0 }).collect();
        let Some(readout) = &phase.readout else { continue };
        let field = plan.populations[readout.population].count;
        let probe = plan.probes.iter().position(|probe| probe.field == field).unwrap_or_else(|| {
            plan.probes.push(Probe { kind: ProbeKind::Counts, field, population: readout.population, recording: None });
            recorded
        });
        if !phase.probes.contains(&probe) {
            phase.probes.push(probe);
        }
    }
    Ok(())
}

/// The positions among `known` of the names in `record.LIST`, each once.
fn choose<'a, K: Iterator<Item = &'a String> + Clone>(
    list: &str,
    kind: &str,
    names: &[String],
    known: K,
) -> Result<std::collections::btree_set::IntoIter<usize>> {
    let key = format!("record.{list}");
    let position = |name: &String| {
        if let Some(twin) = names.iter().find(|other| *other != name && other.to_lowercase() == name.to_lowercase()) {
            return Err(Error::at(&key, format!("`{name}` and `{twin}` would share a file where case does not count"))
                .help("rename one of them"));
        }
        known.clone().position(|known| known == name).ok_or_else(|| Error::unknown(&key, kind, name, known.clone()))
    };
    Ok(names.iter().map(position).collect::<Result<std::collections::BTreeSet<usize>>>()?.into_iter())
}

fn check_recordings(plan: &Plan) -> Result<()> {
    let phases: Vec<_> = plan.phases.iter().filter(|phase| phase.recorded).collect();
    if plan.probes.iter().any(|probe| probe.kind == ProbeKind::State)
        && phases.iter().any(|p| p.steps != phases[0].steps)
    {
        return Err(Error::at("record.state", "the phases differ in duration, so their steps make no one array")
            .help("list phases of one duration in `record.phases`"));
    }
    let episodes: f64 = phases.iter().map(|phase| f64::from(phase.episodes)).sum();
    let rows = |probe: &Probe| match probe.kind {
        ProbeKind::Spikes => 0.0,
        ProbeKind::State => episodes * phases.first().map_or(0.0, |phase| phase.steps.into()),
        ProbeKind::Counts => episodes,
    };
    let probed: f64 = plan.probes.iter().map(|probe| rows(probe) * plan.size_of(probe.field) as f64).sum();
    let weights: usize = plan.recorded_weights.iter().map(|&index| plan.projections[index].stored_weights()).sum();
    plan.check_recording_memory(4.0 * plan.trials as f64 * (probed + weights as f64))
}
