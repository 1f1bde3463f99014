//! Plans the recorded arrays, and the probes that they and the readout need.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::builder::Draft;
use crate::error::{Error, Result};
use crate::ir::{
    Chosen, FieldId, Form, Phase, Plan, Probe, ProbeKind, Projection, Recording, Table, recorded_episodes, steps_in,
};
use crate::model::limits::{positive, whole_steps};
use crate::model::slice::slice_range;
use crate::model::{Entry, Record};

pub fn add(draft: &mut Draft) -> Result<()> {
    match &draft.model.record {
        Some(record) => add_listed(draft, record)?,
        None => {
            let is_kept = |index: &usize| {
                let Projection { name, rule, .. } = &draft.plan.projections[*index];
                rule.is_some()
                    || draft.plan.fixed_point.is_some()
                    || draft.learned.is_loaded(&format!("{name}.weights"))
            };
            draft.plan.recorded_weights = (0..draft.plan.projections.len()).filter(is_kept).collect();
        }
    }
    let plan = &mut draft.plan;
    if !plan.sweep.is_empty() {
        let probe = |index| {
            draft.model.has_statistics().then(|| plan.add_probe(Probe::of_spikes(plan, index, ProbeKind::Spikes)))
        };
        plan.sweep_probes = (0..draft.model.populations.len()).map(probe).collect();
    }
    let recorded = plan.probes.len();
    for index in 0..plan.phases.len() {
        let voters = plan.phases[index].role.and(plan.readout.as_ref()).map(|readout| readout.population);
        let votes = voters.map(|population| plan.add_probe(Probe::of_spikes(plan, population, ProbeKind::Counts)));
        let probes = 0..if plan.phases[index].recorded { recorded } else { 0 };
        plan.phases[index].probes = probes.clone().chain(votes.filter(|votes| !probes.contains(votes))).collect();
    }
    Ok(())
}

fn position<'a>(key: &str, kind: &str, name: &str, known: impl Iterator<Item = &'a String> + Clone) -> Result<usize> {
    known.clone().position(|known| known == name).ok_or_else(|| Error::unknown(key, kind, name, known))
}

/// Records in the phases with these names only.
fn choose_phases(phases: &mut [Phase], names: &[String]) -> Result<()> {
    let (mut unmatched, mut episodes) = (HashSet::<_>::from_iter(names), 0);
    for phase in phases.iter_mut() {
        (phase.recorded, phase.recorded_before) = (unmatched.remove(&phase.name), episodes);
        episodes += if phase.recorded { phase.episodes as usize } else { 0 };
    }
    let unknown = |name| Error::unknown("record.phases", "phase", name, phases.iter().map(|phase| &phase.name));
    names.iter().find(|name| unmatched.contains(name)).map_or(Ok(()), |name| Err(unknown(name)))
}

fn add_listed(draft: &mut Draft, record: &Record) -> Result<()> {
    record.phases.iter().try_for_each(|names| choose_phases(&mut draft.plan.phases, names))?;
    let mut variables = IndexMap::new();
    for (index, population) in draft.plan.populations.iter().enumerate() {
        variables
            .extend(population.variables.iter().map(|v| (draft.plan.fields[v.field].name.clone(), (index, v.field))));
    }
    for (list, entries, options) in [
        ("spikes", &record.spikes, &["neurons"][..]),
        ("counts", &record.counts, &["neurons", "window"]),
        ("rates", &record.rates, &["neurons", "window"]),
        ("state", &record.state, &["neurons", "every"]),
        ("weights", &record.weights, &["every"]),
    ] {
        let (key, mut by_file) = (format!("record.{list}"), HashMap::new());
        for entry in entries {
            let twin = by_file.insert(without_slice(&entry.of).0.to_lowercase(), entry);
            if twin == Some(entry) {
                continue;
            }
            let given = [
                ("neurons", entry.neurons.is_some()),
                ("every", entry.every.is_some()),
                ("window", entry.window.is_some()),
            ];
            if let Some((option, _)) = given.iter().find(|(option, is_given)| *is_given && !options.contains(option)) {
                return Err(Error::at(key, format!("it takes `{}`, but not `{option}`", options.join("` and `"))));
            } else if entry.every == Some(0) {
                return Err(Error::at(key, "`every` counts steps, and must be at least 1"));
            } else if let Some(twin) = twin {
                return Err(Error::at(key, format!("`{}` and `{}` would share a file", twin.of, entry.of))
                    .help("list each name once, and let names differ in more than case"));
            }
            let recording = match list {
                "weights" => weights(draft, &key, entry)?,
                "state" => Some(state(draft, &key, entry, &variables)?),
                _ => Some(spikes(draft, &key, list, entry)?),
            };
            draft.plan.recordings.extend(recording);
        }
    }
    Ok(())
}

/// Takes the slice out of a name such as `out[0:10].v`.
fn without_slice(text: &str) -> (String, Option<&str>) {
    match (text.find('['), text.rfind(']')) {
        (Some(open), Some(close)) if open < close => {
            (format!("{}{}", &text[..open], &text[close + 1..]), Some(&text[open + 1..=close]))
        }
        _ => (text.into(), None),
    }
}

fn neurons(key: &str, entry: &Entry, size: usize) -> Result<Option<Vec<u32>>> {
    let neurons: Vec<u32> = match (without_slice(&entry.of).1, &entry.neurons) {
        (None, None) => return Ok(None),
        (None, Some(list)) => list.clone(),
        (slice, None) => slice_range(slice, size).into_iter().flatten().map(|neuron| neuron as u32).collect(),
        (Some(_), Some(_)) => return Err(Error::at(key, format!("`{}` has both a slice and `neurons`", entry.of))),
    };
    let mut is_free = vec![true; size];
    if neurons.is_empty() || !neurons.iter().all(|neuron| is_free.get_mut(*neuron as usize).is_some_and(std::mem::take))
    {
        return Err(Error::at(key, format!("choose different neurons of `{}`, from 0 to {}", entry.of, size - 1)));
    }
    Ok(Some(neurons))
}

