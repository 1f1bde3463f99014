//! Takes what an earlier run has learned from its folder.

use std::sync::Arc;

use super::projections::split_slice;
use super::stimuli::check_numbers;
use super::{EarlierRun, Legend, Loader};
use crate::error::{Error, Result};
use crate::model::{Array, Classifier, Data, Load, Model};

pub(super) struct Learned<'m> {
    pub model: &'m Model,
    pub loader: &'m dyn Loader,
}

/// The name under which `load.only` lists the readout.
pub(super) const READOUT: &str = "readout";

impl Learned<'_> {
    pub fn check(&self) -> Result<()> {
        let Some(Load { only: Some(names), .. }) = &self.model.load else { return Ok(()) };
        let keeping = self.model.populations.iter().filter(|(_, population)| !population.keep.is_empty());
        let known = self.model.projections.keys().chain(keeping.map(|(name, _)| name)).map(String::as_str);
        let known: Vec<&str> = known.chain(self.model.readout.as_ref().map(|_| READOUT)).collect();
        let stranger = names.iter().find(|name| !known.contains(&name.as_str()));
        stranger.map_or(Ok(()), |name| Err(Error::unknown("load.only", "part that can be loaded called", name, known)))
    }

    /// That of the earlier run, for the parts that are loaded.
    pub fn legend(&self) -> Result<Legend> {
        let Some(load) = &self.model.load else { return Ok(Legend::default()) };
        let EarlierRun { legend: old, network } = self.loader.summary(&load.from)?;
        let mut legend = Legend::default();
        // An input may have been renamed, so it is found by the weights that it feeds.
        for (name, projection) in self.model.projections.iter().filter(|(name, _)| self.of(name, true).is_some()) {
            let (input, Some(was)) = (split_slice(&projection.from).0, network.projections.get(name)) else { continue };
            legend.columns.extend(old.columns.get(&was.from).map(|columns| (input.into(), columns.clone())));
            legend.ranges.extend(old.ranges.get(&was.from).map(|ranges| (input.into(), ranges.clone())));
        }
        // Groups have no classifier to load: their weights stand for the classes.
        let has_groups = self.model.readout.iter().any(|readout| matches!(readout.classifier, Classifier::Groups(_)));
        if has_groups || self.of(READOUT, true).is_some() {
            legend.classes = old.classes;
        }
        Ok(legend)
    }

    /// The settings, if `owner` is to be loaded. With no `only`, `is_usual` decides.
    fn of(&self, owner: &str, is_usual: bool) -> Option<&Load> {
        self.model
            .load
            .as_ref()
            .filter(|load| load.only.as_ref().map_or(is_usual, |names| names.iter().any(|name| name == owner)))
    }

    pub fn whole(&self, owner: &str, is_usual: bool, name: &str) -> Result<Option<Arc<Array>>> {
        let Some(load) = self.of(owner, is_usual) else { return Ok(None) };
        let array = self.loader.array("load", &Data::File(load.from.join(format!("{name}.npy")))).map_err(|error| {
            error.help("name the folder of a run that saved it, or list the parts to load in `load.only`")
        })?;
        check_numbers("load", &array).map(|()| Some(array))
    }

    /// The chosen trial of a saved array. An axis whose length is 0 in `shape` may have any.
    pub fn trial(&self, owner: &str, is_usual: bool, name: &str, shape: &[usize]) -> Result<Option<Vec<f64>>> {
        let (Some(array), Some(load)) = (self.whole(owner, is_usual, name)?, &self.model.load) else { return Ok(None) };
        let fits =
            array.shape.len() == shape.len() + 1 && shape.iter().zip(&array.shape[1..]).all(|(a, b)| *a == 0 || a == b);
        if !fits {
            let message =
                format!("`{name}` was saved with the shape {:?}, but a trial of this model has {shape:?}", array.shape);
            return Err(Error::at("load", message));
        }
        let (trials, size) = array.rows_and_columns();
        match load.trial.map(|trial| trial as usize).or((trials == 1).then_some(0)) {
            Some(trial) if trial < trials => {
                Ok(Some((trial * size..(trial + 1) * size).map(|at| array.get(at)).collect()))
            }
            _ => Err(Error::at("load", format!("the run had {trials} trials"))
                .help("choose one as `load.trial`, counted from 0")),
        }
    }
}
