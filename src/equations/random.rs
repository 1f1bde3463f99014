//! Counter-based randomness: a draw is a function of a key and a counter, so there is no state to save or share.

use super::math::{self, ROUNDER};
use super::op::{Arithmetic, ONE, Op, TRUE};

/// The largest mean count in a step. Beyond it, the chance of no spike is too small for `f32`.
pub const MAX_POISSON_MEAN: f64 = 64.0;
/// No normal draw lies further from its mean, in standard deviations.
pub const NORMAL_REACH: f64 = 5.65;

/// Threefry-2x32 with 13 rounds (Salmon, Moraes, Dror and Shaw, 2011).
#[inline(always)]
pub fn threefry<A: Arithmetic>(a: &mut A, key: [A::Word; 2], counter: [A::Word; 2]) -> [A::Word; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    let parity = a.op(Op::Xor, key[0], key[1]);
    let keys = [key[0], key[1], a.with_bits(Op::Xor, parity, 0x1bd1_1bda)];
    let [mut x, mut y] = [a.op(Op::IntAdd, counter[0], key[0]), a.op(Op::IntAdd, counter[1], key[1])];
    for round in 0..13 {
        x = a.op(Op::IntAdd, x, y);
        let rotated = a.with_bits(Op::RotateLeft, y, ROTATIONS[round % 8]);
        y = a.op(Op::Xor, rotated, x);
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            let numbered = a.with_bits(Op::IntAdd, keys[(injection + 1) % 3], injection as u32);
            x = a.op(Op::IntAdd, x, keys[injection % 3]);
            y = a.op(Op::IntAdd, y, numbered);
        }
    }
    [x, y]
}

/// Uniform from 1 to just under 2.
#[inline(always)]
fn one_to_two<A: Arithmetic>(a: &mut A, bits: A::Word) -> A::Word {
    let fraction = a.with_bits(Op::ShiftRight, bits, 9);
    a.with_bits(Op::Or, fraction, ONE)
}

#[inline(always)]
pub fn uniform<A: Arithmetic>(a: &mut A, bits: A::Word, low: f64, high: f64) -> A::Word {
    let shifted = one_to_two(a, bits);
    let unit = a.with_number(Op::Sub, shifted, 1.0);
    let stretched = a.with_number(Op::Mul, unit, high - low);
    let value = a.with_number(Op::Add, stretched, low);
    a.with_number(Op::Min, value, high)
}

/// By Box and Muller's method.
#[inline(always)]
pub fn normal<A: Arithmetic>(a: &mut A, bits: [A::Word; 2], mean: f64, deviation: f64) -> A::Word {
    let [first, second] = [one_to_two(a, bits[0]), one_to_two(a, bits[1])];
    let two = a.number(2.0);
    let chance = a.op(Op::Sub, two, first);
    let log = math::log(a, chance);
    let square = a.with_number(Op::Mul, log, -2.0);
    let positive = a.with_number(Op::Max, square, 1e-20);
    let inverse = math::inverse_sqrt(a, positive);
    let radius = a.op(Op::Mul, square, inverse);
    let turn = a.with_number(Op::Sub, second, 1.5);
    let sine = math::sin_pi(a, turn);
    let standard = a.op(Op::Mul, radius, sine);
    let scaled = a.with_number(Op::Mul, standard, deviation);
    a.with_number(Op::Add, scaled, mean)
}

/// How many thresholds a Poisson count needs: those of all counts whose chance shows in 32 bits.
pub fn poisson_reach(mean: f64) -> usize {
    let (mut count, mut chance) = (1, mean * libm::exp(-mean));
    while (count as f64) < mean || chance * mean / (count + 1) as f64 >= libm::exp2(-34.0) {
        count += 1;
        chance *= mean / count as f64;
    }
    count
}

