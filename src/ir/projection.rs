//! A planned projection: its synapses, and what happens at them.

use super::convolution::Convolution;
use super::ids::{FieldId, GroupId};
use super::sparse::Sparse;
use super::table::Table;
use super::weights::{InitialWeights, Quantum};
use super::wiring::Wiring;
use crate::equations::word;

pub struct Projection {
    pub name: String,
    /// An index into [`Plan::sources`](super::Plan::sources).
    pub source: usize,
    /// An index into [`Plan::populations`](super::Plan::populations).
    pub target: usize,
    pub sources: usize,
    pub targets: usize,
    /// The first source and the first target of its slices.
    pub first: [usize; 2],
    pub wiring: Wiring,
    /// At least the number of stored weights, and the same for all but the rarest of seeds.
    pub capacity: usize,
    /// The group with an element for each column of the weights: the targets, or a convolution's maps.
    pub column_group: GroupId,
    /// Shortest first. Only sparse wiring has more than one.
    pub delays: Vec<u32>,
    /// The shape of the weights as users see them.
    pub shape: Vec<usize>,
    pub weights: InitialWeights,
    /// Whether one copy of the weights serves all trials.
    pub shared: bool,
    /// As far as the model tells.
    pub excites: bool,
    pub quantum: Quantum,
    /// What arrives at each target in this step. The engine fills it.
    pub received: FieldId,
    /// The whole number that each branch delivers in place of the spikes that arrive at it.
    pub amounts: Option<FieldId>,
    pub rule: Option<Rule>,
}

/// What a run needs to know of a projection's learning. The arithmetic is in the passes.
pub struct Rule {
    pub name: String,
    pub parameters: Vec<String>,
    /// The bounds of the weights.
    pub low: FieldId,
    pub high: FieldId,
    /// Whether each synapse has two further words.
    pub has_variables: bool,
    /// What each branch has yet to add to its stored weights. Weights that users set take its place.
    pub pending: Option<FieldId>,
    /// For the sources and for the targets, the steps since a factor had no value. Absent if it always has one.
    pub watches: [Option<FieldId>; 2],
    /// The source that sends its reward.
    pub signal: Option<usize>,
    /// A trial's reward when an episode closes. The host writes it.
    pub verdict: FieldId,
    /// Present if the readout decides it.
    pub verdicts: Option<Verdicts>,
    pub is_normalised: bool,
}

/// Normalisation adds up this many consecutive sources at a time, then adds up those sums.
pub const NORM_BLOCK: usize = 32;

/// Takes an episode, counted over all phases. Gives each trial's reward for a correct answer, and for a wrong one.
pub struct Verdicts(pub Box<dyn Fn(u32) -> [Table<f64>; 2] + Send + Sync>);

impl Verdicts {
    /// Each trial's reward for its answer to an episode.
    pub fn words(&self, episode: u32, was_correct: &[bool]) -> Vec<u32> {
        let [correct, wrong] = self.0(episode);
        let reward = |(trial, is_correct): (usize, &bool)| if *is_correct { &correct } else { &wrong }.get(trial, 0);
        was_correct.iter().enumerate().map(reward).map(word).collect()
    }
}

impl Projection {
    /// Whether the weights are a matrix with a row for each source.
    pub fn is_dense(&self) -> bool {
        matches!(self.wiring, Wiring::All | Wiring::Others)
    }

    pub fn is_plastic(&self) -> bool {
        self.rule.is_some()
    }

    pub fn is_lateral(&self) -> bool {
        matches!(self.wiring, Wiring::Others)
    }

    pub fn sparse(&self) -> Option<&Sparse> {
        if let Wiring::Sparse(sparse) = &self.wiring { Some(sparse) } else { None }
    }

    pub fn delays_up_to(&self, longest: u32) -> &[u32] {
        &self.delays[..self.delays.partition_point(|delay| *delay <= longest)]
    }

    /// Each source has a branch for each delay.
    pub fn branches(&self) -> usize {
        self.sources * self.delays.len()
    }

    pub fn stored_weights(&self) -> usize {
        match &self.wiring {
            Wiring::All | Wiring::Others => self.sources * self.targets,
            Wiring::OneToOne => self.targets,
            Wiring::Convolution(convolution) => convolution.rows() * convolution.maps(),
            Wiring::Sparse(sparse) => sparse.len(),
        }
    }

    /// The synapses that have two further words: all or none.
    pub fn stored_changes(&self) -> usize {
        if self.rule.as_ref().is_some_and(|rule| rule.has_variables) { self.stored_weights() } else { 0 }
    }

    pub fn convolution(&self) -> Option<&Convolution> {
        if let Wiring::Convolution(convolution) = &self.wiring { Some(convolution) } else { None }
    }

