//! Runs a model on every engine, and names the first place where one leaves the reference.

use std::fmt;

use super::{Backend, Engine, Options, Planned, Position, Progress, Simulation};
use crate::engine::Item;
use crate::error::Result;
use crate::ir::{Plan, Role, steps_in};
use crate::model::Model;

/// On a device that fails the self-test, one step may move a value this far, as a share of its array's largest.
const TOLERANCE: f32 = 1e-4;
/// On such a device, this share of the steps may differ in which neurons fire.
const BORDERLINE_STEPS: f64 = 0.01;
/// The whole state is compared this many times in a run.
const COMPARISONS: u64 = 31;

/// How one engine compares with the reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The engine.
    pub backend: Backend,
    /// The verdict.
    pub outcome: Outcome,
}

/// The verdict on one engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Every bit is the same, with this digest.
    Equal(String),
    /// The device fails the self-test, but each step from the reference's state lands within 1 part in 10,000.
    Close {
        /// The largest error of a step, as a share of the largest value of its array.
        worst: f32,
        /// Steps in which a neuron at its threshold went the other way.
        borderline_steps: u64,
    },
    /// It gives another result.
    Differs(Difference),
    /// The state agrees, but this recording or figure does not.
    ResultDiffers(String),
}

/// The first word in which an engine differs from the reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The step after which it was seen.
    pub position: Position,
    /// The trial.
    pub trial: usize,
    /// Such as `out.v` or `learn.weights`.
    pub variable: String,
    /// The neuron or, for weights, the synapse, counted by source, then delay, then target.
    pub element: usize,
    /// The reference's value, then the engine's.
    pub values: [String; 2],
}

impl Outcome {
    /// Whether the engine can be trusted with this model.
    pub fn passed(&self) -> bool {
        matches!(self, Self::Equal(_) | Self::Close { .. })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal(digest) => write!(f, "equal to the reference, digest {digest}"),
            Self::Close { worst, borderline_steps } => write!(
                f,
                "the device fails the self-test, so its bits may differ; single steps are off by at most {worst:.1e} \
                 (allowed {TOLERANCE:e}), and {borderline_steps} differ in a spike"
            ),
            Self::Differs(Difference { position, trial, variable, element, values: [expected, found] }) => write!(
                f,
                "DIFFERS at phase {}, episode {}, step {}: `{variable}` of {} {element} in trial {trial} is {found}, \
                 where the reference has {expected}",
                position.phase,
                position.episode,
                position.step,
                if variable.ends_with(".weights") { "synapse" } else { "neuron" }
            ),
            Self::ResultDiffers(name) => write!(f, "DIFFERS in `{name}`, although its state is equal"),
        }
    }
}

/// Compares the `cpu` engine with the reference, and the `gpu` engine too if the machine has an adapter.
/// `options.engine` is ignored, and a schedule applies to the engine that it belongs to.
///
/// ```
/// # use spikelet::{Model, Options};
/// for check in spikelet::verify(&Model::load("examples/relay.toml")?, &Options::default(), |_| {})? {
///     assert!(check.outcome.passed(), "{}: {}", check.backend, check.outcome);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn verify(model: &Model, options: &Options, mut report: impl FnMut(Progress)) -> Result<Vec<Check>> {
    let planned = Planned::new(model, options)?;
    let start = |engine: Engine| {
        let is_gpu = engine == Engine::Gpu;
        let schedule = options.schedule.filter(|schedule| schedule.is_for_gpu() == is_gpu);
        planned.start(&Options {
            engine,
            schedule,
            adapter: options.adapter.clone().filter(|_| is_gpu),
            ..options.clone()
        })
    };
    let wants_gpu = options.adapter.is_some() || options.schedule.is_some_and(|schedule| schedule.is_for_gpu());
    let starts: [Start; 2] = [&|| start(Engine::Cpu), &|| start(Engine::Gpu)];
    check(&planned, &starts[..if wants_gpu || !crate::adapters().is_empty() { 2 } else { 1 }], &mut report)
}

