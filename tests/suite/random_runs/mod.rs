//! Random models give the reference engine's bits on every schedule, however a run is cut into calls, and each feature
//! meets each schedule that accepts it. `--nocapture` shows the tallies.

mod case;
mod coverage;
mod features;

use spikelet::{Engine, Options, Results, Schedule};

use self::case::Case;
use self::coverage::{Candidates, Tally};
use crate::random_model::{Dice, random_model};
use crate::support::{difference, has_exact_gpu, run, skip, start};

/// The most [work](Case::work) in one of the many models. The reference engine takes most of their time.
const CHEAP: u64 = 100_000;
/// The most in a model that is chosen for its features.
const AFFORDABLE: u64 = 3_000_000;
/// The most in one of the few long runs that the CPU gets as well.
const LONG: u64 = 50_000_000;
const LONG_RUNS: usize = 16;
/// The most work in a step of `thread`. Its loops are unrolled, and Mesa takes a minute to compile thirty neurons.
const UNROLLED: u32 = 110;

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn cases() -> impl Iterator<Item = Case> {
    let first = (setting("SPIKELET_SEED").unwrap_or(0) as u64) << 32;
    (first..).map(Case::new)
}

fn candidates_for(schedule: Schedule) -> Candidates {
    let is_affordable = |case: &Case| match schedule {
        Schedule::Thread => case.work() <= CHEAP && case.work_in_a_step() <= UNROLLED,
        _ => case.work() <= AFFORDABLE,
    };
    Candidates::new(cases().filter(is_affordable), schedule)
}

#[test]
fn many_models_on_the_cpu() {
    let count = setting("SPIKELET_MODELS").unwrap_or(400);
    let cheap = cases().filter(|case| case.work() <= CHEAP).take(count);
    let long = cases().filter(|case| (CHEAP + 1..=LONG).contains(&case.work())).take(LONG_RUNS);
    let mut tallies = Vec::from_iter(Schedule::ALL.into_iter().filter(|s| !s.is_for_gpu()).map(Tally::new));
    for case in cheap.chain(long) {
        let expected = case.run_on(Engine::Reference);
        let features = case.features_at_work(&expected);
        for tally in &mut tallies {
            if case.check(tally.schedule, &expected) {
                tally.add(&features);
            }
        }
    }
    for tally in &mut tallies {
        // Refusals and silent networks must not hollow the test out.
        let least = if tally.schedule == Schedule::Slices { count / 4 } else { count / 2 };
        assert!(tally.active_models >= least, "too few models ran and fired: {tally}");
        if !tally.missing().is_empty() {
            let mut candidates = candidates_for(tally.schedule);
            while !tally.missing().is_empty() {
                run_and_count(&candidates.take_best(&tally.missing(), true), tally);
            }
        }
        println!("{tally}");
    }
}

fn run_and_count(case: &Case, tally: &mut Tally) {
    let expected = case.run_on(Engine::Reference);
    if case.check(tally.schedule, &expected) {
        tally.add(&case.features_at_work(&expected));
    }
}

/// A GPU compiles for seconds, so it gets only as many models as it takes to meet all features.
fn few_models_on_the_gpu(schedule: Schedule) {
    let mut can_run = has_exact_gpu();
    if can_run && schedule == Schedule::Thread && spikelet::adapters()[0].name.contains("SwiftShader") {
        skip("the `thread` schedule, which this driver is refused");
        can_run = false;
    }
    let (mut tally, mut candidates) = (Tally::new(schedule), candidates_for(schedule));
    let count = setting("SPIKELET_GPU_MODELS");
    while count.map_or(!tally.missing().is_empty(), |count| tally.models < count) {
        // Large and small models take turns, apart from on the schedule that is for small ones.
        let case = candidates.take_best(&tally.missing(), schedule == Schedule::Thread || tally.models % 2 == 1);
        case.translate_shaders(schedule);
        if can_run {
            run_and_count(&case, &mut tally);
        } else {
            tally.add(&case.features_at_work(&case.run_on(Engine::Cpu)));
        }
    }
    println!("{}{tally}", if can_run { "" } else { "Only translated, for " });
}

#[test]
fn on_the_gpu_plain() {
    few_models_on_the_gpu(Schedule::Plain);
}

#[test]
fn on_the_gpu_window() {
    few_models_on_the_gpu(Schedule::Window);
}

#[test]
fn on_the_gpu_workgroup() {
    few_models_on_the_gpu(Schedule::Workgroup);
}

#[test]
fn on_the_gpu_thread() {
    few_models_on_the_gpu(Schedule::Thread);
}

#[test]
fn a_failure_shrinks_to_little_more_than_its_cause() {
    let fails = |case: &Case| features::of(&case.model).contains("eligibility");
    let is_rich = |case: &Case| case.model.projections.len() > 3 && !case.model.phases.is_empty();
    let case = (0..).map(Case::new).find(|case| fails(case) && is_rich(case)).unwrap();
    let shrunk = case.shrunk(fails);
    let is_plain = shrunk.model.phases.is_empty() && shrunk.model.total_trials() == 1 && shrunk.work() < 100;
    assert!(fails(&shrunk) && is_plain, "{}", shrunk.text());
}

#[test]
fn parts_of_the_trials_join_to_the_whole() {
    let mut joined = 0;
    for seed in 0..64 {
        let mut dice = Dice::new(seed);
        let model = random_model(&mut dice, true);
        let (Ok(whole), trials) = (start(&model, Engine::Cpu).run(), model.total_trials()) else { continue };
        let cuts = [0, 1, 1 + dice.below(trials), trials];
        let parts = cuts.windows(2).filter(|ends| ends[0] < ends[1]).map(|ends| {
            let mut options = Options::from(dice.pick(&[Engine::Reference, Engine::Cpu]));
            options.trials = Some(ends[0]..ends[1]);
            run(&model, options)
        });
        let found = Results::join(parts).unwrap();
        assert_eq!(difference(&whole, &found), None, "seed {seed}");
        assert_eq!(whole.summary.sweep, found.summary.sweep);
        joined += u64::from(trials > 1);
    }
    assert!(joined >= 32);
}
