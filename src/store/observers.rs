//! Takes an engine that has just started, and gives a run with all the observers whose arrays the results hold.

use std::sync::Arc;

use super::array_writer::WritePosition;
use super::recorder::Recorder;
use crate::analysis::diagnosis::InitialSamples;
use crate::analysis::readout::Decoder;
use crate::analysis::statistics::Statistics;
use crate::error::Result;
use crate::io::{self, OutputFolder};
use crate::ir::Plan;
use crate::model::ModelFile;
use crate::run::{BuiltModel, Driver, FinishedSpan, Instance, NamedArray, Observer, Position, Run};

pub type ObservedRun = Run<Observers>;

pub struct Observers {
    /// Made before the first step, once it is known where the recordings go.
    pub(super) recorder: Option<Recorder>,
    pub(super) statistics: Statistics,
    pub(super) decoder: Decoder,
    pub(super) initial_weights: InitialSamples,
    /// It gives its line to the error of recordings that are too large.
    pub model_file: Option<Arc<ModelFile>>,
}

pub struct ObserversState {
    recorder: Vec<WritePosition>,
    statistics: Statistics,
    decoder: Decoder,
}

pub fn observe(built: &BuiltModel, mut instance: Instance) -> Result<ObservedRun> {
    let observers = Observers {
        recorder: None,
        initial_weights: InitialSamples::read(&mut *instance.engine, &built.plan)?,
        statistics: Statistics::new(&built.plan),
        decoder: Decoder::new(&built.plan),
        model_file: None,
    };
    Ok(Run::new(Driver::new(instance, built.threads.clone()), observers))
}

impl Observers {
    /// With no folder, the recordings stay in memory.
    pub(super) fn start_recorder(
        &mut self,
        instance: &Instance,
        folder: Option<OutputFolder>,
    ) -> Result<&mut Recorder> {
        let spare_memory = instance.plan.memory_left(instance.engine.host_bytes());
        let recorder = Recorder::new(&instance.plan, folder, spare_memory);
        Ok(self.recorder.insert(recorder.map_err(|error| io::locate(error, self.model_file.as_deref()))?))
    }

    /// If there is none yet, it records in memory.
    pub(super) fn recorder(&mut self, instance: &Instance) -> Result<&mut Recorder> {
        match self.recorder {
            Some(ref mut recorder) => Ok(recorder),
            None => self.start_recorder(instance, None),
        }
    }
}

impl Observer for Observers {
    type State = ObserversState;

    fn array_names(plan: &Plan) -> Vec<String> {
        [Recorder::array_names(plan), Statistics::array_names(plan), Decoder::array_names(plan)].concat()
    }

    fn between_spans(&mut self, instance: &mut Instance, position: Position) -> Result<u64> {
        let until_recorder = self.recorder(instance)?.between_spans(instance, position)?;
        let until_statistics = self.statistics.between_spans(instance, position)?;
        Ok(until_recorder.min(until_statistics).min(self.decoder.between_spans(instance, position)?))
    }

    fn observe(&mut self, finished: &FinishedSpan) -> Result<()> {
        // A reset can run before there is a recorder, and gives it nothing.
        if let Some(recorder) = &mut self.recorder {
            recorder.observe(finished)?;
        }
        self.statistics.observe(finished)?;
        self.decoder.observe(finished)
    }

    fn correct_answers(&self) -> &[bool] {
        self.decoder.correct_answers()
    }

    fn save(&mut self, instance: &Instance) -> Result<ObserversState> {
        Ok(ObserversState {
            recorder: self.recorder(instance)?.save(instance)?,
            statistics: self.statistics.save(instance)?,
            decoder: self.decoder.save(instance)?,
        })
    }

    fn restore(&mut self, instance: &Instance, state: &ObserversState) -> Result<()> {
        self.recorder(instance)?.restore(instance, &state.recorder)?;
        self.statistics.restore(instance, &state.statistics)?;
        self.decoder.restore(instance, &state.decoder)
    }

    fn finish(self, plan: &Plan, spike_totals: &[Vec<u32>]) -> Result<Vec<NamedArray>> {
        let mut arrays = self.statistics.finish(plan, spike_totals)?;
        if let Some(recorder) = self.recorder {
            arrays.extend(recorder.finish(plan, spike_totals)?);
        }
        arrays.extend(self.decoder.finish(plan, spike_totals)?);
        Ok(arrays)
    }
}
