//! The classifier that reads a population out, and what it knows.

use crate::model::Classifier;

pub struct Readout {
    pub population: usize,
    pub classifier: Classifier,
    /// What every trial starts with, if it can answer before a phase has labelled.
    pub initial: Option<Classes>,
}

/// What one trial's classifier knows.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Classes {
    /// Each neuron's class, or -1.
    Labels(Vec<i32>),
    /// For each class, a coefficient for each neuron and then a constant.
    Coefficients(Vec<f32>),
}

impl Readout {
    /// The name under which what it knows is saved.
    pub fn saved_name(population: &str, classifier: Classifier) -> String {
        format!("{population}.readout.{}", if classifier == Classifier::Linear { "coefficients" } else { "labels" })
    }
}
