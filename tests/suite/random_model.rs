//! Draws models that mix every option, with sizes that straddle vectors, words and workgroups.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use spikelet::model::*;

const SAMPLES: usize = 3;

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.0.random_bool(chance)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low..high)
    }

    fn list(&mut self, count: usize, low: f64, high: f64) -> Vec<f64> {
        (0..count).map(|_| self.between(low, high)).collect()
    }

    /// A value of any form, mostly between `low` and `high`.
    fn value(&mut self, count: usize, low: f64, high: f64) -> Value {
        match self.below(8) {
            0 => self.list(count, low, high).into(),
            1 => Value::uniform(low, high),
            2 => Value::uniform(low, high).shared(),
            3 => Value::normal((low + high) / 2.0, (high - low) / 12.0),
            4 => Value::lognormal(high.abs().max(1e-3).ln() - 1.0, 0.5).clip(low, high),
            _ => self.between(low, high).into(),
        }
    }
}

/// A small model also fits the schedule that gives a trial one thread.
pub fn random_model(dice: &mut Dice, small: bool) -> Model {
    let sizes: &[u32] = if small { &[1, 2, 3, 5] } else { &[1, 16, 31, 33, 65, 257] };
    let sizes = [dice.pick(sizes), dice.pick(sizes)];
    let (dt, steps) = (dice.pick(&[0.1, 0.5, 1.0]), dice.pick(&[1, 9, 24, 41]));
    let trials = dice.pick(if small { &[1, 3, 17, 70] } else { &[1, 1, 2, 3] });
    let mut model = Model::new(dt, dt * f64::from(steps)).trials(trials).seed(dice.below(1000) as u64);
    let is_fixed = dice.chance(0.15);
    model.fixed_point = is_fixed.then(|| FixedPoint::from(dice.pick(&["Q8.8", "Q6.10"])).compare(false));
    model = model.neuron_model("own", toml::from_str(OWN_MODEL).unwrap());
    for index in 0..1 + dice.below(3) {
        let size = dice.pick(&sizes);
        let input = input(dice, size, dt, steps);
        let per_trial = has_samples(&input) && dice.chance(0.25);
        model = model.input(&format!("in{index}"), input.per_trial(per_trial));
    }
    for index in 0..1 + dice.below(3) {
        let (name, size) = (format!("pop{index}"), dice.pick(&sizes));
        // The sweeps and phases below name the parameters of a leaky integrator in `pop0`.
        let is_non_linear = index > 0 && !is_fixed && dice.chance(0.5);
        let mut cells = if is_non_linear { non_linear(dice, size, dt) } else { population(dice, size, dt) };
        let mut some = || Vec::from_iter((0..size).rev().filter(|neuron| *neuron == 0 || dice.chance(0.3)));
        let (chosen, each) = (some(), Selection::PerTrial((0..trials).map(|_| some()[1..].to_vec()).collect()));
        match dice.below(8) {
            0 => cells.silenced = Some(each),
            1 => cells = cells.param("i_noise", Value::At { neurons: each, value: 0.5, otherwise: 0.1 }),
            2 => cells = cells.param("rel_rise", 0.4).param("tau_rel", 3.0 * dt),
            _ => {}
        }
        if is_fixed {
            cells.method = Some(dice.pick(&[Method::Euler, Method::Rk4]));
        }
        model = model.population(&name, cells);
        let entry =
            |dice: &mut Dice, name: &str| dice.pick(&[Entry::from(name), Entry::from(name).neurons(chosen.clone())]);
        for record in [Model::record_spikes, Model::record_counts, Model::record_rates] {
            model = if dice.chance(0.5) { record(model, entry(dice, &name)) } else { model };
        }
        let record = model.record.get_or_insert_default();
        for entry in record.counts.iter_mut().chain(&mut record.rates) {
            entry.window = dice.pick(&[None, Some(4.0 * dt)]);
        }
        if dice.chance(0.4) {
            model = model.record_state(entry(dice, &format!("{name}.v")).every(dice.pick(&[1, 1, 2, 7])));
        }
    }
    for index in 0..2 + dice.below(4) {
        let (name, projection) = (format!("proj{index}"), projection(dice, &model, index < 2));
        let entry = if dice.chance(0.1) { Entry::from(&name).every(17) } else { Entry::from(&name) };
        model = model.projection(&name, projection).record_weights(entry);
    }
    vary(dice, model)
}

