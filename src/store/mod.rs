//! Keeps what a run gives: its recordings as it goes, checkpoints and snapshots to go on from, and at its end the
//! results with their summary. Takes a run, and gives values in memory or files in a folder.

mod array_writer;
pub mod checkpoint;
mod checkpoint_file;
mod digest;
mod final_state;
mod finish;
mod join;
mod network;
mod observers;
mod origin;
mod outputs;
mod recorder;
mod results;
mod save;
mod snapshot;
mod stamp;
mod summary;
mod tables;

pub use finish::{RunFacts, finish};
pub use network::{InputOutline, Network, PopulationOutline, ProjectionOutline};
pub use observers::{ObservedRun, observe};
pub use origin::Origin;
pub use outputs::record_to;
pub use recorder::fixed_bytes;
pub use results::Results;
pub use snapshot::Snapshot;
pub use summary::{PhaseSummary, Summary};
