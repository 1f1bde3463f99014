//! Draws projections with every wiring, kinetics and rule.

use spikelet::model::*;

use super::Dice;
use super::inputs::is_analog;

pub fn projection(dice: &mut Dice, model: &Model, from_input: bool) -> Projection {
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
    let is_dense = matches!(connect, Connect::All);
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
    if matches!(projection.synapse, None | Some(Synapse::Exponential { .. })) && !from_input {
        projection.sign = dice.pick(&[None, None, Some(-1.0)]);
    }
    if !analog && dice.chance(0.2) {
        let [tau_rec, tau_facil] = [(); 2].map(|()| model.dt * dice.pick(&[0.0, 8.0, 5000.0]));
        projection = projection.short_term(ShortTerm { u: dice.between(0.2, 1.0), tau_rec, tau_facil });
    }
    if analog || dice.chance(0.3) {
        return projection;
    }
    let plasticity = plasticity(dice, model, [low, high]);
    if !is_one_to_one && dice.chance(0.4) {
        let (norm, neurons) = (dice.pick(&[Norm::L1, Norm::L2]), dice.pick(&[Neurons::All, Neurons::Fired]));
        // The bounds must allow the norm, and a target of sparse wiring may have far fewer synapses than the mean.
        let fewest = f64::from(if is_dense { fan_in } else { (fan_in / 8).max(1) });
        let most = high * if norm == Norm::L1 { fewest } else { fewest.sqrt() };
        projection = projection.normalize(Normalize { norm, to: most * dice.between(0.7, 1.0), neurons });
    }
    projection.plasticity(plasticity)
}

/// Reads the target's potential, potentiates on arrival and depresses at the target's spike.
pub const OWN_RULE: &str = r#"
params = { a_plus = 0.01, a_minus = 0.01, tau_pre = 5, tau_post = 5 }
source_traces = { pre = "tau_pre" }
target_traces = { post = "2*tau_post" }
up = "a_plus * x * tanh(v + post)"
down = "y/(1 + post) * a_minus * (0.5 - pre)"
"#;

pub fn plasticity(dice: &mut Dice, model: &Model, [low, high]: [f64; 2]) -> Plasticity {
    // Far bounds make the rounded weights so long that their sums need two words.
    let far = if model.fixed_point.is_some() { 9.0 } else { 2e3 };
    let mut plasticity = Plasticity::new(dice.pick(&["stdp", "stdp", "triplet", "own"]))
        .same_step(dice.pick(&[SameStep::Ignore, SameStep::Potentiate]))
        .pairing(dice.pick(&[Pairing::All, Pairing::Nearest]))
        .param("w_min", low)
        .param("w_max", high * dice.pick(&[1.0, 1.0, far]))
        .param("a_plus", high * dice.pick(&[0.05, 0.05, -0.02]))
        .param("a_minus", high * dice.pick(&[0.06, 0.06, 0.0]))
        .param("tau_pre", model.dt * dice.pick(&[0.5, 10.0, 5000.0]))
        .param("tau_post", model.dt * dice.pick(&[10.0, 5000.0]));
    if plasticity.rule == "own" {
        plasticity.same_step = SameStep::Ignore;
    } else if plasticity.rule == "triplet" {
        let own = [
            ("a3_plus", 0.02 * high),
            ("a3_minus", dice.pick(&[0.0, 0.01 * high])),
            ("tau_pre_slow", 9.0),
            ("tau_post_slow", 7.0),
        ];
        plasticity.params.extend(own.map(|(name, value)| (name.into(), value)));
    }
    if dice.chance(0.3) {
        plasticity =
            plasticity.reward(Reward::Signal("reward".into())).param("tau_reward", model.dt * dice.pick(&[0.0, 4.0]));
    } else if dice.chance(0.2) {
        plasticity = plasticity.reward(Reward::Answer { correct: 0.7, wrong: -1.3 });
    }
    match plasticity.reward.is_some() && dice.chance(0.6) {
        true => plasticity.param("tau_eligibility", model.dt * dice.pick(&[2.0, 30.0, f64::INFINITY])),
        false => plasticity.bounds(dice.pick(&[Bounds::Hard, Bounds::Hard, Bounds::Soft])),
    }
}