    pub fn columns(&self) -> usize {
        self.convolution().map_or(self.targets, Convolution::maps)
    }

    /// The stored weights as rows of one for each column, which is how they are drawn.
    pub fn rows(&self) -> usize {
        self.stored_weights().div_ceil(self.columns())
    }

    /// Calls `visit` with the branch and the place of each synapse onto a target, by delay and then source.
    #[inline(always)]
    pub fn each_onto(&self, target: usize, mut visit: impl FnMut(usize, usize)) {
        match &self.wiring {
            Wiring::All | Wiring::Others => {
                let sources = (0..self.sources).filter(|source| *source != target || !self.is_lateral());
                sources.for_each(|source| visit(source, source * self.targets + target));
            }
            Wiring::OneToOne => visit(target, target),
            Wiring::Sparse(sparse) => {
                sparse.columns().of(target).iter().for_each(|[branch, place]| visit(*branch as usize, *place as usize))
            }
            Wiring::Convolution(convolution) => {
                let maps = convolution.maps();
                convolution.each_onto(target / maps, |source, row| visit(source, row * maps + target % maps));
            }
        }
    }

    /// Calls `visit` with the place and the target of each synapse of a branch.
    #[inline(always)]
    pub fn each_from(&self, branch: usize, mut visit: impl FnMut(usize, usize)) {
        match &self.wiring {
            Wiring::All | Wiring::Others => {
                let targets = (0..self.targets).filter(|target| *target != branch || !self.is_lateral());
                targets.for_each(|target| visit(branch * self.targets + target, target));
            }
            Wiring::OneToOne => visit(branch, branch),
            Wiring::Sparse(sparse) => sparse.branch(branch).for_each(|place| visit(place, sparse.target(place))),
            Wiring::Convolution(convolution) => convolution.each_from(branch, |row, place| {
                (0..convolution.maps())
                    .for_each(|map| visit(row * convolution.maps() + map, place * convolution.maps() + map));
            }),
        }
    }

    /// Calls `visit` with the branch and the place of each weight of a column. A kernel's rows stand for its branches.
    #[inline(always)]
    pub fn each_in_column(&self, column: usize, mut visit: impl FnMut(usize, usize)) {
        match self.convolution() {
            Some(convolution) => (0..convolution.rows()).for_each(|row| visit(row, row * convolution.maps() + column)),
            None => self.each_onto(column, visit),
        }
    }

    pub fn largest_fan_in(&self) -> usize {
        self.sparse().map_or(self.rows(), Sparse::largest_fan_in)
    }

    pub fn synapses(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each synapse's branch and the place of its weight, by source, then target, then delay.
    pub fn in_order(&self) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
        let (places, targets) = (0..self.stored_weights(), self.columns());
        let cell = move |place| (place / targets, place);
        match &self.wiring {
            Wiring::All | Wiring::Convolution(_) => Box::new(places.map(cell)),
            Wiring::Others => Box::new(places.filter(move |place| place % (targets + 1) != 0).map(cell)),
            Wiring::OneToOne => Box::new(places.map(|place| (place, place))),
            Wiring::Sparse(sparse) => Box::new(sparse.in_order()),
        }
    }

    /// Each synapse's source and target, in that order.
    pub fn edges(&self) -> impl Iterator<Item = [u32; 2]> + '_ {
        self.in_order().map(|(branch, place)| [branch / self.delays.len(), self.target_of(place)].map(|end| end as u32))
    }

    /// Each synapse's delay in steps, in that order.
    pub fn listed_delays(&self) -> impl Iterator<Item = u32> + '_ {
        self.in_order().map(|(branch, _)| self.delays[branch % self.delays.len()])
    }

    pub fn target_of(&self, place: usize) -> usize {
        self.sparse().map_or(place % self.targets, |sparse| sparse.target(place))
    }

    /// Whether the weights are stored just as users list them.
    fn is_in_order(&self) -> bool {
        !self.is_lateral() && self.delays.len() == 1
    }

    /// One trial's weights, from the order of users to that of storage.
    pub fn to_stored(&self, listed: Vec<f32>) -> Vec<f32> {
        if self.is_in_order() {
            return listed;
        }
        let mut stored = vec![0.0; self.stored_weights()];
        self.in_order().zip(listed).for_each(|((_, place), weight)| stored[place] = weight);
        stored
    }

    /// The reverse, for any number of trials.
    pub fn to_listed(&self, stored: Vec<f32>) -> Vec<f32> {
        if self.is_in_order() {
            return stored;
        }
        let places: Vec<usize> = self.in_order().map(|(_, place)| place).collect();
        stored.chunks(self.stored_weights()).flat_map(|trial| places.iter().map(|&place| trial[place])).collect()
    }
}
