//! Takes the model's `record` and the planned network, and gives the recorded arrays and the probes that feed them.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::allocator::Allocator;
use super::context::Context;
use crate::error::{Error, Result};
use crate::ir::{
    Chosen, FieldId, Form, Phase, Population, Probe, ProbeKind, Projection, Readout, Recording, Table, steps_in,
};
use crate::model::limits::{positive, whole_steps};
use crate::model::slice::slice_range;
use crate::model::{Entry, Record};

#[derive(Default)]
pub struct Recordings {
    pub arrays: Vec<Recording>,
    pub probes: Vec<Probe>,
    /// The projections whose final weights are saved.
    pub weights: Vec<usize>,
    /// For each population of a sweep, the probe whose spikes give its statistics, if there is one.
    pub sweep_probes: Vec<Option<usize>>,
    pub phases: Vec<PhaseRecording>,
}

/// What one phase records.
pub struct PhaseRecording {
    pub is_recorded: bool,
    /// The recorded episodes before it.
    pub episodes_before: usize,
    pub probes: Vec<usize>,
}

/// The lists of `[record]`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Spikes,
    Counts,
    Rates,
    State,
    Weights,
}

impl List {
    fn name(self) -> &'static str {
        match self {
            Self::Spikes => "spikes",
            Self::Counts => "counts",
            Self::Rates => "rates",
            Self::State => "state",
            Self::Weights => "weights",
        }
    }

    fn key(self) -> String {
        format!("record.{}", self.name())
    }

    /// Refuses the options that its entries do not take.
    fn check_options(self, entry: &Entry) -> Result<()> {
        let options: &[&str] = match self {
            Self::Spikes => &["neurons"],
            Self::Counts | Self::Rates => &["neurons", "window"],
            Self::State => &["neurons", "every"],
            Self::Weights => &["every"],
        };
        let given = [
            ("neurons", entry.neurons.is_some()),
            ("every", entry.every.is_some()),
            ("window", entry.window.is_some()),
        ];
        if let Some((option, _)) = given.iter().find(|(option, is_given)| *is_given && !options.contains(option)) {
            return Err(Error::at(self.key(), format!("it takes `{}`, but not `{option}`", options.join("` and `"))));
        } else if entry.every == Some(0) {
            return Err(Error::at(self.key(), "`every` counts steps, and must be at least 1"));
        }
        Ok(())
    }
}

pub fn lower(
    context: &Context,
    allocator: &mut Allocator,
    populations: &[Population],
    projections: &[Projection],
    readout: Option<&Readout>,
) -> Result<Recordings> {
    let model = context.model;
    let phases = choose_phases(context.phases, model.record.as_ref().and_then(|record| record.phases.as_deref()))?;
    let recordings = Recordings { phases, ..Recordings::default() };
    let mut planner = Planner { context, allocator, populations, projections, recordings };
    match &model.record {
        Some(record) => planner.add_listed(record)?,
        None => planner.add_usual_weights(),
    }
    if !model.sweep.is_empty() {
        for population in 0..populations.len() {
            let probe = model.has_statistics().then(|| planner.spike_probe(population, ProbeKind::Spikes));
            planner.recordings.sweep_probes.push(probe);
        }
    }
    planner.assign_probes_to_phases(readout);
    Ok(planner.recordings)
}

/// With `names`, only those phases are recorded.
fn choose_phases(phases: &[Phase], names: Option<&[String]>) -> Result<Vec<PhaseRecording>> {
    let known = || phases.iter().map(|phase| &phase.name);
    let mut unmatched = HashSet::<&String>::from_iter(names.unwrap_or_default());
    let (mut chosen, mut episodes_before) = (Vec::new(), 0);
    for phase in phases {
        let is_recorded = names.is_none() || unmatched.remove(&phase.name);
        chosen.push(PhaseRecording { is_recorded, episodes_before, probes: Vec::new() });
        episodes_before += if is_recorded { phase.episodes as usize } else { 0 };
    }
    match names.unwrap_or_default().iter().find(|name| unmatched.contains(name)) {
        Some(name) => Err(Error::unknown("record.phases", "phase", name, known())),
        None => Ok(chosen),
    }
}

/// Each variable's population and field, by the name of the field.
type Variables = IndexMap<String, (usize, FieldId)>;

