//! The parameters of one input, population or rule, and expressions of them worked out in `f64`.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::table::Table;
use super::variations::Course;
use crate::equations::{Expr, matrix_exprel};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Parameter {
    /// Where the user gave its value, or would give it.
    pub key: String,
    pub base: Table<f64>,
    pub course: Course,
    /// Where a phase changes it.
    pub changed_at: Option<String>,
}

impl Parameter {
    pub fn new(key: &str, base: Table<f64>) -> Self {
        Self { key: key.into(), base, course: Course::default(), changed_at: None }
    }

    fn at(&self, episode: Option<u32>) -> Table<f64> {
        let Some(now) = episode.map(|episode| self.course.at(episode)) else { return self.base.clone() };
        self.base.map(|base| if now.scale == 0.0 { now.offset } else { now.scale * base + now.offset })
    }
}

/// A matrix, and the first row of its `exprel`.
type Solved = (Arc<[Expr]>, Vec<Table<f64>>);

pub(super) struct Parameters {
    /// The key of their owner.
    pub key: String,
    by_name: IndexMap<String, Parameter>,
    /// The first and last episode of each phase. A parameter's extremes lie there.
    landmarks: Vec<u32>,
    /// Many coefficients share each matrix, and no phase changes one.
    solved: Mutex<Vec<Solved>>,
}

impl Parameters {
    pub fn new(key: &str, landmarks: Vec<u32>) -> Self {
        Self { key: key.into(), by_name: IndexMap::new(), landmarks, solved: Mutex::default() }
    }

    pub fn insert(&mut self, name: &str, mut parameter: Parameter) {
        parameter.base = parameter.base.as_uniform().map_or(parameter.base, Table::uniform);
        self.by_name.insert(name.into(), parameter);
    }

    pub fn get(&self, name: &str) -> Option<&Parameter> {
        self.by_name.get(name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.by_name.keys().map(String::as_str).collect()
    }

    pub fn any_in(&self, expr: &Expr, test: impl Fn(&Parameter) -> bool) -> bool {
        expr.any_name(&|name| self.get(name).is_some_and(&test))
    }

    /// `expr` names parameters only. With no episode, they have their values from before any phase.
    pub fn evaluate(&self, expr: &Expr, episode: impl Into<Option<u32>>) -> Table<f64> {
        let episode = episode.into();
        match expr {
            Expr::Number(x) => Table::uniform(*x),
            Expr::Name(name) => self.by_name[&**name].at(episode),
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
        let count = if self.any_in(expr, |parameter| !parameter.course.is_level()) { usize::MAX } else { 1 };
        self.landmarks.iter().take(count).map(|&episode| (episode, self.evaluate(expr, episode)))
    }

    pub fn largest(&self, expr: &Expr) -> f64 {
        self.extremes(expr).flat_map(|(_, table)| table.values().to_vec()).fold(f64::NEG_INFINITY, f64::max)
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
                let key = self.get(blamed).map_or(&self.key, |parameter| match &parameter.changed_at {
                    Some(key) if parameter.course.has_begun(episode) => key,
                    _ => &parameter.key,
                });
                return Err(Error::at(key, message(value)));
            }
        }
        Ok(())
    }

    pub fn require_not_negative(&self, name: &str) -> Result<()> {
        self.require(name, &Expr::name(name), |x| x >= 0.0, |x| format!("must not be negative, but is {x}"))
    }
}
