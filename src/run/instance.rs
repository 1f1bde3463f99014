//! A plan on an engine: takes the name of a part of the state, and reads or writes it for all trials.

use std::sync::Arc;

use super::options::Backend;
use crate::engine::{self, Engine, Item, Observations, Span};
use crate::equations::mul;
use crate::error::Result;
use crate::ir::{Eligibility, FieldId, Plan, Rule};

/// An engine that holds the state of a plan's network.
pub struct Instance {
    pub plan: Arc<Plan>,
    pub engine: Box<dyn Engine>,
    pub backend: Backend,
}

impl Instance {
    /// Gives a new engine its first values.
    pub fn new(plan: Arc<Plan>, mut engine: Box<dyn Engine>, backend: Backend) -> Result<Self> {
        engine::initialise(&mut *engine, &plan)?;
        Ok(Self { backend: Backend { schedule: engine.schedule(), ..backend }, plan, engine })
    }

    /// Trial after trial, for the trials that have their own copy of the item.
    pub fn read(&mut self, item: Item) -> Result<Vec<u32>> {
        self.engine.read(item, item.trials(&self.plan))
    }

    pub fn read_floats(&mut self, item: Item) -> Result<Vec<f32>> {
        Ok(self.read(item)?.into_iter().map(f32::from_bits).collect())
    }

    pub fn write(&mut self, item: Item, words: &[u32]) -> Result<()> {
        self.engine.write(item, item.trials(&self.plan), words)
    }

    /// Gives every element of every trial the same word.
    pub fn fill(&mut self, field: FieldId, word: u32) -> Result<()> {
        self.write(Item::Field(field), &vec![word; self.plan.trials * self.plan.size_of(field)])
    }

    /// Runs a span, and drops what its probes see.
    pub fn run_unobserved(&mut self, span: &Span) -> Result<()> {
        self.engine.run(span, &mut Observations::new(&self.plan, span))
    }

    /// The lower and the upper bound of a rule's weights, in each trial.
    pub fn weight_bounds(&mut self, rule: &Rule) -> Result<[Vec<f32>; 2]> {
        Ok([self.read_floats(Item::Field(rule.low))?, self.read_floats(Item::Field(rule.high))?])
    }

    /// A projection's weights as users see them: for every trial, by source and then target.
    pub fn weights(&mut self, index: usize) -> Result<Vec<f32>> {
        let (plan, item) = (self.plan.clone(), Item::Weights(index));
        let projection = &plan.projections[index];
        let mut stored = self.read_floats(item)?;
        if let Some(rule) = &projection.rule
            && let Some(eligibility) = &rule.eligibility
        {
            self.add_pending_reward(index, rule, eligibility, &mut stored)?;
        }
        let listed = projection.to_listed(stored);
        let is_shared = item.trials(&plan).len() < plan.trials;
        Ok(if is_shared { listed.repeat(plan.trials) } else { listed })
    }

    /// Engines apply reward to a row of weights only when they next visit it, so stored weights lag behind.
    fn add_pending_reward(
        &mut self,
        index: usize,
        rule: &Rule,
        eligibility: &Eligibility,
        stored: &mut [f32],
    ) -> Result<()> {
        let owed = self.read_floats(Item::Field(eligibility.owed))?;
        let [low, high] = self.weight_bounds(rule)?;
        let traces = self.read_floats(Item::Changes { projection: index, high: false })?;
        let projection = &self.plan.projections[index];
        for trial in 0..self.plan.trials {
            for (branch, place) in projection.in_order() {
                let at = trial * projection.stored_weights() + place;
                let change = mul(traces[at], owed[trial * projection.branches() + branch]);
                stored[at] = (stored[at] + change).clamp(low[trial], high[trial]);
            }
        }
        Ok(())
    }
}
