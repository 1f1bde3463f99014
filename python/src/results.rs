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
        let bytes = py.detach(|| rmp_serde::to_vec_named(&self.0.in_memory().map_err(raise)?).map_err(unusable))?;
        Ok((PyBytes::new(py, &bytes),))
    }

    #[staticmethod]
    fn load(folder: PathBuf) -> PyResult<Self> {
        spikelet::Results::load(folder).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn join(py: Python<'_>, parts: Vec<Py<Self>>, model: String) -> PyResult<Self> {
        let mut whole =
            py.detach(|| spikelet::Results::join(parts.iter().map(|part| part.get().0.clone()))).map_err(raise)?;
        whole.model = Some(model);
        Ok(Self(whole))
    }

    #[getter]
    fn model(&self) -> Option<&str> {
        self.0.model.as_deref()
    }

    fn trial_statistics(&self) -> PyResult<Vec<(String, Vec<f64>)>> {
        self.0.trial_statistics().map_err(raise)
    }

    fn report(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save_report(path)).map_err(raise)
    }

    #[getter]
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        crate::as_json(py, &self.0.summary)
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
