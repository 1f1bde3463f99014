//! Tells a recording's file from one that a later run has put in its place.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::run::Recorded;

/// Of each end of a file.
const HASHED_BYTES: u64 = 1 << 14;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    length: u64,
    modified: SystemTime,
    /// A file system's clock may be too coarse to tell two short runs apart.
    hash_of_ends: u64,
}

impl FileStamp {
    fn of(path: &Path) -> std::io::Result<Self> {
        let (mut file, mut ends) = (File::open(path)?, Vec::new());
        let metadata = file.metadata()?;
        for start in [0, metadata.len().saturating_sub(HASHED_BYTES)] {
            file.seek(SeekFrom::Start(start))?;
            (&file).take(HASHED_BYTES).read_to_end(&mut ends)?;
        }
        Ok(Self { length: metadata.len(), modified: metadata.modified()?, hash_of_ends: xxh3_64(&ends) })
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        if Self::of(path).map_err(Error::io(path))? == *self {
            return Ok(());
        }
        let message = "it has changed since these results were made, so it may be another run's; load the folder again";
        Err(Error::data(path.display(), message))
    }
}

/// Those of the recordings that are in files.
pub fn stamps(recordings: &BTreeMap<String, Recorded>) -> Result<BTreeMap<String, FileStamp>> {
    let mut stamps = BTreeMap::new();
    for (name, recorded) in recordings {
        if let Recorded::Saved(path) = recorded {
            stamps.insert(name.clone(), FileStamp::of(path).map_err(Error::io(path))?);
        }
    }
    Ok(stamps)
}
