//! The numbers by which the parts of a plan name its fields and groups.

/// An index into [`Plan::fields`].
pub type FieldId = usize;

/// An index into [`Plan::groups`].
pub type GroupId = usize;

/// The group with one element in each trial. Every tape may read its fields.
pub const TRIAL: GroupId = 0;
