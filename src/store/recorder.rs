//! The observer that turns what the probes see into the recorded arrays, in memory or straight into a folder.

use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use super::final_state::synapse_axes;
use crate::engine::{Span, Volley};
use crate::error::{Error, Result};
use crate::io::{OutputFolder, Sink, npy_header};
use crate::ir::{self, Form, Plan, recorded_episodes, steps_in};
use crate::run::{FinishedSpan, Instance, NamedArray, Observer, Position, Recorded, Recording, check_finite};

/// Trial, episode, step and neuron.
const SPIKE_WORDS: usize = 4;
/// Their spikes stay in the cache until they are written.
const VOLLEYS_AT_ONCE: usize = 1 << 12;
/// The files of later recordings are closed after each use, since a process may have only so many open.
const OPEN_FILES: usize = 64;

pub struct Recorder {
    folder: Option<OutputFolder>,
    /// For each of the plan's recordings.
    writers: Vec<ArrayWriter>,
    /// The bytes of all arrays whose size is known.
    fixed_bytes: f64,
    /// The bytes that the run leaves free for recordings.
    spare_memory: f64,
}

/// Writes one recording.
struct ArrayWriter {
    /// Spikes come by span and then trial, and are put in order at the end.
    sink: Sink,
    /// The bits of the neurons whose spikes count.
    mask: Vec<u32>,
    /// Where each neuron's count goes.
    places: Vec<u32>,
    /// For each trial, the counts of the window under way, or the number of spikes so far.
    tallies: Vec<u64>,
    spikes: usize,
}

/// How far a recording has come. Its later rows are written again in their places.
#[derive(Clone, Serialize, Deserialize)]
pub struct WritePosition {
    tallies: Vec<u64>,
    spikes: usize,
    bytes: u64,
}

/// Those of the arrays whose size is known.
pub fn fixed_bytes(plan: &Plan) -> f64 {
    let known = plan.recordings.iter().filter(|recording| !recording.shape.is_empty());
    known.map(|recording| recording.shape.iter().map(|n| *n as f64).product::<f64>() * 4.0).sum()
}

/// The file in which an array is saved.
pub fn array_file(array: &str) -> String {
    format!("{array}.npy")
}

/// The files that hold spikes until they are in order.
pub fn scratch_files(plan: &Plan) -> impl Iterator<Item = String> {
    let spikes = plan.recordings.iter().filter(|recording| matches!(recording.form, Form::Spikes(_)));
    spikes.map(|recording| OutputFolder::unsorted(&recording.name))
}

/// The array that lists the neurons of a recording that has only some.
fn neurons_name(recording: &ir::Recording) -> String {
    format!("{}.neurons", recording.name)
}

fn axes(plan: &Plan, form: Form) -> Vec<&'static str> {
    match form {
        Form::Spikes(_) => vec!["spike", "field"],
        Form::Counts(_) => vec!["trial", "episode", "neuron"],
        Form::Rates(_) => vec!["trial", "episode", "time"],
        Form::WindowCounts(_) | Form::State(_) => vec!["trial", "episode", "time", "neuron"],
        Form::WeightHistory(index) => [&["trial", "time"], synapse_axes(&plan.projections[index])].concat(),
    }
}

fn is_float(form: Form) -> bool {
    matches!(form, Form::Rates(_) | Form::State(_) | Form::WeightHistory(_))
}

/// One episode of one trial, as far as a span has it.
#[derive(Clone, Copy)]
struct EpisodePart<'a> {
    trial: usize,
    /// Counted over the recorded phases.
    episode: usize,
    span: &'a Span<'a>,
    rows: &'a [u32],
    volleys: &'a [Volley],
}

impl Recorder {
    pub fn new(plan: &Plan, folder: Option<OutputFolder>, spare_memory: f64) -> Result<Self> {
        let fixed_bytes = fixed_bytes(plan);
        if folder.is_none() {
            Plan::check_recording_memory(fixed_bytes, spare_memory)?;
        }
        let mut recorder = Self { folder, writers: Vec::new(), fixed_bytes, spare_memory };
        recorder.writers =
            plan.recordings.iter().map(|recording| recorder.new_writer(plan, recording)).collect::<Result<_>>()?;
        Ok(recorder)
    }

