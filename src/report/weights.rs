//! Figures of the recorded weights: as a matrix, as pictures, as a histogram and over time.

use serde_json::json;

use super::figure::{Figure, block_map, extremes, heat_map, histogram, line};
use super::run::Run;
use crate::error::Result;

const SECTION: &str = "Learning";

pub fn figures(run: &Run) -> Result<Vec<Figure>> {
    let (network, mut figures) = (&run.summary.network, Vec::new());
    let group = |name: &String| {
        let input = network.inputs.get(name).map(|input| (input.size, input.shape));
        input.or(network.populations.get(name).map(|cells| (cells.size, cells.shape))).unwrap_or_default()
    };
    for (name, projection) in &network.projections {
        let Some(array) = run.array(&format!("{name}.weights"))? else { continue };
        let (weights, (sources, shape), (targets, _)) =
            (array.first::<f32>(), group(&projection.from), group(&projection.to));
        let Some(range) = extremes(weights.iter().map(|weight| f64::from(*weight))) else { continue };
        let (pictured, shape) = match array.shape[1..] {
            [rows, columns, channels, maps] => (maps, Some([rows, columns, channels])),
            [rows, columns] if rows == sources => (columns, shape.map(|shape| shape.map(|side| side as usize))),
            _ => (0, None),
        };
        figures.extend(shape.map(|shape| fields(run, name, weights, shape, pictured)));

        let labels = [format!("target in {}", projection.to), format!("source in {}", projection.from)];
        let matrix = Figure::new(SECTION, format!("Weights of {name}"), [&labels[0], &labels[1]]);
        let drawn = match (run.array(&format!("{name}.edges"))?, &array.shape[1..]) {
            (Some(edges), _) => {
                let ends = edges.words().as_chunks::<2>().0.iter().map(|edge| edge.map(|end| end as usize));
                Some(block_map("weight", [sources, targets], run.points, ends.zip(weights.iter().copied())))
            }
            (None, &[rows, columns]) => {
                let cells = weights.iter().enumerate().map(|(at, weight)| ([at / columns, at % columns], *weight));
                let (mut map, note) = block_map("weight", [rows, columns], run.points, cells);
                for (start, first) in ["y0", "x0"].into_iter().zip(projection.first) {
                    map[start] = map[start].as_f64().map(|start| start + first as f64).into();
                }
                Some((map, note))
            }
            _ => None,
        };
        let matrix =
            matrix.set("xaxis.dtick", (targets < 8).then_some(1)).set("yaxis.dtick", (sources < 8).then_some(1));
        figures.extend(drawn.map(|(map, note)| matrix.trace(map).note(note).note(run.first_trial())));
        let bars = histogram(weights.iter().map(|weight| f64::from(*weight)), range, 0.0);
        let spread = Figure::new(SECTION, format!("Final weights of {name}"), ["weight", "synapses"]);
        figures.push(spread.trace(bars).note(run.first_trial()));
        figures.extend(history(run, name)?);
    }
    Ok(figures)
}

/// Each target's weights as a picture of the source, with its channels side by side.
fn fields(run: &Run, name: &str, weights: &[f32], [rows, columns, channels]: [usize; 3], targets: usize) -> Figure {
    let (tall, wide, most) = (rows + 1, columns * channels + 1, 3 * run.points);
    let figure = Figure::new(SECTION, format!("Receptive fields of {name}"), ["", ""]).picture();
    let fitting = targets.min(most / (tall * wide)).min(200);
    if fitting == 0 || weights.len() != rows * columns * channels * targets {
        return figure.note(Some("Not drawn: a field is too large for the page.".into()));
    }
    let across = (1.6 * (fitting * tall) as f64 / wide as f64).sqrt().ceil().min(fitting as f64) as usize;
    let shown = if fitting < targets { fitting / across * across } else { targets };
    let mut cells = vec![f32::NAN; shown.div_ceil(across) * tall * across * wide];
    for (source, target) in
        (0..rows * columns * channels).flat_map(|source| (0..shown).map(move |target| (source, target)))
    {
        let (row, column, channel) = (source / (columns * channels), source / channels % columns, source % channels);
        let (y, x) = (target / across * tall + row, target % across * wide + channel * columns + column);
        cells[y * across * wide + x] = weights[source * targets + target];
    }
    (figure.trace(heat_map("weight", cells, across * wide)).note(run.first_trial()))
        .note((channels > 1).then(|| format!("Each field has its {channels} channels side by side.")))
        .note((shown < targets).then(|| format!("Thinned: the first {shown} of {targets}.")))
}

fn history(run: &Run, projection: &str) -> Result<Option<Figure>> {
    const LINES: usize = 30;
    let name = format!("{projection}.weight_history");
    let Some(array) = run.array(&name)?.filter(|array| array.shape.len() > 2) else { return Ok(None) };
    let (samples, synapses) = (array.shape[1], array.shape[2..].iter().product::<usize>().max(1));
    let stride = samples.div_ceil((run.points / (LINES + 1)).max(2)).max(1);
    let over_time = |value: &dyn Fn(&[f32]) -> f32| {
        let rows = array.first::<f32>().chunks(synapses).enumerate().step_by(stride);
        Vec::from_iter(rows.map(|(sample, row)| (sample as f64 * run.row_time(&name), value(row))))
    };
    let single = |synapse: usize| {
        let mut trace = line(&format!("synapse {synapse}"), &over_time(&|row| row[synapse]));
        (trace["line"], trace["showlegend"]) = (json!({ "color": "#8888", "width": 1 }), false.into());
        trace
    };
    let mut mean =
        line("mean", &over_time(&|row| (row.iter().copied().map(f64::from).sum::<f64>() / synapses as f64) as f32));
    mean["line"] = json!({ "color": "#D55E00", "width": 2.5 });
    let figure = Figure::new(SECTION, format!("History of {projection}"), ["time (ms)", "weight"])
        .traces((0..synapses).step_by(synapses.div_ceil(LINES)).map(single))
        .note(
            (synapses > LINES)
                .then(|| format!("Thinned: one synapse in {}, with the mean of all.", synapses.div_ceil(LINES))),
        )
        .note((stride > 1).then(|| format!("Thinned: one sample in {stride}.")));
    Ok(Some(figure.trace(mean).set("showlegend", true).note(run.first_trial())))
}
