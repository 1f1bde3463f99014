//! Takes arrays and tables, and gives samples, codes and spikes on the grid of steps.

mod columns;
mod filter;
mod frames;
mod images;
mod legend;
mod loader;
mod spike_events;
mod stimulus;

pub use columns::{Pick, is_moved, spelling};
pub use frames::Frames;
pub use images::{Images, Scaling, check_axes};
pub use legend::{DrawOrigin, EarlierRun, Legend, Varied};
pub use loader::{Camera, Labels, Loader};
pub use spike_events::SpikeEvents;
pub use stimulus::Stimulus;
