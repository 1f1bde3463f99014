//! Takes a parameter as the model gives it, and gives it as it varies: over trials by the sweep, and over episodes by the
//! phases. It notes the parameters that it has met, to find the entries that name none.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::parameters::Parameter;
use super::schedule::Affine;
use crate::data::{Legend, Varied};
use crate::error::{Error, Result};
use crate::ir::{Phase, Table};
use crate::lower::loading::inheritance::{self, Inherited};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::lower::phases::spec::PhaseSpec;
use crate::model::limits::{in_range, out_of_range};
use crate::model::{Model, Ramp};

enum Change {
    Set(f64),
    /// With its last episode.
    Ramp(Ramp, u32),
}

/// One entry of a phase's `set` or `schedule`.
struct Request {
    target: String,
    key: String,
    phase: usize,
    change: Change,
}

impl Request {
    /// Refuses a change that never acts, or that keeps another setting from ever acting.
    fn check_effect(&self, model: &Model, spec: &PhaseSpec, phases: &[Phase]) -> Result<()> {
        let (is_ramp, replaces) = match &self.change {
            Change::Set(_) => (false, true),
            Change::Ramp(ramp, _) => (true, ramp.from.is_some()),
        };
        let (message, help) = if replaces && self.phase == 0 && model.sweep.contains_key(&self.target) {
            ("it replaces the sweep's values before the first step", "remove one, or use a schedule's `factor`")
        } else if is_ramp && replaces && spec.phase.set.contains_key(&self.target) {
            ("its `from` replaces the value that the phase has `set`", "remove one of them")
        } else if is_ramp && matches!(&phases[self.phase..], [last] if last.episodes == 1) {
            ("a schedule moves from one episode to the next, and there is only one", "raise `episodes`")
        } else {
            return Ok(());
        };
        Err(Error::at(&self.key, message).help(help))
    }
}

pub struct Variations {
    /// Each swept parameter with its value in every trial.
    pub sweep: Vec<(String, Vec<f64>)>,
    requests: Vec<Request>,
    /// Each phase's name and first episode.
    phase_starts: Vec<(String, u32)>,
    last_episode: u32,
    /// What the loaded run made of its parameters.
    inherited: BTreeMap<String, Inherited>,
    /// Those of them that this model has taken so far.
    loaded: BTreeSet<String>,
    /// What this run makes of its own, for a model that loads it.
    varied: BTreeMap<String, Varied>,
    /// The names of all parameters met so far.
    known: Vec<String>,
}

