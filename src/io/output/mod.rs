//! The folder that a run's results go to. It removes or replaces only files that a run is known to have written.

mod finished;
mod ledger;
pub mod names;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::ledger::{Ledger, MARKER};
use self::names::{CHECKPOINT, MODEL, SUMMARY};
use crate::error::{Error, Result, gigabytes};

/// It follows a file's name until the file is whole.
const DRAFT: &str = ".draft";
/// It follows a recording's name until its spikes are in order.
const UNSORTED: &str = ".unsorted";

/// A folder that is writable, and that no other run can use. Claim it before a run, so that the run is not lost at its end.
#[derive(Clone, Debug)]
pub struct OutputFolder {
    path: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    ledger: Ledger,
    /// `None` once this run has begun.
    earlier: Option<Earlier>,
}

/// What a new run replaces.
#[derive(Debug)]
enum Earlier {
    /// These files, and their drafts.
    Listed(BTreeSet<String>),
    /// An unfinished run with no list of its files. Only those that the new run writes again count as its own.
    Unlisted,
}

fn file_names(path: &Path) -> Result<Vec<String>> {
    let names =
        fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect());
    names.map_err(Error::io(path))
}

fn without_draft(name: &str) -> &str {
    name.strip_suffix(DRAFT).unwrap_or(name)
}

fn in_the_way(path: &Path) -> Error {
    let path = path.display();
    Error::Usage(format!("{path} would be replaced, and no run wrote it; move it, or choose another folder"))
}

