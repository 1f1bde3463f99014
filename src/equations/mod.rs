//! From text to a flat tape of operations that every device rounds alike.

mod checked;
mod expr;
pub mod math;
mod method;
mod op;
mod parse;
mod propagator;
pub mod random;
mod range;
mod singularity;
mod splitting;
mod stream;
mod sum;
mod tape;

pub use checked::{Checked, Checks};
pub use expr::{Binary, Expr, Unary};
pub use method::{Increment, Method, SpikePeak, Step, System, TIME};
pub use op::{Arithmetic, Direct, FALSE, ONE, Op, SMALLEST, TRUE, flush, mul, word};
pub use parse::{Assignment, Subject, parse_assignment, parse_equation, parse_expr};
pub use propagator::matrix_exprel;
pub use splitting::{LAG, NEXT_LAG};
pub use stream::{Key, Stream};
pub use tape::{Node, Tape, TapeBuilder, Value};
