//! Each key of the schema is changed in turn, and must move a result or be refused. `every_key.toml` has the changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use spikelet::OutputFolder;

use crate::support::{Project, difference, root};

#[derive(Deserialize)]
struct Cases {
    model: String,
    files: BTreeMap<String, String>,
    /// Overrides that several cases start from, which name them as `@name`.
    stages: BTreeMap<String, Vec<String>>,
    /// By the schema's type and then its key: overrides, of which the last is the change, and then any `error: text`.
    keys: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

fn cases() -> Cases {
    toml::from_str(&std::fs::read_to_string(root().join("tests/suite/every_key.toml")).unwrap()).unwrap()
}

/// The keys of a type, in whichever of its forms.
fn keys_of(schema: &serde_json::Value) -> Vec<String> {
    let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned());
    let forms = ["anyOf", "oneOf"].into_iter().filter_map(|list| schema[list].as_array()).flatten();
    own.chain(forms.flat_map(keys_of)).collect()
}

#[test]
fn the_cases_cover_the_schema() {
    let schema: serde_json::Value = serde_json::from_str(&spikelet::model::json_schema()).unwrap();
    let types = schema["definitions"].as_object().unwrap().iter().map(|(name, schema)| (name.as_str(), schema));
    let types = types.chain([("Model", &schema)]);
    let known: BTreeSet<_> =
        types.flat_map(|(name, schema)| keys_of(schema).into_iter().map(move |key| format!("{name}.{key}"))).collect();
    let cases = cases();
    let covered: BTreeSet<_> =
        cases.keys.iter().flat_map(|(name, keys)| keys.keys().map(move |key| format!("{name}.{key}"))).collect();
    assert_eq!(Vec::from_iter(known.symmetric_difference(&covered)), [] as [&String; 0]);
}

fn check(project: &Project, overrides: &[&str]) -> Result<(), String> {
    if let Some((last, changed)) = overrides.split_last()
        && let Some(expected) = last.strip_prefix("error: ")
    {
        let refuses = |overrides| project.run(overrides).is_err_and(|error| error.contains(expected));
        let is_the_cause = refuses(changed) && !refuses(&changed[..changed.len() - 1]);
        return is_the_cause.then_some(()).ok_or(format!("the change does not lead to `{expected}`"));
    }
    let (before, after) = (project.run(&overrides[..overrides.len() - 1])?, project.run(overrides)?);
    let has_moved = !before.names().eq(after.names()) || difference(&before, &after).is_some();
    has_moved.then_some(()).ok_or("it does nothing".into())
}

#[test]
fn each_key_acts_or_is_refused() {
    let Cases { model, files, stages, keys } = cases();
    let project = files.iter().fold(Project::new(&model), |project, (name, contents)| project.with(name, contents));
    project.run(&["trials=2"]).unwrap().save(&OutputFolder::claim(project.path("earlier")).unwrap()).unwrap();

    let mut faults = Vec::new();
    for (name, key, lines) in keys.iter().flat_map(|(name, keys)| keys.iter().map(move |(k, lines)| (name, k, lines))) {
        let expanded = lines.iter().flat_map(|line| match line.strip_prefix('@') {
            Some(stage) => &stages[stage][..],
            None => std::slice::from_ref(line),
        });
        let outcome = check(&project, &Vec::from_iter(expanded.map(String::as_str)));
        faults.extend(outcome.err().map(|fault| format!("{name}.{key}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
