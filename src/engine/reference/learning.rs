//! The reference's learning: every synapse is looked at in every step.

use super::Now;
use crate::equations::{Op, TRUE, mul};
use crate::ir::{BATCH_SHARE, NORM_BLOCK, Norm, Normalization, Projection, Rule, Update, sum_to_f32};

impl Now<'_> {
    fn set_bounded(&mut self, index: usize, rule: &Rule, at: usize, weight: f32) {
        let raised = Op::Max.apply(weight.to_bits(), self.trial.fields[rule.low][0], 0);
        let bounded = Op::Min.apply(raised, self.trial.fields[rule.high][0], 0);
        self.trial.weights_mut(index)[at] = f32::from_bits(bounded);
    }

    fn eligibility(&mut self, index: usize, at: usize) -> &mut f32 {
        bytemuck::cast_mut(&mut self.trial.changes[index][0][at])
    }

    /// Returns what the sum was.
    fn change_sum(&mut self, index: usize, at: usize, change: impl FnOnce(i64) -> i64) -> i64 {
        let [low, high] = &mut self.trial.changes[index];
        let old = i64::from(high[at]) << 32 | i64::from(low[at]);
        let new = change(old);
        (low[at], high[at]) = (new as u32, (new >> 32) as u32);
        old
    }

    fn note_arrivals(&mut self, index: usize, rule: &Rule) -> Vec<f32> {
        let x = self.arrivals(index);
        self.trial.fields[rule.arrived].copy_from_slice(bytemuck::cast_slice(&x));
        x
    }

    pub(super) fn refresh(&mut self, index: usize) {
        let projection = &self.plan.projections[index];
        let Some(rule @ Rule { eligibility: Some(eligibility), .. }) = &projection.rule else { return };
        self.note_arrivals(index, rule);
        self.run(&eligibility.kernel);
        for (branch, at) in projection.in_order() {
            if self.trial.fields[eligibility.due][branch] == TRUE {
                let [owed, decay] =
                    [eligibility.old_owed, eligibility.old_decay].map(|field| self.trial.real(field, branch));
                let stored = *self.eligibility(index, at);
                self.set_bounded(index, rule, at, self.trial.weights[index][at] + mul(stored, owed));
                *self.eligibility(index, at) = mul(stored, decay);
            }
        }
    }

    pub(super) fn learn(&mut self) {
        let phase = &self.plan.phases[self.phase];
        for (index, projection, rule) in self.plan.learning(&phase.mode) {
            let x = self.note_arrivals(index, rule);
            self.run(&rule.source.kernel);
            self.run(&rule.target.kernel);
            for target in 0..projection.targets {
                let fired = self.trial.fields[self.plan.populations[projection.target].fired][target] == TRUE;
                for (branch, at) in
                    self.synapses(index, target).into_iter().filter(|(branch, _)| fired || x[*branch] != 0.0)
                {
                    let (trial, weight) = (&*self.trial, self.trial.weights[index][at]);
                    let mut up = mul(trial.real(rule.source.up, branch), trial.real(rule.target.up, target));
                    let mut down = mul(trial.real(rule.source.down, branch), trial.real(rule.target.down, target));
                    if rule.is_soft {
                        (up, down) =
                            (mul(up, trial.real(rule.high, 0) - weight), mul(down, weight - trial.real(rule.low, 0)));
                    }
                    match (rule.update(&phase.mode), rule.change_scale, &rule.eligibility) {
                        (Update::Summed, Some(scale), _) => {
                            let summand = Rule::summand(up - down, trial.real(scale, 0));
                            self.change_sum(index, at, |sum| sum + summand);
                        }
                        (.., Some(eligibility)) => {
                            let unearned = mul(up - down, trial.real(eligibility.old_owed, branch));
                            self.trial.weights_mut(index)[at] = weight - unearned;
                            *self.eligibility(index, at) += up - down;
                        }
                        _ => self.set_bounded(index, rule, at, weight + (up - down)),
                    }
                }
            }
        }
    }

    pub(super) fn close(&mut self) {
        let phase = &self.plan.phases[self.phase];
        for (index, projection, rule) in self.plan.learning(&phase.mode) {
            let (share, verdict) = (f32::from_bits(self.episode.timed[BATCH_SHARE]), self.trial.real(rule.verdict, 0));
            for (branch, at) in projection.in_order() {
                let change = match (rule.update(&phase.mode), rule.change_scale, &rule.eligibility) {
                    (Update::Summed, Some(scale), _) => {
                        let sum = sum_to_f32(self.change_sum(index, at, |_| 0));
                        mul(mul(sum, 1.0 / self.trial.real(scale, 0)), mul(share, verdict))
                    }
                    (.., Some(eligibility)) => {
                        let [owed, decay] =
                            [eligibility.owed, eligibility.decay].map(|field| self.trial.real(field, branch));
                        mul(std::mem::take(self.eligibility(index, at)), owed + mul(verdict, decay))
                    }
                    _ => break,
                };
                self.set_bounded(index, rule, at, self.trial.weights[index][at] + change);
            }
            rule.normalization.iter().for_each(|normalization| self.normalise(index, projection, rule, normalization));
        }
        self.plan.carryovers(&phase.mode).for_each(|(_, carryover)| _ = self.run(&carryover.closing));
    }

    fn normalise(&mut self, index: usize, projection: &Projection, rule: &Rule, normalization: &Normalization) {
        let mut columns = vec![Vec::new(); projection.columns()];
        for (column, places) in columns.iter_mut().enumerate() {
            projection.each_in_column(column, |_, place| places.push(place));
            let mut weights = Vec::from_iter(places.iter().map(|at| self.trial.weights[index][*at]));
            if projection.is_lateral() {
                weights.insert(column, 0.0);
            }
            let term = |w: f32| if normalization.norm == Norm::L1 { w.abs() } else { mul(w, w) };
            let blocks = weights.chunks(NORM_BLOCK).map(|block| block.iter().fold(0.0, |sum, w| sum + term(*w)));
            self.trial.fields[normalization.sum][column] = blocks.fold(0f32, |sum, block| sum + block).to_bits();
        }
        self.run(&normalization.kernel);
        for (column, places) in columns.into_iter().enumerate() {
            for at in places {
                self.set_bounded(
                    index,
                    rule,
                    at,
                    mul(self.trial.weights[index][at], self.trial.real(normalization.factor, column)),
                );
            }
        }
    }
}
