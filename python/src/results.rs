//! A finished run, whose arrays NumPy views in place.

use std::path::PathBuf;

use numpy::ndarray::ArrayViewD;
use numpy::{Element, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use spikelet::{OutputFolder, Recorded, Recording};

use crate::errors::{DataError, raise};

#[pyclass(frozen, module = "spikelet._core")]
pub struct Results(pub spikelet::Results);

#[pymethods]
impl Results {
    #[new]
    fn unpickle(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| rmp_serde::from_slice(bytes)).map(Self).map_err(unusable)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &py.detach(|| rmp_serde::to_vec_named(&self.0)).map_err(unusable)?),))
    }

    #[staticmethod]
    fn load(folder: PathBuf) -> PyResult<Self> {
        spikelet::Results::load(folder).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn join(py: Python<'_>, parts: Vec<Py<Self>>) -> PyResult<Self> {
        py.detach(|| spikelet::Results::join(parts.iter().map(|part| part.get().0.clone()))).map(Self).map_err(raise)
    }

    #[getter]
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.summary)?)
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    /// An array, or the path of the file that holds it.
    fn recording<'py>(this: &Bound<'py, Self>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        match this.get().0.recording(name).map_err(raise)? {
            Recorded::Integers(recording) => view(recording, this),
            Recorded::Floats(recording) => view(recording, this),
            Recorded::Signed(recording) => view(recording, this),
            Recorded::Saved(path) => path.into_pyobject(this.py()),
        }
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(&OutputFolder::claim(folder)?)).map_err(raise)
    }
}

fn unusable(cause: impl ToString) -> PyErr {
    DataError::new_err(cause.to_string())
}

fn view<'py, T: Element>(recording: &Recording<T>, owner: &Bound<'py, Results>) -> PyResult<Bound<'py, PyAny>> {
    let values = ArrayViewD::from_shape(&*recording.shape, &recording.values).map_err(unusable)?;
    // SAFETY: the owner is frozen, and the array keeps it alive.
    let array = unsafe { PyArrayDyn::borrow_from_array(&values, owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    Ok(array.into_any())
}
