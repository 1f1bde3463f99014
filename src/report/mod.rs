//! One page that shows a run, and works offline.

mod activity;
mod array;
mod encoding;
mod figure;
mod readout;
mod sweep;
mod weights;
mod window;

use std::path::Path;

use serde_json::json;

use self::array::Array;
use self::figure::Figure;
use crate::error::{Error, Result};
use crate::{Model, Results, Summary};

/// The points of one figure, which a browser draws in about a second, and of all, which take about 4 MB.
const POINTS_IN_A_FIGURE: usize = 24_000;
const POINTS_IN_A_PAGE: usize = 240_000;

/// What the figures are made from.
struct Run<'a> {
    results: &'a Results,
    summary: &'a Summary,
    /// The most points in a figure.
    points: usize,
}

impl<'a> Run<'a> {
    fn array(&self, name: &str) -> Result<Option<Array<'a>>> {
        self.results.has(name).then(|| Array::new(self.results.recording(name)?)).transpose()
    }

    fn axes(&self, name: &str) -> Vec<&'a str> {
        self.summary.axes.get(name).into_iter().flatten().map(String::as_str).collect()
    }

    /// In ms.
    fn row_time(&self, name: &str) -> f64 {
        f64::from(self.summary.steps_per_row.get(name).copied().unwrap_or(1)) * self.summary.dt
    }

    /// What a figure of the first trial should say of that.
    fn first_trial(&self) -> Option<String> {
        (self.summary.trials > 1).then(|| format!("The first of {} trials.", self.summary.trials))
    }

    /// The figures that take a short simulation of part of the model.
    fn simulated(&self) -> Vec<Figure> {
        let Some(text) = &self.results.model else { return Vec::new() };
        let model = match Model::parse(text, "model.toml", &[] as &[&str]) {
            Ok(model) => model,
            Err(error) => return vec![Figure::missing("Inputs", "The model", &error)],
        };
        let inputs = model.inputs.keys().flat_map(|name| {
            encoding::figures(self, &model, name).unwrap_or_else(|error| vec![Figure::missing("Inputs", name, &error)])
        });
        let windows = model.projections.keys().filter_map(|name| {
            window::figure(&model, name).unwrap_or_else(|error| Some(Figure::missing("Learning", name, &error)))
        });
        inputs.chain(windows).collect()
    }
}

impl Results {
    /// The report, as one HTML page with all that it needs inside.
    pub fn report(&self) -> Result<String> {
        let network = &self.summary.network;
        let figures = 2 * self.names().count() + network.inputs.len() + 1;
        let run = Run {
            results: self,
            summary: &self.summary,
            points: POINTS_IN_A_FIGURE.min(POINTS_IN_A_PAGE / figures).max(64),
        };
        let mut figures = Vec::new();
        for section in [sweep::figures, readout::figures, activity::figures, weights::figures] {
            figures.extend(section(&run)?);
        }
        figures.extend(run.simulated());
        let accuracies = self.summary.phases.iter().filter_map(|phase| Some((&phase.name, phase.accuracy?)));
        let page = json!({
            "figures": figures,
            "model": self.model,
            "backend": self.summary.backend.to_string(),
            "accuracies": Vec::from_iter(accuracies),
            "summary": Summary { sweep: Default::default(), phases: Vec::new(), ..self.summary.clone() },
        });
        // The second script is for formulas, which no figure has.
        let libraries = plotly::Plot::offline_js_sources();
        let plotly = libraries.split_inclusive("</script>").next().unwrap_or_default();
        // With no `<`, nothing in the data can end its script.
        let data = page.to_string().replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        Ok(format!(include_str!("page.html"), style = style, plotly = plotly, data = data, script = script))
    }

    /// Writes the [`report`](Self::report) to a file, in place of any that is there.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        std::fs::write(&path, self.report()?).map_err(Error::io(path.as_ref()))
    }
}
