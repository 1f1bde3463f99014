//! Takes the populations of a model and the connections onto them, and gives their fields and kernels.

use super::batches;
use super::state::Neurons;
use super::system::initial;
use crate::equations::Expr;
use crate::error::Result;
use crate::ir::{Dynamics, Population};
use crate::lower::builder::Draft;
use crate::lower::synapses::connections::Link;

pub fn add(draft: &mut Draft, links: &[Link]) -> Result<()> {
    for (index, (name, population)) in draft.model.populations.iter().enumerate() {
        let incoming: Vec<usize> = (0..links.len()).filter(|&link| links[link].target == index).collect();
        let source = draft.plan.inputs.len() + index;
        let neurons =
            Neurons::new(draft, name, population, source, incoming.iter().map(|&link| &links[link]).collect())?;
        neurons.reset(draft)?;
        let mut dynamics = |frozen| -> Result<Dynamics> {
            let (competition, crossed) = neurons.competition(frozen);
            Ok(Dynamics {
                competition,
                crossed,
                integrate: neurons.integrate(draft, frozen)?,
                fire: neurons.fire(draft, frozen)?,
            })
        };
        let dynamics = [dynamics(false)?, dynamics(true)?];
        let kept = || neurons.variables.iter().filter(|variable| neurons.is_kept(variable));
        let has_batches = draft.plan.phases.iter().any(|phase| phase.mode.is_batched);
        let carryover = has_batches.then(|| batches::carryover(draft, name, neurons.count, kept()));
        let (kept, announcement) = (
            kept().map(|variable| variable.field).collect(),
            neurons.contest.as_ref().map(|contest| contest.announcement),
        );
        let parameters = neurons.parameters.names().into_iter();
        let parameters = parameters
            .map(|name| {
                (name.trim_start_matches(&initial("")).into(), neurons.parameters.evaluate(&Expr::name(name), None))
            })
            .collect();
        let Neurons {
            variables,
            method,
            mute,
            step_shares,
            answers,
            fired,
            count,
            total,
            spike_hash,
            watch,
            overflows,
            ..
        } = neurons;
        draft.plan.populations.push(Population {
            source,
            incoming,
            dynamics,
            announcement,
            carryover,
            kept,
            kind: population.model_name().into(),
            method,
            mute,
            step_shares,
            answers,
            parameters,
            v: variables.iter().find(|variable| variable.name == "v").expect("every model has `v`").field,
            variables,
            fired,
            count,
            total,
            spike_hash,
            watch,
            overflows,
        });
    }
    Ok(())
}
