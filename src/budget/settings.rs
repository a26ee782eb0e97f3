//! What a user chooses for a budget, and the sizes that follow from it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::memory::host::Pool;
use super::{Budget, MemoryPool};
use crate::error::{Error, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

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
    /// Encrypted with AES-256-GCM under a random key that exists only in memory.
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
    parent: Option<Budget>,
    pool: Option<Pool>,
    memory_bytes: u64,
    temp_limit_bytes: Option<u64>,
    temp_dir: Option<PathBuf>,
    compression: Compression,
    encryption: Encryption,
    spill_reads: SpillReads,
    background_threads: Option<usize>,
}

// A builder only carries its parent and its pool, so a panic cannot leave it half changed.
impl UnwindSafe for BudgetBuilder {}
impl RefUnwindSafe for BudgetBuilder {}

impl Default for BudgetBuilder {
    fn default() -> Self {
        Self {
            parent: None,
            pool: None,
            memory_bytes: 64 << 20,
            temp_limit_bytes: None,
            temp_dir: None,
            compression: Compression::default(),
            encryption: Encryption::default(),
            spill_reads: SpillReads::default(),
            background_threads: None,
        }
    }
}

impl BudgetBuilder {
    pub(super) fn under(parent: &Budget) -> Self {
        let Settings { compression, encryption, spill_reads, .. } = *parent.settings();
        let (memory_bytes, parent) = (parent.memory_limit_bytes(), Some(parent.clone()));
        Self { parent, memory_bytes, compression, encryption, spill_reads, ..Self::default() }
    }

