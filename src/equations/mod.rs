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
pub mod simd;
mod singularity;
mod splitting;
mod step;
mod stream;
mod sum;
mod system;
mod tape;

pub use checked::{Checked, Checks};
pub use expr::{Binary, Expr, Unary};
pub use method::Method;
pub use op::{Arithmetic, Direct, FALSE, ONE, Op, SMALLEST, TRUE, flush, mul, word};
pub use parse::{Assignment, Subject, parse_assignment, parse_equation, parse_expr};
pub use propagator::matrix_exprel;
pub use splitting::{LAG, NEXT_LAG};
pub use step::{Increment, Step};
pub use stream::{Key, Stream};
pub use system::{SpikePeak, System, TIME};
pub use tape::{Node, Tape, TapeBuilder, Value};
