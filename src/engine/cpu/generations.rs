//! Takes the spikes that reach a history, and works out its next generation.

use std::slice::from_ref;

use super::history::{BranchRows, History};
use super::operations::HistoryTape;
use super::shared::Shared;
use super::slice::Slice;
use super::vector::{self, Vector, WIDTH};
use crate::ir::FieldId;

impl Slice {
    /// For the group of a field.
    #[inline(always)]
    pub fn branch_rows<'a>(&self, shared: &'a Shared, field: FieldId) -> BranchRows<'a> {
        let group = shared.plan.fields[field].group;
        BranchRows(shared.layout.histories[group].as_ref().map(|history| (history, self.cursors[group])))
    }

    /// After the reset, gives every generation the results of a step in which nothing has arrived yet.
    pub fn begin_history(&mut self, shared: &Shared, tape: &HistoryTape) {
        self.arena[shared.layout.range(tape.counts)].fill(Vector::ZERO);
        tape.program.run(&mut self.arena);
        self.cursors[tape.group].has_gaps = false;
    }

    pub fn advance_history(&mut self, shared: &Shared, tape: &HistoryTape, step: u32) {
        let history = shared.layout.histories[tape.group].as_ref().expect("such a tape has a history");
        history.turn(&mut self.cursors[tape.group]);
        if std::mem::take(&mut self.cursors[tape.group].has_gaps) {
            // The generation of the longest delay has been written, and now lies where the newest belongs.
            (1..history.generations).rev().for_each(|age| self.generate(shared, history, tape, age, step));
        }
        self.generate(shared, history, tape, 0, step);
    }

    /// Works out the generation of an age from the one before it.
    fn generate(&mut self, shared: &Shared, history: &History, tape: &HistoryTape, age: usize, step: u32) {
        let (projection, lanes) = (&shared.plan.projections[history.projection], shared.lanes_of(tape.counts));
        let [new, old] = [age, age + 1].map(|age| history.words(self.cursors[tape.group], age, lanes));
        for field in &tape.carried {
            vector::words_mut(&mut self.arena[shared.layout.range(*field)]).copy_within(old.clone(), new.start);
        }
        let counts = &mut vector::words_mut(&mut self.arena[shared.layout.range(tape.counts)])[new.clone()];
        counts.fill(0);
        self.sent[projection.source].at(step, projection.delays[0] + age as u32).scatter(counts, lanes);
        tape.program.run_on(&mut self.arena, from_ref(&(new.start / WIDTH..new.end / WIDTH)));
    }
}
