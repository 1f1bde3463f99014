//! Reads the recordings of event cameras.

use std::path::{Path, PathBuf};

use super::columns::Columns;
use crate::error::{Error, Result};
use crate::model::{Array, Spike, SpikeTable, TimeUnit};
use crate::plan::Camera;

const NAMES: [&str; 4] = ["x", "y", "p", "t"];
/// N-MNIST's files have no header, so only their names tell their layout.
const PACKED: [&str; 2] = ["bin", "bs2"];

/// The recordings in a folder and below it, in the order of their paths.
pub fn recordings(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| Error::data(folder.display(), cause.to_string()))?;
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        if entry.file_type().is_file() && !is_hidden && has_extension(entry.path(), &[PACKED, ["npy", "csv"]].concat())
        {
            paths.push(entry.into_path());
        }
    }
    if paths.is_empty() {
        return Err(Error::data(folder.display(), "the folder holds no .bin, .bs2, .npy or .csv file"));
    }
    Ok(paths)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// The class of each recording, which is the name of the folder that it lies in.
pub fn classes(recordings: &[PathBuf]) -> Result<Array> {
    let class = |path: &PathBuf| {
        let number = path.parent().and_then(Path::file_name).and_then(|name| name.to_str()?.parse::<u16>().ok());
        number.map(f64::from).ok_or_else(|| Error::data(path.display(), "its folder's name is not a class number"))
    };
    let classes: Vec<f64> = recordings.iter().map(class).collect::<Result<_>>()?;
    Ok(Array::new(&[classes.len()], classes))
}

/// Adds a recording to the table, as its next sample.
pub fn append(table: &mut SpikeTable, key: &str, camera: Camera, path: &Path, bytes: &[u8]) -> Result<()> {
    let (mut columns, unit) = if has_extension(path, &PACKED) {
        (unpack(path, bytes)?, TimeUnit::Us)
    } else {
        let unknown = || {
            Error::at(key, format!("the unit of the times in {} is not known", path.display()))
                .help("add `time_unit = \"us\"`, `\"ms\"` or `\"s\"` to the input")
        };
        (
            Columns::read_in_order(path, bytes, (&NAMES, &[]), "rows of x, y, polarity and time")?,
            camera.time_unit.ok_or_else(unknown)?,
        )
    };
    let (xs, ys, [width, height]) = (columns.take_whole("x")?, columns.take_whole("y")?, camera.sensor);
    let [polarities, times] = ["p", "t"].map(|name| columns.take(name).unwrap_or_default());
    let first = table.spikes.len();
    for (row, (&x, &y)) in xs.iter().zip(&ys).enumerate() {
        let polarity = polarities[row];
        if x >= width || y >= height || ![-1.0, 0.0, 1.0].contains(&polarity) {
            let message = format!(
                "x {x}, y {y} and polarity {polarity} are no event of a sensor of {width} by {height}; \
                 check `sensor`, and that an array's columns are x, y, polarity and time"
            );
            return Err(Error::data(columns.origin.row(key, row), message));
        }
        let neuron = (y * width + x) * 2 + u32::from(polarity > 0.0);
        table.spikes.push(Spike { sample: table.samples, time: unit.to_ms(times[row]), neuron });
    }
    table.origin.parts.push((first, columns.origin));
    table.samples += 1;
    Ok(())
}

/// Five bytes each: x, y, a bit of polarity, and 23 bits of microseconds.
fn unpack(path: &Path, bytes: &[u8]) -> Result<Columns> {
    let (events, []) = bytes.as_chunks::<5>() else {
        return Err(Error::data(path.display(), "its length is no multiple of five bytes; get the file again"));
    };
    let fields = |&[x, y, high, middle, low]: &[u8; 5]| {
        [x.into(), y.into(), (high >> 7).into(), u32::from_be_bytes([0, high & 0x7f, middle, low]).into()]
    };
    let mut array = Array::new(&[events.len(), 4], events.iter().flat_map(fields).collect());
    array.origin.file = Some(path.into());
    Ok(Columns::from_array(array, &NAMES))
}
