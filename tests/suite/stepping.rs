//! A program in the loop.

use std::ops::ControlFlow;

use spikelet::model::*;
use spikelet::{Engine, Position, Progress};

use crate::support::{engines, parse, start};

fn loop_model() -> Model {
    Model::new(1.0, 3.0)
        .episodes(2)
        .trials(2)
        .input("x", Input::feed(2, Feed::Spikes))
        .input("current", Input::feed(1, Feed::Values))
        .population("out", Population::new("lif", 2).param("tau_m", f64::INFINITY).init("v", 0.125))
        .projection("drive", Projection::new("x", "out", 0.25).connect(Connect::OneToOne))
        .projection("lift", Projection::new("current", "out", vec![0.0, 1.0]).synapse(Synapse::Delta))
        .projection(
            "side",
            Projection::new("out", "out", vec![0.0, 0.0]).connect(Connect::Others).plasticity(Plasticity::stdp()),
        )
}

#[test]
fn a_program_feeds_steps_reads_and_sets() {
    for engine in engines() {
        let mut simulation = start(&loop_model(), engine);
        assert_eq!(simulation.state("out.v").unwrap(), [0.125; 4]);
        simulation.feed("x", &[1.0, 0.0, 4.0, 2.0]).unwrap();
        simulation.feed("current", &[0.0625]).unwrap();
        simulation.step().unwrap();
        assert_eq!(simulation.spikes("out").unwrap(), [false, false, true, false]);
        assert_eq!(simulation.state("out.v").unwrap(), [0.375, 0.1875, 0.0, 0.6875]);

        // Spikes last a step and values hold. The spike in flight meets the new weight.
        simulation.set_weights("side", &[0.125, 0.5]).unwrap();
        simulation.step().unwrap();
        assert_eq!(simulation.state("out.v").unwrap(), [0.375, 0.25, 0.0, 0.875]);
        assert_eq!(simulation.weights("side").unwrap(), [0.125, 0.5, 0.125, 0.5]);

        simulation.step().unwrap();
        assert_eq!(simulation.position(), Position { phase: 0, episode: 1, step: 0 });
        simulation.set_state("out.v", &[-4096.0, 0.5]).unwrap();
        simulation.set_weights("drive", &[4096.5, 0.0]).unwrap();
        simulation.feed("x", &[1.0, 1.0]).unwrap();
        simulation.step().unwrap();
        assert_eq!(simulation.state("out.v").unwrap(), [0.5, 0.5625, 0.5, 0.5625], "on {engine}");
    }
}

#[test]
fn wrong_calls_are_refused_and_change_nothing() {
    let mut simulation = start(&loop_model(), Engine::Cpu);
    for (result, expected) in [
        (simulation.feed("y", &[0.0]), "did you mean `x`?"),
        (simulation.feed("x", &[0.0; 3]), "`x` takes 2 values, or 4 to give each trial its own, not 3"),
        (simulation.feed("x", &[0.5, 0.0]), "whole numbers of spikes"),
        (simulation.set_state("out.w", &[0.0]), "did you mean `out.v`?"),
        (simulation.set_state("out.v", &[f32::NAN, 0.0]), "not NaN"),
        (
            simulation.set_weights("side", &[0.0, 0.0, 0.0, 2.0]),
            "the weight 2 is outside the bounds of `side`, 0 and 1",
        ),
        (simulation.advance(7), "the run has 6 steps left, not 7"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(
        simulation.run().unwrap().summary.digest,
        start(&loop_model(), Engine::Cpu).run().unwrap().summary.digest
    );
}

#[test]
fn a_steady_current_follows_weights_that_a_program_sets() {
    let model = parse(
        "dt = 1\nduration = 3\ntrials = 600\ninputs.x = { size = 2, wave = { kind = 'steps', points = [[0, 1]] } }
        populations.out = { size = 3, model = 'if', params.v_th = 100 }
        projections.p = { from = 'x', to = 'out', weight = 0.5 }",
    );
    for engine in engines() {
        let mut simulation = start(&model, engine);
        simulation.advance(2).unwrap();
        simulation.set_weights("p", &[2.0; 6]).unwrap();
        simulation.step().unwrap();
        assert_eq!(simulation.state("out.v").unwrap(), [1.0 + 1.0 + 4.0; 1800], "{engine}");
    }
}

#[test]
fn a_run_that_failed_part_way_goes_on_only_from_a_snapshot() {
    let model = parse(
        "dt = 1\nduration = 400\ntrials = 3\npopulations.a = { size = 1, model = 'm' }
        models.m = { state.v = 1, equations = ['dv/dt = v'], threshold = 'v < 0' }",
    );
    for engine in engines() {
        let mut options = spikelet::Options::from(engine);
        options.trials = Some(2..3);
        let mut simulation = start(&model, options);
        let snapshot = simulation.advance(2).and_then(|()| simulation.snapshot()).unwrap();
        assert!(simulation.advance(300).unwrap_err().to_string().contains("in trial 2"));
        for refused in [simulation.step(), simulation.snapshot().map(drop)] {
            assert!(refused.unwrap_err().to_string().contains("failed in the middle"), "{engine}");
        }
        simulation.restore(&snapshot).and_then(|()| simulation.step()).unwrap();
        assert_eq!(simulation.position().step, 3);
    }
}

#[test]
fn a_slow_engine_can_be_stopped_early_in_a_long_run_of_a_tiny_model() {
    let model = parse("dt = 1\nduration = 1e7\npopulations.cell = { size = 2, params.bias = 2 }");
    for engine in engines().into_iter().filter(|engine| *engine != Engine::Cpu) {
        let stop_at_once = |progress: Progress| match progress.done {
            0 => ControlFlow::Continue(()),
            done => ControlFlow::Break(done),
        };
        let done = start(&model, engine).advance_to_end(stop_at_once).unwrap().break_value().unwrap();
        assert!(done < 100_000, "{engine} took {done} steps before its first report");
    }
}
