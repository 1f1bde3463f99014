//! Alpha and pulse synapses, and short-term plasticity, against their closed forms.

use spikelet::model::*;

use crate::support::{assert_close, run_everywhere, spikes_at};

/// A variable of one neuron that the spikes at these times reach.
fn trace(dt: f64, duration: f64, times: &[f64], cell: Population, projection: Projection, variable: &str) -> Vec<f64> {
    let model = Model::new(dt, duration)
        .episodes(2)
        .input("x", spikes_at(1, &Vec::from_iter(times.iter().map(|time| (*time, 0)))))
        .population("out", cell.param("v_th", 1e9))
        .projection("p", projection)
        .record_state(variable);
    let values = run_everywhere(&model).floats(variable).unwrap().values.clone();
    let (first, second) = values.split_at(values.len() / 2);
    assert_eq!(first, second, "the second episode did not start afresh");
    first.iter().map(|x| f64::from(*x)).collect()
}

#[test]
fn an_alpha_current_peaks_at_its_weight_and_the_limit_is_taken_at_equal_time_constants() {
    let trace = |variable| {
        let alpha = Projection::new("x", "out", 3.0).synapse(Synapse::Alpha { tau: 5.0, reversal: None });
        trace(0.5, 40.0, &[0.0], Population::new("lif", 1).param("tau_m", 5.0), alpha, variable)
    };
    for (step, (current, v)) in trace("out.p.i").into_iter().zip(trace("out.v")).enumerate() {
        let s = step as f64 * 0.5 / 5.0;
        assert_close(current, 3.0 * s * (1.0 - s).exp(), 1e-5);
        assert_close(v, 1.5 * s * s * (1.0 - s).exp(), 1e-5);
    }
}

#[test]
fn an_alpha_conductance_peaks_at_its_weight_under_every_method() {
    for method in [Method::ExponentialEuler, Method::Euler, Method::Rk4] {
        let alpha = Projection::new("x", "out", 1.0).synapse(Synapse::Alpha { tau: 2.0, reversal: Some(1.0) });
        assert_close(
            trace(1.0, 9.0, &[0.0], Population::new("lif", 1).method(method), alpha, "out.p.g")[2],
            1.0,
            0.005,
        );
    }
}

#[test]
fn square_pulses_overlap_last_whole_steps_and_leave_nothing() {
    let pulse = Projection::new("x", "out", 0.7).synapse(Synapse::Pulse { width: 0.3 }).delay(0.1);
    let v = trace(0.1, 1.5, &[0.0, 0.2, 0.2, 1.3], Population::new("if", 1), pulse, "out.v");
    let under_way = [0, 1, 1, 3, 2, 2, 0, 0, 0, 0, 0, 0, 0, 0, 1];
    for (step, pair) in [&[0.0][..], &v].concat().windows(2).enumerate() {
        assert_close(pair[1] - pair[0], 0.07 * f64::from(under_way[step]), 1e-6 * f64::from(under_way[step]));
    }
}

#[test]
fn releases_follow_tsodyks_and_markram_also_for_two_spikes_in_a_step() {
    let times = [1.0, 11.0, 21.0, 21.0, 31.0, 200.0];
    for (u, tau_rec, tau_facil) in [(0.5, 800.0, 0.0), (0.03, 130.0, 530.0), (0.2, 0.0, 50.0), (1.0, 20.0, 0.0)] {
        let projection = Projection::new("x", "out", 2.0).short_term(ShortTerm { u, tau_rec, tau_facil }).delay(3.0);
        let v = trace(1.0, 210.0, &times, Population::new("if", 1), projection, "out.v");
        let (mut share, mut left, mut total, mut last) = (0.0, 1.0, 0.0, 0.0);
        for (index, time) in times.into_iter().enumerate() {
            let kept = |tau: f64| if tau == 0.0 { 0.0 } else { ((last - time) / tau).exp() };
            (share, left) = (share * kept(tau_facil), 1.0 - (1.0 - left) * kept(tau_rec));
            share += u * (1.0 - share);
            (total, left, last) = (total + 2.0 * share * left, left * (1.0 - share), time);
            if times.get(index + 1) != Some(&time) {
                assert_close(v[time as usize + 3], total, 1e-4);
            }
        }
    }
}
