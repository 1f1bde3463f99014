//! Writes and reads a checkpoint piece by piece, so that it is never in memory as a whole.
//!
//! The file is [`MAGIC`], the version in four bytes, a MessagePack map, and an XXH3 hash of all that in eight bytes.
//! The map has some values and the map [`STATE`], which has further values and the map [`ITEMS`] of binary blocks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::run::SavedItems;

const MAGIC: &[u8; 8] = b"SPIKELET";
const VERSION: u32 = 1;
pub const STATE: &str = "state";
pub const ITEMS: &str = "items";
/// MessagePack holds a length in 32 bits, so a longer item takes several blocks of the same name.
const BLOCK_BYTES: usize = if cfg!(test) { 1 << 8 } else { 1 << 31 };

pub struct Writer<W> {
    file: W,
    hasher: Xxh3,
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|written| self.hasher.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The entries that an item of so many words takes in [`ITEMS`].
pub fn blocks(words: usize) -> usize {
    (4 * words).div_ceil(BLOCK_BYTES).max(1)
}

impl<W: Write> Writer<W> {
    /// Begins the outer map.
    pub fn new(file: W, entries: u32) -> io::Result<Self> {
        let mut writer = Self { file, hasher: Xxh3::new() };
        writer.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        rmp::encode::write_map_len(&mut writer, entries)?;
        Ok(writer)
    }

    /// Begins an inner one.
    pub fn map(&mut self, name: &str, entries: usize) -> io::Result<()> {
        rmp::encode::write_str(self, name)?;
        Ok(rmp::encode::write_map_len(self, entries as u32).map(drop)?)
    }

    pub fn value(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        rmp::encode::write_str(self, name)?;
        rmp_serde::encode::write_named(self, value).map_err(|error| match error {
            rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
            other => io::Error::other(other),
        })
    }

