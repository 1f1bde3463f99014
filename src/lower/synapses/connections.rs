//! Plans the projections: what they join, when their spikes arrive, and the order that this gives to a step.

use std::ops::Range;

use super::connectivity::{self, Wired};
use super::pulses::Pulses;
use crate::equations::Expr;
use crate::error::{Error, Result};
use crate::ir::{FieldId, GroupId, GroupKind, Role, Source, Table};
use crate::lower::builder::Draft;
use crate::lower::draws;
use crate::lower::parameters::Parameter;
use crate::model::limits::positive;
use crate::model::slice::{slice_range, split_slice};
use crate::model::{self, Connect, ShortTerm, Synapse, Value};
use crate::wiring::{Ends, Wiring};

/// A projection before its target is planned.
pub struct Link {
    pub name: String,
    pub source: usize,
    pub target: usize,
    pub first: [usize; 2],
    pub wired: Wired,
    pub synapse: Synapse,
    pub short_term: Option<ShortTerm>,
    pub pulses: Option<Pulses>,
    /// 1 or -1.
    pub sign: f64,
    /// Those of `scale`, `tau` and `reversal` that are parameters of the target, as `PROJECTION.tau`.
    pub varied: Vec<(&'static str, Parameter)>,
    pub column_group: GroupId,
    pub received: FieldId,
}

impl Link {
    /// A number of the synapse, or the parameter that stands for it.
    pub fn number(&self, name: &str, given: f64) -> Expr {
        let is_varied = self.varied.iter().any(|(varied, _)| *varied == name);
        if is_varied { Expr::name(&format!("{}.{name}", self.name)) } else { given.into() }
    }

    /// Whether the two can share their variables.
    pub fn has_kinetics_of(&self, other: &Self) -> bool {
        let is_fixed = |link: &Self| link.varied.iter().all(|(name, _)| *name == "scale");
        self.name == other.name || self.synapse == other.synapse && is_fixed(self) && is_fixed(other)
    }

    /// Whether it pushes its targets towards firing, as far as the model tells.
    pub fn excites(&self, draft: &Draft) -> bool {
        let weight = match &self.wired.weight {
            Value::Number(weight) => *weight,
            Value::Draw(draw) => draws::range("", *draw).map_or(0.0, |[low, high]| low + high),
            Value::Array(data) => draft.loader.array("", data).map_or(0.0, |array| array.iter().sum()),
            _ => 0.0,
        };
        self.conductance_excites(draft).unwrap_or(self.sign * weight.signum() > 0.0)
    }

    /// `None` if the synapse is no conductance.
    pub fn conductance_excites(&self, draft: &Draft) -> Option<bool> {
        Some(self.synapse.kinetics()?.1? >= draft.exciting_reversals[self.target])
    }

