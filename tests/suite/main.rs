//! The integration tests, as one program, so that they share one link step and one GPU device.

mod cases;
mod closed_forms;
mod command;
mod convolution;
mod diagnosis;
mod equivalence;
mod errors;
mod examples;
mod expressions;
mod files;
mod fixed_point;
mod inputs;
mod neurons;
mod papers;
mod phases;
mod random_model;
mod recording;
mod report;
mod reuse;
mod reward;
mod rules;
mod stepping;
mod support;
mod sweeps;
mod synapses;
mod wiring;
