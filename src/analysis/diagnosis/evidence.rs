//! Takes what each check measured in each trial, and gives the findings that most trials bear out.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ir::Plan;
use crate::model::Symptom;

/// Of each point of a sweep, this many trials are examined.
const EXAMINED: usize = 64;

/// Something that looks wrong in most trials and, in a sweep, at every point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub symptom: Symptom,
    /// The population or projection.
    pub subject: String,
    /// The median over the trials that show it.
    pub measured: f64,
    /// What was seen, with that number.
    pub message: String,
    /// The key of the model to change.
    pub key: String,
    /// How to change it.
    pub advice: String,
    /// Whether the model lists the symptom under `expect`.
    pub expected: bool,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.symptom, self.message)?;
        if self.expected { f.write_str(", as the model expects") } else { write!(f, ". {}", self.advice) }
    }
}

/// A key, and what to do with it. In the advice, `KEY` stands for the key.
pub type Remedy = (String, &'static str);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The point of the sweep of each trial that was examined.
    points: Vec<usize>,
    /// Each with its number in every such trial. In its message, `#` stands for that number, and `#%` for it as a
    /// share.
    checks: Vec<(Finding, Vec<Option<f64>>)>,
}

/// The trials of a plan that are examined.
pub fn examined(plan: &Plan) -> impl Iterator<Item = usize> + Clone + '_ {
    (0..plan.trials).filter(|trial| (plan.first_trial + trial) % plan.repeats < EXAMINED)
}

impl Evidence {
    pub(super) fn new(plan: &Plan) -> Self {
        let points = examined(plan).map(|trial| (plan.first_trial + trial) / plan.repeats).collect();
        Self { points, checks: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        plan: &Plan,
        symptom: Symptom,
        subject: &str,
        message: String,
        (key, advice): (String, &str),
        values: impl Iterator<Item = Option<f64>>,
    ) {
        let (advice, expected) = (advice.replace("KEY", &format!("`{key}`")), plan.expected.contains(&symptom));
        let finding = Finding { symptom, subject: subject.into(), measured: 0.0, message, key, advice, expected };
        self.checks.push((finding, values.collect()));
    }

    /// Parts with other parameters may have made other checks.
    pub fn append(&mut self, later: Self) {
        let name = |finding: &Finding| (finding.subject.clone(), finding.message.clone());
        let places: HashMap<_, usize> = self.checks.iter().map(|(own, _)| name(own)).zip(0..).collect();
        for (finding, values) in later.checks {
            match places.get(&name(&finding)) {
                Some(&place) => self.checks[place].1.extend(values),
                None => self.checks.push((finding, [vec![None; self.points.len()], values].concat())),
            }
        }
        self.points.extend(later.points);
        self.checks.iter_mut().for_each(|(_, values)| values.resize(self.points.len(), None));
    }

    pub fn findings(&self) -> Vec<Finding> {
        let conclude = |(finding, values): &(Finding, Vec<Option<f64>>)| {
            let trials = Vec::from_iter(self.points.iter().zip(values));
            let mut points = trials.chunk_by(|a, b| a.0 == b.0);
            let mut numbers = Vec::from_iter(values.iter().flatten().copied());
            numbers.sort_by(f64::total_cmp);
            let measured = *numbers.get(numbers.len() / 2)?;
            let rounded = |x: f64| format!("{x:.2e}").parse().unwrap_or(x);
            let message = finding.message.replace("#%", &format!("{}%", rounded(100.0 * measured)));
            let message = message.replace('#', &rounded(measured).to_string());
            let is_usual =
                points.all(|point| 2 * point.iter().filter(|(_, value)| value.is_some()).count() > point.len());
            is_usual.then(|| Finding { measured, message, ..finding.clone() })
        };
        self.checks.iter().filter_map(conclude).collect()
    }
}
