//! Takes the whole state of a simulation between two steps, and puts it back, on any engine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::readout::Judge;
use super::recorder::{Mark, Recorder};
use super::statistics::Statistics;
use super::{Position, Simulation};
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};
use crate::io::words;
use crate::plan::{Plan, Role};

/// A simulation between two steps, with what it has recorded so far.
pub struct Snapshot {
    plan: Arc<Plan>,
    state: State,
    recorder: Recorder,
}

impl Snapshot {
    /// The step that comes next.
    pub fn position(&self) -> Position {
        self.state.position
    }
}

/// All that a run has changed, but for the contents of its recordings. Checkpoints store it under these names.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub position: Position,
    /// Whether the episode's reset has run.
    has_begun: bool,
    items: BTreeMap<String, Words>,
    marks: Vec<Mark>,
    judge: Judge,
    statistics: Statistics,
    is_steered: bool,
}

#[derive(Serialize, Deserialize)]
struct Words(#[serde(with = "words")] Vec<u32>);

/// What steps or programs can change, each with a name. The other settings follow from the episode's reset.
fn items(plan: &Plan, step: u32) -> impl Iterator<Item = (String, Item)> + '_ {
    let fields = (0..plan.fields.len()).filter(|&id| plan.fields[id].role <= Role::Tally);
    let quanta = plan.projections.iter().flat_map(|projection| [projection.quantum.scale, projection.quantum.largest]);
    let changing = (0..plan.projections.len()).filter(|&index| plan.projections[index].stored_changes() > 0);
    let changes = changing.flat_map(|projection| [false, true].map(|high| Item::Changes { projection, high }));
    let in_flight = plan.sources.iter().enumerate().flat_map(move |(source, planned)| {
        (step.saturating_sub(planned.max_delay)..step).map(move |step| Item::Sent { source, step })
    });
    let (weights, mut taken) = ((0..plan.projections.len()).map(Item::Weights), HashSet::new());
    fields.chain(quanta).map(Item::Field).chain(weights).chain(changes).chain(in_flight).map(move |item| {
        let mut name = match item {
            Item::Field(field) => plan.fields[field].name.clone(),
            Item::Weights(index) => format!("{} weights", plan.projections[index].name),
            Item::Changes { projection, high } => {
                format!("{} changes {}", plan.projections[projection].name, u8::from(high))
            }
            Item::Sent { source, step } => format!("{} sent {step}", plan.sources[source].name),
        };
        // A user's variable may be called what an internal one is.
        while !taken.insert(name.clone()) {
            name.push('+');
        }
        (name, item)
    })
}

impl Simulation {
    /// Copies the state, the weights, the spikes in flight and the recordings, which must be in memory.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        Ok(Snapshot { plan: self.plan.clone(), recorder: self.recorder()?.copy()?, state: self.read_state()? })
    }

    /// Goes to a snapshot of this simulation, as often as you like. The same calls then give the same bits.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        if !Arc::ptr_eq(&self.plan, &snapshot.plan) {
            return Err(Error::Usage("the snapshot is of another simulation".into()));
        }
        self.recorder = Some(snapshot.recorder.copy()?);
        self.safeguards.forget();
        self.write_state(&snapshot.state)
    }

    /// Static weights are left out unless a program has replaced them.
    pub(super) fn read_state(&mut self) -> Result<State> {
        self.check_whole()?;
        let (plan, marks, mut words) = (self.plan.clone(), self.recorder()?.marks()?, BTreeMap::new());
        for (name, item) in items(&plan, self.position.step) {
            if static_weights(&plan, item).is_none_or(|index| self.replaced_weights.contains_key(&index)) {
                words.insert(name, Words(self.engine.read(item, item.trials(&plan))?));
            }
        }
        let (judge, statistics) = (self.judge.clone(), self.statistics.clone());
        let (position, has_begun, is_steered) = (self.position, self.current.is_some(), self.is_steered);
        Ok(State { position, has_begun, items: words, marks, judge, statistics, is_steered })
    }

    pub(super) fn write_state(&mut self, state: &State) -> Result<()> {
        let (plan, Position { phase, episode, step }) = (self.plan.clone(), state.position);
        self.recorder()?.rewind(&plan, &state.marks)?;
        self.current = state.has_begun.then(|| plan.episode(phase, episode));
        if let Some(current) = &self.current {
            let (episodes, [end, close, side_by_side]) = (std::slice::from_ref(current), [false; 3]);
            let reset = Span { phase, episodes, first: 0, steps: 0..0, begin: true, end, close, side_by_side };
            self.engine.run(&reset, &mut Observations::new(&plan, &reset))?;
        }
        for (name, item) in items(&plan, step) {
            let saved = state.items.get(&name);
            let (trials, fixed) = (item.trials(&plan), static_weights(&plan, item));
            if let (Some(index), Some(_)) = (fixed, saved) {
                self.keep_original_weights(index)?;
            }
            match saved.map(|words| &words.0).or(fixed.and_then(|index| self.replaced_weights.get(&index))) {
                Some(words) if words.len() == trials.len() * item.words(&plan) => {
                    self.engine.write(item, trials, words)?
                }
                None if fixed.is_some() => {}
                // Older checkpoints lack some tallies and flags, which start as they do in a new run.
                None if matches!(item, Item::Field(id) if plan.fields[id].role != Role::Variable) => {}
                _ => return Err(Error::Usage(format!("the saved state has no `{name}` that fits this model"))),
            }
        }
        (self.position, self.is_steered, self.is_torn) = (state.position, state.is_steered, false);
        (self.judge, self.statistics) = (state.judge.clone(), state.statistics.clone());
        Ok(())
    }

    /// For the snapshots that do not hold them.
    pub(super) fn keep_original_weights(&mut self, index: usize) -> Result<()> {
        if static_weights(&self.plan, Item::Weights(index)).is_some() && !self.replaced_weights.contains_key(&index) {
            let words = self.engine.read(Item::Weights(index), Item::Weights(index).trials(&self.plan))?;
            self.replaced_weights.insert(index, words);
        }
        Ok(())
    }
}

fn static_weights(plan: &Plan, item: Item) -> Option<usize> {
    let Item::Weights(index) = item else { return None };
    plan.projections[index].rule.is_none().then_some(index)
}
