//! Takes the connections and the planned populations, and gives the projections with their weights and rules.

use super::connections::Link;
use super::connectivity::Wired;
use super::{rule, short_term, weights};
use crate::error::{Error, Result};
use crate::ir::{InitialWeights, Projection};
use crate::lower::builder::Draft;
use crate::model::Value;

pub fn add(draft: &mut Draft, links: Vec<Link>) -> Result<()> {
    for ((name, settings), link) in draft.model.projections.iter().zip(links) {
        let (rule, limits) = rule::plan(draft, settings, &link)?.unzip();
        let release = short_term::release(draft, &link)?;
        let is_drawn_by_trial =
            matches!(link.wired.weight, Value::Draw(draw) if !draw.shared) && !draft.model.has_one_network();
        let is_learned = rule.is_some() || draft.learned.has_weights(name);
        let loaded = draft.learned.trial(name, is_learned, &format!("{name}.weights"), &link.wired.listed_shape)?;
        loaded.iter().try_for_each(|_| draft.learned.check_ends(name, link.first))?;
        let (weights, quantum) = weights::plan(draft, settings, &link, limits.as_ref(), loaded.as_deref())?;
        let can_share = rule.is_none() && (loaded.is_some() || !is_drawn_by_trial);
        if settings.shared == Some(true) && !can_share {
            return Err(Error::at(format!("projections.{name}.shared"), "each trial learns or draws its own weights")
                .help("to draw once for all trials, put `shared = true` in the `weight`"));
        }
        let excites = link.excites(draft);
        let Wired { wiring, delays, listed_shape: shape, .. } = link.wired;
        let mut projection = Projection {
            name: name.clone(),
            source: link.source,
            target: link.target,
            first: link.first,
            sources: draft.plan.sources[link.source].size,
            targets: draft.plan.size_of(link.received),
            wiring,
            delays,
            shape,
            column_group: link.column_group,
            weights: InitialWeights::Given(Vec::new()),
            shared: can_share && settings.shared != Some(false),
            excites,
            quantum,
            received: link.received,
            release,
            echo: link.pulses.map(|pulses| pulses.echo),
            rule,
        };
        projection.weights = match weights {
            InitialWeights::Given(listed) => InitialWeights::Given(projection.to_stored(listed)),
            drawn => drawn,
        };
        if loaded.is_some() && projection.shape.len() == 1 {
            let edges = draft.learned.whole(name, true, &format!("{name}.edges"))?;
            if edges.is_some_and(|saved| !saved.iter().eq(projection.edges().flatten().map(f64::from))) {
                return Err(Error::at(
                    format!("projections.{name}.connect"),
                    "the loaded weights belong to other wiring",
                )
                .help(format!("use the same `connect`, or that run's {name}.edges.npy as the `file`")));
            }
        }
        draft.plan.projections.push(projection);
    }
    Ok(())
}
