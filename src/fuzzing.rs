//! Hands any bytes to each parser, for the fuzzer and the tests of mutated files. An error is fine; a panic is not.

use crate::data::{Camera, Loader, Pick};
use crate::io::Files;
use crate::model::{Data, Input, Model, TimeUnit};
use crate::store::checkpoint::is_checkpoint;

/// What a file may make us allocate.
const MEMORY: u64 = 1 << 26;

/// Gives a model with this equation, if it can be planned.
pub fn equation(bytes: &[u8]) -> Option<Model> {
    let text = String::from_utf8_lossy(bytes);
    drop((crate::equations::parse_equation(&text), crate::equations::parse_assignment(&text)));
    let quoted = toml::Value::from(format!("dv/dt = {text}"));
    let cell = "populations.a = { size = 1, model = 'm' }\n[models.m]\nparams.a = 2\nstate = { v = 0, w = 1 }";
    model_file(format!("dt = 1\nduration = 2\n{cell}\nthreshold = 'v > 1'\nequations = [{quoted}]").as_bytes())
}

/// Tables, NPY, NPZ, IDX and events, each as everything that a file can be.
pub fn data_file(bytes: &[u8]) {
    let (mut model, camera) = (Model::default(), Camera { sensor: [34, 34], time_unit: Some(TimeUnit::Us) });
    ["file", "file.bin"].into_iter().for_each(|name| model.attach(name, bytes.to_vec()));
    let (files, columns) = (Files::new(&model, MEMORY), Some(vec!["time".into(), "neuron".into()]));
    drop((files.array("", &"file".into()), files.edges("", &Data::from("file"))));
    drop((files.labels("", &"file".into(), 2), files.labels("", &"file#neuron".into(), 2)));
    drop(files.samples("", &"file".into(), Pick::Like(&["time".into()])));
    drop((files.events("", &"file".into(), camera), files.events("", &"file.bin".into(), camera)));
    for input in [Input::default(), Input { size: 3, time_unit: camera.time_unit, columns, ..Input::default() }] {
        drop(files.spikes("", &"file".into(), &input));
    }
}

/// Gives the model, if it can be planned. Its data files are looked for in a folder that does not exist.
pub fn model_file(bytes: &[u8]) -> Option<Model> {
    let text = String::from_utf8_lossy(bytes).replace("\"/", "\"").replace("'/", "'");
    let model = Model::parse(&text, "no folder/model.toml", &[] as &[&str]).ok()?;
    drop(crate::lower::plan(&model, None, &Files::new(&model, MEMORY), MEMORY).ok()?);
    Some(model)
}

/// With a hash that fits, so that the decoder sees it.
pub fn checkpoint(bytes: &[u8]) {
    is_checkpoint(bytes);
    is_checkpoint(&[bytes, &xxhash_rust::xxh3::xxh3_64(bytes).to_le_bytes()].concat());
}
