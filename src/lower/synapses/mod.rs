//! Takes the model's projections, and gives their wiring, weights and learning.

pub mod arrival;
pub mod connections;
pub mod connectivity;
pub mod factors;
pub mod network;
pub mod normalization;
pub mod order;
pub mod products;
pub mod programs;
pub mod projections;
pub mod pulses;
pub mod reward;
pub mod rule;
pub mod short_term;
pub mod weights;
