//! Works out what a run of the first release made of its parameters, from the model that it saved. Later runs record
//! that in their summary.

use std::collections::{BTreeMap, BTreeSet};

use super::inheritance;
use crate::data::{EarlierRun, Varied};
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::lower::parameters::Parameter;
use crate::lower::schedule::Affine;
use crate::model::{Curve, Model, Ramp, Value};

/// Leaves out the parameters to which the `loading` model gives another number than the `saved` one did.
pub fn varied(run: &EarlierRun, saved: &Model, loading: &Model) -> Result<BTreeMap<String, Varied>> {
    let (mut starts, mut ends, mut episodes) = (Vec::new(), BTreeMap::new(), 0);
    for phase in &run.phases {
        starts.push((phase.name.clone(), episodes));
        episodes += phase.episodes;
        ends.insert(&phase.name, episodes.saturating_sub(1));
    }
    let changed = saved.phases.iter().flat_map(|phase| phase.set.keys().chain(phase.schedule.keys()));
    let mut varied = BTreeMap::new();
    for target in BTreeSet::from_iter(changed.chain(saved.sweep.keys())) {
        let given = number(saved, target);
        if given != number(loading, target) {
            continue;
        }
        let mut parameter = Parameter::new("load", Table::uniform(0.0));
        for (phase, (name, first)) in saved.phases.iter().zip(&starts).filter(|(phase, ran)| phase.name == ran.0) {
            if let Some(value) = phase.set.get(target) {
                parameter.schedule.hold(*first, Affine::exactly(*value));
            }
            let Some(ramp) = phase.schedule.get(target) else { continue };
            let last = ends.get(ramp.through.as_ref().unwrap_or(name)).map_or(*first, |last| *last.max(first));
            // Only the ends of a phase matter, and there every curve has the same values.
            let ramp = Ramp { curve: if ramp.through.is_some() { ramp.curve } else { Curve::Linear }, ..ramp.clone() };
            parameter.schedule.ramp([*first, last], &ramp, given).map_err(|_| {
                Error::at("load", format!("that run did not record what its schedule made of `{target}`"))
                    .help("give the parameter its value in this model")
            })?;
        }
        varied.insert(target.clone(), inheritance::summarise(&parameter, None, &starts, episodes.saturating_sub(1)));
    }
    Ok(varied)
}

/// What a model gives to a parameter of its neurons or rules, such as `out.v_th`, if that is one number.
fn number(model: &Model, target: &str) -> Option<f64> {
    let (owner, name) = target.split_once('.')?;
    match model.populations.get(owner).map(|population| population.params.get(name)) {
        Some(Some(Value::Number(number))) => Some(*number),
        Some(_) => None,
        None => model.projections.get(owner)?.plasticity.as_ref()?.params.get(name).copied(),
    }
}
