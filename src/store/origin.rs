//! Takes the model that a run began with, and gives the hashes by which a checkpoint notices that it has changed.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::{Error, Result};
use crate::io::CHECKPOINT;
use crate::ir::Plan;
use crate::model::Model;

/// What a run was made from.
pub struct Origin {
    /// Without its attachments.
    pub model: Model,
    /// Its text, if that is to be kept with the results.
    pub source: Option<String>,
}

impl Origin {
    pub fn new(model: &Model) -> Self {
        Self { model: Model { attachments: BTreeMap::new(), ..model.clone() }, source: None }
    }

    /// A hash of the model as code has built or changed it. Checkpoints keep it, so
    /// a key that is added to the model must not be serialised while it has its default.
    pub(super) fn fingerprint(&self) -> Result<u64> {
        let mut hasher = Xxh3::new();
        let written = rmp_serde::encode::write_named(&mut hasher, &self.model);
        written.map_err(|cause| Error::data(CHECKPOINT, cause.to_string()))?;
        Ok(hasher.digest())
    }

    /// A hash of the model's file, without its `folder`, and of the trials that run.
    pub(super) fn source_hash(&self, plan: &Plan) -> u64 {
        let table = self.source.as_deref().and_then(|text| text.parse::<toml::Table>().ok());
        let keys = table.iter().flatten().filter(|(key, _)| *key != "folder");
        let lengths = Vec::from_iter(plan.phases.iter().map(|phase| [phase.episodes, phase.steps]));
        let outline =
            serde_json::json!([Vec::from_iter(keys), plan.seed, plan.dt, plan.first_trial, plan.trials, lengths]);
        xxh3_64(outline.to_string().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprints_that_checkpoints_hold_stay_as_they_are() {
        let of = |path| Origin::new(&Model::load(path).unwrap()).fingerprint().unwrap();
        assert_eq!(
            [of("tests/saved/1/model.toml"), of("tests/saved/1/finished/model.toml")],
            [10_225_146_766_310_423_308; 2]
        );
    }
}
