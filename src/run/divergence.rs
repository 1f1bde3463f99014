//! Reads the faults that neurons and rules noted during a span, and gives an error that names the first of them:
//! equations that have blown up, or a learning rule that has no value.

use std::cmp::Reverse;

use super::instance::Instance;
use crate::engine::{Item, Span};
use crate::error::{Error, Result};
use crate::ir::{FieldId, Plan};

const FAILED_OPERATIONS: &str =
    "a division by 0, a `log`, root or power with no value, or an intermediate result beyond the range of f32";

/// Whose faults a field notes. Within a step, a neuron fails before the rule that reads it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Watched {
    Population(usize),
    /// The source's factors in the rule of this projection.
    RuleSource(usize),
    RuleTarget(usize),
}

fn watches(plan: &Plan) -> impl Iterator<Item = (Watched, FieldId)> {
    let populations =
        plan.populations.iter().enumerate().map(|(index, population)| (Watched::Population(index), population.watch));
    let rules = plan.rules().flat_map(|(index, _, rule)| {
        [(Watched::RuleSource(index), rule.watches[0]), (Watched::RuleTarget(index), rule.watches[1])]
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

/// Ordered so that the earliest is the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fault {
    /// In steps, counting the one in which it happened.
    age: Reverse<u32>,
    watched: Watched,
    trial: usize,
    element: usize,
}

fn first_fault(instance: &mut Instance) -> Result<Option<Fault>> {
    let (plan, mut first) = (instance.plan.clone(), None);
    for (watched, field) in watches(&plan) {
        let size = plan.size_of(field);
        let noted = instance.read(Item::Field(field))?.into_iter().enumerate().filter(|(_, age)| *age != 0);
        let faults = noted.map(|(at, age)| Fault { age: Reverse(age), watched, trial: at / size, element: at % size });
        first = faults.chain(first).min();
    }
    Ok(first)
}

/// Checks a span that has just run. `first_episode` is the span's, counted within its phase.
pub fn check_span(instance: &mut Instance, span: &Span, first_episode: u32) -> Result<()> {
    let Some(fault) = first_fault(instance)? else { return Ok(()) };
    let plan = instance.plan.clone();
    if span.side_by_side {
        // The episodes' notes have been added together. They are independent, so they can run again in a row.
        watches(&plan).try_for_each(|(_, field)| instance.fill(field, 0))?;
        let in_a_row = Span { side_by_side: false, ..span.clone() };
        instance.run_unobserved(&in_a_row)?;
        return check_span(instance, &in_a_row, first_episode);
    }
    let length = span.steps.len().max(1);
    let steps_before = (span.episodes.len() * length).saturating_sub(fault.age.0 as usize);
    let episode = (plan.phases[span.phase].start + first_episode) as usize + steps_before / length;
    let step = span.steps.start as usize + steps_before % length;
    let when = format!("in step {step} of episode {episode}, in trial {}", plan.first_trial + fault.trial);
    Err(Error::Diverged(fault.watched.message(&plan, fault.element, &when)))
}

/// For variables that no tape watches. `neuron` tells whose value is at a place.
pub fn check_finite(variable: &str, values: &[f32], neuron: impl Fn(usize) -> usize) -> Result<()> {
    values.iter().position(|x| !x.is_finite()).map_or(Ok(()), |at| {
        let neuron = neuron(at);
        Err(Error::Diverged(format!(
            "`{variable}` of neuron {neuron} grew past the range of f32; use smaller weights or inputs"
        )))
    })
}
