//! The default method at a step of 0.1 ms, against a fine solution in `f64`.

use std::f64::consts::{E, TAU};

use spikelet::model::*;
use spikelet::{Engine, OutputFolder, Results, Simulation};

use crate::support::{assert_close, difference, parse, root, run, run_everywhere, spikes_at};

const DT: f64 = 0.1;
/// Runge-Kutta steps of the fine solution in each step.
const SUBSTEPS: usize = 25;

/// `v`, and up to three more variables.
type State = [f64; 4];

/// A population `cell`, and its equations written out again.
#[derive(Clone, Copy)]
struct Cell {
    file: &'static str,
    start: State,
    slopes: fn(State, f64) -> State,
    is_above: fn(State) -> bool,
    reset: fn(State) -> State,
    /// The charge that raises `v` by 1.
    capacitance: f64,
    /// A small change of `v`.
    jump: f64,
    /// A current at which it fires steadily.
    bias: f64,
}

const LIF: Cell = Cell {
    file: "populations.cell.model = 'lif'",
    start: [0.0; 4],
    slopes: |[v, ..], i| [(i - v) / 20.0, 0.0, 0.0, 0.0],
    is_above: |[v, ..]| v >= 1.0,
    reset: |_| [0.0; 4],
    capacitance: 20.0,
    jump: 0.015,
    bias: 1.2,
};

const IZHIKEVICH: Cell = Cell {
    file: "populations.cell.model = 'izhikevich'",
    start: [-65.0, -13.0, 0.0, 0.0],
    slopes: |[v, u, ..], i| [0.04 * v * v + 5.0 * v + 140.0 - u + i, 0.02 * (0.2 * v - u), 0.0, 0.0],
    is_above: |[v, ..]| v >= 30.0,
    reset: |[_, u, ..]| [-65.0, u + 8.0, 0.0, 0.0],
    capacitance: 1.0,
    jump: 1.0,
    bias: 10.0,
};

const ADEX: Cell = Cell {
    file: "populations.cell.model = 'adex'",
    start: [-70.6, 0.0, 0.0, 0.0],
    slopes: |[v, w, ..], i| {
        let v = v.min(0.0);
        let upswing = 60.0 * ((v + 50.4) / 2.0).exp();
        [(30.0 * (-70.6 - v) + upswing - w + i) / 281.0, (4.0 * (v + 70.6) - w) / 144.0, 0.0, 0.0]
    },
    is_above: |[v, ..]| v >= -40.4,
    reset: |[_, w, ..]| [-70.6, w + 80.5, 0.0, 0.0],
    capacitance: 281.0,
    jump: 1.0,
    bias: 800.0,
};

const HH: Cell = Cell {
    file: "populations.cell.model = 'hh'",
    start: [-65.0, 0.0529, 0.5961, 0.3177],
    slopes: |[v, m, h, n], i| {
        [
            120.0 * m.powi(3) * h * (50.0 - v) + 36.0 * n.powi(4) * (-77.0 - v) + 0.3 * (-54.387 - v) + i,
            gate(m, ramp(v + 40.0), 4.0 * (-(v + 65.0) / 18.0).exp()),
            gate(h, 0.07 * (-(v + 65.0) / 20.0).exp(), sigmoid(v + 35.0)),
            gate(n, 0.1 * ramp(v + 55.0), 0.125 * (-(v + 65.0) / 80.0).exp()),
        ]
    },
    is_above: |[v, ..]| v >= 0.0,
    reset: |state| state,
    capacitance: 1.0,
    jump: 1.0,
    bias: 10.0,
};

fn gate(open: f64, opening: f64, closing: f64) -> f64 {
    opening * (1.0 - open) - closing * open
}

fn ramp(v: f64) -> f64 {
    -0.1 * v / (-0.1 * v).exp_m1()
}

fn sigmoid(v: f64) -> f64 {
    1.0 / (1.0 + (-0.1 * v).exp())
}

