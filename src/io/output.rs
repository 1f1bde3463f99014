//! The folder that a run's results go to.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result, gigabytes};

pub const SUMMARY: &str = "summary.json";
pub const MODEL: &str = "model.toml";
pub const CHECKPOINT: &str = "checkpoint.bin";
pub const TRIALS: &str = "trials.csv";
/// It follows a phase's name.
pub const PREDICTIONS: &str = ".predictions.csv";
/// It is there until the run has finished, and locked while a process works on the run.
const MARKER: &str = "UNFINISHED.txt";
/// What a file is called until it is whole, and spikes until they are in order.
const SCRATCH: [&str; 2] = [".draft", ".unsorted"];

/// A folder that is writable, and that no other run can use. Claim it before a run, so that the run is not lost at its end.
#[derive(Clone, Debug)]
pub struct OutputFolder {
    path: PathBuf,
    _lock: Arc<File>,
}

/// What tells a run's summary from any other `summary.json`, and names its arrays.
#[derive(Deserialize)]
struct Contents {
    #[serde(rename = "spikelet_version")]
    _version: IgnoredAny,
    axes: BTreeMap<String, IgnoredAny>,
}

fn file_names(path: &Path) -> Result<Vec<String>> {
    let names =
        fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect());
    names.map_err(Error::io(path))
}

impl OutputFolder {
    /// Makes the folder, or takes it if it is empty. Earlier results are never overwritten.
    pub fn claim(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let check_empty = || {
            let names = file_names(&path)?;
            let advice = match names.iter().any(|name| name == MARKER) {
                _ if names.iter().all(|name| name == MARKER || name.ends_with(SCRATCH[0])) => return Ok(()),
                true => "holds an unfinished run; `spikelet resume` goes on with it",
                false => "is not empty; choose another folder, or let `--overwrite` replace a run's results",
            };
            Err(Error::Usage(format!("{} {advice}", path.display())))
        };
        fs::create_dir_all(&path).map_err(Error::io(&path))?;
        // A folder that is in use says so, and one that is not ours gets no marker.
        if !path.join(MARKER).exists() {
            check_empty()?;
        }
        let folder = Self::lock(&path)?;
        check_empty().map(|()| folder)
    }

    /// As [`claim`](Self::claim), but first removes what an earlier run wrote there. Other files stay.
    pub fn overwrite(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let summary =
            fs::read(path.join(SUMMARY)).ok().and_then(|bytes| serde_json::from_slice::<Contents>(&bytes).ok());
        let written = match summary {
            Some(Contents { axes, .. }) => Some(axes),
            None if path.join(MARKER).exists() => None,
            None => return Self::claim(path),
        };
        let folder = Self::lock(&path)?;
        folder.remove(|name| name == SUMMARY)?;
        folder.remove(|name| {
            let array = name.strip_suffix(".npy").or(name.strip_suffix(".csv").filter(|_| name.ends_with(PREDICTIONS)));
            [MODEL, CHECKPOINT, TRIALS, "report.html"].contains(&name)
                || SCRATCH.iter().any(|ending| name.ends_with(ending))
                || array.is_some_and(|array| written.as_ref().is_none_or(|written| written.contains_key(array)))
        })?;
        Ok(folder)
    }

    /// Makes the first of `parent/name-1`, `parent/name-2` and so on that does not exist.
    pub fn numbered(parent: impl AsRef<Path>, name: &str) -> Result<Self> {
        let parent = parent.as_ref();
        fs::create_dir_all(parent).map_err(Error::io(parent))?;
        let mut number = 1;
        loop {
            let path = parent.join(format!("{name}-{number}"));
            match fs::create_dir(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
                made => return made.map_err(Error::io(&path)).and_then(|()| Self::claim(path)),
            }
        }
    }

    /// Takes the folder of a run that did not finish.
    pub fn reopen(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let has = |name: &str| file_names(&path).map(|names| names.iter().any(|known| known == name));
        let folder = has(MARKER)?.then(|| Self::lock(&path)).transpose()?;
        if has(SUMMARY)? {
            folder.iter().try_for_each(Self::release)?;
            return Err(Error::Usage(format!("the run in {} has finished already", path.display())));
        }
        folder.ok_or_else(|| Error::Usage(format!("{} holds no unfinished run", path.display())))
    }

    fn lock(path: &Path) -> Result<Self> {
        let opened = File::options().write(true).create(true).truncate(false).open(path.join(MARKER));
        let mut marker = opened.map_err(Error::io(path))?;
        match marker.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Usage(format!("another run is using {}", path.display())));
            }
            // Some network file systems have no locks, and the marker still keeps new runs out.
            Err(TryLockError::Error(_)) | Ok(()) => {}
        }
        let text = b"This run has not finished. If it has stopped, `spikelet resume` on this folder goes on with it.\n";
        marker.write_all(text).map_err(Error::io(path))?;
        Ok(Self { path: path.into(), _lock: marker.into() })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn remove(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let mut chosen =
            file_names(&self.path)?.into_iter().filter(|name| is_chosen(name)).map(|name| self.path.join(name));
        chosen.try_for_each(|path| fs::remove_file(&path).map_err(Error::io(path)))
    }

    /// Removes what only an unfinished run needs.
    pub(crate) fn release(&self) -> Result<()> {
        self.remove(|name| name == CHECKPOINT || SCRATCH.iter().any(|ending| name.ends_with(ending)))?;
        self.remove(|name| name == MARKER)
    }

    /// Waits until the disk has what was written, so that what is written next can count on it.
    pub(crate) fn sync(&self) -> Result<()> {
        let mut paths =
            file_names(&self.path)?.into_iter().map(|name| self.path.join(name)).filter(|path| path.is_file());
        paths.try_for_each(|path| {
            File::options().write(true).open(&path).and_then(|file| file.sync_all()).map_err(Error::io(path))
        })
    }

    pub(crate) fn check_room(&self, bytes: f64) -> Result<()> {
        let free = fs4::available_space(&self.path).map_err(Error::io(&self.path))? as f64;
        if bytes <= free {
            return Ok(());
        }
        let (needed, free, path) = (gigabytes(bytes), gigabytes(free), self.path.display());
        Err(Error::at("record", format!("the recordings need {needed}, and the disk of {path} has {free} free"))
            .help("record fewer neurons, steps, trials or episodes"))
    }

    /// The file is whole or, if that fails, as it was.
    pub(crate) fn write(
        &self,
        name: &str,
        contents: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
    ) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}{}", SCRATCH[0])));
        let written = File::create(&draft).map(BufWriter::new).and_then(|mut file| {
            contents(&mut file)?;
            file.flush()?;
            // After a power cut, the name must not be there without the contents.
            if [CHECKPOINT, MODEL].contains(&name) || self.path.join(CHECKPOINT).exists() {
                file.get_ref().sync_all()?;
            }
            fs::rename(&draft, &path)
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(Error::io(path))
    }
}

pub fn write_npy<T: npyz::AutoSerialize + bytemuck::Pod>(
    mut file: impl Write,
    shape: &[usize],
    values: &[T],
) -> std::io::Result<()> {
    file.write_all(&npy_header(&T::default_dtype(), shape))?;
    file.write_all(bytemuck::cast_slice(values))
}

/// What comes before the numbers in an NPY file.
pub fn npy_header(dtype: &npyz::DType, shape: &[usize]) -> Vec<u8> {
    let lengths: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!("{{'descr': {}, 'fortran_order': False, 'shape': ({lengths}), }}", dtype.descr());
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], format!("{text:0$}\n", length - 1).as_bytes()].concat()
}