/// The trials and episodes, then with `steps` the rows of an episode, then `rest`.
fn shape(plan: &Plan, key: &str, steps: Option<u32>, rest: Option<usize>) -> Result<Vec<usize>> {
    let mut lengths = plan.phases.iter().filter(|phase| phase.recorded).map(|phase| phase.steps);
    let length = lengths.next().unwrap_or(0);
    if steps.is_some() && lengths.any(|other| other != length) {
        return Err(Error::at(key, "the phases differ in duration, so their steps make no one array")
            .help("list phases of one duration in `record.phases`"));
    }
    let rows = steps.map(|steps| length.div_ceil(steps) as usize);
    Ok([plan.trials, recorded_episodes(&plan.phases)].into_iter().chain(rows).chain(rest).collect())
}

fn spikes(draft: &mut Draft, key: &str, list: &str, entry: &Entry) -> Result<Recording> {
    let (plan, name) = (&mut draft.plan, without_slice(&entry.of).0);
    if draft.model.inputs.contains_key(&name) {
        return Err(Error::at(key, format!("`{name}` is an input, and only populations are recorded"))
            .help("relay it to `lif` neurons, with `connect = \"one_to_one\"` and `weight = 1`, and record those"));
    }
    let population = position(key, "population", &name, draft.model.populations.keys())?;
    let size = plan.size_of(plan.populations[population].v);
    let neurons = neurons(key, entry, size)?;
    let window =
        entry.window.map(|window| positive(key, window).map(|window| whole_steps(window, plan.dt))).transpose()?;
    if window == Some(0) {
        return Err(Error::at(key, format!("the window rounds to no step of {} ms", plan.dt)));
    }
    let kind = if list == "counts" && window.is_none() { ProbeKind::Counts } else { ProbeKind::Spikes };
    let (probe, width) =
        (plan.add_probe(Probe::of_spikes(plan, population, kind)), neurons.as_ref().map_or(size, Vec::len));
    let steps = window.or((list == "rates").then_some(1));
    let (form, shape) = match list {
        "spikes" => (Form::Spikes(probe), Vec::new()),
        "rates" => (Form::Rates(probe), shape(plan, key, steps, None)?),
        _ => (window.map_or(Form::Counts(probe), |_| Form::WindowCounts(probe)), shape(plan, key, steps, Some(width))?),
    };
    Ok(Recording { name: format!("{name}.{list}"), form, neurons, shape, steps })
}

/// `variables` has each one's population and field, by name.
fn state(
    draft: &mut Draft,
    key: &str,
    entry: &Entry,
    variables: &IndexMap<String, (usize, FieldId)>,
) -> Result<Recording> {
    let name = without_slice(&entry.of).0;
    let &(population, field) =
        variables.get(&name).ok_or_else(|| Error::unknown(key, "variable", &name, variables.keys()))?;
    let (neurons, every) = (neurons(key, entry, draft.plan.size_of(field))?, entry.every.unwrap_or(1));
    let chosen = neurons.clone().map(|neurons| Chosen::new(draft, field, neurons));
    let probe = Probe { kind: ProbeKind::State, field, population, every, chosen };
    let shape = shape(&draft.plan, key, Some(every), Some(probe.width(&draft.plan)))?;
    Ok(Recording { name, form: Form::State(draft.plan.add_probe(probe)), neurons, shape, steps: Some(every) })
}

/// Returns the recording of their history, if that is asked for.
fn weights(draft: &mut Draft, key: &str, entry: &Entry) -> Result<Option<Recording>> {
    let (plan, index) = (&mut draft.plan, position(key, "projection", &entry.of, draft.model.projections.keys())?);
    plan.recorded_weights.push(index);
    Ok(entry.every.map(|every| {
        let samples = (steps_in(&plan.phases) / u64::from(every)) as usize + 1;
        Recording {
            name: format!("{}.weight_history", entry.of),
            form: Form::WeightHistory(index),
            neurons: None,
            shape: [&[plan.trials, samples], &plan.projections[index].shape[..]].concat(),
            steps: Some(every),
        }
    }))
}

impl Chosen {
    pub fn new(draft: &mut Draft, field: FieldId, neurons: Vec<u32>) -> Self {
        let mut places = vec![0; draft.plan.size_of(field)];
        neurons.iter().zip(1..).for_each(|(neuron, place)| places[*neuron as usize] = place);
        let table = Table::from_fn(1, places.len(), |_, neuron| places[neuron]);
        Self { neurons, places: draft.coefficient(draft.plan.fields[field].group, table) }
    }
}

impl Plan {
    /// Returns its index, which equal probes share.
    pub fn add_probe(&mut self, probe: Probe) -> usize {
        self.probes.iter().position(|known| *known == probe).unwrap_or_else(|| {
            self.probes.push(probe);
            self.probes.len() - 1
        })
    }
}

impl Probe {
    /// One that sees every neuron's spikes, or their counts.
    pub fn of_spikes(plan: &Plan, population: usize, kind: ProbeKind) -> Self {
        let planned = &plan.populations[population];
        let field = if kind == ProbeKind::Spikes { planned.fired } else { planned.count };
        Self { kind, field, population, every: 1, chosen: None }
    }
}
