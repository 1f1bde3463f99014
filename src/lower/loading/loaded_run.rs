//! Takes a model's `load`, and gives what that run learned: its weights, kept variables, classes and parameters.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::inheritance::{self, Inherited};
use super::migration;
use crate::data::{DrawOrigin, EarlierRun, Legend, Loader};
use crate::equations::Key;
use crate::error::{Error, Result};
use crate::ir::Table;
use crate::lower::draws::Draws;
use crate::model::limits::check_numbers;
use crate::model::slice::split_slice;
use crate::model::{Array, Classifier, Data, Load, Model};

/// The run that a model loads, which is empty if it loads none. It notes what was read from it, for the legend.
pub struct LoadedRun<'m> {
    pub model: &'m Model,
    pub loader: &'m dyn Loader,
    earlier: EarlierRun,
    draws: RefCell<BTreeMap<String, DrawOrigin>>,
    loaded: RefCell<BTreeSet<String>>,
}

/// The name under which `load.only` lists the readout.
pub const READOUT: &str = "readout";

impl<'m> LoadedRun<'m> {
    pub fn new(model: &'m Model, loader: &'m dyn Loader) -> Result<Self> {
        let mut earlier = model.load.as_ref().map(|load| loader.summary(&load.from)).transpose()?.unwrap_or_default();
        if model.resumes_first_release {
            // That run began with the parameters of its own model.
            earlier.legend.varied.clear();
        } else if let Some(saved) = earlier.model.take() {
            earlier.legend.varied = migration::varied(&earlier, &saved, model)?;
        }
        let loaded_run = Self { model, loader, earlier, draws: RefCell::default(), loaded: RefCell::default() };
        loaded_run.check_names().map(|()| loaded_run)
    }

    fn check_names(&self) -> Result<()> {
        let Some(Load { only: Some(names), .. }) = &self.model.load else { return Ok(()) };
        let keeping = self.model.populations.iter().filter(|(name, population)| {
            let is_kept = |array: &String| array.starts_with(&format!("{name}.")) && array.ends_with(".final");
            !population.keep.is_empty() || self.earlier.axes.keys().chain(&self.earlier.legend.loaded).any(is_kept)
        });
        let known = self.model.projections.keys().chain(keeping.map(|(name, _)| name)).map(String::as_str);
        let known = known.chain(self.earlier.legend.varied.keys().map(|target| owner_of(target)));
        let known: Vec<&str> = known.chain(self.model.readout.as_ref().map(|_| READOUT)).collect();
        let stranger = names.iter().find(|name| !known.contains(&name.as_str()));
        stranger.map_or(Ok(()), |name| Err(Error::unknown("load.only", "part that can be loaded called", name, known)))
    }

    /// Once the plan is made, fills in its part of the legend.
    pub fn finish(self, legend: &mut Legend) -> Result<()> {
        legend.draws = self.draws.into_inner();
        legend.loaded.extend(self.loaded.into_inner());
        if self.model.load.is_some() && legend.loaded.is_empty() {
            return Err(Error::at("load", "that run learned nothing for a part of this model")
                .help("parts are matched by name; list static projections in `load.only`"));
        }
        Ok(())
    }

    /// Whether the earlier run learned a projection's weights, or had them from a program or from a run before it.
    pub fn has_weights(&self, projection: &str) -> bool {
        self.earlier.network.projections.get(projection).is_some_and(|earlier| earlier.rule.is_some())
            || self.earlier.legend.replaced.contains(projection)
            || self.earlier.legend.loaded.contains(&format!("{projection}.weights"))
    }

    /// Refuses to load a projection's weights between other neurons. `first` has those of its slices.
    pub fn check_ends(&self, name: &str, first: [usize; 2]) -> Result<()> {
        let (Some(was), now) = (self.earlier.network.projections.get(name), &self.model.projections[name]) else {
            return Ok(());
        };
        for (end, (key, was_at, is_at)) in
            [("from", &was.from, &now.from), ("to", &was.to, &now.to)].into_iter().enumerate()
        {
            let was_first = was.first.unwrap_or(first)[end];
            // A part that is gone has been renamed.
            let is_still_there = self.model.inputs.contains_key(was_at) || self.model.populations.contains_key(was_at);
            if was_first != first[end] || is_still_there && was_at != split_slice(is_at).0 {
                let message = format!("the loaded weights belong to `{was_at}`, from its neuron {was_first} on");
                return Err(Error::at(format!("projections.{name}.{key}"), message).help(
                    "name the same neurons, or leave the projection out of `load.only` and give the matrix as its `weight`",
                ));
            }
        }
        Ok(())
    }

