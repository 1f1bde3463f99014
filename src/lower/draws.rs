//! Decides which random numbers go to what.
//!
//! A key depends on the seed, the trial's repeat and the name of the thing drawn, so adding to a model or changing
//! the batch moves no other draw.

use std::convert::Infallible;

use fearless_simd::{Level, dispatch};
use rand::seq::SliceRandom;

use crate::equations::random::{self, NORMAL_REACH, threefry};
use crate::equations::simd::{LANES, Wide};
use crate::equations::{Arithmetic, Direct, Key, Op, math};
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{Distribution, Draw};

#[derive(Clone, Copy)]
pub struct Draws {
    pub seed: u64,
    pub first_trial: usize,
    pub trials: usize,
    /// Trials for each point of the sweep.
    pub repeats: usize,
}

impl Draws {
    /// A trial's number within its point of the sweep.
    pub fn repeat(&self, trial: usize) -> usize {
        (self.first_trial + trial) % self.repeats
    }

    fn stream(&self, name: &str) -> Key {
        let halves = |x: u64| [x as u32, (x >> 32) as u32];
        threefry(&mut Direct, halves(self.seed), halves(xxhash_rust::xxh3::xxh3_64(name.as_bytes())))
    }

    /// Each trial's key for the thing called `name`.
    pub fn keys(&self, name: &str, shared: bool) -> Table<Key> {
        let stream = self.stream(name);
        Table::from_fn(if shared { 1 } else { self.trials }, 1, |trial, _| {
            threefry(&mut Direct, stream, if shared { [0, 1] } else { [self.repeat(trial) as u32, 0] })
        })
    }

    /// Shuffles the samples of one pass through a phase.
    pub fn shuffle(&self, phase: usize, pass: usize, samples: &mut [u32]) {
        let key = threefry(&mut Direct, self.stream("order"), [phase as u32, pass as u32]);
        samples.shuffle(&mut Counter { key, count: 0 });
    }
}

/// A draw for each of `size` neurons, under each of the `keys`.
pub fn table(key: &str, from: Draw, keys: &Table<Key>, size: usize) -> Result<Table<f64>> {
    range(key, from)?;
    Ok(Table::from_fn(keys.values().len(), size, |trial, neuron| {
        f32::from_bits(draw(&mut Direct, from, keys.get(trial, 0), [neuron as u32, 0])).into()
    }))
}

#[inline(always)]
pub fn draw<A: Arithmetic>(a: &mut A, from: Draw, key: [A::Word; 2], counter: [A::Word; 2]) -> A::Word {
    let bits = threefry(a, key, counter);
    let mut value = match from.distribution {
        Distribution::Uniform(low, high) => random::uniform(a, bits[0], low, high),
        Distribution::Normal(mean, deviation) => random::normal(a, bits, mean, deviation),
        Distribution::LogNormal(mean, deviation) => {
            let logarithm = random::normal(a, bits, mean, deviation);
            math::exp(a, logarithm)
        }
    };
    let [low, high] = from.clip;
    if low.is_finite() {
        value = a.with_number(Op::Max, value, low);
    }
    if high.is_finite() {
        value = a.with_number(Op::Min, value, high);
    }
    value
}

/// Fills `words` with the draws for the counters `[first, 0]`, `[first + 1, 0]` and so on.
pub fn fill(from: Draw, key: Key, first: u32, words: &mut [u32]) {
    dispatch!(Level::new(), simd => {
        let wide = &mut Wide(simd);
        let (key, zero) = ([wide.constant(key[0]), wide.constant(key[1])], wide.constant(0));
        let mut counters = wide.load(std::array::from_fn(|lane| first.wrapping_add(lane as u32)));
        for words in words.chunks_mut(LANES) {
            let drawn = draw(wide, from, key, [counters, zero]);
            words.copy_from_slice(&wide.store(drawn)[..words.len()]);
            counters = wide.with_bits(Op::IntAdd, counters, LANES as u32);
        }
    });
}

/// Draws that are the same for every seed, so that what is decided from them is too.
pub fn sample(from: Draw) -> impl ExactSizeIterator<Item = f32> {
    (0..1001).map(move |k| f32::from_bits(draw(&mut Direct, from, [0, 0], [k, 0])))
}

/// The share of the draws that pass `test`.
pub fn share(from: Draw, test: impl Fn(f64) -> bool) -> f64 {
    sample(from).filter(|x| test(f64::from(*x))).count() as f64 / sample(from).len() as f64
}

/// The lowest and highest possible draws.
pub fn range(key: &str, from: Draw) -> Result<[f64; 2]> {
    const NEGATIVE: &str = "the standard deviation must not be negative";
    let normal = |mean: f64, deviation: f64| [mean - NORMAL_REACH * deviation, mean + NORMAL_REACH * deviation];
    let (ends, fault) = match from.distribution {
        Distribution::Uniform(low, high) => ([low, high], "`uniform` must give the low end first"),
        Distribution::Normal(mean, deviation) => (normal(mean, deviation), NEGATIVE),
        Distribution::LogNormal(mean, deviation) => (normal(mean, deviation).map(libm::exp), NEGATIVE),
    };
    let [low, high] = from.clip;
    let clipped = ends.map(|end| end.max(low).min(high));
    let unclipped =
        if let Distribution::LogNormal(mean, deviation) = from.distribution { normal(mean, deviation) } else { ends };
    match unclipped.into_iter().chain(clipped).find(|end| !in_range(*end)) {
        Some(end) => Err(Error::at(key, out_of_range(end))),
        None if ends[0] > ends[1] => Err(Error::at(key, fault)),
        None if low <= high => Ok(clipped),
        None => Err(Error::at(key, "`clip` must give the low end first")),
    }
}

/// Lets `rand` draw from Threefry.
struct Counter {
    key: Key,
    count: u32,
}

impl rand::TryRng for Counter {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        self.try_next_u64().map(|bits| bits as u32)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        self.count = self.count.wrapping_add(1);
        let [low, high] = threefry(&mut Direct, self.key, [self.count, 0]);
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_in_bulk_equal_single_ones() {
        use Distribution::{LogNormal, Normal, Uniform};
        for distribution in [Uniform(0.0, 3.0), Normal(1.5, 0.75), LogNormal(0.0, 30.0)] {
            for clip in [[f64::NEG_INFINITY, f64::INFINITY], [0.1, 2.0]] {
                let (from, key, first) = (Draw { distribution, clip, shared: true }, [1, 2], 77);
                let mut words = vec![0; 100 * LANES + 5];
                fill(from, key, first, &mut words);
                for (counter, word) in (first..).zip(words) {
                    assert_eq!(word, draw(&mut Direct, from, key, [counter, 0]), "{from:?} at {counter}");
                }
            }
        }
    }
}
