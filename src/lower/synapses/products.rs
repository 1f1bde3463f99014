//! Reads a learning rule's text, and takes its products apart into a factor for each end of a synapse.

use crate::equations::{Binary, Expr};
use crate::error::{Error, Result};
use crate::lower::expressions::expression;
use crate::model::LearningRule;

/// The spikes that arrive, and the target's own.
pub const SPIKES: [&str; 2] = ["x", "y"];

/// An end of a synapse. As a number, it is the place in a pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Source,
    Target,
}

/// `up` or `down`.
pub struct Product {
    /// That of the source, which also has the parameters, and that of the target.
    pub factors: [Expr; 2],
    /// Whether each of [`SPIKES`] is among its factors.
    pub needs: [bool; 2],
}

/// A rule's expressions. Each pair is for the source, then the target.
pub struct Terms {
    /// Names and time constants.
    pub traces: [Vec<(String, Expr)>; 2],
    pub up: Product,
    pub down: Product,
}

impl Terms {
    /// `variables` are those of the target's model, which the rule's own names hide.
    pub fn new(key: &str, rule: &LearningRule, parameters: &[&str], variables: &[&str]) -> Result<Self> {
        let mut own = [parameters, &SPIKES].concat();
        let mut traces = [Vec::new(), Vec::new()];
        for (side, (table, declared)) in
            [("source_traces", &rule.source_traces), ("target_traces", &rule.target_traces)].into_iter().enumerate()
        {
            for (name, tau) in declared {
                let key = format!("{key}.{table}.{name}");
                let tau = expression(&key, tau)?;
                if let Some(unknown) = tau.find_name(&|name| !parameters.contains(&name)) {
                    return Err(Error::unknown(key, "parameter", unknown, parameters));
                } else if own.contains(&&**name) || expression(&key, name).ok() != Some(Expr::name(name)) {
                    return Err(Error::at(key, format!("`{name}` is taken, or is not a name")).help("choose another"));
                }
                own.push(name);
                traces[side].push((name.clone(), tau));
            }
        }
        let is_of = |side: usize, name: &str| {
            name == SPIKES[side]
                || traces[side].iter().any(|(trace, _)| trace == name)
                || (side == 1 && !own.contains(&name))
        };
        let product = |which: &str, text: &Option<String>| {
            let key = format!("{key}.{which}");
            let Some(text) = text else { return Ok(Product { factors: [0.0.into(), 0.0.into()], needs: [true; 2] }) };
            let (expr, known) = (expression(&key, text)?, [&own[..], variables].concat());
            match expr.find_name(&|name| !known.contains(&name)) {
                Some("w") => Err(Error::at(key, "a rule cannot read the weight")
                    .help("`bounds = \"soft\"` makes a change depend on it")),
                Some(name) => Err(Error::unknown(key, "name", name, known)),
                None => Product::new(&expr, is_of).map_err(|(message, help)| Error::at(key, message).help(help)),
            }
        };
        let (up, down) = (product("up", &rule.up)?, product("down", &rule.down)?);
        if rule.up.is_none() && rule.down.is_none() {
            return Err(Error::at(key, "give `up`, `down` or both"));
        }
        Ok(Self { traces, up, down })
    }
}

impl Product {
    /// The error is a reason and a mend.
    fn new(expr: &Expr, is_of: impl Fn(usize, &str) -> bool) -> std::result::Result<Self, (String, &'static str)> {
        let mut factors = expr.factors();
        let needs = SPIKES.map(|spike| factors.contains(&(Binary::Mul, Expr::name(spike))));
        if needs == [false; 2] {
            let message = "it would change every synapse in every step".into();
            return Err((message, "multiply all of it by `x`, the arriving spikes, or by `y`, the target's spike"));
        }
        let mut sides = [Expr::name("lr"), 1.0.into()];
        // Parameters go first, so that the host can multiply them together.
        factors.sort_by_key(|(_, factor)| factor.any_name(&|name| is_of(0, name)));
        for (op, factor) in factors {
            let side = match [0, 1].map(|side| factor.find_name(&|name| is_of(side, name))) {
                [Some(source), Some(target)] => {
                    let message =
                        format!("one factor has both `{source}`, of the source, and `{target}`, of the target");
                    return Err((
                        message,
                        "write a product of factors that each concern one end; `up` and `down` give you two",
                    ));
                }
                [_, target] => usize::from(target.is_some()),
            };
            sides[side] = sides[side].clone().binary(op, factor);
        }
        Ok(Self { factors: sides.map(|side| side.without_singularities()), needs })
    }

    /// Its size if every trace, spike and variable were 1.
    pub fn typical_size(&self, is_parameter: impl Fn(&str) -> bool) -> Expr {
        let mut expr = self.factors[0].clone() * self.factors[1].clone();
        while let Some(name) = expr.find_name(&|name| !is_parameter(name)) {
            expr = expr.replace(name, &1.0.into());
        }
        expr.unary(crate::equations::Unary::Abs)
    }
}
