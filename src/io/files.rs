//! Finds a model's data files and reads each once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::table::{self, Columns};
use super::{binary, decode, events};
use crate::error::{Error, Result};
use crate::model::{Array, Data, EdgeList, Model, Spike, SpikeTable};
use crate::plan::{Camera, Loader, gigabytes};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A byte of a file takes up to this much memory while it is read.
const GROWTH: u64 = 16;

pub struct Files<'a> {
    model: &'a Model,
    largest: u64,
    arrays: RefCell<HashMap<PathBuf, Arc<Array>>>,
}

impl<'a> Files<'a> {
    pub fn new(model: &'a Model, free_memory: u64) -> Self {
        Self { model, largest: free_memory / GROWTH, arrays: RefCell::default() }
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        self.model.file.as_ref().and_then(|file| file.path.parent()).map_or(path.into(), |folder| folder.join(path))
    }

    fn load<T>(&self, key: &str, data: &Data<T>, parse: impl Fn(&Path, &[u8]) -> Result<T>) -> Result<Arc<T>> {
        match data {
            Data::Memory(contents) => Ok(contents.clone()),
            Data::File(path) => {
                let path = self.resolve(path);
                parse(&path, &self.read(key, &path)?).map(Arc::new)
            }
        }
    }

    fn read_all(&self, reader: impl Read) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reader.take(self.largest).read_to_end(&mut bytes).map(|_| bytes)
    }

    fn read_raw(&self, key: &str, path: &Path) -> Result<Vec<u8>> {
        std::fs::File::open(path).and_then(|file| self.read_all(file)).map_err(|cause| {
            let error = Error::at(key, format!("cannot read {}: {cause}", path.display()));
            match cause.kind() {
                ErrorKind::NotFound => error
                    .help(self.model.data_hint.as_deref().unwrap_or("paths start at the model file's folder").trim()),
                _ => error,
            }
        })
    }

    /// The file's bytes, unzipped.
    fn read(&self, key: &str, path: &Path) -> Result<Vec<u8>> {
        let mut bytes = self.read_raw(key, path)?;
        if bytes.starts_with(&GZIP_MAGIC) {
            let damaged = |cause| Error::data(path.display(), format!("cannot unzip it ({cause}); get the file again"));
            bytes = self.read_all(flate2::bufread::MultiGzDecoder::new(&bytes[..])).map_err(damaged)?;
        }
        self.check_size(path, bytes.len()).map(|()| bytes)
    }

    fn check_size(&self, path: &Path, bytes: usize) -> Result<()> {
        if (bytes as u64) < self.largest {
            return Ok(());
        }
        let message = format!("it holds over {}, too much for the free memory", gigabytes(self.largest as f64));
        Err(Error::data(path.display(), message))
    }
}

impl Loader for Files<'_> {
    fn array(&self, key: &str, data: &Data<Array>) -> Result<Arc<Array>> {
        let path = match data {
            Data::File(path) => self.resolve(path),
            Data::Memory(array) if binary::count(&array.shape) == Some(array.len()) => return Ok(array.clone()),
            Data::Memory(array) => {
                return Err(Error::at(key, format!("{} numbers do not fill the shape {:?}", array.len(), array.shape)));
            }
        };
        if let Some(array) = self.arrays.borrow().get(&path) {
            return Ok(array.clone());
        }
        let bytes = self.read(key, &path)?;
        let array = binary_array(&path, &bytes)?.map_or_else(|| table::read_matrix(&path, &decode(&bytes)), Ok)?;
        Ok(self.arrays.borrow_mut().entry(path).or_insert(array.into()).clone())
    }

    fn spikes(&self, key: &str, data: &Data<SpikeTable>) -> Result<Arc<SpikeTable>> {
        self.load(key, data, |path, bytes| {
            let mut columns = table::read_columns(path, &decode(bytes), &["time", "neuron"], &["sample"])?;
            let samples = columns.take_whole("sample")?.into_iter().chain(std::iter::repeat(0));
            let rows = columns.take_whole("neuron")?.into_iter().zip(columns.take("time").unwrap_or_default());
            let spikes = rows.zip(samples).map(|((neuron, time), sample)| Spike { sample, time, neuron }).collect();
            Ok(SpikeTable { spikes, samples: 0, origin: columns.origin })
        })
    }

    fn events(&self, key: &str, data: &Data<SpikeTable>, camera: Camera) -> Result<Arc<SpikeTable>> {
        let Data::File(path) = data else { return self.spikes(key, data) };
        let (path, mut table, mut size) = (self.resolve(path), SpikeTable::default(), 0);
        for file in if path.is_dir() { events::recordings(&path)? } else { vec![path.clone()] } {
            let bytes = self.read_raw(key, &file)?;
            size += bytes.len();
            self.check_size(&path, size)?;
            events::append(&mut table, key, camera, &file, &bytes)?;
        }
        Ok(table.into())
    }

    fn labels(&self, key: &str, data: &Data<Array>) -> Result<Arc<Array>> {
        match data {
            Data::File(path) if self.resolve(path).is_dir() => events::classes(&self.resolve(path)).map(Arc::new),
            _ => self.array(key, data),
        }
    }

    fn edges(&self, key: &str, data: &Data<EdgeList>) -> Result<Arc<EdgeList>> {
        const NAMES: [&str; 4] = ["pre", "post", "weight", "delay"];
        self.load(key, data, |path, bytes| {
            let mut columns = match binary_array(path, bytes)? {
                Some(array) if matches!(array.shape[..], [_, 2..=4]) => Columns::from_array(&array, &NAMES),
                Some(array) => {
                    let rows = "a row for each synapse: pre, post, and optionally weight and delay";
                    return Err(Error::data(path.display(), format!("the shape is {:?}; give {rows}", array.shape)));
                }
                None => table::read_columns(path, &decode(bytes), &NAMES[..2], &NAMES[2..])?,
            };
            let edges = columns.take_whole("pre")?.into_iter().zip(columns.take_whole("post")?).map(Into::into);
            let (weights, delays) = (columns.take("weight"), columns.take("delay"));
            Ok(EdgeList { edges: edges.collect(), weights, delays, origin: columns.origin })
        })
    }
}

/// `None` for a file of text.
fn binary_array(path: &Path, bytes: &[u8]) -> Result<Option<Array>> {
    let mut array = binary::read_array(bytes).transpose().map_err(|message| Error::data(path.display(), message))?;
    array.iter_mut().for_each(|array| array.origin.file = Some(path.into()));
    Ok(array)
}
