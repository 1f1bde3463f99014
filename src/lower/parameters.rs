//! The parameters of one input, population or rule, and expressions of them worked out in `f64`.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::schedule::Schedule;
use crate::equations::{Expr, matrix_exprel};
use crate::error::{Error, Result};
use crate::ir::Table;

#[derive(Clone)]
pub struct Parameter {
    /// Where the user gave its value, or would give it.
    pub key: String,
    pub base: Table<f64>,
    pub schedule: Schedule,
    /// Where a phase changes it, or a parameter that it is derived from.
    pub changed_at: Option<String>,
    /// Its default, if that applies. It follows this until its own schedule begins, which starts from `base`.
    pub formula: Option<Expr>,
}

impl Parameter {
    pub fn new(key: &str, base: Table<f64>) -> Self {
        Self { key: key.into(), base, schedule: Schedule::default(), changed_at: None, formula: None }
    }

    /// Whether it is the same in every episode.
    pub fn is_constant(&self) -> bool {
        self.changed_at.is_none()
    }

    /// Its formula, where phases matter and its own schedule has not begun.
    fn followed_at(&self, episode: Option<u32>) -> Option<&Expr> {
        self.formula
            .as_ref()
            .filter(|_| !self.is_constant() && !episode.is_some_and(|now| self.schedule.has_begun(now)))
    }

    fn at(&self, episode: Option<u32>) -> Table<f64> {
        let Some(now) = episode.map(|episode| self.schedule.at(episode)) else { return self.base.clone() };
        self.base.map(|base| if now.scale == 0.0 { now.offset } else { now.scale * base + now.offset })
    }
}

/// A matrix, and the first row of its `exprel`.
type Solved = (Arc<[Expr]>, Vec<Table<f64>>);

pub struct Parameters {
    /// The key of their owner.
    pub key: String,
    by_name: IndexMap<String, Parameter>,
    /// The first and last episode of each phase. A parameter's extremes lie there.
    phase_ends: Vec<u32>,
    /// Many coefficients share each matrix, and no phase changes one.
    solved: Mutex<Vec<Solved>>,
}

impl Parameters {
    pub fn new(key: &str, phase_ends: Vec<u32>) -> Self {
        Self { key: key.into(), by_name: IndexMap::new(), phase_ends, solved: Mutex::default() }
    }

    pub fn insert(&mut self, name: &str, mut parameter: Parameter) {
        parameter.base = parameter.base.as_uniform().map_or(parameter.base, Table::uniform);
        self.by_name.insert(name.into(), parameter);
    }

