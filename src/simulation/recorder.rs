//! Turns what the probes see into the recorded arrays, in memory or straight into a folder.

use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use super::digest::check_finite;
use super::finish::{Labelled, axes};
use super::results::{Recorded, Recording};
use crate::engine::{Observations, Span, Volley};
use crate::error::{Error, Result};
use crate::io::{OutputFolder, Sink, npy_header};
use crate::ir::{self, Form, Plan, recorded_episodes};

/// Trial, episode, step and neuron.
const SPIKE_WORDS: usize = 4;
/// Their spikes stay in the cache until they are written.
const VOLLEYS_AT_ONCE: usize = 1 << 12;
/// The files of later recordings are closed after each use, since a process may have only so many open.
const OPEN_FILES: usize = 64;

pub struct Recorder {
    folder: Option<OutputFolder>,
    /// For each of the plan's recordings.
    tracks: Vec<Track>,
    /// The bytes of all arrays whose size is known.
    fixed_bytes: f64,
    /// The bytes that the run leaves free for recordings.
    spare_memory: f64,
}

struct Track {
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
pub struct Mark {
    tallies: Vec<u64>,
    spikes: usize,
    bytes: u64,
}

/// Those of the arrays whose size is known.
pub fn fixed_bytes(plan: &Plan) -> f64 {
    let known = plan.recordings.iter().filter(|recording| !recording.shape.is_empty());
    known.map(|recording| recording.shape.iter().map(|n| *n as f64).product::<f64>() * 4.0).sum()
}

fn is_float(form: Form) -> bool {
    matches!(form, Form::Rates(_) | Form::State(_) | Form::WeightHistory(_))
}

/// One episode of one trial, as far as a span has it.
#[derive(Clone, Copy)]
struct Stretch<'a> {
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
        let mut recorder = Self { folder, tracks: Vec::new(), fixed_bytes, spare_memory };
        recorder.tracks =
            plan.recordings.iter().map(|recording| recorder.track(plan, recording)).collect::<Result<_>>()?;
        Ok(recorder)
    }

    pub fn folder(&self) -> Option<&OutputFolder> {
        self.folder.as_ref()
    }

    pub fn marks(&mut self) -> Result<Vec<Mark>> {
        let mark = |track: &mut Track| {
            Ok(Mark { tallies: track.tallies.clone(), spikes: track.spikes, bytes: track.sink.saved_bytes()? })
        };
        self.tracks.iter_mut().map(mark).collect()
    }

    /// With no marks, it goes back to the start.
    pub fn rewind(&mut self, plan: &Plan, marks: &[Mark]) -> Result<()> {
        for (index, (track, recording)) in self.tracks.iter_mut().zip(&plan.recordings).enumerate() {
            let start = Mark { tallies: vec![0; track.tallies.len()], spikes: 0, bytes: 0 };
            let Mark { tallies, spikes, bytes } = marks.get(index).cloned().unwrap_or(start);
            if track.sink.saved_bytes()? < bytes || tallies.len() != track.tallies.len() {
                return Err(Error::data(
                    &recording.name,
                    "its file lacks what was recorded before the checkpoint; put it back",
                ));
            }
            (track.tallies, track.spikes) = (tallies, spikes);
        }
        Ok(())
    }

    pub fn copy(&self) -> Result<Self> {
        let on_disk = || Error::Usage("a snapshot cannot hold recordings that go to a folder; record in memory".into());
        let copy = |track: &Track| {
            let Sink::Memory(words) = &track.sink else { return Err(on_disk()) };
            let (mask, places, tallies) = (track.mask.clone(), track.places.clone(), track.tallies.clone());
            Ok(Track { sink: Sink::Memory(words.clone()), mask, places, tallies, spikes: track.spikes })
        };
        let tracks = self.tracks.iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { folder: self.folder.clone(), tracks, ..*self })
    }

    fn sink(&self, recording: &ir::Recording, shape: &[usize]) -> Result<Sink> {
        let dtype = if is_float(recording.form) { f32::default_dtype() } else { u32::default_dtype() };
        match (&self.folder, shape) {
            (None, []) => Ok(Sink::Memory(Vec::new())),
            (None, _) => Ok(Sink::Memory(vec![0; shape.iter().product()])),
            (Some(folder), []) => Sink::file(folder, &OutputFolder::unsorted(&recording.name), &[]),
            (Some(folder), _) => Sink::file(folder, &format!("{}.npy", recording.name), &npy_header(&dtype, shape)),
        }
    }

    fn track(&self, plan: &Plan, recording: &ir::Recording) -> Result<Track> {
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
        Ok(Track {
            sink: self.sink(recording, &recording.shape)?,
            mask,
            places,
            tallies: vec![0; plan.trials * width],
            spikes: 0,
        })
    }

    /// `first_episode` is the span's, counted within its phase.
    pub fn take(&mut self, plan: &Plan, span: &Span, first_episode: u32, seen: &Observations) -> Result<()> {
        let (first, mut words) = (recorded_episodes(&plan.phases[..span.phase]) + first_episode as usize, Vec::new());
        if !plan.phases[span.phase].recorded {
            return Ok(());
        }
        for (index, (recording, track)) in plan.recordings.iter().zip(&mut self.tracks).enumerate() {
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
                    track.take(
                        plan,
                        recording,
                        &Stretch { trial, episode: first + offset, span, rows, volleys },
                        &mut words,
                    )?;
                }
            }
            track.rest(index)?;
        }
        if self.folder.is_none() {
            // Putting the spikes in order takes their size again.
            let spikes: usize = self.tracks.iter().map(|track| track.spikes).sum();
            Plan::check_recording_memory(self.fixed_bytes + (2 * 4 * SPIKE_WORDS * spikes) as f64, self.spare_memory)?;
        }
        Ok(())
    }

    /// Keeps every trial's weights, as a sample of the history at `index` among the recordings.
    pub fn take_weights(&mut self, plan: &Plan, index: usize, sample: usize, weights: &[f32]) -> Result<()> {
        let (samples, synapses) = (plan.recordings[index].shape[1], weights.len() / plan.trials);
        for (trial, weights) in weights.chunks(synapses.max(1)).enumerate() {
            self.tracks[index].sink.write((trial * samples + sample) * synapses, bytemuck::cast_slice(weights))?;
        }
        self.tracks[index].rest(index)
    }

    pub fn finish(mut self, plan: &Plan) -> Result<Vec<Labelled>> {
        let mut arrays = Vec::new();
        for (recording, track) in plan.recordings.iter().zip(std::mem::take(&mut self.tracks)) {
            let (mut shape, mut sink) = (recording.shape.clone(), track.sink);
            if let Form::Spikes(_) = recording.form {
                shape = vec![track.spikes, SPIKE_WORDS];
                sink = match sink {
                    Sink::Memory(mut words) if plan.trials == 1 => {
                        words.truncate(SPIKE_WORDS * track.spikes);
                        Sink::Memory(words)
                    }
                    unsorted => sort_by_trial(unsorted, &track.tallies, self.sink(recording, &shape)?)?,
                };
            }
            if let Some(neurons) = &recording.neurons {
                let list = Recording { shape: vec![neurons.len()], values: neurons.clone() };
                arrays.push((format!("{}.neurons", recording.name), vec!["neuron"], Recorded::Integers(list)));
            }
            sink.close()?;
            let recorded = match sink {
                Sink::Disk(disk) => Recorded::Saved(disk.into_path()),
                Sink::Memory(words) if is_float(recording.form) => {
                    Recorded::Floats(Recording { shape, values: bytemuck::cast_vec(words) })
                }
                Sink::Memory(values) => Recorded::Integers(Recording { shape, values }),
            };
            arrays.push((recording.name.clone(), axes(plan, recording.form), recorded));
        }
        Ok(arrays)
    }
}

impl Track {
    /// Ends a turn of writing. `index` is its place among the recordings.
    fn rest(&mut self, index: usize) -> Result<()> {
        if index < OPEN_FILES { Ok(()) } else { self.sink.close() }
    }

    /// `words` is empty room to work in.
    fn take(&mut self, plan: &Plan, recording: &ir::Recording, stretch: &Stretch, words: &mut Vec<u32>) -> Result<()> {
        let (Stretch { trial, episode, span, rows, mut volleys }, shape) = (*stretch, &recording.shape);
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