impl Cell {
    /// Every kind, fast and slow, each with the weight that would raise `v` by `jump` if nothing leaked.
    fn synapses(&self) -> Vec<(Synapse, f64)> {
        let (charge, force) = (self.jump * self.capacitance, 70.0 * self.jump);
        let reversal = self.start[0] + 2.0 * force;
        let mut synapses = vec![
            (Synapse::Delta, self.jump),
            (Synapse::Current, charge / DT),
            (Synapse::Pulse { width: 0.5 }, charge / 0.5),
        ];
        for tau in [0.2, 5.0] {
            synapses.extend([
                (Synapse::Exponential { tau }, charge / tau),
                (Synapse::Conductance { tau, reversal }, charge / tau / force),
                (Synapse::Alpha { tau, reversal: None }, charge / tau / E),
                (Synapse::Alpha { tau, reversal: Some(reversal) }, charge / tau / E / force),
            ]);
        }
        synapses
    }

    /// Of two neurons, the first gets a spike in each of these steps.
    fn model(&self, (synapse, weight): &(Synapse, f64), bias: f64, arrivals: &[bool]) -> Model {
        let times = (0..arrivals.len()).filter(|&step| arrivals[step]).map(|step| (step as f64 * DT, 0));
        let (file, duration) = (self.file, arrivals.len() as f64 * DT);
        let cells = format!("populations.cell.size = 2\npopulations.cell.params.bias = {bias}");
        parse(&format!("dt = {DT}\nduration = {duration}\n{cells}\n{file}"))
            .input("x", spikes_at(1, &Vec::from_iter(times)))
            .projection("p", Projection::new("x", "cell[:1]", *weight).synapse(synapse.clone()))
            .record_state("cell.v")
            .record_spikes("cell")
    }

    /// `v` at the end of each step, and the times of the spikes.
    fn solve(&self, (synapse, weight): &(Synapse, f64), bias: f64, arrivals: &[bool]) -> (Vec<f64>, Vec<f64>) {
        let (tau, reversal, pulse_steps) = match *synapse {
            Synapse::Exponential { tau } => (tau, None, 0),
            Synapse::Conductance { tau, reversal } => (tau, Some(reversal), 0),
            Synapse::Alpha { tau, reversal } => (tau, reversal, 0),
            Synapse::Pulse { width } => (1.0, None, (width / DT).round() as usize),
            _ => (1.0, None, usize::from(*synapse == Synapse::Current)),
        };
        let (mut state, mut output, mut onset, mut was_above) = (self.start, 0.0, 0.0, false);
        let (mut potentials, mut spikes, h) = (Vec::new(), Vec::new(), DT / SUBSTEPS as f64);
        for (step, &arrives) in arrivals.iter().enumerate() {
            let pulses = arrivals[..=step].iter().rev().take(pulse_steps).filter(|arrived| **arrived).count();
            let output_at = |time: f64| (output + onset * E * time / tau) * (-time / tau).exp();
            let slopes = |time: f64, state: State| {
                let synaptic = output_at(time) * reversal.map_or(1.0, |reversal| reversal - state[0]);
                (self.slopes)(state, bias + weight * pulses as f64 + synaptic)
            };
            for substep in 0..SUBSTEPS {
                state = runge_kutta(slopes, substep as f64 * h, state, h);
                if arrives && *synapse == Synapse::Delta && substep + 1 == SUBSTEPS {
                    state[0] += weight;
                }
                if (self.is_above)(state) && !was_above {
                    spikes.push(step as f64 * DT + (substep + 1) as f64 * h);
                    state = (self.reset)(state);
                    was_above = (self.is_above)(state);
                }
            }
            was_above = (self.is_above)(state);
            (output, onset) = (output_at(DT), onset * (-DT / tau).exp());
            match synapse {
                Synapse::Alpha { .. } if arrives => onset += weight,
                Synapse::Exponential { .. } | Synapse::Conductance { .. } if arrives => output += weight,
                _ => {}
            }
            potentials.push(state[0]);
        }
        (potentials, spikes)
    }