    /// The memory limit in bytes: at least 4 MiB, and 64 MiB by default. A child's is at least 1 MiB.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory_bytes: bytes, ..self }
    }

    /// Takes all memory from a host's pool, up to the limit. Only a root budget can have one.
    pub fn pool(self, pool: Arc<dyn MemoryPool>) -> Self {
        Self { pool: Some(Pool(pool)), ..self }
    }

    /// The most that spill files may take together, in bytes. By default there is no quota.
    ///
    /// Writes are never refused while what is needed fits in a third of it: the live records, the versions that
    /// savepoints can go back to, and the whole files that snapshots and forks hold. The last sixteenth is kept for
    /// merging. Database files are outside it, and so are the caches that a cluster worker keeps in the temp folder.
    pub fn temp_limit(self, bytes: u64) -> Self {
        Self { temp_limit_bytes: Some(bytes), ..self }
    }

    /// The folder for spill files. It must exist, and should not be a RAM disk.
    ///
    /// By default it is the system's, or `/var/tmp` where `TMPDIR` is not set and `/tmp` is in RAM.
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
    /// Each thread needs working memory, so a small budget runs fewer than this. A child has its root's threads.
    /// Unless this is 0, a large `get_many` starts as many again while it runs, or up to seven if its lookups are
    /// slow, as when they wait for the disk. A large commit has one more thread too.
    pub fn background_threads(self, threads: usize) -> Self {
        Self { background_threads: Some(threads), ..self }
    }

    /// Checks the settings. No memory, file or thread is taken until a store needs it.
    pub fn build(self) -> Result<Budget> {
        self.build_with(|_| {})
    }

    /// Lets tests change the derived sizes, so that a few records spill and merge.
    pub(crate) fn build_with(self, adjust: impl FnOnce(&mut Settings)) -> Result<Budget> {
        self.check()?;
        let mut settings = self.to_settings();
        adjust(&mut settings);
        Ok(match self.parent {
            Some(parent) => parent.child_with(settings),
            None => Budget::root_with(settings, self.pool.map(|pool| pool.0)),
        })
    }

    fn check(&self) -> Result<()> {
        let (asked, least_mib) = (self.memory_bytes, if self.parent.is_some() { 1 } else { 4 });
        if asked < least_mib << 20 {
            return Err(Error::invalid(format!(
                "a memory budget of {asked} bytes is below the least, {least_mib} MiB"
            )));
        }
        if self.parent.is_some() && (self.pool.is_some() || self.background_threads.is_some()) {
            return Err(Error::invalid("a child budget uses the pool and the background threads of its root"));
        }
        if let Some(dir) = self.temp_dir.as_ref().filter(|dir| !dir.is_dir()) {
            return Err(Error::invalid(format!("the temp folder {} does not exist or is not a folder", dir.display())));
        }
        let levels = zstd::compression_level_range();
        match self.compression {
            Compression::Zstd(level) if !levels.contains(&level) => {
                Err(Error::invalid(format!("zstd level {level} is outside {levels:?}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn to_settings(&self) -> Settings {
        let parent = self.parent.as_ref().map(Budget::settings);
        let memory_bytes = usize::try_from(self.memory_bytes).unwrap_or(usize::MAX).min(usize::MAX / 4);
        let usable_bytes = parent.map_or(memory_bytes, |parent| parent.usable_bytes.min(memory_bytes));
        // What is set aside is taken from a pool for good, and the pool may be far smaller than the limit.
        let sizing_bytes = if self.pool.is_some() { memory_bytes.min(8 * MIB) } else { usable_bytes };
        let workspace_bytes = (sizing_bytes / 64 * 5).clamp(512 * KIB, 5 * MIB);
        // One more than the threads, so that a caller can spill while every thread merges.
        let wanted_workspaces = self.background_threads.unwrap_or(1).saturating_add(1);
        let workspaces = wanted_workspaces.min(memory_bytes / 16 * 5 / workspace_bytes);
        let temp_dir = self.temp_dir.clone().or_else(|| Some(parent?.temp_dir.clone()));
        Settings {
            memory_bytes,
            usable_bytes,
            headroom_bytes: (sizing_bytes / 32).clamp(128 * KIB, MIB),
            workspace_bytes: parent.map_or(workspace_bytes, |parent| parent.workspace_bytes),
            background_threads: parent.map_or_else(|| workspaces - 1, |parent| parent.background_threads),
            // Sorting cannot be cancelled, so it must not take long.
            buffer_bytes: 64 * MIB,
            // A huge page, where the budget has room for many.
            chunk_bytes: match sizing_bytes {
                bytes if bytes >= 64 * MIB => 2 * MIB,
                bytes => (bytes / 256).max(64 * KIB).next_power_of_two(),
            },
            record_bytes: (usable_bytes / 4).min(1 << 30),
            merge_width: 64,
            unread_layers: 512,
            own_file_bytes: 256 << 10,
            packed_layer_bytes: 16 << 20,
            portion_records: 20_000,
            spills_without_pressure: false,
            temp_limit_bytes: self.temp_limit_bytes,
            temp_dir: temp_dir.unwrap_or_else(default_temp_dir),
            compression: self.compression,
            encryption: self.encryption,
            spill_reads: self.spill_reads,
        }
    }
}

fn default_temp_dir() -> PathBuf {
    match std::env::var_os("TMPDIR") {
        Some(_) => std::env::temp_dir(),
        None => first_on_disk(std::env::temp_dir(), Path::new("/var/tmp")),
    }
}

/// Spilling into RAM would free nothing.
#[cfg(target_os = "linux")]
fn first_on_disk(usual: PathBuf, other: &Path) -> PathBuf {
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    let is_ram = |path: &Path| rustix::fs::statfs(path).map(|system| system.f_type == TMPFS_MAGIC);
    let is_writable = |path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
    if is_ram(&usual) == Ok(true) && is_ram(other) == Ok(false) && is_writable(other) { other.into() } else { usual }
}

#[cfg(not(target_os = "linux"))]
fn first_on_disk(usual: PathBuf, _: &Path) -> PathBuf {
    usual
}

pub(crate) struct Settings {
    pub memory_bytes: usize,
    /// The least limit from here to the root.
    pub usable_bytes: usize,
    /// What large buffers must leave free, so that a store that cannot spill stops no reader and no small writer.
    pub headroom_bytes: usize,
    /// The working memory of one spill or merge. The root sets aside one for each thread, and one for a caller.
    pub workspace_bytes: usize,
    pub background_threads: usize,
    /// The size at which a buffer stops taking writes, however much room there is.
    pub buffer_bytes: usize,
    /// The unit in which buffers grow: a power of two, and larger than any record that is stored in one.
    pub chunk_bytes: usize,
    pub record_bytes: usize,
    /// How many layers of about one size merge, unless memory is short.
    pub merge_width: usize,
    /// How many layers of one size a store may have before they merge though no read has called for it.
    pub unread_layers: usize,
    /// Rising keys of this size get a file to themselves, so that a merge can keep it and free its neighbours.
    pub own_file_bytes: u64,
    /// The size from which the values of a database's layer are packed.
    pub packed_layer_bytes: u64,
    /// The least that one of a large commit's two threads takes on at a time.
    pub portion_records: u64,
    /// Whether a full buffer spills even if no reservation was ever refused. Only tests want that.
    pub spills_without_pressure: bool,
    pub temp_limit_bytes: Option<u64>,
    pub temp_dir: PathBuf,
    pub compression: Compression,
    pub encryption: Encryption,
    pub spill_reads: SpillReads,
}

impl Settings {
    pub(super) fn workspaces(&self) -> usize {
        self.background_threads + 1
    }

    pub(super) fn set_aside_bytes(&self) -> usize {
        self.workspaces() * self.workspace_bytes
    }

    /// At most a huge page, which is then how the system caches and maps the file.
    pub(crate) fn write_buffer_bytes(&self) -> usize {
        1 << (self.workspace_bytes * 2 / 5).ilog2()
    }

    pub(crate) fn filter_bytes(&self) -> usize {
        self.workspace_bytes / 5
    }

    /// The last tenth of a workspace is for the blocks being built and for zstd.
    pub(crate) fn merge_cursor_bytes(&self) -> usize {
        self.workspace_bytes * 9 / 10 - self.write_buffer_bytes() - self.filter_bytes()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_temp_folder_in_ram_gives_way_to_one_on_disk() {
        let (ram, disk) = (Path::new("/dev/shm"), Path::new(env!("CARGO_MANIFEST_DIR")));
        assert_eq!(first_on_disk(ram.into(), disk), disk);
        assert_eq!(first_on_disk(disk.into(), ram), disk);
        assert_eq!(first_on_disk(ram.into(), &disk.join("missing")), ram);
    }
}
