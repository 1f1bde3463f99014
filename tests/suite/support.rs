//! What the tests share.

use std::io::Write;
use std::path::{Path, PathBuf};

use npyz::WriterBuilder;
use spikelet::model::{Input, Spike, SpikeTable};
use spikelet::{Engine, Model, Options, Results, Simulation};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Says so past the harness, which would hide it.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("SKIPPED in {test}: {reason}\n").as_bytes()).unwrap();
}

pub fn has_gpu() -> bool {
    let found = !spikelet::adapters().is_empty();
    if !found {
        assert!(
            std::env::var_os("SPIKELET_REQUIRE_GPU").is_none(),
            "SPIKELET_REQUIRE_GPU is set, but there is no adapter"
        );
        skip("the GPU part, because no adapter was found");
    }
    found
}

/// Whether there is a GPU whose bits can be compared with the CPU's.
pub fn has_exact_gpu() -> bool {
    has_gpu() && {
        let exact = spikelet::self_test("").unwrap();
        if !exact {
            assert!(std::env::var_os("SPIKELET_REQUIRE_GPU").is_none(), "the adapter fails the self-test");
            skip("equal bits on the GPU, because the adapter fails the self-test");
        }
        exact
    }
}

/// The reference comes first.
pub fn engines() -> Vec<Engine> {
    [Engine::Reference, Engine::Cpu].into_iter().chain(has_exact_gpu().then_some(Engine::Gpu)).collect()
}

pub fn parse(text: &str) -> Model {
    Model::parse(text, "model.toml", &[] as &[&str]).unwrap_or_else(|error| panic!("{error}"))
}

pub fn start(model: &Model, options: impl Into<Options>) -> Simulation {
    Simulation::new(model, &options.into()).unwrap_or_else(|error| panic!("{error}"))
}

pub fn run(model: &Model, options: impl Into<Options>) -> Results {
    start(model, options).run().unwrap()
}

/// The first thing in which two results differ.
pub fn difference(a: &Results, b: &Results) -> Option<String> {
    let bits = |results: &Results, name: &str| match results.floats(name) {
        Ok(array) => (array.shape.clone(), array.values.iter().map(|x| x.to_bits()).collect()),
        Err(_) if results.signed(name).is_ok() => {
            results.signed(name).map(|array| (array.shape.clone(), bytemuck::cast_vec(array.values.clone()))).unwrap()
        }
        Err(_) => results.integers(name).map(|array| (array.shape.clone(), array.values.clone())).unwrap(),
    };
    let figures = |results: &Results| {
        let summary = &results.summary;
        format!(
            "{} {:?} {:?} {:?} {:?} {:?}",
            summary.digest,
            summary.diagnosis,
            summary.rates_hz,
            summary.accuracy,
            summary.fixed_point,
            Vec::from_iter(results.names())
        )
    };
    let recording = a.names().find(|name| bits(a, name) != bits(b, name)).map(String::from);
    recording.or((figures(a) != figures(b)).then(|| format!("{} against {}", figures(a), figures(b))))
}

/// Runs on every engine, and returns the result that they agree on.
pub fn run_everywhere(model: &Model) -> Results {
    let expected = run(model, Engine::Reference);
    for &engine in &engines()[1..] {
        assert_eq!(difference(&expected, &run(model, engine)), None, "on {engine}");
    }
    expected
}

pub fn mean_and_variance(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, values.map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0))
}

/// An input that plays these pairs of time and neuron.
pub fn spikes_at(size: u32, spikes: &[(f64, u32)]) -> Input {
    Input::spikes(size, SpikeTable::from_iter(spikes.iter().map(|&(time, neuron)| Spike { sample: 0, time, neuron })))
}

/// A model file of the repository.
pub fn shipped(path: &str, overrides: &[&str]) -> Model {
    Model::load_with(root().join(path), overrides).unwrap_or_else(|error| panic!("{error}"))
}

/// A data set that is not part of the repository.
pub fn data_folder(name: &str) -> Option<PathBuf> {
    let named = std::env::var_os("SPIKELET_DATA").map(|data| PathBuf::from(data).join(name));
    let folder = named.into_iter().chain([root().join("data").join(name)]).find(|folder| folder.exists());
    if folder.is_none() {
        skip(&format!("`{name}` is in neither data/ nor $SPIKELET_DATA"));
    }
    folder
}

pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

#[track_caller]
pub fn assert_refused(results: Result<Results, String>, message: &str) {
    let error = results.map(drop).unwrap_err();
    assert!(error.contains(message), "{error}");
}

pub fn npy<T: npyz::AutoSerialize + Copy>(shape: &[u64], order: npyz::Order, values: &[T]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer =
        npyz::WriteOptions::new().default_dtype().shape(shape).order(order).writer(&mut bytes).begin_nd().unwrap();
    writer.extend(values.iter().copied()).unwrap();
    writer.finish().unwrap();
    bytes
}

/// A folder with a model file and its data.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new(model: &str) -> Self {
        Self(tempfile::tempdir().unwrap()).with("model.toml", model)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// An error comes as its text, with paths relative to the folder.
    pub fn run(&self, overrides: &[&str]) -> Result<Results, String> {
        let results = Model::load_with(self.path("model.toml"), overrides)
            .and_then(|model| Simulation::new(&model, &Engine::Cpu.into())?.run());
        results.map_err(|error| {
            error.to_string().replace(&format!("{}{}", self.0.path().display(), std::path::MAIN_SEPARATOR), "")
        })
    }
}
