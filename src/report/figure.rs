//! A figure as Plotly takes it, and the ways to make data fit one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Error;

#[derive(Serialize)]
pub struct Figure {
    section: &'static str,
    title: String,
    /// Whatever was left out or merged is told here.
    notes: Vec<String>,
    traces: Vec<Value>,
    layout: Value,
}

impl Figure {
    pub fn new(section: &'static str, title: String, [x, y]: [&str; 2]) -> Self {
        let layout = json!({ "xaxis": { "title": { "text": text(x) } }, "yaxis": { "title": { "text": text(y) } } });
        Self { section, title, notes: Vec::new(), traces: Vec::new(), layout }
    }

    pub fn missing(section: &'static str, name: &str, error: &Error) -> Self {
        Self::new(section, name.into(), ["", ""]).note(Some(format!("Not drawn: {error}")))
    }

    pub fn note(mut self, note: Option<String>) -> Self {
        self.notes.extend(note);
        self
    }

    pub fn trace(self, trace: Value) -> Self {
        self.traces([trace])
    }

    pub fn traces(mut self, traces: impl IntoIterator<Item = Value>) -> Self {
        self.traces.extend(traces);
        self
    }

    /// Sets a key of the layout, such as `xaxis.range`.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.layout, |place, key| &mut place[key]) = value.into();
        self
    }

    /// Square cells with the first row at the top, and no axes.
    pub fn picture(self) -> Self {
        let shown = self.set("xaxis.visible", false).set("yaxis.visible", false);
        shown.set("yaxis.scaleanchor", "x").set("yaxis.autorange", "reversed").set("xaxis.constrain", "domain")
    }
}

/// Plotly reads tags in its labels.
pub fn text(label: &str) -> String {
    label.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('%', "&#37;")
}

pub fn floats(values: impl IntoIterator<Item = f32>) -> Value {
    json!({ "dtype": "f4", "bdata": BASE64_STANDARD.encode(bytemuck::cast_slice(&Vec::from_iter(values))) })
}

/// For times, which `f32` would round in a long run.
pub fn doubles(values: impl IntoIterator<Item = f64>) -> Value {
    json!({ "dtype": "f8", "bdata": BASE64_STANDARD.encode(bytemuck::cast_slice(&Vec::from_iter(values))) })
}

pub fn line(name: &str, points: &[(f64, f32)]) -> Value {
    let (x, y) = (doubles(points.iter().map(|point| point.0)), floats(points.iter().map(|point| point.1)));
    json!({ "name": text(name), "mode": "lines", "x": x, "y": y })
}

/// A tick for each time and row.
pub fn raster(points: &[(f64, f32)], rows: usize) -> Value {
    let mut trace = line("spike", points);
    let size = (260.0 / rows as f64).clamp(1.5, 14.0);
    trace["mode"] = "markers".into();
    trace["marker"] = json!({ "symbol": "line-ns-open", "size": size, "line": { "width": 1.2 } });
    trace
}

pub fn heat_map(label: &str, cells: Vec<f32>, columns: usize) -> Value {
    let is_signed = cells.iter().any(|x| *x < 0.0) && cells.iter().any(|x| *x > 0.0);
    let is_empty = cells.iter().all(|x| *x == 0.0 || x.is_nan());
    let (rows, mut z) = (cells.len() / columns.max(1), floats(cells));
    z["shape"] = format!("{rows},{columns}").into();
    let colorbar = json!({ "title": { "text": text(label), "side": "right" }, "thickness": 12, "outlinewidth": 0 });
    let mut trace = json!({ "type": "heatmap", "name": "", "z": z, "colorbar": colorbar, "zhoverformat": ".4~g" });
    trace["colorscale"] = if is_signed { "RdBu" } else { "Viridis" }.into();
    trace["zmid"] = is_signed.then_some(0).into();
    (trace["zmin"], trace["zmax"]) = (is_empty.then_some(0).into(), is_empty.then_some(1).into());
    trace["hoverongaps"] = false.into();
    trace
}

/// The means of a matrix's cells in blocks, so that at most `most` are left. A block with no cell is a gap.
pub fn block_map(
    label: &str,
    [rows, columns]: [usize; 2],
    most: usize,
    cells: impl Iterator<Item = ([usize; 2], f32)>,
) -> (Value, Option<String>) {
    let tall = rows.div_ceil(most.isqrt().max(most / columns.max(1))).max(1);
    let wide = columns.div_ceil((most / rows.div_ceil(tall).max(1)).max(1)).max(1);
    let across = columns.div_ceil(wide);
    let mut blocks = vec![(0.0, 0.0); rows.div_ceil(tall) * across];
    for ([row, column], value) in cells.filter(|([row, column], _)| *row < rows && *column < columns) {
        let block = &mut blocks[row / tall * across + column / wide];
        *block = (block.0 + f64::from(value), block.1 + 1.0);
    }
    let mut trace = heat_map(label, blocks.into_iter().map(|(sum, count)| (sum / count) as f32).collect(), across);
    for (start, step, size) in [("x0", "dx", wide), ("y0", "dy", tall)] {
        (trace[start], trace[step]) = (((size - 1) as f64 / 2.0).into(), size.into());
    }
    (trace, (tall * wide > 1).then(|| format!("Thinned: each cell is the mean of {tall} rows by {wide} columns.")))
}

/// Bars over about sixty equal ranges, each a multiple of `grain` if that is above 0.
pub fn histogram(values: impl Iterator<Item = f64> + Clone, [low, high]: [f64; 2], grain: f64) -> Value {
    const BINS: f64 = 60.0;
    let (least, span) = (1e-6 * low.abs().max(1e-24), (high - low) / BINS);
    let width = if grain > 0.0 { (span / grain).ceil().max(1.0) * grain } else { span.max(least) };
    let first = low - grain / 2.0;
    let mut counts = vec![0.0; ((high - first) / width) as usize + usize::from(grain > 0.0 || span < least)];
    let last = counts.len().max(1) - 1;
    counts.resize(last + 1, 0.0);
    values.filter(|x| *x <= high).for_each(|x| counts[(((x - first) / width) as usize).min(last)] += 1.0);
    json!({ "type": "bar", "name": "", "x0": first + width / 2.0, "dx": width, "width": width, "y": doubles(counts) })
}

pub fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.filter(|x| x.is_finite()).map(|x| [x, x]).reduce(|[low, high], [x, _]| [low.min(x), high.max(x)])
}

/// Keeps the lowest and the highest of each run of points, so that no peak is lost. Also returns a run's length.
pub fn envelope(count: usize, most: usize, point: impl Fn(usize) -> (f64, f32)) -> (Vec<(f64, f32)>, usize) {
    if count <= most {
        return ((0..count).map(point).collect(), 1);
    }
    let run = count.div_ceil((most / 2).max(1));
    let ends = |first: usize| {
        let (own, by_value) =
            (first..count.min(first + run), |a: &usize, b: &usize| point(*a).1.total_cmp(&point(*b).1));
        let [low, high] = [own.clone().min_by(by_value), own.max_by(by_value)].map(|end| end.unwrap_or(first));
        [point(low.min(high)), point(low.max(high))]
    };
    ((0..count).step_by(run).flat_map(ends).collect(), run)
}
