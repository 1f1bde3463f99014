//! Takes what one probe saw, episode by episode, and gives one recorded array.

use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use crate::engine::{Span, Volley};
use crate::error::{Error, Result};
use crate::io::{OutputFolder, Sink, npy_header};
use crate::ir::{self, Form, Plan};
use crate::run::{Recorded, Recording, check_finite};

/// Trial, episode, step and neuron.
const SPIKE_WORDS: usize = 4;
/// Their spikes stay in the cache until they are written.
const VOLLEYS_AT_ONCE: usize = 1 << 12;

pub struct ArrayWriter {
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

/// One episode of one trial, as far as a span has it.
#[derive(Clone, Copy)]
pub struct EpisodePart<'a> {
    pub trial: usize,
    /// Counted over the recorded phases.
    pub episode: usize,
    pub span: &'a Span<'a>,
    pub rows: &'a [u32],
    pub volleys: &'a [Volley],
}

/// The file in which an array is saved.
pub fn array_file(array: &str) -> String {
    format!("{array}.npy")
}

impl ArrayWriter {
    /// With no folder, the array is in memory.
    pub fn new(plan: &Plan, recording: &ir::Recording, folder: Option<&OutputFolder>) -> Result<Self> {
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
        Ok(Self {
            sink: new_sink(folder, recording, &recording.shape)?,
            mask,
            places,
            tallies: vec![0; plan.trials * width],
            spikes: 0,
        })
    }

    /// It is an error if the array is in a file.
    pub fn copy(&self) -> Result<Self> {
        let Sink::Memory(words) = &self.sink else {
            return Err(Error::Usage("a snapshot cannot hold recordings that go to a folder; record in memory".into()));
        };
        let (mask, places, tallies) = (self.mask.clone(), self.places.clone(), self.tallies.clone());
        Ok(Self { sink: Sink::Memory(words.clone()), mask, places, tallies, spikes: self.spikes })
    }

    pub fn position(&mut self) -> Result<WritePosition> {
        Ok(WritePosition { tallies: self.tallies.clone(), spikes: self.spikes, bytes: self.sink.saved_bytes()? })
    }

    /// With no position, it goes back to the start.
    pub fn rewind(&mut self, recording: &ir::Recording, position: Option<&WritePosition>) -> Result<()> {
        let start = || WritePosition { tallies: vec![0; self.tallies.len()], spikes: 0, bytes: 0 };
        let WritePosition { tallies, spikes, bytes } = position.cloned().unwrap_or_else(start);
        if self.sink.saved_bytes()? < bytes || tallies.len() != self.tallies.len() {
            return Err(Error::data(
                &recording.name,
                "its file lacks what was recorded before the checkpoint; put it back",
            ));
        }
        (self.tallies, self.spikes) = (tallies, spikes);
        Ok(())
    }

    /// The size of its list of spikes so far.
    pub fn spike_bytes(&self) -> usize {
        4 * SPIKE_WORDS * self.spikes
    }

    /// The next write opens its file again.
    pub fn close_file(&mut self) -> Result<()> {
        self.sink.close()
    }

    /// Writes every trial's weights, as one sample of their history.
    pub fn write_weights(
        &mut self,
        plan: &Plan,
        recording: &ir::Recording,
        sample: usize,
        weights: &[f32],
    ) -> Result<()> {
        let (samples, synapses) = (recording.shape[1], weights.len() / plan.trials);
        for (trial, weights) in weights.chunks(synapses.max(1)).enumerate() {
            self.sink.write((trial * samples + sample) * synapses, bytemuck::cast_slice(weights))?;
        }
        Ok(())
    }

