//! Blocks and runs. The file mends each checksum as it is read, so that none hides the decoders behind it.

use std::sync::LazyLock;

use super::unless_damaged;
use crate::budget::Compression;
use crate::error::Result;
use crate::io::{Source, slice_at};
use crate::run::{Block, BlockCursor, BlockWalk, Direction, Sight, fuzz_packing};
use crate::testing::Choices;
use crate::testing::memory_run::{Caching, FILE_ID, MemoryRun, find, fixed_cipher, read_all, sample_versions};

/// A plain run, a compressed one, and one whose long keys make its index tall.
static SAMPLES: LazyLock<[MemoryRun; 3]> = LazyLock::new(|| {
    [(40, 4, Compression::None), (160, 20, Compression::Zstd(1)), (9, 4200, Compression::None)].map(
        |(keys, key_len, compression)| MemoryRun::write(&sample_versions(keys, key_len), fixed_cipher(), compression),
    )
});

struct Mending {
    bytes: Vec<u8>,
    filter_offset: u64,
}

impl Source for Mending {
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let bytes = slice_at(&self.bytes, offset, len)?;
        // Neither a filter nor the length before a piece of a large value is a frame.
        if offset >= self.filter_offset || len <= 4 {
            return Ok(bytes);
        }
        let payload = &bytes[..len - 4];
        let checksum = crc32fast::hash(&[&offset.to_le_bytes(), &FILE_ID.to_le_bytes(), payload].concat());
        *scratch = [payload, &checksum.to_le_bytes()].concat();
        Ok(scratch)
    }
}

/// Takes `input` as a block, as packed values, and as changes to a sound run.
pub fn run(input: &[u8]) {
    unless_damaged(read_block(input));
    fuzz_packing(input);

    let choices = &mut Choices::Bytes(input);
    let (sample, caching) = (&SAMPLES[choices.below(3)], choices.pick(&[Caching::On, Caching::Off]));
    let (mut bytes, filter_offset) = (sample.file.0.clone(), sample.filter_offset() as u64);
    while choices.go_on() {
        // Half of the changes go near the end, where the index is.
        let reach = choices.pick(&[256, filter_offset as usize]).min(filter_offset as usize);
        let start = filter_offset as usize - 1 - choices.below(reach);
        let len = 1 + choices.below(8);
        bytes[start..].iter_mut().zip(choices.bytes(len)).for_each(|(old, new)| *old = new);
    }
    let is_sound = bytes == sample.file.0;
    let run = sample.open(Mending { bytes, filter_offset }, caching);
    run.make_outline();
    for direction in [Direction::Forward, Direction::Reverse] {
        assert!(unless_damaged(read_all(&run, direction)).is_some() || !is_sound, "mending broke a sound run");
    }
    for key in &sample.end_keys {
        unless_damaged(run.sample(f64::from(key[key.len() - 1]) / 256.0, &mut Block::default()));
        unless_damaged(BlockCursor::default().seek(&run, key, &mut Block::default()));
        for age in [0, 100] {
            assert!(unless_damaged(find(&run, key, age)).flatten().is_none_or(|(found, ..)| found == *key));
        }
    }
}

fn read_block(input: &[u8]) -> Result<()> {
    let (mut walk, mut key) = (BlockWalk::default(), Vec::new());
    walk.block.load(|bytes| {
        input.clone_into(bytes);
        Ok(())
    })?;
    for direction in [Direction::Forward, Direction::Reverse] {
        walk.rewind(direction);
        while walk.advance(Sight::EVERYTHING)? {
            walk.block.read_key(&walk.entry, &mut key);
            assert!(walk.key() == key);
            assert_eq!(walk.entry_key_bytes_at(8), walk.key_bytes_at(8));
            assert_eq!(walk.key_bytes_at(0).to_be_bytes(), [&key[..], &[0; 16]].concat()[..16]);
            assert!(walk.block.position(&key, walk.entry.lifetime.from, |order| order.is_lt())? <= walk.block.len());
        }
    }
    Ok(())
}
