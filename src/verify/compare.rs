//! Takes a model, runs it on every engine, and names the first place where one leaves the reference.

use super::difference::{Pair, first_difference, items};
use super::outcome::{Check, Difference, Outcome, TOLERANCE};
use super::self_test;
use crate::engine::Item;
use crate::engine::gpu::adapters;
use crate::error::Result;
use crate::ir::{Role, steps_in};
use crate::model::Model;
use crate::run::{BuiltModel, Engine, Instance, Options, Progress, start_engine, start_reference};
use crate::store::{ObservedRun, Results, RunFacts, finish, observe};

/// On such a device, this share of the steps may differ in which neurons fire.
const BORDERLINE_STEPS: f64 = 0.01;
/// The whole state is compared this many times in a run.
const COMPARISONS: u64 = 31;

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
    let built = BuiltModel::new(model, options)?;
    let start = |engine: Engine| {
        let is_gpu = engine == Engine::Gpu;
        let schedule = options.schedule.filter(|schedule| schedule.is_for_gpu() == is_gpu);
        let adapter = options.adapter.clone().filter(|_| is_gpu);
        start_engine(&built, &Options { engine, schedule, adapter, ..options.clone() }, self_test::passes)
    };
    let wants_gpu = options.adapter.is_some() || options.schedule.is_some_and(|schedule| schedule.is_for_gpu());
    let starts: [Start; 2] = [&|| start(Engine::Cpu), &|| start(Engine::Gpu)];
    check(&built, &starts[..if wants_gpu || !adapters().is_empty() { 2 } else { 1 }], &mut report)
}

/// Starts one of the engines to compare. Tracing a difference back starts it again.
type Start<'a> = &'a dyn Fn() -> Result<Instance>;

/// An engine that runs beside the reference.
struct Subject<'a> {
    start: Start<'a>,
    run: ObservedRun,
    /// Once this is known, it takes no more steps.
    outcome: Option<Outcome>,
}

pub(super) fn check(built: &BuiltModel, starts: &[Start], report: &mut dyn FnMut(Progress)) -> Result<Vec<Check>> {
    let (plan, mut reference) = (&built.plan, reference_run(built)?);
    let mut subjects = Vec::new();
    for &start in starts {
        let mut run = observe(built, start()?)?;
        let is_inexact = run.driver.instance.backend.bits_may_differ;
        let outcome = is_inexact.then(|| compare_single_steps(built, &mut run)).transpose()?;
        subjects.push(Subject { start, run, outcome });
    }
    let total = steps_in(&plan.phases);
    while let remaining @ 1.. = reference.driver.remaining_steps() {
        let (phase, done) = (&plan.phases[reference.driver.position.phase], total - remaining);
        report(Progress { phase: &phase.name, done, total });
        // Long enough for frozen episodes to run side by side.
        let steps = total.div_ceil(COMPARISONS).max(4 * u64::from(phase.steps) + 1).min(remaining);
        reference.advance(steps - 1)?;
        let position = reference.driver.position;
        reference.advance(1)?;
        for subject in subjects.iter_mut().filter(|subject| subject.outcome.is_none()) {
            subject.run.advance(steps)?;
            let found = first_difference(&mut reference.driver.instance, &mut subject.run.driver.instance, position)?;
            if let Some(difference) = found {
                let earlier = trace_back(built, subject.start, done + steps)?;
                subject.outcome = Some(Outcome::Differs(earlier.unwrap_or(difference)));
            }
        }
    }
    let expected = finish(reference, RunFacts::default())?;
    let conclude = |subject: Subject| {
        let backend = subject.run.driver.instance.backend.clone();
        let outcome = match subject.outcome {
            Some(outcome) => outcome,
            None => compare_results(&expected, finish(subject.run, RunFacts::default())?),
        };
        Ok(Check { backend, outcome })
    };
    subjects.into_iter().map(conclude).collect()
}

fn reference_run(built: &BuiltModel) -> Result<ObservedRun> {
    observe(built, start_reference(built)?)
}

fn compare_results(expected: &Results, found: Results) -> Outcome {
    let unequal = expected.recordings.iter().find(|(name, array)| found.recordings.get(*name) != Some(array));
    if let Some((name, _)) = unequal {
        Outcome::ResultDiffers(name.clone())
    } else if found.summary.digest != expected.summary.digest {
        Outcome::ResultDiffers("digest".into())
    } else if found.summary.accuracy != expected.summary.accuracy {
        Outcome::ResultDiffers("accuracy".into())
    } else {
        Outcome::Equal(found.summary.digest)
    }
}

/// Starts again and compares after every step. `None` if the fault shows only in longer spans.
fn trace_back(built: &BuiltModel, start: Start, steps: u64) -> Result<Option<Difference>> {
    let (mut run, mut reference) = (observe(built, start()?)?, reference_run(built)?);
    for _ in 0..steps {
        let position = reference.driver.position;
        reference.advance(1)?;
        run.advance(1)?;
        if let Some(difference) = first_difference(&mut reference.driver.instance, &mut run.driver.instance, position)?
        {
            return Ok(Some(difference));
        }
    }
    Ok(None)
}

/// Starts each step from the reference's state, so that small errors cannot grow.
fn compare_single_steps(built: &BuiltModel, run: &mut ObservedRun) -> Result<Outcome> {
    let (plan, mut reference) = (&built.plan, reference_run(built)?);
    let (total, mut worst, mut borderline_steps) = (steps_in(&plan.phases), 0f32, 0);
    'steps: for _ in 0..total {
        let position = reference.driver.position;
        reference.begin_episode()?;
        run.begin_episode()?;
        copy_state(&mut reference.driver.instance, &mut run.driver.instance, position.step)?;
        reference.advance(1)?;
        run.advance(1)?;
        let mut read = |item| Pair::read(&mut reference.driver.instance, &mut run.driver.instance, item);
        for population in &plan.populations {
            let pair = read(Item::Field(population.fired))?;
            let Some(at) = pair.first_unequal() else { continue };
            borderline_steps += 1;
            if borderline_steps as f64 > (BORDERLINE_STEPS * total as f64).ceil() {
                return Ok(Outcome::Differs(pair.difference(plan, position, at)));
            }
            continue 'steps;
        }
        for item in items(plan, &[Role::Variable]) {
            let pair = read(item)?;
            match pair.worst_error() {
                (error, _) if error <= TOLERANCE => worst = worst.max(error),
                (_, at) => return Ok(Outcome::Differs(pair.difference(plan, position, at))),
            }
        }
    }
    Ok(Outcome::Close { worst, borderline_steps })
}

/// Copies what `step` starts from. Spikes that are older than the step before it have been copied already.
fn copy_state(from: &mut Instance, to: &mut Instance, step: u32) -> Result<()> {
    let plan = from.plan.clone();
    let delayed = (0..plan.sources.len()).filter(|&source| plan.sources[source].max_delay > 0);
    let in_flight = delayed.filter_map(|source| Some(Item::Sent { source, step: step.checked_sub(1)? }));
    let mut all = items(&plan, &[Role::Variable, Role::Internal, Role::Setting]).chain(in_flight);
    all.try_for_each(|item| to.write(item, &from.read(item)?))
}
