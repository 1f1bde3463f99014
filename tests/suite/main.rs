//! The integration tests, as one program, so that they share one link step and one GPU device.

mod cases;
mod closed_forms;
mod command;
mod equivalence;
mod errors;
mod examples;
mod files;
mod neurons;
mod phases;
mod random_model;
mod stepping;
mod support;