    fn check_small_response(&self, synapse: &(Synapse, f64)) {
        let arrivals = Vec::from_iter((0..400).map(|step| step == 10));
        let [driven, resting] = [&arrivals[..], &[false; 400]].map(|arrivals| self.solve(synapse, 0.0, arrivals).0);
        let expected = driven.iter().zip(resting).map(|(driven, resting)| driven - resting).fold(0.0, f64::max);
        let results = run(&self.model(synapse, 0.0, &arrivals), Engine::Cpu);
        let responses = results.floats("cell.v").unwrap().values.chunks(2).map(|pair| f64::from(pair[0] - pair[1]));
        let error = responses.fold(0.0, f64::max) / expected - 1.0;
        assert!(error.abs() < 0.002, "with {synapse:?}, the peak is off by {error:.4} in\n{}", self.file);
    }

    fn check_rate(&self, synapse: &(Synapse, f64)) {
        // Three spikes in a ms, with no period for the neuron to lock to.
        let arrivals = Vec::from_iter((0..2000).map(|step| (f64::from(step) * 0.618_034).fract() < 0.3));
        let expected = self.solve(synapse, self.bias, &arrivals).1;
        let found = spike_times(&run(&self.model(synapse, self.bias, &arrivals), Engine::Cpu));
        let last = found.len().min(expected.len()) - 1;
        let error = expected[last] / found[last] - 1.0;
        assert!(last >= 4 && found.len().abs_diff(expected.len()) <= 1, "{found:?}, not {expected:?}");
        assert!(error.abs() < 0.015, "with {synapse:?}, the rate is off by {error:.4} in\n{}", self.file);
    }

    fn check(&self) {
        for synapse in self.synapses() {
            self.check_small_response(&synapse);
            self.check_rate(&synapse);
        }
    }
}

fn runge_kutta(slopes: impl Fn(f64, State) -> State, time: f64, state: State, h: f64) -> State {
    let moved = |slope: State, by: f64| std::array::from_fn(|k| state[k] + by * slope[k]);
    let first = slopes(time, state);
    let second = slopes(time + h / 2.0, moved(first, h / 2.0));
    let third = slopes(time + h / 2.0, moved(second, h / 2.0));
    let fourth = slopes(time + h, moved(third, h));
    moved(std::array::from_fn(|k| first[k] + 2.0 * (second[k] + third[k]) + fourth[k]), h / 6.0)
}

/// Those of the first neuron.
fn spike_times(results: &Results) -> Vec<f64> {
    let spikes = results.integers("cell.spikes").unwrap().values.chunks(4).filter(|spike| spike[3] == 0);
    spikes.map(|spike| f64::from(spike[2] + 1) * DT).collect()
}

#[test]
fn the_linear_neurons_with_every_synapse() {
    LIF.check();
    Cell {
        file: "populations.cell.model = 'if'",
        slopes: |_, i| [i, 0.0, 0.0, 0.0],
        capacitance: 1.0,
        bias: 0.01,
        ..LIF
    }
    .check();
    Cell {
        file: "populations.cell.model = 'alif'",
        slopes: |[v, theta, ..], i| [(i - v) / 20.0, -theta / 100.0, 0.0, 0.0],
        is_above: |[v, theta, ..]| v >= 1.0 + theta,
        reset: |[_, theta, ..]| [0.0, theta + 0.1, 0.0, 0.0],
        ..LIF
    }
    .check();
    Cell {
        file: "populations.cell.model = 'adlif'\npopulations.cell.params.a = 0.5",
        slopes: |[v, w, ..], i| [(i - w - v) / 20.0, (0.5 * v - w) / 100.0, 0.0, 0.0],
        reset: |[_, w, ..]| [0.0, w + 0.1, 0.0, 0.0],
        ..LIF
    }
    .check();
    Cell {
        file: "populations.cell.model = 'resonate'\npopulations.cell.params.frequency = 10",
        slopes: |[v, w, ..], i| [(i - v) / 20.0 - TAU / 100.0 * w, TAU / 100.0 * v - w / 20.0, 0.0, 0.0],
        bias: 1.6,
        ..LIF
    }
    .check();
}

