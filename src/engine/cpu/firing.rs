//! Takes the neurons of a slice that have crossed their threshold, lists those that fire, and resets them.

use super::shared::Shared;
use super::slice::Slice;
use super::spikes::Spikes;
use super::tapes::Program;
use super::vector::{self, Vector, WIDTH};
use crate::equations::{ONE, TRUE};
use crate::ir::{Announcement, Firing};

/// A vector by itself takes about as long as this many in a row.
const COST_OF_SINGLE_VECTOR: usize = 4;

impl Slice {
    pub fn fire(&mut self, shared: &Shared, firing: &Firing, reset: &Program, step: u32) {
        let (layout, level, population) = (&shared.layout, shared.level, &shared.plan.populations[firing.population]);
        let group = shared.plan.sources[population.source].group;
        let neurons = layout.shapes[group].elements(self.number);
        let (crossed, indices) = (layout.range(firing.crossed), layout.indices[group].range());
        // The words past the last neuron are only padding.
        let padding = &mut vector::words_mut(&mut self.arena[crossed.clone()])[neurons.len() * layout.lanes..];
        if !padding.is_empty() {
            padding.fill(0);
        }

        let (sent, roster) = (self.sent[population.source].at_mut(step), &self.rosters[group]);
        let to_reset = if let Some(contest) = firing.contest {
            let rivals = &mut self.chosen;
            rivals.lanes = layout.lanes;
            rivals.collect(level, &self.arena[crossed], &self.arena[indices.clone()], ONE);
            compete(shared, firing, contest.resets_all, rivals, &mut self.arena);
            sent.collect(level, &self.arena[layout.range(population.fired)], &self.arena[indices], ONE);
            contest.announcement.iter().for_each(|announcement| announce(shared, announcement, sent, &mut self.arena));
            // Where the rivals are not reset, only the winner has anything to do.
            if contest.announcement.is_some() { &*sent } else { &*rivals }
        } else if let Some(awake) = roster.awake_vectors() {
            sent.collect(level, &self.arena[crossed][..awake], &self.arena[indices][..awake], ONE);
            sent.rows.sort_unstable();
            &*sent
        } else {
            sent.collect(level, &self.arena[crossed], &self.arena[indices], ONE);
            &*sent
        };
        if to_reset.is_empty() {
            return;
        }
        let resets_all = firing.contest.is_some_and(|contest| contest.resets_all);
        if resets_all || to_reset.rows.len() * COST_OF_SINGLE_VECTOR >= reset.vectors {
            return reset.run(&mut self.arena);
        }
        let words = |neuron: &u32| roster.row_of(*neuron as usize - neurons.start) * layout.lanes;
        self.firing.clear();
        self.firing
            .extend(to_reset.rows.iter().map(|row| words(row) / WIDTH..(words(row) + layout.lanes).div_ceil(WIDTH)));
        // No vector may be reset twice.
        if roster.rows().is_some() {
            self.firing.sort_unstable_by_key(|vectors| vectors.start);
        }
        self.firing.dedup();
        reset.run_on(&mut self.arena, &self.firing);
    }
}

/// Lets the highest of the `rivals` in each lane fire.
fn compete(shared: &Shared, firing: &Firing, resets_all: bool, rivals: &Spikes, arena: &mut [Vector]) {
    let (layout, population) = (&shared.layout, &shared.plan.populations[firing.population]);
    let [v, fired, crossed] = arena
        .get_disjoint_mut([population.v, population.fired, firing.crossed].map(|field| layout.range(field)))
        .expect("fields do not overlap");
    fired.fill(Vector::ZERO);
    if rivals.is_empty() {
        return;
    }
    let (v, lanes) = (vector::reals(v), layout.lanes);
    let words = shared.plan.size_of(population.v) * lanes;
    for lane in 0..lanes {
        let in_lane = rivals.iter().filter(|(_, values)| values[lane] != 0).map(|(row, _)| row * lanes + lane);
        let Some(winner) = in_lane.reduce(|best, next| if v[next] > v[best] { next } else { best }) else { continue };
        vector::words_mut(fired)[winner] = TRUE;
        if resets_all {
            vector::words_mut(crossed)[lane..words].iter_mut().step_by(lanes).for_each(|word| *word = TRUE);
        }
    }
}

fn announce(shared: &Shared, announcement: &Announcement, winners: &Spikes, arena: &mut [Vector]) {
    let (layout, lanes) = (&shared.layout, shared.layout.lanes);
    let [tags, announced] = (arena
        .get_disjoint_mut([layout.range(announcement.tags), layout.fields[announcement.winner].room()]))
    .expect("fields do not overlap");
    for (at, word) in vector::words_mut(announced).iter_mut().enumerate() {
        let winner = winners.iter().find(|(_, spikes)| spikes[at % lanes] != 0);
        *word = winner.map_or(0, |(neuron, _)| vector::words(tags)[neuron * lanes]);
    }
}
