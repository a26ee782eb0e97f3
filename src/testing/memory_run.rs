//! Runs whose bytes are in a vector, where a test can damage them.

use crate::budget::{Budget, Compression, Share};
use crate::error::Result;
use crate::io::{Sink, Source, slice_at};
use crate::run::{
    Block, BlockCursor, BlockSize, Cipher, Direction, Entry, FrameReader, FrameWriter, KeyHash, Lifetime, Run,
    RunBuilder, RunLayout, Sight, ValueKind,
};

/// A key, when this version of it is seen, and its value or deletion.
pub(crate) type Version = (Vec<u8>, Lifetime, Option<Vec<u8>>);

#[derive(Clone, Default)]
pub(crate) struct MemoryFile(pub Vec<u8>);

impl Sink for MemoryFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl Source for MemoryFile {
    fn read<'a>(&'a self, offset: u64, len: usize, _: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        slice_at(&self.0, offset, len)
    }
}

/// Whether an open run keeps its root in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Caching {
    On,
    Off,
}

pub(crate) const FILE_ID: u64 = 7;

pub(crate) fn fixed_cipher() -> Cipher {
    Cipher::checksummed(FILE_ID)
}

/// `keys` keys of `key_len` bytes that differ only at the end, with deletions, older versions and one large value.
pub(crate) fn sample_versions(keys: u16, key_len: usize) -> Vec<Version> {
    let mut versions = Vec::new();
    for number in 0..keys {
        let key = [&vec![b'k'; key_len - 2][..], &(2 * number).to_be_bytes()].concat();
        let value = vec![number as u8; if number == 1 { 8200 } else { usize::from(number % 7) * 40 }];
        versions.push((key.clone(), Lifetime::default(), (number % 5 != 4).then_some(value)));
        if number % 3 == 0 {
            versions.push((key, Lifetime { from: 1, to: 200 }, Some(b"older".to_vec())));
        }
    }
    versions
}

pub(crate) struct MemoryRun {
    pub file: MemoryFile,
    pub cipher: Cipher,
    pub layout: RunLayout,
    pub end_keys: [Vec<u8>; 2],
}

impl MemoryRun {
    pub(crate) fn write(versions: &[Version], cipher: Cipher, compression: Compression) -> Self {
        let mut out = FrameWriter::new(MemoryFile::default(), cipher.clone(), &Budget::default(), compression);
        let mut builder = RunBuilder::spilled(0, versions.len() as u64, 1 << 20);
        builder.set_block_size(BlockSize::ForLookups);
        for (key, lifetime, value) in versions {
            builder.add(&mut out, key, *lifetime, value.as_deref()).unwrap();
            if lifetime.from == 0 {
                builder.add_to_filter(&mut out, key, KeyHash::of(0, key)).unwrap();
            }
        }
        let (layout, last_key) = builder.finish(&mut out).unwrap();
        Self { file: out.finish().unwrap(), cipher, layout, end_keys: [versions[0].0.clone(), last_key] }
    }

    pub(crate) fn filter_offset(&self) -> usize {
        self.layout.filter.expect("a filter").0.offset() as usize
    }

    /// Opens `source` in the belief that it is this run's file.
    pub(crate) fn open(&self, source: impl Source + 'static, caching: Caching) -> Run {
        let budget = Budget::builder().build_with(|settings| {
            if let Caching::Off = caching {
                settings.usable_bytes = 0;
            }
        });
        let budget = budget.unwrap();
        assert_eq!(budget.room_in(Share::Roots) > 0, matches!(caching, Caching::On));
        Run::open(FrameReader::new(Box::new(source), self.cipher.clone()), self.layout.clone(), &budget)
    }
}

fn version_at(run: &Run, block: &Block, entry: &Entry) -> Result<Version> {
    let (mut key, mut value) = (Vec::new(), (entry.kind != ValueKind::Deleted).then(Vec::new));
    block.read_key(entry, &mut key);
    value.iter_mut().try_for_each(|value| run.append_value(block, entry, value))?;
    Ok((key, entry.lifetime, value))
}

/// Looks a key up as a store does: filter first.
pub(crate) fn find(run: &Run, key: &[u8], age: u64) -> Result<Option<Version>> {
    if !run.may_contain(run.filter_line(key, KeyHash::of(0, key))?, KeyHash::of(0, key))? {
        return Ok(None);
    }
    let mut block = Block::default();
    run.find(key, age, &mut block)?.map(|entry| version_at(run, &block, &entry)).transpose()
}

/// Every version in key order, whichever way the blocks are walked.
pub(crate) fn read_all(run: &Run, direction: Direction) -> Result<Vec<Version>> {
    let (mut cursor, mut block, mut blocks) = (BlockCursor::default(), Block::default(), Vec::new());
    cursor.rewind(run, direction, &mut block)?;
    loop {
        let versions = (0..block.len()).map(|position| version_at(run, &block, &block.entry(position)?));
        blocks.push(versions.collect::<Result<Vec<_>>>()?);
        if !cursor.step(run, direction, Sight::EVERYTHING, &mut block)? {
            break;
        }
    }
    if direction == Direction::Reverse {
        blocks.reverse();
    }
    Ok(blocks.concat())
}
