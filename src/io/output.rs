//! The folder that a run's results go to.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::plan::gigabytes;

/// An empty folder that is known to be writable. Claim it before a run, so that the run is not lost at its end.
#[derive(Clone, Debug)]
pub struct OutputFolder {
    path: PathBuf,
}

impl OutputFolder {
    /// Makes the folder, or takes it if it is empty. Earlier results are never overwritten.
    pub fn claim(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        fs::create_dir_all(&path).map_err(Error::io(&path))?;
        if fs::read_dir(&path).map_err(Error::io(&path))?.next().is_some() {
            return Err(Error::Usage(format!("{} is not empty; choose another folder, or remove it", path.display())));
        }
        let probe = path.join("writable");
        File::create_new(&probe).map(drop).and_then(|()| fs::remove_file(&probe)).map_err(Error::io(&path))?;
        Ok(Self { path })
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
                made => return made.map_err(Error::io(&path)).map(|()| Self { path }),
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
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

    pub(crate) fn write(
        &self,
        name: &str,
        contents: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
    ) -> Result<()> {
        let path = self.path.join(name);
        let written = File::create_new(&path)
            .map(BufWriter::new)
            .and_then(|mut file| contents(&mut file).and_then(|()| file.flush()));
        written.map_err(Error::io(path))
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
