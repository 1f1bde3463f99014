//! Draws models that mix every option, with sizes that straddle vectors, words and workgroups.

mod dice;
mod inputs;
mod neurons;
mod shrink;
mod synapses;

pub use dice::{Choices, Dice};
pub use shrink::shrink;
use spikelet::model::*;

use self::inputs::{has_samples, input, is_analog};
use self::neurons::{OWN_MODEL, non_linear, population};
use self::synapses::{OWN_RULE, plasticity, projection};

const SAMPLES: usize = 3;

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
    dice.begin("counts");
    for index in 0..1 + dice.below(3) {
        dice.begin(&format!("in{index}"));
        let size = dice.pick(&sizes);
        let input = input(dice, size, dt, steps);
        let per_trial = has_samples(&input) && dice.chance(0.25);
        let input = if per_trial { input.per_trial(true).crop(true).cycle(true) } else { input };
        model = model.input(&format!("in{index}"), input);
    }
    dice.begin("counts");
    for index in 0..1 + dice.below(3) {
        let name = format!("pop{index}");
        dice.begin(&name);
        let size = dice.pick(&sizes);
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
    dice.begin("counts");
    for index in 0..2 + dice.below(4) {
        let name = format!("proj{index}");
        dice.begin(&name);
        let projection = projection(dice, &model, index < 2);
        let entry = if dice.chance(0.1) { Entry::from(&name).every(17) } else { Entry::from(&name) };
        model = model.projection(&name, projection).record_weights(entry);
    }
    dice.begin("additions");
    let level = Wave::Sine { frequency: 100.0 / dt, mean: 0.2, phase: 0.0 };
    model = model.input(
        "reward",
        dice.pick(&[Input::poisson(1, 200.0 / dt), Input::wave(1, level), Input::feed(1, Feed::Values)]),
    );
    if dice.chance(0.15) {
        model = add_pooling(dice, model, small);
    }
    dice.begin("additions");
    let is_sliceable = dice.chance(0.25);
    if is_sliceable {
        make_sliceable(&mut model);
    } else if dice.chance(0.33) {
        model = add_maps(dice, model, small);
    }
    dice.begin("windows");
    if dice.chance(0.4) {
        make_windows(dice, &mut model);
    }
    dice.begin("phases");
    let has_batch = !is_sliceable && dice.chance(0.4);
    let mut model = vary(dice, model.rule("own", toml::from_str(OWN_RULE).unwrap()), has_batch);
    if !has_batch {
        saturate(dice, &mut model);
    }
    model
}

/// Adds the pooling of an input, for the schedules that cannot run the convolution before that of [`add_maps`].
fn add_pooling(dice: &mut Dice, model: Model, small: bool) -> Model {
    dice.begin("pooling");
    let [height, width, channels] = if small { [1, 2, 1] } else { [3, 2, 3] };
    let (size, steps) = (height * width * channels, (model.duration / model.dt).round() as u32);
    let picture = input(dice, 4 * size, model.dt, steps).shape([2 * height, 2 * width, channels]);
    let pooling = Projection::new("picture", "coarse", 0.6).connect(Connect::Pool { size: 2, stride: 2 });
    model
        .input("picture", picture)
        .population("coarse", Population::new("if", size).shape([height, width, channels]))
        .projection("pooling", pooling)
}

/// Adds a convolution and its pooling.
fn add_maps(dice: &mut Dice, mut model: Model, small: bool) -> Model {
    dice.begin("maps");
    let [side, channels, maps] =
        if small { [2, 1, 2] } else { [dice.pick(&[4, 7]), dice.pick(&[1, 2]), dice.pick(&[3, 16, 17])] };
    let (kernel, stride, padding) =
        if small { (2, 1, dice.pick(&[0, 1])) } else { (3, dice.pick(&[1, 2]), dice.pick(&[0, 1, 2])) };
    let [height, width] = [side, side + 1].map(|length| (length + 2 * padding - kernel) / stride + 1);
    let steps = (model.duration / model.dt).round() as u32;
    let image = input(dice, side * (side + 1) * channels, model.dt, steps).shape([side, side + 1, channels]);
    let mut cells =
        population(dice, height * width * maps, model.dt).shape([height, width, maps]).method(Method::Euler);
    if dice.chance(0.6) {
        cells = cells
            .winner_take_all(WinnerTakeAll::Off)
            .winners(Winners { count: dice.pick(&[2, 9]), radius: dice.pick(&[0, 1]) });
    }
    let mut kernels = Projection::new("image", "maps", Value::uniform(0.05, 0.4)).connect(Connect::Convolution {
        kernel,
        stride,
        padding,
    });
    if !is_analog(&image) && dice.chance(0.8) {
        kernels = kernels.plasticity(plasticity(dice, &model, [0.0, 0.4])).delay(model.dt * dice.pick(&[0.0, 2.0]));
        kernels.plasticity.iter_mut().for_each(|rule| _ = rule.params.remove("tau_eligibility"));
        kernels.normalize = dice.pick(&[None, Some(Normalize { norm: Norm::L2, to: 0.8, neurons: Neurons::All })]);
    }
    model =
        model.input("image", image).population("maps", cells).projection("kernels", kernels).record_weights("kernels");
    if height < 2 || small {
        return model;
    }
    let pooled = Population::new("if", (height / 2) * (width / 2) * maps).shape([height / 2, width / 2, maps]);
    model
        .population("pooled", pooled)
        .projection("pool", Projection::new("maps", "pooled", 0.6).connect(Connect::Pool { size: 2, stride: 2 }))
}