fn input(dice: &mut Dice, size: u32, dt: f64, steps: u32) -> Input {
    let (count, per_step) = (size as usize, 1000.0 / dt);
    match dice.below(13) {
        8 => {
            let counts = (0..SAMPLES * steps as usize * count).map(|_| dice.pick(&[0, 0, 0, 1, 2])).collect();
            let raster = Input::raster(size, Array::from_bytes(&[SAMPLES, steps as usize, count], counts));
            if dice.chance(0.5) { raster.window(3.0 * dt) } else { raster }
        }
        9 | 10 => {
            let wave = dice.pick(&[
                Wave::Ramp { points: vec![[2.0 * dt, 0.0], [12.0 * dt, 1.0]] },
                Wave::Pulses { start: dt, width: 2.0 * dt, period: Some(4.5 * dt), count: None },
                Wave::Sine { frequency: per_step / 11.0, mean: 1.0, phase: 0.0 },
            ]);
            let (wave, level) = (Input::wave(size, wave), dice.value(count, 0.0, 1.0));
            if dice.chance(0.5) { wave.amplitude(level) } else { wave.rate(Value::uniform(0.0, per_step)) }
        }
        11 | 12 => {
            let curves = if size % 3 == 0 { 3 } else { 1 };
            let numbers = Array::new(&[SAMPLES, count / curves], dice.list(SAMPLES * count / curves, -1.0, 3.0));
            let mut input = Input::features(size, numbers).range(Range::Same([0.0, 2.0]));
            input.tuning = (curves > 1).then_some(Tuning { curves: 3, width: None });
            input.code(dice.pick(&[Code::Direct, Code::Latency]))
        }
        0 | 1 => {
            let spike = |index: usize| Spike {
                sample: (index % SAMPLES) as u32,
                time: dice.between(-dt, dt * f64::from(steps + 1)),
                neuron: dice.below(count) as u32,
            };
            Input::spikes(size, SpikeTable::from_iter((0..SAMPLES + count * steps as usize / 2).map(spike))).crop(true)
        }
        2 => {
            let values = dice
                .list(SAMPLES * count * steps as usize, -0.3, 1.0)
                .into_iter()
                .map(|x| if x > 0.6 { 0.0 } else { x });
            Input::values(size, Array::new(&[SAMPLES, steps as usize, count], values.collect()))
                .interval(dt * dice.pick(&[1.0, 2.5]))
        }
        3 | 4 => {
            let pixels = (0..SAMPLES * count).map(|_| dice.pick(&[0, 0, 30, 200, 255])).collect();
            let images = Input::images(size, Array::from_bytes(&[SAMPLES, count], pixels));
            if dice.chance(0.5) { images.max_rate(0.5 * per_step) } else { images.total_rate(5.0 * per_step) }
        }
        5 => Input::feed(size, dice.pick(&[Feed::Spikes, Feed::Values])),
        _ => {
            let peak = per_step * dice.pick(&[0.3, 0.3, 6.0]);
            Input::poisson(size, dice.value(count, 0.0, peak))
        }
    }
}

fn has_samples(input: &Input) -> bool {
    input.spikes.is_some()
        || [&input.raster, &input.values, &input.images, &input.features].iter().any(|data| data.is_some())
}

fn is_analog(input: &Input) -> bool {
    let is_signal = input.values.is_some() || input.wave.is_some() || input.window.is_some();
    (is_signal && input.poisson.is_none()) || input.code == Some(Code::Direct) || input.feed == Some(Feed::Values)
}

