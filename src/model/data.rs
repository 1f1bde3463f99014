//! Arrays and spike tables, in a file or in memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

/// A file that is read when the simulation is built, or its contents.
#[derive(Debug, Serialize)]
pub enum Data<T> {
    /// Relative to the model file, or to the working folder for a model built in code.
    File(PathBuf),
    /// Held by the model.
    Memory(Arc<T>),
}

impl<T> Data<T> {
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

impl<T> Clone for Data<T> {
    fn clone(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.clone()),
            Self::Memory(contents) => Self::Memory(contents.clone()),
        }
    }
}

impl<T> From<&str> for Data<T> {
    fn from(path: &str) -> Self {
        Self::File(path.into())
    }
}

impl From<Array> for Data<Array> {
    fn from(array: Array) -> Self {
        Self::Memory(array.into())
    }
}

impl From<SpikeTable> for Data<SpikeTable> {
    fn from(table: SpikeTable) -> Self {
        Self::Memory(table.into())
    }
}

impl<'de, T> Deserialize<'de> for Data<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        PathBuf::deserialize(deserializer).map(Self::File)
    }
}

/// The bytes of a file that the model carries with it.
#[derive(Clone)]
pub(crate) struct Attachment(pub Arc<dyn AsRef<[u8]> + Send + Sync>);

impl Attachment {
    pub fn bytes(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes", self.bytes().len())
    }
}

/// The file that rows came from, for errors.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub file: Option<PathBuf>,
    /// The line of each row, in a text file.
    pub lines: Vec<u64>,
    /// Each row's number as it was given, if the rows have moved since.
    pub numbers: Vec<usize>,
    /// For rows from several files: the first row of each, and where its own came from.
    pub parts: Vec<(usize, Origin)>,
    /// A line that may or may not be a row, and why. It matters where no other key gives the number of rows.
    pub doubt: Option<(u64, &'static str)>,
    /// The columns were taken in another order than the file's.
    pub is_reordered: bool,
    /// For each column, its first number that `f64` may have rounded, such as a 64-bit id, as the file has it.
    pub long_numbers: BTreeMap<usize, String>,
}

impl Origin {
    /// Whether a number lies where `f64` no longer holds every whole one.
    pub fn is_long(number: f64) -> bool {
        number.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64
    }

    /// That of the same rows in another order.
    pub fn reordered(&self, rows: &[usize]) -> Self {
        let lines = rows.iter().filter_map(|&row| self.lines.get(row)).copied().collect();
        let numbers = if self.lines.is_empty() { rows.to_vec() } else { Vec::new() };
        Self { file: self.file.clone(), lines, numbers, ..Self::default() }
    }

    /// A column's first faulty number, for an error.
    pub fn quote(&self, column: usize, number: f64) -> String {
        self.long_numbers.get(&column).filter(|_| Self::is_long(number)).cloned().unwrap_or_else(|| number.to_string())
    }

    /// Names a row. `key` stands for data that came from no file.
    pub fn row(&self, key: &str, row: usize) -> String {
        if let Some((first, part)) = self.parts.iter().rfind(|(first, _)| *first <= row) {
            return part.row(key, row - first);
        }
        let (line, row) = (self.lines.get(row), self.numbers.get(row).unwrap_or(&row));
        match (&self.file, line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.display()),
            (Some(file), None) => format!("{}[{row}]", file.display()),
            (None, _) => format!("{key}[{row}]"),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Numbers {
    /// Whole numbers from 0 to 255. In an image, 255 is white.
    Bytes(Vec<u8>),
    Truths(Vec<bool>),
    Singles(Vec<f32>),
    Floats(Vec<f64>),
}

/// Evaluates `$body` with `$list` as the vector of any type.
macro_rules! with_numbers {
    ($array:expr, $list:ident => $body:expr) => {
        match &$array.numbers {
            Numbers::Bytes($list) => $body,
            Numbers::Truths($list) => $body,
            Numbers::Singles($list) => $body,
            Numbers::Floats($list) => $body,
        }
    };
}

fn real(number: impl Into<f64>) -> f64 {
    number.into()
}

/// Numbers with a shape, last axis fastest.
#[derive(Clone, Debug, Serialize)]
pub struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) numbers: Numbers,
    /// Those of a table's columns, or none.
    pub(crate) headings: Vec<String>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl Array {
    /// An array of floats. In an image, 1 is white. A shape that does not fit is reported when the model is built.
    pub fn new(shape: &[usize], numbers: Vec<f64>) -> Self {
        Self::of(shape, Numbers::Floats(numbers))
    }

    /// An array of bytes. In an image, 255 is white.
    pub fn from_bytes(shape: &[usize], bytes: Vec<u8>) -> Self {
        Self::of(shape, Numbers::Bytes(bytes))
    }

    pub(crate) fn of(shape: &[usize], numbers: Numbers) -> Self {
        Self { shape: shape.to_vec(), numbers, headings: Vec::new(), origin: Origin::default() }
    }

    pub(crate) fn len(&self) -> usize {
        with_numbers!(self, list => list.len())
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> f64 {
        with_numbers!(self, list => real(list[index]))
    }

    /// The first place from `first` on whose number passes.
    pub(crate) fn find(&self, first: usize, test: impl Fn(f64) -> bool) -> Option<usize> {
        with_numbers!(self, list => list[first..].iter().position(|number| test(real(*number))))
            .map(|skipped| first + skipped)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn into_floats(self) -> Vec<f64> {
        if let Numbers::Floats(floats) = self.numbers { floats } else { self.iter().collect() }
    }

    /// The length of the first axis, and the size of the rest.
    pub(crate) fn rows_and_columns(&self) -> (usize, usize) {
        let rows = self.shape.first().copied().unwrap_or(1);
        (rows, self.len() / rows.max(1))
    }

    /// Names the row that holds a number.
    pub(crate) fn place(&self, key: &str, index: usize) -> String {
        self.origin.row(key, index / self.rows_and_columns().1.max(1))
    }

    pub(crate) fn bytes(&self) -> usize {
        with_numbers!(self, list => size_of_val(&list[..]))
    }
}

/// One spike of an input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spike {
    /// The sample that it belongs to, counted from 0.
    pub sample: u32,
    /// Its time in ms from the start of the episode.
    pub time: f64,
    /// The channel that fires.
    pub neuron: u32,
}

/// Spikes in any order. Collect it from [`Spike`]s.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SpikeTable {
    pub(crate) spikes: Vec<Spike>,
    /// There are at least this many samples, even if the last ones are silent.
    pub(crate) samples: u32,
    /// Nothing said that the times are in ms.
    pub(crate) unit_is_assumed: bool,
    /// The name of each channel, if the file has names.
    #[serde(skip)]
    pub(crate) channels: Vec<String>,
    /// The times were rounded to `f32` before they came here.
    #[serde(skip)]
    pub(crate) is_single_precision: bool,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl FromIterator<Spike> for SpikeTable {
    fn from_iter<I: IntoIterator<Item = Spike>>(spikes: I) -> Self {
        Self { spikes: spikes.into_iter().collect(), ..Self::default() }
    }
}

/// A key for sorting names that puts `c2` before `c10`.
pub(crate) fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.into())).collect()
}
