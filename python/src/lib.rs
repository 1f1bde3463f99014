//! The module `spikelet._core`. It converts arguments, releases the interpreter, and leaves the rest to the core.

mod errors;
mod model;
mod results;
mod simulation;

use pyo3::prelude::*;

/// What `json.loads` would make of it, with lists in place of tuples.
fn as_json<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    let json = serde_json::to_value(value).map_err(|cause| errors::SpikeletError::new_err(cause.to_string()))?;
    Ok(pythonize::pythonize(py, &json)?)
}

#[pymodule(name = "_core")]
mod core {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::model::{Model, toml_document, toml_value};
    #[pymodule_export]
    use crate::results::Results;
    #[pymodule_export]
    use crate::simulation::{Simulation, Snapshot};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn adapters(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        crate::as_json(py, &py.detach(spikelet::adapters))
    }

    #[pyfunction]
    fn command(py: Python<'_>, program: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| spikelet::cli::Invocation { program, arguments }.execute())
    }
}
