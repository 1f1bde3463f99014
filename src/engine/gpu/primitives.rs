//! The first half of the self-test: the tape's operations on awkward operands, against Rust.

use super::device::{ARITHMETIC, Device};
use super::tape;
use crate::equations::random::{self, threefry};
use crate::equations::{Arithmetic, Direct, Op, Tape, TapeBuilder, flush, math};
use crate::error::Result;

const CASES: usize = 4096;

/// Slots 0 to 2 are the operands, and each store has a slot of its own.
fn trial_tape() -> Tape<usize> {
    let mut tape = TapeBuilder::default();
    let [a, b, c] = [0, 1, 2].map(|slot| tape.load(slot));
    let (mask, zero) = (tape.op(Op::Less, a, b), tape.number(0.0));
    let mut results =
        Op::ALL.map(|op| if op == Op::Select { tape.select(mask, b, c) } else { tape.op(op, a, b) }).to_vec();
    // What compilers like to fuse, reorder, factor and fold.
    let [ab, ac, sum] = [tape.op(Op::Mul, a, b), tape.op(Op::Mul, a, c), tape.op(Op::Add, a, b)];
    let tenth = tape.with_number(Op::Mul, a, 0.1);
    let chains = [
        (Op::Add, ab, c),
        (Op::Sub, c, ab),
        (Op::Add, ab, ac),
        (Op::Add, sum, c),
        (Op::Sub, sum, a),
        (Op::Sub, zero, ab),
    ];
    results.extend(chains.map(|(op, x, y)| tape.op(op, x, y)));
    let size = math::abs(&mut tape, a);
    let size = tape.with_number(Op::Max, size, 1e-9);
    results.extend([
        tape.with_number(Op::Mul, tenth, 0.3),
        math::exp(&mut tape, a),
        math::log(&mut tape, size),
        math::divide(&mut tape, b, size),
        random::normal(&mut tape, [a, b], 1.0, 2.0),
    ]);
    results.into_iter().enumerate().for_each(|(index, value)| tape.store(3 + index, value));
    tape.finish()
}

fn operands(case: usize) -> [u32; 3] {
    let number = |salt: u32, lowest: u32| {
        let [bits, exponent] = threefry(&mut Direct, [salt, 0], [case as u32, 0]);
        f32::from_bits((bits & 0x807f_ffff) | (lowest + exponent % 12) << 23)
    };
    let [a, b, c] = [0, 1, 2].map(|salt| number(salt, 121));
    let half_ulp = f32::from_bits((a.to_bits() & 0x7f80_0000) - (24 << 23));
    let triple = match case % 6 {
        0 => [a, b, c],
        1 => [a, b, -(a * b)],
        2 => [a, half_ulp, -half_ulp],
        3 => [a, -a, c],
        4 => [number(0, 58), number(1, 58), number(2, 25)],
        _ => [number(0, 70), number(1, 70), 0.0],
    };
    triple.map(|x| flush(x).to_bits())
}

fn source(tape: &Tape<usize>) -> String {
    let width = 3 + tape.stores.len();
    let word = |slot: usize| format!("words[id.x * {width}u + {slot}u]");
    format!(
        "@group(0) @binding(0) var<storage, read_write> words: array<u32>;
            @group(0) @binding(1) var<uniform> zeros: vec4<u32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
                zero = zeros.x;\n{}}}",
        tape::statements(tape, word, |slot, value| format!("{} = {value}", word(slot)))
    )
}

/// The whole text of the module.
pub fn primitives_source() -> String {
    [ARITHMETIC, &source(&trial_tape())].concat()
}

impl Device {
    pub fn primitives_are_exact(&self) -> Result<bool> {
        let tape = trial_tape();
        let (mut start, mut expected, mut words) = (Vec::new(), Vec::new(), Vec::new());
        for operands in (0..CASES).map(operands) {
            tape.evaluate(&mut words, |slot| operands[slot]);
            start.extend(operands.into_iter().chain(tape.stores.iter().map(|_| 0)));
            expected.extend(operands.into_iter().chain(tape.stores.iter().map(|(_, value)| words[value.0])));
        }
        self.checked(|| {
            let pipeline = self.pipeline(&self.module(&source(&tape)), None, "main");
            let buffers =
                [self.storage("self-test", start.len()), self.buffer("zeros", 4, wgpu::BufferUsages::UNIFORM)];
            self.upload(&buffers[0], 0, &start);
            let bindings =
                self.bind(&pipeline.get_bind_group_layout(0), buffers.iter().map(wgpu::Buffer::as_entire_binding));
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bindings, &[]);
            pass.dispatch_workgroups(CASES as u32 / 64, 1, 1);
            drop(pass);
            self.queue.submit([encoder.finish()]);
            Ok(self.download(&buffers[0], 0, start.len())? == expected)
        })
    }
}
