//! Keeps a long run from being lost. Takes a run, and writes a checkpoint of it; or takes a checkpoint, and brings a
//! new run to its step. The keys here, and their order, are stored data.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::array_writer::{WritePosition, array_file};
use super::checkpoint_file::{ITEMS, Reader, STATE, Writer, blocks};
use super::observers::ObservedRun;
use super::origin::Origin;
use super::outputs;
use crate::analysis::readout::Decoder;
use crate::analysis::statistics::Statistics;
use crate::engine::{Item, read_parts};
use crate::error::{Error, Result};
use crate::io::{CHECKPOINT, OutputFolder};
use crate::ir::Plan;
use crate::run::{DriverState, Instance, Observer, items_to_save};

/// Writes a run's checkpoints, and renews its recovery point with each.
pub struct Checkpointer {
    pub interval: Duration,
    last: Instant,
}

impl Default for Checkpointer {
    fn default() -> Self {
        Self { interval: Duration::from_secs(300), last: Instant::now() }
    }
}

impl Checkpointer {
    /// It is an error if the run has no folder.
    pub fn save(&mut self, run: &mut ObservedRun, origin: &Origin) -> Result<()> {
        if folder_of(run)?.is_none() {
            return Err(Error::Usage("a checkpoint needs a folder, which the recordings go to".into()));
        }
        self.secure(run, origin)
    }

    pub fn secure_if_due(&mut self, run: &mut ObservedRun, origin: &Origin) -> Result<()> {
        let is_due = self.last.elapsed() >= self.interval && (run.falls_back() || folder_of(run)?.is_some());
        if is_due { self.secure(run, origin) } else { Ok(()) }
    }

    /// Writes a checkpoint if the run has a folder, and renews its recovery point if it keeps one.
    pub fn secure(&mut self, run: &mut ObservedRun, origin: &Origin) -> Result<()> {
        if let Some(folder) = folder_of(run)? {
            let (items, instance) = (items_to_save(&run.driver)?, &run.driver.instance);
            let written_so_far = run.observer.recorder(instance)?.save(instance)?;
            folder.sync()?;
            folder.write(CHECKPOINT, |file| write(file, run, origin, &items, &written_so_far))?;
        }
        run.renew_recovery_point()?;
        self.last = Instant::now();
        Ok(())
    }
}

fn folder_of(run: &mut ObservedRun) -> Result<Option<OutputFolder>> {
    Ok(run.observer.recorder(&run.driver.instance)?.folder().cloned())
}

fn write(
    file: impl Write,
    run: &mut ObservedRun,
    origin: &Origin,
    items: &[(String, Item)],
    written_so_far: &[WritePosition],
) -> io::Result<()> {
    let (driver, mut writer) = (&mut run.driver, Writer::new(file, 6)?);
    writer.value("model", &origin.source_hash(&driver.instance.plan))?;
    writer.value("fingerprint", &origin.fingerprint().map_err(io::Error::other)?)?;
    writer.value("files", &driver.instance.plan.files)?;
    writer.value("phase_times", &driver.phase_times)?;
    writer.value("splits_by_default", &!origin.model.resumes_first_release)?;

    writer.map(STATE, 7)?;
    writer.value("position", &driver.position)?;
    writer.value("has_begun", &driver.current_episode.is_some())?;
    write_items(&mut writer, &mut driver.instance, items)?;
    writer.value("marks", &written_so_far)?;
    writer.value("judge", &run.observer.decoder)?;
    writer.value("statistics", &run.observer.statistics)?;
    writer.value("is_steered", &driver.is_steered)?;
    writer.finish()
}

fn write_items(writer: &mut Writer<impl Write>, instance: &mut Instance, items: &[(String, Item)]) -> io::Result<()> {
    let plan = &instance.plan;
    let words = |item: &Item| item.trials(plan).len() * item.words(plan);
    writer.map(ITEMS, items.iter().map(|(_, item)| blocks(words(item))).sum())?;
    for (name, item) in items {
        let mut write = writer.item(name, words(item))?;
        let take = |_, _, words: &[u32]| write(words).map_err(Error::io(CHECKPOINT));
        read_parts(&mut *instance.engine, plan, *item, item.trials(plan), take).map_err(io::Error::other)?;
    }
    Ok(())
}

