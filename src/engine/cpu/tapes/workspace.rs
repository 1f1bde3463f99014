//! What all programs on one arena share: the processor, and the buffers of their constants and temporaries.

use std::collections::HashMap;

use fearless_simd::Level;

use crate::engine::cpu::layout::{Allocator, BLOCK, Buffer};
use crate::engine::cpu::vector::Vector;

/// What the engine may use.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    /// The instruction set.
    pub level: Level,
    /// If false, all tapes are interpreted.
    pub generates_code: bool,
}

impl Default for Processor {
    fn default() -> Self {
        Self { level: Level::new(), generates_code: true }
    }
}

pub struct Workspace {
    pub processor: Processor,
    pub arena: Allocator,
    constants: HashMap<u32, Buffer>,
    temporaries: Vec<Buffer>,
    spare: Option<Buffer>,
}

impl Workspace {
    pub fn new(processor: Processor) -> Self {
        Self { processor, arena: Allocator::default(), constants: HashMap::new(), temporaries: Vec::new(), spare: None }
    }

    /// One that is zero but for the constants.
    pub fn new_arena(&self) -> Vec<Vector> {
        let mut arena = vec![Vector::ZERO; self.arena.vectors];
        self.constants.iter().for_each(|(bits, buffer)| buffer.fill(&mut arena, *bits));
        arena
    }

    pub(super) fn constant(&mut self, bits: u32) -> Buffer {
        *self.constants.entry(bits).or_insert_with(|| self.arena.repeating(1))
    }

    /// For what one instruction hands to the next.
    pub(super) fn spare(&mut self) -> Buffer {
        *self.spare.get_or_insert_with(|| self.arena.repeating(BLOCK))
    }

    pub(super) fn temporary(&mut self, number: usize) -> Buffer {
        while self.temporaries.len() <= number {
            self.temporaries.push(self.arena.repeating(BLOCK));
        }
        self.temporaries[number]
    }
}
