//! Expressions, and what their operators mean on the host (in `f64`) and on a tape.

use std::ops;
use std::sync::Arc;

use super::math::{self, Divisors};
use super::op::{Arithmetic, ONE, Op};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Number(f64),
    Name(Arc<str>),
    Unary(Unary, Arc<Expr>),
    Binary(Binary, Arc<Expr>, Arc<Expr>),
    /// The second where the first is not 0, else the third.
    Where(Arc<[Expr; 3]>),
    /// An entry in the first row of `exprel` of a square matrix of parameters. Only the host can work it out.
    MatrixExprel(Arc<[Expr]>, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Exp,
    Exprel,
    Log,
    Abs,
    Sqrt,
    Sin,
    Cos,
    Tanh,
}

/// Comparisons are worth 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    Less,
    LessEqual,
}

impl Expr {
    pub fn name(name: &str) -> Self {
        Self::Name(name.into())
    }

    pub fn unary(self, op: Unary) -> Self {
        Self::Unary(op, self.into())
    }

    pub fn binary(self, op: Binary, other: impl Into<Self>) -> Self {
        Self::Binary(op, self.into(), Arc::new(other.into()))
    }

    /// The first name that passes `test`.
    pub fn find_name(&self, test: &impl Fn(&str) -> bool) -> Option<&str> {
        match self {
            Self::Number(_) => None,
            Self::Name(name) => test(name).then_some(name),
            Self::Unary(_, x) => x.find_name(test),
            Self::Binary(_, x, y) => x.find_name(test).or_else(|| y.find_name(test)),
            Self::Where(parts) => parts.iter().find_map(|part| part.find_name(test)),
            Self::MatrixExprel(matrix, _) => matrix.iter().find_map(|entry| entry.find_name(test)),
        }
    }

    pub fn any_name(&self, test: &impl Fn(&str) -> bool) -> bool {
        self.find_name(test).is_some()
    }

    /// The number of its operations and operands.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Number(_) | Self::Name(_) | Self::MatrixExprel(..) => 0,
            Self::Unary(_, x) => x.size(),
            Self::Binary(_, x, y) => x.size() + y.size(),
            Self::Where(parts) => parts.iter().map(Self::size).sum(),
        }
    }

    /// Whether it is 0 whatever its names stand for.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Number(x) => *x == 0.0,
            Self::Binary(Binary::Add | Binary::Sub, x, y) => x.is_zero() && y.is_zero(),
            Self::Binary(Binary::Mul, x, y) => x.is_zero() || y.is_zero(),
            Self::Binary(Binary::Div, x, _) => x.is_zero(),
            _ => false,
        }
    }

    pub fn is_comparison(&self) -> bool {
        matches!(self, Self::Binary(op, ..) if op.comparison().is_some())
    }

    /// A comparison that holds where it is not 0.
    pub fn truth(self) -> Self {
        if self.is_comparison() { self } else { Self::from(0.0).binary(Binary::Less, self.unary(Unary::Abs)) }
    }

    /// Each with the operator that joins it: `Mul` or `Div`.
    pub fn factors(&self) -> Vec<(Binary, Self)> {
        match self {
            Self::Binary(outer @ (Binary::Mul | Binary::Div), x, y) => {
                let joined = |(op, factor)| (if op == *outer { Binary::Mul } else { Binary::Div }, factor);
                x.factors().into_iter().chain(y.factors().into_iter().map(joined)).collect()
            }
            Self::Binary(Binary::Sub, zero, x) if **zero == 0.0.into() => {
                [(Binary::Mul, (-1.0).into())].into_iter().chain(x.factors()).collect()
            }
            factor => vec![(Binary::Mul, factor.clone())],
        }
    }

    /// Puts `with` wherever `name` stands.
    pub fn replace(&self, name: &str, with: &Self) -> Self {
        self.replace_part(&Self::name(name), with)
    }

    /// Puts `with` wherever the expression `part` stands.
    pub fn replace_part(&self, part: &Self, with: &Self) -> Self {
        let replaced = |x: &Self| x.replace_part(part, with);
        match self {
            found if found == part => with.clone(),
            Self::Number(_) | Self::Name(_) => self.clone(),
            Self::Unary(op, x) => replaced(x).unary(*op),
            Self::Binary(op, x, y) => replaced(x).binary(*op, replaced(y)),
            Self::Where(parts) => Self::Where(Arc::new(parts.each_ref().map(replaced))),
            Self::MatrixExprel(matrix, entry) => Self::MatrixExprel(matrix.iter().map(replaced).collect(), *entry),
        }
    }
}

