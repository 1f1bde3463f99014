//! Stops a run whose equations have blown up.

use std::cmp::Reverse;

use super::Simulation;
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};

impl Simulation {
    /// Looks at what the neurons noted during `span`.
    pub(super) fn check_divergence(&mut self, span: &Span) -> Result<()> {
        let plan = self.plan.clone();
        let watches =
            || plan.populations.iter().enumerate().filter_map(|(index, population)| Some((index, population.watch?)));
        let mut first = None;
        for (population, field) in watches() {
            let ages = self.engine.read(Item::Field(field), 0..plan.trials)?;
            let noted = ages.into_iter().enumerate().filter(|(_, age)| *age != 0);
            first = noted.map(|(at, age)| (Reverse(age), population, at)).chain(first).min();
        }
        let Some((Reverse(age), population, at)) = first else { return Ok(()) };
        if span.side_by_side {
            // The episodes' notes have been added together. They are independent, so they can run again in a row.
            for (_, field) in watches() {
                self.engine.write(Item::Field(field), 0..plan.trials, &vec![0; plan.trials * plan.size_of(field)])?;
            }
            let in_a_row = Span { side_by_side: false, ..span.clone() };
            self.engine.run(&in_a_row, &mut Observations::new(&plan, &in_a_row))?;
            return self.check_divergence(&in_a_row);
        }
        let (length, first_episode) = (span.steps.len().max(1), plan.phases[span.phase].start + self.position.episode);
        let before = (span.episodes.len() * length).saturating_sub(age as usize);
        let (episode, step) = (first_episode as usize + before / length, span.steps.start as usize + before % length);
        let neurons = plan.size_of(plan.populations[population].v);
        Err(Error::Diverged(format!(
            "neuron {} of `{}` diverged in step {step} of episode {episode}, in trial {}; \
             try a smaller `dt`, another `method` or weaker input, and check the equations for a division, `log`, root or power with no value",
            at % neurons,
            plan.population_name(population),
            plan.first_trial + at / neurons
        )))
    }
}
