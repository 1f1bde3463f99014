//! Faults in a model file name their place, their cause and their mend, and none causes a panic.

use spikelet::{Engine, Model, Simulation};

use crate::random_model::Dice;
use crate::support::Project;

const MODEL: &str = r#"dt = 1.0
duration = 10.0

[inputs.x]
size = 2
poisson = 100.0

[populations.out]
size = 2
model = "alif"
params = { tau_m = 10.0 }
keep = ["theta"]

[projections.learn]
from = "x"
to = "out"
weight = 0.5
plasticity = { rule = "stdp", a_plus = 0.01 }

[[phases]]
name = "train"
episodes = 2
schedule = { "learn.lr" = { to = 0.5 } }
"#;

#[test]
fn an_error_quotes_its_line() {
    let error = |from: &str, to: &str| Project::new(&MODEL.replace(from, to)).run(&[]).unwrap_err();
    assert_eq!(
        error("tau_m", "tau_n"),
        "model.toml:11: populations.out.params.tau_n: there is no `alif` parameter `tau_n`\n  \
         11 | params = { tau_n = 10.0 }\n  help: did you mean `tau_m`?"
    );
    assert_eq!(
        error("weight", "wieght"),
        "model.toml:17: projections.learn.wieght: there is no key `wieght`\n  17 | wieght = 0.5\n  help: did you mean `weight`?"
    );
    assert!(
        error("learn.lr", "lern.lr")
            .starts_with("model.toml:23: phases.train.schedule.\"lern.lr\": there is no parameter")
    );
    assert!(error("to = \"out\"\n", "").starts_with("model.toml:14: projections.learn: the key `to` is missing"));
    assert!(error("0.5\n", "0,5\n").starts_with("model.toml:17: this is not valid TOML"));
}

#[test]
fn each_fault_names_its_key_and_cause() {
    let project = Project::new(MODEL);
    let loop_back = "projections.back={from='out',to='out',weight=1,delay=0}";
    for (overrides, key, cause) in [
        (&["dt=0"][..], "dt", "must be above 0"),
        (&["duration=0.2"], "duration", "shorter than one step"),
        (&["duration=1e12"], "duration", "split the run"),
        (&["trials=-1"], "trials", "expected a whole number"),
        (&["trials=4000000000"], "trials", "of memory"),
        (&["episodes=3"], "episodes", "in each phase"),
        (&["inputs.x.size=4000000000"], "inputs.x.size", "of memory"),
        (&["inputs.x.poisson=-1"], "inputs.x.poisson", "must not be negative"),
        (&["inputs.x.poisson=1e6"], "inputs.x.poisson", "the limit is 64"),
        (&["inputs.x.feed=spikes"], "inputs.x", "exactly one of"),
        (&["inputs.x={size=2,spikes='gone.csv'}"], "inputs.x.spikes", "cannot read gone.csv"),
        (&["inputs.out={size=1,poisson=1}"], "populations.out", "the name is taken"),
        (&["populations.'../up'={size=1}"], "populations.\"../up\"", "cannot be a name"),
        (&["populations.out.model=lfi"], "populations.out.model", "did you mean `lif`?"),
        (&["populations.out.method=eular"], "populations.out.method", "did you mean `euler`?"),
        (&["populations.out.method=euler", "populations.out.params.tau_m=0.4"], "populations.out.method", "blow up"),
        (&["populations.out.params.tau_m=nan"], "populations.out.params.tau_m", "must be above 0"),
        (&["populations.out.params.v_reset=1"], "populations.out.params.v_reset", "not below the threshold"),
        (&["populations.out.params.bias=[1,2,3]"], "populations.out.params.bias", "3 values for 2 neurons"),
        (&["populations.out.init.v={uniform=[1,0]}"], "populations.out.init.v", "low end first"),
        (&["populations.out.keep=['v']", "phases.train.frozen=true"], "populations.out.keep", "hold `v` still"),
        (&["projections.learn.to=x"], "projections.learn.to", "there is no population `x`"),
        (&["projections.learn.weight=1.5"], "projections.learn.weight", "outside `w_min` and `w_max`"),
        (&["projections.learn.delay=0.1"], "projections.learn.delay", "rounds to no step"),
        (&["projections.learn.connect=others", "inputs.x.size=3"], "projections.learn.connect", "equal sizes"),
        (&["projections.learn.plasticity.w_max=1e12"], "projections.learn.plasticity", "lose their digits"),
        (&["projections.learn.plasticity.a_pluss=1"], "projections.learn.plasticity.a_pluss", "did you mean `a_plus`?"),
        (
            &["projections.learn.weight=0", "projections.learn.plasticity.w_max=1e9"],
            "projections.learn.plasticity",
            "lose their digits",
        ),
        (
            &["projections.more={from='x',to='out',weight=[0.001,0.001,0.001,-1e7]}"],
            "projections.more.weight",
            "lose their digits",
        ),
        (
            &["sweep.out.tau_m=[9,inf]", "phases.train.schedule.out.tau_m.factor=2"],
            "phases.train.schedule.\"out.tau_m\"",
            "too extreme",
        ),
        (&[loop_back], "projections.back.delay", "form a loop"),
        (&["sweep.out.tau_m=[5,-5]"], "sweep.\"out.tau_m\"", "must be above 0, but is -5"),
        (&["sweep={out={tau_m=[5]}}"], "sweep.out", "one pair of quotes"),
        (&["phases.train.samples=[0,2]"], "phases.train.samples", "no range within 1 samples"),
        (&["phases.train.set.learn.w_max=2"], "phases.train.set.\"learn.w_max\"", "cannot move the bounds"),
        (&["phases.train.set.out.tau_m=-1"], "phases.train.set.\"out.tau_m\"", "must be above 0"),
        (
            &["phases.train.schedule.learn.lr={to=0,curve='geometric'}"],
            "phases.train.schedule.\"learn.lr\"",
            "cannot reach or cross 0",
        ),
        (&["phases.train.readout=label"], "phases.train.readout", "has no `[readout]`"),
        (&["record.state=['out.u']"], "record.state", "did you mean `out.v`?"),
        (&["record.state=['out.v']", "duration=2e9", "phases.train.episodes=1000"], "record", "of memory"),
    ] {
        let error = project.run(overrides).unwrap_err();
        assert!(error.contains(&format!(" {key}: ")) && error.contains(cause), "{overrides:?} gave {error}");
    }
    assert!(project.run(&["phases.trian.episodes=1"]).unwrap_err().contains("did you mean `train`?"));
}

