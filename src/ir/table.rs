//! Values that may differ between trials, between elements, both or neither.

use rayon::prelude::*;

/// An axis of length 1 stands for every trial, or every element.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<T> {
    trials: usize,
    elements: usize,
    values: Vec<T>,
}

impl<T: Copy + PartialEq> Table<T> {
    pub fn uniform(value: T) -> Self {
        Self { trials: 1, elements: 1, values: vec![value] }
    }

    pub fn from_fn(trials: usize, elements: usize, value: impl Fn(usize, usize) -> T) -> Self {
        let cells = (0..trials).flat_map(|trial| (0..elements).map(move |element| (trial, element)));
        Self { trials, elements, values: cells.map(|(trial, element)| value(trial, element)).collect() }
    }

    pub fn get(&self, trial: usize, element: usize) -> T {
        self.values[trial.min(self.trials - 1) * self.elements + element.min(self.elements - 1)]
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// One value for each trial, from those of its elements.
    pub fn reduce_elements(&self, f: impl Fn(T, T) -> T) -> Self {
        let values = self.values.chunks(self.elements).filter_map(|row| row.iter().copied().reduce(&f)).collect();
        Self { trials: self.trials, elements: 1, values }
    }

    pub fn as_uniform(&self) -> Option<T> {
        self.values.iter().all(|value| *value == self.values[0]).then(|| self.values[0])
    }

    pub fn varies_by_element(&self) -> bool {
        self.elements > 1
    }

    pub fn map<U>(&self, f: impl Fn(T) -> U) -> Table<U> {
        Table { trials: self.trials, elements: self.elements, values: self.values.iter().map(|x| f(*x)).collect() }
    }

    /// Applies `f` to the values of all `tables` for each trial and element, and returns a table for each of its results.
    pub fn combine(tables: &[Self], f: impl Fn(&[T]) -> Vec<T> + Sync) -> Vec<Self>
    where
        T: Send + Sync,
    {
        let (trials, elements) =
            tables.iter().fold((1, 1), |(t, e), table| (table.trials.max(t), table.elements.max(e)));
        let cell = |at: usize| f(&Vec::from_iter(tables.iter().map(|table| table.get(at / elements, at % elements))));
        let cells: Vec<Vec<T>> = (0..trials * elements).into_par_iter().with_min_len(256).map(cell).collect();
        (0..cells[0].len())
            .map(|k| Self { trials, elements, values: cells.iter().map(|cell| cell[k]).collect() })
            .collect()
    }

    pub fn try_map<U, E>(&self, f: impl Fn(T) -> Result<U, E>) -> Result<Table<U>, E> {
        let values = self.values.iter().map(|x| f(*x)).collect::<Result<_, E>>()?;
        Ok(Table { trials: self.trials, elements: self.elements, values })
    }

    pub fn zip<O: Copy + PartialEq, U: Copy + PartialEq>(&self, other: &Table<O>, f: impl Fn(T, O) -> U) -> Table<U> {
        Table::from_fn(self.trials.max(other.trials), self.elements.max(other.elements), |trial, element| {
            f(self.get(trial, element), other.get(trial, element))
        })
    }
}
