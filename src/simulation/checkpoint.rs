//! Keeps a long run from being lost: checkpoints on the disk, and a way onto the CPU if the GPU fails.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::checkpoint_file::{ITEMS, Reader, STATE, Writer, blocks};
use super::readout::Judge;
use super::recorder::Mark;
use super::snapshot::State;
use super::statistics::Statistics;
use super::{Engine, Options, Simulation};
use crate::engine::{Item, read_parts};
use crate::error::{Error, Result};
use crate::io::{CHECKPOINT, MODEL, OutputFolder};
use crate::model::Model;

pub(super) struct Safeguards {
    pub interval: Duration,
    last: Instant,
    /// Whether `auto` has taken a GPU.
    falls_back: bool,
    /// The state that the CPU would go on from. No program has steered the run since.
    recovery: Option<State>,
}

impl Default for Safeguards {
    fn default() -> Self {
        Self { interval: Duration::from_secs(300), last: Instant::now(), falls_back: false, recovery: None }
    }
}

impl Safeguards {
    pub fn forget(&mut self) {
        self.recovery = None;
    }

    /// With a state, `auto` has just moved the run from there to a GPU. With none, it has moved it to the CPU.
    pub fn fall_back_to(&mut self, state: Option<State>) {
        (self.falls_back, self.recovery) = (state.is_some(), state);
    }
}

/// For the fuzzer.
pub(crate) fn is_checkpoint(bytes: &[u8]) -> bool {
    Reader::new(Path::new(CHECKPOINT), Cursor::new(bytes)).is_ok_and(|saved| {
        let (judge, statistics) = (saved.value::<Judge>("judge"), saved.value::<Statistics>("statistics"));
        saved_state(&saved).is_ok() && judge.is_ok() && statistics.is_ok()
    })
}

/// Leaves out the readout and the statistics, which may be too large to hold twice.
fn saved_state<R: BufRead + Seek>(saved: &Reader<R>) -> Result<State<&Reader<R>>> {
    Ok(State {
        position: saved.value("position")?,
        has_begun: saved.value("has_begun")?,
        items: saved,
        marks: saved.value("marks")?,
        judge: Judge::default(),
        statistics: Statistics::default(),
        is_steered: saved.value("is_steered")?,
    })
}

fn unfit(cause: rmp_serde::encode::Error) -> Error {
    Error::data(CHECKPOINT, cause.to_string())
}

/// A hash of the model as code has built or changed it. Checkpoints keep it, so
/// a key that is added to the model must not be serialised while it has its default.
fn fingerprint(model: &Model) -> Result<u64> {
    let mut hasher = Xxh3::new();
    rmp_serde::encode::write_named(&mut hasher, model).map_err(unfit)?;
    Ok(hasher.digest())
}

