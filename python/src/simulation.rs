//! A simulation that Python steps or runs.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use numpy::ndarray::ArrayD;
use numpy::{AllowTypeChange, Element, IntoPyArray, PyArrayDyn, PyArrayLikeDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use spikelet::{Options, OutputFolder};

use crate::errors::{UsageError, raise};
use crate::model::Model;
use crate::results::Results;

/// Taking the interpreter back can mean waiting for another thread, so signals are looked for this seldom.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;
type Numbers<'py> = PyArrayLikeDyn<'py, f32, AllowTypeChange>;

#[pyclass(frozen, module = "spikelet._core")]
pub struct Simulation {
    /// `None` once it has become its results.
    inner: Mutex<Option<spikelet::Simulation>>,
    folder: Option<OutputFolder>,
    process: u32,
    #[pyo3(get)]
    steps: u64,
    #[pyo3(get)]
    trials: usize,
}

#[pyclass(frozen, module = "spikelet._core")]
pub struct Snapshot(spikelet::Snapshot);

#[pymethods]
impl Snapshot {
    fn __repr__(&self) -> String {
        let spikelet::Position { phase, episode, step } = self.0.position();
        format!("<Snapshot before step {step} of episode {episode} of phase {phase}>")
    }
}

impl Simulation {
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<spikelet::Simulation>>> {
        if self.process != std::process::id() {
            return Err(UsageError::new_err("a simulation does not survive a fork; make it in the new process"));
        }
        self.inner.try_lock().map_err(|_| UsageError::new_err("the simulation is busy in another call"))
    }

    /// Runs `work` with the interpreter released.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut spikelet::Simulation) -> spikelet::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(self.lock()?.as_mut().ok_or_else(finished)?).map_err(raise))
    }

    fn by_trial<'py, T: Element>(&self, py: Python<'py>, values: Vec<T>) -> Array<'py, T> {
        array(py, &[self.trials, values.len() / self.trials], values)
    }

    /// The core checks the number of values. That cannot tell a transposed array.
    fn flat(&self, name: &str, values: &Numbers<'_>, of_one: Option<&[usize]>) -> PyResult<Vec<f32>> {
        let fits = match (values.shape(), of_one) {
            ([] | [_], _) => true,
            (shape, Some(of_one)) if shape == of_one => true,
            ([rows, rest @ ..], _) => {
                [1, self.trials].contains(rows) && of_one.map_or(rest.len() == 1, |own| own == rest)
            }
        };
        if fits {
            return Ok(values.as_array().as_standard_layout().into_owned().into_raw_vec_and_offset().0);
        }
        let (shape, of_one) = (values.shape(), of_one.map_or("a list".into(), |shape| format!("the shape {shape:?}")));
        let trials = self.trials;
        Err(UsageError::new_err(format!("`{name}` takes {of_one}, or that for each of {trials} trials, not {shape:?}")))
    }
}

fn finished() -> PyErr {
    UsageError::new_err("the simulation has finished; make a new one")
}

fn array<'py, T: Element>(py: Python<'py>, shape: &[usize], values: Vec<T>) -> Array<'py, T> {
    ArrayD::from_shape_vec(shape, values).expect("the core's lists fill their shapes").into_pyarray(py)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    engine: String,
    threads: Option<usize>,
    adapter: Option<String>,
    auto_adapter: Option<String>,
    schedule: Option<String>,
    trials: Option<(usize, usize)>,
    out: Option<PathBuf>,
    resume: Option<PathBuf>,
}

impl Settings {
    fn start(self, model: &spikelet::Model) -> spikelet::Result<Simulation> {
        let mut options = Options::from(self.engine.parse::<spikelet::Engine>()?);
        (options.threads, options.adapter, options.auto_adapter) = (self.threads, self.adapter, self.auto_adapter);
        options.schedule = self.schedule.map(|name| name.parse()).transpose()?;
        options.trials = self.trials.map(|(first, end)| first..end);
        let (simulation, folder) = if let Some(folder) = self.resume.map(OutputFolder::reopen).transpose()? {
            (spikelet::Simulation::resume(model, &options, &folder)?, Some(folder))
        } else {
            let mut simulation = spikelet::Simulation::new(model, &options)?.with_source(model);
            let folder = self.out.map(OutputFolder::claim).transpose()?;
            folder.iter().try_for_each(|folder| simulation.record_to(folder))?;
            (simulation, folder)
        };
        let (process, steps, trials) = (std::process::id(), simulation.steps(), simulation.trials());
        Ok(Simulation { inner: Some(simulation).into(), folder, process, steps, trials })
    }
}