impl From<f64> for Expr {
    fn from(x: f64) -> Self {
        Self::Number(x)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Unary {
    /// Uses `libm`, since each platform's own functions round differently.
    pub fn evaluate(self, x: f64) -> f64 {
        match self {
            Self::Exp => libm::exp(x),
            Self::Exprel if x == 0.0 => 1.0,
            Self::Exprel => libm::expm1(x) / x,
            Self::Log => libm::log(x),
            Self::Abs => x.abs(),
            Self::Sqrt => x.sqrt(),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tanh => libm::tanh(x),
        }
    }

    pub(super) fn emit<A: Arithmetic>(self, a: &mut A, x: A::Word, divisors: Divisors) -> A::Word {
        match self {
            Self::Exp => math::exp(a, x),
            Self::Exprel => math::exprel(a, x, divisors),
            Self::Log => math::log(a, x),
            Self::Abs => math::abs(a, x),
            Self::Sqrt => math::sqrt(a, x),
            Self::Sin => math::sin(a, x),
            Self::Cos => math::cos(a, x),
            Self::Tanh => math::tanh(a, x),
        }
    }
}

impl Binary {
    /// What has no value stays so, also through `min`, `max` and comparisons.
    pub fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            _ if x.is_nan() || y.is_nan() => f64::NAN,
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
            Self::Pow => libm::pow(x, y),
            Self::Min => x.min(y),
            Self::Max => x.max(y),
            Self::Less => f64::from(x < y),
            Self::LessEqual => f64::from(x <= y),
        }
    }

    /// The primitive that gives this comparison as a mask.
    pub fn comparison(self) -> Option<Op> {
        match self {
            Self::Less => Some(Op::Less),
            Self::LessEqual => Some(Op::LessEqual),
            _ => None,
        }
    }

    pub(super) fn emit<A: Arithmetic>(self, a: &mut A, x: A::Word, y: A::Word, divisors: Divisors) -> A::Word {
        let op = match self {
            Self::Add => Op::Add,
            Self::Sub => Op::Sub,
            Self::Mul => Op::Mul,
            Self::Div => return divisors.divide(a, x, y),
            Self::Pow => return math::pow(a, x, y),
            Self::Min => Op::Min,
            Self::Max => Op::Max,
            Self::Less => Op::Less,
            Self::LessEqual => Op::LessEqual,
        };
        let result = a.op(op, x, y);
        if self.comparison().is_some() { a.with_bits(Op::And, result, ONE) } else { result }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Direct, word};
    use super::*;

    #[test]
    fn the_tape_and_the_host_mean_the_same() {
        let close = |tape: u32, host: f64| (f64::from(f32::from_bits(tape)) - host).abs() <= 1e-6 * host.abs();
        for (x, y) in [(0.25, 3.0), (3.0, -0.25), (2.0, 2.0)] {
            use Unary::*;
            for op in [Exp, Exprel, Log, Abs, Sqrt, Sin, Cos, Tanh] {
                assert!(close(op.emit(&mut Direct, word(x), Divisors::Any), op.evaluate(x)), "{op:?} of {x}");
            }
            use Binary::*;
            for op in [Add, Sub, Mul, Div, Pow, Min, Max, Less, LessEqual] {
                assert!(
                    close(op.emit(&mut Direct, word(x), word(y), Divisors::Any), op.evaluate(x, y)),
                    "{op:?} of {x}, {y}"
                );
            }
        }
    }
}
