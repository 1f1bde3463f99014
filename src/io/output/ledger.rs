//! The file that marks a folder as an unfinished run's. It holds the lock, and lists what the run has written.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub const MARKER: &str = "UNFINISHED.txt";
/// A name follows on each further line.
const HEADING: &str = "This run has not finished. If it has stopped, `spikelet resume` on this folder goes on with it.
It has written these files:
";

#[derive(Debug)]
pub struct Ledger {
    path: PathBuf,
    file: File,
    names: BTreeSet<String>,
    /// Whether the marker is new and no run has begun. It then goes again when this is dropped.
    pub is_provisional: bool,
}

impl Ledger {
    /// Locks the folder's marker, which it makes if there is none.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MARKER);
        let is_provisional = !path.exists();
        let opened = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut file = opened.map_err(Error::io(folder))?;
        // Other errors are those of network file systems with no locks, where the marker still keeps new runs out.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::Usage(format!("another run is using {}", folder.display())));
        }
        let mut text = String::new();
        file.read_to_string(&mut text).map_err(Error::io(&path))?;
        let (unwritten, list) = match (HEADING.strip_prefix(&text), text.strip_prefix(HEADING)) {
            (Some(unwritten), _) => (unwritten, ""),
            (_, Some(list)) => ("", list),
            _ => return Err(Error::Usage(format!("no run wrote {}; choose another folder", path.display()))),
        };
        let mut ledger = Self { path, file, names: list.lines().map(String::from).collect(), is_provisional };
        ledger.append(unwritten).map(|()| ledger)
    }

    fn append(&mut self, text: &str) -> Result<()> {
        self.file.write_all(text.as_bytes()).map_err(Error::io(&self.path))
    }

    pub fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// Call it before the file is made, so that a run that is killed leaves no file unlisted.
    pub fn add(&mut self, name: &str) -> Result<()> {
        if !self.names.contains(name) {
            self.append(&format!("{name}\n"))?;
            self.names.insert(name.into());
        }
        Ok(())
    }

    pub fn clear(&mut self) -> Result<()> {
        self.names.clear();
        let cut = self.file.set_len(HEADING.len() as u64).and_then(|()| self.file.seek(SeekFrom::End(0)));
        cut.map(drop).map_err(Error::io(&self.path))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if self.is_provisional {
            _ = fs::remove_file(&self.path);
        }
    }
}