    /// The mean number of synapses onto a target.
    pub fn fan_in(&self) -> f64 {
        self.wired.synapses as f64 / self.wired.shape[1] as f64
    }
}

/// The position among `sources` of the one that `text` names, and the slice of it.
fn find(key: String, kind: &str, text: &str, sources: &[Source]) -> Result<(usize, Range<usize>)> {
    let ((wanted, slice), names) = (split_slice(text), || sources.iter().map(|source| &source.name));
    let index = names().position(|name| name == wanted).ok_or_else(|| Error::unknown(&key, kind, wanted, names()))?;
    let size = sources[index].size;
    let range = slice_range(slice, size).ok_or_else(|| {
        Error::at(key, format!("`{text}` is no slice of {size} neurons"))
            .help(format!("give the first, counted from 0, and the one after the last, as in `{wanted}[0:{size}]`"))
    })?;
    Ok((index, range))
}

pub fn link(draft: &mut Draft, longest_episode: u32) -> Result<Vec<Link>> {
    let model = draft.model;
    let link_one = |(name, projection): (&String, &model::Projection)| {
        let key = format!("projections.{name}");
        let (sources, inputs) = (&draft.plan.sources, draft.plan.inputs.len());
        let (source, senders) = find(format!("{key}.from"), "input or population", &projection.from, sources)?;
        let (target, receivers) = find(format!("{key}.to"), "population", &projection.to, &sources[inputs..])?;
        let (from, to) = (&sources[source], &sources[inputs + target]);
        if matches!(projection.connect, Connect::OneToOne | Connect::Others) && senders.len() != receivers.len() {
            let (from, to) = (&projection.from, &projection.to);
            let sizes = format!("`{from}` has {} and `{to}` has {}", senders.len(), receivers.len());
            return Err(Error::at(format!("{key}.connect"), format!("this needs equal sizes, but {sizes}"))
                .help("change a size, or use \"all\""));
        }
        if from.analog && projection.plasticity.is_some() {
            return Err(Error::at(format!("{key}.plasticity"), format!("`{}` sends analog values", from.name))
                .help("a rule learns from spikes; give the input a rate or a latency code"));
        }
        let ends = Ends {
            sizes: [from.size, to.size],
            slices: [senders, receivers],
            is_recurrent: source == inputs + target,
            default_delay: u32::from(source >= inputs),
        };
        let wired = connectivity::wire(draft, &key, projection, &ends)?;
        let mut synapse =
            projection.synapse.clone().unwrap_or(if from.analog { Synapse::Current } else { Synapse::Delta });
        let (group, method) =
            (to.group, model.populations.values().nth(target).and_then(|population| population.method));
        let varied = varied_numbers(draft, name, projection.scale, &synapse, method)?;
        if let Synapse::Exponential { tau } | Synapse::Conductance { tau, .. } | Synapse::Alpha { tau, .. } =
            &mut synapse
        {
            *tau = draft.time_constant(format!("{name}.tau"), positive(&format!("{key}.synapse.tau"), *tau)?, method);
        }
        let received = draft.field(format!("{name}.received"), group, Role::Scratch);
        let pulses =
            if let Synapse::Pulse { width } = synapse { Some(Pulses::new(draft, name, group, width)?) } else { None };
        let max_delay = &mut draft.plan.sources[source].max_delay;
        // A spike that cannot arrive within an episode needs no place in the queue.
        *max_delay = wired.delays.iter().copied().filter(|delay| *delay < longest_episode).fold(*max_delay, u32::max);
        let sign = projection.sign.unwrap_or(1.0);
        if sign.abs() != 1.0 {
            return Err(Error::at(format!("{key}.sign"), "must be 1 or -1"));
        } else if sign < 0.0 && synapse.is_conductance() {
            return Err(Error::at(format!("{key}.sign"), "a conductance cannot be negative")
                .help("its `reversal` makes it inhibit"));
        }
        let column_group = if let Wiring::Convolution(kernel) = wired.wiring {
            draft.group(kernel.maps(), GroupKind::Maps)
        } else {
            group
        };
        Ok(Link {
            first: ends.slices.map(|slice| slice.start),
            sign,
            varied,
            column_group,
            name: name.clone(),
            source,
            target,
            wired,
            synapse,
            short_term: projection.short_term,
            pulses,
            received,
        })
    };
    let links: Vec<Link> = model.projections.iter().map(link_one).collect::<Result<_>>()?;
    draft.plan.levels = levels(model, &links)?;
    Ok(links)
}

fn varied_numbers(
    draft: &mut Draft,
    name: &str,
    scale: Option<f64>,
    synapse: &Synapse,
    method: Option<model::Method>,
) -> Result<Vec<(&'static str, Parameter)>> {
    let (tau, reversal) = synapse.kinetics().unzip();
    let (key, mut varied) = (format!("projections.{name}.scale"), Vec::new());
    let given = scale.map(|scale| Parameter::new(&key, Table::uniform(scale)));
    varied.extend(draft.varied(name, "scale", &key, scale.unwrap_or(1.0))?.or(given).map(|scale| ("scale", scale)));
    for (number, given) in [("tau", tau), ("reversal", reversal.flatten())] {
        let key = format!("projections.{name}.synapse.{number}");
        let Some(mut parameter) = given.map_or(Ok(None), |given| draft.varied(name, number, &key, given))? else {
            continue;
        };
        if number == "tau" {
            parameter.base =
                parameter.base.map(|tau| if tau > 0.0 { draft.plan.calibrate(tau, method).1 } else { tau });
        }
        varied.push((number, parameter));
    }
    Ok(varied)
}

/// Orders the populations so that a spike with no delay is sent before it is received.
fn levels(model: &model::Model, links: &[Link]) -> Result<Vec<Vec<usize>>> {
    let (inputs, populations) = (model.inputs.len(), model.populations.len());
    let is_instant = |link: &Link| link.source >= inputs && link.wired.delays[0] == 0;
    // For each population, those that wait for it, and the number of projections that it still waits for.
    let (mut followers, mut awaited) = (vec![Vec::new(); populations], vec![0; populations]);
    for link in links.iter().filter(|link| is_instant(link)) {
        followers[link.source - inputs].push(link.target);
        awaited[link.target] += 1;
    }
    let (mut levels, mut ready) = (Vec::new(), Vec::from_iter((0..populations).filter(|&index| awaited[index] == 0)));
    while !ready.is_empty() {
        let mut next = Vec::new();
        for &follower in ready.iter().flat_map(|&population| &followers[population]) {
            awaited[follower] -= 1;
            next.extend((awaited[follower] == 0).then_some(follower));
        }
        next.sort_unstable();
        levels.push(std::mem::replace(&mut ready, next));
    }
    let stuck = Vec::from_iter((0..populations).filter(|&index| awaited[index] > 0));
    let Some(&first) = stuck.first() else { return Ok(levels) };
    let blocker = |population: usize| {
        links.iter().position(|link| link.target == population && is_instant(link) && awaited[link.source - inputs] > 0)
    };
    // Walking back along blockers for this long ends on the loop itself.
    let walk = std::iter::successors(blocker(first), |&link| blocker(links[link].source - inputs));
    let key = walk
        .take(stuck.len() + 1)
        .last()
        .map_or("projections".into(), |link| format!("projections.{}.delay", links[link].name));
    Err(Error::at(key, "projections with no delay form a loop, so none can go first").help(
        "give every synapse of one of them a delay of at least `dt`; a draw can round to none unless it has a `clip`",
    ))
}
