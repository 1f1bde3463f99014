//! An array that is filled piece by piece, in memory or in a file.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::OutputFolder;
use crate::error::{Error, Result};

/// Words are written in this machine's byte order.
pub enum Sink {
    Memory(Vec<u32>),
    Disk(Disk),
}

pub struct Disk {
    path: PathBuf,
    /// `None` while it is closed.
    file: Option<BufWriter<File>>,
    /// In bytes.
    header: u64,
    /// The word that the file's cursor stands at.
    cursor: usize,
}

impl Sink {
    /// A file that is there already keeps what it holds, for a run that is resumed.
    pub fn file(folder: &OutputFolder, name: &str, header: &[u8]) -> Result<Self> {
        let path = folder.own(name)?;
        let opened = File::options().write(true).create(true).truncate(false).open(&path);
        opened.and_then(|mut file| file.write_all(header)).map_err(Error::io(&path))?;
        Ok(Self::Disk(Disk { path, file: None, header: header.len() as u64, cursor: 0 }))
    }

    pub fn write(&mut self, at: usize, words: &[u32]) -> Result<()> {
        match self {
            Self::Memory(held) if at == held.len() => {
                held.extend_from_slice(words);
                Ok(())
            }
            Self::Memory(held) => {
                held.resize(held.len().max(at + words.len()), 0);
                held[at..][..words.len()].copy_from_slice(words);
                Ok(())
            }
            Self::Disk(_) if words.is_empty() => Ok(()),
            Self::Disk(disk) => disk.access(at, words.len(), |file| file.write_all(bytemuck::cast_slice(words))),
        }
    }

    /// Hands what is buffered to the system, and closes its file until that is next needed.
    pub fn close(&mut self) -> Result<()> {
        let Self::Disk(Disk { path, file, .. }) = self else { return Ok(()) };
        file.iter_mut().try_for_each(Write::flush).map_err(Error::io(&*path))?;
        *file = None;
        Ok(())
    }

    /// The bytes in its file, if it has one.
    pub fn saved_bytes(&mut self) -> Result<u64> {
        self.close()?;
        let Self::Disk(Disk { path, .. }) = self else { return Ok(0) };
        path.metadata().map(|file| file.len()).map_err(Error::io(&*path))
    }

    pub fn read(&mut self, at: usize, words: &mut [u32]) -> Result<()> {
        match self {
            Self::Memory(held) => {
                words.copy_from_slice(&held[at..][..words.len()]);
                Ok(())
            }
            Self::Disk(disk) => {
                disk.access(at, words.len(), |file| file.get_mut().read_exact(bytemuck::cast_slice_mut(words)))
            }
        }
    }
}

impl Disk {
    fn access(
        &mut self,
        at: usize,
        words: usize,
        work: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
    ) -> Result<()> {
        let is_in_place = std::mem::replace(&mut self.cursor, at + words) == at && self.file.is_some();
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let file = File::options().read(true).write(true).open(&self.path).map_err(Error::io(&self.path))?;
                closed.insert(BufWriter::with_capacity(1 << 16, file))
            }
        };
        if !is_in_place {
            file.seek(SeekFrom::Start(self.header + 4 * at as u64)).map_err(Error::io(&self.path))?;
        }
        work(file).map_err(Error::io(&self.path))
    }

    pub fn into_path(self) -> PathBuf {
        self.path
    }
}
