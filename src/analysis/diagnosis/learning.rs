//! The checks on where the plastic weights went.

use super::activity::Activity;
use super::evidence::{Evidence, examined};
use crate::engine::{Engine, Item, read_parts};
use crate::error::Result;
use crate::ir::{Plan, Rule};
use crate::model::Symptom;
use crate::run::Instance;

/// Of each trial's weights.
const SAMPLED: usize = 1024;

/// For each plastic projection and each trial that is examined, a sample of the weights before the first step.
pub struct InitialSamples(Vec<Vec<Vec<f32>>>);

impl InitialSamples {
    pub fn read(engine: &mut dyn Engine, plan: &Plan) -> Result<Self> {
        plan.rules().map(|(index, ..)| sample(engine, plan, index)).collect::<Result<_>>().map(Self)
    }
}

fn sample(engine: &mut dyn Engine, plan: &Plan, index: usize) -> Result<Vec<Vec<f32>>> {
    /// A prime stride meets every row and column.
    const STRIDE: usize = 2_147_483_647;
    let (projection, trials) = (&plan.projections[index], Vec::from_iter(examined(plan)));
    let size = projection.stored_weights();
    let is_synapse = |place: &usize| !projection.is_lateral() || !place.is_multiple_of(projection.targets + 1);
    let mut places = Vec::from_iter((0..SAMPLED.min(size)).map(|k| k * STRIDE % size).filter(is_synapse));
    places.sort_unstable();
    let mut samples = vec![Vec::new(); trials.len()];
    for run in trials.chunk_by(|a, b| a + 1 == *b) {
        let before = trials.partition_point(|trial| *trial < run[0]);
        read_parts(engine, plan, Item::Weights(index), run[0]..run[0] + run.len(), |trial, first, words| {
            let sample = &mut samples[before + trial - run[0]];
            let within = &places[sample.len()..places.partition_point(|place| *place < first + words.len())];
            sample.extend(within.iter().map(|place| f32::from_bits(words[place - first])));
            Ok(())
        })?;
    }
    Ok(samples)
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f64 {
    let count = values.len() as f64;
    values.map(f64::from).sum::<f64>() / count
}

/// `activity` gives that of a population.
pub fn check_weights<'a>(
    instance: &mut Instance,
    initial: &InitialSamples,
    activity: impl Fn(usize) -> Activity<'a>,
    evidence: &mut Evidence,
) -> Result<()> {
    let plan = instance.plan.clone();
    for ((index, projection, rule), first) in plan.rules().zip(&initial.0) {
        if plan.phases.iter().any(|phase| phase.mode.learns[index]) {
            let bounds = instance.weight_bounds(rule)?;
            let last = sample(&mut *instance.engine, &plan, index)?;
            let learned = Learned { plan: &plan, name: &projection.name, rule, bounds, first, last: &last };
            learned.check_movement(activity(projection.target), evidence);
            // Normalisation drives most weights towards zero by design.
            if !rule.is_normalised {
                learned.check_bounds(evidence);
            }
        }
    }
    Ok(())
}

/// One plastic projection of a finished run.
struct Learned<'a> {
    plan: &'a Plan,
    name: &'a str,
    rule: &'a Rule,
    /// The lower and the upper one, in each trial.
    bounds: [Vec<f32>; 2],
    /// For each trial that is examined, a sample of the weights before the run, and the same sample after it.
    first: &'a [Vec<f32>],
    last: &'a [Vec<f32>],
}

impl Learned<'_> {
    fn trials(&self) -> impl Iterator<Item = (usize, (&Vec<f32>, &Vec<f32>))> {
        examined(self.plan).zip(self.first.iter().zip(self.last))
    }

    fn key(&self, parameter: &str) -> String {
        format!("projections.{}.plasticity.{parameter}", self.name)
    }

    /// Whether the weights stood still although their `target` fired.
    fn check_movement(&self, target: Activity, evidence: &mut Evidence) {
        let Self { plan, name, rule, bounds, .. } = self;
        let stillness = self.trials().map(|(trial, (first, last))| {
            let moved = mean(first.iter().zip(last).map(|(first, last)| (last - first).abs()));
            let size = mean(first.iter().map(|weight| weight.abs()))
                .max(1e-3 * f64::from(bounds[1][trial] - bounds[0][trial]));
            Some(moved / size).filter(|share| *share < 1e-3 && target.rate(trial) > 0.0)
        });
        let advice = match rule.signal.is_some() || rule.verdicts.is_some() {
            true => "See that a reward comes, or raise KEY, which multiplies every change",
            false => "Raise KEY, which multiplies every change; try a hundred times as much",
        };
        let message = format!("the weights of `{name}` moved by #% of their size");
        evidence.add(plan, Symptom::NotLearning, name, message, (self.key("lr"), advice), stillness);
    }

    /// Whether nearly all weights ended at one bound.
    fn check_bounds(&self, evidence: &mut Evidence) {
        let Self { plan, name, rule, bounds, .. } = self;
        for (side, bound) in ["w_min", "w_max"].into_iter().enumerate() {
            let piles = self.trials().map(|(trial, (first, last))| {
                let (bound, start) = (f64::from(bounds[side][trial]), mean(first.iter().copied()));
                let is_near = |weight: &f32| (f64::from(*weight) - bound).abs() < 0.1 * (start - bound).abs();
                Some(mean(last.iter().map(|weight| is_near(weight).into()))).filter(|share| *share > 0.95)
            });
            let opposed = ["a_plus", "a_minus"][side];
            let remedy = match rule.parameters.iter().any(|parameter| parameter == opposed) {
                true if side == 0 => (self.key(opposed), "Raise KEY, since depression outweighs potentiation"),
                true => (
                    self.key(opposed),
                    "Raise KEY, since potentiation outweighs depression, or `normalize` the weights",
                ),
                false => (self.key(bound), "Widen KEY, or lower `lr`"),
            };
            evidence.add(
                plan,
                Symptom::AtBound,
                name,
                format!("#% of the weights of `{name}` ended at `{bound}`"),
                remedy,
                piles,
            );
        }
    }
}
