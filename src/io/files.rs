//! Finds a model's data files and reads them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::binary::Records;
use super::columns::Wanted;
use super::output::names::{MODEL, SUMMARY};
use super::text::decode;
use super::{archive, binary, column_file, event_folder, events, foreign, spike_table, table};
use crate::data::{Camera, EarlierRun, Labels, Loader, Pick};
use crate::error::{Error, Result, gigabytes};
use crate::model::{Array, Data, EdgeList, Input, Model, SpikeTable};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A byte of a file takes up to this much memory while it is read.
const GROWTH: u64 = 16;

pub struct Files<'a> {
    model: &'a Model,
    largest: u64,
    arrays: RefCell<HashMap<PathBuf, Arc<Array>>>,
    hashes: RefCell<Vec<(PathBuf, u64)>>,
}

impl<'a> Files<'a> {
    pub fn new(model: &'a Model, free_memory: u64) -> Self {
        Self { model, largest: free_memory / GROWTH, arrays: RefCell::default(), hashes: RefCell::default() }
    }

    /// What holds for the columns of every list.
    fn columns(&self) -> Wanted<'static> {
        Wanted { is_unquestioned: self.model.resumes_first_release, ..Wanted::default() }
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        if self.attached(path).next().is_some() { path.into() } else { self.model.base_folder().join(path) }
    }

    /// Takes `table.csv#heading` apart, unless a file is called so.
    fn resolve_column<'p>(&self, path: &'p Path) -> (PathBuf, Option<&'p str>) {
        let whole = self.resolve(path);
        let is_whole = self.attached(&whole).next().is_some() || whole.exists();
        let parts = path.to_str().and_then(|path| path.rsplit_once('#'));
        match parts.filter(|(file, _)| !is_whole && !file.ends_with(".npz")) {
            Some((file, heading)) => (self.resolve(Path::new(file)), Some(heading)),
            None => (whole, None),
        }
    }

    /// The attachments at a path or below it.
    fn attached(&self, path: &Path) -> impl Iterator<Item = &'a PathBuf> {
        let later = self.model.attachments.range(path.to_owned()..).map(|(name, _)| name);
        later.take_while(move |name| name.starts_with(path))
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.attached(path).next().map_or_else(|| path.is_dir(), |first| first != path)
    }

    /// Whether any labels are a list, and not the names of folders.
    fn has_listed_labels(&self) -> bool {
        let of_phases = self.model.phases.iter().flat_map(|phase| &phase.labels);
        let mut all = of_phases.chain(self.model.readout.iter().flat_map(|readout| &readout.labels));
        all.any(|labels| !labels.path().is_some_and(|path| self.is_folder(&self.resolve(path))))
    }

    /// The recordings in a folder, or `None` for a file.
    fn recordings(&self, path: &Path) -> Result<Option<Vec<PathBuf>>> {
        let files = match Vec::from_iter(self.attached(path).cloned()) {
            _ if !self.is_folder(path) => return Ok(None),
            attached if attached.is_empty() => event_folder::files(path)?,
            attached => attached,
        };
        let read = |file: &Path| Ok(self.unzip(file, self.fetch(&file.to_string_lossy(), file)?)?.into_owned());
        event_folder::recordings(path, files, read).map(Some)
    }

    fn load<T>(&self, key: &str, data: &Data<T>, parse: impl Fn(&Path, &[u8]) -> Result<T>) -> Result<Arc<T>> {
        match data {
            Data::Memory(contents) => Ok(contents.clone()),
            Data::File(path) => {
                let path = self.resolve(path);
                parse(&path, &self.read(key, &path, true)?).map(Arc::new)
            }
        }
    }

    fn read_all(&self, reader: impl Read) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reader.take(self.largest).read_to_end(&mut bytes).map(|_| bytes)
    }

    fn read_raw(&self, key: &str, path: &Path) -> Result<Cow<'a, [u8]>> {
        let bytes = self.fetch(key, path)?;
        self.hashes.borrow_mut().push((path.to_string_lossy().as_ref().into(), xxh3_64(&bytes)));
        Ok(bytes)
    }

    fn fetch(&self, key: &str, path: &Path) -> Result<Cow<'a, [u8]>> {
        if let Some(attachment) = self.model.attachments.get(path) {
            return Ok(attachment.bytes().into());
        }
        std::fs::File::open(path).and_then(|file| self.read_all(file)).map(Cow::from).map_err(|cause| {
            let error = Error::at(key, format!("cannot read {}: {cause}", path.display()));
            match cause.kind() {
                ErrorKind::NotFound => error
                    .help(self.model.data_hint.as_deref().unwrap_or("paths start at the model file's folder").trim()),
                _ => error,
            }
        })
    }

    /// The file's bytes, unzipped. `data.npz#name` is one array of an archive.
    fn read(&self, key: &str, path: &Path, is_table: bool) -> Result<Cow<'a, [u8]>> {
        let (file, member) = path.to_str().and_then(|path| path.rsplit_once(".npz#")).unzip();
        let mut bytes = self.read_raw(key, &file.map_or(path.into(), |file| PathBuf::from(format!("{file}.npz"))))?;
        if member.is_some() || archive::is_archive(&bytes) {
            let unpacked = archive::unpack(&bytes, member, is_table, self.largest)
                .map_err(|message| Error::data(path.display(), message))?;
            bytes = unpacked.into();
        }
        let bytes = self.unzip(path, bytes)?;
        foreign::refuse(path, &bytes).map(|()| bytes)
    }

    fn unzip(&self, path: &Path, mut bytes: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>> {
        if bytes.starts_with(&GZIP_MAGIC) {
            let damaged = |cause| Error::data(path.display(), format!("cannot unzip it ({cause}); get the file again"));
            bytes = self.read_all(flate2::bufread::MultiGzDecoder::new(&bytes[..])).map_err(damaged)?.into();
        }
        self.check_size(path, bytes.len()).map(|()| bytes)
    }

    fn matrix(&self, path: &Path, bytes: &[u8], pick: Pick, help: Option<&str>) -> Result<Array> {
        let fault = |message| Error::data(path.display(), message);
        if let Some(records) = Records::new(bytes) {
            let mut array = records.matrix(pick).map_err(fault)?;
            array.origin.file = Some(path.into());
            return Ok(array);
        }
        let sparse = archive::sparse_edges(path, bytes)?.map(|edges| archive::dense(path, &edges, self.largest));
        match sparse.or_else(|| binary::read_array(path, bytes).transpose()) {
            Some(array) => pick.places(&[]).map_err(fault).and(array),
            None => table::read_matrix(path, &decode(bytes), pick, help),
        }
    }

    /// With no heading, the whole array.
    fn column(&self, path: &Path, bytes: &[u8], heading: Option<&str>) -> Result<Array> {
        let only = heading.map(|heading| [heading.to_owned()]);
        self.matrix(path, bytes, only.as_ref().map_or(Pick::ALL, |only| Pick::Only(only)), None)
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
        let name = match data {
            Data::File(name) => name,
            Data::Memory(array) if binary::count(&array.shape) == Some(array.len()) => return Ok(array.clone()),
            Data::Memory(array) => {
                return Err(Error::at(key, format!("{} numbers do not fill the shape {:?}", array.len(), array.shape)));
            }
        };
        if let Some(array) = self.arrays.borrow().get(name) {
            return Ok(array.clone());
        }
        let (path, column) = self.resolve_column(name);
        let array = self.column(&path, &self.read(key, &path, false)?, column)?;
        Ok(self.arrays.borrow_mut().entry(name.clone()).or_insert(array.into()).clone())
    }

    fn samples(&self, key: &str, data: &Data<Array>, pick: Pick) -> Result<Arc<Array>> {
        const HELP: &str = "list the headings of the numbers as the input's `columns`, \
                            or make this column the readout's `labels`, as `FILE#HEADING`";
        match data.path().map(|path| self.resolve_column(path)) {
            Some((path, None)) => self.matrix(&path, &self.read(key, &path, false)?, pick, Some(HELP)).map(Arc::new),
            _ => pick.places(&[]).map_err(|message| Error::at(key, message)).and_then(|_| self.array(key, data)),
        }
    }

    fn spikes(&self, key: &str, data: &Data<SpikeTable>, input: &Input) -> Result<Arc<SpikeTable>> {
        self.load(key, data, |path, bytes| spike_table::read(key, path, bytes, input, self.columns()))
    }

    fn files(&self) -> Vec<(PathBuf, u64)> {
        self.hashes.take()
    }

    fn events(&self, key: &str, data: &Data<SpikeTable>, camera: Camera) -> Result<Arc<SpikeTable>> {
        let Data::File(path) = data else { return self.spikes(key, data, &Input::default()) };
        let (path, mut table, mut size) = (self.resolve(path), SpikeTable::default(), 0);
        let recordings = self.recordings(&path)?.unwrap_or_else(|| vec![path.clone()]);
        if self.has_listed_labels() {
            event_folder::check_order(&recordings)?;
        }
        for file in recordings {
            // Packed events may start with any bytes, so only their name can say that they are zipped.
            let is_zipped = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
            let bytes = match events::has_extension(&file, &events::PACKED) && !is_zipped {
                true => self.read_raw(key, &file)?,
                false => self.read(key, &file, true)?,
            };
            size += bytes.len();
            self.check_size(&path, size)?;
            events::append(&mut table, key, (camera, self.columns()), &file, &bytes)?;
        }
        Ok(table.into())
    }

    fn labels(&self, key: &str, data: &Data<Array>, samples: usize) -> Result<Labels> {
        let numbered = |numbers| Labels { numbers, names: Vec::new() };
        let Some((path, column)) = data.path().map(|path| self.resolve_column(path)) else {
            return self.array(key, data).map(numbered);
        };
        if let Some(recordings) = self.recordings(&path)? {
            return event_folder::classes(&path, &recordings);
        }
        let bytes = self.read(key, &path, false)?;
        if !binary::is_array(&bytes) && !archive::is_archive(&bytes) {
            return table::read_labels(&path, &decode(&bytes), column, samples);
        }
        let field = Records::new(&bytes).zip(column).map(|(records, heading)| records.field(heading));
        let field = field.transpose().map_err(|message| Error::data(path.display(), message))?;
        binary::read_names(&path, field.as_deref().unwrap_or(&bytes))?
            .map_or_else(|| self.column(&path, &bytes, column).map(Arc::new).map(numbered), Ok)
    }

    fn heading<'p>(&self, path: &'p Path) -> Option<&'p str> {
        self.resolve_column(path).1
    }

    fn summary(&self, folder: &Path) -> Result<EarlierRun> {
        let saved = |name: &str| {
            let path = self.resolve(folder).join(name);
            let is_there = self.model.attachments.contains_key(&path) || path.exists();
            is_there.then(|| self.fetch("load", &path).map(|bytes| (path, bytes))).transpose()
        };
        let Some((path, summary)) = saved(SUMMARY)? else { return Ok(EarlierRun::default()) };
        let unreadable = |cause: serde_json::Error| Error::data(path.display(), cause.to_string());
        let summary: serde_json::Value = serde_json::from_slice(&summary).map_err(unreadable)?;
        let is_first_release = summary.get("varied").is_none();
        let mut run: EarlierRun = serde_json::from_value(summary).map_err(unreadable)?;
        if let Some((path, text)) = saved(MODEL)?.filter(|_| is_first_release) {
            run.model = Some(Model::parse(&decode(&text), path, &[] as &[&str])?);
        }
        Ok(run)
    }

    fn edges(&self, key: &str, data: &Data<EdgeList>) -> Result<Arc<EdgeList>> {
        const NAMES: [&str; 4] = ["pre", "post", "weight", "delay"];
        self.load(key, data, |path, bytes| {
            if let Some(edges) = archive::sparse_edges(path, bytes)? {
                return Ok(edges);
            }
            let rows = "a row for each synapse: pre, post, and optionally weight and delay";
            let wanted = Wanted { required: &NAMES[..2], optional: &NAMES[2..], ..self.columns() };
            let mut columns = column_file::read_in_order(path, bytes, wanted, rows)?;
            let edges = columns.take_whole("pre")?.into_iter().zip(columns.take_whole("post")?).map(Into::into);
            let (weights, delays) = (columns.take("weight"), columns.take("delay"));
            Ok(EdgeList { edges: edges.collect(), weights, delays, matrix: None, origin: columns.origin })
        })
    }
}
