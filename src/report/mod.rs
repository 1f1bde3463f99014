//! One page that shows a run, and works offline.

mod activity;
mod array;
mod encoding;
mod figure;
mod readout;
mod run;
mod sweep;
mod weights;
mod window;

use std::path::Path;

use serde_json::json;

use self::figure::Figure;
use self::run::Run;
use crate::error::{Error, Result};
use crate::{Model, Results, Summary};

/// The figures that take a short simulation of part of the model.
fn simulated(run: &Run) -> Vec<Figure> {
    let Some(text) = &run.results.model else { return Vec::new() };
    let model = match Model::parse(text, "model.toml", &[] as &[&str]) {
        Ok(model) => model,
        Err(error) => return vec![Figure::missing("Inputs", "The model", &error)],
    };
    let inputs = model.inputs.keys().flat_map(|name| {
        encoding::figures(run, &model, name).unwrap_or_else(|error| vec![Figure::missing("Inputs", name, &error)])
    });
    let windows = model.projections.keys().filter_map(|name| {
        window::figure(&model, name).unwrap_or_else(|error| Some(Figure::missing("Learning", name, &error)))
    });
    inputs.chain(windows).collect()
}

impl Results {
    /// The report, as one HTML page with all that it needs inside.
    pub fn report(&self) -> Result<String> {
        let run = Run::new(self);
        let mut figures = Vec::new();
        for section in [sweep::figures, readout::figures, activity::figures, weights::figures] {
            figures.extend(section(&run)?);
        }
        figures.extend(simulated(&run));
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