/// Takes away what the `slices` schedule refuses.
fn make_sliceable(model: &mut Model) {
    unreward(model, |_| true);
    model.populations.values_mut().for_each(|population| population.winner_take_all = WinnerTakeAll::Off);
    for projection in model.projections.values_mut() {
        projection.plasticity.iter_mut().filter(|rule| rule.rule == "own").for_each(|rule| rule.rule = "stdp".into());
        if projection.from.starts_with("pop") && matches!(projection.delay, Some(Value::Number(0.0) | Value::Draw(_))) {
            projection.delay = Some(Value::uniform(model.dt, 4.0 * model.dt));
        }
    }
}

/// Takes away what the `window` schedule refuses.
fn make_windows(dice: &mut Dice, model: &mut Model) {
    unreward(model, |rule| rule.params.contains_key("tau_eligibility"));
    for population in model.populations.values_mut() {
        (population.winner_take_all, population.winners) = (WinnerTakeAll::Off, None);
    }
    for projection in model.projections.values_mut() {
        if projection.from.starts_with("pop") || projection.from == "maps" {
            let shortest = model.dt * dice.pick(&[2.0, 3.0, 5.0]);
            let is_drawn = matches!(projection.delay, Some(Value::Draw(_)));
            projection.delay = Some(if is_drawn { Value::uniform(shortest, 2.0 * shortest) } else { shortest.into() });
        }
    }
}

/// Gives `saturation` to some of the rules whose changes act at once.
fn saturate(dice: &mut Dice, model: &mut Model) {
    dice.begin("saturation");
    let unshared = model.projections.values_mut().filter(|p| !matches!(p.connect, Connect::Convolution { .. }));
    for rule in unshared.flat_map(|projection| &mut projection.plasticity) {
        let waits = matches!(rule.reward, Some(Reward::Answer { .. })) || rule.params.contains_key("tau_eligibility");
        if !waits && dice.chance(0.15) {
            rule.params.insert("saturation".into(), dice.pick(&[3.0, 200.0]));
        }
    }
}

/// Takes away the reward from the rules that pass `test`.
fn unreward(model: &mut Model, test: impl Fn(&Plasticity) -> bool) {
    for rule in
        model.projections.values_mut().flat_map(|projection| &mut projection.plasticity).filter(|rule| test(rule))
    {
        rule.reward = None;
        rule.params.retain(|name, _| name != "tau_reward" && name != "tau_eligibility");
    }
}

/// Adds a sweep, and episodes or phases.
fn vary(dice: &mut Dice, mut model: Model, has_batch: bool) -> Model {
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
    let has_phases = dice.chance(0.7);
    let has_readout =
        has_phases && model.inputs.values().any(has_samples) && !model.inputs.values().any(|input| input.per_trial);
    let waits = |rule: &Plasticity| matches!(rule.reward, Some(Reward::Answer { .. }));
    unreward(&mut model, |rule| {
        (waits(rule) && (!has_readout || has_batch)) || (has_batch && rule.params.contains_key("tau_eligibility"))
    });
    let is_rewarded = model.projections.values().flat_map(|projection| &projection.plasticity).any(waits);
    if !has_phases {
        return model.episodes(1 + dice.below(4) as u32);
    }
    let ramp = |dice: &mut Dice| Ramp {
        factor: Some(0.4),
        curve: dice.pick(&[Curve::Linear, Curve::Geometric]),
        ..Ramp::default()
    };
    // `exact` cannot follow a schedule through coupled equations.
    let has_kinetics = model.projections.values().any(|p| {
        p.to.starts_with("pop0") && matches!(p.synapse, Some(Synapse::Exponential { .. } | Synapse::Alpha { .. }))
    });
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
    if has_batch {
        train = train
            .episodes(7)
            .batch(Batch { size: dice.pick(&[1, 3, 5]), reduce: dice.pick(&[Reduce::Sum, Reduce::Mean]) });
    }
    if has_readout {
        model = model.readout("pop0", Array::from_bytes(&[SAMPLES], vec![0, 2, 0]));
        (label, test) = (label.readout(ReadoutRole::Label), test.readout(ReadoutRole::Test));
    }
    if dice.chance(0.3) {
        model.record.get_or_insert_default().phases = Some(vec!["label".into()]);
    }
    let mut again = Phase::new("again").episodes(2);
    if is_rewarded {
        model = model.phase(Phase::new("first").frozen(true).readout(ReadoutRole::Label));
        (train, again) = (train.readout(ReadoutRole::Reward), again.readout(ReadoutRole::Reward));
    } else if dice.chance(0.5) {
        again = again.learn(plastic.into_iter().collect());
    }
    model = model.phase(train).phase(label).phase(test);
    if dice.chance(0.3) { model.phase(again) } else { model }
}
