//! Takes the plan's passes, and gives the operations that a slice does for them, with their tapes compiled.

use std::collections::HashSet;

use super::layout::{BLOCK, Buffer, Layout};
use super::program::{Program, Workspace};
use crate::ir::{
    Action, DelayLine, EpisodeParts, EpisodePasses, FieldId, Firing, Kernel, OnSpikes, OuterProduct, Pass, Plan,
    Purpose, Scaling, Selection, Slot, SynapseSlot, Walk,
};

/// Operations in a row that have one purpose.
pub type Run = (Purpose, Vec<Operation>);

pub type EpisodeOperations = EpisodeParts<Vec<Run>>;

pub enum Operation {
    Input(usize, Option<Program>),
    /// Puts what this source's one element has sent where tapes load it.
    Broadcast(usize),
    Tape(Program),
    /// Lists the branches of this projection at which something arrives, where a source has several.
    ListBranches(usize),
    CountArrivals {
        projection: usize,
        counts: FieldId,
    },
    /// Leaves the field zero again, at the cost of the spikes and not of the field.
    EraseArrivals {
        projection: usize,
        counts: FieldId,
    },
    Deliver(usize),
    DelayLine(DelayLine),
    Fire(Firing, Program),
    OuterProduct {
        projection: usize,
        spikes: OnSpikes,
        product: OuterProduct,
    },
    Walk(CompiledWalk),
    Normalise(Scaling, Program),
    Record(usize),
}

pub struct CompiledWalk {
    pub projection: usize,
    pub over: Selection,
    pub program: Program,
    /// Those of the fields of the branches: 1 if all trials of a pack share them.
    pub source_lanes: usize,
    /// The buffers of a batch of synapses. One that repeats holds a word that is the same for all of them.
    pub loads: Vec<(SynapseSlot, Buffer)>,
    pub stores: Vec<(SynapseSlot, Buffer)>,
}

pub struct Compiler<'a> {
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    pub workspace: &'a mut Workspace,
    pub batch_space: &'a mut Workspace,
}

impl Compiler<'_> {
    pub fn episode(&mut self, passes: &EpisodePasses) -> EpisodeOperations {
        passes.as_ref().map(|passes| self.list(passes))
    }

    pub fn tape(&mut self, kernel: &Kernel) -> Program {
        Program::for_group(kernel, self.layout, self.workspace)
    }

    fn list(&mut self, passes: &[Pass]) -> Vec<Run> {
        let (mut runs, mut erasures, mut listed) = (Vec::<Run>::new(), Vec::new(), HashSet::new());
        for passes in passes.chunk_by(|a, b| a.purpose == b.purpose) {
            let mut operations = Vec::new();
            for pass in passes {
                match &pass.action {
                    Action::Tape(kernel) => operations.extend(kernel.tape.loads().filter_map(|slot| match slot {
                        Slot::Sent(source) => Some(Operation::Broadcast(source)),
                        _ => None,
                    })),
                    &Action::CountArrivals { projection, .. } | &Action::Deliver(projection)
                        if self.plan.projections[projection].delays.len() > 1 && listed.insert(projection) =>
                    {
                        operations.push(Operation::ListBranches(projection));
                    }
                    _ => {}
                }
                if let Action::CountArrivals { projection, counts } = pass.action {
                    erasures.push(Operation::EraseArrivals { projection, counts });
                }
                operations.push(self.operation(&pass.action));
            }
            runs.push((passes[0].purpose, operations));
        }
        if let Some((_, last)) = runs.last_mut() {
            last.append(&mut erasures);
        }
        runs
    }

    fn operation(&mut self, action: &Action) -> Operation {
        match *action {
            Action::Input(input) => Operation::Input(input, self.plan.inputs[input].kernel().map(|k| self.tape(k))),
            Action::Tape(ref kernel) => Operation::Tape(self.tape(kernel)),
            Action::CountArrivals { projection, counts } => Operation::CountArrivals { projection, counts },
            Action::Deliver(projection) => Operation::Deliver(projection),
            Action::DelayLine(ref line) => Operation::DelayLine(line.clone()),
            Action::Fire { firing, ref reset } => Operation::Fire(firing, self.tape(reset)),
            Action::Walk(ref walk) => match (walk.over, walk.outer_product()) {
                (Selection::Spikes(spikes), Some(&product)) => {
                    Operation::OuterProduct { projection: walk.projection, spikes, product }
                }
                _ => Operation::Walk(self.walk(walk)),
            },
            Action::Normalise { scaling, ref factor } => Operation::Normalise(scaling, self.tape(factor)),
            Action::Record(probe) => Operation::Record(probe),
        }
    }

    fn walk(&mut self, walk: &Walk) -> CompiledWalk {
        let stored = || walk.tape.stores.iter().map(|(slot, _)| *slot);
        let mut buffers = Vec::<(SynapseSlot, Buffer)>::new();
        for slot in walk.tape.loads().chain(stored()) {
            if buffers.iter().all(|(known, _)| *known != slot) {
                let is_uniform = matches!(slot, SynapseSlot::Timed(_))
                    || matches!(slot, SynapseSlot::Trial(_)) && self.layout.lanes == 1;
                let arena = &mut self.batch_space.arena;
                buffers.push((slot, if is_uniform { arena.repeating(1) } else { arena.whole(BLOCK) }));
            }
        }
        let placed = |slot| *buffers.iter().find(|(known, _)| *known == slot).expect("every slot has a buffer");
        let of_branches = match walk.over {
            Selection::Spikes(spikes) => Some(spikes.arrived),
            Selection::Rows(chosen) => Some(chosen),
            Selection::All(_) => walk
                .tape
                .loads()
                .find_map(|slot| if let SynapseSlot::Source(field) = slot { Some(field) } else { None }),
        };
        CompiledWalk {
            source_lanes: of_branches.map_or(1, |field| self.layout.shapes[self.plan.fields[field].group].lanes),
            projection: walk.projection,
            over: walk.over,
            program: Program::new(&walk.tape, |slot| placed(slot).1, BLOCK, self.batch_space),
            loads: walk.tape.loads().map(placed).collect(),
            stores: stored().map(placed).collect(),
        }
    }
}