/// Falling thresholds, of which the kth is 2^32 times the chance of more than k spikes.
/// The number of them that lie above a random word is Poisson distributed.
pub fn poisson_thresholds<A: Arithmetic>(a: &mut A, mean: A::Word, reach: usize) -> Vec<A::Word> {
    let negated = a.with_number(Op::Mul, mean, -1.0);
    let mut chance = math::exp(a, negated);
    let mut chances = vec![fixed_point(a, chance)];
    for count in 1..=reach {
        let ratio = a.with_number(Op::Mul, mean, 1.0 / count as f64);
        chance = a.op(Op::Mul, chance, ratio);
        chances.push(fixed_point(a, chance));
    }
    // Each tail is summed from its own end, so that what rounding loses falls to the likeliest count.
    let mut thresholds = chances[1..].to_vec();
    for k in (0..reach - 1).rev() {
        thresholds[k] = a.op(Op::IntAdd, thresholds[k], thresholds[k + 1]);
    }
    let mut rest = a.constant(TRUE);
    for (k, threshold) in thresholds.iter_mut().enumerate() {
        rest = a.op(Op::IntSub, rest, chances[k]);
        let above_mean = a.with_number(Op::Less, mean, (k + 1) as f64);
        *threshold = a.select(above_mean, *threshold, rest);
    }
    thresholds
}

/// `chance * 2^32`, rounded, in two halves.
fn fixed_point<A: Arithmetic>(a: &mut A, chance: A::Word) -> A::Word {
    let scaled = a.with_number(Op::Mul, chance, 65_536.0);
    let high = a.with_bits(Op::Add, scaled, ROUNDER.to_bits());
    let whole = a.with_bits(Op::Sub, high, ROUNDER.to_bits());
    let rest = a.op(Op::Sub, scaled, whole);
    let rest = a.with_number(Op::Mul, rest, 65_536.0);
    let low = a.with_bits(Op::Add, rest, ROUNDER.to_bits());
    let (high, low) = (a.with_bits(Op::ShiftLeft, high, 16), a.with_bits(Op::IntSub, low, ROUNDER.to_bits()));
    a.op(Op::IntAdd, high, low)
}

#[cfg(test)]
mod tests {
    use super::super::{Direct, word};
    use super::*;

    #[test]
    fn threefry_gives_the_published_answers() {
        assert_eq!(threefry(&mut Direct, [0, 0], [0, 0]), [0x9d1c_5ec6, 0x8bd5_0731]);
        assert_eq!(threefry(&mut Direct, [TRUE; 2], [TRUE; 2]), [0xfd36_d048, 0x2d17_272c]);
    }

    #[test]
    fn thresholds_have_the_mean_and_variance_asked_for() {
        for mean in [1e-5, 0.01, 0.999, 1.0, 2.0, 20.5, MAX_POISSON_MEAN] {
            let thresholds = poisson_thresholds(&mut Direct, word(mean), poisson_reach(mean));
            assert!(thresholds.is_sorted_by(|a, b| a >= b));
            let tails = thresholds.iter().map(|&threshold| f64::from(threshold) / 2f64.powi(32));
            let first: f64 = tails.clone().sum();
            let second: f64 = tails.enumerate().map(|(k, tail)| (2 * k + 1) as f64 * tail).sum();
            // Chances are multiples of 2^-32, which shows at the smallest mean.
            let slack = 2e-5 * mean + 2f64.powi(-32);
            assert!((first - mean).abs() < slack, "mean {first}, not {mean}");
            assert!((second - first * first - mean).abs() < slack, "variance at {mean}");
        }
    }

    #[test]
    fn a_longer_table_only_adds_zeros() {
        let mut short = poisson_thresholds(&mut Direct, word(0.3), poisson_reach(0.3));
        short.resize(100, 0);
        assert_eq!(short, poisson_thresholds(&mut Direct, word(0.3), 100));
        assert_eq!(poisson_thresholds(&mut Direct, 0, 3), [0; 3]);
    }

    #[test]
    fn normal_draws_have_the_moments_of_a_normal() {
        let draw = |bits| f64::from(f32::from_bits(normal(&mut Direct, bits, 0.0, 1.0)));
        let draws: Vec<f64> = (0..400_000).map(|k| draw(threefry(&mut Direct, [1, 2], [k, 0]))).collect();
        for (power, expected, slack) in [(1, 0.0, 0.006), (2, 1.0, 0.009), (4, 3.0, 0.06)] {
            let moment = draws.iter().map(|x| x.powi(power)).sum::<f64>() / draws.len() as f64;
            assert!((moment - expected).abs() < slack, "moment {power} is {moment}");
        }
        assert!((5.6..NORMAL_REACH).contains(&draw([TRUE, TRUE])));
    }
}