struct Planner<'a> {
    context: &'a Context<'a>,
    allocator: &'a mut Allocator,
    populations: &'a [Population],
    projections: &'a [Projection],
    recordings: Recordings,
}

impl Planner<'_> {
    /// With no `[record]`, the weights that the model alone does not tell are saved.
    fn add_usual_weights(&mut self) {
        for (index, Projection { name, rule, .. }) in self.projections.iter().enumerate() {
            let is_loaded = self.context.loaded_run.is_loaded(&format!("{name}.weights"));
            if rule.is_some() || self.context.fixed_point.is_some() || is_loaded {
                self.recordings.weights.push(index);
            }
        }
    }

    fn add_listed(&mut self, record: &Record) -> Result<()> {
        let mut variables = Variables::new();
        for (index, population) in self.populations.iter().enumerate() {
            for variable in &population.variables {
                variables.insert(self.allocator.fields[variable.field].name.clone(), (index, variable.field));
            }
        }
        for (list, entries) in [
            (List::Spikes, &record.spikes),
            (List::Counts, &record.counts),
            (List::Rates, &record.rates),
            (List::State, &record.state),
            (List::Weights, &record.weights),
        ] {
            let mut by_file = HashMap::new();
            for entry in entries {
                let earlier = by_file.insert(without_slice(&entry.of).0.to_lowercase(), entry);
                if earlier == Some(entry) {
                    continue;
                }
                list.check_options(entry)?;
                if let Some(earlier) = earlier {
                    return Err(Error::at(
                        list.key(),
                        format!("`{}` and `{}` would share a file", earlier.of, entry.of),
                    )
                    .help("list each name once, and let names differ in more than case"));
                }
                match list {
                    List::Spikes | List::Counts | List::Rates => self.add_spikes(list, entry)?,
                    List::State => self.add_state(entry, &variables)?,
                    List::Weights => self.add_weights(entry)?,
                }
            }
        }
        Ok(())
    }

    /// Spikes, or their counts or rates.
    fn add_spikes(&mut self, list: List, entry: &Entry) -> Result<()> {
        let (key, name, model) = (&list.key(), without_slice(&entry.of).0, self.context.model);
        if model.inputs.contains_key(&name) {
            return Err(Error::at(key, format!("`{name}` is an input, and only populations are recorded")).help(
                "relay it to `lif` neurons, with `connect = \"one_to_one\"` and `weight = 1`, and record those",
            ));
        }
        let population = position(key, "population", &name, model.populations.keys())?;
        let size = self.allocator.size_of(self.populations[population].v);
        let neurons = chosen_neurons(key, entry, size)?;
        let window = entry.window.map(|window| positive(key, window)).transpose()?;
        let window = window.map(|window| whole_steps(window, model.dt));
        if window == Some(0) {
            return Err(Error::at(key, format!("the window rounds to no step of {} ms", model.dt)));
        }
        let kind = if list == List::Counts && window.is_none() { ProbeKind::Counts } else { ProbeKind::Spikes };
        let probe = self.spike_probe(population, kind);
        let width = neurons.as_ref().map_or(size, Vec::len);
        let steps = window.or((list == List::Rates).then_some(1));
        let (form, shape) = match list {
            List::Spikes => (Form::Spikes(probe), Vec::new()),
            List::Rates => (Form::Rates(probe), self.shape(key, steps, None)?),
            _ if window.is_some() => (Form::WindowCounts(probe), self.shape(key, steps, Some(width))?),
            _ => (Form::Counts(probe), self.shape(key, steps, Some(width))?),
        };
        self.recordings.arrays.push(Recording { name: format!("{name}.{}", list.name()), form, neurons, shape, steps });
        Ok(())
    }

    fn add_state(&mut self, entry: &Entry, variables: &Variables) -> Result<()> {
        let (key, name) = (&List::State.key(), without_slice(&entry.of).0);
        let &(population, field) =
            variables.get(&name).ok_or_else(|| Error::unknown(key, "variable", &name, variables.keys()))?;
        let (size, every) = (self.allocator.size_of(field), entry.every.unwrap_or(1));
        let neurons = chosen_neurons(key, entry, size)?;
        let chosen = neurons.clone().map(|neurons| self.choose(field, neurons));
        let shape = self.shape(key, Some(every), Some(neurons.as_ref().map_or(size, Vec::len)))?;
        let probe = self.add_probe(Probe { kind: ProbeKind::State, field, population, every, chosen });
        self.recordings.arrays.push(Recording { name, form: Form::State(probe), neurons, shape, steps: Some(every) });
        Ok(())
    }

    /// The final weights, and with `every` their history too.
    fn add_weights(&mut self, entry: &Entry) -> Result<()> {
        let index = position(&List::Weights.key(), "projection", &entry.of, self.context.model.projections.keys())?;
        self.recordings.weights.push(index);
        let Some(every) = entry.every else { return Ok(()) };
        let samples = (steps_in(self.context.phases) / u64::from(every)) as usize + 1;
        self.recordings.arrays.push(Recording {
            name: format!("{}.weight_history", entry.of),
            form: Form::WeightHistory(index),
            neurons: None,
            shape: [&[self.context.draws.trials, samples], &self.projections[index].shape[..]].concat(),
            steps: Some(every),
        });
        Ok(())
    }

    /// A recorded phase reads every probe so far. A phase with a part in the readout reads its counts too.
    fn assign_probes_to_phases(&mut self, readout: Option<&Readout>) {
        let recorded = self.recordings.probes.len();
        for (index, phase) in self.context.phases.iter().enumerate() {
            let counts = phase.role.and(readout).map(|readout| self.spike_probe(readout.population, ProbeKind::Counts));
            let PhaseRecording { is_recorded, probes, .. } = &mut self.recordings.phases[index];
            if *is_recorded {
                probes.extend(0..recorded);
            }
            probes.extend(counts.filter(|counts| !probes.contains(counts)));
        }
    }

    /// The trials and episodes, then with `steps` the rows of an episode, then `rest`.
    fn shape(&self, key: &str, steps: Option<u32>, rest: Option<usize>) -> Result<Vec<usize>> {
        let phases = self.context.phases.iter().zip(&self.recordings.phases);
        let recorded = phases.filter_map(|(phase, recording)| recording.is_recorded.then_some(phase));
        let mut lengths = recorded.clone().map(|phase| phase.steps);
        let length = lengths.next().unwrap_or(0);
        if steps.is_some() && lengths.any(|other| other != length) {
            return Err(Error::at(key, "the phases differ in duration, so their steps make no one array")
                .help("list phases of one duration in `record.phases`"));
        }
        let episodes = recorded.map(|phase| phase.episodes as usize).sum();
        let rows = steps.map(|steps| length.div_ceil(steps) as usize);
        Ok([self.context.draws.trials, episodes].into_iter().chain(rows).chain(rest).collect())
    }

    fn choose(&mut self, field: FieldId, neurons: Vec<u32>) -> Chosen {
        let mut places = vec![0; self.allocator.size_of(field)];
        neurons.iter().zip(1..).for_each(|(neuron, place)| places[*neuron as usize] = place);
        let table = Table::from_fn(1, places.len(), |_, neuron| places[neuron]);
        Chosen { neurons, places: self.allocator.coefficient(self.allocator.fields[field].group, table) }
    }

    /// One that sees every neuron's spikes, or their counts.
    fn spike_probe(&mut self, population: usize, kind: ProbeKind) -> usize {
        let Population { fired, count, .. } = self.populations[population];
        let field = if kind == ProbeKind::Spikes { fired } else { count };
        self.add_probe(Probe { kind, field, population, every: 1, chosen: None })
    }

    /// Returns its index, which equal probes share.
    fn add_probe(&mut self, probe: Probe) -> usize {
        let probes = &mut self.recordings.probes;
        probes.iter().position(|known| *known == probe).unwrap_or_else(|| {
            probes.push(probe);
            probes.len() - 1
        })
    }
}

fn position<'a>(key: &str, kind: &str, name: &str, known: impl Iterator<Item = &'a String> + Clone) -> Result<usize> {
    known.clone().position(|known| known == name).ok_or_else(|| Error::unknown(key, kind, name, known))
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

fn chosen_neurons(key: &str, entry: &Entry, size: usize) -> Result<Option<Vec<u32>>> {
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
