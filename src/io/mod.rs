//! Users' files in, arrays and summaries out.

mod archive;
mod binary;
mod column_file;
mod columns;
mod event_folder;
mod events;
mod files;
mod foreign;
mod model_file;
mod npy;
mod output;
mod sheet;
mod sink;
mod spike_table;
mod table;
mod text;
pub mod words;

pub use binary::{lengths, split_recording};
pub use files::Files;
pub use model_file::{locate, model_text};
pub use npy::{npy_header, write_npy};
pub use output::OutputFolder;
pub use output::names::{CHECKPOINT, MODEL, PREDICTIONS, SUMMARY, TRIALS};
pub use sink::Sink;