/// A checkpoint's file, whose hash fits.
pub struct Checkpoint {
    path: PathBuf,
    saved: Reader<BufReader<File>>,
}

impl Checkpoint {
    /// `None` if the run in the folder has written none yet.
    pub fn open(folder: &OutputFolder) -> Result<Option<Self>> {
        let path = folder.path().join(CHECKPOINT);
        if !path.exists() {
            return Ok(None);
        }
        let file = File::open(&path).map_err(Error::io(&path))?;
        Ok(Some(Self { saved: Reader::new(&path, BufReader::new(file))?, path }))
    }

    /// Whether its run began with the first release's defaults, which it must then keep.
    pub fn is_of_first_release(&self) -> Result<bool> {
        Ok(self.saved.optional("splits_by_default")? != Some(true))
    }

    /// Brings a new run to the checkpoint's step, with its recordings in `folder`.
    pub fn resume(&self, run: &mut ObservedRun, origin: &Origin, folder: &OutputFolder) -> Result<()> {
        let (saved, plan) = (&self.saved, run.driver.instance.plan.clone());
        self.check_model(&plan, origin)?;
        self.check_data_files(&plan)?;
        outputs::prepare(folder, &plan, origin)?;
        let recorder = run.observer.start_recorder(&run.driver.instance, Some(folder.clone()))?;
        let state = driver_state(saved)?;
        recorder.restore(&run.driver.instance, &saved.value("marks")?)?;
        state.write_to(&mut run.driver)?;
        // These may be too large to hold twice, so the new run's own go first.
        (run.observer.decoder, run.observer.statistics) = Default::default();
        run.observer.decoder = saved.value("judge")?;
        run.observer.statistics = saved.value("statistics")?;
        run.driver.phase_times = saved.value("phase_times")?;
        Ok(())
    }

    fn check_model(&self, plan: &Plan, origin: &Origin) -> Result<()> {
        let source_hash: u64 = self.saved.value("model")?;
        let (fingerprint, own) = (self.saved.optional::<u64>("fingerprint")?, origin.fingerprint()?);
        if source_hash != origin.source_hash(plan) || fingerprint.is_some_and(|saved| saved != own) {
            return Err(Error::data(self.path.display(), "the model has changed since it was written; change it back"));
        }
        Ok(())
    }

    fn check_data_files(&self, plan: &Plan) -> Result<()> {
        let saved: Vec<(PathBuf, u64)> = self.saved.value("files")?;
        // A file is listed as often as it was read.
        let [then, now] = [&saved, &plan.files].map(|files| Vec::from_iter(IndexSet::<_>::from_iter(files)));
        let has_changed = |at: &usize| then.get(*at).map(|(_, hash)| hash) != now.get(*at).map(|(_, hash)| hash);
        let Some(at) = (0..then.len().max(now.len())).find(has_changed) else { return Ok(()) };
        let (file, _) = now.get(at).unwrap_or_else(|| &then[at]);
        Err(Error::data(
            file.display(),
            "it has changed since the checkpoint; put back the file that the run began with",
        ))
    }
}

/// For a run that stopped before its first checkpoint: it records to `folder` from the start again.
pub fn start_again(run: &mut ObservedRun, origin: &Origin, folder: &OutputFolder) -> Result<()> {
    for recording in &run.driver.instance.plan.recordings {
        folder.remove(&array_file(&recording.name))?;
    }
    outputs::record_to(run, origin, folder)
}

fn driver_state<R: BufRead + Seek>(saved: &Reader<R>) -> Result<DriverState<&Reader<R>>> {
    Ok(DriverState {
        position: saved.value("position")?,
        has_begun: saved.value("has_begun")?,
        is_steered: saved.value("is_steered")?,
        items: saved,
    })
}

/// For the fuzzer.
pub fn is_checkpoint(bytes: &[u8]) -> bool {
    Reader::new(Path::new(CHECKPOINT), Cursor::new(bytes)).is_ok_and(|saved| {
        let parts_decode = [
            driver_state(&saved).is_ok(),
            saved.value::<Vec<WritePosition>>("marks").is_ok(),
            saved.value::<Decoder>("judge").is_ok(),
            saved.value::<Statistics>("statistics").is_ok(),
        ];
        !parts_decode.contains(&false)
    })
}
