//! Takes the plan's passes, and gives the operations that a slice does for them, with their tapes compiled.

use std::collections::{HashMap, HashSet};

use super::layout::{BLOCK, Buffer, Layout};
use super::rest::restlessness;
use super::tapes::{Program, Workspace};
use crate::ir::{
    Action, DelayLine, EpisodeParts, EpisodePasses, FieldId, Firing, GroupId, Kernel, OnSpikes, OuterProduct, Pass,
    Plan, Purpose, Scaling, Selection, Slot, SynapseSlot, Walk,
};

/// Operations in a row that have one purpose.
pub type Run = (Purpose, Vec<Operation>);

pub type EpisodeOperations = EpisodeParts<Vec<Run>>;

pub enum Operation {
    Input(usize, Option<Program>),
    /// Puts what this source's one element has sent where tapes load it.
    Broadcast(usize),
    Tape(Program),
    IntegrateAwake(SleepingTape),
    /// Lists the branches of this projection at which something arrives, where a source has several.
    ListBranches(usize),
    AdvanceHistory(HistoryTape),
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

/// The tape of a population whose neurons may sleep.
pub struct SleepingTape {
    pub group: GroupId,
    pub integrate: Program,
    pub restlessness: Program,
    /// The projections onto it.
    pub incoming: Vec<usize>,
}

/// The tape of a group of branches that is kept as a history.
pub struct HistoryTape {
    pub group: GroupId,
    pub program: Program,
    /// It takes the spikes that arrive.
    pub counts: FieldId,
    /// The fields that go from one step to the next.
    pub carried: Vec<FieldId>,
}

pub struct CompiledWalk {
    pub projection: usize,
    pub over: Selection,
    pub program: Program,
    /// One of the fields of the branches, if it reads any.
    pub source_field: Option<FieldId>,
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
        let mut counts_of_history = HashMap::new();
        let firing_of = |pass: &Pass| match pass.action {
            Action::Fire { firing, .. } => Some((self.plan.group_of(pass), firing)),
            _ => None,
        };
        let mut sleepers = HashMap::<GroupId, Firing>::from_iter(passes.iter().filter_map(firing_of));
        sleepers.retain(|group, _| self.layout.belongings[*group].is_some());
        for passes in passes.chunk_by(|a, b| a.purpose == b.purpose) {
            let mut operations = Vec::new();
            for pass in passes {
                operations.extend(self.preparations(&pass.action, &mut listed));
                let group = self.plan.group_of(pass);
                match pass.action {
                    Action::CountArrivals { counts, .. } if self.layout.histories[group].is_some() => {
                        counts_of_history.insert(group, counts);
                    }
                    Action::Tape(ref kernel) if let Some(counts) = counts_of_history.remove(&group) => {
                        operations.push(Operation::AdvanceHistory(self.history_tape(kernel, counts)));
                    }
                    Action::Tape(ref kernel) if let Some(firing) = sleepers.get(&group) => {
                        operations.push(Operation::IntegrateAwake(self.sleeping_tape(kernel, firing)));
                    }
                    Action::CountArrivals { projection, counts } => {
                        erasures.push(Operation::EraseArrivals { projection, counts });
                        operations.push(self.operation(&pass.action));
                    }
                    _ => operations.push(self.operation(&pass.action)),
                }
            }
            runs.push((passes[0].purpose, operations));
        }
        if let Some((_, last)) = runs.last_mut() {
            last.append(&mut erasures);
        }
        runs
    }

    /// What must come before an action. `listed` has the projections whose branches are listed already.
    fn preparations(&self, action: &Action, listed: &mut HashSet<usize>) -> Vec<Operation> {
        match action {
            Action::Tape(kernel) => Vec::from_iter(kernel.tape.loads().filter_map(|slot| match slot {
                Slot::Sent(source) => Some(Operation::Broadcast(source)),
                _ => None,
            })),
            &Action::CountArrivals { projection, .. } | &Action::Deliver(projection)
                if self.plan.projections[projection].delays.len() > 1 && listed.insert(projection) =>
            {
                vec![Operation::ListBranches(projection)]
            }
            _ => Vec::new(),
        }
    }

    fn sleeping_tape(&mut self, kernel: &Kernel, firing: &Firing) -> SleepingTape {
        let incoming = self.plan.populations[firing.population].incoming.clone();
        let inputs = incoming.iter().map(|projection| self.plan.projections[*projection].received);
        let test = restlessness(kernel, inputs.chain([firing.crossed]));
        SleepingTape { group: kernel.group, integrate: self.tape(kernel), restlessness: self.tape(&test), incoming }
    }

    fn history_tape(&mut self, kernel: &Kernel, counts: FieldId) -> HistoryTape {
        let carried = kernel.tape.loads().filter_map(|slot| match slot {
            Slot::Field(field) if field != counts && self.plan.fields[field].group == kernel.group => Some(field),
            _ => None,
        });
        HistoryTape { group: kernel.group, carried: carried.collect(), program: self.tape(kernel), counts }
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
        let source_field = match walk.over {
            Selection::Spikes(spikes) => Some(spikes.arrived),
            Selection::Rows(chosen) => Some(chosen),
            Selection::All(_) => walk
                .tape
                .loads()
                .find_map(|slot| if let SynapseSlot::Source(field) = slot { Some(field) } else { None }),
        };
        CompiledWalk {
            source_field,
            projection: walk.projection,
            over: walk.over,
            program: Program::new(&walk.tape, |slot| placed(slot).1, BLOCK, self.batch_space),
            loads: walk.tape.loads().map(placed).collect(),
            stores: stored().map(placed).collect(),
        }
    }
}
