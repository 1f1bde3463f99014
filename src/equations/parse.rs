//! Reads expressions, differential equations and reset statements.

use super::expr::{Binary, Expr, Unary};

/// Bounds the nesting too.
const MAX_LENGTH: usize = 500;

type Parsed<T> = Result<T, String>;

/// A reset statement. `v += b` has the value `v + b`.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub variable: String,
    pub value: Expr,
}

pub fn parse_expr(text: &str) -> Parsed<Expr> {
    Parser { rest: text }.whole()
}

/// The left side of an equation.
#[derive(Debug, PartialEq)]
pub enum Subject {
    /// `dx/dt`, with its variable.
    Derivative(String),
    /// A name for the expression on the right.
    Name(String),
}

pub fn parse_equation(text: &str) -> Parsed<(Subject, Expr)> {
    let mut parser = Parser { rest: text };
    let name = parser.name()?;
    let subject = match name.strip_prefix('d') {
        Some(variable) if parser.eat("/") => parser.expect("dt").map(|()| Subject::Derivative(variable.into()))?,
        _ => Subject::Name(name.into()),
    };
    parser.expect("=")?;
    Ok((subject, parser.whole()?))
}

pub fn parse_assignment(text: &str) -> Parsed<Assignment> {
    let mut parser = Parser { rest: text };
    let variable = parser.name()?.to_owned();
    let op = parser.one_of(&[("+", Binary::Add), ("-", Binary::Sub), ("*", Binary::Mul), ("/", Binary::Div)]);
    parser.expect("=")?;
    let operand = parser.whole()?;
    let value = match op {
        Some(op) => Expr::name(&variable).binary(op, operand),
        None => operand,
    };
    Ok(Assignment { variable, value })
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> Parsed<Expr> {
        if self.rest.len() > MAX_LENGTH {
            return Err(format!("an expression has at most {MAX_LENGTH} characters"));
        }
        let expr = self.either()?;
        match self.rest.trim() {
            "" => Ok(expr),
            rest if rest.starts_with(':') => {
                Err(format!("remove `{rest}`: numbers have no units here, and time is in ms"))
            }
            _ => Err(self.expected("an operator")),
        }
    }

    fn either(&mut self) -> Parsed<Expr> {
        self.logic("or", Binary::Max, |parser| parser.logic("and", Binary::Min, Self::comparison))
    }

    fn logic(&mut self, word: &str, op: Binary, operand: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let mut expr = operand(self)?;
        while (Parser { rest: self.rest }).name() == Ok(word) {
            self.eat(word);
            expr = expr.truth().binary(op, operand(self)?.truth()).truth();
        }
        Ok(expr)
    }

    fn comparison(&mut self) -> Parsed<Expr> {
        use Binary::{Less, LessEqual};
        let left = self.sum()?;
        let signs = [("<=", (LessEqual, false)), (">=", (LessEqual, true)), ("<", (Less, false)), (">", (Less, true))];
        Ok(match self.one_of(&signs) {
            Some((op, false)) => left.binary(op, self.sum()?),
            Some((op, true)) => self.sum()?.binary(op, left),
            None if self.eat("==") => (left - self.sum()?).unary(Unary::Abs).binary(LessEqual, 0.0),
            None if self.eat("!=") => (left - self.sum()?).truth(),
            None => left,
        })
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.chain(&[("+", Binary::Add), ("-", Binary::Sub)], Self::product)
    }

    fn product(&mut self) -> Parsed<Expr> {
        self.chain(&[("*", Binary::Mul), ("/", Binary::Div)], Self::factor)
    }

    fn chain(&mut self, signs: &[(&str, Binary)], operand: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let mut expr = operand(self)?;
        while let Some(op) = self.one_of(signs) {
            expr = expr.binary(op, operand(self)?);
        }
        Ok(expr)
    }

    fn factor(&mut self) -> Parsed<Expr> {
        if self.eat("-") {
            return Ok(Expr::from(0.0) - self.factor()?);
        }
        let base = self.atom()?;
        if self.rest.trim_start().starts_with('^') {
            return Err("a power is written `**`, not `^`".into());
        }
        Ok(if self.eat("**") { base.binary(Binary::Pow, self.factor()?) } else { base })
    }

    fn atom(&mut self) -> Parsed<Expr> {
        if self.eat("(") {
            return self.up_to(")");
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        let name = self.name()?;
        match name {
            _ if self.eat("(") => self.call(name),
            "pi" => Ok(std::f64::consts::PI.into()),
            _ => Ok(Expr::name(name)),
        }
    }

    fn call(&mut self, function: &str) -> Parsed<Expr> {
        Ok(match function {
            "exp" => self.up_to(")")?.unary(Unary::Exp),
            "exprel" => self.up_to(")")?.unary(Unary::Exprel),
            "log" => self.up_to(")")?.unary(Unary::Log),
            "abs" => self.up_to(")")?.unary(Unary::Abs),
            "sqrt" => self.up_to(")")?.unary(Unary::Sqrt),
            "sin" => self.up_to(")")?.unary(Unary::Sin),
            "cos" => self.up_to(")")?.unary(Unary::Cos),
            "tanh" => self.up_to(")")?.unary(Unary::Tanh),
            "clip" => self.up_to(",")?.binary(Binary::Max, self.up_to(",")?).binary(Binary::Min, self.up_to(")")?),
            "where" => Expr::Where([self.up_to(",")?.truth(), self.up_to(",")?, self.up_to(")")?].into()),
            "min" => self.up_to(",")?.binary(Binary::Min, self.up_to(")")?),
            "max" => self.up_to(",")?.binary(Binary::Max, self.up_to(")")?),
            _ => return Err(format!("there is no function `{function}`")),
        })
    }

    fn up_to(&mut self, closer: &str) -> Parsed<Expr> {
        let expr = self.either()?;
        self.expect(closer).map(|()| expr)
    }

    fn number(&mut self) -> Parsed<Expr> {
        let mut previous = ' ';
        let text = self.take_while(|c| {
            let in_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            c.is_ascii_alphanumeric() || c == '.' || (in_exponent && matches!(c, '+' | '-'))
        });
        text.parse().map(Expr::Number).map_err(|_| format!("`{text}` is not a number"))
    }

    fn name(&mut self) -> Parsed<&'a str> {
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_');
        if name.is_empty() { Err(self.expected("a name or a number")) } else { Ok(name) }
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn one_of<T: Copy>(&mut self, tokens: &[(&str, T)]) -> Option<T> {
        tokens.iter().find(|(token, _)| self.eat(token)).map(|(_, meaning)| *meaning)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before `{rest}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_in_mathematics() {
        let [a, b, c] = ["a", "b", "c"].map(Expr::name);
        let expected = a.clone() - b.clone() - c.clone() / 2e-3 * (Expr::from(0.0) - a.clone());
        assert_eq!(parse_expr("a - b - c/2e-3 * -a"), Ok(expected));
        let tower = b.clone().binary(Binary::Pow, c.clone().binary(Binary::Pow, 2.0));
        assert_eq!(parse_expr("-b**c**2*a"), Ok((Expr::from(0.0) - tower) * a.clone()));
        let peak = b.binary(Binary::Max, c.unary(Unary::Exp));
        assert_eq!(parse_expr("a >= max(b, exp(c))"), Ok(peak.binary(Binary::LessEqual, a)));
    }

    #[test]
    fn equations_and_statements_name_their_variable() {
        assert_eq!(parse_equation("dtheta/dt = 1"), Ok((Subject::Derivative("theta".into()), 1.0.into())));
        assert_eq!(parse_equation("drive = 1"), Ok((Subject::Name("drive".into()), 1.0.into())));
        assert_eq!(parse_assignment("w += 2"), Ok(Assignment { variable: "w".into(), value: Expr::name("w") + 2.0 }));
    }

    #[test]
    fn faults_say_what_was_expected() {
        assert_eq!(parse_expr("(a + b").unwrap_err(), "expected `)` at the end");
        assert_eq!(parse_expr("a b").unwrap_err(), "expected an operator before `b`");
        assert_eq!(parse_expr("2x").unwrap_err(), "`2x` is not a number");
        assert_eq!(parse_expr("sinh(a)").unwrap_err(), "there is no function `sinh`");
    }
}
