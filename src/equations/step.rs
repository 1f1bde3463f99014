//! What an integration method gives: the change of each variable over one step.

use super::expr::Expr;

/// Over one step, `x` grows by `own * x + drive`.
pub struct Increment {
    /// Parameters only.
    pub own: Expr,
    pub drive: Expr,
    /// The share by which `x` decays by itself, as far as parameters tell. A method may leave it in the drive.
    pub decay: Expr,
}

pub struct Step {
    /// Names that the drives use, each defined by the variables and the names before it.
    pub stages: Vec<(String, Expr)>,
    /// For each variable.
    pub increments: Vec<Increment>,
}
