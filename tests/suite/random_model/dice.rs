//! Seeded choices, which are noted so that they can be changed and made again.

use std::collections::BTreeMap;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use spikelet::model::Value;

/// The outcomes of the choices, for each [part](Dice::begin). Zero is the plainest: the first option, or no.
pub type Choices = BTreeMap<String, Vec<f64>>;

enum Source {
    Random(Box<TestRng>),
    Replay(Choices),
}

pub struct Dice {
    source: Source,
    part: String,
    made: Choices,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self::from_source(Source::Random(
            TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)).into(),
        ))
    }

    /// Makes these choices again, each as nearly as its range allows. A missing one is zero.
    pub fn replaying(choices: Choices) -> Self {
        Self::from_source(Source::Replay(choices))
    }

    fn from_source(source: Source) -> Self {
        Self { source, part: String::new(), made: Choices::from([(String::new(), Vec::new())]) }
    }

    /// Notes what follows under this name, so that a replay with fewer choices in one part leaves the others in place.
    pub fn begin(&mut self, part: &str) {
        self.part = part.into();
        self.made.entry(part.into()).or_default();
    }

    pub fn into_choices(self) -> Choices {
        self.made
    }

    fn choose(&mut self, draw: impl FnOnce(&mut TestRng) -> f64, least: f64, most: f64) -> f64 {
        let made = self.made.get_mut(&self.part).unwrap();
        let choice = match &mut self.source {
            Source::Random(generator) => draw(generator),
            Source::Replay(choices) => {
                let noted = choices.get(&self.part).and_then(|part| part.get(made.len()));
                noted.copied().unwrap_or(0.0).clamp(least, most)
            }
        };
        made.push(choice);
        choice
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.choose(|generator| generator.random_range(0..end) as f64, 0.0, (end - 1) as f64) as usize
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.choose(|generator| generator.random_bool(chance).into(), 0.0, 1.0) == 1.0
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.choose(|generator| generator.random_range(low..high), low, high)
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
