//! The core's errors as the exceptions of `spikelet.errors`.

use pyo3::{PyErr, import_exception};
use spikelet::Error;

import_exception!(spikelet.errors, SpikeletError);
import_exception!(spikelet.errors, ModelError);
import_exception!(spikelet.errors, DataError);
import_exception!(spikelet.errors, FileError);
import_exception!(spikelet.errors, DeviceError);
import_exception!(spikelet.errors, UsageError);
import_exception!(spikelet.errors, DivergedError);

pub fn raise(mut error: Error) -> PyErr {
    // A model that was built in code has no file name, and the lines of its text mean nothing to its author.
    if let Error::Model(fault) = &mut error
        && fault.file.as_ref().is_some_and(|file| file.ends_with(crate::model::IN_CODE))
    {
        (fault.file, fault.line) = (None, None);
    }
    let message = error.to_string();
    match error {
        Error::Model(fault) => ModelError::new_err((message, fault.key)),
        Error::Data { .. } => DataError::new_err(message),
        Error::Io { .. } => FileError::new_err(message),
        Error::NoAdapter(_) | Error::Device(_) => DeviceError::new_err(message),
        Error::Schedule(_) | Error::Usage(_) => UsageError::new_err(message),
        Error::Diverged(_) => DivergedError::new_err(message),
        _ => SpikeletError::new_err(message),
    }
}
