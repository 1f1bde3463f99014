//! Takes the results of an earlier run, and gives what a model that loads it starts from.

pub mod inheritance;
pub mod loaded_run;
pub mod migration;
