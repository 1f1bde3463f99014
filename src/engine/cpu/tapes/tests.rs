//! Random tapes on awkward words give the same bits as machine code, interpreted, and one word at a time.

use std::slice::from_ref;

use super::program::Program;
use super::workspace::{Processor, Workspace};
use crate::engine::cpu::layout::{BLOCK, Buffer};
use crate::engine::cpu::vector::{self, WIDTH};
use crate::equations::{Node, Op, SMALLEST, Stream, Tape, Value};

const VECTORS: usize = 2 * BLOCK + 8;
/// The first slots are stored to. Of the last two, one repeats after a block and one after a vector.
const SLOTS: usize = 8;
const STORED: u32 = 6;

/// Products of these lie on both sides of the flush, and sums on both sides of what absorbs one.
fn awkward_word(random: &mut Stream) -> u32 {
    let exponents = [-149, -103, -78, -77, -52, -51, 0, 127, 128];
    let special = match random.below(12) as usize {
        9 => 0,
        10 => return random.below(40),
        11 => return random.below(u32::MAX),
        choice => (2f64.powi(exponents[choice]) as f32).to_bits(),
    };
    special.saturating_sub(random.below(2)) | random.below(2) << 31
}

fn random_tape(random: &mut Stream) -> Tape<usize> {
    let mut nodes = Vec::from_iter((0..SLOTS).map(Node::Load));
    nodes.extend((0..6).map(|_| Node::Constant(awkward_word(random))));
    for _ in 0..random.below(40) {
        let [a, b, c] = [(); 3].map(|()| Value(random.below(nodes.len() as u32) as usize));
        let (op, last) = (Op::ALL[random.below(Op::ALL.len() as u32) as usize], Value(nodes.len()));
        nodes.extend(match op {
            Op::Select => [Node::Apply(Op::IntLess, [b, c, c]), Node::Apply(op, [last, a, b])].to_vec(),
            _ if random.below(3) == 0 => [Node::Apply(Op::Mul, [a, c, c]), Node::Apply(op, [last, b, b])].to_vec(),
            _ => [Node::Apply(op, [a, b, b])].to_vec(),
        });
    }
    let stores = (0..STORED as usize).map(|slot| (slot, Value(random.below(nodes.len() as u32) as usize))).collect();
    Tape { nodes, stores }
}

/// Whether an operation gets two NaNs. A processor may hand on either.
fn meets_two_nans(tape: &Tape<usize>, words: &[u32]) -> bool {
    let is_nan = |value: Value| f32::from_bits(words[value.0]).is_nan();
    let has_two = |node: &Node<usize>| matches!(*node, Node::Apply(Op::Add | Op::Sub | Op::Mul, [a, b, _]) if is_nan(a) && is_nan(b));
    tape.nodes.iter().any(has_two)
}

fn check(seed: usize, processor: Processor) {
    let (mut random, mut space) = (Stream::new([1, 2], seed), Workspace::new(processor));
    let tape = random_tape(&mut random);
    let mut buffers = Vec::from_iter((2..SLOTS).map(|_| space.arena.whole(VECTORS)));
    buffers.extend([space.arena.repeating(BLOCK), space.arena.repeating(1)]);
    let vectors = [1, BLOCK - 4, VECTORS][seed % 3];
    let program = Program::new(&tape, |slot| buffers[slot], vectors, &mut space);

    let mut arena = space.new_arena();
    for buffer in &buffers {
        vector::words_mut(&mut arena[buffer.room()]).fill_with(|| awkward_word(&mut random));
    }
    let (before, first) = (arena.clone(), random.below(vectors as u32) as usize);
    let range = first..first + 1 + random.below((vectors - first) as u32) as usize;
    program.run_on(&mut arena, from_ref(&range));

    let mut words = Vec::new();
    for (position, lane) in (0..VECTORS).flat_map(|position| (0..WIDTH).map(move |lane| (position, lane))) {
        let at = |buffer: Buffer| buffer.start + (position & buffer.mask);
        tape.evaluate(&mut words, |slot| before[at(buffers[slot])].0[lane]);
        for &(slot, value) in tape.stores.iter().filter(|_| !meets_two_nans(&tape, &words)) {
            let expected = if range.contains(&position) { words[value.0] } else { before[at(buffers[slot])].0[lane] };
            assert_eq!(arena[at(buffers[slot])].0[lane], expected, "seed {seed} on {processor:?}: {tape:?}");
        }
    }
}

#[test]
fn random_tapes_give_the_bits_of_their_definition() {
    assert_eq!(SMALLEST, 2f32.powi(-103), "the awkward words are chosen for that");
    for generates_code in [false, true] {
        (0..1500).for_each(|seed| check(seed, Processor { generates_code, ..Processor::default() }));
    }
}

#[test]
fn a_processor_with_avx2_or_neon_gets_machine_code() {
    let is_supported = cfg_select! {
        target_arch = "x86_64" => Processor::default().level.as_avx2().is_some(),
        _ => cfg!(target_arch = "aarch64"),
    };
    for generates_code in [false, true] {
        let mut space = Workspace::new(Processor { generates_code, ..Processor::default() });
        let routine = super::routine::Routine::new(&[], 1, &mut space);
        assert_eq!(routine.is_generated(), generates_code && is_supported);
    }
}
