//! Draws populations of every model.

use spikelet::model::*;

use super::Dice;

pub fn population(dice: &mut Dice, size: u32, dt: f64) -> Population {
    let (count, adapts) = (size as usize, dice.chance(0.5));
    let mut population = Population::new(if adapts { "alif" } else { dice.pick(&["lif", "lif", "adlif"]) }, size)
        .reset(dice.pick(&[Reset::Hard, Reset::Soft]));
    let refractory = dice.pick(&[Refractory::Hold, Refractory::Integrate]);
    population = population.winner_take_all(dice.pick(&[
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
        ("t_ref", dt, 4.0 * dt),
    ];
    let adaptive = [("tau_theta", 50.0 * dt, 9000.0 * dt), ("theta_plus", 0.0, 0.1)];
    for &(name, low, high) in common.iter().chain(adaptive.iter().filter(|_| adapts)) {
        population = if dice.chance(0.5) { population.param(name, dice.value(count, low, high)) } else { population };
    }
    if population.params.contains_key("t_ref") {
        population = population.refractory(refractory);
    }
    population = if dice.chance(0.5) { population.init("v", dice.value(count, -0.5, 1.3)) } else { population };
    if adapts && dice.chance(0.7) {
        population.keep("theta").init("theta", dice.value(count, 0.0, 0.2))
    } else {
        population
    }
}

pub fn non_linear(dice: &mut Dice, size: u32, dt: f64) -> Population {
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
pub const OWN_MODEL: &str = r#"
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
