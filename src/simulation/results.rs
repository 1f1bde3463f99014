//! What a finished run gives.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use npyz::AutoSerialize;
use serde::{Deserialize, Serialize};

use super::Summary;
use super::diagnosis::Signs;
use super::stamp::{Stamp, stamps};
use crate::error::{Error, Result};
use crate::io::{CHECKPOINT, MODEL, OutputFolder, SUMMARY, lengths, split_recording, words, write_npy};

/// The version of the files that [`Results::save`] writes.
pub(super) const FORMAT_VERSION: u32 = 1;

/// A finished run. Serialise it to send it to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// The contents of `summary.json`.
    pub summary: Summary,
    /// Each trial's part of the digest. It does not depend on the trials that ran beside it.
    pub trial_digests: Vec<u64>,
    /// The text of [`Simulation::with_source`](crate::Simulation::with_source), saved as `model.toml`.
    pub model: Option<String>,
    pub(super) recordings: BTreeMap<String, Recorded>,
    pub(super) signs: Signs,
    /// For each recording that is in a file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) stamps: BTreeMap<String, Stamp>,
}

/// A recorded array, last axis fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "T: bytemuck::Pod")]
#[non_exhaustive]
pub struct Recording<T> {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The numbers.
    #[serde(with = "words")]
    pub values: Vec<T>,
}

/// By bits, so that a statistic with no value equals itself.
impl<T: bytemuck::Pod> PartialEq for Recording<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && bytemuck::cast_slice::<T, u8>(&self.values) == bytemuck::cast_slice::<T, u8>(&other.values)
    }
}

/// A recording of any type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Recorded {
    /// Spikes, counts or edges.
    Integers(Recording<u32>),
    /// State, rates or weights.
    Floats(Recording<f32>),
    /// Predictions, the classes of neurons, or integer weights.
    Signed(Recording<i32>),
    /// An NPY file holds it.
    Saved(PathBuf),
}

impl Recorded {
    pub(super) fn in_memory(&self) -> Result<Self> {
        let Self::Saved(path) = self else { return Ok(self.clone()) };
        let bytes = std::fs::read(path).map_err(Error::io(path))?;
        let (header, data) = split_recording(path, &bytes)?;
        let shape = lengths(&header);
        let file = npyz::NpyFile::with_header(header, data);
        let read = match file.dtype() {
            dtype if dtype == f32::default_dtype() => {
                file.into_vec().map(|values| Self::Floats(Recording { shape, values }))
            }
            dtype if dtype == i32::default_dtype() => {
                file.into_vec().map(|values| Self::Signed(Recording { shape, values }))
            }
            _ => file.into_vec().map(|values| Self::Integers(Recording { shape, values })),
        };
        read.map_err(Error::io(path))
    }

    fn misread(&self, name: &str) -> Error {
        Error::Usage(match self {
            Self::Integers(_) => format!("`{name}` holds integers; read it with `integers`"),
            Self::Floats(_) => format!("`{name}` holds floats; read it with `floats`"),
            Self::Signed(_) => format!("`{name}` holds signed integers; read it with `signed`"),
            Self::Saved(path) => format!("`{name}` is not in memory, but in {}", path.display()),
        })
    }
}

impl Results {
    /// The names of the recordings, such as `out.spikes`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.recordings.keys().map(String::as_str)
    }

    /// Recorded spikes, counts or edges.
    pub fn integers(&self, name: &str) -> Result<&Recording<u32>> {
        match self.recording(name)? {
            Recorded::Integers(recording) => Ok(recording),
            other => Err(other.misread(name)),
        }
    }

    /// Recorded state or weights.
    pub fn floats(&self, name: &str) -> Result<&Recording<f32>> {
        match self.recording(name)? {
            Recorded::Floats(recording) => Ok(recording),
            other => Err(other.misread(name)),
        }
    }

    /// Predictions, the classes of neurons, or the integer weights of a run in fixed point.
    pub fn signed(&self, name: &str) -> Result<&Recording<i32>> {
        match self.recording(name)? {
            Recorded::Signed(recording) => Ok(recording),
            other => Err(other.misread(name)),
        }
    }

    /// A copy with the recordings read from their files.
    pub fn in_memory(&self) -> Result<Self> {
        let read = |name: &String| Ok((name.clone(), self.recording(name)?.in_memory()?));
        let recordings = self.recordings.keys().map(read).collect::<Result<_>>()?;
        let (summary, trial_digests, model) = (self.summary.clone(), self.trial_digests.clone(), self.model.clone());
        Ok(Self { summary, trial_digests, model, recordings, signs: self.signs.clone(), stamps: BTreeMap::new() })
    }

    /// A recording of any type. One whose file has since been replaced or removed is an error.
    pub fn recording(&self, name: &str) -> Result<&Recorded> {
        let recorded = self.recordings.get(name).ok_or_else(|| Error::unknown_name("recording", name, self.names()))?;
        if let (Recorded::Saved(path), Some(stamp)) = (recorded, self.stamps.get(name)) {
            stamp.check(path)?;
        }
        Ok(recorded)
    }

    /// Whether there is a recording of this name.
    pub fn has(&self, name: &str) -> bool {
        self.recordings.contains_key(name)
    }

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
            signs: Signs::default(),
        })
    }

    /// Writes `NAME.npy` for each recording, `model.toml`, the tables of a sweep and of named classes, and last `summary.json`.
    pub fn save(&self, folder: &OutputFolder) -> Result<()> {
        let mut files = Vec::new();
        for name in self.stamps.keys() {
            if let Recorded::Saved(path) = self.recording(name)? {
                files.push(path.as_path());
            }
        }
        let arrays = self.names().map(|name| format!("{name}.npy"));
        let others = [SUMMARY].into_iter().chain(self.model.as_ref().map(|_| MODEL)).map(String::from);
        folder.begin(&arrays.chain(others).chain(self.table_names()).collect(), &files, 0.0)?;
        if folder.path().join(SUMMARY).exists() {
            return Err(Error::Usage(format!("{} holds results already", folder.path().display())));
        }
        for (name, recorded) in &self.recordings {
            let name = format!("{name}.npy");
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
        self.save_tables(folder)?;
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