impl OutputFolder {
    fn new(path: PathBuf, ledger: Ledger, earlier: Option<Earlier>) -> Self {
        Self { path, state: Mutex::new(State { ledger, earlier }).into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the folder, or takes it if it is empty. Earlier results are never overwritten.
    pub fn claim(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        fs::create_dir_all(&path).map_err(Error::io(&path))?;
        let ledger = Ledger::open(&path)?;
        // A run that was killed in its first write leaves nothing to resume.
        let is_litter = |name: &String| name.strip_suffix(DRAFT).is_some_and(|name| ledger.names().contains(name));
        if file_names(&path)?.iter().all(|name| name == MARKER || is_litter(name)) {
            let earlier = Earlier::Listed(ledger.names().clone());
            return Ok(Self::new(path, ledger, Some(earlier)));
        }
        let advice = match ledger.is_provisional {
            true => "is not empty; choose another folder, or let `--overwrite` replace a run's results",
            false => "holds an unfinished run; `spikelet resume` goes on with it",
        };
        Err(Error::Usage(format!("{} {advice}", path.display())))
    }

    /// As [`claim`](Self::claim), but the folder may hold an earlier run. Its files go once the new run has passed
    /// every check, in [`record_to`](crate::Simulation::record_to) or [`save`](crate::Results::save). Other files stay.
    pub fn overwrite(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let finished = finished::files(&path);
        if finished.is_none() && !path.join(MARKER).exists() {
            return Self::claim(path);
        }
        let ledger = Ledger::open(&path)?;
        let files = BTreeSet::from_iter(finished.into_iter().flatten().chain(ledger.names().iter().cloned()));
        let earlier = if files.is_empty() { Earlier::Unlisted } else { Earlier::Listed(files) };
        Ok(Self::new(path, ledger, Some(earlier)))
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
        let ledger = has(MARKER)?.then(|| Ledger::open(&path)).transpose()?;
        let folder = ledger.map(|ledger| Self::new(path.clone(), ledger, None));
        if has(SUMMARY)? {
            folder.iter().try_for_each(Self::release)?;
            return Err(Error::Usage(format!("the run in {} has finished already", path.display())));
        }
        folder.ok_or_else(|| Error::Usage(format!("{} holds no unfinished run", path.display())))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the file that holds a recording's spikes until they are in order.
    pub(crate) fn unsorted(recording: &str) -> String {
        format!("{recording}{UNSORTED}")
    }

    /// Where the report on the run in `folder` goes, unless a page of the user's is there.
    #[cfg(feature = "cli")]
    pub(crate) fn report_path(folder: &Path) -> Result<PathBuf> {
        let path = folder.join(names::REPORT);
        if path.exists() && !finished::is_report(&path) { Err(in_the_way(&path)) } else { Ok(path) }
    }

    /// Checks that a run which `reads` some files can write its `outputs`, of about `bytes` in all. Only then does it
    /// remove an earlier run.
    pub(crate) fn begin(&self, outputs: &BTreeSet<String>, reads: &[&Path], bytes: f64) -> Result<()> {
        let State { ledger, earlier } = &mut *self.state();
        let is_output = |name: &String| outputs.contains(without_draft(name));
        let (mut replaced, others): (Vec<_>, Vec<_>) =
            file_names(&self.path)?.into_iter().partition(|name| match &earlier {
                Some(Earlier::Listed(files)) => files.contains(without_draft(name)),
                Some(Earlier::Unlisted) | None => is_output(name),
            });
        if let Some(name) = others.iter().find(|name| is_output(name)) {
            return Err(in_the_way(&self.path.join(name)));
        }
        let freed = replaced.iter().filter_map(|name| self.path.join(name).symlink_metadata().ok());
        self.check_room(bytes, freed.map(|file| file.len() as f64).sum())?;
        if earlier.is_none() {
            return Ok(());
        }
        self.check_unread(&replaced, reads)?;

        // A process that is killed here leaves a folder that is neither finished nor resumed, and can be overwritten.
        ledger.is_provisional = false;
        replaced.iter().try_for_each(|name| ledger.add(without_draft(name)))?;
        replaced.sort_by_key(|name| ![SUMMARY, CHECKPOINT, MODEL].contains(&name.as_str()));
        replaced.iter().try_for_each(|name| self.remove(name))?;
        *earlier = None;
        ledger.clear()
    }

    /// If the new run then failed, both it and what it started from would be lost.
    fn check_unread(&self, replaced: &[String], reads: &[&Path]) -> Result<()> {
        let folder = self.path.canonicalize().map_err(Error::io(&self.path))?;
        let replaced = BTreeSet::from_iter(replaced.iter().map(|name| folder.join(name)));
        let is_replaced =
            |file: &Path| !replaced.is_empty() && file.canonicalize().is_ok_and(|f| replaced.contains(&f));
        reads.iter().find(|file| is_replaced(file)).map_or(Ok(()), |file| {
            let file = file.display();
            Err(Error::Usage(format!("this run reads {file}, so that folder is not overwritten; choose another")))
        })
    }

    fn check_room(&self, bytes: f64, freed: f64) -> Result<()> {
        let free = fs4::available_space(&self.path).map_err(Error::io(&self.path))? as f64 + freed;
        if bytes <= free {
            return Ok(());
        }
        let (needed, free, path) = (gigabytes(bytes), gigabytes(free), self.path.display());
        Err(Error::at("record", format!("the recordings need {needed}, and the disk of {path} has {free} free"))
            .help("record fewer neurons, steps, trials or episodes"))
    }

    /// The path of a file that this run is about to write.
    pub(crate) fn own(&self, name: &str) -> Result<PathBuf> {
        self.state().ledger.add(name).map(|()| self.path.join(name))
    }

    /// A file that is not there is no error.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(Error::io(path)),
        }
    }

    /// Removes what only an unfinished run needs.
    pub(crate) fn release(&self) -> Result<()> {
        let ledger = &mut self.state().ledger;
        for name in ledger.names().iter().map(String::as_str).chain([CHECKPOINT]) {
            self.remove(&format!("{name}{DRAFT}"))?;
            if name == CHECKPOINT || name.ends_with(UNSORTED) {
                self.remove(name)?;
            }
        }
        ledger.is_provisional = false;
        self.remove(MARKER)
    }

    /// Waits until the disk has what was written, so that what is written next can count on it.
    pub(crate) fn sync(&self) -> Result<()> {
        let ledger = &self.state().ledger;
        ledger.names().iter().map(|name| self.path.join(name)).filter(|path| path.is_file()).try_for_each(|path| {
            File::options().write(true).open(&path).and_then(|file| file.sync_all()).map_err(Error::io(path))
        })
    }

    /// The file is whole or, if that fails, as it was. An [`Error`] that `contents` has wrapped comes back unwrapped.
    pub(crate) fn write(
        &self,
        name: &str,
        contents: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
    ) -> Result<()> {
        let (path, draft) = (self.own(name)?, self.path.join(format!("{name}{DRAFT}")));
        let written = File::create(&draft).map(BufWriter::new).and_then(|mut file| {
            contents(&mut file)?;
            file.flush()?;
            // After a power cut, the name must not be there without the contents.
            if [CHECKPOINT, MODEL].contains(&name) || self.path.join(CHECKPOINT).exists() {
                file.get_ref().sync_all()?;
            }
            fs::rename(&draft, &path)
        });
        written
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .map_err(|cause| cause.downcast::<Error>().unwrap_or_else(Error::io(path)))
    }
}
