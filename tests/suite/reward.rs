//! Reward-modulated STDP against the sums that define it.

use spikelet::Engine;
use spikelet::model::*;

use crate::rules::{learned, pair};
use crate::support::{assert_close, engines, run, run_everywhere, spikes_at, start};

fn rewarded() -> Plasticity {
    Plasticity::stdp().param("a_plus", 0.1).param("a_minus", 0.05).reward(Reward::Signal("r".into()))
}

#[test]
fn with_no_eligibility_the_reward_of_the_moment_scales_the_change() {
    let level = Input::wave(1, Wave::Steps { points: vec![[5.0, -2.0], [20.0, 0.0]] });
    let model = pair(&[4.0, 30.0], &[9.0], 0.5, rewarded()).input("r", level);
    assert_close(learned(&model), 0.5 - 2.0 * 0.1 * (-0.25f64).exp(), 1e-6);
}

#[test]
fn eligibility_earns_what_a_sum_over_every_step_gives_and_reads_change_nothing() {
    let (pre, post, rewards) = ([4.0, 30.0, 31.0], [9.0, 60.0], [3.0, 9.0, 30.0, 55.0, 90.0]);
    for (tau, tau_reward) in [(5.0, 0.0), (40.0, 10.0), (f64::INFINITY, 0.0)] {
        let rule = rewarded().param("tau_eligibility", tau).param("tau_reward", tau_reward).param("w_max", 9.0);
        let model = pair(&pre, &post, 0.5, rule).input("r", spikes_at(1, &rewards.map(|time| (time, 0))));
        let (mut weight, mut eligibility, mut level, mut expected) = (0.5, 0.0, 0.0, Vec::new());
        for now in (0..100).map(f64::from) {
            let trace = |times: &[f64]| {
                times.iter().filter(|time| **time < now).map(|time| ((time - now) / 20.0).exp()).sum::<f64>()
            };
            let change = f64::from(post.contains(&now)) * 0.1 * trace(&pre)
                - f64::from(pre.contains(&now)) * 0.05 * trace(&post);
            eligibility = eligibility * (-1.0 / tau).exp() + change;
            level = level * (-1.0 / tau_reward).exp() + f64::from(rewards.contains(&now));
            weight += level * eligibility;
            expected.push(weight);
        }
        let unread = run(&model, Engine::Reference).summary.digest;
        for engine in engines() {
            let mut simulation = start(&model, engine);
            for expected in &expected {
                simulation.step().unwrap();
                assert_close(simulation.weights("learn").unwrap()[0].into(), *expected, 1e-5);
            }
            assert_eq!(simulation.run().unwrap().summary.digest, unread);
        }
    }
}

#[test]
fn a_program_rewards_each_trial_for_itself() {
    let model = pair(&[0.0], &[1.0], 0.5, rewarded().param("tau_eligibility", f64::INFINITY)).trials(3);
    for engine in engines() {
        let mut simulation = start(&model.clone().input("r", Input::feed(1, Feed::Values)), engine);
        simulation.advance(50).unwrap();
        simulation.feed("r", &[1.0, 0.0, -100.0]).unwrap();
        simulation.step().unwrap();
        let weights = simulation.weights("learn").unwrap();
        assert_close(weights[0].into(), 0.5 + 0.1 * (-0.05f64).exp(), 1e-6);
        assert_eq!(weights[1..], [0.5, 0.0]);
    }
}

#[test]
fn the_answer_decides_the_reward_at_the_end_of_an_episode() {
    for (class, verdict) in [(0, 2.0), (1, -3.0)] {
        for (tau, left) in [(None, 1.0), (Some(50.0), (-90.0f64 / 50.0).exp())] {
            let mut rule = rewarded().reward(Reward::Answer { correct: 2.0, wrong: -3.0 });
            rule.params.extend(tau.map(|tau| ("tau_eligibility".into(), tau)));
            let mut model = pair(&[4.0], &[9.0], 0.5, rule)
                .population("out", Population::new("lif", 2).param("v_th", vec![50.0, 500.0]))
                .readout("out", Array::from_bytes(&[1], vec![class]))
                .phase(Phase::new("train").readout(ReadoutRole::Reward));
            model.readout.as_mut().unwrap().classifier = Classifier::Groups(2);
            assert_close(learned(&model), 0.5 + verdict * 0.1 * (-0.25f64).exp() * left, 1e-5);
            assert_eq!(run_everywhere(&model).summary.accuracy, Some(f64::from(class == 0)));
            let mut test = Phase::new("test").readout(ReadoutRole::Test);
            (test.frozen, test.labels) = (true, Some(Array::from_bytes(&[1], vec![1 - class]).into()));
            model.phases.insert(0, test);
            assert_eq!(
                crate::support::run(&model, spikelet::Engine::Cpu).summary.accuracy,
                Some(f64::from(class == 1))
            );
        }
    }
}