impl Simulation {
    /// Goes on with the run in a folder from its checkpoint, or from the start if it has none yet. The engine may be
    /// another. A model or a data file that has changed is an error.
    ///
    /// ```
    /// # use spikelet::{Model, Options, OutputFolder, Simulation};
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// let (model, options) = (Model::load("examples/relay.toml")?, Options::default());
    /// let mut simulation = Simulation::new(&model, &options)?;
    /// simulation.record_to(&OutputFolder::claim(folder)?)?;
    /// simulation.advance(100)?;
    /// simulation.checkpoint()?;
    /// drop(simulation);
    ///
    /// assert_eq!(Simulation::resume(&model, &options, &OutputFolder::reopen(folder)?)?.position().step, 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resume(model: &Model, options: &Options, folder: &OutputFolder) -> Result<Self> {
        let path = folder.path().join(CHECKPOINT);
        let file = path.exists().then(|| File::open(&path).map_err(Error::io(&path))).transpose()?;
        let saved = file.map(|file| Reader::new(&path, BufReader::new(file))).transpose()?;
        let mut resumed = model.clone();
        if let Some(saved) = &saved {
            resumed.resumes_first_release = saved.optional("splits_by_default")? != Some(true);
        }
        let mut simulation = Self::new(&resumed, options)?;
        if folder.path().join(MODEL).exists() {
            simulation = simulation.with_source(model);
        }
        let Some(saved) = saved else {
            let mut begun = simulation.plan.recordings.iter().map(|recording| format!("{}.npy", recording.name));
            begun.try_for_each(|name| folder.remove(&name))?;
            return simulation.record_to(folder).map(|()| simulation);
        };
        simulation.check_unchanged(&saved, &path)?;
        simulation.prepare(folder)?;
        simulation.recorder = Some(simulation.new_recorder(Some(folder.clone()))?);
        simulation.write_state(&saved_state(&saved)?)?;
        (simulation.judge, simulation.statistics) = (saved.value("judge")?, saved.value("statistics")?);
        simulation.phase_times = saved.value("phase_times")?;
        Ok(simulation)
    }

    /// Compares the model and its data with the hashes in the checkpoint at `path`.
    fn check_unchanged(&self, saved: &Reader<BufReader<File>>, path: &Path) -> Result<()> {
        let (model, fingerprint) = (saved.value::<u64>("model")?, saved.optional::<u64>("fingerprint")?);
        let files: Vec<(PathBuf, u64)> = saved.value("files")?;
        // A file is listed as often as it was read.
        let [files, now] = [&files, &self.plan.files].map(|files| Vec::from_iter(IndexSet::<_>::from_iter(files)));
        let own = self::fingerprint(&self.model)?;
        if model != self.model_hash() || fingerprint.is_some_and(|saved| saved != own) {
            return Err(Error::data(path.display(), "the model has changed since it was written; change it back"));
        } else if let Some(at) =
            (0..files.len().max(now.len())).find(|&at| files.get(at).map(|f| f.1) != now.get(at).map(|f| f.1))
        {
            let file = now.get(at).or(files.get(at)).map(|(file, _)| file.display().to_string()).unwrap_or_default();
            return Err(Error::data(
                file,
                "it has changed since the checkpoint; put back the file that the run began with",
            ));
        }
        Ok(())
    }

    /// The time from one checkpoint of [`run`](Self::run) to the next; by default five minutes.
    pub fn checkpoint_every(&mut self, interval: Duration) {
        self.safeguards.interval = interval;
    }

    /// Saves all that [`resume`](Self::resume) needs, in the folder of [`record_to`](Self::record_to). If that fails,
    /// the checkpoint before stays.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.recorder()?.folder().is_none() {
            return Err(Error::Usage("a checkpoint needs a folder, which the recordings go to".into()));
        }
        self.secure()
    }

    fn secure(&mut self) -> Result<()> {
        if let Some(folder) = self.recorder()?.folder().cloned() {
            let (items, marks) = (self.items_to_save()?, self.recorder()?.marks()?);
            folder.sync()?;
            folder.write(CHECKPOINT, |file| self.write_checkpoint(file, &items, &marks))?;
        }
        self.safeguards.recovery = self.safeguards.falls_back.then(|| self.read_state()).transpose()?;
        self.safeguards.last = Instant::now();
        Ok(())
    }

    fn write_checkpoint(&mut self, file: impl Write, items: &[(String, Item)], marks: &[Mark]) -> io::Result<()> {
        let (plan, mut writer) = (self.plan.clone(), Writer::new(file, 6)?);
        writer.value("model", &self.model_hash())?;
        writer.value("fingerprint", &fingerprint(&self.model).map_err(io::Error::other)?)?;
        writer.value("files", &plan.files)?;
        writer.value("phase_times", &self.phase_times)?;
        writer.value("splits_by_default", &!self.model.resumes_first_release)?;

        writer.map(STATE, 7)?;
        writer.value("position", &self.position)?;
        writer.value("has_begun", &self.current.is_some())?;
        let words = |item: &Item| item.trials(&plan).len() * item.words(&plan);
        writer.map(ITEMS, items.iter().map(|(_, item)| blocks(words(item))).sum())?;
        for (name, item) in items {
            let mut write = writer.item(name, words(item))?;
            read_parts(&mut *self.engine, &plan, *item, item.trials(&plan), |_, _, words| {
                write(words).map_err(Error::io(CHECKPOINT))
            })
            .map_err(io::Error::other)?;
        }
        writer.value("marks", &marks)?;
        writer.value("judge", &self.judge)?;
        writer.value("statistics", &self.statistics)?;
        writer.value("is_steered", &self.is_steered)?;
        writer.finish()
    }

    /// A hash of the model's file, without its `folder`, and of the trials that run.
    fn model_hash(&self) -> u64 {
        let table = self.source.as_deref().and_then(|text| text.parse::<toml::Table>().ok());
        let keys = table.iter().flatten().filter(|(key, _)| *key != "folder");
        let plan = &self.plan;
        let lengths = Vec::from_iter(plan.phases.iter().map(|phase| [phase.episodes, phase.steps]));
        let outline =
            serde_json::json!([Vec::from_iter(keys), plan.seed, plan.dt, plan.first_trial, plan.trials, lengths]);
        xxh3_64(outline.to_string().as_bytes())
    }

    /// Writes a checkpoint, and renews the state to fall back on, if it is time to.
    pub(super) fn secure_if_due(&mut self) -> Result<()> {
        let Safeguards { interval, last, falls_back, .. } = self.safeguards;
        let is_due = last.elapsed() >= interval && (falls_back || self.recorder()?.folder().is_some());
        if is_due { self.secure() } else { Ok(()) }
    }

    /// If the GPU that `auto` took fails in `work`, the run goes back to its last secured state, on the CPU.
    pub(super) fn or_fall_back(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outcome = work(self);
        let Err(Error::Device(cause)) = &outcome else { return outcome };
        let Some(state) = self.safeguards.recovery.take() else { return outcome };
        self.auto = None;
        let Self { engine, backend, .. } = self.planned().start(&Engine::Cpu.into())?;
        (self.engine, self.backend, self.safeguards.falls_back) = (engine, backend, false);
        self.backend.chosen_because = Some(format!("the GPU failed part-way: {cause}"));
        self.write_state(&state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::gpu::{Device, adapters};
    use crate::simulation::self_test::network;

    #[test]
    fn the_fingerprints_that_checkpoints_hold_stay_as_they_are() {
        let of = |path| fingerprint(&Model::load(path).unwrap()).unwrap();
        assert_eq!(
            [of("tests/saved/1/model.toml"), of("tests/saved/1/finished/model.toml")],
            [10_225_146_766_310_423_308; 2]
        );
    }

    /// A process has one device, so this runs itself again in a process of its own.
    #[test]
    fn a_lost_device_is_an_error_and_under_auto_the_cpu_goes_on() {
        const CHILD: &str = "SPIKELET_LOSES_ITS_DEVICE";
        if adapters().is_empty() {
            return eprintln!("skipped, because no adapter was found");
        } else if std::env::var_os(CHILD).is_none() {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output = child.arg("a_lost_device_is_an_error").env(CHILD, "1").output().unwrap();
            return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        }
        let (model, device) = (network().episodes(6).record_spikes("cells"), Device::open(None).unwrap());
        let expected = Simulation::new(&model, &Engine::Cpu.into()).unwrap().run().unwrap();
        let (place, start) = (tempfile::tempdir().unwrap(), || Simulation::on_device(&model, &device).unwrap());
        let [mut chosen, mut early, mut late] = [(); 3].map(|()| start());
        let folder = OutputFolder::claim(place.path()).unwrap();
        chosen.record_to(&folder).unwrap();
        for simulation in [&mut early, &mut late] {
            let state = simulation.read_state().unwrap();
            simulation.safeguards.fall_back_to(Some(state));
        }
        [&mut chosen, &mut early, &mut late].into_iter().for_each(|simulation| simulation.advance(33).unwrap());
        [&mut chosen, &mut late]
            .into_iter()
            .for_each(|simulation| simulation.secure().and_then(|()| simulation.advance(9)).unwrap());
        device.destroy();

        assert!(matches!(chosen.run(), Err(Error::Device(message)) if message.contains("lost")));
        let resumed = Simulation::resume(&model, &Engine::Cpu.into(), &folder).unwrap();
        assert_eq!(resumed.position, early.position);
        for (results, fell_back) in [(early.run(), true), (late.run(), true), (resumed.run(), false)] {
            let results = results.unwrap().in_memory().unwrap();
            assert_eq!(
                (&results.summary.digest, &results.recordings),
                (&expected.summary.digest, &expected.recordings)
            );
            assert_eq!(results.summary.backend.to_string().contains("the GPU failed"), fell_back);
        }
    }
}
