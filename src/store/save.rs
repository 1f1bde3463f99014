//! Writes results to a folder, and opens them again.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use super::array_writer::array_file;
use super::results::{FORMAT_VERSION, Results};
use super::stamp::stamps;
use super::summary::Summary;
use super::tables;
use crate::analysis::diagnosis::Evidence;
use crate::error::{Error, Result};
use crate::io::{CHECKPOINT, MODEL, OutputFolder, SUMMARY, write_npy};
use crate::run::Recorded;

impl Results {
    /// Opens a folder that [`save`](Self::save) wrote. The recordings stay in their files, and there are no
    /// `trial_digests`.
    ///
    /// ```
    /// # use spikelet::{Model, Options, OutputFolder, Results, Simulation};
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// let results = Simulation::new(&Model::load("examples/relay.toml")?, &Options::default())?.run()?;
    /// results.save(&OutputFolder::claim(folder)?)?;
    /// assert_eq!(Results::load(folder)?.in_memory()?.summary.digest, results.summary.digest);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        Self::read(folder.as_ref())
    }

    /// Not generic, so that a program does not compile the parser again.
    fn read(folder: &Path) -> Result<Self> {
        let (path, mut recordings) = (folder.join(SUMMARY), BTreeMap::new());
        for entry in std::fs::read_dir(folder).map_err(Error::io(folder))? {
            let path = entry.map_err(Error::io(folder))?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".npy")).map(String::from);
            recordings.extend(name.map(|name| (name, Recorded::Saved(path))));
        }
        if !path.exists() {
            return Err(Error::data(folder.display(), format!("it has no {SUMMARY}, so it holds no finished run")));
        }
        let summary: Summary = serde_json::from_slice(&std::fs::read(&path).map_err(Error::io(&path))?)
            .map_err(|cause| Error::data(path.display(), cause.to_string()))?;
        if summary.format_version > FORMAT_VERSION {
            let message = format!("Spikelet {} wrote it in a newer format; upgrade", summary.spikelet_version);
            return Err(Error::data(path.display(), message));
        }
        recordings.retain(|name, _| summary.axes.contains_key(name));
        let model = std::fs::read_to_string(folder.join(MODEL)).ok();
        Ok(Self {
            summary,
            trial_digests: Vec::new(),
            model,
            stamps: stamps(&recordings)?,
            recordings,
            evidence: Evidence::default(),
        })
    }

    /// Writes `NAME.npy` for each recording, `model.toml`, the tables of a sweep and of named classes, and last
    /// `summary.json`.
    pub fn save(&self, folder: &OutputFolder) -> Result<()> {
        let mut files = Vec::new();
        for name in self.stamps.keys() {
            if let Recorded::Saved(path) = self.recording(name)? {
                files.push(path.as_path());
            }
        }
        let arrays = self.names().map(array_file);
        let others = [SUMMARY].into_iter().chain(self.model.as_ref().map(|_| MODEL)).map(String::from);
        folder.begin(&arrays.chain(others).chain(tables::file_names(self)).collect(), &files, 0.0)?;
        if folder.path().join(SUMMARY).exists() {
            return Err(Error::Usage(format!("{} holds results already", folder.path().display())));
        }
        for (name, recorded) in &self.recordings {
            let name = array_file(name);
            if matches!(recorded, Recorded::Saved(path) if *path == folder.path().join(&name)) {
                continue;
            }
            folder.write(&name, |file| match recorded {
                Recorded::Signed(array) => write_npy(file, &array.shape, &array.values),
                Recorded::Saved(path) => std::io::copy(&mut std::fs::File::open(path)?, file).map(drop),
                Recorded::Integers(array) => write_npy(file, &array.shape, &array.values),
                Recorded::Floats(array) => write_npy(file, &array.shape, &array.values),
            })?;
        }
        self.model.iter().try_for_each(|text| folder.write(MODEL, |file| file.write_all(text.as_bytes())))?;
        tables::save(self, folder)?;
        if folder.path().join(CHECKPOINT).exists() {
            folder.sync()?;
        }
        folder.write(SUMMARY, |file| {
            serde_json::to_writer_pretty(&mut *file, &self.summary)?;
            writeln!(file)
        })?;
        folder.release()
    }
}