fn population(dice: &mut Dice, size: u32, dt: f64) -> Population {
    let (count, adapts) = (size as usize, dice.chance(0.5));
    let mut population = Population::new(if adapts { "alif" } else { dice.pick(&["lif", "lif", "adlif"]) }, size)
        .reset(dice.pick(&[Reset::Hard, Reset::Soft]))
        .refractory(dice.pick(&[Refractory::Hold, Refractory::Integrate]))
        .winner_take_all(dice.pick(&[
            WinnerTakeAll::Off,
            WinnerTakeAll::Off,
            WinnerTakeAll::Off,
            WinnerTakeAll::On,
            WinnerTakeAll::ResetAll,
        ]));
    population.method =
        dice.pick(&[None, None, Some(Method::Euler), Some(Method::ExponentialEuler), Some(Method::Rk4)]);
    // The longer time constants lie on both sides of where a variable counts as slow.
    let tau = dt * dice.pick(&[10.0, 10.0, 3000.0]);
    let common = [
        ("tau_m", tau, 2.0 * tau),
        ("v_rest", -0.2, 0.2),
        ("v_th", 0.8, 1.2),
        ("v_reset", -0.5, 0.3),
        ("r", 0.5, 3.0),
        ("bias", -0.5, 2.0),
        ("t_ref", 0.0, 4.0 * dt),
    ];
    let adaptive = [("tau_theta", 50.0 * dt, 9000.0 * dt), ("theta_plus", 0.0, 0.1)];
    for &(name, low, high) in common.iter().chain(adaptive.iter().filter(|_| adapts)) {
        population = if dice.chance(0.5) { population.param(name, dice.value(count, low, high)) } else { population };
    }
    population = if dice.chance(0.5) { population.init("v", dice.value(count, -0.5, 1.3)) } else { population };
    if adapts && dice.chance(0.7) {
        population.keep("theta").init("theta", dice.value(count, 0.0, 0.2))
    } else {
        population
    }
}

fn non_linear(dice: &mut Dice, size: u32, dt: f64) -> Population {
    let model = dice.pick(if dt < 1.0 { &["izhikevich", "hh", "own", "adex", "if"][..] } else { &["own", "if"] });
    let population = Population::new(model, size).param("t_ref", dt * dice.pick(&[0.0, 2.0]));
    match model {
        "own" => population.method(Method::Euler).param("bias", dice.value(size as usize, 0.0, 3.0)),
        "if" => population.param("bias", dice.value(size as usize, 0.0, 0.2 / dt)),
        "adex" => population.param("bias", dice.value(size as usize, 1e3, 9e3)),
        _ => population
            .param("bias", dice.value(size as usize, 5.0, 30.0))
            .init("v", dice.value(size as usize, -60.0, -30.0)),
    }
}

/// Uses every function, and stays bounded whatever its input.
const OWN_MODEL: &str = r#"
state = { v = 0, w = 1 }
equations = [
    "dv/dt = (drive - v/(1 + w**2))/4 + 0.2*cos(w)*xi",
    "drive = clip(i, -5, 5) + where(v > 0 and t != 2, sqrt(v)/9, tanh(v)*sin(t)**2)",
    "dw/dt = (log(2 + abs(v))**0.7 - w + (v > 0.5))/9",
]
hold = ["v", "w"]
threshold = "v > exprel(-w)"
reset = ["v = 0", "w += exp(v - w)/10"]
"#;

