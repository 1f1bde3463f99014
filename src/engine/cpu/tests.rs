//! The work that the engine leaves out. That its results stay the same is tested against the reference engine.

use super::{Cpu, Processor};
use crate::engine::{Engine, Observations, Schedule, Span, initialise};
use crate::ir::GroupKind;
use crate::model::Model;
use crate::run::{BuiltModel, Options};

/// An engine after the first episode of a model.
fn after_episode(text: &str, overrides: &[&str]) -> Cpu {
    let model = Model::parse(text, "model.toml", overrides).unwrap();
    let BuiltModel { plan, threads } = BuiltModel::new(&model, &Options::default()).unwrap();
    let mut engine = Cpu::new(plan.clone(), Some(Schedule::Neurons), threads, Processor::default()).unwrap();
    initialise(&mut engine, &plan).unwrap();
    let (episodes, steps) = (&[plan.episode(0, 0)], 0..plan.phases[0].steps);
    let span = Span { phase: 0, episodes, first: 0, steps, begin: true, end: true, close: true, side_by_side: false };
    engine.run(&span, &mut Observations::new(&plan, &span)).unwrap();
    engine
}

const QUIET: &str = r#"
    dt = 1.0
    duration = 50.0
    inputs.x = { size = 4, poisson = 100.0 }
    populations.cells = { size = 1600, params.t_ref = 2.0 }
    projections.p = { from = "x", to = "cells", connect.total = 64, weight = 0.6, delay.uniform = [1.0, 40.0] }
"#;

#[test]
fn only_neurons_that_something_moves_are_integrated() {
    let awake_vectors = |overrides: &[&str]| {
        let engine = after_episode(QUIET, overrides);
        let group = engine.shared.plan.projections[0].column_group;
        engine.packs[0].slices[0].rosters[group].awake_vectors()
    };
    assert!(matches!(awake_vectors(&[]), Some(1..=4)));
    assert_eq!(awake_vectors(&["populations.cells.params.bias=0.5"]), None);
    assert_eq!(awake_vectors(&["populations.cells.params.i_noise=1e-3"]), None);
}

#[test]
fn traces_are_worked_out_once_for_each_source_and_only_branches_with_synapses_are_listed() {
    let engine = after_episode(QUIET, &["projections.p.plasticity.rule=stdp", "inputs.x.poisson=20000"]);
    let (plan, layout) = (&engine.shared.plan, &engine.shared.layout);
    let branches = plan.group_ids().find(|group| plan.groups[*group].kind == GroupKind::Arrivals(0)).unwrap();
    assert!(plan.groups[branches].size > 100);
    assert_eq!(layout.histories[branches].as_ref().map(|history| history.pitch), Some(16));
    let outlasting = after_episode(QUIET, &["projections.p.plasticity.rule=stdp", "duration=20"]);
    assert!(outlasting.shared.layout.histories[branches].is_some(), "delays past the end must not cost the history");
    // Every source fires in every step.
    let sparse = plan.projections[0].sparse().unwrap();
    let with_synapses = (0..sparse.branches()).filter(|branch| !sparse.branch(*branch).is_empty()).count();
    assert_eq!(engine.packs[0].slices[0].inboxes[0].branches.rows.len(), with_synapses);
}
