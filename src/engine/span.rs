//! A stretch of work for an engine.

use std::ops::Range;

use crate::ir::{Episode, Probe};

/// The same steps of one or more episodes of a phase.
#[derive(Clone)]
pub struct Span<'a> {
    pub phase: usize,
    pub episodes: &'a [Episode],
    /// The place of its first episode in the [`Observations`](super::Observations).
    pub first: usize,
    pub steps: Range<u32>,
    /// Whether each episode starts with its reset.
    pub begin: bool,
    /// Whether each episode ends, and gives its counts.
    pub end: bool,
    /// Whether each then closes: the changes that wait are applied, and the weights are normalised.
    pub close: bool,
    /// The episodes are independent, and only their tallies, sums of changes and probes will be looked at.
    pub side_by_side: bool,
}

impl<'a> Span<'a> {
    /// The numbers of the rows that a probe gives in each of its episodes.
    pub fn rows(&self, probe: &Probe) -> Range<u32> {
        if probe.every_step() { probe.rows(&self.steps) } else { 0..self.end.into() }
    }

    /// The episode and step of each of those rows, in the order of time.
    pub fn moments(&self, probe: &Probe) -> impl Iterator<Item = (usize, Option<u32>)> + use<> {
        let (rows, every) = (self.rows(probe), probe.every_step().then_some(probe.every));
        (self.first..self.first + self.episodes.len())
            .flat_map(move |episode| rows.clone().map(move |row| (episode, every.map(|every| row * every))))
    }

    /// Cuts it into pieces at most `steps` long, when `width` episodes run at a time.
    pub fn pieces(&self, steps: u32, width: usize) -> impl Iterator<Item = Span<'a>> + use<'a> {
        let mut cutter = self.cutter(width);
        std::iter::from_fn(move || cutter.cut(steps))
    }

    /// The same, for pieces whose length is decided one by one.
    pub fn cutter(&self, width: usize) -> Cutter<'a> {
        Cutter { span: self.clone(), width, episodes: 0..0, step: self.steps.start }
    }

    /// Shares its episodes evenly among so many parts, or gives each a part if they are fewer.
    pub fn split(&self, parts: usize) -> impl Iterator<Item = Span<'a>> + '_ {
        let (count, parts) = (self.episodes.len(), parts.min(self.episodes.len()));
        (0..parts).map(move |part| {
            let (first, end) = (part * count / parts, (part + 1) * count / parts);
            Span { episodes: &self.episodes[first..end], first: self.first + first, ..self.clone() }
        })
    }
}

#[derive(Clone)]
pub struct Cutter<'a> {
    span: Span<'a>,
    width: usize,
    /// Those of the last piece.
    episodes: Range<usize>,
    step: u32,
}

impl<'a> Cutter<'a> {
    pub fn cut(&mut self, steps: u32) -> Option<Span<'a>> {
        let (span, start) = (&self.span, self.step);
        if start == span.steps.start {
            let count = self.width.saturating_mul((steps as usize / span.steps.len().max(1)).max(1));
            self.episodes = self.episodes.end..span.episodes.len().min(self.episodes.end.saturating_add(count));
        }
        let end = span.steps.end.min(start.saturating_add(steps));
        self.step = if end == span.steps.end { span.steps.start } else { end };
        (!self.episodes.is_empty()).then(|| Span {
            episodes: &span.episodes[self.episodes.clone()],
            first: span.first + self.episodes.start,
            steps: start..end,
            begin: span.begin && start == span.steps.start,
            end: span.end && end == span.steps.end,
            close: span.close && end == span.steps.end,
            ..span.clone()
        })
    }
}
