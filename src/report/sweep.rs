//! Curves and heat maps of each statistic against the swept parameters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::figure::{Figure, doubles, floats, heat_map, text};
use super::run::{POINTS_IN_A_PAGE, Run};
use crate::error::Result;

const SECTION: &str = "Sweep";
const CURVES: usize = 8;

/// A swept parameter.
struct Axis<'a> {
    name: &'a str,
    by_trial: &'a [f64],
    /// Its different values, in order.
    values: Vec<f64>,
}

impl<'a> Axis<'a> {
    fn new((name, by_trial): (&'a String, &'a Vec<f64>)) -> Self {
        let mut values = by_trial.clone();
        values.sort_by(f64::total_cmp);
        values.dedup();
        Self { name, by_trial, values }
    }

    fn place(&self, trial: usize) -> usize {
        self.values.partition_point(|value| *value < self.by_trial[trial])
    }

    fn label(&self) -> String {
        let parameter = self.name.rsplit('.').next().unwrap_or_default();
        let is_time = parameter.starts_with("tau") || ["t_ref", "start", "width", "period"].contains(&parameter);
        let is_rate = parameter.ends_with("rate") || ["poisson", "frequency"].contains(&parameter);
        format!(
            "{}{}",
            self.name,
            if is_time {
                " (ms)"
            } else if is_rate {
                " (Hz)"
            } else {
                ""
            }
        )
    }

    /// `log` where the values are nearer to equal ratios than to equal differences.
    fn scale(&self) -> &'static str {
        let (low, middle, high) =
            (self.values[0], self.values[self.values.len() / 2], self.values[self.values.len() - 1]);
        if low > 0.0 && high >= 30.0 * low && middle < high / 3.0 { "log" } else { "linear" }
    }
}

fn mean_and_deviation(values: &[f64]) -> [f32; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0).max(1.0);
    [mean as f32, variance.sqrt() as f32]
}

pub fn figures(run: &Run) -> Result<Vec<Figure>> {
    let whole = run.summary.sweep.iter().filter(|(_, values)| values.len() == run.summary.trials && !values.is_empty());
    let mut axes = Vec::from_iter(whole.map(Axis::new));
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.values.len()));
    let Some((x, rest)) = axes.split_first() else { return Ok(Vec::new()) };
    let (y, statistics) = (rest.first(), run.results.trial_statistics()?);
    let rows = y.map_or(1, |y| y.values.len());
    let most = (POINTS_IN_A_PAGE / (4 * statistics.len()).max(1)).clamp(16, run.points);
    let stride = ((x.values.len() * rows) as f64 / most as f64).powf(1.0 / axes.len().min(2) as f64).ceil() as usize;
    let [columns, rows] = [x.values.len(), rows].map(|count| Vec::from_iter((0..count).step_by(stride)));
    let others = Vec::from_iter(rest.iter().skip(1).map(|axis| axis.name)).join(", ");

    let mut figures = Vec::new();
    for (name, values) in &statistics {
        let (owner, statistic) = name.rsplit_once('.').unwrap_or_default();
        let (what, unit) = match statistic {
            "rate_hz" => ("Rate", "rate (Hz)"),
            "first_spike_ms" => ("First spike", "time of the first spike (ms)"),
            "isi_cv" => ("Regularity", "CV of the intervals (0 is regular)"),
            "synchrony" => ("Synchrony", "synchrony χ (1 is in unison)"),
            _ => ("Accuracy", "share correct"),
        };
        let mut cells = BTreeMap::<_, Vec<f64>>::new();
        for (trial, value) in values.iter().take(run.summary.trials).enumerate().filter(|(_, value)| !value.is_nan()) {
            cells.entry((y.map_or(0, |y| y.place(trial)), x.place(trial))).or_default().push(*value);
        }
        if cells.is_empty() {
            continue;
        }
        let cell =
            |row: usize, column: usize| cells.get(&(row, column)).map_or([f32::NAN; 2], |own| mean_and_deviation(own));
        let has_spread = cells.values().any(|own| own.len() > 1);
        let figure = |y_label: &str| {
            (Figure::new(SECTION, format!("{what} of {owner}"), [&x.label(), y_label]).set("xaxis.type", x.scale()))
                .note((!others.is_empty()).then(|| format!("The values of {others} are pooled.")))
                .note((stride > 1).then(|| format!("Thinned: one value in {stride}.")))
        };
        let xs = doubles(columns.iter().map(|column| x.values[*column]));
        let curve = |row: &usize| {
            let part = |part: usize| floats(columns.iter().map(|column| cell(*row, *column)[part]));
            let bars = json!({ "array": part(1), "visible": has_spread, "thickness": 1, "width": 2 });
            let name = y.map_or(String::new(), |y| (y.values[*row] as f32).to_string());
            json!({ "name": name, "mode": "lines+markers", "x": xs, "y": part(0), "error_y": bars })
        };
        let curves = figure(unit).traces(rows.iter().step_by(rows.len().div_ceil(CURVES)).map(curve));
        figures.push(
            (curves
                .set("legend.title.text", y.map_or(Value::Null, |y| text(&y.label()).into()))
                .set("yaxis.rangemode", "tozero"))
            .note(has_spread.then(|| "Means over the trials, with their standard deviation.".into()))
            .note((rows.len() > CURVES).then(|| format!("Thinned: one curve in {}.", rows.len().div_ceil(CURVES)))),
        );
        if let Some(y) = y {
            let means = rows.iter().flat_map(|row| columns.iter().map(|column| cell(*row, *column)[0]));
            let mut map = heat_map(unit, means.collect(), columns.len());
            // Uneven values would make uneven cells.
            let names = |axis: &Axis, places: &[usize]| {
                Vec::from_iter(places.iter().map(|place| format!("{:.3e}", axis.values[*place])))
            };
            let short = |names: Vec<String>| {
                Vec::from_iter(names.iter().map(|name| name.parse::<f64>().unwrap_or_default().to_string()))
            };
            (map["x"], map["y"]) = (short(names(x, &columns)).into(), short(names(y, &rows)).into());
            figures.push(figure(&y.label()).trace(map).set("xaxis.type", "category").set("yaxis.type", "category"));
        }
    }
    Ok(figures)
}