impl Variations {
    pub fn new(loaded_run: &LoadedRun, trials: Range<usize>, specs: &[PhaseSpec], phases: &[Phase]) -> Result<Self> {
        let model = loaded_run.model;
        let points = trials.map(|trial| trial / model.trials.unwrap_or(1) as usize);
        let values = |position| points.clone().map(|point| model.swept_value(position, point)).collect();
        let sweep = model.sweep.keys().enumerate().map(|(position, name)| (name.clone(), values(position))).collect();
        let mut requests = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let key = |table: &str, target: &str| spec.key(&format!("{table}.{target:?}"));
            for (target, &value) in &spec.phase.set {
                let change = Change::Set(value);
                requests.push(Request { target: target.clone(), key: key("set", target), phase: index, change });
            }
            for (target, ramp) in &spec.phase.schedule {
                let key = key("schedule", target);
                let later = &phases[index..];
                let through = ramp.through.as_ref().unwrap_or(&later[0].name);
                let unknown = || Error::unknown(&key, "later phase", through, later.iter().map(|phase| &phase.name));
                let end = later.iter().find(|phase| phase.name == *through).ok_or_else(unknown)?;
                let change = Change::Ramp(ramp.clone(), end.start + end.episodes - 1);
                requests.push(Request { target: target.clone(), key, phase: index, change });
            }
        }
        for request in &requests {
            let numbers = match &request.change {
                Change::Set(value) => [Some(*value), None, None],
                Change::Ramp(ramp, _) => [ramp.from, ramp.to, ramp.factor],
            };
            if let Some(number) = numbers.into_iter().flatten().find(|number| !in_range(*number)) {
                return Err(Error::at(&request.key, out_of_range(number)));
            }
            model.question(|| request.check_effect(model, &specs[request.phase], phases))?;
        }
        Ok(Self {
            sweep,
            requests,
            phase_starts: phases.iter().map(|phase| (phase.name.clone(), phase.start)).collect(),
            last_episode: phases.last().map_or(0, |phase| phase.start + phase.episodes - 1),
            inherited: loaded_run.parameters(&phases[0].name)?,
            loaded: BTreeSet::new(),
            varied: BTreeMap::new(),
            known: Vec::new(),
        })
    }

    /// A number that is no parameter unless the sweep or a phase changes it.
    pub fn vary_number(&mut self, owner: &str, name: &str, key: &str, given: f64) -> Result<Option<Parameter>> {
        let parameter = self.vary(owner, name, Parameter::new(key, Table::uniform(given)))?;
        Ok(self.mentions(&format!("{owner}.{name}")).then_some(parameter))
    }

    /// A parameter as the loaded run, the sweep and the phases leave it.
    pub fn vary(&mut self, owner: &str, name: &str, mut given: Parameter) -> Result<Parameter> {
        let target = &*format!("{owner}.{name}");
        let number = given.base.as_uniform();
        let inherited = self.inherited.get(target).copied().filter(|_| !self.is_swept(target));
        let inherited = inherited.filter(|inherited| inherited.apply(&mut given));
        self.loaded.extend(inherited.map(|_| target.to_owned()));
        let mut parameter = self.swept(target).unwrap_or(given);
        for request in self.requests.iter().filter(|request| request.target == target) {
            let first = self.phase_starts[request.phase].1;
            match &request.change {
                Change::Set(value) => parameter.schedule.hold(first, Affine::exactly(*value)),
                Change::Ramp(ramp, last) => {
                    let ramped = parameter.schedule.ramp([first, *last], ramp, parameter.base.as_uniform());
                    ramped.map_err(|message| Error::at(&request.key, message))?;
                }
            }
            parameter.changed_at = Some(request.key.clone());
        }
        if self.mentions(target) {
            let varied = inheritance::summarise(&parameter, number, &self.phase_starts, self.last_episode);
            self.varied.insert(target.into(), Varied { swept: inherited.and_then(|from| from.swept), ..varied });
        }
        Ok(parameter)
    }

    /// Once the plan is made, fills in its part of the legend.
    pub fn finish(self, legend: &mut Legend) {
        legend.varied = self.varied;
        legend.loaded.extend(self.loaded);
    }

    pub fn is_swept(&self, target: &str) -> bool {
        self.sweep.iter().any(|(swept, _)| swept == target)
    }

    pub fn mentions(&self, target: &str) -> bool {
        self.is_swept(target)
            || self.loaded.contains(target)
            || self.requests.iter().any(|request| request.target == target)
    }

    /// The episodes in which phases start to change a parameter, in order, each with the key that says so.
    pub fn changes(&self, target: &str) -> Vec<(u32, &str)> {
        let requests = self.requests.iter().filter(|request| request.target == target);
        requests.map(|request| (self.phase_starts[request.phase].1, &*request.key)).collect()
    }

    /// The first key of the sweep or of a phase that names a parameter.
    pub fn key_of(&self, target: &str) -> Option<String> {
        let swept = self.is_swept(target).then(|| format!("sweep.{target:?}"));
        swept.or_else(|| self.changes(target).first().map(|(_, key)| (*key).into()))
    }

    /// Whether a parameter with no default has a value by an episode.
    pub fn gives(&self, target: &str, episode: u32) -> bool {
        let is_in_time = |request: &Request| {
            let has_value = !matches!(&request.change, Change::Ramp(ramp, _) if ramp.from.is_none());
            has_value && self.phase_starts[request.phase].1 <= episode
        };
        self.is_swept(target) || self.requests.iter().find(|request| request.target == target).is_some_and(is_in_time)
    }

    /// Lets the sweep name a number that it has changed already.
    pub fn acknowledge(&mut self, target: String) {
        if self.is_swept(&target) && self.requests.iter().all(|r| r.target != target) {
            self.known.push(target);
        }
    }

    pub fn swept(&mut self, target: &str) -> Option<Parameter> {
        self.known.push(target.into());
        let (_, values) = self.sweep.iter().find(|(swept, _)| swept == target)?;
        Some(Parameter::new(&format!("sweep.{target:?}"), Table::from_fn(values.len(), 1, |trial, _| values[trial])))
    }

    /// The phases that give a kept variable a new value, with that value.
    pub fn assignments(&self, target: &str) -> Result<Vec<(usize, f64)>> {
        let assignment = |request: &Request| match request.change {
            Change::Set(value) => Ok((request.phase, value)),
            Change::Ramp(..) => Err(Error::at(&request.key, "a kept variable cannot follow a schedule")
                .help("give it one new value with `set`")),
        };
        self.requests.iter().filter(|request| request.target == target).map(assignment).collect()
    }

    /// Once every parameter has been met, finds the entries that name none, or two.
    pub fn check_targets(&self) -> Result<()> {
        let swept = self.sweep.iter().map(|(target, _)| (target, format!("sweep.{target:?}")));
        let changed = self.requests.iter().map(|request| (&request.target, request.key.clone()));
        let meanings = |target: &String| self.known.iter().filter(|known| *known == target).count();
        match swept.chain(changed).find(|(target, _)| meanings(target) != 1) {
            Some((target, key)) if meanings(target) > 1 => {
                Err(Error::at(key, "both the projection and its rule have such a number").help("rename the rule's"))
            }
            Some((target, key)) if target.ends_with(".weight") => Err(Error::at(key, "the weights are no parameter")
                .help("vary the projection's `scale`, which multiplies them")),
            Some((target, key)) if target.ends_with(".delay") => {
                Err(Error::at(key, "all trials share the wiring and its delays")
                    .help("run once for each, with `--set`"))
            }
            Some((target, key)) => Err(Error::unknown(key, "parameter", target, &self.known)),
            None => Ok(()),
        }
    }
}