    /// Begins an item, and returns what takes its words.
    pub fn item(&mut self, name: &str, words: usize) -> io::Result<impl FnMut(&[u32]) -> io::Result<()>> {
        let begin_block = move |writer: &mut Self, left: usize| {
            rmp::encode::write_str(writer, name)?;
            rmp::encode::write_bin_len(writer, left.min(BLOCK_BYTES) as u32)
        };
        begin_block(self, 4 * words)?;
        let mut done = 0;
        Ok(move |part: &[u32]| -> io::Result<()> {
            let mut bytes: &[u8] = bytemuck::cast_slice(part);
            while !bytes.is_empty() {
                let (now, later) = bytes.split_at(bytes.len().min(BLOCK_BYTES - done % BLOCK_BYTES));
                self.write_all(now)?;
                (bytes, done) = (later, done + now.len());
                if done.is_multiple_of(BLOCK_BYTES) && done < 4 * words {
                    begin_block(self, 4 * words - done)?;
                }
            }
            Ok(())
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.write_all(&self.hasher.digest().to_le_bytes())
    }
}

/// A file whose hash fits, with the places of its contents.
pub struct Reader<R> {
    path: PathBuf,
    file: RefCell<R>,
    values: HashMap<String, u64>,
    items: HashMap<String, Vec<Range<u64>>>,
}

fn damaged(path: &Path) -> Error {
    Error::data(path.display(), "it is cut short or damaged; put back a copy, or remove it to start the run again")
}

/// `None` unless the file is a checkpoint whose hash fits. Leaves it at its outer map.
fn version_of(file: &mut (impl Read + Seek)) -> io::Result<Option<u32>> {
    let (mut hasher, mut hash, mut magic, mut version) = (Xxh3::new(), [0; 8], [0; 8], [0; 4]);
    let length = file.seek(SeekFrom::End(0))?;
    if length < (magic.len() + version.len() + hash.len()) as u64 {
        return Ok(None);
    }
    file.rewind()?;
    io::copy(&mut file.take(length - hash.len() as u64), &mut hasher)?;
    file.read_exact(&mut hash)?;
    file.rewind()?;
    file.read_exact(&mut magic)?;
    file.read_exact(&mut version)?;
    Ok((magic == *MAGIC && hasher.digest() == u64::from_le_bytes(hash)).then_some(u32::from_le_bytes(version)))
}

impl<R: BufRead + Seek> Reader<R> {
    pub fn new(path: &Path, mut file: R) -> Result<Self> {
        match version_of(&mut file).map_err(Error::io(path))?.ok_or_else(|| damaged(path))? {
            VERSION => {}
            version => {
                let message = format!("it has the format {version}, which is newer than this Spikelet's; upgrade");
                return Err(Error::data(path.display(), message));
            }
        }
        let mut reader = Self { path: path.into(), file: file.into(), values: HashMap::new(), items: HashMap::new() };
        reader.find_contents().ok_or_else(|| damaged(path)).map(|()| reader)
    }

    fn find_contents(&mut self) -> Option<()> {
        let file = self.file.get_mut();
        let mut entries = u64::from(rmp::decode::read_map_len(file).ok()?);
        while entries > 0 {
            entries -= 1;
            let name: String = rmp_serde::from_read(&mut *file).ok()?;
            match &*name {
                STATE => entries += u64::from(rmp::decode::read_map_len(file).ok()?),
                ITEMS => {
                    for _ in 0..rmp::decode::read_map_len(file).ok()? {
                        let name = rmp_serde::from_read(&mut *file).ok()?;
                        let (length, start) = (rmp::decode::read_bin_len(file).ok()?, file.stream_position().ok()?);
                        self.items.entry(name).or_default().push(start..start + u64::from(length));
                        file.seek_relative(length.into()).ok()?;
                    }
                }
                _ => {
                    self.values.insert(name, file.stream_position().ok()?);
                    rmp_serde::from_read::<_, IgnoredAny>(&mut *file).ok()?;
                }
            }
        }
        Some(())
    }

    /// For a value that earlier checkpoints lack.
    pub fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let (Some(place), file) = (self.values.get(name), &mut *self.file.borrow_mut()) else { return Ok(None) };
        file.seek(SeekFrom::Start(*place)).map_err(Error::io(&self.path))?;
        rmp_serde::from_read(file).map_err(|_| damaged(&self.path))
    }

    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| damaged(&self.path))
    }
}

impl<R: BufRead + Seek> SavedItems for &Reader<R> {
    fn words(&self, name: &str) -> Option<usize> {
        Some(self.items.get(name)?.iter().map(|block| block.end - block.start).sum::<u64>() as usize / 4)
    }

    fn read(&self, name: &str, first: usize, words: &mut [u32]) -> Result<()> {
        let (file, mut skipped) = (&mut *self.file.borrow_mut(), 4 * first as u64);
        let mut bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
        for block in &self.items[name] {
            let start = block.end.min(block.start + skipped);
            let (now, later) = bytes.split_at_mut(bytes.len().min((block.end - start) as usize));
            file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(now)).map_err(Error::io(&self.path))?;
            (bytes, skipped) = (later, skipped - (start - block.start));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_of_several_blocks_comes_back_from_any_word() {
        for length in [0, 1, 64, 65, 128, 200] {
            let (words, mut bytes) = (Vec::from_iter(0..length as u32), Vec::new());
            let mut writer = Writer::new(&mut bytes, 2).unwrap();
            writer.map(ITEMS, blocks(length)).unwrap();
            words.chunks(50).try_for_each(writer.item("w", length).unwrap()).unwrap();
            writer.value("after", &7).and_then(|()| writer.finish()).unwrap();
            let reader = &Reader::new(Path::new("file"), io::Cursor::new(bytes)).unwrap();
            assert_eq!((reader.words("w"), reader.value::<u32>("after").unwrap()), (Some(length), 7));
            for first in 0..length {
                let mut read = vec![0; 70.min(length - first)];
                reader.read("w", first, &mut read).unwrap();
                assert_eq!(read, words[first..][..read.len()]);
            }
        }
    }
}
