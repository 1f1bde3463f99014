//! Takes a model, and refuses it unless the numbers and names that everything else builds on are sound.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::limits::{check_name, positive};

/// Checks the numbers and names that everything else builds on.
pub fn check(model: &Model) -> Result<()> {
    positive("dt", model.dt)?;
    if model.trials == Some(0) {
        return Err(Error::at("trials", "must be at least 1"));
    }
    if let Some((target, _)) = model.sweep.iter().find(|(_, values)| values.is_empty()) {
        return Err(Error::at(format!("sweep.{target:?}"), "the list of values is empty"));
    }
    if model.populations.is_empty() {
        return Err(Error::at("populations", "the model has no neurons").help("add `[populations.NAME]` with a `size`"));
    }
    let inputs = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size));
    let populations = model.populations.iter().map(|(name, population)| ("populations", name, population.size));
    let projections = model.projections.keys().map(|name| ("projections", name, 1));
    let shapes = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size, input.shape));
    for (table, name, size, shape) in
        shapes.chain(model.populations.iter().map(|(name, p)| ("populations", name, p.size, p.shape)))
    {
        if let Some(made) =
            shape.map(|shape| shape.map(u128::from).iter().product::<u128>()).filter(|made| *made != size.into())
        {
            return Err(Error::at(format!("{table}.{name}.size"), format!("the `shape` makes {made}, not {size}")));
        }
    }
    let mut taken = BTreeMap::new();
    for (table, name, size) in inputs.chain(populations).chain(projections) {
        check_name(&format!("{table}.{name:?}"), name)?;
        let key = format!("{table}.{name}");
        if size == 0 {
            return Err(Error::at(format!("{key}.size"), "must be at least 1"));
        }
        if let Some(other) = taken.insert(name, key.clone()) {
            return Err(Error::at(key, format!("the name is taken by `{other}`")).help("rename one of them"));
        }
    }
    Ok(())
}
