//! The report's size, and the names that reach it. The Python tests open it in a browser.

#![cfg(feature = "report")]

use std::collections::BTreeMap;

use spikelet::{Engine, Error, OutputFolder, Results};

use crate::random_model::{Dice, random_model};
use crate::support::{Project, parse, start};

#[test]
fn ten_million_spikes_make_a_small_page_that_says_it_is_thinned() {
    let text = "dt = 1\nduration = 2002\nrecord.spikes = ['a']\npopulations.a = { size = 10000, params = { bias = 99, t_ref = 1 } }";
    let (project, mut simulation) = (Project::new(text), start(&parse(text), Engine::Cpu));
    let folder = OutputFolder::claim(project.path("out")).unwrap();
    simulation.record_to(&folder).unwrap();
    simulation.run().unwrap().save(&folder).unwrap();
    let results = Results::load(folder.path()).unwrap();
    let page = results.report().unwrap();
    assert!(
        results.summary.spikes["a"] > 10_000_000 && page.len() < 10_000_000 && page.contains("Thinned: one neuron in")
    );
}

#[test]
fn every_kind_of_recording_is_drawn() {
    let kinds = [(".spikes", "Spikes of "), (".weights", "Final weights of "), (".v", "v of ")];
    let mut pages_with = BTreeMap::from(kinds.map(|(ending, _)| (ending, 0)));
    for seed in 0..60 {
        let results = match start(&random_model(&mut Dice::new(seed), seed % 2 == 0), Engine::Cpu).run() {
            Err(Error::Diverged(_)) => continue,
            results => results.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
        };
        let page = results.report().unwrap();
        for (ending, title) in kinds {
            let mut owners = results.names().filter_map(|name| name.strip_suffix(ending));
            let is_empty = |owner: &str| results.summary.network.projections.get(owner).is_some_and(|p| p.weights == 0);
            assert!(
                owners.all(|owner| is_empty(owner) || page.contains(&format!("{title}{owner}"))),
                "seed {seed}: {ending}"
            );
            let is_recorded = results.names().any(|name| name.ends_with(ending));
            pages_with.entry(ending).and_modify(|pages| *pages += usize::from(is_recorded));
        }
    }
    // A few of these networks blow up, which must not hollow the test out.
    assert!(pages_with[".weights"] >= 50 && pages_with.values().all(|pages| *pages >= 20), "{pages_with:?}");
}

#[test]
fn a_rule_that_reads_the_voltage_has_no_window() {
    let sdsp = "rule = 'sdsp', v_gate = 0.5, calcium_up = 2, calcium_down = 1";
    for (rule, has_window) in [("rule = 'stdp'", true), (sdsp, false)] {
        let model = parse(&format!(
            "dt = 1\nduration = 5\ninputs.x = {{ size = 1, poisson = 9 }}\npopulations.a.size = 1
            projections.p = {{ from = 'x', to = 'a', weight = 0.1, plasticity = {{ {rule} }} }}"
        ));
        let page = start(&model, Engine::Cpu).with_source(&model).run().unwrap().report().unwrap();
        assert_eq!(page.contains("STDP window of p"), has_window);
    }
}

#[test]
fn no_name_can_be_a_path_or_markup() {
    for name in ["../a", "/tmp/a", "a\\b", "..", "<b>", "=A1", "a b"] {
        for text in [
            format!("populations.'{name}'.size = 1"),
            format!("populations.a.size = 1\nphases = [{{ name = '{name}' }}]"),
            format!(
                "populations.a = {{ size = 1, model = 'm', keep = ['{name}'] }}
                models.m = {{ state = {{ v = 0, '{name}' = 0 }}, equations = [], threshold = 'v > 1' }}"
            ),
        ] {
            let error = Project::new(&format!("dt = 1\nduration = 5\n{text}")).run(&[]).unwrap_err();
            assert!(error.contains("name"), "{error}");
        }
    }
}
