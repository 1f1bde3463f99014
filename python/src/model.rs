//! Models, which cross over as TOML with their arrays attached as NPY files.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pythonize::depythonize;

use crate::errors::{ModelError, raise};

/// Stands for the file name of a model that has none.
pub const IN_CODE: &str = "<code>";

#[pyclass(module = "spikelet._core")]
pub struct Model(pub spikelet::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(path: PathBuf, overrides: Vec<String>) -> PyResult<Self> {
        spikelet::Model::load_with(path, &overrides).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn parse(text: &str, folder: PathBuf, overrides: Vec<String>) -> PyResult<Self> {
        spikelet::Model::parse(text, folder.join(IN_CODE), &overrides).map(Self).map_err(raise)
    }

    fn attach(&mut self, files: HashMap<PathBuf, PyBackedBytes>) {
        files.into_iter().for_each(|(path, bytes)| self.0.attach(path, bytes));
    }

    fn outline<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let outline = py.detach(|| spikelet::outline(&self.0, &Default::default())).map_err(raise)?;
        crate::as_json(py, &outline)
    }

    #[getter]
    fn source(&self) -> String {
        self.0.source().unwrap_or_default()
    }

    #[getter]
    fn total_trials(&self) -> usize {
        self.0.total_trials()
    }
}

#[pyfunction]
pub fn toml_document(table: &Bound<'_, PyAny>) -> PyResult<String> {
    depythonize(table).map(spikelet::model_text).map_err(unfit)
}

#[pyfunction]
pub fn toml_value(value: &Bound<'_, PyAny>) -> PyResult<String> {
    depythonize::<toml::Value>(value).map(|value| value.to_string()).map_err(unfit)
}

fn unfit(cause: pythonize::PythonizeError) -> PyErr {
    ModelError::new_err(format!("a model file cannot hold this: {cause}"))
}
