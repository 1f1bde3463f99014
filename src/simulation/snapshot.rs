//! Takes the whole state of a simulation between two steps, and puts it back.

use std::sync::Arc;

use super::readout::Judge;
use super::recorder::Recorder;
use super::statistics::Statistics;
use super::{Position, Simulation, Twin};
use crate::engine::{Item, Observations, Span};
use crate::error::{Error, Result};
use crate::plan::{Plan, Role};

/// A simulation between two steps, with what it has recorded so far.
pub struct Snapshot {
    plan: Arc<Plan>,
    position: Position,
    /// Whether the episode's reset has run.
    has_begun: bool,
    items: Vec<(Item, Vec<u32>)>,
    recorder: Recorder,
    judge: Judge,
    statistics: Statistics,
    twin: Twin,
}

impl Snapshot {
    /// The step that comes next.
    pub fn position(&self) -> Position {
        self.position
    }
}

/// All that steps or programs change, but for static weights. The other settings follow from the episode's reset.
fn items(plan: &Plan, step: u32) -> impl Iterator<Item = Item> + '_ {
    let fields = (0..plan.fields.len()).filter(|&id| plan.fields[id].role <= Role::Tally);
    let quanta = plan.projections.iter().flat_map(|projection| [projection.quantum.scale, projection.quantum.largest]);
    let changing = (0..plan.projections.len()).filter(|&index| plan.projections[index].stored_changes() > 0);
    let changes = changing.flat_map(|projection| [false, true].map(|high| Item::Changes { projection, high }));
    let in_flight = plan.sources.iter().enumerate().flat_map(move |(source, planned)| {
        (step.saturating_sub(planned.max_delay)..step).map(move |step| Item::Sent { source, step })
    });
    let weights = plan.rules().map(|(index, ..)| Item::Weights(index));
    fields.chain(quanta).map(Item::Field).chain(weights).chain(changes).chain(in_flight)
}

impl Simulation {
    /// Copies the state, the weights, the spikes in flight and the recordings, which must be in memory.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let (plan, recorder) = (self.plan.clone(), self.recorder()?.copy()?);
        let items = items(&plan, self.position.step).chain(self.replaced_weights.keys().copied().map(Item::Weights));
        let items = items.map(|item| Ok((item, self.engine.read(item, item.trials(&plan))?))).collect::<Result<_>>()?;
        let (position, has_begun, judge) = (self.position, self.current.is_some(), self.judge.clone());
        Ok(Snapshot {
            plan,
            position,
            has_begun,
            items,
            recorder,
            judge,
            statistics: self.statistics.clone(),
            twin: self.twin.clone(),
        })
    }

    /// Goes to a snapshot of this simulation, as often as you like. The same calls then give the same bits.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let (plan, Position { phase, episode, .. }) = (self.plan.clone(), snapshot.position);
        if !Arc::ptr_eq(&plan, &snapshot.plan) {
            return Err(Error::Usage("the snapshot is of another simulation".into()));
        }
        self.current = snapshot.has_begun.then(|| plan.episode(phase, episode));
        if let Some(current) = &self.current {
            let (episodes, [begin, end, close, side_by_side]) =
                (std::slice::from_ref(current), [true, false, false, false]);
            let reset = Span { phase, episodes, first: 0, steps: 0..0, begin, end, close, side_by_side };
            self.engine.run(&reset, &mut Observations::new(&plan, &reset))?;
        }
        let originals = self.replaced_weights.iter().map(|(index, words)| (Item::Weights(*index), words));
        for (item, words) in originals.chain(snapshot.items.iter().map(|(item, words)| (*item, words))) {
            self.engine.write(item, item.trials(&plan), words)?;
        }
        (self.position, self.judge, self.twin) = (snapshot.position, snapshot.judge.clone(), snapshot.twin.clone());
        self.statistics = snapshot.statistics.clone();
        self.recorder = Some(snapshot.recorder.copy()?);
        Ok(())
    }
}
