//! Figures of spikes, rates and variables, with the recorded episodes in a row.

use serde_json::json;

use super::array::Array;
use super::figure::{Figure, block_map, envelope, extremes, floats, histogram, line, raster};
use super::run::Run;
use crate::error::Result;

const SECTION: &str = "Activity";
const TIME: &str = "time (ms)";
const TRACES: usize = 5;

/// When each recorded phase starts: its first episode, the steps before it, and its steps in an episode.
struct Clock {
    phases: Vec<(usize, u64, u32)>,
    steps: u64,
}

impl Clock {
    fn new(run: &Run) -> Self {
        let (mut phases, mut steps) = (Vec::new(), 0);
        for (phase, first) in run.summary.phases.iter().filter_map(|phase| Some((phase, phase.first_recorded_episode?)))
        {
            phases.push((first, steps, phase.steps));
            steps += u64::from(phase.episodes) * u64::from(phase.steps);
        }
        Self { phases, steps }
    }

    fn step(&self, episode: usize, step: u32) -> u64 {
        let (first, before, length) = self.phases.iter().rfind(|phase| phase.0 <= episode).copied().unwrap_or_default();
        before + (episode - first) as u64 * u64::from(length) + u64::from(step)
    }
}

pub fn figures(run: &Run) -> Result<Vec<Figure>> {
    let (clock, mut figures) = (Clock::new(run), Vec::new());
    let rates = run.summary.rates_hz.values().map(|rate| *rate as f32);
    let names = Vec::from_iter(run.summary.rates_hz.keys().map(|name| super::figure::text(name)));
    let means = Figure::new(SECTION, "Mean rates".into(), ["population", "rate (Hz)"]).set("xaxis.type", "category");
    figures.extend(
        (names.len() > 1).then(|| means.trace(json!({ "type": "bar", "name": "", "x": names, "y": floats(rates) }))),
    );
    for name in run.results.names() {
        let (owner, axes) = (name.split('.').next().unwrap_or(name), run.axes(name));
        let (Some(population), Some(array)) = (run.summary.network.populations.get(owner), run.array(name)?) else {
            continue;
        };
        let chosen = run.array(&format!("{name}.neurons"))?;
        let neurons = chosen.map_or_else(|| (0..population.size as u32).collect(), |chosen| chosen.words().to_vec());
        let shown = Shown { run, clock: &clock, name, owner, array: &array, neurons: &neurons };
        let own = match axes[..] {
            _ if axes.len() != array.shape.len() => continue,
            ["spike", _] => shown.spikes(population.size),
            ["trial", "episode", "time"] => vec![shown.traces(None)],
            ["trial", "episode", ..] if name == format!("{owner}.counts") => {
                Vec::from_iter((array.first::<u32>().len() > 1).then(|| shown.counts()))
            }
            ["trial", "episode", "time", "neuron"] => {
                vec![shown.traces(population.threshold.filter(|_| name == format!("{owner}.v")))]
            }
            _ => continue,
        };
        figures.extend(own.into_iter().map(|figure| figure.note(run.first_trial())));
    }
    Ok(figures)
}

struct Shown<'a> {
    run: &'a Run<'a>,
    clock: &'a Clock,
    name: &'a str,
    owner: &'a str,
    array: &'a Array<'a>,
    neurons: &'a [u32],
}

