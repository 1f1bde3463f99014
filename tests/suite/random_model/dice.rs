//! Seeded choices.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use spikelet::model::Value;

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.0.random_bool(chance)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low..high)
    }

    pub fn list(&mut self, count: usize, low: f64, high: f64) -> Vec<f64> {
        (0..count).map(|_| self.between(low, high)).collect()
    }

    /// A value of any form, mostly between `low` and `high`.
    pub fn value(&mut self, count: usize, low: f64, high: f64) -> Value {
        match self.below(8) {
            0 => self.list(count, low, high).into(),
            1 => Value::uniform(low, high),
            2 => Value::uniform(low, high).shared(),
            3 => Value::normal((low + high) / 2.0, (high - low) / 12.0),
            4 => Value::lognormal(high.abs().max(1e-3).ln() - 1.0, 0.5).clip(low, high),
            _ => self.between(low, high).into(),
        }
    }
}