    /// What the earlier run made of the parameters of the loaded parts, and of the neurons that those join or read.
    pub fn parameters(&self, first_phase: &str) -> Result<BTreeMap<String, Inherited>> {
        let projections = self.model.projections.iter().filter(|(name, _)| self.of(name, true).is_some());
        let ends = projections.flat_map(|(_, projection)| [&projection.from, &projection.to]);
        let read_out = self.model.readout.iter().filter(|_| self.of(READOUT, true).is_some());
        let neurons =
            BTreeSet::from_iter(ends.chain(read_out.map(|readout| &readout.population)).map(|end| split_slice(end).0));
        let mut parameters = BTreeMap::new();
        for (target, varied) in &self.earlier.legend.varied {
            if self.of(owner_of(target), true).is_some() || neurons.contains(owner_of(target)) {
                let values = self.earlier.sweep.get(target);
                let swept =
                    values.map(|values| self.chosen_trial(values.len()).map(|trial| values[trial])).transpose()?;
                parameters.insert(
                    target.clone(),
                    inheritance::inherit(varied, first_phase, swept.map(|x| x.unwrap_or(f64::INFINITY))),
                );
            }
        }
        Ok(parameters)
    }

    fn chosen_trial(&self, trials: usize) -> Result<usize> {
        let named = self.model.load.as_ref().and_then(|load| load.trial).map(|trial| trial as usize);
        named.or((trials == 1).then_some(0)).filter(|trial| *trial < trials).ok_or_else(|| {
            Error::at("load", format!("the run had {trials} trials")).help("choose one as `load.trial`, counted from 0")
        })
    }

    /// Whether it saved an array, or loaded it.
    pub fn has_array(&self, name: &str) -> bool {
        self.earlier.axes.contains_key(name) || self.earlier.legend.loaded.contains(name)
    }

    pub fn is_loaded(&self, array: &str) -> bool {
        self.loaded.borrow().contains(array)
    }

    /// Each trial's key for a draw that shapes the network. What was learned fits only the loaded trial's.
    pub fn keys(&self, own: Draws, name: &str, shared: bool) -> Table<Key> {
        let loaded =
            self.earlier.first_trial + self.model.load.as_ref().and_then(|load| load.trial).unwrap_or(0) as usize;
        let origin = match self.earlier.legend.draws.get(name) {
            Some(origin) => DrawOrigin { trial: origin.trial.or(Some(loaded)), ..*origin },
            None => DrawOrigin { seed: own.seed, repeats: own.repeats, trial: None },
        };
        self.draws.borrow_mut().insert(name.into(), origin);
        let alone = |first_trial| Draws { seed: origin.seed, first_trial, trials: 1, repeats: origin.repeats.max(1) };
        origin.trial.map_or(own, alone).keys(name, shared)
    }

    /// That of the earlier run, for the parts that are loaded.
    pub fn legend(&self) -> Legend {
        let EarlierRun { legend: old, network, .. } = &self.earlier;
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
            legend.classes = old.classes.clone();
        }
        legend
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
            error.help(
                "paths start at the model file's folder, and a run with a `[record]` saves only the `weights` that it lists; \
                 name a run that saved it, or list the parts to load in `load.only`",
            )
        })?;
        self.loaded.borrow_mut().insert(name.into());
        check_numbers("load", &array).map(|()| Some(array))
    }

    /// The chosen trial of a saved array. An axis whose length is 0 in `shape` may have any.
    pub fn trial(&self, owner: &str, is_usual: bool, name: &str, shape: &[usize]) -> Result<Option<Vec<f64>>> {
        let Some(array) = self.whole(owner, is_usual, name)? else { return Ok(None) };
        let fits =
            array.shape.len() == shape.len() + 1 && shape.iter().zip(&array.shape[1..]).all(|(a, b)| *a == 0 || a == b);
        if !fits {
            let message =
                format!("`{name}` was saved with the shape {:?}, but a trial of this model has {shape:?}", array.shape);
            return Err(Error::at("load", message));
        }
        let (trials, size) = array.rows_and_columns();
        let trial = self.chosen_trial(trials)?;
        Ok(Some((trial * size..(trial + 1) * size).map(|at| array.get(at)).collect()))
    }
}

/// The part that a parameter such as `out.tau_m` belongs to.
fn owner_of(parameter: &str) -> &str {
    parameter.split_once('.').map_or(parameter, |(owner, _)| owner)
}
