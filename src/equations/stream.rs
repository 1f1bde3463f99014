//! Takes a key and a row, and gives a sequence of random numbers on the host.

use super::op::Direct;
use super::random::threefry;

/// What Threefry is keyed with.
pub type Key = [u32; 2];

/// The many draws that make one row of wiring: SplitMix64 (Steele, Lea and Flood, 2014), started by Threefry.
pub struct Stream(u64);

impl Stream {
    pub fn new(key: Key, row: usize) -> Self {
        let [low, high] = threefry(&mut Direct, key, [row as u32, 0]);
        Self(u64::from(high) << 32 | u64::from(low))
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, end: u32) -> u32 {
        ((u128::from(self.next()) * u128::from(end)) >> 64) as u32
    }

    /// Above 0 and up to 1.
    pub fn unit(&mut self) -> f64 {
        ((self.next() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}
