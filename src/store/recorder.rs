//! The observer that turns what the probes see into the recorded arrays, in memory or straight into a folder.

use super::array_writer::{ArrayWriter, EpisodePart, WritePosition};
use super::final_state::synapse_axes;
use crate::error::Result;
use crate::io::OutputFolder;
use crate::ir::{self, Form, Plan, recorded_episodes, steps_in};
use crate::run::{FinishedSpan, Instance, NamedArray, Observer, Position, Recorded, Recording};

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

/// Those of the arrays whose size is known.
pub fn fixed_bytes(plan: &Plan) -> f64 {
    let known = plan.recordings.iter().filter(|recording| !recording.shape.is_empty());
    known.map(|recording| recording.shape.iter().map(|n| *n as f64).product::<f64>() * 4.0).sum()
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

impl Recorder {
    pub fn new(plan: &Plan, folder: Option<OutputFolder>, spare_memory: f64) -> Result<Self> {
        let fixed_bytes = fixed_bytes(plan);
        if folder.is_none() {
            Plan::check_recording_memory(fixed_bytes, spare_memory)?;
        }
        let writers = plan.recordings.iter().map(|recording| ArrayWriter::new(plan, recording, folder.as_ref()));
        Ok(Self { writers: writers.collect::<Result<_>>()?, folder, fixed_bytes, spare_memory })
    }

    pub fn folder(&self) -> Option<&OutputFolder> {
        self.folder.as_ref()
    }

    /// It is an error if an array is in a file.
    pub fn copy(&self) -> Result<Self> {
        let writers = self.writers.iter().map(ArrayWriter::copy).collect::<Result<_>>()?;
        Ok(Self { folder: self.folder.clone(), writers, ..*self })
    }

    /// Ends a turn of writing the recording at `index`.
    fn end_turn(&mut self, index: usize) -> Result<()> {
        if index < OPEN_FILES { Ok(()) } else { self.writers[index].close_file() }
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
                let weights = instance.weights(projection)?;
                self.writers[index].write_weights(&plan, recording, (done / every) as usize, &weights)?;
                self.end_turn(index)?;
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
        for (index, recording) in plan.recordings.iter().enumerate() {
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
                    let volleys = later.split_off(..own).unwrap_or_default();
                    let rows = seen.episode(probe, trial, offset);
                    let part = EpisodePart { trial, episode: first + offset, span, rows, volleys };
                    self.writers[index].write(plan, recording, &part, &mut words)?;
                }
            }
            self.end_turn(index)?;
        }
        if self.folder.is_none() {
            // Putting the spikes in order takes their size again.
            let spike_bytes: usize = self.writers.iter().map(ArrayWriter::spike_bytes).sum();
            Plan::check_recording_memory(self.fixed_bytes + (2 * spike_bytes) as f64, self.spare_memory)?;
        }
        Ok(())
    }

    fn save(&mut self, _: &Instance) -> Result<Vec<WritePosition>> {
        self.writers.iter_mut().map(ArrayWriter::position).collect()
    }

    fn restore(&mut self, instance: &Instance, positions: &Vec<WritePosition>) -> Result<()> {
        for (index, (writer, recording)) in self.writers.iter_mut().zip(&instance.plan.recordings).enumerate() {
            writer.rewind(recording, positions.get(index))?;
        }
        Ok(())
    }

    fn finish(self, plan: &Plan, _: &[Vec<u32>]) -> Result<Vec<NamedArray>> {
        let mut arrays = Vec::new();
        for (recording, writer) in plan.recordings.iter().zip(self.writers) {
            let recorded = writer.finish(plan, recording, self.folder.as_ref())?;
            arrays.push(NamedArray::new(recording.name.clone(), &axes(plan, recording.form), recorded));
            if let Some(neurons) = &recording.neurons {
                let list = Recording { shape: vec![neurons.len()], values: neurons.clone() };
                arrays.push(NamedArray::new(neurons_name(recording), &["neuron"], Recorded::Integers(list)));
            }
        }
        Ok(arrays)
    }
}
