//! What a run tells those that watch it, and what it asks of them.

use rayon::ThreadPool;

use super::array::NamedArray;
use super::instance::Instance;
use super::position::Position;
use crate::engine::{Observations, Span};
use crate::error::Result;
use crate::ir::Plan;

/// A span that the engine has run, with what its probes saw.
pub struct FinishedSpan<'a> {
    pub plan: &'a Plan,
    /// For an observer that has much to work out.
    pub threads: &'a ThreadPool,
    pub span: &'a Span<'a>,
    /// Counted within the span's phase.
    pub first_episode: u32,
    pub seen: &'a Observations,
}

/// Takes the spans of a run in order, and gives arrays at its end. How the run is cut into spans must not change them.
pub trait Observer {
    /// What takes it back to an earlier step.
    type State;

    /// The names of all arrays that [`finish`](Self::finish) may give.
    fn array_names(plan: &Plan) -> Vec<String>;

    /// A chance to read the engine, before each span and after the last. Returns the most steps until the next chance.
    fn between_spans(&mut self, _: &mut Instance, _: Position) -> Result<u64> {
        Ok(u64::MAX)
    }

    fn observe(&mut self, finished: &FinishedSpan) -> Result<()>;

    /// Whether each trial answered the last episode correctly, for the rules that this rewards. Empty if it cannot
    /// tell.
    fn correct_answers(&self) -> &[bool] {
        &[]
    }

    fn save(&mut self, instance: &Instance) -> Result<Self::State>;

    fn restore(&mut self, instance: &Instance, state: &Self::State) -> Result<()>;

    /// `spike_totals` has each population's spikes in the whole run, by trial and neuron.
    fn finish(self, plan: &Plan, spike_totals: &[Vec<u32>]) -> Result<Vec<NamedArray>>;
}
