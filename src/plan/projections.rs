//! Plans the projections: what they join, when their spikes arrive, and the order that this gives to a step.

use super::build::Draft;
use super::limits::whole_steps;
use super::{FieldId, Projection, Role, rule, weights};
use crate::error::{Error, Result};
use crate::model::{self, Connect, Synapse};

/// What a projection's target must know of it.
pub(super) struct Link {
    pub name: String,
    pub source: usize,
    pub target: usize,
    pub delay: u32,
    pub synapse: Synapse,
    pub received: FieldId,
}

pub(super) fn link(draft: &mut Draft, longest_episode: u32) -> Result<Vec<Link>> {
    let model = draft.model;
    let link_one = |(name, projection): (&String, &model::Projection)| {
        let key = format!("projections.{name}");
        let (sources, inputs) = (&draft.plan.sources, draft.plan.inputs.len());
        let find = |end: &str, kind: &str, wanted: &String, skipped: usize| {
            let names = || sources[skipped..].iter().map(|source| &source.name);
            let unknown = || Error::unknown(format!("{key}.{end}"), kind, wanted, names());
            names().position(|name| name == wanted).ok_or_else(unknown)
        };
        let source = find("from", "input or population", &projection.from, 0)?;
        let target = find("to", "population", &projection.to, inputs)?;
        let (from, to) = (&sources[source], &sources[inputs + target]);
        if projection.connect != Connect::All && from.size != to.size {
            let sizes = format!("`{}` has {} and `{}` has {}", from.name, from.size, to.name, to.size);
            return Err(Error::at(format!("{key}.connect"), format!("this needs equal sizes, but {sizes}"))
                .help("change a size, or use \"all\""));
        }
        if from.analog && projection.plasticity.is_some() {
            return Err(Error::at(format!("{key}.plasticity"), format!("`{}` sends analog values", from.name))
                .help("a rule learns from spikes; code the values as `images` or `poisson` rates"));
        }
        let delay = match projection.delay {
            None => u32::from(source >= inputs),
            // A spike that cannot arrive within an episode needs no longer queue than that.
            Some(delay) => delay_steps(&format!("{key}.delay"), delay, draft.plan.dt)?.min(longest_episode),
        };
        let synapse = projection.synapse.clone().unwrap_or(if from.analog { Synapse::Current } else { Synapse::Delta });
        let received = draft.field(format!("{name}.received"), to.group, Role::Scratch);
        let max_delay = &mut draft.plan.sources[source].max_delay;
        *max_delay = delay.max(*max_delay);
        Ok(Link { name: name.clone(), source, target, delay, synapse, received })
    };
    let links: Vec<Link> = model.projections.iter().map(link_one).collect::<Result<_>>()?;
    draft.plan.levels = levels(model, &links)?;
    Ok(links)
}

fn delay_steps(key: &str, delay: f64, dt: f64) -> Result<u32> {
    match whole_steps(delay, dt) {
        _ if !(delay >= 0.0 && delay.is_finite()) => Err(Error::at(key, format!("must be 0 or more, but is {delay}"))),
        0 if delay > 0.0 => Err(Error::at(key, format!("{delay} ms rounds to no step of {dt} ms"))
            .help("times are in ms; write 0 for the same step, or lower `dt`")),
        steps => Ok(steps),
    }
}

/// Orders the populations so that a spike with no delay is sent before it is received.
fn levels(model: &model::Model, links: &[Link]) -> Result<Vec<Vec<usize>>> {
    let inputs = model.inputs.len();
    let mut waiting: Vec<usize> = (0..model.populations.len()).collect();
    let mut levels = Vec::new();
    while !waiting.is_empty() {
        let blocker = |population: usize| {
            let from_waiting = |link: &Link| link.source >= inputs && waiting.contains(&(link.source - inputs));
            links.iter().position(|link| link.target == population && link.delay == 0 && from_waiting(link))
        };
        let (ready, rest): (Vec<usize>, Vec<usize>) = waiting.iter().partition(|&&p| blocker(p).is_none());
        if ready.is_empty() {
            // Walking back along blockers for this long ends on the loop itself.
            let walk = std::iter::successors(blocker(rest[0]), |&link| blocker(links[link].source - inputs));
            let name = walk.take(rest.len() + 1).last().and_then(|link| model.projections.keys().nth(link));
            let key = name.map_or("projections".into(), |name| format!("projections.{name}.delay"));
            return Err(Error::at(key, "projections with no delay form a loop, so none can go first")
                .help("give one of them a delay of at least `dt`"));
        }
        levels.push(ready);
        waiting = rest;
    }
    Ok(levels)
}

pub(super) fn add(draft: &mut Draft, links: Vec<Link>) -> Result<()> {
    for ((name, settings), link) in draft.model.projections.iter().zip(links) {
        let rule = rule::plan(draft, name, settings, &link)?;
        let sources = draft.plan.sources[link.source].size;
        let targets = draft.plan.sources[draft.plan.populations[link.target].source].size;
        let (weights, quantum) = weights::plan(draft, name, settings, [sources, targets], rule.as_ref().map(|r| &r.1))?;
        draft.plan.projections.push(Projection {
            name: name.clone(),
            source: link.source,
            target: link.target,
            sources,
            targets,
            connect: settings.connect,
            delay: link.delay,
            weights,
            quantum,
            received: link.received,
            rule: rule.map(|(rule, _)| rule),
        });
    }
    Ok(())
}
