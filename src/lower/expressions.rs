//! Takes the text of an expression, and gives its tree or an error at its key.

use crate::equations::{Expr, parse_expr};
use crate::error::{Error, Result};

pub fn expression(key: &str, text: &str) -> Result<Expr> {
    parse_expr(text).map_err(|message| Error::at(key, message))
}

/// Each such name is a white noise of its own.
pub fn is_noise(name: &str) -> bool {
    name == "xi" || name.starts_with("xi_")
}