#[pymethods]
impl Simulation {
    #[new]
    fn new(py: Python<'_>, model: PyRef<'_, Model>, settings: Settings) -> PyResult<Self> {
        let model = &model.0;
        py.detach(|| settings.start(model)).map_err(raise)
    }

    /// What it runs on now, and the warnings about that. `None` while it is busy, and once it has finished.
    fn backend(&self) -> Option<(String, Vec<String>)> {
        let simulation = self.lock().ok()?;
        let backend = simulation.as_ref()?.backend();
        Some((backend.to_string(), backend.warnings().collect()))
    }

    fn position(&self, py: Python<'_>) -> PyResult<(usize, u32, u32)> {
        self.with(py, |simulation| Ok(simulation.position())).map(|at| (at.phase, at.episode, at.step))
    }

    fn remaining_steps(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |simulation| Ok(simulation.remaining_steps()))
    }

    /// With no `steps`, to the end.
    #[pyo3(signature = (steps, report = None))]
    fn advance(&self, py: Python<'_>, steps: Option<u64>, report: Option<Py<PyAny>>) -> PyResult<()> {
        let mut last = Instant::now();
        let attend = |progress: spikelet::Progress| {
            if last.elapsed() < SIGNAL_INTERVAL {
                return ControlFlow::Continue(());
            }
            last = Instant::now();
            let attended = Python::attach(|py| {
                py.check_signals()?;
                report.iter().try_for_each(|report| report.call1(py, (progress.done, progress.total)).map(drop))
            });
            attended.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        };
        let flow = self.with(py, |simulation| match steps {
            Some(steps) => simulation.advance_with(steps, attend),
            None => simulation.advance_to_end(attend),
        });
        let stop = flow?.break_value();
        if stop.is_some() && self.folder.is_some() {
            self.checkpoint(py)?;
        }
        stop.map_or(Ok(()), Err)
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, spikelet::Simulation::checkpoint)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Results> {
        py.detach(|| {
            let results = self.lock()?.take().ok_or_else(finished)?.run().map_err(raise)?;
            self.folder.iter().try_for_each(|folder| results.save(folder)).map_err(raise)?;
            Ok(Results(results))
        })
    }

    fn feed(&self, py: Python<'_>, name: &str, values: Numbers<'_>) -> PyResult<()> {
        let values = self.flat(name, &values, None)?;
        self.with(py, |simulation| simulation.feed(name, &values))
    }

    fn spikes<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Array<'py, bool>> {
        Ok(self.by_trial(py, self.with(py, |simulation| simulation.spikes(name))?))
    }

    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Array<'py, f32>> {
        Ok(self.by_trial(py, self.with(py, |simulation| simulation.state(name))?))
    }

    fn set_state(&self, py: Python<'_>, name: &str, values: Numbers<'_>) -> PyResult<()> {
        let values = self.flat(name, &values, None)?;
        self.with(py, |simulation| simulation.set_state(name, &values))
    }

    fn parameter<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Array<'py, f64>> {
        Ok(self.by_trial(py, self.with(py, |simulation| simulation.parameter(name))?))
    }

    fn weights<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Array<'py, f32>> {
        let shape = self.with(py, |simulation| Ok([&[self.trials], simulation.weights_shape(name)?].concat()))?;
        Ok(array(py, &shape, self.with(py, |simulation| simulation.weights(name))?))
    }

    fn set_weights(&self, py: Python<'_>, name: &str, values: Numbers<'_>) -> PyResult<()> {
        let shape = self.with(py, |simulation| Ok(simulation.weights_shape(name)?.to_vec()))?;
        let values = self.flat(name, &values, Some(&shape))?;
        self.with(py, |simulation| simulation.set_weights(name, &values))
    }

    fn synapses<'py>(&self, py: Python<'py>, name: &str) -> PyResult<(Array<'py, u32>, Array<'py, u32>)> {
        let spikelet::Synapses { edges, delays, .. } = self.with(py, |simulation| simulation.synapses(name))?;
        Ok((array(py, &[edges.len(), 2], edges.into_flattened()), array(py, &[delays.len()], delays)))
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Snapshot> {
        self.with(py, spikelet::Simulation::snapshot).map(Snapshot)
    }

    fn restore(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<()> {
        self.with(py, |simulation| simulation.restore(&snapshot.0))
    }
}
