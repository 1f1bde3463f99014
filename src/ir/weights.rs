//! Initial weights, and the quantum to which a weight is rounded when it is delivered.

use super::ids::FieldId;
use super::kernel::Kernel;
use crate::equations::Node;

/// A rounded weight has at least this many bits below the bound, and at most the second number.
const BITS: [i32; 2] = [20, 29];

/// The quantum is at most this share of the median weight.
pub const PRECISION: f64 = 0.001;

pub enum InitialWeights {
    /// The same in every trial, as stored.
    Given(Vec<f32>),
    /// The first result is the weight in row [`Slot::Source`](super::Slot::Source) and column [`Slot::Index`](super::Slot::Index).
    Drawn(Kernel),
}

impl InitialWeights {
    /// The word of every weight, if a single number was given.
    pub fn as_uniform(&self) -> Option<u32> {
        let Self::Drawn(kernel) = self else { return None };
        if let [Node::Constant(word)] = kernel.tape.nodes[..] { Some(word) } else { None }
    }
}

/// Each trial's rounding of delivered weights: `round(w * scale)` is summed as an integer.
pub struct Quantum {
    /// A power of two.
    pub scale: FieldId,
    /// No rounded weight has a larger magnitude. An integer.
    pub largest: FieldId,
}

impl Quantum {
    /// A median weight of this share of the bound always has a quantum.
    pub const FINEST_MEDIAN: f32 = 4e-6;

    /// The words for `scale` and `largest`, from the largest possible and the median magnitude.
    pub fn words(bound: f32, median: f32) -> std::result::Result<[u32; 2], String> {
        let exponent = |x: f64| libm::ilogb(x.max(1e-60));
        let [coarsest, finest] = BITS.map(|bits| exponent(bound.into()) - bits);
        let quantum = if median > 0.0 { exponent(f64::from(median) * PRECISION).min(coarsest) } else { coarsest };
        if quantum < finest {
            return Err(format!(
                "weights of {median:e} would lose their digits when summed with ones of up to {bound:e}"
            ));
        }
        let scale = libm::scalbn(1.0, -quantum.max(-120));
        Ok([(scale as f32).to_bits(), (f64::from(bound) * scale).ceil() as u32])
    }

    /// The largest magnitude, and the median of those that are not zero.
    pub fn measure(weights: impl Iterator<Item = f32>) -> (f32, f32) {
        let mut sizes: Vec<f32> = weights.map(f32::abs).filter(|size| *size > 0.0).collect();
        let (largest, middle) = (sizes.iter().copied().fold(0.0, f32::max), sizes.len() / 2);
        (largest, if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(middle, f32::total_cmp).1 })
    }
}

/// An exact sum of rounded weights as `f32`. It goes in pieces that `f32` holds exactly, because devices round a
/// conversion differently. Below 2^48 the result is the nearest `f32`.
pub fn sum_to_f32(sum: i64) -> f32 {
    const PIECE: f32 = (1 << 24) as f32;
    let [high, middle, low] = [sum >> 48, (sum >> 24) & 0xff_ffff, sum & 0xff_ffff].map(|piece| piece as i32 as f32);
    (high * PIECE + middle) * PIECE + low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantum_follows_the_bound_and_the_median() {
        let quantum = |bound, median| 1.0 / f32::from_bits(Quantum::words(bound, median).unwrap()[0]);
        assert_eq!(quantum(1.0, 0.5), 2f32.powi(-20));
        assert_eq!(quantum(0.003, 0.0015), 2f32.powi(-29));
        assert_eq!(quantum(1.0, 1e-4), 2f32.powi(-24));
        assert_eq!(quantum(1.0, 2e-6), 2f32.powi(-29));
        assert!(Quantum::words(1.999_999_9, 2e-6).unwrap()[1] <= 1 << 30);
        assert!(Quantum::words(1.0, 1e-6).is_err());
    }

    #[test]
    fn sums_convert_to_the_nearest_float() {
        for sum in [0, 1, -1, 16_777_217, -16_777_219, i64::from(i32::MAX), (1 << 47) + (1 << 23) + 1, -(1 << 40) - 3] {
            assert_eq!(sum_to_f32(sum).to_bits(), (sum as f32).to_bits(), "{sum}");
        }
    }
}
