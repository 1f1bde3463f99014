//! Counts the features that a schedule has met, and finds the models that would bring it the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use spikelet::{Engine, Schedule};

use super::case::Case;
use super::features::{self, Features};

/// The runs that one schedule has passed.
pub struct Tally {
    pub schedule: Schedule,
    pub models: usize,
    /// Those that fired and did not blow up.
    pub active_models: usize,
    models_with: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, models: 0, active_models: 0, models_with: BTreeMap::new() }
    }

    pub fn add(&mut self, features: &Features) {
        assert_none_is_refused(self.schedule, features);
        self.models += 1;
        self.active_models += usize::from(!features.is_empty());
        for feature in features {
            *self.models_with.entry(feature).or_default() += 1;
        }
    }

    /// The features that the schedule accepts and has not met.
    pub fn missing(&self) -> Features {
        let refused = features::refused_by(self.schedule);
        features::names().filter(|name| !refused.contains(name) && !self.models_with.contains_key(name)).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "`{}`: {} models, of which {} fired", self.schedule, self.models, self.active_models)?;
        let refused = features::refused_by(self.schedule);
        features::names().try_for_each(|name| match self.models_with.get(name) {
            None if refused.contains(name) => writeln!(f, "  refused  {name}"),
            count => writeln!(f, "{:9}  {name}", count.unwrap_or(&0)),
        })
    }
}

fn assert_none_is_refused(schedule: Schedule, features: &Features) {
    let accepted = features & &features::refused_by(schedule);
    assert!(accepted.is_empty(), "`{schedule}` accepts {accepted:?}, so take that out of `refused_by`");
}

/// How many models there are to choose from.
const CANDIDATES: usize = 1500;
/// For each choice, the most promising models are tried on the CPU until this many more have proved of use.
const TRIED_FOR_A_CHOICE: usize = 12;

struct Candidate {
    seed: u64,
    is_small: bool,
    /// All that the model has, until it is tried; then those that were at work, or none if the schedule refused it.
    features: Features,
    /// Unknown until it is tried.
    cost: Option<f64>,
}

impl Candidate {
    fn try_for(&mut self, schedule: Schedule) {
        let case = Case::new(self.seed);
        let cost = case.cost_on(schedule);
        self.features = cost.map_or_default(|_| case.features_at_work(&case.run_on(Engine::Cpu)));
        self.cost = cost.or(Some(f64::INFINITY));
        assert_none_is_refused(schedule, &self.features);
    }

    fn gain(&self, missing: &Features) -> usize {
        self.features.intersection(missing).count()
    }
}

/// The models that one schedule may still be given.
pub struct Candidates {
    schedule: Schedule,
    left: Vec<Candidate>,
}

impl Candidates {
    pub fn new(cases: impl Iterator<Item = Case>, schedule: Schedule) -> Self {
        let candidate = |case: Case| Candidate {
            seed: case.seed,
            is_small: case.is_small,
            features: features::of(&case.model),
            cost: None,
        };
        Self { schedule, left: cases.take(CANDIDATES).map(candidate).collect() }
    }

    /// A model that puts many of the `missing` features to work for its cost. With none missing, all count again.
    pub fn take_best(&mut self, missing: &Features, prefers_small: bool) -> Case {
        let wanted = if missing.is_empty() { &features::names().collect() } else { missing };
        let best = self.best(wanted, prefers_small).or_else(|| self.best(wanted, !prefers_small));
        let best = best.unwrap_or_else(|| panic!("no random model brings {wanted:?} to `{}`", self.schedule));
        Case::new(self.left.remove(best).seed)
    }

    fn best(&mut self, wanted: &Features, is_small: bool) -> Option<usize> {
        self.left.sort_by_cached_key(|candidate| Reverse(candidate.gain(wanted)));
        let is_of_use = |candidate: &Candidate| candidate.is_small == is_small && candidate.gain(wanted) > 0;
        let mut hopefuls = 0;
        for candidate in self.left.iter_mut().filter(|candidate| is_of_use(candidate) && candidate.cost.is_none()) {
            candidate.try_for(self.schedule);
            hopefuls += usize::from(is_of_use(candidate));
            if hopefuls == TRIED_FOR_A_CHOICE {
                break;
            }
        }
        let useful = self.left.iter().enumerate().filter(|(_, candidate)| is_of_use(candidate));
        let values =
            useful.filter_map(|(index, candidate)| Some((index, candidate.gain(wanted) as f64 / candidate.cost?)));
        values.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(index, _)| index)
    }
}