fn projection(dice: &mut Dice, model: &Model, from_input: bool) -> Projection {
    let inputs: Vec<_> = model.inputs.iter().map(|(name, i)| (name, i.size, is_analog(i))).collect();
    let populations: Vec<_> =
        model.populations.iter().map(|(name, population)| (name, population.size, false)).collect();
    let from_input = from_input || dice.chance(0.3);
    let ((from, sources, analog), (to, targets, _)) =
        (dice.pick(if from_input { &inputs } else { &populations }), dice.pick(&populations));
    let is_sliced = dice.chance(0.15);
    let mut slice = |name: &String, size: u32| match dice.below(size as usize) as u32 {
        first if is_sliced => {
            (format!("{name}[{first}:{}]", first + (size - first).div_ceil(2)), first, (size - first).div_ceil(2))
        }
        _ => (name.clone(), 0, size),
    };
    let ((senders, first_source, sources), (receivers, first_target, targets)) =
        (slice(from, sources), slice(to, targets));
    let random = |dice: &mut Dice, density, duplicates| Connect::Random {
        density,
        to_self: sources == 1 || targets == 1 || dice.chance(0.5),
        duplicates,
    };
    let few = 1 + dice.below(sources as usize / 2 + 1) as u32 / 2;
    let (connect, fan_in, synapses) = match dice.below(9) {
        0 | 1 if sources == targets => (Connect::OneToOne, 1, Some(targets)),
        2 if sources == targets => (Connect::Others, sources, Some(sources * (targets - 1))),
        3 => (random(dice, Density::Probability(0.4), false), sources.div_ceil(2), None),
        4 => (random(dice, Density::InDegree(few), false), few, Some(few * targets)),
        5 => (random(dice, Density::Total(2 * few * targets), true), 2 * few, Some(2 * few * targets)),
        6 => {
            let edge = |_| {
                [first_source + dice.below(sources as usize) as u32, first_target + dice.below(targets as usize) as u32]
            };
            (EdgeList::from_iter((0..few * targets).map(edge)).into(), few, None)
        }
        _ => (Connect::All, sources, Some(sources * targets)),
    };
    let is_one_to_one = matches!(connect, Connect::OneToOne);
    let high = dice.pick(&[1.0, 3.0]) / f64::from(fan_in);
    let low = dice.pick(&[0.0, 0.0, -high / 2.0]);
    // Weights near zero would be refused beside the far bounds below.
    let weight = match (dice.value(1, low, high), synapses) {
        (Value::Array(_), Some(synapses)) => dice.list(synapses as usize, 0.1 * high, high).into(),
        (drawn @ Value::Draw(_), _) => drawn,
        _ => (high * dice.between(0.1, 1.0)).into(),
    };
    let mut projection = Projection::new(&senders, &receivers, weight).connect(connect);
    projection.shared = dice.pick(&[None, None, Some(false)]);
    // No delay only forwards, so that there is no loop.
    let shortest = usize::from(!from_input && from >= to);
    if dice.chance(0.25) {
        let first = model.dt * dice.pick(&[0.0, 1.0, 2.0][shortest..]);
        projection = projection.delay(Value::uniform(first, first + 2.0 * model.dt));
    } else if dice.chance(0.6) {
        projection = projection.delay(model.dt * dice.pick(&[0.0, 1.0, 3.0, 7.0, 60.0][shortest..]));
    }
    if dice.chance(0.5) {
        let tau = model.dt * dice.pick(&[10.0, 5000.0]);
        let target =
            Synapse::Target(if model.populations[to].model.as_deref() == Some("alif") { "theta" } else { "v" }.into());
        let kinds = [
            Synapse::Delta,
            Synapse::Current,
            target,
            Synapse::Exponential { tau },
            Synapse::Conductance { tau, reversal: 2.0 },
            Synapse::Alpha { tau, reversal: dice.pick(&[None, Some(2.0)]) },
            Synapse::Pulse { width: model.dt * dice.pick(&[1.0, 3.0]) },
        ];
        projection = projection.synapse(dice.pick(&kinds));
    }
    if !analog && dice.chance(0.2) {
        let [tau_rec, tau_facil] = [(); 2].map(|()| model.dt * dice.pick(&[0.0, 8.0, 5000.0]));
        projection = projection.short_term(ShortTerm { u: dice.between(0.2, 1.0), tau_rec, tau_facil });
    }
    if analog || dice.chance(0.3) {
        return projection;
    }
    // Far bounds make the rounded weights so long that their sums need two words.
    let plasticity = Plasticity::stdp()
        .same_step(dice.pick(&[SameStep::Ignore, SameStep::Potentiate]))
        .param("w_min", low)
        .param("w_max", high * dice.pick(&[1.0, 1.0, if model.fixed_point.is_some() { 9.0 } else { 2e3 }]))
        .param("a_plus", high * dice.pick(&[0.05, 0.05, -0.02]))
        .param("a_minus", high * dice.pick(&[0.06, 0.06, 0.0]))
        .param("tau_pre", model.dt * dice.pick(&[0.2, 10.0, 5000.0]))
        .param("tau_post", model.dt * dice.pick(&[10.0, 5000.0]));
    if !is_one_to_one && dice.chance(0.4) {
        let (norm, neurons) = (dice.pick(&[Norm::L1, Norm::L2]), dice.pick(&[Neurons::All, Neurons::Fired]));
        projection = projection.normalize(Normalize { norm, to: dice.between(0.3, 1.5), neurons });
    }
    projection.plasticity(plasticity)
}