    pub fn folder(&self) -> Option<&OutputFolder> {
        self.folder.as_ref()
    }

    pub fn copy(&self) -> Result<Self> {
        let on_disk = || Error::Usage("a snapshot cannot hold recordings that go to a folder; record in memory".into());
        let copy = |writer: &ArrayWriter| {
            let Sink::Memory(words) = &writer.sink else { return Err(on_disk()) };
            let (mask, places, tallies) = (writer.mask.clone(), writer.places.clone(), writer.tallies.clone());
            Ok(ArrayWriter { sink: Sink::Memory(words.clone()), mask, places, tallies, spikes: writer.spikes })
        };
        let writers = self.writers.iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { folder: self.folder.clone(), writers, ..*self })
    }

    fn sink(&self, recording: &ir::Recording, shape: &[usize]) -> Result<Sink> {
        let dtype = if is_float(recording.form) { f32::default_dtype() } else { u32::default_dtype() };
        match (&self.folder, shape) {
            (None, []) => Ok(Sink::Memory(Vec::new())),
            (None, _) => Ok(Sink::Memory(vec![0; shape.iter().product()])),
            (Some(folder), []) => Sink::file(folder, &OutputFolder::unsorted(&recording.name), &[]),
            (Some(folder), _) => Sink::file(folder, &array_file(&recording.name), &npy_header(&dtype, shape)),
        }
    }

    fn new_writer(&self, plan: &Plan, recording: &ir::Recording) -> Result<ArrayWriter> {
        let (size, width) = match recording.form {
            Form::Spikes(probe) | Form::Rates(probe) => (plan.size_of(plan.probes[probe].field), 1),
            Form::WindowCounts(probe) => (plan.size_of(plan.probes[probe].field), recording.shape[3]),
            _ => (0, 0),
        };
        let (mut mask, mut places) = (vec![0; size.div_ceil(32)], vec![0; size]);
        let neurons = recording.neurons.clone().unwrap_or_else(|| (0..size as u32).collect());
        for (place, neuron) in (0..).zip(neurons).take(size) {
            mask[neuron as usize / 32] |= 1 << (neuron % 32);
            places[neuron as usize] = place;
        }
        Ok(ArrayWriter {
            sink: self.sink(recording, &recording.shape)?,
            mask,
            places,
            tallies: vec![0; plan.trials * width],
            spikes: 0,
        })
    }

    /// Keeps every trial's weights, as a sample of the history at `index` among the recordings.
    fn take_weights(&mut self, plan: &Plan, index: usize, sample: usize, weights: &[f32]) -> Result<()> {
        let (samples, synapses) = (plan.recordings[index].shape[1], weights.len() / plan.trials);
        for (trial, weights) in weights.chunks(synapses.max(1)).enumerate() {
            self.writers[index].sink.write((trial * samples + sample) * synapses, bytemuck::cast_slice(weights))?;
        }
        self.writers[index].end_turn(index)
    }
}

impl Observer for Recorder {
    type State = Vec<WritePosition>;

    fn array_names(plan: &Plan) -> Vec<String> {
        let chosen_neurons = plan.recordings.iter().filter(|recording| recording.neurons.is_some()).map(neurons_name);
        plan.recordings.iter().map(|recording| recording.name.clone()).chain(chosen_neurons).collect()
    }

    /// Records the weights whose history has a sample now.
    fn between_spans(&mut self, instance: &mut Instance, position: Position) -> Result<u64> {
        let (plan, mut until_next) = (instance.plan.clone(), u64::MAX);
        for (index, recording) in plan.recordings.iter().enumerate() {
            let (Form::WeightHistory(projection), Some(every)) = (recording.form, recording.steps.map(u64::from))
            else {
                continue;
            };
            let done = steps_in(&plan.phases) - position.steps_left(&plan);
            if done.is_multiple_of(every) {
                self.take_weights(&plan, index, (done / every) as usize, &instance.weights(projection)?)?;
            }
            until_next = until_next.min(every - done % every);
        }
        Ok(until_next)
    }

