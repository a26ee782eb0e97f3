//! What a user chooses for a budget, and the sizes that follow from it.

use std::path::PathBuf;

use super::Budget;
use crate::error::{Error, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LEAST_MEMORY_BYTES: u64 = 4 << 20;

/// Whether spilled blocks are compressed. A block that does not shrink is always stored as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Never.
    None,
    /// Always, with zstd at this level. Negative levels are the fastest.
    Zstd(i32),
    /// While it pays: when the disk takes bytes more slowly than zstd removes them, or half the quota is used.
    #[default]
    Auto,
}

/// How spilled blocks are protected. Either way, damage is reported as an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encryption {
    /// Sealed with AES-256-GCM under a random key that exists only in memory.
    #[default]
    Aes256Gcm,
    /// In the clear, with a CRC-32.
    None,
}

/// How spill files are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpillReads {
    /// Through a memory mapping, with no descriptor kept open. A disk that fails under a mapping kills the process.
    #[default]
    Mapped,
    /// With system calls, which is slower and keeps a descriptor for each file. A failing disk is an error.
    Plain,
}

/// The settings of a [`Budget`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BudgetBuilder {
    memory_bytes: u64,
    temp_limit_bytes: Option<u64>,
    temp_dir: Option<PathBuf>,
    compression: Compression,
    encryption: Encryption,
    spill_reads: SpillReads,
    background_threads: usize,
}

impl Default for BudgetBuilder {
    fn default() -> Self {
        Self {
            memory_bytes: 64 << 20,
            temp_limit_bytes: None,
            temp_dir: None,
            compression: Compression::default(),
            encryption: Encryption::default(),
            spill_reads: SpillReads::default(),
            background_threads: 1,
        }
    }
}

impl BudgetBuilder {
    /// The memory limit in bytes: at least 4 MiB, and 64 MiB by default.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory_bytes: bytes, ..self }
    }

    /// The most that spill files may take together, in bytes. By default there is no quota.
    ///
    /// Database files are outside it, and so are the caches that a cluster worker keeps in the temp folder.
    pub fn temp_limit(self, bytes: u64) -> Self {
        Self { temp_limit_bytes: Some(bytes), ..self }
    }

    /// The folder for spill files, by default the system's. It must exist, and should not be a RAM disk.
    pub fn temp_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { temp_dir: Some(path.into()), ..self }
    }

    /// Whether spilled blocks are compressed.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Whether spilled blocks are encrypted.
    pub fn encryption(self, encryption: Encryption) -> Self {
        Self { encryption, ..self }
    }

    /// How spill files are read.
    pub fn spill_reads(self, spill_reads: SpillReads) -> Self {
        Self { spill_reads, ..self }
    }

    /// The most threads that spill and merge, 1 by default. With 0, the calls that need room do that work.
    ///
    /// Each thread needs working memory, so a small budget runs fewer than this.
    pub fn background_threads(self, threads: usize) -> Self {
        Self { background_threads: threads, ..self }
    }

    /// Checks the settings. No memory, file or thread is taken until a store needs it.
    pub fn build(self) -> Result<Budget> {
        self.build_with(|_| {})
    }

    /// Lets tests change the derived sizes, so that a few records spill and merge.
    pub(crate) fn build_with(self, adjust: impl FnOnce(&mut Settings)) -> Result<Budget> {
        if self.memory_bytes < LEAST_MEMORY_BYTES {
            let asked = self.memory_bytes;
            return Err(Error::invalid(format!("a memory budget of {asked} bytes is below the least, 4 MiB")));
        }
        if let Some(dir) = self.temp_dir.as_ref().filter(|dir| !dir.is_dir()) {
            return Err(Error::invalid(format!("the temp folder {} does not exist or is not a folder", dir.display())));
        }
        let levels = zstd::compression_level_range();
        if let Compression::Zstd(level) = self.compression
            && !levels.contains(&level)
        {
            return Err(Error::invalid(format!("zstd level {level} is outside {levels:?}")));
        }
        let mut settings = self.into_settings();
        adjust(&mut settings);
        Ok(Budget::new(settings))
    }

    pub(super) fn into_settings(self) -> Settings {
        let memory_bytes = usize::try_from(self.memory_bytes).unwrap_or(usize::MAX).min(usize::MAX / 2);
        let workspace_bytes = (memory_bytes / 64 * 5).clamp(512 * KIB, 5 * MIB);
        // One more than the threads, so that a caller can spill while every thread merges.
        let workspaces = self.background_threads.saturating_add(1).min(memory_bytes / 16 * 5 / workspace_bytes);
        let slack_bytes = (memory_bytes / 32).min(MIB);
        let ordinary_bytes = memory_bytes - workspaces * workspace_bytes - slack_bytes;
        let cache_bytes = memory_bytes / 32 * 5;
        // With a thread, one buffer fills while another is written.
        let buffers = if workspaces > 1 { 2 } else { 1 };
        Settings {
            memory_bytes,
            ordinary_bytes,
            slack_bytes,
            workspace_bytes,
            workspaces,
            cache_bytes,
            // Sorting cannot be cancelled, so it must not take long.
            buffer_bytes: ((ordinary_bytes - cache_bytes) / buffers).min(64 * MIB),
            // A huge page, where the budget has room for many.
            chunk_bytes: if memory_bytes >= 64 * MIB {
                2 * MIB
            } else {
                (memory_bytes / 256).max(64 * KIB).next_power_of_two()
            },
            record_bytes: (memory_bytes / 4).min(1 << 30),
            merge_width: 32,
            own_file_bytes: 128 << 10,
            spills_without_pressure: false,
            temp_limit_bytes: self.temp_limit_bytes,
            temp_dir: self.temp_dir.unwrap_or_else(std::env::temp_dir),
            compression: self.compression,
            encryption: self.encryption,
            spill_reads: self.spill_reads,
            background_threads: workspaces - 1,
        }
    }
}

