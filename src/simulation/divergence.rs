//! Stops a run whose equations have blown up.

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
        for (population, watch) in watches() {
            let steps = self.engine.read(Item::Field(watch.step), 0..plan.trials)?;
            if steps.iter().any(|step| *step != 0) {
                let episodes = self.engine.read(Item::Field(watch.episode), 0..plan.trials)?;
                let noted = (0..steps.len())
                    .filter(|&at| steps[at] != 0)
                    .map(|at| (episodes[at], steps[at] - 1, population, at));
                first = noted.chain(first).min();
            }
        }
        let Some((episode, step, population, at)) = first else { return Ok(()) };
        if span.side_by_side {
            // The episodes' notes have been added together. They are independent, so they can run again in a row.
            for field in watches().flat_map(|(_, watch)| [watch.episode, watch.step]) {
                self.engine.write(Item::Field(field), 0..plan.trials, &vec![0; plan.trials * plan.size_of(field)])?;
            }
            let in_a_row = Span { side_by_side: false, ..span.clone() };
            self.engine.run(&in_a_row, &mut Observations::new(&plan, &in_a_row))?;
            return self.check_divergence(&in_a_row);
        }
        let neurons = plan.size_of(plan.populations[population].v);
        Err(Error::Diverged(format!(
            "neuron {} of `{}` diverged in step {step} of episode {episode}, in trial {}; \
             try a smaller `dt`, another `method` or weaker input, and check the equations for a division, `log`, root or power with no value",
            at % neurons,
            plan.population_name(population),
            at / neurons
        )))
    }
}
