//! What crosses the bus once in each submission: the script going in, and the probes' rows coming out.
//!
//! The script holds a zero for the guards, where each probe's rows start, a record for each episode (its timed words, then its images), a
//! start and a length for each streamed input in each step, and last the frames that those point to. Where an input
//! has a sample for each trial, so have the records and the starts.

use std::ops::Range;

use crate::engine::{Observations, Span, Volley};
use crate::ir::{Plan, ProbeKind, Source};

/// The words of the output that tell whether the device did its work.
pub const LOOPS_CUT: usize = 0;
pub const STEPS_DONE: usize = 1;
const STATUS_WORDS: usize = 2;
/// The word of the script after the zero.
pub const PROBES_AT: usize = 1;

/// Words for each step and for each episode.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub step: usize,
    pub episode: usize,
}

impl Traffic {
    /// For `steps` in a row, in episodes of `length`.
    pub fn words(self, steps: u32, length: u32) -> usize {
        steps as usize * self.step + (steps / length).max(1) as usize * self.episode
    }

    /// The most steps whose words fit.
    pub fn steps_within(self, words: usize, length: u32) -> usize {
        words.saturating_sub(self.episode) / (self.step + self.episode.div_ceil(length as usize)).max(1)
    }
}

#[derive(Clone)]
pub struct ScriptLayout {
    pub episodes_at: usize,
    /// Where each input's image lies in an episode's record.
    pub pixels_at: Vec<usize>,
    /// The inputs whose steps the host provides.
    pub streamed: Vec<usize>,
    /// Whether each trial has a copy of its own.
    pub per_trial: bool,
    /// For each replica and copy.
    pub input: Traffic,
    /// For each lane.
    pub output: Traffic,
}

impl ScriptLayout {
    pub fn new(plan: &Plan) -> Self {
        let mut input = Traffic { step: 0, episode: plan.timed_words() };
        let (mut pixels_at, mut streamed) = (Vec::new(), Vec::new());
        for (index, Source { size, stimulus, .. }) in plan.sources[..plan.inputs.len()].iter().enumerate() {
            pixels_at.push(input.episode);
            input.episode += stimulus.images.first().map_or(0, |_| *size);
            let spikes = stimulus.spikes.iter().map(|table| 2 * table.most_in_a_step());
            let Some(words) = spikes.chain(stimulus.frames.iter().map(|frames| frames.width)).max() else { continue };
            input.step += 2 + words;
            streamed.push(index);
        }
        let words = |every_step: bool| {
            let probes = plan.probes.iter().filter(|probe| probe.every_step() == every_step);
            probes.map(|probe| probe.width(plan)).sum()
        };
        let output = Traffic { step: words(true), episode: words(false) };
        let per_trial = plan.sources.iter().any(|source| source.stimulus.per_trial);
        Self { per_trial, episodes_at: PROBES_AT + plan.probes.len(), pixels_at, streamed, input, output }
    }

    /// No buffer starts with more words that belong to no lane.
    pub fn header_words(&self) -> usize {
        self.episodes_at.max(STATUS_WORDS)
    }

    pub fn input_of_a_replica(&self) -> usize {
        self.input.words(1, 1)
    }

    /// The most words that one more lane adds to the script or to the output.
    pub fn words_of_a_lane(&self) -> usize {
        self.output.words(1, 1).max(if self.per_trial { self.input_of_a_replica() } else { 0 })
    }

    /// For a wave of `trials`.
    pub fn copies(&self, trials: usize) -> usize {
        if self.per_trial { trials } else { 1 }
    }
}

/// The script of one span.
pub struct Script {
    pub words: Vec<u32>,
    pub frames_at: usize,
    pub output_words: usize,
    /// Trials that the output has room for in each row.
    wave: usize,
}

impl Script {
    pub fn new(plan: &Plan, layout: &ScriptLayout, wave: usize, first_trial: usize, span: &Span) -> Self {
        let (mut words, mut output_words) = (vec![0; layout.episodes_at], STATUS_WORDS);
        for &index in &plan.phases[span.phase].probes {
            let probe = &plan.probes[index];
            words[PROBES_AT + index] = output_words as u32;
            output_words += span.episodes.len() * span.rows(probe).len() * wave * probe.width(plan);
        }
        let (trials, phase) = (first_trial..first_trial + layout.copies(wave), span.phase);
        for (episode, trial) in
            span.episodes.iter().flat_map(|episode| trials.clone().map(move |trial| (episode, trial)))
        {
            words.extend(&episode.timed);
            for (input, source) in plan.sources.iter().enumerate() {
                let images = source.stimulus.images.get(phase);
                images.into_iter().for_each(|images| words.extend(images.pixels(plan.sample(input, episode, trial))));
            }
        }
        let (frames_at, tick_words) = (words.len(), 2 * trials.len() * layout.streamed.len());
        words.resize(frames_at + span.episodes.len() * span.steps.len() * tick_words, 0);
        let ticks = span.episodes.iter().flat_map(|episode| span.steps.clone().map(move |step| (episode, step)));
        let ticks = ticks.flat_map(|tick| trials.clone().map(move |trial| (tick, trial)));
        let frames = ticks.flat_map(|tick| layout.streamed.iter().map(move |input| (tick, *input)));
        for (at, (((episode, step), trial), input)) in (frames_at..).step_by(2).zip(frames) {
            let (stimulus, sample) = (&plan.sources[input].stimulus, plan.sample(input, episode, trial));
            let mut start = words.len();
            match stimulus.frames.get(phase) {
                Some(frames) if step > span.steps.start && frames.number(step - 1) == frames.number(step) => {
                    start = words[at - tick_words] as usize;
                }
                Some(frames) => frames.append(sample, step, &mut words),
                None => words
                    .extend(stimulus.spikes[phase].at(sample, step).iter().flat_map(|e| [e.neuron, e.count.to_bits()])),
            }
            (words[at], words[at + 1]) = (start as u32, (words.len() - start) as u32 / 2);
        }
        Self { words, frames_at, output_words, wave }
    }

    /// Copies the rows of a wave's `trials` from the output.
    pub fn report(&self, plan: &Plan, span: &Span, trials: Range<usize>, output: &[u32], seen: &mut Observations) {
        for &index in &plan.phases[span.phase].probes {
            let (probe, width) = (&plan.probes[index], plan.probes[index].width(plan));
            let rows = output[self.words[PROBES_AT + index] as usize..].chunks(self.wave * width);
            for ((episode, step), row) in span.moments(probe).zip(rows) {
                if let (ProbeKind::Spikes, Some(step)) = (probe.kind, step) {
                    let lists = &mut seen.volleys_mut(index)[trials.clone()];
                    for (at, &bits) in row[..lists.len() * width].iter().enumerate().filter(|(_, bits)| **bits != 0) {
                        lists[at / width].push(Volley {
                            episode: episode as u32,
                            step,
                            word: (at % width) as u32,
                            bits,
                        });
                    }
                    continue;
                }
                for (trial, words) in trials.clone().zip(row.chunks(width)) {
                    seen.row_mut(index, trial, episode, step).copy_from_slice(words);
                }
            }
        }
    }
}
