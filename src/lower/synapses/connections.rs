//! Takes the model's projections and the sources, and gives what each joins, its synapses and their delays.
//!
//! This comes before the neurons, whose equations include their synapses. Weights and learning come after them.

use std::ops::Range;

use super::connectivity::{self, Connectivity};
use super::network::TargetResponse;
use super::pulses::Pulses;
use crate::equations::{Expr, Method};
use crate::error::{Error, Result};
use crate::ir::{FieldId, GroupId, GroupKind, Role, Source, Table, TimeConstant, Wiring};
use crate::lower::allocator::Allocator;
use crate::lower::context::Context;
use crate::lower::draws;
use crate::lower::parameters::Parameter;
use crate::lower::variations::Variations;
use crate::model::limits::positive;
use crate::model::slice::{slice_range, split_slice};
use crate::model::{self, Connect, ShortTerm, Synapse, Value};
use crate::wiring::Ends;

/// A projection before its target is planned.
pub struct Connection {
    pub name: String,
    /// Its place among the projections.
    pub index: usize,
    /// An index into the sources.
    pub source: usize,
    /// An index into the populations.
    pub target: usize,
    /// Those of the whole source and target.
    pub sizes: [usize; 2],
    /// The first source and the first target of its slices.
    pub first: [usize; 2],
    pub slice_sizes: [usize; 2],
    pub connectivity: Connectivity,
    pub synapse: Synapse,
    /// What fixed point makes of the synapse's.
    pub time_constant: Option<(String, TimeConstant)>,
    pub short_term: Option<ShortTerm>,
    pub pulses: Option<Pulses>,
    pub is_plastic: bool,
    /// 1 or -1.
    pub sign: f64,
    /// The numbers that are parameters of the target.
    pub varied: Vec<(SynapseNumber, Parameter)>,
    pub column_group: GroupId,
    pub received: FieldId,
}

/// A number of a synapse that a sweep or a phase may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SynapseNumber {
    Scale,
    Tau,
    Reversal,
}

impl SynapseNumber {
    fn name(self) -> &'static str {
        match self {
            Self::Scale => "scale",
            Self::Tau => "tau",
            Self::Reversal => "reversal",
        }
    }
}

impl Connection {
    /// The name under which the target's parameters hold a number that varies, such as `PROJECTION.tau`.
    pub fn parameter_name(&self, number: SynapseNumber) -> String {
        format!("{}.{}", self.name, number.name())
    }

    /// A number of the synapse, or the parameter that stands for it.
    pub fn number(&self, number: SynapseNumber, given: f64) -> Expr {
        let is_varied = self.varied.iter().any(|(varied, _)| *varied == number);
        if is_varied { Expr::name(&self.parameter_name(number)) } else { given.into() }
    }

    /// Each source has a branch for each delay.
    pub fn branches(&self) -> usize {
        self.sizes[0] * self.connectivity.delays.len()
    }

    /// Whether the two can share their variables.
    pub fn has_kinetics_of(&self, other: &Self) -> bool {
        let is_fixed = |connection: &Self| connection.varied.iter().all(|(number, _)| *number == SynapseNumber::Scale);
        self.name == other.name || self.synapse == other.synapse && is_fixed(self) && is_fixed(other)
    }

    /// Whether it pushes its targets towards firing, as far as the model tells.
    pub fn excites(&self, context: &Context, response: TargetResponse) -> bool {
        let weight = match &self.connectivity.weight {
            Value::Number(weight) => *weight,
            Value::Draw(draw) => draws::range("", *draw).map_or(0.0, |[low, high]| low + high),
            Value::Array(data) => context.loader.array("", data).map_or(0.0, |array| array.iter().sum()),
            _ => 0.0,
        };
        self.conductance_excites(response).unwrap_or(self.sign * weight.signum() > 0.0)
    }

    /// `None` if the synapse is no conductance.
    pub fn conductance_excites(&self, response: TargetResponse) -> Option<bool> {
        Some(self.synapse.kinetics()?.1? >= response.exciting_reversal)
    }

