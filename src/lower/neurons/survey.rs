//! Notes which of the last samples each neuron answers, in a bit for each, for the diagnosis.

use crate::equations::{Arithmetic, Op, Value};
use crate::ir::{FieldId, Phase, Survey};
use crate::lower::compiler::Compiler;

/// Fewer episodes than this tell too little.
const FEWEST: u32 = 8;

/// Chooses the episodes, if any phase has enough.
pub fn plan(phases: &[Phase]) -> Option<Survey> {
    let phase = phases.iter().rposition(|phase| phase.different_samples > 1 && phase.episodes >= FEWEST)?;
    Some(Survey { phase, episodes: phases[phase].episodes.saturating_sub(u64::BITS)..phases[phase].episodes })
}

/// Adds the episode's bit at a neuron's first spike in it, so that episodes which run side by side can be summed.
pub fn note(survey: &Survey, compiler: &mut Compiler, answers: [FieldId; 2], fired: Value, count: FieldId) {
    let so_far = compiler.load(count);
    let is_first = compiler.tape.with_bits(Op::IntLess, so_far, 1);
    let answers_now = compiler.tape.op(Op::And, is_first, fired);
    for (half, field) in (0..).zip(answers) {
        let Survey { phase, episodes } = survey.clone();
        let bit = compiler.timed(move |moment, _| {
            match moment.phase as usize == phase && episodes.contains(&moment.episode) {
                true => (1u64 << (moment.episode - episodes.start) >> (u32::BITS * half)) as u32,
                false => 0,
            }
        });
        let (old, new) = (compiler.load(field), compiler.tape.op(Op::And, answers_now, bit));
        let sum = compiler.tape.op(Op::IntAdd, old, new);
        compiler.store(field, sum);
    }
}