#[test]
fn izhikevichs_neurons_with_every_synapse() {
    IZHIKEVICH.check();
    Cell {
        file: "populations.cell.model = 'izhikevich'\npopulations.cell.preset = 'fast_spiking'",
        slopes: |[v, u, ..], i| [0.04 * v * v + 5.0 * v + 140.0 - u + i, 0.1 * (0.2 * v - u), 0.0, 0.0],
        reset: |[_, u, ..]| [-65.0, u + 2.0, 0.0, 0.0],
        ..IZHIKEVICH
    }
    .check();
}

#[test]
fn adex_with_every_synapse_and_as_a_user_writes_it() {
    ADEX.check();
    let file = "populations.cell.model = 'own'
        [models.own]
        state = { v = -70.6, w = 0 }
        equations = 'dv/dt = (30*(-70.6 - v) + 60*exp((v + 50.4)/2) - w + i)/281; dw/dt = (4*(v + 70.6) - w)/144'
        threshold = 'v > 0'
        reset = 'v = -70.6; w += 80.5'";
    Cell { file, is_above: |[v, ..]| v > 0.0, ..ADEX }.check();
}

/// A potential that rises smoothly is reset at the threshold itself, so a soft reset keeps only what a jump adds.
#[test]
fn a_reset_that_reads_a_runaway_potential_sees_no_overshoot() {
    let file = "populations.cell.model = 'adex'\npopulations.cell.reset = 'soft'";
    for bias in [800.0, 1500.0] {
        Cell { file, bias, reset: |[v, w, ..]| [v - 30.2, w + 80.5, 0.0, 0.0], ..ADEX }.check();
    }
}

#[test]
fn the_squid_axon_with_every_synapse() {
    HH.check();
}

/// Its sodium current follows `v` at once, so `v` is not linear in itself.
#[test]
fn the_interneuron_of_wang_and_buzsaki_with_every_synapse() {
    let file = "populations.cell.model = 'own'
        [models.own]
        state = { v = -65, h = 0.8, n = 0.08 }
        threshold = 'v >= 0'
        equations = '''
            dv/dt = 35*m**3*h*(55 - v) + 9*n**4*(-90 - v) + 0.1*(-65 - v) + i
            opening = 0.1*(v + 35)/(1 - exp(-(v + 35)/10))
            m = opening/(opening + 4*exp(-(v + 60)/18))
            dh/dt = 5*(0.07*exp(-(v + 58)/20)*(1 - h) - h/(1 + exp(-(v + 28)/10)))
            dn/dt = 5*(0.01*(v + 34)/(1 - exp(-(v + 34)/10))*(1 - n) - 0.125*exp(-(v + 44)/80)*n)'''";
    let slopes = |[v, h, n, _]: State, i: f64| {
        let m = ramp(v + 35.0) / (ramp(v + 35.0) + 4.0 * (-(v + 60.0) / 18.0).exp());
        [
            35.0 * m.powi(3) * h * (55.0 - v) + 9.0 * n.powi(4) * (-90.0 - v) + 0.1 * (-65.0 - v) + i,
            5.0 * gate(h, 0.07 * (-(v + 58.0) / 20.0).exp(), sigmoid(v + 28.0)),
            5.0 * gate(n, 0.1 * ramp(v + 34.0), 0.125 * (-(v + 44.0) / 80.0).exp()),
            0.0,
        ]
    };
    Cell { file, start: [-65.0, 0.8, 0.08, 0.0], slopes, jump: 0.5, bias: 0.5, ..HH }.check();
}

#[test]
fn the_engines_agree_on_splitting_also_through_a_refractory_period() {
    let arrivals = Vec::from_iter((0..300).map(|step| step % 3 == 0));
    for cell in [LIF, IZHIKEVICH, ADEX, HH] {
        let mut model = cell.model(&cell.synapses().pop().unwrap(), 2.0 * cell.bias, &arrivals);
        model.populations.get_mut("cell").unwrap().params.insert("t_ref".into(), 1.0.into());
        assert!(spike_times(&run_everywhere(&model)).len() > 1);
    }
}