#[test]
fn extreme_values_cause_no_panic() {
    let keys = "dt duration trials seed inputs.x.size inputs.x.poisson populations.out.size populations.out.params.tau_m \
        populations.out.params.t_ref populations.out.params.bias populations.out.params.r populations.out.params.v_rest \
        populations.out.params.tau_theta populations.out.init.v populations.out.keep projections.learn.weight \
        projections.learn.delay projections.learn.plasticity.w_min projections.learn.plasticity.w_max \
        projections.learn.plasticity.tau_pre projections.learn.plasticity.lr projections.learn.normalize phases.train.episodes \
        phases.train.duration phases.train.samples phases.train.set.x.poisson phases.train.set.out.t_ref \
        phases.train.schedule.learn.lr.to sweep.out.tau_m sweep.learn.w_max sweep.x.poisson record.phases phases";
    let values = "0 1 3 -1 1e-320 1e-30 1e15 -1e15 1e300 inf -inf nan 4294967295 [] [0] [1,2] [nan,inf] text {} true \
        {uniform=[0,1e15]} {normal=[1,0]} {uniform=[nan,1]} {file='.'} {norm='l1',to=1e15}";
    let (keys, values): (Vec<_>, Vec<_>) = (keys.split_whitespace().collect(), values.split_whitespace().collect());
    let single = keys.iter().flat_map(|key| values.iter().map(move |value| vec![format!("{key}={value}")]));
    let mut dice = Dice::new(0);
    let pairs =
        (0..4000).map(|_| Vec::from_iter((0..2).map(|_| format!("{}={}", dice.pick(&keys), dice.pick(&values)))));
    let mut accepted = 0;
    for overrides in single.chain(pairs) {
        let attempt = || {
            let mut simulation = Simulation::new(&Model::parse(MODEL, "model.toml", &overrides)?, &Engine::Cpu.into())?;
            simulation.advance(simulation.remaining_steps().min(20))?;
            Ok::<_, spikelet::Error>([simulation.state("out.v")?, simulation.weights("learn")?].concat())
        };
        if let Ok(numbers) =
            std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("{overrides:?} caused a panic"))
        {
            assert!(numbers.iter().all(|x| x.is_finite()), "{overrides:?} gave {numbers:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 100, "only {accepted} ran");
}
