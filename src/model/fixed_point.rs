//! The setting that runs a network in integers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Saturating fixed point, as an FPGA or a neuromorphic chip has it. A format alone converts to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FixedPoint {
    /// `Qm.n`: m bits before the point, counting the sign, and n after it.
    pub format: String,
    /// Moves each time constant to the nearest whose decay the format holds, before the other coefficients follow.
    /// By default it does.
    pub recalibrate: Option<bool>,
    /// Whether the model also runs in `f32`, for its rates; by default it does.
    pub compare: Option<bool>,
}

impl From<&str> for FixedPoint {
    fn from(format: &str) -> Self {
        Self { format: format.into(), recalibrate: None, compare: None }
    }
}