    fn observe(&mut self, &FinishedSpan { plan, span, first_episode, seen, .. }: &FinishedSpan) -> Result<()> {
        let (first, mut words) = (recorded_episodes(&plan.phases[..span.phase]) + first_episode as usize, Vec::new());
        if !plan.phases[span.phase].recorded {
            return Ok(());
        }
        for (index, (recording, writer)) in plan.recordings.iter().zip(&mut self.writers).enumerate() {
            let (Form::Spikes(probe)
            | Form::Counts(probe)
            | Form::WindowCounts(probe)
            | Form::Rates(probe)
            | Form::State(probe)) = recording.form
            else {
                continue;
            };
            for trial in 0..plan.trials {
                let mut later = seen.volleys(probe).get(trial).map_or(&[][..], |volleys| volleys);
                for offset in 0..span.episodes.len() {
                    let own = later.partition_point(|volley| volley.episode as usize == offset);
                    let (rows, volleys) =
                        (seen.episode(probe, trial, offset), later.split_off(..own).unwrap_or_default());
                    words.clear();
                    writer.take(
                        plan,
                        recording,
                        &EpisodePart { trial, episode: first + offset, span, rows, volleys },
                        &mut words,
                    )?;
                }
            }
            writer.end_turn(index)?;
        }
        if self.folder.is_none() {
            // Putting the spikes in order takes their size again.
            let spikes: usize = self.writers.iter().map(|writer| writer.spikes).sum();
            Plan::check_recording_memory(self.fixed_bytes + (2 * 4 * SPIKE_WORDS * spikes) as f64, self.spare_memory)?;
        }
        Ok(())
    }

    fn save(&mut self, _: &Instance) -> Result<Vec<WritePosition>> {
        let position = |writer: &mut ArrayWriter| {
            Ok(WritePosition {
                tallies: writer.tallies.clone(),
                spikes: writer.spikes,
                bytes: writer.sink.saved_bytes()?,
            })
        };
        self.writers.iter_mut().map(position).collect()
    }

    /// With no positions, it goes back to the start.
    fn restore(&mut self, instance: &Instance, positions: &Vec<WritePosition>) -> Result<()> {
        for (index, (writer, recording)) in self.writers.iter_mut().zip(&instance.plan.recordings).enumerate() {
            let start = WritePosition { tallies: vec![0; writer.tallies.len()], spikes: 0, bytes: 0 };
            let WritePosition { tallies, spikes, bytes } = positions.get(index).cloned().unwrap_or(start);
            if writer.sink.saved_bytes()? < bytes || tallies.len() != writer.tallies.len() {
                return Err(Error::data(
                    &recording.name,
                    "its file lacks what was recorded before the checkpoint; put it back",
                ));
            }
            (writer.tallies, writer.spikes) = (tallies, spikes);
        }
        Ok(())
    }

    fn finish(mut self, plan: &Plan, _: &[Vec<u32>]) -> Result<Vec<NamedArray>> {
        let mut arrays = Vec::new();
        for (recording, writer) in plan.recordings.iter().zip(std::mem::take(&mut self.writers)) {
            let (mut shape, mut sink) = (recording.shape.clone(), writer.sink);
            if let Form::Spikes(_) = recording.form {
                shape = vec![writer.spikes, SPIKE_WORDS];
                sink = match sink {
                    Sink::Memory(mut words) if plan.trials == 1 => {
                        words.truncate(SPIKE_WORDS * writer.spikes);
                        Sink::Memory(words)
                    }
                    unsorted => sort_by_trial(unsorted, &writer.tallies, self.sink(recording, &shape)?)?,
                };
            }
            if let Some(neurons) = &recording.neurons {
                let list = Recording { shape: vec![neurons.len()], values: neurons.clone() };
                arrays.push(NamedArray::new(neurons_name(recording), &["neuron"], Recorded::Integers(list)));
            }
            sink.close()?;
            let recorded = match sink {
                Sink::Disk(disk) => Recorded::Saved(disk.into_path()),
                Sink::Memory(words) if is_float(recording.form) => {
                    Recorded::Floats(Recording { shape, values: bytemuck::cast_vec(words) })
                }
                Sink::Memory(values) => Recorded::Integers(Recording { shape, values }),
            };
            arrays.push(NamedArray::new(recording.name.clone(), &axes(plan, recording.form), recorded));
        }
        Ok(arrays)
    }
}

