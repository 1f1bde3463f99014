//! Takes results, and gives the figures their arrays and their share of the page's points.

use super::array::Array;
use crate::error::Result;
use crate::{Results, Summary};

/// The points of one figure, which a browser draws in about a second, and of all, which take about 4 MB.
const POINTS_IN_A_FIGURE: usize = 24_000;
pub const POINTS_IN_A_PAGE: usize = 240_000;

/// What the figures are made from.
pub struct Run<'a> {
    pub results: &'a Results,
    pub summary: &'a Summary,
    /// The most points in a figure.
    pub points: usize,
}

impl<'a> Run<'a> {
    pub fn new(results: &'a Results) -> Self {
        let figures = 2 * results.names().count() + results.summary.network.inputs.len() + 1;
        let points = POINTS_IN_A_FIGURE.min(POINTS_IN_A_PAGE / figures).max(64);
        Self { results, summary: &results.summary, points }
    }

    pub fn array(&self, name: &str) -> Result<Option<Array<'a>>> {
        self.results.has(name).then(|| Array::new(self.results.recording(name)?)).transpose()
    }

    pub fn axes(&self, name: &str) -> Vec<&'a str> {
        self.summary.axes.get(name).into_iter().flatten().map(String::as_str).collect()
    }

    /// In ms.
    pub fn row_time(&self, name: &str) -> f64 {
        f64::from(self.summary.steps_per_row.get(name).copied().unwrap_or(1)) * self.summary.dt
    }

    /// What a figure of the first trial should say of that.
    pub fn first_trial(&self) -> Option<String> {
        (self.summary.trials > 1).then(|| format!("The first of {} trials.", self.summary.trials))
    }
}
