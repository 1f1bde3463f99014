//! Takes steps, and gives an instruction for each, on a machine with a few registers.

use super::instruction::{Input, Instruction, Operand, Place, Step};
use super::workspace::Workspace;

pub fn allocate(steps: &[Step], registers: usize, space: &mut Workspace) -> Vec<Instruction> {
    let residences = assign_registers(steps, registers);
    let mut places = Vec::<Option<Place>>::new();
    // For each temporary, the last step that reads what it holds.
    let mut busy_until = Vec::new();
    let mut instructions = Vec::new();
    for (now, (step, residence)) in steps.iter().zip(&residences).enumerate() {
        let operands = step.inputs.map(|input| match input {
            Input::Result(earlier) if now <= residences[earlier].until => {
                Operand::Register(residences[earlier].register)
            }
            Input::Result(earlier) => Operand::Memory(places[earlier].expect("an evicted result has been stored")),
            Input::Memory(place) => Operand::Memory(place),
        });
        let spill = || {
            let number = busy_until.iter().position(|until| *until <= now).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(number + 1), 0);
            busy_until[number] = residence.last_use;
            Place::Temporary(space.temporary(number))
        };
        let store = step.store.map(Place::Buffer).or_else(|| (residence.until < residence.last_use).then(spill));
        places.push(store);
        instructions.push(Instruction { operation: step.operation, operands, register: residence.register, store });
    }
    instructions
}

/// The stay of a step's result in its register.
struct Residence {
    register: u8,
    /// The last step that finds it there.
    until: usize,
    last_use: usize,
}

/// A step that finds no free register evicts the result which is needed again last.
fn assign_registers(steps: &[Step], registers: usize) -> Vec<Residence> {
    let mut uses = vec![Vec::new(); steps.len()];
    for (now, step) in steps.iter().enumerate() {
        for input in step.inputs {
            if let Input::Result(earlier) = input {
                uses[earlier].push(now);
            }
        }
    }
    let (mut residences, mut held) = (Vec::<Residence>::new(), vec![None; registers]);
    for now in 0..steps.len() {
        let next_use = |result: usize| uses[result].get(uses[result].partition_point(|at| *at <= now)).copied();
        let idle_until = |register: &usize| held[*register].and_then(next_use).unwrap_or(usize::MAX);
        let register = (0..registers).max_by_key(idle_until).expect("a machine has a register");
        if let Some(evicted) = held[register].replace(now) {
            residences[evicted].until = now;
        }
        let last_use = uses[now].last().copied().unwrap_or(now);
        residences.push(Residence { register: register as u8, until: usize::MAX, last_use });
    }
    residences
}