    /// The mean number of synapses onto a target.
    pub fn fan_in(&self) -> f64 {
        self.connectivity.synapses as f64 / self.connectivity.shape[1] as f64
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

/// `spare_memory` is in bytes.
pub fn lower(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    sources: &[Source],
    spare_memory: f64,
) -> Result<Vec<Connection>> {
    let (model, mut connections) = (context.model, Vec::new());
    for (index, (name, projection)) in model.projections.iter().enumerate() {
        let key = format!("projections.{name}");
        let (source, target, ends) = find_ends(&key, projection, sources, model.inputs.len())?;
        let connectivity = connectivity::wire(context, &key, projection, &ends, spare_memory)?;

        let usual = if sources[source].analog { Synapse::Current } else { Synapse::Delta };
        let mut synapse = projection.synapse.clone().unwrap_or(usual);
        let method = model.populations.values().nth(target).and_then(|population| population.method);
        let varied = varied_numbers(context, variations, name, projection.scale, &synapse, method)?;
        let time_constant = calibrate_synapse(context, name, &mut synapse, method)?;

        let target_group = sources[model.inputs.len() + target].group;
        let received = allocator.field(format!("{name}.received"), target_group, Role::Scratch);
        let pulses = match synapse {
            Synapse::Pulse { width } => Some(Pulses::new(context, allocator, name, received, width)?),
            _ => None,
        };
        let column_group = match connectivity.wiring {
            Wiring::Convolution(kernel) => allocator.group(kernel.maps(), GroupKind::Maps),
            _ => target_group,
        };
        connections.push(Connection {
            name: name.clone(),
            index,
            source,
            target,
            sizes: ends.sizes,
            slice_sizes: ends.slices.clone().map(|slice| slice.len()),
            first: ends.slices.map(|slice| slice.start),
            connectivity,
            sign: checked_sign(&key, projection, &synapse)?,
            synapse,
            time_constant,
            short_term: projection.short_term,
            pulses,
            is_plastic: projection.plasticity.is_some(),
            varied,
            column_group,
            received,
        });
    }
    Ok(connections)
}

/// For each source, the longest delay that ends within an episode. A later spike needs no place in the queue.
pub fn max_delays(connections: &[Connection], sources: usize, longest_episode: u32) -> Vec<u32> {
    let mut longest = vec![0; sources];
    for Connection { source, connectivity, .. } in connections {
        let arriving = connectivity.delays.iter().copied().filter(|delay| *delay < longest_episode);
        longest[*source] = arriving.fold(longest[*source], u32::max);
    }
    longest
}

/// Returns the index of the source, that of the target population, and their slices. The first `inputs` sources are inputs.
fn find_ends(
    key: &str,
    projection: &model::Projection,
    sources: &[Source],
    inputs: usize,
) -> Result<(usize, usize, Ends)> {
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
    Ok((source, target, ends))
}

fn checked_sign(key: &str, projection: &model::Projection, synapse: &Synapse) -> Result<f64> {
    let sign = projection.sign.unwrap_or(1.0);
    if sign.abs() != 1.0 {
        return Err(Error::at(format!("{key}.sign"), "must be 1 or -1"));
    } else if sign < 0.0 && synapse.is_conductance() {
        return Err(Error::at(format!("{key}.sign"), "a conductance cannot be negative")
            .help("its `reversal` makes it inhibit"));
    }
    Ok(sign)
}

/// Checks the synapse's time constant, and moves it to the one that fixed point uses. Returns the report of that.
fn calibrate_synapse(
    context: &Context,
    name: &str,
    synapse: &mut Synapse,
    method: Option<Method>,
) -> Result<Option<(String, TimeConstant)>> {
    let (Synapse::Exponential { tau } | Synapse::Conductance { tau, .. } | Synapse::Alpha { tau, .. }) = synapse else {
        return Ok(None);
    };
    let (report, used) = context.calibrate(positive(&format!("projections.{name}.synapse.tau"), *tau)?, method);
    *tau = used;
    Ok(context.fixed_point.map(|_| (format!("{name}.tau"), report)))
}

/// The numbers that the sweep or a phase changes, and a `scale` that is given.
fn varied_numbers(
    context: &Context,
    variations: &mut Variations,
    name: &str,
    scale: Option<f64>,
    synapse: &Synapse,
    method: Option<Method>,
) -> Result<Vec<(SynapseNumber, Parameter)>> {
    let key = format!("projections.{name}.scale");
    let varied_scale = variations.vary_number(name, SynapseNumber::Scale.name(), &key, scale.unwrap_or(1.0))?;
    let scale = varied_scale.or(scale.map(|scale| Parameter::new(&key, Table::uniform(scale))));
    let mut varied = Vec::from_iter(scale.map(|scale| (SynapseNumber::Scale, scale)));

    let (tau, reversal) = synapse.kinetics().unzip();
    for (number, given) in [(SynapseNumber::Tau, tau), (SynapseNumber::Reversal, reversal.flatten())] {
        let Some(given) = given else { continue };
        let key = format!("projections.{name}.synapse.{}", number.name());
        let Some(mut parameter) = variations.vary_number(name, number.name(), &key, given)? else { continue };
        if number == SynapseNumber::Tau {
            parameter.base = parameter.base.map(|tau| if tau > 0.0 { context.calibrate(tau, method).1 } else { tau });
        }
        varied.push((number, parameter));
    }
    Ok(varied)
}
