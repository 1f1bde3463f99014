//! Reads and writes the device's state in the order that all engines share.

use std::ops::Range;

use super::Gpu;
use super::buffers::Wave;
use super::wgsl::Region;
use crate::engine::Item;
use crate::error::Result;

/// A matrix in each lane of a buffer, which holds some columns of an item.
struct Block<'a> {
    buffer: &'a wgpu::Buffer,
    lanes: usize,
    region: Region,
    /// Where the matrix starts in the region.
    offset: usize,
    rows: usize,
    columns: Range<usize>,
}

/// The words of a buffer that hold a block for some trials of a wave.
struct Extent {
    words: Range<usize>,
    /// From one trial to the next, and from one element to the next.
    strides: [usize; 2],
}

impl Gpu {
    fn blocks<'a>(&'a self, wave: &'a Wave, item: Item) -> Vec<Block<'a>> {
        let layout = &self.layout;
        let columns = 0..item.words(&self.plan);
        let state =
            |region, offset| Block { buffer: &wave.state, lanes: layout.lanes(), region, offset, rows: 1, columns };
        match item {
            Item::Field(field) => vec![state(layout.fields[field], 0)],
            Item::Sent { source, step } => {
                let (size, history) = (self.plan.sources[source].size, layout.sources[source].history);
                vec![state(history, step as usize * size % history.size)]
            }
            Item::Weights(projection) | Item::Changes { projection, .. } => {
                let plane = if let Item::Changes { high, .. } = item { Some(usize::from(high)) } else { None };
                let is_common = self.plan.projections[projection].shared;
                let block = |shard: &super::shards::Shard| {
                    let targets = shard.first_target..shard.first_target + shard.columns;
                    let columns = shard.csr.as_ref().map_or(targets, |csr| csr.synapses.clone());
                    (!columns.is_empty()).then(|| Block {
                        buffer: if is_common {
                            &self.buffers.commons[shard.bank]
                        } else {
                            &wave.banks[shard.bank][usize::from(plane.is_some())]
                        },
                        lanes: if is_common { 1 } else { layout.trials },
                        region: plane.map_or(shard.matrix, |plane| shard.changes[plane]),
                        offset: 0,
                        rows: if shard.csr.is_some() { 1 } else { shard.matrix.size / shard.columns },
                        columns,
                    })
                };
                layout.shards[projection].iter().filter_map(block).collect()
            }
        }
    }

    /// Follows `address` in `context.wgsl`.
    fn extent(&self, block: &Block, lanes: &Range<usize>) -> Extent {
        let strides = if self.layout.trials_adjacent() { [1, block.lanes] } else { [block.region.size, 1] };
        let at = |lane, element| {
            block.region.start * block.lanes + lane * strides[0] + (block.offset + element) * strides[1]
        };
        Extent { words: at(lanes.start, 0)..at(lanes.end - 1, block.rows * block.columns.len() - 1) + 1, strides }
    }

    /// The waves that hold any of `trials`, each with those trials' lanes and the place of the first among `trials`.
    fn waves_of<'a>(&'a self, trials: &'a Range<usize>) -> impl Iterator<Item = (&'a Wave, Range<usize>, usize)> {
        self.buffers.waves.iter().filter_map(|wave| {
            let (first, end) = (trials.start.max(wave.trials.start), trials.end.min(wave.trials.end));
            (first < end).then(|| (wave, first - wave.trials.start..end - wave.trials.start, first - trials.start))
        })
    }

    pub(super) fn download(&self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        let size = item.words(&self.plan);
        let mut words = vec![0; trials.len() * size];
        for (wave, lanes, place) in self.waves_of(&trials) {
            for block in self.blocks(wave, item) {
                let extent = self.extent(&block, &lanes);
                let held = self.device.download(block.buffer, extent.words.start, extent.words.len())?;
                pair_up(&block, &extent, lanes.len(), size, |ours, theirs| words[place * size + ours] = held[theirs]);
            }
        }
        Ok(words)
    }

    pub(super) fn upload(&self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        let size = item.words(&self.plan);
        for (wave, lanes, place) in self.waves_of(&trials) {
            let words = &words[place * size..][..lanes.len() * size];
            for block in self.blocks(wave, item) {
                let extent = self.extent(&block, &lanes);
                let mut held = match extent.words.len() == lanes.len() * block.rows * block.columns.len() {
                    true => vec![0; extent.words.len()],
                    false => self.device.download(block.buffer, extent.words.start, extent.words.len())?,
                };
                pair_up(&block, &extent, lanes.len(), size, |ours, theirs| held[theirs] = words[ours]);
                self.device.upload(block.buffer, extent.words.start, &held);
            }
            if let Item::Sent { source, step } = item {
                lanes.zip(words.chunks(size)).for_each(|(lane, sent)| self.relist(wave, lane, source, step, sent));
            }
        }
        Ok(())
    }

    /// Makes the list of a step's spikes agree with what was written for it.
    fn relist(&self, wave: &Wave, lane: usize, source: usize, step: u32, sent: &[u32]) {
        let regions = &self.layout.sources[source];
        let Some(slot) = (step as usize).checked_rem(regions.lengths.size) else { return };
        let at = |region: Region, element| region.start * self.layout.lanes() + lane * region.size + element;
        let list: Vec<u32> = (0..).zip(sent).filter(|(_, x)| **x != 0).map(|(neuron, _)| neuron).collect();
        self.device.upload(&wave.state, at(regions.lists, step as usize * sent.len() % regions.lists.size), &list);
        self.device.upload(&wave.tallies, at(regions.lengths, slot), &[list.len() as u32]);
    }
}

/// Calls `visit` with each word's place among the items of `trials`, and its place in the extent.
fn pair_up(block: &Block, extent: &Extent, trials: usize, size: usize, mut visit: impl FnMut(usize, usize)) {
    for (trial, row) in (0..trials).flat_map(|trial| (0..block.rows).map(move |row| (trial, row))) {
        let ours = trial * size + row * (size / block.rows) + block.columns.start;
        let theirs = trial * extent.strides[0] + row * block.columns.len() * extent.strides[1];
        (0..block.columns.len()).for_each(|column| visit(ours + column, theirs + column * extent.strides[1]));
    }
}
