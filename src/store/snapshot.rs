//! Takes a run between two steps, and gives a copy in memory that it can go back to.

use std::sync::Arc;

use super::observers::{ObservedRun, Observers};
use super::recorder::Recorder;
use crate::error::{Error, Result};
use crate::ir::Plan;
use crate::run::{Position, RunState};

/// A simulation between two steps, with what it has recorded so far.
pub struct Snapshot {
    plan: Arc<Plan>,
    state: RunState<Observers>,
    recorder: Recorder,
}

impl Snapshot {
    pub(crate) fn take(run: &mut ObservedRun) -> Result<Self> {
        let recorder = run.observer.recorder(&run.driver.instance)?.copy()?;
        Ok(Self { plan: run.driver.instance.plan.clone(), recorder, state: run.save()? })
    }

    pub(crate) fn restore(&self, run: &mut ObservedRun) -> Result<()> {
        if !Arc::ptr_eq(&self.plan, &run.driver.instance.plan) {
            return Err(Error::Usage("the snapshot is of another simulation".into()));
        }
        run.observer.recorder = Some(self.recorder.copy()?);
        run.restore(&self.state)
    }

    /// The step that comes next.
    pub fn position(&self) -> Position {
        self.state.driver.position
    }
}