    /// `words` is room to work in.
    pub fn write(
        &mut self,
        plan: &Plan,
        recording: &ir::Recording,
        part: &EpisodePart,
        words: &mut Vec<u32>,
    ) -> Result<()> {
        let (EpisodePart { trial, episode, span, rows, .. }, shape) = (*part, &recording.shape);
        let at = |row: u32| ((trial * shape[1] + episode) * shape[2] + row as usize) * shape.get(3).unwrap_or(&1);
        words.clear();
        match recording.form {
            Form::Spikes(_) => self.append_spikes(part, words),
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
                let window = recording.steps.unwrap_or(1);
                self.count_in_windows(plan, recording, window, part, words);
                self.sink.write(at(span.steps.start / window), words)
            }
            Form::WeightHistory(_) => Ok(()),
        }
    }

    fn append_spikes(&mut self, part: &EpisodePart, words: &mut Vec<u32>) -> Result<()> {
        for volleys in part.volleys.chunks(VOLLEYS_AT_ONCE) {
            words.clear();
            for volley in volleys {
                for neuron in volley.neurons(self.mask[volley.word as usize]) {
                    words.extend([part.trial as u32, part.episode as u32, volley.step, neuron]);
                }
            }
            self.sink.write(SPIKE_WORDS * self.spikes, words)?;
            self.tallies[part.trial] += (words.len() / SPIKE_WORDS) as u64;
            self.spikes += words.len() / SPIKE_WORDS;
        }
        Ok(())
    }

    /// Adds a row to `rows` for each `window` of steps that ends in the part: each neuron's count, or their mean rate.
    fn count_in_windows(
        &mut self,
        plan: &Plan,
        recording: &ir::Recording,
        window: u32,
        part: &EpisodePart,
        rows: &mut Vec<u32>,
    ) {
        let (width, is_rate) = (self.tallies.len() / plan.trials, is_float(recording.form));
        let counts = &mut self.tallies[part.trial * width..][..width];
        let neurons = recording.neurons.as_ref().map_or(self.places.len(), Vec::len) as f64;
        let mut volleys = part.volleys.iter().peekable();
        for step in part.span.steps.clone() {
            while let Some(volley) = volleys.next_if(|volley| volley.step == step) {
                for neuron in volley.neurons(self.mask[volley.word as usize]) {
                    counts[if is_rate { 0 } else { self.places[neuron as usize] as usize }] += 1;
                }
            }
            if (step + 1).is_multiple_of(window) || step + 1 == plan.phases[part.span.phase].steps {
                let hertz = 1000.0 / (neurons * f64::from(step % window + 1) * plan.dt);
                let word = |count: u64| if is_rate { ((count as f64 * hertz) as f32).to_bits() } else { count as u32 };
                rows.extend(counts.iter_mut().map(std::mem::take).map(word));
            }
        }
    }

    pub fn finish(self, plan: &Plan, recording: &ir::Recording, folder: Option<&OutputFolder>) -> Result<Recorded> {
        let (mut shape, mut sink) = (recording.shape.clone(), self.sink);
        if let Form::Spikes(_) = recording.form {
            shape = vec![self.spikes, SPIKE_WORDS];
            sink = match sink {
                Sink::Memory(mut words) if plan.trials == 1 => {
                    words.truncate(SPIKE_WORDS * self.spikes);
                    Sink::Memory(words)
                }
                unsorted => sort_by_trial(unsorted, &self.tallies, new_sink(folder, recording, &shape)?)?,
            };
        }
        sink.close()?;
        Ok(match sink {
            Sink::Disk(disk) => Recorded::Saved(disk.into_path()),
            Sink::Memory(words) if is_float(recording.form) => {
                Recorded::Floats(Recording { shape, values: bytemuck::cast_vec(words) })
            }
            Sink::Memory(values) => Recorded::Integers(Recording { shape, values }),
        })
    }
}

fn is_float(form: Form) -> bool {
    matches!(form, Form::Rates(_) | Form::State(_) | Form::WeightHistory(_))
}

/// An empty `shape` is that of spikes, whose number is not known yet.
fn new_sink(folder: Option<&OutputFolder>, recording: &ir::Recording, shape: &[usize]) -> Result<Sink> {
    let dtype = if is_float(recording.form) { f32::default_dtype() } else { u32::default_dtype() };
    match (folder, shape) {
        (None, []) => Ok(Sink::Memory(Vec::new())),
        (None, _) => Ok(Sink::Memory(vec![0; shape.iter().product()])),
        (Some(folder), []) => Sink::file(folder, &OutputFolder::unsorted(&recording.name), &[]),
        (Some(folder), _) => Sink::file(folder, &array_file(&recording.name), &npy_header(&dtype, shape)),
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
