//! Reads the recordings of event cameras.

use std::path::Path;

use super::column_file;
use super::columns::{Columns, Wanted};
use crate::data::Camera;
use crate::error::{Error, Result};
use crate::model::{Array, Spike, SpikeTable, TimeUnit};

pub const NAMES: [&str; 4] = ["x", "y", "p", "t"];
/// N-MNIST's files have no header, so only their names tell their layout.
pub const PACKED: [&str; 2] = ["bin", "bs2"];
/// A packed record with this `y` is no event, but a tick of the clock's high bits.
const OVERFLOW_ROW: u8 = 240;
/// In microseconds.
const OVERFLOW_TIME: f64 = 8192.0;

/// Looks past a final `.gz`.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

/// Adds a recording to the table, as its next sample.
pub fn append(
    table: &mut SpikeTable,
    key: &str,
    (camera, wanted): (Camera, Wanted),
    path: &Path,
    bytes: &[u8],
) -> Result<()> {
    let (mut columns, unit) = if has_extension(path, &PACKED) {
        (unpack(path, bytes, camera)?, TimeUnit::Us)
    } else {
        let unknown = || {
            Error::at(key, format!("the unit of the times in {} is not known", path.display()))
                .help("add `time_unit = \"us\"`, `\"ms\"` or `\"s\"` to the input")
        };
        (
            column_file::read_in_order(
                path,
                bytes,
                Wanted { required: &NAMES, ..wanted },
                "rows of x, y, polarity and time",
            )?,
            camera.time_unit.ok_or_else(unknown)?,
        )
    };
    table.is_single_precision |= columns.is_single_precision("t");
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
fn unpack(path: &Path, bytes: &[u8], camera: Camera) -> Result<Columns> {
    let (records, []) = bytes.as_chunks::<5>() else {
        return Err(Error::data(path.display(), "its length is no multiple of five bytes; get the file again"));
    };
    let has_overflows = camera.sensor[1] <= OVERFLOW_ROW.into();
    let (mut fields, mut rows, mut offset) = (Vec::with_capacity(4 * records.len()), Vec::new(), 0.0);
    for (row, &[x, y, high, middle, low]) in records.iter().enumerate() {
        if has_overflows && y == OVERFLOW_ROW {
            offset += OVERFLOW_TIME;
            continue;
        }
        let time = f64::from(u32::from_be_bytes([0, high & 0x7f, middle, low]));
        fields.extend([x.into(), y.into(), (high >> 7).into(), offset + time]);
        rows.push(row);
    }
    let mut array = Array::new(&[rows.len(), 4], fields);
    array.origin.file = Some(path.into());
    if rows.len() < records.len() {
        array.origin.numbers = rows;
    }
    Ok(Columns::from_array(array, &NAMES))
}