type Start<'a> = &'a dyn Fn() -> Result<Simulation>;

pub(super) fn check(planned: &Planned, starts: &[Start], report: &mut dyn FnMut(Progress)) -> Result<Vec<Check>> {
    let (plan, mut reference) = (&planned.plan, planned.start_reference()?);
    let mut engines: Vec<(Simulation, Option<Outcome>)> = Vec::new();
    for start in starts {
        let mut engine = start()?;
        let outcome = engine.backend.bits_may_differ.then(|| compare_single_steps(&mut engine)).transpose()?;
        engines.push((engine, outcome));
    }
    let total = steps_in(&plan.phases);
    while let remaining @ 1.. = reference.remaining_steps() {
        report(Progress { phase: &plan.phases[reference.position.phase].name, done: total - remaining, total });
        // Long enough for frozen episodes to run side by side.
        let steps = total
            .div_ceil(COMPARISONS)
            .max(4 * u64::from(plan.phases[reference.position.phase].steps) + 1)
            .min(remaining);
        reference.advance(steps - 1)?;
        let position = reference.position;
        reference.step()?;
        for ((engine, outcome), start) in engines.iter_mut().zip(starts).filter(|((_, outcome), _)| outcome.is_none()) {
            engine.advance(steps)?;
            if let Some(difference) = first_difference(&mut reference, engine, position)? {
                let earlier = trace_back(start()?, total - remaining + steps)?;
                *outcome = Some(Outcome::Differs(earlier.unwrap_or(difference)));
            }
        }
    }
    let expected = reference.into_results()?;
    let conclude = |(engine, outcome): (Simulation, Option<Outcome>)| {
        let backend = engine.backend.clone();
        if let Some(outcome) = outcome {
            return Ok(Check { backend, outcome });
        }
        let found = engine.into_results()?;
        let recording = expected.recordings.iter().find(|(name, array)| found.recordings.get(*name) != Some(array));
        let figures = [
            ("digest", found.summary.digest != expected.summary.digest),
            ("accuracy", found.summary.accuracy != expected.summary.accuracy),
        ];
        let name = recording
            .map(|(name, _)| name.as_str())
            .or(figures.into_iter().find_map(|(name, differs)| differs.then_some(name)));
        Ok(Check {
            backend,
            outcome: name.map_or(Outcome::Equal(found.summary.digest), |name| Outcome::ResultDiffers(name.into())),
        })
    };
    engines.into_iter().map(conclude).collect()
}

/// Starts again and compares after every step. `None` if the fault shows only in longer spans.
fn trace_back(mut engine: Simulation, steps: u64) -> Result<Option<Difference>> {
    let mut reference = engine.planned().start_reference()?;
    for _ in 0..steps {
        let position = reference.position;
        reference.step()?;
        engine.step()?;
        if let Some(difference) = first_difference(&mut reference, &mut engine, position)? {
            return Ok(Some(difference));
        }
    }
    Ok(None)
}

/// The fields of some roles, and then the weights. Their waiting changes count as internal.
fn items<'a>(plan: &'a Plan, roles: &'a [Role]) -> impl Iterator<Item = Item> + 'a {
    let fields = roles.iter().flat_map(|role| plan.field_ids().filter(|&id| plan.fields[id].role == *role));
    let changing = (0..plan.projections.len())
        .filter(move |&index| plan.projections[index].stored_changes() > 0 && roles.contains(&Role::Internal));
    let changes = changing.flat_map(|projection| [false, true].map(|high| Item::Changes { projection, high }));
    fields.map(Item::Field).chain((0..plan.projections.len()).map(Item::Weights)).chain(changes)
}

/// An item as the reference has it, and as the engine has it.
struct Pair {
    item: Item,
    words: [Vec<u32>; 2],
}