pub(crate) struct Settings {
    pub memory_bytes: usize,
    /// What is left for reservations once the workspaces and the slack are set aside.
    pub ordinary_bytes: usize,
    /// Set aside to describe new runs, which must be possible before the memory that they free is back.
    pub slack_bytes: usize,
    /// The working memory of one spill or merge.
    pub workspace_bytes: usize,
    pub workspaces: usize,
    /// The most that copies of filters and block indexes may take.
    pub cache_bytes: usize,
    /// The size at which a buffer stops taking writes.
    pub buffer_bytes: usize,
    /// The unit in which buffers grow: a power of two, and larger than any record that is stored in one.
    pub chunk_bytes: usize,
    pub record_bytes: usize,
    pub merge_width: usize,
    /// A run of this size gets a file to itself, so that a merge can keep it and free its neighbours.
    pub own_file_bytes: u64,
    /// Whether a full buffer spills even if no reservation was ever refused. Only tests want that.
    pub spills_without_pressure: bool,
    pub temp_limit_bytes: Option<u64>,
    pub temp_dir: PathBuf,
    pub compression: Compression,
    pub encryption: Encryption,
    pub spill_reads: SpillReads,
    pub background_threads: usize,
}

/// How a workspace is shared out. The last tenth is for the blocks being built and for zstd.
impl Settings {
    /// At most a huge page, which is then how the system caches and maps the file.
    pub(crate) fn write_buffer_bytes(&self) -> usize {
        1 << (self.workspace_bytes * 2 / 5).ilog2()
    }

    pub(crate) fn filter_bytes(&self) -> usize {
        self.workspace_bytes / 5
    }

    pub(crate) fn merge_cursor_bytes(&self) -> usize {
        self.workspace_bytes * 9 / 10 - self.write_buffer_bytes() - self.filter_bytes()
    }
}
