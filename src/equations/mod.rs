//! From text to a flat tape of operations that every device rounds alike.

mod expr;
pub mod math;
mod method;
mod op;
mod parse;
mod propagator;
pub mod random;
mod singularity;
mod tape;

pub use expr::{Binary, Expr, Unary};
pub use method::{Increment, Method, Step, System, TIME};
pub use op::{Arithmetic, Direct, FALSE, ONE, Op, SMALLEST, TRUE, flush, mul, word};
pub use parse::{Assignment, Subject, parse_assignment, parse_equation, parse_expr};
pub use propagator::matrix_exprel;
pub use tape::{Node, Tape, TapeBuilder, Value};
