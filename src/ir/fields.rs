//! State: groups of elements, and fields with one word for each element.

use super::ids::{FieldId, GroupId};

/// Elements that tapes run over.
pub struct Group {
    pub size: usize,
    pub kind: GroupKind,
    /// Of branches: whether their one tape depends on nothing that changes in an episode but what arrives, and leaves
    /// them as they were reset until something does. All branches of a source then go through the same states.
    pub follows_source: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupKind {
    Trial,
    Input(usize),
    Population,
    /// The maps of a convolution.
    Maps,
    /// The branches of this projection.
    Arrivals(usize),
}

/// One word for each element of a group, in each trial.
pub struct Field {
    /// Such as `out.v`.
    pub name: String,
    pub group: GroupId,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A state variable or a trace.
    Variable,
    /// Other state, which users do not see.
    Internal,
    /// A wrapping sum over all episodes.
    Tally,
    /// Follows from the plan, the weights and the episode. Engines may rearrange it.
    Setting,
    /// Has no meaning between steps.
    Scratch,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub field: FieldId,
    /// What rounding has taken from a slow variable so far.
    pub carry: Option<FieldId>,
}