impl Pair {
    fn read(reference: &mut Simulation, engine: &mut Simulation, item: Item) -> Result<Self> {
        let trials = item.trials(&reference.plan);
        Ok(Self { item, words: [reference.engine.read(item, trials.clone())?, engine.engine.read(item, trials)?] })
    }

    fn first_unequal(&self) -> Option<usize> {
        self.words[0].iter().zip(&self.words[1]).position(|(a, b)| a != b)
    }

    /// The largest error as a share of the largest value, and its place.
    fn worst_error(&self) -> (f32, usize) {
        let [expected, found] = self.words.each_ref().map(|words| words.iter().map(|word| f32::from_bits(*word)));
        let largest = expected.clone().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
        let errors = expected.zip(found).map(|(a, b)| ((a - b) / largest).abs());
        errors.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }

    fn difference(&self, plan: &Plan, position: Position, at: usize) -> Difference {
        let (variable, is_float) = match self.item {
            Item::Field(id) => (plan.fields[id].name.clone(), plan.fields[id].role == Role::Variable),
            Item::Weights(index) => (format!("{}.weights", plan.projections[index].name), true),
            Item::Changes { projection, .. } => {
                (format!("{}.waiting.weights", plan.projections[projection].name), false)
            }
            Item::Sent { source, .. } => (plan.sources[source].name.clone(), true),
        };
        let show = |words: &Vec<u32>| {
            if is_float { format!("{:e}", f32::from_bits(words[at])) } else { format!("{:#x}", words[at]) }
        };
        let size = self.item.words(plan);
        Difference { position, trial: at / size, variable, element: at % size, values: self.words.each_ref().map(show) }
    }
}

fn first_difference(
    reference: &mut Simulation,
    engine: &mut Simulation,
    position: Position,
) -> Result<Option<Difference>> {
    let plan = reference.plan.clone();
    for item in items(&plan, &[Role::Variable, Role::Internal, Role::Tally]) {
        let pair = Pair::read(reference, engine, item)?;
        if let Some(at) = pair.first_unequal() {
            return Ok(Some(pair.difference(&plan, position, at)));
        }
    }
    Ok(None)
}

/// Starts each step from the reference's state, so that small errors cannot grow.
fn compare_single_steps(engine: &mut Simulation) -> Result<Outcome> {
    let plan = engine.plan.clone();
    let (mut reference, total) = (engine.planned().start_reference()?, steps_in(&plan.phases));
    let (mut worst, mut borderline_steps) = (0f32, 0);
    'steps: for _ in 0..total {
        let position = reference.position;
        reference.begin_episode()?;
        engine.begin_episode()?;
        let delayed = (0..plan.sources.len()).filter(|&source| plan.sources[source].max_delay > 0);
        let in_flight = delayed.filter_map(|source| Some(Item::Sent { source, step: position.step.checked_sub(1)? }));
        for item in items(&plan, &[Role::Variable, Role::Internal, Role::Setting]).chain(in_flight) {
            engine.engine.write(item, item.trials(&plan), &reference.engine.read(item, item.trials(&plan))?)?;
        }
        reference.step()?;
        engine.step()?;
        for population in &plan.populations {
            let pair = Pair::read(&mut reference, engine, Item::Field(population.fired))?;
            let Some(at) = pair.first_unequal() else { continue };
            borderline_steps += 1;
            if borderline_steps as f64 > (BORDERLINE_STEPS * total as f64).ceil() {
                return Ok(Outcome::Differs(pair.difference(&plan, position, at)));
            }
            continue 'steps;
        }
        for item in items(&plan, &[Role::Variable]) {
            let pair = Pair::read(&mut reference, engine, item)?;
            match pair.worst_error() {
                (error, _) if error <= TOLERANCE => worst = worst.max(error),
                (_, at) => return Ok(Outcome::Differs(pair.difference(&plan, position, at))),
            }
        }
    }
    Ok(Outcome::Close { worst, borderline_steps })
}
