//! Reads and writes a pack's state in the order that all engines share.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::pack::Pack;
use super::roster::Roster;
use super::shared::Shared;
use super::slice::Slice;
use super::sparse::SparseWeights;
use super::spikes::Spikes;
use super::store::Store;
use super::vector::{self, Vector, WIDTH};
use crate::engine::Item;
use crate::ir::{FieldId, GroupId, TRIAL};

/// Words of a slice, `lanes` to a row, that hold the `elements` of an item.
struct Part<'a> {
    words: &'a mut [u32],
    lanes: usize,
    elements: Range<usize>,
}

/// What lies outside the pack.
type Context<'a> = (&'a Shared, &'a mut Store);

impl Pack {
    /// `trials` are among the pack's, and `words` has the `places` of each: the whole item, or whole rows of weights.
    pub(super) fn read(
        &mut self,
        (shared, common): Context,
        item: Item,
        trials: Range<usize>,
        places: Range<usize>,
        words: &mut [u32],
    ) {
        let (size, first, pitch) = (places.len().max(1), self.trials.start, shared.layout.lanes);
        if let Item::Changes { projection, high } = item {
            for (trial, words) in trials.zip(words.chunks_mut(size)) {
                let cells = self.weights.variables[projection][places.start * pitch..]
                    .iter()
                    .skip(trial - first)
                    .step_by(pitch);
                words
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(word, cell)| *word = (cell.load(Relaxed) >> (32 * u32::from(high))) as u32);
            }
            return;
        } else if let Some(sparse_weights) = self.sparse_weights(common, item) {
            for (trial, words) in trials.zip(words.chunks_mut(size)) {
                places.clone().zip(words).for_each(|(place, word)| *word = sparse_weights.get(place, trial - first));
            }
            return;
        }
        self.visit((shared, common), item, places, |part| {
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

    pub(super) fn write(
        &mut self,
        (shared, common): Context,
        item: Item,
        trials: Range<usize>,
        places: Range<usize>,
        words: &[u32],
    ) {
        let (size, pitch) = (places.len().max(1), shared.layout.lanes);
        let own = self.trials.start..self.trials.end.min(item.trials(&shared.plan).end);
        // Spare lanes copy the last trial, so that they cause no work of their own.
        let lanes =
            |trial: usize| trial - own.start..if trial + 1 == own.end { usize::MAX } else { trial - own.start + 1 };
        if let Item::Changes { projection, high } = item {
            let shift = 32 * u32::from(high);
            for (trial, words) in trials.zip(words.chunks(size)) {
                let cells = self.weights.variables[projection][places.start * pitch..]
                    .iter_mut()
                    .skip(trial - own.start)
                    .step_by(pitch);
                cells
                    .map(AtomicI64::get_mut)
                    .zip(words)
                    .for_each(|(cell, word)| *cell = *cell & !(0xffff_ffff << shift) | i64::from(*word) << shift);
            }
            return;
        } else if let Some(sparse_weights) = self.sparse_weights(common, item) {
            sparse_weights.make_room(item.words(&shared.plan));
            return trials
                .zip(words.chunks(size))
                .for_each(|(trial, words)| sparse_weights.write(lanes(trial), places.start, words));
        }
        if let Item::Field(field) = item {
            self.slices.iter_mut().for_each(|slice| slice.note_write(shared.plan.fields[field].group));
        }
        self.visit((shared, common), item, places, |part| {
            for (trial, words) in trials.clone().zip(words.chunks(size)) {
                let words = &words[part.elements.clone()];
                if part.lanes == 1 {
                    part.words[..words.len()].copy_from_slice(words);
                    continue;
                }
                let lanes = lanes(trial).start..lanes(trial).end.min(part.lanes);
                let rows = part.words.chunks_exact_mut(part.lanes).zip(words);
                match lanes.len() {
                    1 => rows.for_each(|(row, word)| row[lanes.start] = *word),
                    _ => rows.for_each(|(row, word)| row[lanes.clone()].fill(*word)),
                }
            }
        });
    }

    fn sparse_weights<'a>(&'a mut self, common: &'a mut Store, item: Item) -> Option<&'a mut SparseWeights> {
        let Item::Weights(projection) = item else { return None };
        self.weights.sparse[projection].as_mut().or(common.sparse[projection].as_mut())
    }

    fn visit(&mut self, (shared, common): Context, item: Item, places: Range<usize>, mut visit: impl FnMut(Part)) {
        let (plan, layout) = (&shared.plan, &shared.layout);
        for ((slice, own), common) in self.slices.iter_mut().zip(&mut self.weights.matrices).zip(&mut common.matrices) {
            match item {
                Item::Field(field) if plan.fields[field].group == TRIAL => {
                    let copies =
                        vector::words_mut(&mut slice.arena[layout.fields[field].room()]).chunks_mut(layout.lanes);
                    copies.for_each(|words| visit(Part { words, lanes: layout.lanes, elements: 0..1 }));
                }
                Item::Field(field) => slice.visit_field(shared, field, &mut visit),
                Item::Weights(projection) => {
                    let Some(synapses) = own[projection].as_mut().or(common[projection].as_mut()) else { continue };
                    synapses.settle(shared);
                    let matrix = &mut synapses.matrix;
                    let columns = plan.projections[projection].columns();
                    for (row, start) in (places.start / columns..places.end / columns).zip((0..).step_by(columns)) {
                        let (lanes, elements) =
                            (matrix.lanes, start + matrix.targets.start..start + matrix.targets.end);
                        visit(Part { words: vector::words_mut(matrix.row_mut(row)), lanes, elements });
                    }
                }
                Item::Changes { .. } => {}
                Item::Sent { source, step } => {
                    let sent: &mut Spikes = slice.sent[source].at_mut(step);
                    let (size, lanes) = (plan.sources[source].size, sent.lanes);
                    let mut dense = vec![Vector::ZERO; (size * lanes).div_ceil(WIDTH)];
                    let words = &mut vector::words_mut(&mut dense)[..size * lanes];
                    sent.scatter(words, lanes);
                    visit(Part { words, lanes, elements: 0..size });
                    sent.set(words);
                    slice.inboxes.iter_mut().for_each(|inbox| inbox.calendar.forget());
                }
            }
        }
    }
}

impl Slice {
    /// Shows a field with its elements in order, wherever their rows lie.
    fn visit_field(&mut self, shared: &Shared, field: FieldId, mut visit: impl FnMut(Part)) {
        let (group, branch_rows) = (shared.plan.fields[field].group, self.branch_rows(shared, field));
        let (shape, roster) = (shared.layout.shapes[group], &self.rosters[group]);
        let (words, lanes) = (vector::words_mut(&mut self.arena[shared.layout.range(field)]), shape.lanes);
        let elements = match (branch_rows.0, roster.rows()) {
            (None, None) => return visit(Part { words, lanes, elements: shape.elements(self.number) }),
            (None, Some(_)) => shape.elements(self.number),
            (Some(_), _) => 0..shared.plan.size_of(field),
        };
        // A group has either branches or a roster, and the other leaves the row as it is.
        let first_word = |element: usize| branch_rows.of(roster.row_of(element)) * lanes;
        let places = || (0..elements.len()).flat_map(|element| first_word(element)..first_word(element) + lanes);
        let mut in_order = Vec::with_capacity(elements.len() * lanes);
        places().for_each(|place| in_order.push(words[place]));
        visit(Part { words: &mut in_order, lanes, elements: elements.clone() });
        places().enumerate().for_each(|(at, place)| words[place] = in_order[at]);
    }

    /// What follows from the fields of a group is out of date once the host writes one.
    fn note_write(&mut self, group: GroupId) {
        self.cursors[group].has_gaps = true;
        match group {
            TRIAL => self.rosters.iter_mut().for_each(Roster::wake_all),
            _ => self.rosters[group].wake_all(),
        }
    }
}
