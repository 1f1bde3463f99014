//! What the probes saw during a span.

use super::Span;
use crate::ir::{Plan, ProbeKind};

pub struct Observations {
    probes: Vec<Seen>,
}

#[derive(Default)]
struct Seen {
    episodes: usize,
    /// In each episode.
    rows: usize,
    first_row: u32,
    every: u32,
    /// In each row.
    width: usize,
    /// State or counts, by trial, episode, step and neuron.
    words: Vec<u32>,
    /// Spikes, for each trial.
    volleys: Vec<Vec<Volley>>,
}

/// The spikes of 32 neighbouring neurons in one step, if there are any.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Volley {
    /// Counted within the span.
    pub episode: u32,
    pub step: u32,
    /// Its first neuron, divided by 32.
    pub word: u32,
    pub bits: u32,
}

impl Volley {
    /// Adds a spike to a list whose spikes come in order.
    #[inline(always)]
    pub fn note(list: &mut Vec<Self>, episode: usize, step: u32, neuron: u32) {
        let new = Self { episode: episode as u32, step, word: neuron / 32, bits: 1 << (neuron % 32) };
        match list.last_mut() {
            Some(last) if *last == (Self { bits: last.bits, ..new }) => last.bits |= new.bits,
            _ => list.push(new),
        }
    }

    /// Those among the bits of `mask`.
    pub fn neurons(self, mask: u32) -> impl Iterator<Item = u32> {
        let mut rest = self.bits & mask;
        std::iter::from_fn(move || {
            let neuron = (rest != 0).then(|| 32 * self.word + rest.trailing_zeros());
            rest &= rest.wrapping_sub(1);
            neuron
        })
    }
}

impl Observations {
    pub fn new(plan: &Plan, span: &Span) -> Self {
        let mut probes: Vec<Seen> = plan.probes.iter().map(|_| Seen::default()).collect();
        for &index in &plan.phases[span.phase].probes {
            let (probe, seen) = (&plan.probes[index], &mut probes[index]);
            if probe.kind == ProbeKind::Spikes {
                seen.volleys.resize(plan.trials, Vec::new());
                continue;
            }
            (seen.episodes, seen.rows, seen.width) = (span.episodes.len(), span.rows(probe).len(), probe.width(plan));
            (seen.first_row, seen.every) = (span.rows(probe).start, probe.every);
            seen.words = vec![0; plan.trials * seen.episodes * seen.rows * seen.width];
        }
        Self { probes }
    }

    /// All rows of one episode of one trial.
    pub fn episode(&self, probe: usize, trial: usize, episode: usize) -> &[u32] {
        let seen = &self.probes[probe];
        &seen.words[(trial * seen.episodes + episode) * seen.rows * seen.width..][..seen.rows * seen.width]
    }

    /// An episode's rows from the one with the number `first` on.
    pub fn rows_from(&mut self, probe: usize, trial: usize, episode: usize, first: u32) -> &mut [u32] {
        let seen = &mut self.probes[probe];
        let all =
            &mut seen.words[(trial * seen.episodes + episode) * seen.rows * seen.width..][..seen.rows * seen.width];
        &mut all[(first - seen.first_row) as usize * seen.width..]
    }

    /// The row of a step, or with `None` the row at the end of the episode.
    pub fn row_mut(&mut self, probe: usize, trial: usize, episode: usize, step: Option<u32>) -> &mut [u32] {
        let Seen { every, width, .. } = self.probes[probe];
        &mut self.rows_from(probe, trial, episode, step.map_or(0, |step| step / every))[..width]
    }

    /// For each trial. An engine may add to them in any order.
    pub fn volleys_mut(&mut self, probe: usize) -> &mut [Vec<Volley>] {
        &mut self.probes[probe].volleys
    }

    /// Once the engine is done, puts each trial's spikes in the order of time and then of neurons.
    pub fn sort(&mut self) {
        self.probes.iter_mut().flat_map(|seen| &mut seen.volleys).for_each(|list| list.sort());
    }

    /// For each trial.
    pub fn volleys(&self, probe: usize) -> &[Vec<Volley>] {
        &self.probes[probe].volleys
    }
}
