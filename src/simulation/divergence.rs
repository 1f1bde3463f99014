//! Stops a run whose equations have blown up, or whose learning rule has no value.

use std::cmp::Reverse;

use super::Simulation;
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};
use crate::ir::{FieldId, Plan};

const FAILED_OPERATIONS: &str =
    "a division by 0, a `log`, root or power with no value, or an intermediate result beyond the range of f32";

/// Whose faults a field notes. Within a step, a neuron fails before the rule that reads it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Watched {
    Population(usize),
    /// The source's factors in the rule of this projection.
    RuleSource(usize),
    RuleTarget(usize),
}

fn watches(plan: &Plan) -> impl Iterator<Item = (Watched, FieldId)> {
    let populations =
        plan.populations.iter().enumerate().map(|(index, population)| (Watched::Population(index), population.watch));
    let rules = plan.rules().flat_map(|(index, _, rule)| {
        [(Watched::RuleSource(index), rule.source.watch), (Watched::RuleTarget(index), rule.target.watch)]
    });
    populations.chain(rules).filter_map(|(watched, field)| Some((watched, field?)))
}

impl Watched {
    fn message(self, plan: &Plan, element: usize, when: &str) -> String {
        let (projection, end) = match self {
            Self::Population(population) => {
                return format!(
                    "neuron {element} of `{}` diverged {when}; try a smaller `dt`, another `method` or weaker input, \
                     and check the equations for {FAILED_OPERATIONS}",
                    plan.population_name(population)
                );
            }
            Self::RuleSource(index) => {
                let projection = &plan.projections[index];
                (projection, format!("source {}", element / projection.delays.len()))
            }
            Self::RuleTarget(index) => (&plan.projections[index], format!("target {element}")),
        };
        format!(
            "the rule of `{}` has no value, or a huge one, for {end} {when}; \
             check `up` and `down` for {FAILED_OPERATIONS}. A trace is 0 until its first spike: say what holds then, as in `where(trace > 0, 1/trace, 0)`",
            projection.name
        )
    }
}

impl Simulation {
    /// Looks at what the neurons and rules noted during `span`.
    pub(super) fn check_divergence(&mut self, span: &Span) -> Result<()> {
        let plan = self.plan.clone();
        let mut first = None;
        for (watched, field) in watches(&plan) {
            let ages = self.engine.read(Item::Field(field), 0..plan.trials)?;
            let noted = ages.into_iter().enumerate().filter(|(_, age)| *age != 0);
            first = noted.map(|(at, age)| (Reverse(age), watched, at, field)).chain(first).min();
        }
        let Some((Reverse(age), watched, at, field)) = first else { return Ok(()) };
        if span.side_by_side {
            // The episodes' notes have been added together. They are independent, so they can run again in a row.
            for (_, field) in watches(&plan) {
                self.engine.write(Item::Field(field), 0..plan.trials, &vec![0; plan.trials * plan.size_of(field)])?;
            }
            let in_a_row = Span { side_by_side: false, ..span.clone() };
            self.engine.run(&in_a_row, &mut Observations::new(&plan, &in_a_row))?;
            return self.check_divergence(&in_a_row);
        }
        let (length, first_episode) = (span.steps.len().max(1), plan.phases[span.phase].start + self.position.episode);
        let before = (span.episodes.len() * length).saturating_sub(age as usize);
        let (episode, step) = (first_episode as usize + before / length, span.steps.start as usize + before % length);
        let size = plan.size_of(field);
        let when = format!("in step {step} of episode {episode}, in trial {}", plan.first_trial + at / size);
        Err(Error::Diverged(watched.message(&plan, at % size, &when)))
    }
}
