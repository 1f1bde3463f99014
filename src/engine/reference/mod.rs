//! The judge of the other engines. It does the plan's passes one after the other, each for every element, in plain
//! scalar code. It is never optimised.

mod passes;
mod synapses;
mod trial;

use std::ops::Range;
use std::sync::Arc;

use self::trial::{Now, Trial};
use super::{Engine, Item, Observations, Schedule, Span};
use crate::error::Result;
use crate::ir::{InitialWeights, Plan, Projection};

pub struct Reference {
    plan: Arc<Plan>,
    trials: Vec<Trial>,
}

impl Reference {
    /// The memory that it takes.
    pub fn bytes(plan: &Plan) -> f64 {
        /// What a list takes besides its contents.
        const LIST_WORDS: usize = 12;
        let fields = plan.field_ids().map(|field| plan.size_of(field) + LIST_WORDS);
        let rings = plan.sources.iter().map(|source| (source.size + LIST_WORDS) * (source.max_delay as usize + 1));
        let changes = plan.projections.iter().map(|projection| 2 * projection.stored_changes());
        let copies = |projection: &Projection| if projection.shared { 1.0 } else { plan.trials as f64 };
        let weights = plan.projections.iter().map(|projection| projection.stored_weights() as f64 * copies(projection));
        let own = fields.chain(rings).chain(changes).map(|words| words as f64 * plan.trials as f64);
        4.0 * own.chain(weights).sum::<f64>()
    }

    pub fn new(plan: Arc<Plan>) -> Result<Self> {
        plan.check_engine_memory(Self::bytes(&plan))?;
        Ok(Self { trials: vec![Trial::new(&plan); plan.trials], plan })
    }

    /// Gives every trial the first one's shared weights.
    fn share(&mut self) {
        for index in (0..self.plan.projections.len()).filter(|&index| self.plan.projections[index].shared) {
            let weights = self.trials[0].weights[index].clone();
            self.trials.iter_mut().for_each(|trial| trial.weights[index] = weights.clone());
        }
    }
}

impl Engine for Reference {
    fn time_kernels(&mut self, _: super::Profile) -> Result<()> {
        Err(crate::Error::Usage("the `reference` engine has no kernels to time; profile `cpu` or `gpu`".into()))
    }

    fn draw_weights(&mut self) -> Result<()> {
        let (plan, episode) = (&*self.plan, self.plan.episode(0, 0));
        for (number, trial) in self.trials.iter_mut().enumerate() {
            let mut now = Now::new(plan, trial, number, 0, &episode);
            for (index, projection) in plan.projections.iter().enumerate().filter(|(_, p)| number == 0 || !p.shared) {
                let InitialWeights::Drawn(kernel) = &projection.weights else { continue };
                let row = |source| {
                    now.row = source as u32;
                    now.run(kernel).into_iter().map(|[weight, _]| f32::from_bits(weight))
                };
                let weights = (0..projection.rows()).flat_map(row).take(projection.stored_weights());
                now.trial.weights[index] = Arc::new(weights.collect());
            }
        }
        self.share();
        Ok(())
    }

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let (plan, passes) = (&*self.plan, self.plan.passes.of_phase(span.phase));
        for (number, trial) in self.trials.iter_mut().enumerate() {
            for (index, episode) in (span.first..).zip(span.episodes) {
                let mut now = Now::new(plan, trial, number, span.phase, episode);
                now.show_images();
                if span.begin {
                    now.perform(&passes.begin, seen, index);
                }
                for step in span.steps.clone() {
                    now.step = step;
                    now.perform(&passes.step, seen, index);
                }
                if span.end {
                    now.perform(&passes.end, seen, index);
                }
                if span.close {
                    now.perform(&passes.close, seen, index);
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        let words = |trial: &mut Trial| match item {
            Item::Weights(projection) => bytemuck::cast_slice(&trial.weights[projection]).to_vec(),
            _ => trial.item(item).to_vec(),
        };
        Ok(self.trials[trials].iter_mut().flat_map(words).collect())
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        for (trial, words) in self.trials[trials].iter_mut().zip(words.chunks(item.words(&self.plan).max(1))) {
            trial.item(item).copy_from_slice(words);
        }
        self.share();
        Ok(())
    }

    fn host_bytes(&self) -> f64 {
        Self::bytes(&self.plan)
    }

    fn schedule(&self) -> Option<Schedule> {
        None
    }
}
