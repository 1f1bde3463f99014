//! The arrays that a run records.

pub struct Recording {
    /// Such as `out.spikes`.
    pub name: String,
    pub form: Form,
    /// `None` for all.
    pub neurons: Option<Vec<u32>>,
    /// Empty for spikes, whose number is not known.
    pub shape: Vec<usize>,
    /// From one row to the next, where an axis is time.
    pub steps: Option<u32>,
}

/// Each names its probe, or its projection.
#[derive(Clone, Copy)]
pub enum Form {
    Spikes(usize),
    Counts(usize),
    WindowCounts(usize),
    Rates(usize),
    State(usize),
    WeightHistory(usize),
}
