//! What the stages before have made, as weights and rules need it.

use std::collections::BTreeMap;

use crate::ir::{Population, Source};

pub struct Network<'a> {
    pub sources: &'a [Source],
    pub populations: &'a [Population],
    /// By the index of each connection.
    pub responses: &'a BTreeMap<usize, TargetResponse>,
}

/// How the neurons of a target respond to one connection, as far as their equations tell.
#[derive(Clone, Copy)]
pub struct TargetResponse {
    /// The reversal potential from which a conductance surely excites.
    pub exciting_reversal: f64,
    /// The share of the way to its threshold that a weight of 1 can move a neuron. Only for plastic weights.
    pub weight_effect: Option<f64>,
}