impl ArrayWriter {
    /// Ends a turn of writing. `index` is its place among the recordings.
    fn end_turn(&mut self, index: usize) -> Result<()> {
        if index < OPEN_FILES { Ok(()) } else { self.sink.close() }
    }

    /// `words` is empty room to work in.
    fn take(&mut self, plan: &Plan, recording: &ir::Recording, part: &EpisodePart, words: &mut Vec<u32>) -> Result<()> {
        let (EpisodePart { trial, episode, span, rows, mut volleys }, shape) = (*part, &recording.shape);
        let at = |row: u32| ((trial * shape[1] + episode) * shape[2] + row as usize) * shape.get(3).unwrap_or(&1);
        let neurons_of = |volley: &Volley| volley.neurons(self.mask[volley.word as usize]);
        match recording.form {
            Form::Spikes(_) => volleys.chunks(VOLLEYS_AT_ONCE).try_for_each(|volleys| {
                words.clear();
                for volley in volleys {
                    neurons_of(volley)
                        .for_each(|neuron| words.extend([trial as u32, episode as u32, volley.step, neuron]));
                }
                self.sink.write(SPIKE_WORDS * self.spikes, words)?;
                self.tallies[trial] += (words.len() / SPIKE_WORDS) as u64;
                self.spikes += words.len() / SPIKE_WORDS;
                Ok(())
            }),
            Form::Counts(_) => match &recording.neurons {
                Some(neurons) if span.end => {
                    words.extend(neurons.iter().map(|neuron| rows[*neuron as usize]));
                    self.sink.write(at(0), words)
                }
                _ => self.sink.write(at(0), rows),
            },
            Form::State(probe) => {
                check_finite(&recording.name, bytemuck::cast_slice(rows), |place| {
                    recording.neurons.as_ref().map_or(place % shape[3], |neurons| neurons[place % shape[3]] as usize)
                })?;
                self.sink.write(at(span.rows(&plan.probes[probe]).start), rows)
            }
            Form::WindowCounts(_) | Form::Rates(_) => {
                let (window, width) = (recording.steps.unwrap_or(1), self.tallies.len() / plan.trials);
                let (counts, is_rate) = (&mut self.tallies[trial * width..][..width], is_float(recording.form));
                let neurons = recording.neurons.as_ref().map_or(self.places.len(), Vec::len) as f64;
                for step in span.steps.clone() {
                    while let Some((volley, later)) = volleys.split_first().filter(|(volley, _)| volley.step == step) {
                        let place = |neuron| if is_rate { 0 } else { self.places[neuron as usize] as usize };
                        neurons_of(volley).for_each(|neuron| counts[place(neuron)] += 1);
                        volleys = later;
                    }
                    if (step + 1).is_multiple_of(window) || step + 1 == plan.phases[span.phase].steps {
                        let hertz = 1000.0 / (neurons * f64::from(step % window + 1) * plan.dt);
                        let word =
                            |count: u64| if is_rate { ((count as f64 * hertz) as f32).to_bits() } else { count as u32 };
                        words.extend(counts.iter_mut().map(std::mem::take).map(word));
                    }
                }
                self.sink.write(at(span.steps.start / window), words)
            }
            Form::WeightHistory(_) => Ok(()),
        }
    }
}

/// `totals` has the number of spikes of each trial.
fn sort_by_trial(mut unsorted: Sink, totals: &[u64], mut sorted: Sink) -> Result<Sink> {
    const BLOCK: usize = 1 << 16;
    unsorted.close()?;
    let mut end = 0;
    let mut next: Vec<usize> = totals.iter().map(|total| *total as usize).collect();
    next.iter_mut().for_each(|next| (*next, end) = (end, end + *next));
    for first in (0..end).step_by(BLOCK) {
        let mut block = vec![[0; SPIKE_WORDS]; BLOCK.min(end - first)];
        unsorted.read(SPIKE_WORDS * first, block.as_flattened_mut())?;
        for run in block.chunk_by(|a, b| a[0] == b[0]) {
            let next = &mut next[run[0][0] as usize];
            sorted.write(SPIKE_WORDS * *next, run.as_flattened())?;
            *next += run.len();
        }
    }
    Ok(sorted)
}