/// Adds a sweep, and episodes or phases.
fn vary(dice: &mut Dice, mut model: Model) -> Model {
    let plastic = model.projections.iter().find(|(_, p)| p.plasticity.is_some()).map(|(name, _)| name.clone());
    let rule = |parameter: &str| plastic.as_ref().map_or("pop0.r".into(), |name| format!("{name}.{parameter}"));
    let poisson =
        model.inputs.iter().find(|(_, input)| input.poisson.is_some()).map(|(name, _)| format!("{name}.poisson"));
    let rate = poisson.unwrap_or("pop0.bias".into());
    for (parameter, values) in
        [("pop0.tau_m".into(), [5.0, 9000.0]), (rule("lr"), [0.5, 2.0]), (rule("w_max"), [3.0, 8.0])]
    {
        model = if dice.chance(0.2) { model.sweep(&parameter, values) } else { model };
    }
    if dice.chance(0.4) {
        return model.episodes(1 + dice.below(4) as u32);
    }
    let ramp = |dice: &mut Dice| Ramp {
        factor: Some(0.4),
        curve: dice.pick(&[Curve::Linear, Curve::Geometric]),
        ..Ramp::default()
    };
    // `exact` cannot follow a schedule through coupled equations.
    let has_kinetics = model
        .projections
        .values()
        .any(|p| p.to == "pop0" && matches!(p.synapse, Some(Synapse::Exponential { .. } | Synapse::Alpha { .. })));
    let first = model.populations.get_mut("pop0").unwrap();
    if has_kinetics || first.model.as_deref() == Some("adlif") {
        first.method.get_or_insert(Method::ExponentialEuler);
    }
    let mut train =
        Phase::new("train").episodes(1 + dice.below(5) as u32).order(dice.pick(&[Order::Sequential, Order::Shuffled]));
    let own = if model.fixed_point.is_some() { "pop0.r" } else { "pop0.tau_m" };
    for parameter in [rule("lr"), own.into(), rate] {
        train = if dice.chance(0.4) { train.schedule(&parameter, ramp(dice)) } else { train };
    }
    let mut label = Phase::new("label").episodes(1 + dice.below(7) as u32).frozen(true).set("pop0.bias", 1.1);
    if model.populations["pop0"].model.as_deref() == Some("alif") {
        label = label.set("pop0.theta", 0.01);
    }
    let mut test = Phase::new("test").episodes(5).frozen(true).order(Order::Shuffled);
    if model.inputs.values().any(has_samples) && !model.inputs.values().any(|input| input.per_trial) {
        model = model.readout("pop0", Array::from_bytes(&[SAMPLES], vec![0, 2, 0]));
        (label, test) = (label.readout(ReadoutRole::Label), test.readout(ReadoutRole::Test));
    }
    if dice.chance(0.3) {
        model.record.get_or_insert_default().phases = Some(vec!["label".into()]);
    }
    model = model.phase(train).phase(label).phase(test);
    if dice.chance(0.3) { model.phase(Phase::new("again").episodes(2)) } else { model }
}