    /// Gives other values to a parameter that no phase changes, and so to those that are derived from it.
    pub fn replace(&mut self, name: &str, base: Table<f64>) {
        let index = self.by_name.get_index_of(name).expect("it is one of them");
        self.by_name[index] = Parameter::new(&self.by_name[index].key, base);
        for later in index + 1..self.by_name.len() {
            if let Some(formula) = &self.by_name[later].formula {
                self.by_name[later].base = self.evaluate(formula, self.by_name[later].schedule.start());
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Parameter> {
        self.by_name.get(name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.by_name.keys().map(String::as_str).collect()
    }

    /// Where a phase changes the value of `expr`, if one does.
    pub fn changed_at(&self, expr: &Expr) -> Option<&str> {
        let key = |name: &str| self.get(name)?.changed_at.as_deref();
        key(expr.find_name(&|name| key(name).is_some())?)
    }

    /// `expr` names parameters only. With no episode, they have their values from before any phase.
    pub fn evaluate(&self, expr: &Expr, episode: impl Into<Option<u32>>) -> Table<f64> {
        let episode = episode.into();
        match expr {
            Expr::Number(x) => Table::uniform(*x),
            Expr::Name(name) => {
                let parameter = &self.by_name[&**name];
                let formula = parameter.followed_at(episode);
                formula.map_or_else(|| parameter.at(episode), |formula| self.evaluate(formula, episode))
            }
            Expr::MatrixExprel(matrix, entry) => {
                let mut solved = self.solved.lock().unwrap_or_else(PoisonError::into_inner);
                let index = solved
                    .iter()
                    .position(|(known, _)| Arc::ptr_eq(known, matrix) || known == matrix)
                    .unwrap_or_else(|| {
                        let entries: Vec<_> = matrix.iter().map(|entry| self.evaluate(entry, episode)).collect();
                        let first_row = |cell: &[f64]| matrix_exprel(cell)[..matrix.len().isqrt()].to_vec();
                        solved.push((matrix.clone(), Table::combine(&entries, first_row)));
                        solved.len() - 1
                    });
                solved[index].1[*entry].clone()
            }
            Expr::Where(parts) => {
                let parts = parts.each_ref().map(|part| self.evaluate(part, episode));
                // A condition with no value passes that on.
                let chosen = |condition: f64| if condition.is_nan() { 0 } else { 1 + usize::from(condition == 0.0) };
                Table::combine(&parts, |cell| vec![cell[chosen(cell[0])]]).remove(0)
            }
            Expr::Unary(op, x) => self.evaluate(x, episode).map(|x| op.evaluate(x)),
            Expr::Binary(op, x, y) => {
                self.evaluate(x, episode).zip(&self.evaluate(y, episode), |x, y| op.evaluate(x, y))
            }
        }
    }

    /// What `expr` comes to at its extremes in time, each with its episode.
    fn extremes<'a>(&'a self, expr: &'a Expr) -> impl Iterator<Item = (u32, Table<f64>)> + 'a {
        let count = if self.changed_at(expr).is_some() { usize::MAX } else { 1 };
        self.phase_ends.iter().take(count).map(|&episode| (episode, self.evaluate(expr, episode)))
    }

    pub fn largest(&self, expr: &Expr) -> f64 {
        self.extremes(expr).flat_map(|(_, table)| table.values().to_vec()).fold(f64::NEG_INFINITY, f64::max)
    }

    /// The largest value over time, for each trial and neuron.
    pub fn peaks(&self, expr: &Expr) -> Table<f64> {
        self.extremes(expr).fold(Table::uniform(f64::NEG_INFINITY), |peaks, (_, table)| peaks.zip(&table, f64::max))
    }

    /// Checks `expr` in every trial, neuron and phase. A fault is laid at the key of the parameter `blamed`.
    pub fn require(
        &self,
        blamed: &str,
        expr: &Expr,
        allowed: impl Fn(f64) -> bool,
        message: impl Fn(f64) -> String,
    ) -> Result<()> {
        for (episode, table) in self.extremes(expr) {
            if let Some(&value) = table.values().iter().find(|value| !allowed(**value)) {
                let key = self.changed_by(blamed, episode).or(self.get(blamed).map(|parameter| &*parameter.key));
                let key = key.unwrap_or(&self.key);
                return Err(Error::at(key, message(value)));
            }
        }
        Ok(())
    }

    /// The key of a phase that has changed a parameter by an episode.
    fn changed_by(&self, name: &str, episode: u32) -> Option<&str> {
        let parameter = self.get(name)?;
        match parameter.followed_at(Some(episode)) {
            Some(formula) => {
                self.changed_by(formula.find_name(&|name| self.changed_by(name, episode).is_some())?, episode)
            }
            None => parameter.changed_at.as_deref().filter(|_| parameter.schedule.has_begun(episode)),
        }
    }

    pub fn require_positive(&self, name: &str) -> Result<()> {
        self.require(name, &Expr::name(name), |x| x > 0.0, |x| format!("must be above 0, but is {x}"))
    }

    pub fn require_not_negative(&self, name: &str) -> Result<()> {
        self.require(name, &Expr::name(name), |x| x >= 0.0, |x| format!("must not be negative, but is {x}"))
    }
}
