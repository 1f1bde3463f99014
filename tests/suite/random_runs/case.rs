//! Takes a seed, and compares its model on a schedule with the reference engine. A failure is shrunk before it is shown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use spikelet::model::{Connect, Projection};
use spikelet::{Engine, Error, Model, Options, Results, Schedule, Simulation};

use super::features::{self, Features, group};
use crate::random_model::{Choices, Dice, random_model, shrink};
use crate::support::difference;

/// How long a failure is shrunk.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Case {
    /// It draws the model, the options, and what a program does to the run.
    pub seed: u64,
    pub is_small: bool,
    pub model: Model,
    choices: Choices,
}

pub struct Run {
    results: Results,
    /// The potentials and spikes that were read on the way.
    read: Vec<Vec<f32>>,
}

impl Case {
    /// Every fourth model is large.
    pub fn new(seed: u64) -> Self {
        Self::drawn(seed, Dice::new(seed))
    }

    fn drawn(seed: u64, mut dice: Dice) -> Self {
        let is_small = seed % 4 != 3;
        let model = random_model(&mut dice, is_small);
        Self { seed, is_small, model, choices: dice.into_choices() }
    }

    /// About how many updates of a neuron or a synapse the reference engine makes in one step of one trial.
    pub fn work_in_a_step(&self) -> u32 {
        let model = &self.model;
        let size =
            |end: &str| model.populations.get(group(end)).map_or_else(|| model.inputs[group(end)].size, |p| p.size);
        let synapses = |projection: &Projection| match projection.connect {
            Connect::Convolution { kernel, .. } => kernel * kernel * size(&projection.to),
            Connect::Pool { .. } | Connect::OneToOne => size(&projection.from),
            _ => size(&projection.from) * size(&projection.to),
        };
        // A neuron takes about as long as ten synapses.
        let neurons: u32 = model.populations.values().map(|population| 10 * population.size).sum();
        neurons + model.projections.values().map(synapses).sum::<u32>()
    }

    /// The same for the whole run.
    pub fn work(&self) -> u64 {
        let model = &self.model;
        let episodes = model.episodes.unwrap_or_else(|| model.phases.iter().map(|p| p.episodes.unwrap_or(1)).sum());
        let steps = (model.duration / model.dt).round() as u64 * u64::from(episodes);
        u64::from(self.work_in_a_step()) * steps * model.total_trials() as u64
    }

    fn options(&self, schedule: Schedule) -> Options {
        let (mut options, mut dice) = (Options::from(schedule), Dice::new(self.seed_for(schedule)));
        options.threads = Some(1 + dice.below(5));
        // A low limit splits the weights and runs the trials in waves.
        options.binding_limit = dice.pick(&[None, Some(if self.is_small { 16 << 10 } else { 200 << 10 })]);
        options.no_accelerators = dice.chance(0.5);
        options.reverse_workgroups = dice.chance(0.5);
        options
    }

    fn seed_for(&self, schedule: Schedule) -> u64 {
        8 * self.seed + 1 + Schedule::ALL.iter().position(|other| *other == schedule).unwrap() as u64
    }

    /// Some of these networks blow up, and then every engine must say so in the same words.
    pub fn run_on(&self, engine: Engine) -> spikelet::Result<Run> {
        let mut options = Options::from(engine);
        options.threads = Some(1);
        drive(Simulation::new(&self.model, &options)?, &self.model, self.seed, 0)
    }

    /// None are at work in a run that blew up.
    pub fn features_at_work(&self, run: &spikelet::Result<Run>) -> Features {
        match run {
            Ok(run) => features::at_work(&self.model, &run.results, !run.read.is_empty()),
            Err(Error::Diverged(_)) => Features::new(),
            Err(error) => panic!("seed {}: {error}", self.seed),
        }
    }

    /// A measure of the time to start this model, or `None` if the schedule refuses it even without a device.
    pub fn cost_on(&self, schedule: Schedule) -> Option<f64> {
        let options = self.options(schedule);
        if !schedule.is_for_gpu() {
            return unless_refused(Simulation::new(&self.model, &options), &options).map(|_| 1.0);
        }
        // The time to compile a shader grows faster than its length.
        let sources = unless_refused(spikelet::shader_sources(&self.model, &options), &options)?;
        Some(sources.iter().map(|source| (source.len() as f64).powi(2)).sum())
    }

    pub fn translate_shaders(&self, schedule: Schedule) {
        spikelet::shader_sources(&self.model, &self.options(schedule)).unwrap().iter().for_each(|text| translate(text));
    }

    /// Returns whether the schedule accepted the model, and panics if it then differed from `expected`.
    pub fn check(&self, schedule: Schedule, expected: &spikelet::Result<Run>) -> bool {
        self.compare(schedule, expected).unwrap_or_else(|fault| {
            let fault_in = |case: &Self| match case.run_on(Engine::Reference) {
                expected @ (Ok(_) | Err(Error::Diverged(_))) => case.compare(schedule, &expected).err(),
                // Plainer choices may draw a model that is not valid.
                Err(_) => None,
            };
            let (shrunk, options) = (self.shrunk(|case| fault_in(case).is_some()), self.options(schedule));
            println!("seed {} with {options:?}: {fault}", self.seed);
            println!("It shrinks to this model, where {:?}:\n{}", fault_in(&shrunk), shrunk.text());
            for check in spikelet::verify(&shrunk.model, &options, |_| {}).into_iter().flatten() {
                println!("verify on {}: {}", check.backend, check.outcome);
            }
            panic!("seed {} on `{schedule}`: {fault}", self.seed)
        })
    }

