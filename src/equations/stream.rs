//! Takes a key and a row, and gives a sequence of random numbers on the host.

use super::op::Direct;
use super::random::threefry;

/// What Threefry is keyed with.
pub type Key = [u32; 2];

/// The many draws that make one row of wiring: SplitMix64 (Steele, Lea and Flood, 2014), started by Threefry.
#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

    pub fn new(key: Key, row: usize) -> Self {
        let [low, high] = threefry(&mut Direct, key, [row as u32, 0]);
        Self(u64::from(high) << 32 | u64::from(low))
    }

    /// The stream as it will be after so many draws.
    pub fn after(self, draws: usize) -> Self {
        Self(self.0.wrapping_add(Self::INCREMENT.wrapping_mul(draws as u64)))
    }

    #[inline]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(Self::INCREMENT);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    #[inline]
    pub fn below(&mut self, end: u32) -> u32 {
        ((u128::from(self.next()) * u128::from(end)) >> 64) as u32
    }

    /// Above 0 and up to 1.
    pub fn unit(&mut self) -> f64 {
        ((self.next() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}
