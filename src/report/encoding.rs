//! Shows an input's first sample beside what it sends, by playing that episode to neurons that only add it up.

use serde_json::json;

use super::figure::{Figure, envelope, floats, heat_map, line, raster};
use super::run::Run;
use crate::error::Result;
use crate::model::{Code, Connect, Input, Phase, Population, Projection, Synapse};
use crate::{Engine, Model, Options, Simulation};

const SECTION: &str = "Inputs";
/// The most that are played: channels times steps.
const VALUES: usize = 1 << 22;
const LONGEST: usize = 1 << 17;

/// What each channel sends in each of the first steps.
fn play(model: &Model, name: &str, input: Input, steps: usize) -> Result<Vec<Vec<f32>>> {
    let (listener, is_own) = (format!("{name}-"), |key: &String| key.split('.').next() == Some(name));
    let mut probe = Model::new(model.dt, model.duration)
        .population(&listener, Population::new("if", input.size).param("v_th", 1e15))
        .projection(
            &format!("{name}--"),
            Projection::new(name, &listener, 1.0).connect(Connect::OneToOne).synapse(Synapse::Delta),
        )
        .input(name, input);
    (probe.seed, probe.trials, probe.folder) = (model.seed, model.trials, model.folder.clone());
    probe.sweep = model
        .sweep
        .iter()
        .filter(|(key, _)| is_own(key))
        .map(|(key, values)| (key.clone(), values[..1].into()))
        .collect();
    probe.phases = Vec::from_iter(model.phases.first().cloned());
    for phase in &mut probe.phases {
        (phase.learn, phase.batch, phase.readout, phase.labels) = (None, None, None, None);
        phase.data.retain(|input, _| input == name);
        phase.set.retain(|key, _| is_own(key));
        phase.schedule.retain(|key, _| is_own(key));
        phase.schedule.values_mut().for_each(|ramp| ramp.through = None);
    }
    let mut simulation = Simulation::new(&probe, &Options { trials: Some(0..1), ..Engine::Cpu.into() })?;
    let v = format!("{listener}.v");
    let mut step = |_| {
        simulation.step()?;
        let sent = simulation.state(&v)?;
        if simulation.position().step > 0 {
            simulation.set_state(&v, &vec![0.0; sent.len()])?;
        }
        Ok(sent)
    };
    (0..steps).map(&mut step).collect()
}

pub fn figures(run: &Run, model: &Model, name: &str) -> Result<Vec<Figure>> {
    let (input, length) = (&model.inputs[name], run.summary.phases.first().map_or(1, |phase| phase.steps as usize));
    let Some(outline) = run.summary.network.inputs.get(name) else { return Ok(Vec::new()) };
    let (size, dt, is_coded) = (input.size as usize, model.dt, input.images.is_some() || input.features.is_some());
    if input.feed.is_some() || input.poisson.is_some() && input.wave.is_none() && input.values.is_none() {
        return Ok(Vec::new());
    }
    let mut figures = Vec::new();
    if is_coded {
        let plain = Input {
            code: Some(Code::Direct),
            max_rate: None,
            total_rate: None,
            cutoff: None,
            window: None,
            amplitude: None,
            ..input.clone()
        };
        let unvaried = Model { sweep: Default::default(), phases: without_changes(model), ..model.clone() };
        figures.push(sample(run, name, play(&unvaried, name, plain, 1)?.concat(), outline.shape));
    }
    if is_coded && outline.analog {
        return Ok(figures);
    }
    let steps = length.min(LONGEST).min((VALUES / size).max(1));
    let sent = play(model, name, input.clone(), steps)?;
    let mut figure = match outline.analog {
        true => {
            const LINES: usize = 5;
            let channel = |k: usize| {
                let (points, _) = envelope(steps, run.points / LINES, |step| (step as f64 * dt, sent[step][k]));
                line(&format!("channel {k}"), &points)
            };
            (Figure::new(SECTION, format!("Values of {name}"), ["time (ms)", "value"])
                .traces((0..size.min(LINES)).map(channel)))
            .note((size > LINES).then(|| format!("Thinned: the first {LINES} of {size} channels.")))
            .note(
                (steps > run.points / LINES)
                    .then(|| "Thinned: the lowest and the highest of each run of values.".into()),
            )
        }
        false => {
            let firing = sent.iter().enumerate().flat_map(|(step, counts)| {
                counts
                    .iter()
                    .enumerate()
                    .filter(|(_, count)| **count > 0.0)
                    .map(move |(k, _)| (step as f64 * dt, k as f32))
            });
            let points = Vec::from_iter(firing.take(run.points + 1));
            (Figure::new(SECTION, format!("Spikes of {name}"), ["time (ms)", "channel"]).trace(raster(&points, size)))
                .set("yaxis.range", json!([-0.5, size as f64 - 0.5]))
                .set("yaxis.dtick", (size < 8).then_some(1))
                .note(points.get(run.points).map(|(end, _)| format!("Thinned: only the first {end:.0} ms.")))
        }
    };
    figure = figure.set("xaxis.range", json!([0, steps as f64 * dt])).note(Some("In the first episode.".into()));
    figures.push(
        figure
            .note((steps < length).then(|| format!("Thinned: only its first {steps} steps.")))
            .note(run.first_trial()),
    );
    Ok(figures)
}

fn without_changes(model: &Model) -> Vec<Phase> {
    let plain = |phase: &Phase| Phase { set: Default::default(), schedule: Default::default(), ..phase.clone() };
    model.phases.iter().map(plain).collect()
}

fn sample(run: &Run, name: &str, strengths: Vec<f32>, shape: Option<[u32; 3]>) -> Figure {
    let figure = Figure::new(SECTION, format!("First sample of {name}"), ["channel", "strength"]);
    match shape.map(|shape| shape.map(|side| side as usize)) {
        _ if strengths.len() > 3 * run.points => figure.note(Some("Not drawn: it is too large for the page.".into())),
        Some([rows, columns, channels]) if rows * columns * channels == strengths.len() => {
            let wide = columns * channels;
            let cells =
                (0..rows * wide).map(|at| strengths[at / wide * wide + at % columns * channels + at % wide / columns]);
            figure.trace(heat_map("strength", cells.collect(), wide)).picture()
        }
        _ => figure.trace(json!({ "type": "bar", "name": "", "y": floats(strengths) })),
    }
}
