//! Takes the model's projections, and gives their wiring, weights and learning.

pub mod arrival;
pub mod connections;
pub mod connectivity;
pub mod normalization;
pub mod products;
pub mod projections;
pub mod pulses;
pub mod reward;
pub mod rule;
pub mod short_term;
pub mod weights;
