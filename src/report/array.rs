//! A recording as the figures read it: in place, whether in memory or in a file.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

use crate::Recorded;
use crate::error::{Error, Result};
use crate::io::{lengths, split_recording};

pub struct Array<'a> {
    pub shape: Vec<usize>,
    words: Words<'a>,
}

enum Words<'a> {
    Memory(&'a [u32]),
    /// With the bytes of its header.
    Mapped(Mmap, usize),
}

impl<'a> Array<'a> {
    pub fn new(recorded: &'a Recorded) -> Result<Self> {
        let (shape, words) = match recorded {
            Recorded::Integers(array) => (&array.shape, &array.values[..]),
            Recorded::Floats(array) => (&array.shape, bytemuck::cast_slice(&array.values)),
            Recorded::Signed(array) => (&array.shape, bytemuck::cast_slice(&array.values)),
            Recorded::Saved(path) => return Self::open(path),
        };
        Ok(Self { shape: shape.clone(), words: Words::Memory(words) })
    }

    fn open(path: &Path) -> Result<Self> {
        // SAFETY: a finished run's files are not written again.
        let file = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(Error::io(path))?;
        let (header, data) = split_recording(path, &file)?;
        let (shape, start) = (lengths(&header), file.len() - data.len());
        if !start.is_multiple_of(4) {
            return Err(Error::data(path.display(), "it is not the file that the run wrote"));
        }
        Ok(Self { shape, words: Words::Mapped(file, start) })
    }

    pub fn words(&self) -> &[u32] {
        match &self.words {
            Words::Memory(words) => words,
            Words::Mapped(file, start) => bytemuck::cast_slice(&file[*start..]),
        }
    }

    /// The first trial's part.
    pub fn first<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.words()[..self.shape.iter().skip(1).product::<usize>().min(self.words().len())])
    }
}