#[test]
fn a_fast_recovery_from_far_below_rest_makes_no_false_spike() {
    let inhibited = parse(
        "dt = 1\nduration = 20\npopulations.cell = { size = 1, model = 'izhikevich', init = { v = -250, u = -13 } }",
    );
    assert_eq!(run(&inhibited, Engine::Cpu).summary.spikes["cell"], 0);

    let quadratic = parse(
        "dt = 0.1\nduration = 500\nrecord.spikes = ['cell']\npopulations.cell = { size = 1, model = 'own' }
        models.own = { state.v = -1000, equations = 'dv/dt = (v**2 + 1)/10', threshold = 'v > 1000', reset = 'v = -1000' }",
    );
    let times = spike_times(&run(&quadratic, Engine::Cpu));
    assert_close(times[times.len() - 1] / times.len() as f64 / (20.0 * 1000f64.atan()), 1.0, 0.015);
}

#[test]
fn adex_with_a_sharp_threshold_fires_at_v_t() {
    let cell = Population::new("adex", 1).param("delta_t", 0.0).param("bias", 900.0);
    // NEST 3.10 gives 14.
    assert_eq!(run_everywhere(&Model::new(DT, 500.0).population("cell", cell)).summary.spikes["cell"], 14);
}

#[test]
fn a_linear_neuron_follows_the_time_within_a_step() {
    let model = parse(
        "dt = 0.1\nduration = 20\nrecord.state = ['cell.v']\npopulations.cell = { size = 1, model = 'own' }
        models.own = { state = { v = 0 }, equations = 'dv/dt = sin(t) - v' }",
    );
    for (step, v) in run_everywhere(&model).floats("cell.v").unwrap().values.iter().enumerate() {
        let t = (step + 1) as f64 * DT;
        assert_close((*v).into(), (t.sin() - t.cos() + (-t).exp()) / 2.0, 0.001);
    }
}

#[test]
fn a_phase_may_change_a_time_constant_beside_a_synapse() {
    let model = parse(
        "dt = 0.1\nduration = 20\nrecord.state = ['cell.v']\npopulations.cell.size = 1
        phases = [{ name = 'slow' }, { name = 'fast', set.'cell.tau_m' = 2 }]",
    );
    let synapse = Projection::new("x", "cell", 1.0).synapse(Synapse::Exponential { tau: 5.0 });
    let results = run_everywhere(&model.input("x", spikes_at(1, &[(0.0, 0)])).projection("p", synapse));
    for (episode, tau) in results.floats("cell.v").unwrap().values.chunks(200).zip([20.0, 2.0]) {
        for (step, v) in episode.iter().enumerate() {
            let t = step as f64 * DT;
            assert_close((*v).into(), 5.0 / (5.0 - tau) * ((-t / 5.0).exp() - (-t / tau).exp()), 1e-4);
        }
    }
}

/// It was saved in step 120, when the default methods were of first order and no rule was checked.
#[test]
fn a_saved_run_ends_with_the_methods_that_it_began_with() {
    let place = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(root().join("tests/saved/first_order")).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), place.path().join(file.file_name())).unwrap();
    }
    let mut model = Model::load(place.path().join("model.toml")).unwrap();
    let resume = || Simulation::resume(&model, &Engine::Cpu.into(), &OutputFolder::reopen(place.path())?);
    let mut simulation = resume().unwrap();
    assert_eq!(simulation.position().step, 120);
    simulation.advance(50).and_then(|()| simulation.checkpoint()).unwrap();
    drop(simulation);
    let resumed = resume().and_then(Simulation::run).unwrap().in_memory().unwrap();

    assert_ne!(resumed.summary.digest, run(&model, Engine::Cpu).summary.digest);
    for (name, population) in &mut model.populations {
        population.method = Some(if name == "cortical" { Method::Euler } else { Method::ExponentialEuler });
    }
    assert_eq!(difference(&resumed, &run(&model, Engine::Cpu)), None);
    assert_eq!(resumed.summary.digest, "db66311c3e88adab2858e32d61e95ce8");
}