    /// Whether the schedule accepted the model, or what went wrong.
    fn compare(&self, schedule: Schedule, expected: &spikelet::Result<Run>) -> Result<bool, String> {
        let options = self.options(schedule);
        let run = || {
            let simulation = unless_refused(Simulation::new(&self.model, &options), &options)?;
            Some(drive(simulation, &self.model, self.seed, self.seed_for(schedule)))
        };
        let Some(found) = catch_unwind(AssertUnwindSafe(run)).map_err(|_| "the engine panicked")? else {
            return Ok(false);
        };
        match (expected, &found) {
            (Ok(expected), Ok(found)) => match difference(&expected.results, &found.results) {
                Some(difference) => Err(format!("the results differ in {difference}")),
                None if expected.read != found.read => Err("what was read on the way differs".into()),
                None => Ok(true),
            },
            (Err(Error::Diverged(expected)), Err(Error::Diverged(found))) if expected == found => Ok(true),
            _ => Err(format!("{:?} against {:?}", expected.as_ref().err(), found.err())),
        }
    }

    /// The plainest case that was found of which `fails` still holds.
    pub fn shrunk(&self, fails: impl Fn(&Self) -> bool) -> Self {
        let replay = |choices| Self::drawn(self.seed, Dice::replaying(choices));
        let still_fails = |choices| Some(replay(choices)).filter(&fails).map(|case| case.choices);
        // A panic elsewhere than in the engine under test is another failure than the one being shrunk.
        let attempt = |choices| catch_unwind(AssertUnwindSafe(|| still_fails(choices))).unwrap_or(None);
        replay(shrink(self.choices.clone(), PATIENCE, attempt))
    }

    /// A model file cannot hold arrays or spike tables, so a model with those is shown as Rust sees it.
    pub fn text(&self) -> String {
        toml::to_string(&self.model).unwrap_or_else(|_| format!("{:?}", self.model))
    }
}

fn unless_refused<T>(outcome: spikelet::Result<T>, options: &Options) -> Option<T> {
    match outcome {
        Err(Error::Schedule(_)) => None,
        Err(Error::Device(cause)) if cause.contains("one trial needs a buffer") && options.binding_limit.is_some() => {
            None
        }
        outcome => Some(outcome.unwrap_or_else(|error| panic!("{error}"))),
    }
}

/// Drives a simulation as a program might. `seed` decides what is fed and set, and `cuts` how the steps are called.
fn drive(mut simulation: Simulation, model: &Model, seed: u64, cuts: u64) -> spikelet::Result<Run> {
    let takes_detours = cuts > 0;
    let (mut dice, mut cuts, mut read) = (Dice::new(seed), Dice::new(cuts), Vec::new());
    let most = if model.projections.values().any(|projection| projection.short_term.is_some()) { 8.0 } else { 2000.0 };
    for _ in 0..dice.below(4) {
        for (name, input) in model.inputs.iter().filter(|(_, input)| input.feed.is_some()) {
            let count = input.size as usize * dice.pick(&[1, simulation.trials()]);
            simulation.feed(name, &Vec::from_iter((0..count).map(|_| dice.pick(&[0.0, 1.0, 3.0, most])))).unwrap();
        }
        if dice.chance(0.3) {
            simulation.set_state("pop0.v", &vec![0.9; model.populations["pop0"].size as usize]).unwrap();
        }
        if dice.chance(0.3) {
            let halved: Vec<f32> = simulation.weights("proj0").unwrap().iter().map(|w| w / 2.0).collect();
            simulation.set_weights("proj0", &halved).unwrap();
        }
        let mut steps = dice.below(simulation.remaining_steps() as usize / 2 + 1);
        while steps > 0 {
            let call = 1 + cuts.below(steps);
            // The reference takes no detour, and the others must not show theirs.
            if takes_detours && cuts.chance(0.3) {
                let snapshot = simulation.snapshot()?;
                let zeros = vec![0.0; simulation.weights("proj1")?.len()];
                _ = simulation.set_weights("proj1", &zeros);
                _ = simulation.advance(cuts.below(simulation.remaining_steps() as usize + 1) as u64);
                simulation.restore(&snapshot)?;
            }
            simulation.advance(call as u64)?;
            steps -= call;
            if cuts.chance(0.3) {
                simulation.weights("proj1").unwrap();
            }
        }
        read.push(simulation.state("pop0.v").unwrap());
        read.push(simulation.spikes("pop0").unwrap().into_iter().map(f32::from).collect());
    }
    Ok(Run { results: simulation.run()?, read })
}

fn translate(source: &str) {
    let module =
        naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
    let options = msl::Options { lang_version: (2, 0), ..Default::default() };
    let (metal, translated) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    let mut direct3d = String::new();
    let reflected =
        hlsl::Writer::new(&mut direct3d, &Default::default(), &Default::default()).write(&module, &info, None).unwrap();
    assert!(
        translated.entry_point_names.iter().all(Result::is_ok) && reflected.entry_point_names.iter().all(Result::is_ok)
    );
    assert!(metal.contains("kernel void") && direct3d.contains("[numthreads("));
}
