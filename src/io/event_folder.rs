//! A folder with an event camera's recording for each sample, and a subfolder for each class.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::columns::Wanted;
use super::events::{NAMES, PACKED, has_extension};
use super::table;
use super::text::decode;
use crate::data::Labels;
use crate::error::{Error, Result};
use crate::model::{Array, natural_order};

const TABLES: [&str; 4] = ["npy", "npz", "csv", "tsv"];
/// Recordings that we cannot read. They are listed too, so that they are refused and no sample is left out.
const FOREIGN: [&str; 10] = ["aedat", "aedat4", "es", "h5", "hdf5", "mat", "parquet", "pickle", "pkl", "raw"];
/// These may be recordings or notes.
const TEXT: [&str; 2] = ["txt", "dat"];

/// The files in a folder and below it, in the order of their paths.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| Error::data(folder.display(), cause.to_string()))?;
        paths.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(paths)
}

/// Those of a folder's `files` that are samples.
pub fn recordings(folder: &Path, files: Vec<PathBuf>, read: impl Fn(&Path) -> Result<Vec<u8>>) -> Result<Vec<PathBuf>> {
    let (mut recordings, formats) = (Vec::new(), [&PACKED[..], &TABLES, &FOREIGN].concat());
    for path in files {
        // Notebooks keep copies in hidden folders.
        if path.iter().skip(folder.iter().count()).any(|name| name.to_string_lossy().starts_with('.')) {
            continue;
        }
        let wanted = Wanted { required: &NAMES, ..Wanted::default() };
        let holds_events =
            |text: &str| table::has_header(&path, text, wanted) || table::ends_in_numbers(&path, text, NAMES.len());
        if has_extension(&path, &formats) || has_extension(&path, &TEXT) && holds_events(&decode(&read(&path)?)) {
            recordings.push(path);
        }
    }
    if recordings.is_empty() {
        let message = "the folder holds no .bin, .bs2, .npy, .npz, .csv or .tsv file, and no text headed `x y p t`";
        return Err(Error::data(folder.display(), message));
    }
    Ok(recordings)
}

/// Refuses names such as `10.bin` and `2.bin`, which a list of labels could have in either order.
pub fn check_order(recordings: &[PathBuf]) -> Result<()> {
    let place = |path: &PathBuf| natural_order(&path.file_name().unwrap_or_default().to_string_lossy());
    let is_reversed = |[a, b]: &&[PathBuf; 2]| a.parent() == b.parent() && place(a) > place(b);
    recordings.array_windows().find(is_reversed).map_or(Ok(()), |[first, second]| {
        let message = format!(
            "a list of labels could have it before {} or after it; pad the numbers in the files' names with zeros",
            second.display()
        );
        Err(Error::data(first.display(), message))
    })
}

/// The class of each recording, which is the name or the number of the subfolder that it lies in.
pub fn classes(folder: &Path, recordings: &[PathBuf]) -> Result<Labels> {
    let subfolder = |path: &PathBuf| path.parent().and_then(Path::file_name).unwrap_or_default().display().to_string();
    let number = |path| subfolder(path).parse::<u16>().ok().map(f64::from);
    if let Some(numbers) = recordings.iter().map(number).collect::<Option<Vec<f64>>>() {
        return Ok(Labels { numbers: Array::new(&[numbers.len()], numbers).into(), names: Vec::new() });
    }
    if let Some(stray) = recordings.iter().find(|path| path.parent().and_then(Path::parent) != Some(folder)) {
        let message = format!("its class is not known; put it right in a subfolder of {}", folder.display());
        return Err(Error::data(stray.display(), message));
    }
    let mut names = IndexSet::new();
    let places = recordings.iter().map(|path| names.insert_full(subfolder(path)).0 as f64).collect();
    let mut numbers = Array::new(&[recordings.len()], places);
    numbers.origin.file = Some(folder.into());
    Ok(Labels { numbers: numbers.into(), names: Vec::from_iter(names) })
}
