//! Users' files in, arrays and summaries out.

mod archive;
mod binary;
mod columns;
mod event_folder;
mod events;
mod files;
mod foreign;
mod model_file;
mod output;
mod sheet;
mod sink;
mod spike_table;
mod table;
pub mod words;

pub use binary::{lengths, split_recording};
pub use files::Files;
pub use model_file::{locate, model_text};
pub use output::{CHECKPOINT, MODEL, OutputFolder, PREDICTIONS, SUMMARY, TRIALS, npy_header, write_npy};
pub use sink::Sink;

/// Text as editors and spreadsheets save it, with or without a byte-order mark.
fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
