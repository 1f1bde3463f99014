//! A plan on an engine: takes the name of a part of the state, and reads or writes it for all trials.

use std::sync::Arc;

use super::options::Backend;
use crate::engine::{self, Engine, Item, Observations, Span};
use crate::error::Result;
use crate::ir::{FieldId, Plan, Rule, SynapseSlot, Walk};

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
        if let Some(walk) = plan.passes.on_reading.iter().find(|walk| walk.projection == index) {
            self.bring_up_to_date(walk, &mut stored)?;
        }
        let listed = projection.to_listed(stored);
        let is_shared = item.trials(&plan).len() < plan.trials;
        Ok(if is_shared { listed.repeat(plan.trials) } else { listed })
    }

    /// Runs a walk on a copy of the `stored` weights, and leaves the engine's state as it is.
    fn bring_up_to_date(&mut self, walk: &Walk, stored: &mut [f32]) -> Result<()> {
        let (plan, mut operands) = (self.plan.clone(), Vec::new());
        let projection = &plan.projections[walk.projection];
        for slot in walk.tape.loads().filter(|slot| *slot != SynapseSlot::Weight) {
            let item = match slot {
                SynapseSlot::Variable(word) => Item::Changes { projection: walk.projection, high: word == 1 },
                SynapseSlot::Source(field) | SynapseSlot::Trial(field) => Item::Field(field),
                _ => unreachable!("reading a weight takes nothing of its target or of the episode"),
            };
            operands.push((slot, item.words(&plan), self.engine.read(item, 0..plan.trials)?));
        }
        let (mut words, (_, result)) = (Vec::new(), walk.tape.stores[0]);
        for (trial, weights) in stored.chunks_mut(projection.stored_weights().max(1)).enumerate() {
            for (branch, place) in projection.in_order() {
                walk.tape.evaluate(&mut words, |slot| match operands.iter().find(|(known, ..)| *known == slot) {
                    Some((SynapseSlot::Variable(_), size, operand)) => operand[trial * size + place],
                    Some((SynapseSlot::Source(_), size, operand)) => operand[trial * size + branch],
                    Some((.., of_trials)) => of_trials[trial],
                    None => weights[place].to_bits(),
                });
                weights[place] = f32::from_bits(words[result.0]);
            }
        }
        Ok(())
    }
}
