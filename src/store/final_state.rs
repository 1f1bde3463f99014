//! Takes a finished run's engine, and gives the arrays of its weights and of the variables that outlive an episode.

use crate::engine::Item;
use crate::error::Result;
use crate::ir::{FieldId, Format, Plan, Projection};
use crate::run::{Instance, NamedArray, Recorded, Recording};

/// An array that describes the synapses of a projection.
#[derive(Clone, Copy)]
enum SynapseArray {
    Edges,
    Delays,
    IntegerWeights(Format),
    Weights,
}

impl SynapseArray {
    /// Those that are saved for a projection whose weights are.
    fn all(plan: &Plan, projection: &Projection) -> impl Iterator<Item = Self> + use<> {
        let edges = (projection.shape.len() == 1).then_some(Self::Edges);
        let delays = (projection.delays.len() > 1).then_some(Self::Delays);
        [edges, delays, plan.fixed_point.map(Self::IntegerWeights), Some(Self::Weights)].into_iter().flatten()
    }

    fn name(self, projection: &Projection) -> String {
        let suffix = match self {
            Self::Edges => "edges",
            Self::Delays => "delays",
            Self::IntegerWeights(_) => "integer_weights",
            Self::Weights => "weights",
        };
        format!("{}.{suffix}", projection.name)
    }

    /// `Weights` takes the `weights` away, so it comes last.
    fn make(self, plan: &Plan, projection: &Projection, weights: &mut Vec<f32>) -> NamedArray {
        let (name, synapses) = (self.name(projection), projection.synapses());
        let axes_with_trial = [&["trial"], synapse_axes(projection)].concat();
        let shape_with_trial = [&[plan.trials], &projection.shape[..]].concat();
        match self {
            Self::Edges => {
                let mut ends = Vec::with_capacity(2 * synapses);
                ends.extend(projection.edges().flatten());
                let edges = Recording { shape: vec![projection.shape[0], 2], values: ends };
                NamedArray::new(name, &["synapse", "end"], Recorded::Integers(edges))
            }
            Self::Delays => {
                let mut times = Vec::with_capacity(synapses);
                times.extend(projection.listed_delays().map(|steps| (f64::from(steps) * plan.dt) as f32));
                let times = Recording { shape: projection.shape.clone(), values: times };
                NamedArray::new(name, synapse_axes(projection), Recorded::Floats(times))
            }
            Self::IntegerWeights(format) => {
                let values = weights.iter().map(|weight| format.whole(*weight)).collect();
                NamedArray::new(name, &axes_with_trial, Recorded::Signed(Recording { shape: shape_with_trial, values }))
            }
            Self::Weights => {
                let values = std::mem::take(weights);
                NamedArray::new(name, &axes_with_trial, Recorded::Floats(Recording { shape: shape_with_trial, values }))
            }
        }
    }
}

pub fn synapse_axes(projection: &Projection) -> &'static [&'static str] {
    match projection.shape.len() {
        1 => &["synapse"],
        2 => &["source", "target"],
        _ => &["row", "column", "channel", "map"],
    }
}

fn kept_variables(plan: &Plan) -> impl Iterator<Item = (String, FieldId)> {
    let fields = plan.populations.iter().flat_map(|population| &population.kept);
    fields.map(|&field| (format!("{}.final", plan.fields[field].name), field))
}

/// The names of what [`arrays`] gives for the weights that the plan records.
pub fn array_names(plan: &Plan) -> impl Iterator<Item = String> {
    let projections = plan.recorded_weights.iter().map(|&index| &plan.projections[index]);
    let of_synapses =
        projections.flat_map(|projection| SynapseArray::all(plan, projection).map(|array| array.name(projection)));
    of_synapses.chain(kept_variables(plan).map(|(name, _)| name))
}

/// Those of some projections, and of all kept variables.
pub fn arrays(instance: &mut Instance, projections: impl IntoIterator<Item = usize>) -> Result<Vec<NamedArray>> {
    let (plan, mut arrays) = (instance.plan.clone(), Vec::new());
    for index in projections {
        let (projection, mut weights) = (&plan.projections[index], instance.weights(index)?);
        arrays.extend(SynapseArray::all(&plan, projection).map(|array| array.make(&plan, projection, &mut weights)));
    }
    for (name, field) in kept_variables(&plan) {
        let (shape, values) = (vec![plan.trials, plan.size_of(field)], instance.read_floats(Item::Field(field))?);
        arrays.push(NamedArray::new(name, &["trial", "neuron"], Recorded::Floats(Recording { shape, values })));
    }
    Ok(arrays)
}
