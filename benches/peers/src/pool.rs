//! The pool of values, kept in a mapped file so that it counts toward no store's heap.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memmap2::{Mmap, MmapOptions};

use crate::data::{POOL_BYTES, mix, word_pool};
use crate::job::ValueKind;

pub fn create(dir: &Path, kind: ValueKind) -> Result<PathBuf> {
    let bytes = match kind {
        ValueKind::Words => word_pool(),
        ValueKind::Random => (0..POOL_BYTES as u64 / 8).flat_map(|word| mix(mix(word)).to_le_bytes()).collect(),
    };
    let path = dir.join("pool");
    let mut file = File::create(&path)?;
    file.write_all(&bytes)?;
    // Otherwise some store's first sync could pay for it.
    file.sync_all()?;
    Ok(path)
}

pub fn open(path: &Path) -> Result<Mmap> {
    // SAFETY: the file is in this run's own folder, and nothing changes it after `create`.
    Ok(unsafe { MmapOptions::new().populate().map(&File::open(path)?) }?)
}
