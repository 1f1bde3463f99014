//! Whole runs that reach inside the simulation, as the tests of the public names cannot.

mod auto;
mod engines;
