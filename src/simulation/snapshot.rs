//! Takes the whole state of a simulation between two steps, and puts it back, on any engine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::readout::Judge;
use super::recorder::{Mark, Recorder};
use super::statistics::Statistics;
use super::{Position, Simulation};
use crate::engine::{Item, Observations, Span, write_parts};
use crate::error::{Error, Result};
use crate::ir::{Plan, Role};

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

/// All that a run has changed, but for the contents of its recordings.
pub(super) struct State<I = BTreeMap<String, Vec<u32>>> {
    pub position: Position,
    /// Whether the episode's reset has run.
    pub has_begun: bool,
    pub items: I,
    pub marks: Vec<Mark>,
    pub judge: Judge,
    pub statistics: Statistics,
    pub is_steered: bool,
}

/// An engine's items by name, each with the words of all trials: in memory, or in a checkpoint's file.
pub(super) trait SavedItems {
    /// The length of an item, if it was saved.
    fn words(&self, name: &str) -> Option<usize>;

    fn read(&self, name: &str, first: usize, words: &mut [u32]) -> Result<()>;
}

impl SavedItems for BTreeMap<String, Vec<u32>> {
    fn words(&self, name: &str) -> Option<usize> {
        self.get(name).map(Vec::len)
    }

    fn read(&self, name: &str, first: usize, words: &mut [u32]) -> Result<()> {
        words.copy_from_slice(&self[name][first..][..words.len()]);
        Ok(())
    }
}

/// What steps or programs can change, each with a name. The other settings follow from the episode's reset.
fn items(plan: &Plan, step: u32) -> impl Iterator<Item = (String, Item)> + '_ {
    let fields = plan.field_ids().filter(|&id| plan.fields[id].role <= Role::Tally);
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
    pub(super) fn items_to_save(&self) -> Result<Vec<(String, Item)>> {
        self.check_whole()?;
        let has_changed = |(_, item): &(String, Item)| {
            static_weights(&self.plan, *item).is_none_or(|index| self.replaced_weights.contains_key(&index))
        };
        Ok(items(&self.plan, self.position.step).filter(has_changed).collect())
    }

    pub(super) fn read_state(&mut self) -> Result<State> {
        let mut words = BTreeMap::new();
        for (name, item) in self.items_to_save()? {
            words.insert(name, self.engine.read(item, item.trials(&self.plan))?);
        }
        let marks = self.recorder()?.marks()?;
        let (judge, statistics) = (self.judge.clone(), self.statistics.clone());
        let (position, has_begun, is_steered) = (self.position, self.current.is_some(), self.is_steered);
        Ok(State { position, has_begun, items: words, marks, judge, statistics, is_steered })
    }

    pub(super) fn write_state(&mut self, state: &State<impl SavedItems>) -> Result<()> {
        let (plan, Position { phase, episode, step }) = (self.plan.clone(), state.position);
        self.recorder()?.rewind(&plan, &state.marks)?;
        self.current = state.has_begun.then(|| plan.episode(phase, episode));
        if let Some(current) = &self.current {
            let (episodes, [end, close, side_by_side]) = (std::slice::from_ref(current), [false; 3]);
            let reset = Span { phase, episodes, first: 0, steps: 0..0, begin: true, end, close, side_by_side };
            self.engine.run(&reset, &mut Observations::new(&plan, &reset))?;
        }
        for (name, item) in items(&plan, step) {
            let saved = state.items.words(&name);
            let (trials, fixed) = (item.trials(&plan), static_weights(&plan, item));
            if let (Some(index), Some(_)) = (fixed, saved) {
                self.keep_original_weights(index)?;
            }
            match (saved, fixed.and_then(|index| self.replaced_weights.get(&index))) {
                (Some(words), _) if words == trials.len() * item.words(&plan) => {
                    write_parts(&mut *self.engine, &plan, item, |first, words| state.items.read(&name, first, words))?
                }
                (None, Some(original)) => self.engine.write(item, trials, original)?,
                (None, _) if fixed.is_some() => {}
                // Older checkpoints lack some tallies and flags, which start as they do in a new run.
                (None, _) if matches!(item, Item::Field(id) if plan.fields[id].role != Role::Variable) => {}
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
