//! Reads and writes a pack's state in the order that all engines share.

use std::ops::Range;

use super::spikes::Spikes;
use super::vector::{self, Vector, WIDTH};
use super::{Pack, Shared};
use crate::engine::Item;
use crate::plan::TRIAL;

/// Words of a slice, `lanes` to a row, that hold the `elements` of an item.
struct Part<'a> {
    words: &'a mut [u32],
    lanes: usize,
    elements: Range<usize>,
}

impl Pack {
    /// `trials` are among the pack's, and `words` has the item of each.
    pub(super) fn read(&mut self, shared: &Shared, item: Item, trials: Range<usize>, words: &mut [u32]) {
        let (size, first) = (item.words(&shared.plan), self.trials.start);
        self.visit(shared, item, |part| {
            for (trial, words) in trials.clone().zip(words.chunks_mut(size)) {
                vector::copy_lane(
                    &mut words[part.elements.clone()],
                    part.words,
                    (trial - first) % part.lanes,
                    part.lanes,
                );
            }
        });
    }

    pub(super) fn write(&mut self, shared: &Shared, item: Item, trials: Range<usize>, words: &[u32]) {
        let (size, own) = (item.words(&shared.plan), self.trials.clone());
        self.visit(shared, item, |part| {
            for (trial, words) in trials.clone().zip(words.chunks(size)) {
                let words = &words[part.elements.clone()];
                if part.lanes == 1 {
                    part.words[..words.len()].copy_from_slice(words);
                    continue;
                }
                // Spare lanes copy the last trial, so that they cause no work of their own.
                let lane = (trial - own.start) % part.lanes;
                let lanes = lane..if trial + 1 == own.end { part.lanes } else { lane + 1 };
                let rows = part.words.chunks_mut(part.lanes).zip(words);
                rows.for_each(|(row, word)| row[lanes.clone()].fill(*word));
            }
        });
    }

    fn visit(&mut self, shared: &Shared, item: Item, mut visit: impl FnMut(Part)) {
        let (plan, layout) = (&shared.plan, &shared.layout);
        for (slice, synapses) in self.slices.iter_mut().zip(&mut self.synapses) {
            match item {
                Item::Field(field) if plan.fields[field].group == TRIAL => {
                    let copies =
                        vector::words_mut(&mut slice.arena[layout.fields[field].room()]).chunks_mut(layout.lanes);
                    copies.for_each(|words| visit(Part { words, lanes: layout.lanes, elements: 0..1 }));
                }
                Item::Field(field) => {
                    let shape = layout.shapes[plan.fields[field].group];
                    let words = vector::words_mut(&mut slice.arena[layout.range(field)]);
                    visit(Part { words, lanes: shape.lanes, elements: shape.elements(slice.number) });
                }
                Item::Weights(projection) => {
                    synapses[projection].settle(shared);
                    let matrix = &mut synapses[projection].matrix;
                    for row in 0..matrix.rows {
                        let start = row * plan.projections[projection].targets;
                        let (lanes, elements) =
                            (matrix.lanes, start + matrix.targets.start..start + matrix.targets.end);
                        visit(Part { words: vector::words_mut(matrix.row_mut(row)), lanes, elements });
                    }
                }
                Item::Sent { source, step } => {
                    let sent: &mut Spikes = slice.sent[source].at_mut(step);
                    let (size, lanes) = (plan.sources[source].size, sent.lanes);
                    let mut dense = vec![Vector::ZERO; (size * lanes).div_ceil(WIDTH)];
                    let words = &mut vector::words_mut(&mut dense)[..size * lanes];
                    sent.scatter(words, lanes);
                    visit(Part { words, lanes, elements: 0..size });
                    sent.set(words);
                }
            }
        }
    }
}