impl Shown<'_> {
    fn over_time(&self, title: String, y: &str) -> Figure {
        Figure::new(SECTION, title, [TIME, y])
            .set("xaxis.range", json!([0, self.clock.steps as f64 * self.run.summary.dt]))
    }

    fn spikes(&self, size: usize) -> Vec<Figure> {
        let all = self.array.words().as_chunks::<4>().0;
        let spikes = &all[..all.partition_point(|spike| spike[0] == 0)];
        let (owner, dt, most) = (self.owner, self.run.summary.dt, self.run.points);
        let step = |&[_, episode, step, _]: &[u32; 4]| self.clock.step(episode as usize, step);

        // Whole trains tell more than a sprinkle of spikes, so neurons go first, and only then the end of the run.
        const FEWEST_TRAINS: usize = 20;
        let stride = spikes.len().div_ceil(most).min(self.neurons.len() / FEWEST_TRAINS).max(1);
        let mut is_shown = vec![false; size];
        self.neurons.iter().step_by(stride).for_each(|neuron| is_shown[*neuron as usize % size] = true);
        let mut kept = spikes.iter().filter(|spike| is_shown.get(spike[3] as usize) == Some(&true));
        let points = Vec::from_iter(kept.by_ref().take(most).map(|spike| (step(spike) as f64 * dt, spike[3] as f32)));
        let end = kept.next().map(|spike| step(spike) as f64 * dt);
        let [low, high] = extremes(self.neurons.iter().map(|neuron| f64::from(*neuron))).unwrap_or_default();
        let mut dots = (self.over_time(format!("Spikes of {owner}"), "neuron"))
            .trace(raster(&points, self.neurons.len().div_ceil(stride)))
            .set("yaxis.range", json!([low - 0.5, high + 0.5]))
            .set("yaxis.dtick", (high - low < 8.0).then_some(1))
            .note((stride > 1).then(|| format!("Thinned: one neuron in {stride}, of {} spikes in all.", spikes.len())));
        if let Some(end) = end {
            dots = dots.set("xaxis.range", json!([0, end])).note(Some(format!("Thinned: only the first {end:.0} ms.")));
        }

        // A bin is long enough to expect some spikes in it.
        let bins = (spikes.len() as u64 / 10).clamp(1, (most as u64 / 8).min(1000));
        let bin = self.clock.steps.div_ceil(bins).max(1);
        let mut counts = vec![0.0; self.clock.steps.div_ceil(bin) as usize];
        for spike in spikes {
            counts.get_mut((step(spike) / bin) as usize).into_iter().for_each(|count| *count += 1.0);
        }
        let rate = |(start, count): (u64, f64)| {
            let length = bin.min(self.clock.steps - start) as f64 * dt;
            (start as f64 * dt + length / 2.0, (1000.0 * count / (length * self.neurons.len() as f64)) as f32)
        };
        let rates = (self.over_time(format!("Rate of {owner}"), "rate (Hz)").set("yaxis.rangemode", "tozero"))
            .trace(line("rate", &Vec::from_iter((0..).step_by(bin as usize).zip(counts).map(rate))))
            .note(Some(format!("From all its recorded spikes, in bins of {} ms.", (bin as f64 * dt) as f32)));

        let mut last = vec![None; size];
        let interval = |&[_, episode, step, neuron]: &[u32; 4]| {
            let (before, earlier) = last.get_mut(neuron as usize)?.replace((episode, step))?;
            (before == episode).then(|| step.saturating_sub(earlier))
        };
        let mut intervals = Vec::from_iter(spikes.iter().filter_map(interval));
        let (count, mut figures) = (intervals.len(), vec![dots]);
        figures.extend((bins > 9).then_some(rates));
        if count > 1 {
            let longest = *intervals.select_nth_unstable(count - 1 - count / 200).1;
            let bars =
                histogram(intervals.iter().map(|steps| f64::from(*steps) * dt), [0.0, f64::from(longest) * dt], dt);
            let cut = intervals.iter().filter(|steps| **steps > longest).count();
            let figure =
                Figure::new(SECTION, format!("Intervals of {owner}"), ["inter-spike interval (ms)", "intervals"]);
            figures.push(figure.trace(bars).note((cut > 0).then(|| format!("The {cut} longest are left out."))));
        }
        figures
    }

    fn traces(&self, threshold: Option<f64>) -> Figure {
        let (values, rows, width) =
            (self.array.first::<f32>(), self.array.shape[2].max(1), self.array.shape.get(3).copied());
        let (row_time, dt, columns) = (self.run.row_time(self.name), self.run.summary.dt, width.unwrap_or(1).max(1));
        let variable = self.name.split_once('.').map_or("", |(_, variable)| variable);
        // A rate stands in the middle of its window, and state at the end of its step.
        let (title, label, offset) = match width {
            None => (format!("Recorded rate of {}", self.owner), "rate (Hz)".into(), row_time / 2.0),
            Some(_) => (format!("{variable} of {}", self.owner), format!("{variable} (the model's units)"), dt),
        };
        let (mut figure, mut run) = (self.over_time(title, &label), 1);
        for (column, neuron) in self.neurons.iter().enumerate().take(columns.min(TRACES)) {
            let time =
                |row: usize| self.clock.step(row / rows, 0) as f64 * dt + (row % rows) as f64 * row_time + offset;
            let points;
            (points, run) = envelope(values.len() / columns, self.run.points / columns.min(TRACES), |row| {
                (time(row), values[row * columns + column])
            });
            figure = figure.trace(line(&width.map_or("rate".into(), |_| format!("neuron {neuron}")), &points));
        }
        let level = threshold.map(|level| {
            let (end, style) = (self.clock.steps as f64 * dt, json!({ "dash": "dash", "color": "#888", "width": 1 }));
            json!({ "name": "v_th", "mode": "lines", "x": [0, end], "y": [level, level], "line": style })
        });
        (figure.traces(level))
            .note((columns > TRACES).then(|| format!("Thinned: the first {TRACES} of {columns} neurons.")))
            .note((run > 1).then(|| format!("Thinned: the lowest and the highest of each {run} values.")))
    }

    fn counts(&self) -> Figure {
        let (counts, neurons) = (self.array.first::<u32>(), self.neurons.len().max(1));
        let cells = counts.iter().enumerate().map(|(at, count)| ([at % neurons, at / neurons], *count as f32));
        let (map, note) = block_map("spikes", [neurons, counts.len() / neurons], 2 * self.run.points, cells);
        let x = if self.array.shape.len() == 4 { "window" } else { "episode" };
        (Figure::new(SECTION, format!("Spike counts of {}", self.owner), [x, "recorded neuron"]).trace(map).note(note))
            .set("yaxis.dtick", (neurons < 8).then_some(1))
            .set("xaxis.dtick", (counts.len() / neurons < 8).then_some(1))
    }
}
