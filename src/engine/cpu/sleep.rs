//! Takes a population whose neurons may sleep, wakes those that spikes reach, and integrates those that are awake.

use std::slice::from_ref;

use super::operations::SleepingTape;
use super::shared::Shared;
use super::slice::{Slice, arrivals};
use super::sparse::SparseView;
use super::store::Weights;

impl Slice {
    /// Before a projection delivers.
    #[inline]
    pub fn wake_targets(&mut self, shared: &Shared, index: usize, step: u32, weights: &Weights) {
        let projection = &shared.plan.projections[index];
        let roster = &mut self.rosters[projection.column_group];
        let (Some(_), Some(belongings)) = (roster.rows(), &shared.layout.belongings[projection.column_group]) else {
            return;
        };
        let sparse_weights = weights.sparse(index).expect("only sparse synapses reach neurons that sleep");
        let part = SparseView::new(shared, index, sparse_weights, self.number);
        for branch in &arrivals(projection, &self.sent, &self.inboxes[index].branches, step).rows {
            let wake = |_, target| roster.wake(target - part.targets.start, belongings, &mut self.arena);
            part.each_from(*branch as usize, wake);
        }
    }

    /// Wakes every neuron, and puts it into its own row.
    pub fn restore_order(&mut self, shared: &Shared) {
        for (roster, belongings) in self.rosters.iter_mut().zip(&shared.layout.belongings) {
            belongings.iter().for_each(|belongings| _ = roster.restore_order(belongings, &mut self.arena));
        }
        self.inboxes.iter_mut().for_each(|inbox| inbox.touched.mark_all());
    }

    pub fn integrate_awake(&mut self, shared: &Shared, tape: &SleepingTape) {
        let (layout, roster) = (&shared.layout, &mut self.rosters[tape.group]);
        if roster.is_census_due() {
            let belongings = layout.belongings[tape.group].as_ref().expect("such a tape's group may sleep");
            let awake = 0..roster.awake_vectors().unwrap_or(tape.integrate.vectors);
            tape.restlessness.run_on(&mut self.arena, from_ref(&awake));
            if roster.take_census(layout.results[tape.group][0], belongings, &mut self.arena) {
                tape.incoming.iter().for_each(|projection| self.inboxes[*projection].touched.mark_all());
            }
        }
        let awake = 0..roster.awake_vectors().unwrap_or(tape.integrate.vectors);
        tape.integrate.run_on(&mut self.arena, from_ref(&awake));
    }
}
