//! Recognises formats that Spikelet does not read, so that the error can name them and a way to load them.

use std::path::Path;

use serde::de::IgnoredAny;

use crate::error::{Error, Result};

pub fn refuse(path: &Path, bytes: &[u8]) -> Result<()> {
    let (format, reader) = match bytes {
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5", "`h5py.File`"),
        [b'P', b'A', b'R', b'1', .., b'P', b'A', b'R', b'1'] => ("a Parquet", "`pandas.read_parquet`"),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => ("an Arrow or Feather", "`pandas.read_feather`"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Excel", "`pandas.read_excel`"),
        [0x80, 2..=5, ..] => ("a pickle", "`pickle.load` if you trust its source"),
        [0x89, b'P', b'N', b'G', ..] => ("a PNG", "`PIL.Image.open`"),
        [0xff, 0xd8, 0xff, ..] => ("a JPEG", "`PIL.Image.open`"),
        _ if bytes.starts_with(b"MATLAB 5.0 MAT-file") => ("a MATLAB", "`scipy.io.loadmat`"),
        _ if bytes.starts_with(b"MATLAB 7.3 MAT-file") => ("a MATLAB 7.3 (HDF5)", "`h5py.File`"),
        _ if bytes.starts_with(b"#!AER-DAT") => ("an AEDAT", "`tonic.io`"),
        _ if is_json(bytes) => ("a JSON", "`json.load` or `pandas.read_json`"),
        _ => return Ok(()),
    };
    let message = format!(
        "this is {format} file, which Spikelet does not read; open it in Python with {reader}, \
         and give the arrays to the model, or save them as NPY or CSV"
    );
    Err(Error::data(path.display(), message))
}

/// Whether it starts with a list or an object that ends its line, as a heading such as `[1],[2]` does not.
fn is_json(bytes: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    matches!(bytes.trim_ascii_start(), [b'[' | b'{', ..])
        && values.next().is_some_and(|value| value.is_ok())
        && matches!(bytes[values.byte_offset()..], [] | [b'\r' | b'\n', ..])
}
